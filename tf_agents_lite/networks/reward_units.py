"""Finds the zero and the unit of the environment's rewards, which users choose freely."""

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.networks.blocks import Block, read
from tf_agents_lite.networks.normalizers import RunningMoments

NEW_TASK = "is_new_task"  # the end of the name of each variable to set when the task changes

_UNSEEN = 1e30
_JUMP = 10  # widths of the rewards' range, beyond which a new task's rewards have a new offset
_WIDEST_INPUT = 10  # from the lowest reward to the highest, as a meta policy is given them


class RunningExtremes(Block):
    """The lowest and the highest of the numbers seen. Before any, `low` is above `high`."""

    def __init__(self) -> None:
        super().__init__()
        self.low, self.high = (
            self.add_weight((), keras.initializers.Constant(first), trainable=False, name=name)
            for name, first in (("low", _UNSEEN), ("high", -_UNSEEN))
        )

    def update(
        self, values: tf.Tensor, for_low: tf.Tensor, for_high: tf.Tensor, strategy: Strategy
    ) -> None:
        """Lower `low` by the `values` flagged `for_low`, and likewise raise `high`. All `[...]`."""
        sides = (tf.where(for_low, -values, -_UNSEEN), tf.where(for_high, values, -_UNSEEN))
        largest = strategy.max(tf.stack([tf.reduce_max(side) for side in sides]))
        self.low.assign(tf.minimum(self.low, -largest[0]))
        self.high.assign(tf.maximum(self.high, largest[1]))

    @property
    def nearest_to_zero(self) -> tf.Tensor:
        return tf.where(self.low <= self.high, tf.clip_by_value(0.0, self.low, self.high), 0.0)


class RewardInput(Block):
    """Gives a meta policy its last reward in a form that has no units and no offset.

    Rewards of only two values become 0 and 1. Others are standardised.
    """

    def __init__(self) -> None:
        super().__init__()
        self.extremes = RunningExtremes()
        self.moments = RunningMoments()
        self.origin, self.gain = (
            self.add_weight((), "zeros", trainable=False, name=name) for name in ("origin", "gain")
        )

    def call(self, reward: tf.Tensor) -> tf.Tensor:
        """`[N]` to `[N]`. It is 0 until rewards have been seen to vary."""
        return ops.multiply(reward - read(self.origin, reward), read(self.gain, reward))

    def update(
        self, reward: tf.Tensor, is_real: tf.Tensor, strategy: Strategy, jump: tf.Tensor = 0.0
    ) -> None:
        """Add the `reward` `[T, N]` of the steps that are real `[T, N]`.

        `jump` is a scalar that has been subtracted from them, but will not be from the inputs.
        """
        self.extremes.update(reward, is_real, is_real, strategy)
        self.moments.update(reward, strategy, is_real)
        low, high = (tf.cast(x, tf.float64) for x in (self.extremes.low, self.extremes.high))
        mean, variance, width = self.moments.mean, self.moments.variance, tf.maximum(high - low, 0)
        # Only values that all lie at the two extremes have this much variance (Bhatia and Davis).
        has_two_values = variance >= 0.999 * (mean - low) * (high - mean)
        # A rare reward lies many standard deviations out, and would saturate the network.
        spread = tf.maximum(tf.sqrt(variance), width / _WIDEST_INPUT)
        unit = tf.where(has_two_values, width, spread)
        origin = tf.where(has_two_values & (width > 0), low, mean)
        self.origin.assign(tf.cast(origin, tf.float32) + jump)
        self.gain.assign(tf.cast(tf.math.reciprocal_no_nan(unit), tf.float32))


class RewardOffset(Block):
    """A constant to subtract from rewards that all lie far from zero, where it would drown them.

    A constant on every step changes the best policy only if actions can end an episode early. So it
    is removed for as long as episodes never terminate, or all terminate at the same step.
    """

    def __init__(self, strategy: Strategy) -> None:
        super().__init__()
        self._strategy = strategy
        self.rewards = RunningExtremes()
        # `low` is the first step at which an episode terminated, and `high` the last that one
        # outlived.
        self.lengths = RunningExtremes()
        # `jump` is how far the rewards have moved as a whole, when the user changed the task.
        self.first_reward, self.jump, self.is_new_task = (
            self.add_weight((), "zeros", trainable=False, name=name)
            for name in ("first_reward", "jump", NEW_TASK)
        )

    @property
    def ends_early(self) -> tf.Tensor:
        """Whether an episode has terminated at a step that another went beyond."""
        return self.lengths.low <= self.lengths.high

    @property
    def value(self) -> tf.Tensor:
        width = self.rewards.high - self.rewards.low
        is_far = (width > 0) & (tf.abs(self.rewards.nearest_to_zero) > width)
        # An early reward stays the same all run, and where rewards are rare it is the usual one.
        return tf.where(is_far & ~self.ends_early, self.first_reward, 0.0)

    def without_jump(self, reward: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        """Move a rollout's `reward` `[T, N]` back to where the first task's rewards lay."""
        low, high = self.rewards.low, self.rewards.high
        level = self._mean_of_first_step(reward, is_real)
        distance = tf.maximum(low - (level - self.jump), level - self.jump - high)
        has_jumped = (self.is_new_task > 0) & (high > low) & (distance > _JUMP * (high - low))
        jump = tf.where(has_jumped, level - self.first_reward, self.jump)
        self.jump.assign(tf.where(self.ends_early, 0.0, jump))
        self.is_new_task.assign(0.0)
        return reward - tf.where(is_real, self.jump, 0.0)

    def update(
        self, reward: tf.Tensor, length: tf.Tensor, terminated: tf.Tensor, is_real: tf.Tensor
    ) -> tf.Tensor:
        """Add the steps that are real, and return whether `value` has changed.

        All arguments are `[T, N]`. `length` counts an episode's steps so far.
        """
        before, strategy = self.value, self._strategy
        mean = self._mean_of_first_step(reward, is_real)
        is_first = self.rewards.low > self.rewards.high
        self.first_reward.assign(tf.where(is_first, mean, self.first_reward))
        self.rewards.update(reward, is_real, is_real, strategy)
        length = tf.cast(length, tf.float32)
        self.lengths.update(length, is_real & terminated, is_real & ~terminated, strategy)
        return tf.not_equal(self.value, before)

    def discounted_sum(self, gamma: float, episodes_per_trial: int = 1) -> tf.Tensor:
        """Return what the offset adds to a return.

        If episodes terminate, that is its mean over their steps, since a critic need not know the
        time.
        """
        discount = tf.minimum(tf.cast(gamma, tf.float64), 1 - 1e-6)
        steps = tf.cast(self.lengths.low, tf.float64) * episodes_per_trial
        beyond_the_end = discount * (1 - discount**steps) / (steps * (1 - discount))
        steps_ahead = tf.cast((1 - beyond_the_end) / (1 - discount), tf.float32)
        return (self.value + self.jump) * steps_ahead

    def _mean_of_first_step(self, reward: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        counts = tf.cast(is_real[0], tf.float64)
        sums = tf.reduce_sum(tf.stack([tf.cast(reward[0], tf.float64) * counts, counts]), 1)
        total, count = tf.unstack(self._strategy.mean(sums))
        return tf.cast(tf.math.divide_no_nan(total, count), tf.float32)
