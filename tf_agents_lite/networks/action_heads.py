"""Joins one head for each leaf of the action space into a policy's whole output."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.heads import (
    Head,
    policy_head,
)
from tf_agents_lite.ops.random import standard_normal
from tf_agents_lite.ops.shapes import concatenate
from tf_agents_lite.spaces import EnvSpec, Leaf


class ActionHeads(Block):
    """One independent head for each leaf of the action space. Their parameters are concatenated."""

    def __init__(
        self,
        spec: EnvSpec,
        settings: NetworkSettings,
        head_for: Callable[[Leaf, NetworkSettings], Head] = policy_head,
    ) -> None:
        super().__init__()
        leaves = spec.action.leaves
        self._names = tuple(leaf.name for leaf in leaves)
        self.leaves = {leaf.name: head_for(leaf, settings) for leaf in leaves}
        self._forbidden = self.leaves[leaves[0].name].forbidden
        sizes = [self.leaves[name].size for name in self._names]
        self.size = sum(sizes)
        self.noise_size = sum(head.noise_size for head in self.leaves.values())
        self.feature_size = sum(head.feature_size for head in self.leaves.values())
        is_choice = np.repeat([leaf.is_categorical for leaf in leaves], sizes)
        self._scale = np.where(is_choice, settings.logit_scale, 1).astype(np.float32)
        self._is_choice, self._mask_places = is_choice, np.maximum(np.cumsum(is_choice) - 1, 0)
        self._allowed = None
        if settings.allowed_actions:
            actions = np.arange(self.size) + leaves[0].bounds[0]
            self._allowed = np.isin(actions, settings.allowed_actions)
        # A log's level may be 0 whenever its mode is "idle". By leaf: the leaf that it follows,
        # and its lowest and highest sample with each choice of that one.
        ranges: dict[str, tuple[str, np.ndarray]] = {}
        if columns := spec.columns:
            names = {
                x.name: leaf.name
                for x, leaf in zip(columns.actions, columns.action_leaves(spec.action), strict=True)
            }
            for column in (x for x in columns.actions if x.follows):
                own, kind = names[column.name], np.int32 if column.categories else np.float32
                bounds = self.leaves[own].from_env(np.array(column.ranges, kind))
                ranges[own] = names[column.follows or ""], np.asarray(bounds, kind)
        self._ranges = ranges.items  # hidden from Keras, which would wrap its parts

    def parameters(self, outputs: tf.Tensor, mask: tf.Tensor | None) -> Tensors:
        """Scale, mask and split the network's `outputs` `[..., size]`."""
        outputs = outputs * self._scale if (self._scale != 1).any() else outputs
        if self._allowed is not None:
            outputs = ops.where(self._allowed, outputs, self._forbidden)
        if mask is not None:
            if not self._is_choice.all():
                mask = ops.take(mask, self._mask_places, axis=-1) | ~self._is_choice
            # Lower still: if the two disagree, obey the environment.
            outputs = ops.where(mask, outputs, 1.5 * self._forbidden)
        return self._split(outputs, "size")

    def choose(self, parameters: Tensors, noise: tf.Tensor | None) -> Tensors:
        """Sample with `noise` `[..., noise_size]`, or without it take the most likely action."""
        if noise is None:
            sample = self._each("mode", parameters)
        else:
            sample = self._each("sample", parameters, self._split(noise, "noise_size"))
        for name, (leader, bounds) in self._ranges():
            low, high = (ops.take(side, sample[leader]) for side in bounds.T)
            sample[name] = ops.minimum(ops.maximum(sample[name], low), high)
        return sample

    def for_critic(self, sample: Tensors) -> Tensors:
        return self._each("for_critic", sample)

    def differentiable(self, parameters: Tensors, noise: tf.Tensor) -> tuple[Tensors, Tensors]:
        """Return an action for the critics, and each leaf's entropy `[B]`, with their gradients."""
        pairs = self._each("differentiable", parameters, self._split(noise, "noise_size"))
        return {k: pair[0] for k, pair in pairs.items()}, {k: pair[1] for k, pair in pairs.items()}

    def standard_normal(self, noise: tf.Tensor) -> Tensors:
        """Turn uniform `noise` into a normal number for each component of each Box."""
        return {k: standard_normal(part) for k, part in self._split(noise, "noise_size").items()}

    def log_prob(self, parameters: Tensors, sample: Tensors) -> tf.Tensor:
        each = self._each("log_prob", parameters, sample)
        for name, (leader, bounds) in self._ranges():  # a part that is fixed is no choice
            each[name] *= tf.gather(np.float32(bounds[:, 0] < bounds[:, 1]), sample[leader][..., 0])
        return tf.add_n(list(each.values()))

    def log_likelihood(self, parameters: Tensors, sample: Tensors) -> tf.Tensor:
        return tf.add_n(list(self._each("log_likelihood", parameters, sample).values()))

    def entropy(self, parameters: Tensors) -> tf.Tensor:
        return tf.add_n(list(self._each("entropy", parameters).values()))

    def probabilities(self, parameters: Tensors) -> Tensors:
        """For the leaves that have them."""
        found = self._each("probabilities", parameters)
        return {name: value for name, value in found.items() if value is not None}

    def features(self, sample: Tensors) -> tf.Tensor:
        return concatenate(list(self._each("features", sample).values()))

    def to_env(self, sample: Tensors) -> Tensors:
        return self._each("to_env", sample)

    def from_env(self, action: Tensors) -> Tensors:
        return self._each("from_env", action)

    def prediction_loss(self, outputs: tf.Tensor, sample: Tensors) -> tf.Tensor:
        return tf.add_n(
            list(self._each("prediction_loss", self._split(outputs, "size"), sample).values())
        )

    def _each(self, method: str, *arguments: Tensors) -> Tensors:
        return {
            name: getattr(self.leaves[name], method)(*(argument[name] for argument in arguments))
            for name in self._names
        }

    def _split(self, values: tf.Tensor, width: str) -> Tensors:
        if len(self._names) == 1:
            return {self._names[0]: values}
        ends = itertools.accumulate(getattr(self.leaves[name], width) for name in self._names)
        parts = [values[..., start:end] for start, end in itertools.pairwise([0, *ends])]
        return dict(zip(self._names, parts, strict=True))
