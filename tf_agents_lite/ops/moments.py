"""Running mean and variance."""

import keras
import tensorflow as tf

from tf_agents_lite.ops.team import ALONE, Team


class RunningMoments(keras.layers.Layer):
    """The mean and variance of all samples seen, in float64 so that long runs keep counting."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.sample_shape = shape
        kept = {"dtype": "float64", "trainable": False, "autocast": False}
        self.mean = self.add_weight(shape, "zeros", name="mean", **kept)
        self.variance = self.add_weight(shape, "ones", name="variance", **kept)
        self.count = self.add_weight((), "zeros", name="count", **kept)
        # What networks read: LiteRT has no float64 arithmetic.
        self.center = self.add_weight(shape, "zeros", trainable=False, name="center")
        self.spread = self.add_weight(shape, "ones", trainable=False, name="spread")
        self.built = True

    def update(self, samples: tf.Tensor, team: Team = ALONE) -> None:
        """Merge in every worker's `samples` `[..., *shape]` (Chan's formula)."""
        samples = tf.reshape(tf.cast(samples, tf.float64), [-1, *self.sample_shape])
        count, mean = samples.shape[0] * team.size, team.mean(tf.reduce_mean(samples, 0))
        variance = team.mean(tf.reduce_mean(tf.math.squared_difference(samples, mean), 0))
        total = self.count + count
        gap, share = mean - self.mean, count / total
        self.variance.assign((1 - share) * (self.variance + share * gap * gap) + share * variance)
        self.mean.assign(self.mean + share * gap)
        self.count.assign(total)
        self._publish()

    def update_mean(self, mean: tf.Tensor, count: int) -> None:
        """Merge in the `mean` `[*shape]` of `count` images; their variance is costly and unused."""
        mean = tf.cast(mean, tf.float64)
        self.count.assign(self.count + count)
        self.mean.assign(self.mean + (mean - self.mean) * count / self.count)
        self.center.assign(tf.cast(self.mean, tf.float32))

    def sums(self) -> tf.Tensor:
        """The count, sum and sum of squares of each element, as one float64 vector."""
        powers = [
            tf.ones(self.sample_shape, tf.float64),
            self.mean + 0,
            self.variance + self.mean * self.mean,
        ]
        return self.count * tf.reshape(tf.stack(powers), [-1])

    def set_sums(self, sums: tf.Tensor) -> None:
        counts, first, second = tf.unstack(tf.reshape(sums, [3, *self.sample_shape]))
        mean = first / tf.maximum(counts, 1)
        variance = tf.maximum(second / tf.maximum(counts, 1) - mean * mean, 0)
        self.count.assign(tf.reduce_max(counts))
        self.mean.assign(mean)
        self.variance.assign(tf.where(counts > 0, variance, 1))
        self._publish()

    def _publish(self) -> None:
        self.center.assign(tf.cast(self.mean, tf.float32))
        self.spread.assign(tf.cast(tf.sqrt(self.variance + 1e-8), tf.float32))
