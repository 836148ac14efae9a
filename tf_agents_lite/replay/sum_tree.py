"""Sampling in proportion to priorities, in logarithmic time."""

import numpy as np
import tensorflow as tf

_WIDTH = 32  # a level costs a few kernels whatever its width, so a million leaves get four


class SumTree:
    """Each level's entry is the sum of `_WIDTH` neighbours in the level below."""

    def __init__(self, size: int) -> None:
        self.levels: list[tf.Variable] = []  # from the leaves up, each [nodes, _WIDTH]
        while not self.levels or size > 1:
            size = -(-size // _WIDTH)
            self.levels.append(tf.Variable(tf.zeros([size, _WIDTH]), trainable=False))

    def total(self) -> tf.Tensor:
        return tf.reduce_sum(self.levels[-1])

    def set(self, leaves: tf.Tensor, priorities: tf.Tensor) -> None:
        """Both are `[B]`. Sums are made afresh, so that no rounding builds up in them."""
        for level in self.levels:
            nodes = leaves // _WIDTH
            level.scatter_nd_update(tf.stack([nodes, leaves % _WIDTH], 1), priorities)
            leaves, priorities = nodes, tf.reduce_sum(level.sparse_read(nodes), 1)

    def find(self, masses: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The leaves at which the running sum passes `masses` `[B]`, and their priorities.

        Whatever the rounding, none has priority 0.
        """
        places, nodes = np.arange(_WIDTH), tf.zeros_like(masses, tf.int64)
        sum_before = np.triu(np.ones((_WIDTH, _WIDTH), np.float32), 1)
        for level in reversed(self.levels):
            children = level.sparse_read(nodes)
            starts = children @ sum_before
            child = tf.reduce_max(
                tf.where((starts <= masses[:, None]) & (children > 0), places, 0), 1
            )
            is_chosen = tf.one_hot(child, _WIDTH)
            masses -= tf.reduce_sum(starts * is_chosen, 1)
            nodes = nodes * _WIDTH + child
        return nodes, tf.reduce_sum(children * is_chosen, 1)

    def clear(self) -> None:
        for level in self.levels:
            level.assign(tf.zeros_like(level))
