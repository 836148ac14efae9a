"""The data that passes from environments, through the collector, to agents."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import optree

if TYPE_CHECKING:
    import tensorflow as tf

Tensors = dict[str, "tf.Tensor"]

# Extras of a rollout with a second stream of reward: advantages become `OWN_WEIGHT * own + SIDE`.
OWN_WEIGHT, SIDE_ADVANTAGE = "own_weight", "side_advantage"
ACTIVE = "active"  # an extra with several agents: 0 where this one was not in play


class TimeStep(NamedTuple):
    """One step of N environments. Those whose episode ended have already been reset."""

    observation: Tensors  # what to act on next, with the action mask if there is one
    final_observation: Tensors  # what the step led to, before any reset
    reward: tf.Tensor
    terminated: tf.Tensor
    truncated: tf.Tensor
    info: Tensors  # for the learner and the logs, never for the policy


class PolicyInput(NamedTuple):
    """All that a player is told before it acts; each part is `[N, ...]`."""

    observation: Tensors
    reward: tf.Tensor  # for its last action
    episode_start: tf.Tensor


class Trajectory(NamedTuple):
    """What the collector gathered; each part is `[T, N, ...]`."""

    policy_info: Any  # from `CollectPolicy.act`
    reward: tf.Tensor
    done: tf.Tensor
    terminated: tf.Tensor
    bootstrap_value: tf.Tensor  # where truncated, the value of the final observation
    final_observation: Tensors  # empty unless asked for
    totals: Tensors  # the episode's return, length and other sums so far
    info: Tensors


class Collected(NamedTuple):
    """Steps, with the player's state before and after them, and what it sees next."""

    first_state: Any
    steps: Trajectory
    last_state: Any
    policy_input: PolicyInput


class Outcomes(NamedTuple):
    """What the steps brought, as the learner is to take it; each part is `[T, N]`."""

    reward: tf.Tensor
    done: tf.Tensor  # the return stops here
    terminated: tf.Tensor  # and nothing is bootstrapped
    info: Tensors


class CollectPolicy(Protocol):
    """Whatever chooses actions for the collector: a learner, a saved policy or a fixed rule."""

    noise_size: int  # uniform numbers that it consumes for one action
    weights: list[Any]

    def initial_state(self, size: int) -> Any: ...

    def act(
        self, state: Any, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Any, Tensors, Any]:
        """Return the next state, the environments' actions, and notes to keep."""


class Rollout(NamedTuple):
    """Experience as an on-policy agent learns from it; `[T, N, ...]` unless stated."""

    inputs: Tensors  # of the network
    carry: Any  # [N, ...]: its memory before the first step
    action: Tensors  # as sampled, before clipping
    log_prob: tf.Tensor
    value: tf.Tensor
    reward: tf.Tensor
    done: tf.Tensor  # the return stops here; in a trial, only after its last episode
    final_value: tf.Tensor  # where done: V(final observation) if truncated, else 0
    last_value: tf.Tensor  # [N]: V of the observation after the last step
    info: Tensors
    extras: Tensors = {}  # noqa: RUF012  # from motives


class Moves(NamedTuple):
    """Where each step of a rollout led; `[T, N, ...]` unless stated."""

    next_inputs: Tensors
    is_reset: tf.Tensor  # those inputs begin another episode
    side_values: Any  # [T + 1, N], if the network has them


class Batch(NamedTuple):
    """What a loss needs: sequences `[T, B, ...]`, and the memory `[B, ...]` they start from."""

    inputs: Tensors
    carry: Any
    action: Tensors
    log_prob: tf.Tensor
    value: tf.Tensor
    advantage: tf.Tensor
    target: tf.Tensor  # for the critic
    weight: tf.Tensor  # 0 for steps that must not count
    extras: Tensors = {}  # noqa: RUF012


def named_parts(nest: Any, root: str) -> Tensors:
    """The leaves of a nest, by their path from `root`."""
    places, parts, _ = optree.tree_flatten_with_accessor(nest)
    names = ([root, *(getattr(key, "field", key.entry) for key in place)] for place in places)
    return {"/".join(map(str, name)): part for name, part in zip(names, parts, strict=True)}
