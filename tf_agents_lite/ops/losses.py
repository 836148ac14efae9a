"""Losses and their diagnostics. All arguments share one shape; `weight` is 0 for padding."""

import tensorflow as tf

from tf_agents_lite.backend.strategy import SINGLE, Strategy


def weighted_mean(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    _same_shape(values, weight)
    return tf.reduce_sum(values * weight) / tf.maximum(tf.reduce_sum(weight), 1.0)


def weighted_variance(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.square(values - weighted_mean(values, weight)), weight)


def standardize(values: tf.Tensor, weight: tf.Tensor, strategy: Strategy = SINGLE) -> tf.Tensor:
    """Return values with mean 0 and variance 1 over all workers; one sample is left as it is."""
    _same_shape(values, weight)

    def total(terms: tf.Tensor) -> tf.Tensor:
        return strategy.size * strategy.mean(tf.reduce_sum(terms))

    count = tf.maximum(total(weight), 1.0)
    centered = values - total(values * weight) / count
    spread = tf.sqrt(total(tf.square(centered) * weight) / count) + 1e-8
    return tf.where(count > 1, centered / spread, values)


def policy_gradient_loss(log_prob: tf.Tensor, advantage: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`-E[A log pi(a)]`."""
    _same_shape(log_prob, advantage)
    return -weighted_mean(log_prob * tf.stop_gradient(advantage), weight)


def clipped_surrogate_loss(
    ratio: tf.Tensor, advantage: tf.Tensor, weight: tf.Tensor, clip_range: tf.Tensor
) -> tf.Tensor:
    """`-E[min(r A, clip(r, 1 - c, 1 + c) A)]`."""
    _same_shape(ratio, advantage)
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return -weighted_mean(tf.minimum(ratio * advantage, clipped * advantage), weight)


def value_loss(value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`E[(V - target)^2]`."""
    _same_shape(value, target)
    return weighted_mean(tf.square(value - target), weight)


def expectile_loss(
    errors: tf.Tensor, advantage: tf.Tensor, weight: tf.Tensor, expectile: tf.Tensor | float
) -> tf.Tensor:
    """`E[|expectile - 1(advantage < 0)| * errors^2]`, summed over the last axis of `errors`."""
    side = tf.abs(expectile - tf.cast(advantage < 0, tf.float32))
    return weighted_mean(side * tf.reduce_sum(tf.square(errors), -1), weight)


def clipped_value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor, clip_range: float
) -> tf.Tensor:
    """The larger squared error of `V`, and of `V` held within `clip_range` of `old_value`."""
    _same_shape(value, old_value, target)
    held = old_value + tf.clip_by_value(value - old_value, -clip_range, clip_range)
    return weighted_mean(tf.maximum(tf.square(value - target), tf.square(held - target)), weight)


def huber(error: tf.Tensor) -> tf.Tensor:
    """`e^2 / 2` within 1, and `|e| - 1/2` beyond."""
    near = tf.clip_by_value(error, -1.0, 1.0)
    return near * (error - near / 2)


def overlap_loss(q: tf.Tensor, lower: tf.Tensor, upper: tf.Tensor, taken: tf.Tensor) -> tf.Tensor:
    """RADIAL's `sum_y d(y) max(0, upper(y) - lower(a) + d(y) / 2)`, `[B]`.

    `d(y) = max(0, Q(a) - Q(y))` is held constant. All are `[B, actions]`; `taken` is one-hot.
    """
    _same_shape(q, lower, upper, taken)
    lead = tf.stop_gradient(tf.nn.relu(tf.reduce_sum(q * taken, 1, True) - q))
    overlap = tf.nn.relu(upper - tf.reduce_sum(lower * taken, 1, True) + lead / 2)
    return tf.reduce_sum(lead * overlap, 1)


def approximate_kl(log_ratio: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`E[r - 1 - log r]`, an estimate of KL(old, new) that is never negative."""
    return weighted_mean(tf.exp(log_ratio) - 1 - log_ratio, weight)


def effective_share(ratio: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`E[r]^2 / E[r^2]`: the effective sample size under importance weights r, as a share."""
    mean, mean_square = (weighted_mean(x, weight) for x in (ratio, tf.square(ratio)))
    return tf.math.divide_no_nan(tf.square(mean), mean_square)


def explained_variance(value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`1 - Var[target - V] / Var[target]`, or 0 when the targets are all equal."""
    _same_shape(value, target)
    variance = weighted_variance(target, weight)
    return tf.where(variance > 0, 1 - weighted_variance(target - value, weight) / variance, 0.0)


def _same_shape(*tensors: tf.Tensor) -> None:
    """Broadcasting `[N, 1]` against `[N]` would train silently on nonsense."""
    if not all(tensor.shape.is_compatible_with(tensors[0].shape) for tensor in tensors):
        raise ValueError(f"Shapes must match, but are {[tuple(t.shape) for t in tensors]}.")
