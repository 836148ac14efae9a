"""Playing at random."""

import dataclasses
from typing import Any

import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.networks.action_heads import ActionHeads
from tf_agents_lite.spaces import MASK, EnvSpec, GraphPart


class RandomPolicy:
    """A `CollectPolicy` without a network, which draws uniformly from the allowed actions.

    Its `policy_info` is the action. A Box without bounds is drawn from the range in which a new
    network begins.
    """

    def __init__(self, spec: EnvSpec, settings: NetworkSettings) -> None:
        self._heads = ActionHeads(spec, dataclasses.replace(settings, box_policy="gaussian"))
        self._spec = spec
        is_discrete = isinstance(spec.action.space, spaces.Discrete)  # the other kinds have masks
        self._picks_node = settings.pick_node and is_discrete
        self._boxes = [leaf for leaf in spec.action.leaves if leaf.is_box]
        self._noise_sizes = [self._heads.noise_size, *(leaf.size for leaf in self._boxes)]
        self.noise_size = sum(self._noise_sizes)
        self.weights: list[Any] = []

    def initial_state(self, size: int) -> Tensors:
        return {}

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        heads = self._heads
        for_heads, *for_boxes = tf.split(noise, self._noise_sizes, 1)
        logits = tf.zeros([noise.shape[0], heads.size])
        parameters = heads.parameters(logits, self._mask(policy_input.observation))
        sample = heads.choose(parameters, for_heads)
        for leaf, uniform in zip(self._boxes, for_boxes, strict=True):
            sample[leaf.name] = 2 * uniform - 1
        action = heads.to_env(sample)
        return state, action, action

    def _mask(self, observation: Tensors) -> tf.Tensor | None:
        """`[N, choices]`. Where actions are nodes, those of the padding are not allowed."""
        mask = observation.get(MASK)
        for leaf in self._spec.observation.leaves if self._picks_node else ():
            if isinstance(leaf, GraphPart) and leaf.part == "node_count":
                count = tf.cast(tf.reshape(observation[leaf.name], [-1]), tf.int32)
                is_node = tf.sequence_mask(count, self._heads.size)
                mask = is_node if mask is None else mask & is_node
        return mask
