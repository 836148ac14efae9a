"""An in-graph twin of Level-Based Foraging (Christianos et al. 2020), as its ids have it."""

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.envs.compiled.env import GraphEnv, Transition

_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]], np.float32)
_LOAD = 5
_UNSEEN = np.array([-1, -1, 0], np.float32)


class Foraging(GraphEnv):
    """Players load the food beside them, if their levels add up to its own.

    The state holds `players` `[N, P, 3]` and `food` `[N, F, 3]`, each as row, column and level, and
    the `total` `[N]` of the food's first levels. Food that is gone has the level 0.
    """

    def __init__(self, side: int, players: int, food: int, sight: int, is_coop: bool) -> None:
        self._side, self._players, self._food = side, players, food
        self._sight, self._is_coop = sight, is_coop
        self._cells = np.array(list(np.ndindex(side, side)), np.float32)
        self.reset_noise = 2 * (players + food)

    def reset(self, noise: tf.Tensor) -> Tensors:
        draws = iter(tf.unstack(noise, axis=1))
        is_free, players, food = tf.ones([noise.shape[0], len(self._cells)], tf.bool), [], []
        for _ in range(self._players):
            place = self._drawn_cell(is_free, next(draws))
            players.append(tf.concat([place, tf.math.ceil(2 * next(draws))[:, None]], 1))
            is_free &= tf.reduce_any(place[:, None] != self._cells, 2)
        weakest_three = tf.sort(tf.stack(players, 1)[..., 2], 1)[:, :3]
        highest = tf.reduce_sum(weakest_three, 1)
        is_free &= ((self._cells > 0) & (self._cells < self._side - 1)).all(1)
        for _ in range(self._food):
            place, share = self._drawn_cell(is_free, next(draws)), next(draws)
            level = highest if self._is_coop else tf.math.ceil(highest * share)
            level = tf.where(tf.reduce_any(is_free, 1), level, 0.0)
            food.append(tf.concat([place, level[:, None]], 1))
            is_free &= tf.reduce_sum(tf.abs(place[:, None] - self._cells), 2) > 2
        total = tf.add_n(food)[:, 2]
        return {"players": tf.stack(players, 1), "food": tf.stack(food, 1), "total": total}

    def step(self, state: Tensors, action: tuple[tf.Tensor, ...], noise: tf.Tensor) -> Transition:
        players, food, actions = state["players"], state["food"], tf.stack(action, 1)
        places, levels, sizes = players[..., :2], players[..., 2], food[..., 2]
        wanted = tf.clip_by_value(places + tf.gather(_MOVES, actions), 0, self._side - 1)
        is_blocked = tf.reduce_any((_distances(wanted, food) == 0) & (sizes[:, None] > 0), 2)
        wanted = tf.where(is_blocked[..., None], places, wanted)
        is_contested = tf.math.count_nonzero(_distances(wanted, wanted) == 0, 2) > 1
        places = tf.where(is_contested[..., None], places, wanted)

        loads = (_distances(places, food) == 1) & (actions == _LOAD)[..., None]  # [N, P, F]
        efforts = tf.where(loads, levels[..., None], 0.0)
        joint = tf.reduce_sum(efforts, 1)
        loaded = tf.where(joint >= sizes, sizes, 0.0)
        pay = tf.math.divide_no_nan(loaded, joint * state["total"][:, None])
        state = state | {
            "players": tf.concat([places, levels[..., None]], 2),
            "food": tf.concat([food[..., :2], (sizes - loaded)[..., None]], 2),
        }
        reward = tf.reduce_sum(efforts * pay[:, None], 2)
        return Transition(state, reward, tf.reduce_all(loaded == sizes, 1))

    def observe(self, state: Tensors) -> tuple[tf.Tensor, ...]:
        return tuple(self._view(state, number) for number in range(self._players))

    def _view(self, state: Tensors, number: int) -> tf.Tensor:
        """`[N, 3 * (F + P)]`: the food in sight by row and column, then itself, then the others."""
        players, food = state["players"], state["food"]
        own = players[:, number, None, :2]
        corner = tf.pad(tf.maximum(own - self._sight, 0), [[0, 0], [0, 0], [0, 1]])
        is_near = tf.reduce_all(tf.abs(food[..., :2] - own) <= self._sight, 2)
        cell = food[..., 0] * self._side + food[..., 1]
        foods = _listed(food - corner, is_near & (food[..., 2] > 0), cell)
        # Near the top or the left, players are seen further off than food is.
        places = (players - corner)[..., :2]
        is_seen = tf.reduce_all((places >= 0) & (places <= 2 * self._sight), 2)
        order = np.where(np.arange(self._players) == number, -1, np.arange(self._players))
        peers = _listed(players - corner, is_seen, tf.constant(order[None], tf.float32))
        return tf.reshape(tf.concat([foods, peers], 1), [players.shape[0], -1])

    def _drawn_cell(self, is_free: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
        """The row and column `[N, 2]` of one of the cells that are free `[N, cells]`."""
        counts = tf.cumsum(tf.cast(is_free, tf.float32), 1)
        return tf.gather(self._cells, tf.argmax(counts >= draw[:, None] * counts[:, -1:], 1))


def _distances(these: tf.Tensor, those: tf.Tensor) -> tf.Tensor:
    """Steps `[N, A, B]` between the places that begin `these` `[N, A, ...]` and `those`."""
    return tf.reduce_sum(tf.abs(these[:, :, None, :2] - those[:, None, :, :2]), 3)


def _listed(items: tf.Tensor, is_seen: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """The `items` `[N, K, 3]` that are seen `[N, K]`, by rising `keys`, and then `_UNSEEN`."""
    is_before = is_seen[:, None] & (keys[:, None] < keys[..., None])
    rank = tf.where(is_seen, tf.reduce_sum(tf.cast(is_before, tf.int32), 2), -1)
    slots = tf.one_hot(rank, items.shape[1])[..., None]
    return tf.reduce_sum(slots * (items - _UNSEEN)[:, :, None], 1) + _UNSEEN
