"""A replay buffer of sequences, which stores each frame once.

A row is an observation, and what was done in it. Rows are numbered for ever, and never change once
written. Each says how far away its episode's previous and following rows are, which is all that
frame stacks, n-step returns and memory need. A truncated episode's final observation gets a row of
its own.
"""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import ACTIVE_INFO, COST, Tensors, Trajectory, Transitions
from tf_agents_lite.ops.returns import n_step_return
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
        extras: Specs | None = None,
    ) -> None:
        """`frames` describes one observation with its mask, and `action` one sampled action.

        `slack` more rows than `capacity` are kept, so that writing that many harms none of those
        that were held before. A checkpoint therefore needs no copy of them. With
        `for_hindsight`, a terminated episode's final observation gets a row too, and each step's
        info is kept as text, outside TensorFlow. `extras` describes any other columns, which hold
        zeros in the rows that no policy acted on.
        """
        self.capacity = capacity
        self.slots = capacity + slack
        self._stacking = stacking
        self._keeps_terminal = for_hindsight
        self._infos = np.full(self.slots if for_hindsight else 0, "", object)
        self._frames = tuple(frames)
        self._action = dict(action)
        self._extras = dict(extras or {})
        # The action and the metadata share a matrix, since each gather costs more than its bytes.
        width = sum(spec.shape[0] for spec in action.values()) + len(_METADATA)
        # One more slot takes the writes that are not wanted: compiled code needs a fixed number.
        self._specs = {**frames, **self._extras, "metadata": tf.TensorSpec([width])}
        self._columns = {name: _column(self.slots + 1, x) for name, x in self._specs.items()}
        self.oldest, self.head, self._gap = (_counter() for _ in range(3))
        self.variables = {"oldest": self.oldest, "head": self.head, "gap": self._gap}

    def add(self, trajectory: Trajectory) -> None:
        """Write its T * N rows, time-major, then its final observations.

        Its `policy_info` holds the network's `inputs`, the sampled `action`, `episode_start`, and
        each of the extra columns.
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
        for name in self._extras:
            halves[0][name], halves[1][name] = info[name], tf.zeros_like(info[name])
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
        arrays |= {k: tf.zeros((len(done), *x.shape), x.dtype) for k, x in self._extras.items()}
        rows = range(int(self.head), int(self.head) + len(done))
        self.write(rows, arrays | {"metadata": metadata})
        self._gap.assign_add(len(done))
        self.head.assign_add(len(done))

    def later(self, rows: tf.Tensor, steps: int) -> tf.Tensor:
        """Return `[steps + 1, B]`: `rows` `[B]`, then those that follow them in their episodes.

        Where an episode or the data ends, the last row repeats.
        """
        path = [rows]
        for _ in range(steps):
            path.append(self._following(path[-1]))
        return tf.stack(path)

    def earlier(self, rows: tf.Tensor, steps: int) -> tf.Tensor:
        """Return `[steps + 1, B]`, which ends with `rows` `[B]`. An episode's first row repeats.

        Those before `oldest` have expired, and hold other steps by now.
        """
        path = [rows]
        for _ in range(steps):
            path.insert(0, path[0] - tf.cast(self.metadata(path[0])["previous"], tf.int64))
        return tf.stack(path)

    def transitions(
        self, path: tf.Tensor, gamma: float, reward_offset: tf.Tensor | float = 0.0
    ) -> Transitions:
        """Return the n-step transitions along `path` `[n + 1, B]`, as `later` gives it.

        `reward_offset` is subtracted from each step's reward.
        """
        steps, moves = self.metadata(path[:-1]), path[1:] > path[:-1]
        ends = steps["terminated"] > 0
        gamma = tf.convert_to_tensor(gamma, tf.float32)
        counts, discounts = moves | ends, tf.where(ends, 0.0, tf.where(moves, gamma, 1.0))
        rewards = tf.where(counts, steps["reward"] - reward_offset, 0.0)
        reward, discount = n_step_return(rewards, discounts)
        (inputs, is_whole), (next_inputs, _) = self.inputs(path[0]), self.inputs(path[-1])
        weight = tf.cast((moves[0] | ends[0]) & is_whole, tf.float32)
        batch = Transitions(inputs, self.action(path[0]), reward, discount, next_inputs, weight)
        if COST not in self._extras:
            return batch
        cost, _ = n_step_return(tf.where(counts, self.column(COST, path[:-1]), 0.0), discounts)
        return batch._replace(cost=cost)

    def walk(self, rows: tf.Tensor, limit: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Follow `rows` through their episodes for up to `limit` steps, a float32.

        Returns the rows reached, and the float32 number of steps that it took. All are `[B]`.
        """

        def step(moves: tf.Tensor, reached: tf.Tensor, taken: tf.Tensor) -> tuple[tf.Tensor, ...]:
            following = tf.where(moves, self._following(reached), reached)
            taken += tf.cast(following > reached, tf.float32)
            return (following > reached) & (taken < limit), following, taken

        start = (limit > 0, rows, tf.zeros_like(limit))
        _, reached, taken = tf.while_loop(lambda moves, *_: tf.reduce_any(moves), step, start)
        return reached, taken

    def column(self, name: str, rows: tf.Tensor) -> tf.Tensor:
        """Return an extra column's `rows`, or an observation leaf's without its frame stack."""
        return tf.cast(self._columns[name].sparse_read(self.slot(rows)), self._specs[name].dtype)

    def action(self, rows: tf.Tensor) -> Tensors:
        """Return the sampled action's leaves `[B, components]`."""
        stored = self.metadata(rows)
        return {name: tf.cast(stored[name], spec.dtype) for name, spec in self._action.items()}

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
        numbers = np.arange(rows.start, rows.stop)
        infos = {_INFO: self.infos(numbers).astype(bytes)} if self._infos.size else {}
        return {name: self.column(name, numbers).numpy() for name in self._columns} | infos

    def write(self, rows: range, arrays: Arrays) -> None:
        slots = np.arange(rows.start, rows.stop) % self.slots
        if self._infos.size:
            self._infos[slots] = [sys.intern(x.decode()) for x in arrays.get(_INFO, [b""])]
        for name, column in self._columns.items():
            column.scatter_update(tf.IndexedSlices(tf.cast(arrays[name], column.dtype), slots))

    def metadata(self, rows: tf.Tensor) -> Tensors:
        """Return the metadata of `rows` `[...]`, and their actions' leaves `[..., components]`."""
        sizes = [spec.shape[0] for spec in self._action.values()]
        *action, metadata = tf.split(self.column("metadata", rows), [*sizes, len(_METADATA)], -1)
        parts = [*action, *tf.unstack(metadata, axis=-1)]
        return dict(zip([*self._action, *_METADATA], parts, strict=True))

    def inputs(self, rows: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """The stacks that end at `rows` `[B]`, and whether all their frames are still held."""
        stack = tf.transpose(self.earlier(rows, self._stacking.depth - 1))
        framed = stack if self._stacking.depth > 1 else rows
        inputs = {x: self.column(x, rows if x == MASK else framed) for x in self._frames}
        for name in inputs.keys() - {MASK} if self._stacking.by_env else ():
            is_real = tf.pad(stack[:, :-1] < stack[:, 1:], [[0, 0], [0, 1]], constant_values=True)
            kept = tf.cast(is_real, inputs[name].dtype)
            inputs[name] *= kept[(..., *[None] * (inputs[name].shape.rank - 2))]
        return inputs, stack[:, 0] >= self.oldest

    def _following(self, rows: tf.Tensor) -> tf.Tensor:
        """The next row of each one's episode, or the row itself if there is none."""
        following = rows + tf.cast(self.metadata(rows)["following"], tf.int64)
        # After a resume that restarted the episodes, the following row begins a new one.
        goes_on = (following < self.head) & (self.metadata(following)["previous"] > 0)
        return tf.where(goes_on, following, rows)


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
