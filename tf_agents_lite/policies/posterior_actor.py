"""The actor of a `PosteriorNetwork`."""

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    NEXT_PULLS,
    SHARES,
    PolicyInput,
    PolicyStep,
    Tensors,
)
from tf_agents_lite.networks.architecture import LAST_ACTION, STARTS, Architecture
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.ops.counts import cumulative_shares, differences
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.spaces import MASK

_TALLIES = (ARM_PULLS, ARM_REWARDS)


class PosteriorActor(SingleAgentActor):
    """Tallies each arm's pulls and rewards, and chooses one arm a step.

    Where the environment splits a step's pulls, it is told the tallies, and also gives the shares.
    """

    def __init__(self, architecture: Architecture, custom: CustomEncoders, seed: int = 0) -> None:
        super().__init__(architecture, custom, seed)
        self._arms = self.network.heads.size
        # A split explores by following only so many draws, however many pulls it covers.
        self._draws = min(max(2 * self._arms, 32), 128)
        self.noise_size = max(self._arms, self._draws)

    def initial_state(self, size: int) -> Tensors:
        return super().initial_state(size) | dict.fromkeys(_TALLIES, tf.zeros([size, self._arms]))

    def step(
        self,
        state: Tensors,
        policy_input: PolicyInput,
        noise: tf.Tensor | None = None,
        sample: Tensors | None = None,
    ) -> PolicyStep:
        for_arm = None if noise is None else noise[:, : self._arms]
        if NEXT_PULLS not in policy_input.observation:
            return super().step(state, policy_input, for_arm, sample)
        step = super().step(state, policy_input)
        shares = self.probabilities(step)["action"]
        if noise is not None:
            pulls = policy_input.observation[NEXT_PULLS]
            counts = _draw_counts(shares, noise[:, : self._draws], pulls)
            shares = counts / tf.maximum(tf.reduce_sum(counts, 1, True), 1)
            step = step._replace(sample={"action": counts})
        return step._replace(action=step.action | {SHARES: shares})

    def memory(self, state: Tensors) -> Tensors:
        return {name: state[name] for name in _TALLIES}

    def _network_inputs(self, state: Tensors, policy_input: PolicyInput) -> tuple[Tensors, Tensors]:
        state, inputs = super()._network_inputs(state, policy_input)
        if ARM_PULLS not in inputs:
            assert self.architecture.problem is not None
            pulled, keep = inputs[LAST_ACTION], 1 - ops.cast(inputs[STARTS], "float32")[:, None]
            inputs[ARM_PULLS] = keep * state[ARM_PULLS] + pulled * self.architecture.problem.batch
            inputs[ARM_REWARDS] = keep * state[ARM_REWARDS] + pulled * policy_input.reward[:, None]
        needed = {name: inputs[name] for name in (*_TALLIES, MASK) if name in inputs}
        return state | self.memory(inputs), needed


def _draw_counts(probabilities: tf.Tensor, noise: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """Count `[N, arms]` the arms drawn by the first `most` `[N]` of `noise` `[N, draws]`."""
    is_used = tf.range(noise.shape[1], dtype=tf.float32) < most[:, None]
    bounds = cumulative_shares(probabilities)
    is_below = tf.where(is_used, noise, 2.0)[:, None, :] < bounds[:, :, None]
    return differences(tf.reduce_sum(tf.cast(is_below, tf.float32), 2))
