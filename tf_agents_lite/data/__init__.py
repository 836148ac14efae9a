"""The types in which experience passes from environments, through the collector, to learners.

T counts steps, N environments, and B the sequences or transitions of a batch. Where Python steps
the environments, NumPy arrays stand in for the tensors. This module loads no TensorFlow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import optree

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

Tensors = dict[str, "tf.Tensor"]
Variables = dict[str, "keras.Variable"]  # by their names in a checkpoint
Nest = Any  # tensors, in any arrangement of dicts, tuples and lists

# Keys of `Rollout.extras`. With further reward streams, which have value heads of their own, the
# advantage is `extras[REWARD_WEIGHT] * advantage + extras[STREAMS_ADVANTAGE]`.
REWARD_WEIGHT, STREAMS_ADVANTAGE = "reward_weight", "streams_advantage"
INTRINSIC = "intrinsic"  # the name of RND's stream
# 0 at steps that do not count: one of several agents was not in play, or a VectorEnv only reset.
ACTIVE = "active"  # in `extras`
ACTIVE_INFO = "tal/active"  # in `info`, apart from the environment's own keys
SHAPING = "shaping"  # in `info`: a reward that is learned from, but never logged or scored
COST = "cost"  # in `info`, an episode's totals and a replay: what `cost_limit` bounds
# Where a step splits many pulls among a bandit's arms, these stand beside the observation: each
# arm's pulls and summed rewards so far, and how many to split. The shares go with the action.
ARM_PULLS, ARM_REWARDS, NEXT_PULLS, SHARES = "arm_pulls", "arm_rewards", "next_pulls", "shares"
# Where each task has its own size and noise: the sums of squared rewards, and the stated horizon.
ARM_SQUARES, HORIZON = "arm_squares", "horizon"
# For the critic alone, `[N, arms + 2]`: the cost of giving each arm all the pulls that are left,
# the regret so far, and the share of the pulls that is left.
STAKES = "stakes"
FINAL = "final_"  # in demonstrations, before the name of each part of the final observations


class TimeStep(NamedTuple):
    """One step of N environments. Those whose episode ended have already been reset."""

    observation: Tensors  # what to act on next, with the action mask if there is one
    final_observation: Tensors  # what the step led to, before any reset
    reward: tf.Tensor
    terminated: tf.Tensor
    truncated: tf.Tensor
    info: Tensors  # for the learner and the logs, never for the policy


class PolicyInput(NamedTuple):
    """All that a policy is told before it acts. Each part is `[N, ...]`."""

    observation: Tensors
    reward: tf.Tensor  # for its last action
    episode_start: tf.Tensor


class PolicyStep(NamedTuple):
    """What an actor computes at one step. Each part is `[N, ...]`."""

    state: Tensors
    action: Tensors  # as the environment takes it
    sample: Tensors  # the same action as it was drawn, before scaling and clipping
    parameters: Tensors  # of its distribution
    value: tf.Tensor
    inputs: Tensors  # of the network
    features: tf.Tensor | None = None  # as in the network's output
    agents: tuple[Any, ...] = ()  # with several agents, each one's own `PolicyStep`
    stream_values: Tensors = {}  # noqa: RUF012  # as in the network's output


class CollectPolicy(Protocol):
    """Whatever chooses actions for the collector: an actor or a fixed rule."""

    noise_size: int  # uniform random numbers that it consumes for one action
    weights: list[keras.Variable]

    def initial_state(self, size: int) -> Nest: ...

    def act(
        self, state: Nest, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Nest, Tensors, Nest]:
        """Return the next state, the environments' actions, and the `policy_info` to keep."""


class Trajectory(NamedTuple):
    """What the collector gathers. Each part is `[T, N, ...]`, but the last three `[N, ...]`."""

    policy_info: Nest
    reward: tf.Tensor
    done: tf.Tensor  # the episode was terminated or truncated
    terminated: tf.Tensor
    bootstrap_value: tf.Tensor  # where truncated, the value of the final observation
    final_observation: Tensors  # empty unless the learner asks for it
    totals: Tensors  # the episode's return, length and other sums so far
    info: Tensors
    first_state: Nest = ()  # the policy's, before the first step
    last_state: Nest = ()  # and after the last
    next_input: Nest = ()  # the `PolicyInput` that follows the last step

    @property
    def is_real(self) -> tf.Tensor:
        """All steps but those of an absent agent, and those that only reset an environment."""
        return self.info[ACTIVE_INFO] > 0 if ACTIVE_INFO in self.info else self.done | True

    @property
    def ends_episode(self) -> tf.Tensor:
        """`done`, less the steps that only reset an environment."""
        return self.done & (self.info[ACTIVE_INFO] > 0) if ACTIVE_INFO in self.info else self.done


class StreamValues(NamedTuple):
    """A further reward stream's values, each as the `Rollout`'s of the same name."""

    value: tf.Tensor
    final_value: tf.Tensor
    last_value: tf.Tensor


class Rollout(NamedTuple):
    """A trajectory as an on-policy agent learns from it. `[T, N, ...]` unless stated."""

    inputs: Tensors  # of the network
    carry: Tensors  # [N, ...]: its memory before the first step
    action: Tensors  # as sampled, before clipping
    log_prob: tf.Tensor
    value: tf.Tensor
    reward: tf.Tensor
    done: tf.Tensor  # the return stops here; in a trial, only after its last episode
    final_value: tf.Tensor  # where done: V(final observation) if truncated, else 0
    last_value: tf.Tensor  # [N]: V of the observation after the last step
    info: Tensors
    extras: Tensors = {}  # noqa: RUF012  # what auxiliary losses need
    streams: dict[str, StreamValues] = {}  # noqa: RUF012  # the network's further values
    # Only for intrinsic rewards and auxiliary losses:
    next_inputs: Tensors = {}  # noqa: RUF012
    episode_done: tf.Tensor = ()  # those inputs begin another episode


class Batch(NamedTuple):
    """What an on-policy loss needs: sequences `[T, B, ...]`, and their first memory `[B, ...]`."""

    inputs: Tensors
    carry: Tensors
    action: Tensors
    log_prob: tf.Tensor
    value: tf.Tensor
    advantage: tf.Tensor
    target: tf.Tensor  # for the critic
    weight: tf.Tensor  # 0 for steps that must not count
    extras: Tensors = {}  # noqa: RUF012


class History(NamedTuple):
    """The S sequences that a batch of transitions lies in, for a network with memory."""

    inputs: Tensors  # [T * S, ...], time-major
    carry: Tensors  # [S, ...]: the memory before their first step
    length: int  # T
    places: tf.Tensor  # [B]: of the transitions' `inputs` among these
    next_places: tf.Tensor  # [B]: and of their `next_inputs`


class Transitions(NamedTuple):
    """What an off-policy loss needs. Each part is `[B, ...]`.

    The n-step target is `reward + discount * value(next_inputs)`.
    """

    inputs: Tensors  # of the network
    action: Tensors  # as sampled, `[B, components]` for each leaf of the action space
    reward: tf.Tensor
    discount: tf.Tensor
    next_inputs: Tensors
    weight: tf.Tensor  # 0 where a step that it needs has expired or is yet to come; else usually 1
    importance: tf.Tensor = 1.0  # the correction for prioritized sampling
    history: History | None = None
    cost: tf.Tensor | None = None  # over the same steps as `reward`, if the replay keeps costs


def named_parts(nest: Nest, root: str, separator: str = "/") -> Tensors:
    """Return the leaves of a nest, by their paths from `root`."""
    places, parts, _ = optree.tree_flatten_with_accessor(nest)
    paths = ([root, *(getattr(key, "field", key.entry) for key in place)] for place in places)
    return {separator.join(map(str, path)): part for path, part in zip(paths, parts, strict=True)}
