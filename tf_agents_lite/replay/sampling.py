"""Which of the replay buffer's rows to learn from."""

import tensorflow as tf

from tf_agents_lite.data import Trajectory, Variables
from tf_agents_lite.replay.buffer import ReplayBuffer
from tf_agents_lite.replay.sum_tree import SumTree

_LEAST_PRIORITY = 1e-6


class UniformReplay:
    def __init__(self, buffer: ReplayBuffer) -> None:
        self.buffer = buffer
        self.variables: Variables = dict(buffer.variables)  # all of its state but the rows

    def add(self, trajectory: Trajectory) -> None:
        self.buffer.add(trajectory)

    def admit(self, rows: tf.Tensor) -> None:
        """Take notice of `rows` that were written to the buffer directly."""

    def sample(self, noise: tf.Tensor, progress: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return rows and their importance weights, both `[B]`, given uniform `noise` `[2, B]`."""
        coarse, fine = tf.unstack(tf.cast(noise, tf.float64))  # one has only 23 bits
        held = tf.cast(self.buffer.head - self.buffer.oldest, tf.float64)
        offsets = tf.cast(self._place(coarse + (fine - 0.5) / 2**23) * held, tf.int64)
        return self.buffer.oldest + offsets, tf.ones_like(noise[0])

    def update_priorities(self, rows: tf.Tensor, errors: tf.Tensor, is_usable: tf.Tensor) -> None:
        """Take the TD errors of sampled rows. All are `[B]`."""

    def clear(self) -> None:
        self.buffer.oldest.assign(self.buffer.head)

    def _place(self, uniform: tf.Tensor) -> tf.Tensor:
        """Where a row lies, from 0 for the oldest to under 1 for the newest."""
        return uniform


class RecentReplay(UniformReplay):
    """Takes half of each batch from the newest quarter of the rows (after Wang and Ross 2019).

    The critics then learn sooner what the policy's last changes did. Even the oldest rows keep half
    of their uniform chance.
    """

    def _place(self, uniform: tf.Tensor) -> tf.Tensor:
        return tf.minimum(1 - tf.square(1 - uniform), 1 - 1e-12)


class PrioritizedReplay(UniformReplay):
    """`P(i) ~ |error_i|^alpha`, with weights `P(i)^-beta` over the batch's largest (Schaul et al.
    2016). A new row gets the highest priority there has been."""

    def __init__(self, buffer: ReplayBuffer, alpha: float, first_beta: float) -> None:
        super().__init__(buffer)
        self._alpha = alpha
        self._first_beta = first_beta
        self._tree = SumTree(buffer.slots + 1)
        self._highest = tf.Variable(1.0, trainable=False)
        self.variables |= {f"tree/{i}": level for i, level in enumerate(self._tree.levels)}
        self.variables["highest"] = self._highest

    def add(self, trajectory: Trajectory) -> None:
        buffer, count = self.buffer, trajectory.reward.shape.num_elements()
        new = buffer.head + tf.range(count, dtype=tf.int64)  # final observations stay at 0
        old = buffer.oldest + tf.range(2 * count, dtype=tf.int64)
        buffer.add(trajectory)
        slots = tf.concat([buffer.slot(new), buffer.slot(old, old < buffer.oldest)], 0)
        self._tree.set(slots, tf.concat([self._first_priorities(new), tf.zeros(2 * count)], 0))

    def admit(self, rows: tf.Tensor) -> None:
        self._tree.set(self.buffer.slot(rows), self._first_priorities(rows))

    def sample(self, noise: tf.Tensor, progress: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = noise.shape[1]
        strata = (tf.range(size, dtype=tf.float32) + noise[0]) / size
        slots, priorities = self._tree.find(strata * self._tree.total())
        beta = self._first_beta + (1 - self._first_beta) * progress
        return self.buffer.row_in(slots), (tf.reduce_min(priorities) / priorities) ** beta

    def update_priorities(self, rows: tf.Tensor, errors: tf.Tensor, is_usable: tf.Tensor) -> None:
        priorities = tf.maximum(tf.abs(errors), _LEAST_PRIORITY) ** self._alpha
        priorities = tf.where(is_usable, priorities, 0.0)
        self._tree.set(self.buffer.slot(rows, is_usable), priorities)
        self._highest.assign(tf.maximum(self._highest, tf.reduce_max(priorities)))

    def clear(self) -> None:
        super().clear()
        self._tree.clear()

    def _first_priorities(self, rows: tf.Tensor) -> tf.Tensor:
        """A row that leads nowhere is never learned from, so it would keep the highest for good."""
        metadata = self.buffer.metadata(rows)
        is_step = (metadata["following"] > 0) | (metadata["terminated"] > 0)
        return tf.where(is_step, self._highest, 0.0)
