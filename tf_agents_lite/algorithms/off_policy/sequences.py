"""Batches for a network with memory.

Each sampled row begins a short sequence of transitions. The network first reads the `burn_in` steps
before it, from the memory that the policy had there when it acted (Kapturowski et al. 2019).
Gradients pass through those steps too, so that it learns what to remember of them. A transformer
reads its whole window again, so the replay holds no cache.
"""

import math

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy import ReplayAlgorithm
from tf_agents_lite.data import History, PolicyStep, Tensors, Trajectory, Transitions
from tf_agents_lite.networks.architecture import (
    LAST_ACTION,
    LAST_REWARD,
    NEW_EPISODE,
    STARTS,
    TIME,
)
from tf_agents_lite.networks.memory import without_caches
from tf_agents_lite.networks.network import Network
from tf_agents_lite.ops.shapes import merge_time
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.replay.buffer import ReplayBuffer

_LENGTH = 4  # longer sequences share more of the burn-in's cost, but make a batch less varied
_GIVEN_REWARD = "given_reward"  # before any clipping or offset, as the policy is told it
_ENDS_TRIAL = "ends_trial"


def memory_columns(network: Network) -> dict[str, tf.TensorSpec]:
    """Return what the replay holds for a memory: its state as each step left it, and its inputs."""
    told = (_GIVEN_REWARD, NEW_EPISODE, TIME) if network.architecture.settings.meta else ()
    return without_caches(network.carry_spec) | dict.fromkeys(told, tf.TensorSpec([]))


def record_memory(actor: SingleAgentActor, step: PolicyStep) -> Tensors:
    """Return the part of `policy_info` that those columns are filled from."""
    if not actor.settings.meta:
        return actor.memory(step.state)
    told = {name: step.inputs[name] for name in (NEW_EPISODE, TIME, STARTS)}
    return actor.memory(step.state) | told | {_ENDS_TRIAL: actor.in_last_episode(step.state)}


def as_trials(trajectory: Trajectory, given_reward: tf.Tensor) -> Trajectory:
    """Return a meta policy's trajectory as the replay takes it, with each trial as one episode."""
    info = trajectory.policy_info
    return trajectory._replace(
        policy_info=info | {"episode_start": info[STARTS], _GIVEN_REWARD: given_reward},
        done=trajectory.done & info[_ENDS_TRIAL],
        terminated=trajectory.terminated & info[_ENDS_TRIAL],
    )


class Sequences:
    """A batch of B transitions is `length` steps of each of S sequences, time-major.

    Without memory, each sequence is one transition.
    """

    def __init__(self, settings: ReplayAlgorithm, buffer: ReplayBuffer, network: Network) -> None:
        self.length = math.gcd(settings.batch_size, _LENGTH) if network.carry_spec else 1
        self.count = settings.batch_size // self.length
        self._settings = settings
        self._buffer = buffer
        self._network = network

    def paths(self, first_rows: tf.Tensor) -> tf.Tensor:
        """Return the rows `[n + 1, length * S]` of the sequences that begin at `first_rows`."""
        rows = merge_time(self._buffer.later(first_rows, self.length - 1))
        return self._buffer.later(rows, self._settings.n_step)

    def repeated(self, values: tf.Tensor) -> tf.Tensor:
        """Give each transition its sequence's value: `[S, ...]` to `[length * S, ...]`."""
        return tf.concat([values] * self.length, 0)

    def batch(
        self, paths: tf.Tensor, importance: tf.Tensor, reward_offset: tf.Tensor | float = 0.0
    ) -> Transitions:
        """Return the transitions along `paths`, whose `importance` is `[B]`."""
        settings, buffer, network = self._settings, self._buffer, self._network
        batch = buffer.transitions(paths, settings.gamma, reward_offset)
        batch = batch._replace(importance=importance)
        if not network.carry_spec:
            return batch
        first, burn_in = paths[0, : self.count], settings.history
        ahead = buffer.later(first, self.length - 1 + settings.n_step)
        # One row more than is read, for the memory that it left and the action taken in it.
        rows = tf.concat([buffer.earlier(first, burn_in + 1), ahead[1:]], 0)
        read, before = merge_time(rows[1:]), merge_time(rows[:-1])
        inputs, is_whole = buffer.inputs(read)
        inputs[STARTS] = buffer.metadata(read)["previous"] == 0
        last_action = network.heads.features(buffer.action(before))
        inputs[LAST_ACTION] = tf.where(inputs[STARTS][:, None], 0.0, last_action)
        if settings.meta:
            inputs |= self._feedback(read, before, inputs[STARTS])
        carry = network.initial_carry(self.count)
        carry |= {name: buffer.column(name, rows[0]) for name in without_caches(carry)}
        places = burn_in * self.count + tf.range(settings.batch_size)
        steps = tf.reduce_sum(tf.cast(paths[1:] > paths[:-1], tf.int32), 0)
        history = History(inputs, carry, rows.shape[0] - 1, places, places + steps * self.count)
        is_held = self.repeated(is_whole[: self.count] & (rows[0] >= buffer.oldest))
        weight = tf.where(is_held, batch.weight * self._even_weights(rows), 0.0)
        return batch._replace(weight=weight, history=history)

    def _feedback(self, rows: tf.Tensor, before: tf.Tensor, starts: tf.Tensor) -> Tensors:
        """Return what a meta policy was told in `rows`, which follow those `before`. All `[B]`."""
        column = self._buffer.column
        reward = self._network.reward_feature(column(_GIVEN_REWARD, before))
        return {
            LAST_REWARD: tf.where(starts, 0.0, reward),
            NEW_EPISODE: column(NEW_EPISODE, rows),
            # A final observation's row has zeros, and the clock stops at an episode's last step.
            TIME: tf.maximum(column(TIME, rows), column(TIME, before)),
        }

    def _even_weights(self, rows: tf.Tensor) -> tf.Tensor:
        """Return weights `[B]` that make every step count alike, given all `rows` `[T + 1, S]`.

        An episode's first steps lie in fewer sequences than the others. A row that repeats beyond
        an episode's end does not count.
        """
        is_new, start = tf.cast(rows[1:] > rows[:-1], tf.float32), self._settings.history
        weights = []
        for step in range(start, start + self.length):
            sequences = 1 + tf.reduce_sum(is_new[step - self.length + 2 : step + 1], 0)
            weights.append((is_new[step] if step > start else 1.0) * self.length / sequences)
        return tf.concat(weights, 0)
