"""A replay buffer that stores each frame once.

A row is an observation, and what was done in it. Rows are numbered for ever, and never change once
written. Each says how far away its episode's previous and following rows are, which is all that
frame stacks and n-step returns need. A truncated episode's final observation gets a row of its own.
"""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import ACTIVE_INFO, Tensors, Trajectory, Transitions
from tf_agents_lite.ops.shapes import merge_time
from tf_agents_lite.spaces import MASK, Arrays

_METADATA = ("reward", "terminated", "previous", "following")  # after the action's numbers
_INFO = "info"  # beside the columns, in what `read` gives

Specs = Mapping[str, tf.TensorSpec]


class Stacking(NamedTuple):
    """How the network's inputs are made of an episode's latest frames."""

    depth: int = 1
    by_env: bool = False  # which pads with zeros, where the actor repeats the first frame


class ReplayBuffer:
    def __init__(
        self,
        frames: Specs,
        action: Specs,
        stacking: Stacking,
        capacity: int,
        slack: int,
        for_hindsight: bool = False,
    ) -> None:
        """`frames` describes one observation with its mask, and `action` one sampled action.

        `slack` more rows than `capacity` are kept, so that writing that many harms none of those
        that were held before. A checkpoint therefore needs no copy of them. With
        `for_hindsight`, a terminated episode's final observation gets a row too, and each step's
        info is kept as text, outside TensorFlow.
        """
        self.capacity = capacity
        self.slots = capacity + slack
        self._stacking = stacking
        self._keeps_terminal = for_hindsight
        self._infos = np.full(self.slots if for_hindsight else 0, "", object)
        self._frames = tuple(frames)
        self._action = dict(action)
        # The action and the metadata share a matrix, since each gather costs more than its bytes.
        width = sum(spec.shape[0] for spec in action.values()) + len(_METADATA)
        # One more slot takes the writes that are not wanted: compiled code needs a fixed number.
        self._specs = {**frames, "metadata": tf.TensorSpec([width])}
        self._columns = {name: _column(self.slots + 1, x) for name, x in self._specs.items()}
        self.oldest, self.head, self._gap = (_counter() for _ in range(3))
        self.variables = {"oldest": self.oldest, "head": self.head, "gap": self._gap}

    def add(self, trajectory: Trajectory) -> None:
        """Write its T * N rows, time-major, then its final observations.

        Its `policy_info` holds the network's `inputs`, the sampled `action` and `episode_start`.
        """
        length, size = trajectory.reward.shape
        flat = merge_time(trajectory._replace(first_state=(), last_state=(), next_input=()))
        count, info = length * size, flat.policy_info
        is_cut = flat.done if self._keeps_terminal else flat.done & ~flat.terminated
        # A step that only reset its environment leads nowhere, so it is sampled with weight 0.
        is_step = flat.info[ACTIVE_INFO] > 0 if ACTIVE_INFO in flat.info else tf.ones_like(is_cut)
        is_cut, terminated = is_cut & is_step, flat.terminated & is_step
        own = tf.range(count, dtype=tf.int64)
        finals = count - 1 + tf.cumsum(tf.cast(is_cut, tf.int64))
        gap, zeros = finals[-1] + 1 - count, tf.zeros_like(own)
        previous = tf.where(info["episode_start"], zeros, size + tf.where(own < size, self._gap, 0))
        following = tf.where(is_cut, finals - own, size + tf.where(own >= count - size, gap, 0))
        following = tf.where(is_step, following, zeros)
        action = tf.concat([tf.cast(info["action"][name], tf.float32) for name in self._action], 1)
        steps = _metadata_rows(action, flat.reward, terminated, previous, following)
        endings = _metadata_rows(tf.zeros_like(action), zeros, zeros, finals - own, zeros)
        halves = [
            _newest(info["inputs"], self._stacking.depth > 1) | {"metadata": steps},
            _newest(flat.final_observation, self._stacking.by_env) | {"metadata": endings},
        ]
        slots = tf.concat([self.slot(self.head + own), self.slot(self.head + finals, is_cut)], 0)
        for name, column in self._columns.items():
            values = tf.concat([half[name] for half in halves], 0)
            column.scatter_update(tf.IndexedSlices(tf.cast(values, column.dtype), slots))
        self._gap.assign(gap)
        self.head.assign_add(count + gap)
        self.oldest.assign(tf.maximum(self.oldest, self.head - self.capacity))

    def add_episodes(
        self,
        frames: Arrays,
        action: Tensors,
        reward: np.ndarray,
        terminated: np.ndarray,
        done: np.ndarray,
    ) -> None:
        """Write recorded steps `[B, ...]`, episode after episode. This is not for compiled code.

        A row that is `done` but not `terminated` serves only as its episode's final observation.
        """
        numbers = tf.concat([tf.cast(action[name], tf.float32) for name in self._action], 1)
        metadata = _metadata_rows(numbers, reward, terminated, np.append(False, ~done[:-1]), ~done)
        arrays = _newest({name: frames[name] for name in self._frames}, self._stacking.by_env)
        self.write(
            range(int(self.head), int(self.head) + len(done)), arrays | {"metadata": metadata}
        )
        self._gap.assign_add(len(done))
        self.head.assign_add(len(done))

    def transitions(
        self, rows: tf.Tensor, steps: int, gamma: float, reward_offset: tf.Tensor | float = 0.0
    ) -> Transitions:
        """From each of `rows` `[B]`, go `steps` ahead, or to the end of its episode or the data.

        `reward_offset` is subtracted from each step's reward.
        """
        now = first = self.metadata(rows)
        reached, reward = rows, tf.zeros_like(first["reward"])
        discount = tf.ones_like(reward)
        moves: list[tf.Tensor] = []
        for _ in range(steps):
            target = reached + tf.cast(now["following"], tf.int64)
            ahead, ends = self.metadata(target), now["terminated"] > 0
            goes_on = self._goes_on(reached, target, ahead)
            moves.append((ends | goes_on) & (moves[-1] if moves else True))
            reward += tf.where(moves[-1], discount * (now["reward"] - reward_offset), 0.0)
            discount = tf.where(moves[-1], tf.where(ends, 0.0, gamma * discount), discount)
            reached, now = tf.where(moves[-1] & goes_on, target, reached), ahead
        (inputs, is_whole), (next_inputs, _) = self.inputs(rows), self.inputs(reached)
        action = {name: tf.cast(first[name], spec.dtype) for name, spec in self._action.items()}
        weight = tf.cast(moves[0] & is_whole, tf.float32)
        return Transitions(inputs, action, reward, discount, next_inputs, weight)

    def walk(self, rows: tf.Tensor, limit: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Follow `rows` through their episodes for up to `limit` steps, a float32.

        Returns the rows reached, and the float32 number of steps that it took. All are `[B]`.
        """

        def step(
            moves: tf.Tensor, reached: tf.Tensor, following: tf.Tensor, taken: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            target = reached + tf.cast(following, tf.int64)
            ahead = self.metadata(target)
            moves &= self._goes_on(reached, target, ahead)
            taken += tf.cast(moves, tf.float32)
            return (
                moves & (taken < limit),
                tf.where(moves, target, reached),
                ahead["following"],
                taken,
            )

        start = (limit > 0, rows, self.metadata(rows)["following"], tf.zeros_like(limit))
        _, reached, _, taken = tf.while_loop(lambda moves, *_: tf.reduce_any(moves), step, start)
        return reached, taken

    def frames(self, name: str, rows: tf.Tensor) -> tf.Tensor:
        """Return one leaf of the observations in `rows`, without its frame stack."""
        return self._gather(name, self.slot(rows))

    def keep_infos(self, infos: np.ndarray) -> None:
        """Keep the `infos` `[T, N]` of the trajectory that is added next."""
        slots = (int(self.head) + np.arange(infos.size)) % self.slots
        self._infos[slots] = [sys.intern(text) for text in infos.flat]  # most are alike

    def infos(self, rows: np.ndarray) -> np.ndarray:
        """Return the info of the steps in `rows`, or "" where none was kept."""
        return self._infos[rows % self.slots]

    def slot(self, rows: tf.Tensor, is_wanted: tf.Tensor | None = None) -> tf.Tensor:
        slots = rows % self.slots
        return slots if is_wanted is None else tf.where(is_wanted, slots, self.slots)

    def row_in(self, slots: tf.Tensor) -> tf.Tensor:
        return self.oldest + (slots - self.oldest) % self.slots

    @property
    def row_bytes(self) -> int:
        return sum(c.shape[1:].num_elements() * c.dtype.size for c in self._columns.values())

    def read(self, rows: range) -> Arrays:
        slots = np.arange(rows.start, rows.stop) % self.slots
        infos = {_INFO: self._infos[slots].astype(bytes)} if self._infos.size else {}
        return {name: self._gather(name, slots).numpy() for name in self._columns} | infos

    def write(self, rows: range, arrays: Arrays) -> None:
        slots = np.arange(rows.start, rows.stop) % self.slots
        if self._infos.size:
            self._infos[slots] = [sys.intern(x.decode()) for x in arrays.get(_INFO, [b""])]
        for name, column in self._columns.items():
            column.scatter_update(tf.IndexedSlices(tf.cast(arrays[name], column.dtype), slots))

    def _gather(self, name: str, slots: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._columns[name].sparse_read(slots), self._specs[name].dtype)

    def metadata(self, rows: tf.Tensor) -> Tensors:
        """Return the rows' metadata `[B]` and their actions' leaves `[B, components]`, by name."""
        sizes = [spec.shape[0] for spec in self._action.values()]
        table = self._columns["metadata"].sparse_read(self.slot(rows))
        *action, metadata = tf.split(table, [*sizes, len(_METADATA)], 1)
        parts = [*action, *tf.unstack(metadata, axis=1)]
        return dict(zip([*self._action, *_METADATA], parts, strict=True))

    def inputs(self, rows: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """The stacks that end at `rows`, and whether all their frames are still held."""
        stack, is_real = [rows], [rows >= 0]
        for _ in range(self._stacking.depth - 1):
            back = tf.cast(self.metadata(stack[0])["previous"], tf.int64)
            stack.insert(0, stack[0] - back)
            is_real.insert(0, back > 0)
        slots = self.slot(tf.stack(stack, 1) if len(stack) > 1 else rows)
        inputs = {
            name: self._gather(name, self.slot(rows) if name == MASK else slots)
            for name in self._frames
        }
        for name in inputs.keys() - {MASK} if self._stacking.by_env else ():
            kept = tf.cast(tf.stack(is_real, 1), inputs[name].dtype)
            inputs[name] *= kept[(..., *[None] * (inputs[name].shape.rank - 2))]
        return inputs, stack[0] >= self.oldest

    def _goes_on(self, rows: tf.Tensor, following: tf.Tensor, ahead: Tensors) -> tf.Tensor:
        """Whether the rows `following`, with the metadata `ahead`, continue those episodes."""
        # After a resume that restarted the episodes, the following row begins a new one.
        return (following > rows) & (following < self.head) & (ahead["previous"] > 0)


def _metadata_rows(action: tf.Tensor, *columns: tf.Tensor) -> tf.Tensor:
    return tf.concat([action, tf.stack([tf.cast(part, tf.float32) for part in columns], 1)], 1)


def _newest(parts: Tensors, is_stacked: bool) -> Tensors:
    """`[B, frames, ...]` to `[B, ...]`."""
    return {k: v[:, -1] if is_stacked and k != MASK else v for k, v in parts.items()}


def _column(rows: int, spec: tf.TensorSpec) -> tf.Variable:
    dtype = tf.int64 if spec.dtype == tf.int32 else spec.dtype  # int32 variables lack GPU kernels
    return tf.Variable(tf.zeros((rows, *spec.shape), dtype), trainable=False)


def _counter() -> tf.Variable:
    return tf.Variable(0, trainable=False, dtype=tf.int64)
