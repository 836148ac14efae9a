"""A ring of steps that stores each frame once.

A row is an observation, and what was done in it. Rows are numbered for ever, and never change once
written. Each says how far away its episode's previous and following rows are, which is all that
frame stacks and n-step returns need. A truncated episode's final observation gets a row of its own.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import merge_time
from tf_agents_lite.spaces import MASK, Arrays

_FACTS = ("action", "reward", "terminated", "previous", "following")


class Stacking(NamedTuple):
    """How the network's inputs are made of an episode's latest frames."""

    depth: int = 1
    pads_with_zeros: bool = False  # before the first frame; otherwise that one is repeated


class Experience(NamedTuple):
    """What `ReplayBuffer.add` takes; each part is `[T, N, ...]`."""

    frames: Tensors  # with the action mask, if there is one
    final_frames: Tensors  # read where truncated
    episode_start: tf.Tensor
    action: tf.Tensor
    reward: tf.Tensor
    terminated: tf.Tensor  # the episode's frames may go on, as after a lost life
    truncated: tf.Tensor


class Transitions(NamedTuple):
    """Each part is `[B, ...]`. The target is `reward + discount * value(next_inputs)`."""

    inputs: Tensors
    action: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    next_inputs: Tensors
    is_usable: tf.Tensor  # not if what it needs is expired or yet to come


class ReplayBuffer:
    def __init__(self, frames: Any, stacking: Stacking, capacity: int, slack: int) -> None:
        """`frames` gives each name's shape and type.

        `slack` more rows than `capacity` are kept, so that writing that many harms none of those
        that were held before. A checkpoint therefore needs no copy of them.
        """
        self.capacity = capacity
        self.slots = capacity + slack
        self._stacking = stacking
        self._frames = tuple(frames)
        # The facts share a matrix, since each gather costs more than its bytes. One more slot
        # takes the writes that are not wanted, as compiled code needs a fixed number of them.
        specs = {**frames, "facts": ((len(_FACTS),), np.float32)}
        self._columns = {
            name: tf.Variable(tf.zeros((self.slots + 1, *shape), dtype), trainable=False)
            for name, (shape, dtype) in specs.items()
        }
        self.oldest, self.head, self._gap = (_counter() for _ in range(3))
        self.variables = {"oldest": self.oldest, "head": self.head, "gap": self._gap}

    def add(self, experience: Experience) -> None:
        """Write a rollout's T * N rows, time-major, then its final observations."""
        length, size = experience.reward.shape
        flat: Experience = tf.nest.map_structure(merge_time, experience)
        count, is_cut = length * size, flat.truncated & ~flat.terminated
        own = tf.range(count, dtype=tf.int64)
        finals = count - 1 + tf.cumsum(tf.cast(is_cut, tf.int64))
        gap, zeros = finals[-1] + 1 - count, tf.zeros_like(own)
        previous = tf.where(flat.episode_start, zeros, size + tf.where(own < size, self._gap, 0))
        following = tf.where(is_cut, finals - own, size + tf.where(own >= count - size, gap, 0))
        facts = [
            (flat.action, flat.reward, flat.terminated, previous, following),
            (zeros, zeros, zeros, finals - own, zeros),
        ]
        halves = [
            {**frames, "facts": tf.stack([tf.cast(fact, tf.float32) for fact in row], 1)}
            for frames, row in zip((flat.frames, flat.final_frames), facts, strict=True)
        ]
        slots = tf.concat([self.slot(self.head + own), self.slot(self.head + finals, is_cut)], 0)
        for name, column in self._columns.items():
            values = tf.concat([half[name] for half in halves], 0)
            column.scatter_update(tf.IndexedSlices(values, slots))
        self._gap.assign(gap)
        self.head.assign_add(count + gap)
        self.oldest.assign(tf.maximum(self.oldest, self.head - self.capacity))

    def transitions(self, rows: tf.Tensor, steps: int, gamma: float) -> Transitions:
        """From each of `rows` `[B]`, go `steps` ahead, or to the end of its episode or the data."""
        facts = first = self._facts(rows)
        reached, reward = rows, tf.zeros_like(first["reward"])
        discount = tf.ones_like(reward)
        moves: list[tf.Tensor] = []
        for _ in range(steps):
            target = reached + tf.cast(facts["following"], tf.int64)
            ahead, ends = self._facts(target), facts["terminated"] > 0
            # After a resume that restarted the episodes, the following row begins a new one.
            goes_on = (target > reached) & (target < self.head) & (ahead["previous"] > 0)
            moves.append((ends | goes_on) & (moves[-1] if moves else True))
            reward += tf.where(moves[-1], discount * facts["reward"], 0.0)
            discount = tf.where(moves[-1], tf.where(ends, 0.0, gamma * discount), discount)
            reached, facts = tf.where(moves[-1] & goes_on, target, reached), ahead
        (inputs, is_whole), (next_inputs, _) = self._inputs(rows), self._inputs(reached)
        action = tf.cast(first["action"], tf.int32)
        return Transitions(inputs, action, reward, discount, next_inputs, moves[0] & is_whole)

    def slot(self, rows: tf.Tensor, is_wanted: Any = None) -> tf.Tensor:
        slots = rows % self.slots
        return slots if is_wanted is None else tf.where(is_wanted, slots, self.slots)

    def row_in(self, slots: tf.Tensor) -> tf.Tensor:
        return self.oldest + (slots - self.oldest) % self.slots

    @property
    def row_bytes(self) -> int:
        return sum(c.shape[1:].num_elements() * c.dtype.size for c in self._columns.values())

    def read(self, rows: range) -> Arrays:
        slots = np.arange(rows.start, rows.stop) % self.slots
        return {name: column.sparse_read(slots).numpy() for name, column in self._columns.items()}

    def write(self, rows: range, arrays: Arrays) -> None:
        slots = tf.constant(np.arange(rows.start, rows.stop) % self.slots)
        for name, column in self._columns.items():
            column.scatter_update(tf.IndexedSlices(tf.constant(arrays[name]), slots))

    def _facts(self, rows: tf.Tensor) -> Tensors:
        facts = tf.unstack(self._columns["facts"].sparse_read(self.slot(rows)), axis=1)
        return dict(zip(_FACTS, facts, strict=True))

    def _inputs(self, rows: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """The stacks that end at `rows`, and whether all their frames are still held."""
        stack, is_real = [rows], [rows >= 0]
        for _ in range(self._stacking.depth - 1):
            back = tf.cast(self._facts(stack[0])["previous"], tf.int64)
            stack.insert(0, stack[0] - back)
            is_real.insert(0, back > 0)
        slots = self.slot(tf.stack(stack, 1) if len(stack) > 1 else rows)
        inputs = {
            name: self._columns[name].sparse_read(self.slot(rows) if name == MASK else slots)
            for name in self._frames
        }
        for name in inputs.keys() - {MASK} if self._stacking.pads_with_zeros else ():
            kept = tf.cast(tf.stack(is_real, 1), inputs[name].dtype)
            inputs[name] *= kept[(..., *[None] * (inputs[name].shape.rank - 2))]
        return inputs, stack[0] >= self.oldest


def _counter() -> tf.Variable:
    return tf.Variable(0, trainable=False, dtype=tf.int64)
