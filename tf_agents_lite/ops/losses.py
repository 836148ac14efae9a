"""Losses and their diagnostics. All arguments share one shape; `weight` is 0 for padding."""

import tensorflow as tf


def weighted_mean(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    _same_shape(values, weight)
    return tf.reduce_sum(values * weight) / tf.maximum(tf.reduce_sum(weight), 1.0)


def weighted_variance(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.square(values - weighted_mean(values, weight)), weight)


def standardize(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Return values with mean 0 and variance 1; a single sample is left as it is."""
    spread = tf.sqrt(weighted_variance(values, weight)) + 1e-8
    standard = (values - weighted_mean(values, weight)) / spread
    return tf.where(tf.reduce_sum(weight) > 1, standard, values)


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


def clipped_value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor, clip_range: float
) -> tf.Tensor:
    """The larger squared error of `V`, and of `V` held within `clip_range` of `old_value`."""
    _same_shape(value, old_value, target)
    held = old_value + tf.clip_by_value(value - old_value, -clip_range, clip_range)
    return weighted_mean(tf.maximum(tf.square(value - target), tf.square(held - target)), weight)


def approximate_kl(log_ratio: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`E[r - 1 - log r]`, an estimate of KL(old, new) that is never negative."""
    return weighted_mean(tf.exp(log_ratio) - 1 - log_ratio, weight)


def explained_variance(value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`1 - Var[target - V] / Var[target]`, or 0 when the targets are all equal."""
    _same_shape(value, target)
    variance = weighted_variance(target, weight)
    return tf.where(variance > 0, 1 - weighted_variance(target - value, weight) / variance, 0.0)


def _same_shape(*tensors: tf.Tensor) -> None:
    """Broadcasting `[N, 1]` against `[N]` would train silently on nonsense."""
    if not all(tensor.shape.is_compatible_with(tensors[0].shape) for tensor in tensors):
        raise ValueError(f"Shapes must match, but are {[tuple(t.shape) for t in tensors]}.")
