"""In-graph twins of PettingZoo's tic-tac-toe and Connect Four."""

import itertools

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.envs.compiled.env import Transition
from tf_agents_lite.envs.compiled.multi_agent import TurnTakingEnv
from tf_agents_lite.spaces import MASK


class LineGame(TurnTakingEnv):
    """Two players mark cells in turn, and the first with `length` in a line wins.

    The state is `[N, 2, rows * columns]`: 1 in each player's cells. With `gravity`, an action names
    a column, and the mark falls to its last free row.
    """

    def __init__(
        self, players: tuple[str, str], rows: int, columns: int, length: int, gravity: bool
    ) -> None:
        self._players, self._shape = players, (rows, columns)
        self._length, self._gravity = length, gravity
        self._lines = _lines(rows, columns, length)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.zeros([noise.shape[0], 2, len(self._lines)])

    def step(self, state: tf.Tensor, action: Tensors, noise: tf.Tensor) -> Transition:
        moves, (rows, columns) = self.to_move(state), self._shape
        cell = tf.where(moves[:, 0], *(action[player] for player in self._players))
        if self._gravity:
            heights = tf.reduce_sum(tf.reshape(state, [-1, 2 * rows, columns]), 1)
            height = tf.reduce_sum(heights * tf.one_hot(cell, columns), 1)
            cell += columns * (rows - 1 - tf.cast(height, tf.int32))
        state += tf.cast(moves, tf.float32)[..., None] * tf.one_hot(cell, rows * columns)[:, None]
        won = tf.cast(self._has_line(state), tf.float32)
        return Transition(state, won - won[:, ::-1], self._is_over(state))

    def to_move(self, state: tf.Tensor) -> tf.Tensor:
        first, second = tf.unstack(tf.reduce_sum(state, 2), axis=1)
        return tf.stack([first <= second, first > second], 1) & ~self._is_over(state)[:, None]

    def observe(self, state: tf.Tensor) -> Nest:
        is_free, moves = tf.reduce_sum(state, 1) < 1, self.to_move(state)
        allowed = is_free[:, : self._shape[1]] if self._gravity else is_free
        marks = tf.reshape(tf.transpose(state, [0, 2, 1]), [-1, *self._shape, 2])
        views = zip(self._players, (marks, marks[..., ::-1]), strict=True)
        return {
            player: {"observation": own_first, MASK: allowed & moves[:, number, None]}
            for number, (player, own_first) in enumerate(views)
        }

    def _has_line(self, state: tf.Tensor) -> tf.Tensor:
        """`[N, 2]`"""
        return tf.reduce_max(state @ self._lines, 2) >= self._length

    def _is_over(self, state: tf.Tensor) -> tf.Tensor:
        is_full = tf.reduce_sum(state, [1, 2]) >= len(self._lines)
        return is_full | tf.reduce_any(self._has_line(state), 1)


def _lines(rows: int, columns: int, length: int) -> np.ndarray:
    """`[cells, lines]`: 1 where a cell is part of a line."""
    lines, steps = [], np.arange(length)
    directions = ((0, 1), (1, 0), (1, 1), (1, -1))
    for (row, column), (down, right) in itertools.product(np.ndindex(rows, columns), directions):
        ys, xs = row + down * steps, column + right * steps
        if ys[-1] < rows and 0 <= xs[-1] < columns:
            lines.append(np.isin(np.arange(rows * columns), ys * columns + xs))
    return np.array(lines, np.float32).T
