"""Running statistics of observations and rewards."""

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.networks.blocks import Block, read

IGNORED = 1e30  # as a divisor: what has never varied has no known units, and is read as 0
_SMALLEST = 1e-30  # as a divisor, within float32


class RunningMoments(keras.layers.Layer):
    """The mean and variance of all samples seen, in float64 so that long runs keep counting."""

    def __init__(self, shape: tuple[int, ...] = (), constant_spread: float | None = None) -> None:
        """`constant_spread` stands for the spread of an element that has never varied. Without
        it, as in version 1 of preprocessing, no spread is below 1e-4."""
        super().__init__()
        self._constant_spread = constant_spread
        self.sample_shape = shape
        kept = {"dtype": "float64", "trainable": False, "autocast": False}
        self.mean = self.add_weight(shape, "zeros", name="mean", **kept)
        self.variance = self.add_weight(shape, "ones", name="variance", **kept)
        self.count = self.add_weight((), "zeros", name="count", **kept)
        # What networks read: LiteRT has no float64 arithmetic.
        self.center = self.add_weight(shape, "zeros", trainable=False, name="center")
        self.spread = self.add_weight(shape, "ones", trainable=False, name="spread")
        self.built = True

    def update(
        self, samples: tf.Tensor, strategy: Strategy = SINGLE, is_real: tf.Tensor | None = None
    ) -> None:
        """Merge in every worker's `samples` `[..., *shape]`, or those that are real `[...]`."""
        samples = tf.reshape(tf.cast(samples, tf.float64), [-1, *self.sample_shape])
        count, weight = samples.shape[0] * strategy.size, 1.0
        if is_real is not None:
            weight = tf.reshape(tf.cast(is_real, tf.float64), [-1] + [1] * len(self.sample_shape))
            real_share = strategy.mean(tf.reduce_mean(weight))
            count, weight = count * real_share, tf.math.divide_no_nan(weight, real_share)
        mean = strategy.mean(tf.reduce_mean(weight * samples, 0))
        variance = strategy.mean(
            tf.reduce_mean(weight * tf.math.squared_difference(samples, mean), 0)
        )
        self.merge(mean, variance, count)

    def merge(self, mean: tf.Tensor, variance: tf.Tensor, count: tf.Tensor) -> None:
        """Merge in the `mean` and `variance` `[*shape]` of `count` samples, by Chan's formula."""
        mean, variance = tf.cast(mean, tf.float64), tf.cast(variance, tf.float64)
        total = self.count + count
        gap, share = mean - self.mean, count / tf.maximum(total, 1)
        self.variance.assign((1 - share) * (self.variance + share * gap * gap) + share * variance)
        self.mean.assign(self.mean + share * gap)
        self.count.assign(total)
        self._publish()

    def update_mean(self, mean: tf.Tensor, count: tf.Tensor) -> None:
        """Merge in the `mean` `[*shape]` of `count` images, whose variance is not needed."""
        mean = tf.cast(mean, tf.float64)
        self.count.assign(self.count + count)
        self.mean.assign(self.mean + (mean - self.mean) * count / tf.maximum(self.count, 1))
        self.center.assign(tf.cast(self.mean, tf.float32))

    def make_provisional(self) -> None:
        """Have the next update replace these statistics, which are of first observations alone.

        Later observations usually vary much more, so the spread is widened meanwhile.
        """
        self.count.assign(0)
        self.spread.assign(tf.minimum(10 * self.spread, IGNORED))

    def forget_if(self, is_stale: tf.Tensor) -> None:
        """Have the next update replace these statistics, if the scalar `is_stale` is set."""
        self.count.assign(tf.where(is_stale, tf.zeros_like(self.count), self.count))

    def sums(self) -> tf.Tensor:
        """The count, sum and sum of squares of each element, as one float64 vector."""
        ones = tf.ones(self.sample_shape, tf.float64)
        powers = [ones, self.mean + 0, self.variance + self.mean * self.mean]
        return self.count * tf.reshape(tf.stack(powers), [-1])

    def set_sums(self, sums: tf.Tensor) -> None:
        sums = tf.reshape(sums, [3, *self.sample_shape])
        # Two workers that forget at once take the same samples away twice.
        counts, first, second = tf.unstack(sums * tf.cast(sums[0] > 0, sums.dtype))
        mean = first / tf.maximum(counts, 1)
        variance = tf.maximum(second / tf.maximum(counts, 1) - mean * mean, 0)
        self.count.assign(tf.reduce_max(counts))
        self.mean.assign(mean)
        self.variance.assign(tf.where(counts > 0, variance, 1))
        self._publish()

    def _publish(self) -> None:
        self.center.assign(tf.cast(self.mean, tf.float32))
        if self._constant_spread is None:
            spread = tf.sqrt(self.variance + 1e-8)
        else:
            # At ordinary sizes this is version 1's spread to the last bit, so its results repeat.
            spread = tf.sqrt(self.variance + tf.minimum(1e-4 * self.variance, 1e-8))
            rounding = tf.maximum(1e-12 * tf.abs(self.mean), _SMALLEST)
            has_varied = (self.count > 0) & (spread > rounding)
            spread = tf.where(has_varied, spread, tf.constant(self._constant_spread, tf.float64))
        self.spread.assign(tf.cast(spread, tf.float32))


class RunningRange(keras.layers.Layer):
    """The width of each channel's range in an image.

    That is the declared width, as long as it is from one to four times the width that was seen.
    """

    _LOOSEST = 4

    def __init__(self, channels: int, bounds: tuple[np.ndarray, np.ndarray]) -> None:
        super().__init__()
        low, high = np.clip([bounds[0].min(), bounds[1].max()], -IGNORED, IGNORED)
        self._declared = float(high - low) or IGNORED

        def weight(name: str, first: float) -> keras.Variable:
            initializer = keras.initializers.Constant(first)
            return self.add_weight((channels,), initializer, trainable=False, name=name)

        self.low, self.high = weight("low", IGNORED), weight("high", -IGNORED)
        self.width = weight("width", self._declared)
        self.built = True

    def update(self, images: tf.Tensor, strategy: Strategy = SINGLE) -> None:
        """Widen the range to hold `images` `[B, height, width, channels]`."""
        self.low.assign(tf.minimum(self.low, strategy.mean(tf.reduce_min(images, [0, 1, 2]))))
        self.high.assign(tf.maximum(self.high, strategy.mean(tf.reduce_max(images, [0, 1, 2]))))
        seen = self.high - self.low
        width = tf.minimum(tf.maximum(seen, self._declared), self._LOOSEST * seen)
        self.width.assign(tf.where(seen > _SMALLEST, width, self._declared))


class Damping(Block):
    """Shrinks the standardised elements that mostly rest and sometimes leap, as contact forces do.

    Standardising magnifies such leaps, and a critic overfits to them. Here they become about 1.
    """

    _USUAL_SIZE = 0.8  # the mean absolute value of a standard normal number
    _LEAST_GAIN = 0.1  # for the rarest leaps, which are clipped at 10

    def __init__(self, size: int) -> None:
        super().__init__()
        self.moments = RunningMoments((size,))
        self.gain = self.add_weight((size,), "ones", trainable=False, name="gain")

    def call(self, standardized: tf.Tensor) -> tf.Tensor:
        return standardized * read(self.gain, standardized)

    def update(self, standardized: tf.Tensor) -> None:
        """Add `[B, size]` to the statistics."""
        self.moments.update(tf.abs(standardized))
        gain = self.moments.center / self._USUAL_SIZE
        self.gain.assign(tf.clip_by_value(gain, self._LEAST_GAIN, 1.0))


class RewardScale(Block):
    """The root mean square of the rewards that are not 0, by which replayed rewards are divided.

    Unlike the spread of returns, it changes little as the policy improves, so values stay valid.
    It is 1 for rewards of 1 and -1, however rare they are.
    """

    def __init__(self) -> None:
        super().__init__()
        self.moments = RunningMoments()

    def update(self, reward: tf.Tensor, terminated: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        """Add the steps that are real to the statistics, and return the scale. All are `[...]`."""
        moments = self.moments
        moments.update(reward, is_real=is_real & (reward != 0))
        return tf.cast(tf.sqrt(moments.variance + tf.square(moments.mean)), tf.float32)


class ReturnScale(Block):
    """A divisor of replayed rewards that keeps values near 3, whether rewards are dense or rare.

    A critic whose layers are normalised reaches large values slowly, and blurs tiny ones.
    """

    _TYPICAL_VALUE, _LONGEST_HORIZON = 3, 1000

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self.moments = RunningMoments((2,))  # of a reward's size, and of whether it terminated

    def update(self, reward: tf.Tensor, terminated: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        """Add the steps that are real to the statistics, and return the scale. All are `[...]`."""
        moments = self.moments
        moments.update(
            tf.stack([abs(reward), tf.cast(terminated, tf.float32)], -1), SINGLE, is_real
        )
        size, end_rate = tf.unstack(moments.mean + 0)
        gamma = tf.cast(self._gamma, end_rate.dtype)
        horizon = 1 / tf.maximum(1 - gamma * (1 - end_rate), 1 / self._LONGEST_HORIZON)
        # The mean size with each reward weighted by its size: that of a rare one, if all are rare.
        single = size + tf.math.divide_no_nan(moments.variance[0], size)
        scale = tf.cast(tf.maximum(size * horizon, single) / self._TYPICAL_VALUE, tf.float32)
        return tf.where(scale > 0, scale, 1.0)


class RewardNormalizer(Block):
    """Divides rewards by the running standard deviation of the discounted sum of past rewards."""

    _CLIP = 10.0

    def __init__(
        self, gamma: float, num_envs: int, strategy: Strategy = SINGLE, version: int = 2
    ) -> None:
        """`num_envs` counts the environments of all workers. `version` is that of preprocessing."""
        super().__init__()
        self._gamma = gamma
        self._strategy = strategy
        self.moments = RunningMoments((), _SMALLEST if version > 1 else None)
        shape = (num_envs // strategy.shard.workers,)
        self.discounted = self.add_weight(shape, "zeros", trainable=False, name="discounted")

    def forget_if(self, is_stale: tf.Tensor) -> None:
        self.moments.forget_if(is_stale)
        self.discounted.assign(tf.where(is_stale, 0.0, self.discounted))

    def call(
        self, reward: tf.Tensor, done: tf.Tensor, is_real: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Add `reward` to the statistics where `is_real`, all `[T, N]`.

        Returns the scaled reward, and the scalar that it was divided by.
        """

        def accumulate(
            before: tuple[tf.Tensor, ...], now: tuple[tf.Tensor, ...]
        ) -> tuple[tf.Tensor, ...]:
            total = self._gamma * before[1] + now[0]
            return total, tf.where(now[1], 0.0, total)

        start = tf.convert_to_tensor(self.discounted)
        sums, carried = tf.scan(accumulate, (reward, done), (start, start))
        self.discounted.assign(carried[-1])
        self.moments.update(sums, self._strategy, is_real)
        # Where every return is the same, their spread is 0 and their size is the only scale.
        scale = tf.maximum(self.moments.spread, 0.1 * tf.abs(self.moments.center))
        return tf.clip_by_value(reward / scale, -self._CLIP, self._CLIP), scale
