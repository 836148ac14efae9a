"""Holds the episodes of a training policy to `cost_limit`."""

import keras
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import COST, Tensors, Trajectory
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.training.multiplier import Multiplier

_STEPS_WINDOW, _EPISODES_WINDOW = 0.015, 0.05  # shares of the budget
_PRECISION = 0.1  # the estimate needs no smaller standard error than this share of the aim
_JUDGED_SHARE = 0.1  # a run is judged by the episodes in this last share of its budget
_STANDARD_ERRORS = 1.5  # the aim lies under the limit by so many errors of their mean cost
_MARGINS = (0.02, 0.5)  # but by no less and no more than these shares of the limit
# Another limit may end a run long before its budget. So the budget counts as at most this many
# rollouts, or this many times those so far.
_LONGEST, _OUTLOOK = 4000, 4


class Constraint(Block):
    """Estimates what an episode costs, and steers the multiplier by it.

    The estimate is the cost of a recent step times the length of a recent episode. So the price
    answers at once, even if the whole run has only a hundred episodes.
    """

    def __init__(self, settings: BaseSettings, strategy: Strategy) -> None:
        super().__init__()
        self._settings, self._strategy = settings, strategy
        self.multiplier = Multiplier()
        # Sums in which the past fades. Of steps: their number and cost. Of finished episodes: their
        # number, length, cost and squared cost.
        self.steps, self.episodes = (
            keras.Variable("zeros", (size,), "float64", trainable=False) for size in (2, 4)
        )

    def observe(
        self,
        trajectory: Trajectory,
        update: tf.Tensor,
        total: tf.Tensor,
        is_learning: tf.Tensor | bool = True,
    ) -> Tensors:
        """Take the rollout of update number `update` of `total`, and return scalars to log.

        Until the policy `is_learning`, it cannot answer a price, so that must not build up.
        """
        settings, limit = self._settings, tf.cast(self._settings.max_cost, tf.float64)
        share = 1 / tf.cast(tf.minimum(total, tf.maximum(_OUTLOOK * update, _LONGEST)), tf.float64)
        length, spread = self._add_episodes(trajectory, share)
        per_rollout = settings.rollout_size / length  # episodes
        error = spread / tf.sqrt(_JUDGED_SHARE / share * per_rollout)
        aim = limit - tf.clip_by_value(_STANDARD_ERRORS * error, *(x * limit for x in _MARGINS))
        # In rollouts, and as short as the noise allows, since a late answer makes the policy swing.
        # Copies often run in step, so it must still span the phases of an episode.
        precise = (spread / (_PRECISION * aim + 1e-30)) ** 2 / per_rollout
        window = tf.minimum(precise, _STEPS_WINDOW / share)
        window = tf.maximum(window, length / settings.num_steps / 2)
        taken = self._sums(trajectory.is_real, trajectory.info[COST])
        self.steps.assign(tf.exp(-1 / window) * self.steps + taken)
        cost = _means(self.steps)[0] * length
        cost, aim, limit, share = (tf.cast(x, tf.float32) for x in (cost, aim, limit, share))
        share = tf.where(is_learning, share, 0.0)
        return self.multiplier.steer(cost, aim, share) | {"cost/aim": aim, "cost/limit": limit}

    def _add_episodes(self, steps: Trajectory, share: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return a recent episode's length, and the standard deviation of its cost."""
        lengths, costs = steps.totals["length"], steps.totals[COST]
        ended = self._sums(steps.ends_episode, lengths, costs, costs**2)
        self.episodes.assign(tf.exp(-share / _EPISODES_WINDOW) * self.episodes + ended)
        length, mean, square = tf.unstack(_means(self.episodes))
        so_far = self._strategy.mean(tf.reduce_mean(lengths[-1]))  # until the first one ends
        return tf.where(length > 0, length, so_far), tf.sqrt(tf.nn.relu(square - mean**2))

    def _sums(self, counts: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
        """How many steps `counts` flags, then the sum of each of `values` there. All `[T, N]`."""
        columns = [tf.where(counts, tf.cast(x, tf.float64), 0.0) for x in (counts, *values)]
        return self._strategy.mean(tf.reduce_sum(columns, [1, 2]))


def _means(sums: keras.Variable) -> tf.Tensor:
    return tf.math.divide_no_nan(sums[1:], sums[0])
