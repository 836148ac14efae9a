"""The actor of a `PosteriorNetwork`."""

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    ARM_SQUARES,
    HORIZON,
    NEXT_PULLS,
    SHARES,
    STAKES,
    PolicyInput,
    PolicyStep,
    Tensors,
)
from tf_agents_lite.networks.architecture import LAST_ACTION, STARTS, Architecture
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.ops.counts import cumulative_shares, differences
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.spaces import MASK

_BESIDE_TALLIES = (MASK, NEXT_PULLS, HORIZON, STAKES)


class PosteriorActor(SingleAgentActor):
    """Tallies each arm's pulls and rewards, and chooses one arm a step.

    Where the environment splits a step's pulls, it is told the tallies, and also gives the shares.
    """

    def __init__(self, architecture: Architecture, custom: CustomEncoders, seed: int = 0) -> None:
        super().__init__(architecture, custom, seed)
        assert architecture.problem is not None
        self._arms, self._batch = self.network.heads.size, architecture.problem.batch
        self._tallies = [ARM_PULLS, ARM_REWARDS]
        if not architecture.problem.has_prior:
            self._tallies.append(ARM_SQUARES)
        # A split explores by following only so many draws, however many pulls it covers.
        self._draws = min(max(2 * self._arms, 32), 128) if architecture.problem.has_prior else 16
        self.noise_size = max(self._arms, self._draws)

    def initial_state(self, size: int) -> Tensors:
        return super().initial_state(size) | dict.fromkeys(
            self._tallies, tf.zeros([size, self._arms])
        )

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
        return {name: state[name] for name in self._tallies}

    def _network_inputs(self, state: Tensors, policy_input: PolicyInput) -> tuple[Tensors, Tensors]:
        state, inputs = super()._network_inputs(state, policy_input)
        if ARM_PULLS not in inputs:
            pulled, keep = inputs[LAST_ACTION], 1 - ops.cast(inputs[STARTS], "float32")[:, None]
            reward = policy_input.reward[:, None]
            gains = {ARM_PULLS: self._batch, ARM_REWARDS: reward, ARM_SQUARES: reward * reward}
            inputs |= {name: keep * state[name] + pulled * gains[name] for name in self._tallies}
        needed = {
            name: inputs[name] for name in (*self._tallies, *_BESIDE_TALLIES) if name in inputs
        }
        return state | self.memory(inputs), needed


def _draw_counts(probabilities: tf.Tensor, noise: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """Count `[N, arms]` the arms drawn by the first `most` `[N]` of `noise` `[N, draws]`."""
    is_used = tf.range(noise.shape[1], dtype=tf.float32) < most[:, None]
    bounds = cumulative_shares(probabilities)
    is_below = tf.where(is_used, noise, 2.0)[:, None, :] < bounds[:, :, None]
    return differences(tf.reduce_sum(tf.cast(is_below, tf.float32), 2))
