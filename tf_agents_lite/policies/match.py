"""Two policies in one game, each in seats of its own."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import CollectPolicy, Nest, PolicyInput, Tensors
from tf_agents_lite.spaces import EnvSpec
from tf_agents_lite.spaces.multi_agent import return_keys_of

_THEIRS = "opponent_"  # before the names of the opponent's state


class Match:
    """A `CollectPolicy` in which `ours` has seat `n % agents` of environment n, and `theirs` the
    other seats. Its `policy_info` is that of `ours`."""

    def __init__(self, spec: EnvSpec, ours: CollectPolicy, theirs: CollectPolicy) -> None:
        self._spec, self._ours, self._theirs = spec, ours, theirs
        self.noise_size = ours.noise_size + theirs.noise_size
        self.weights = [*ours.weights, *theirs.weights]

    def initial_state(self, size: int) -> Tensors:
        return _joined(self._ours.initial_state(size), self._theirs.initial_state(size))

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Nest]:
        agents = len(self._spec.agents)
        is_ours = np.arange(noise.shape[0])[:, None] % agents == np.arange(agents)
        return self.act_in_seats(state, policy_input, noise, tf.constant(is_ours))

    def act_in_seats(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor, is_ours: tf.Tensor
    ) -> tuple[Tensors, Tensors, Any]:
        """Like `act`, where `ours` has the seats that `is_ours` `[N, agents]` flags."""
        own = {name: part for name, part in state.items() if not name.startswith(_THEIRS)}
        other = {name.removeprefix(_THEIRS): state[name] for name in state if name not in own}
        split = self._ours.noise_size
        own, our_action, policy_info = self._ours.act(own, policy_input, noise[:, :split])
        other, their_action, _ = self._theirs.act(other, policy_input, noise[:, split:])
        action = {}
        for leaf in self._spec.action.leaves:
            seat = is_ours[:, self._spec.agents.index(leaf.path[0])]
            seat = tf.reshape(seat, [-1] + [1] * len(leaf.shape))
            action[leaf.name] = tf.where(seat, our_action[leaf.name], their_action[leaf.name])
        return _joined(own, other), action, policy_info


def for_every_seat(count: int, spec: EnvSpec) -> int:
    """Round a number of episodes or environments up, so that each seat has as many."""
    return count + -count % len(spec.agents)


def returns_by_side(
    spec: EnvSpec, totals: dict[str, np.ndarray], envs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the `totals` of E episodes of a `Match`, played in the environments numbered `envs`.

    Returns our seat `[E]`, our return `[E]`, and the others' returns `[E, agents - 1]`.
    """
    returns = np.stack([totals[key] for key in return_keys_of(spec.agents)], 1)
    seats = envs % len(spec.agents)
    is_ours = seats[:, None] == np.arange(len(spec.agents))
    return seats, returns[is_ours], returns[~is_ours].reshape(len(seats), -1)


def _joined(ours: Tensors, theirs: Tensors) -> Tensors:
    return ours | {_THEIRS + name: part for name, part in theirs.items()}
