"""Holds back a task's step costs while a bonus searches for what the task pays.

Normalising makes whatever rewards there are as large as a goal's. If they are only small costs, the
policy would learn to avoid those by doing nothing, and no bonus could outweigh that.
"""

import keras
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.reward_units import RewardOffset

_STANDS_OUT = 3.0  # in standard deviations of the first rewards
_CORRELATED = 0.5


class TaskWeight(Block):
    """The weight of the task's reward: 1, unless all rewards so far look like step costs.

    They do while none is positive or stands out above those of the first rollout, and no episode
    has ended early. Costs that were correlated from step to step in that rollout belong to the
    state, as a distance does, and so already lead the way.
    """

    def __init__(self, offset: RewardOffset, strategy: Strategy) -> None:
        super().__init__()
        self._offset = lambda: offset  # hidden from Keras: it is saved by its owner
        self._strategy = strategy
        self.highest_cost = keras.Variable(0.0, trainable=False)

    def call(self, reward: tf.Tensor, update: tf.Tensor, progress: tf.Tensor) -> tf.Tensor:
        """Return the scalar weight of the environment's raw `reward` `[T, N]`."""
        # In float64, the mean of equal rewards is that reward.
        mean = tf.cast(self._strategy.mean(tf.reduce_mean(tf.cast(reward, tf.float64))), tf.float32)
        centered = reward - mean
        products = [centered * centered, centered * tf.roll(centered, 1, 0)]
        variance, covariance = tf.unstack(self._strategy.mean(tf.reduce_mean(products, [1, 2])))
        highest = tf.minimum(mean + _STANDS_OUT * tf.sqrt(variance), 0.0)
        highest = tf.where(covariance > _CORRELATED * variance, tf.float32.min, highest)
        self.highest_cost.assign(tf.where(update == 0, highest, self.highest_cost))
        seen = self._offset()
        is_found = (seen.rewards.high > self.highest_cost) | seen.ends_early
        # The costs may be all that there is to learn, so they come to count as the budget runs out.
        return tf.where(is_found, 1.0, progress**4)
