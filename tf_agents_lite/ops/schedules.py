"""Values that change over a run."""

import math

import tensorflow as tf


def scheduled(start: tf.Tensor | float, schedule: str, progress: tf.Tensor) -> tf.Tensor:
    """Return the scalar that falls from `start` as `progress` goes from 0 to 1."""
    if schedule == "linear":
        return start * (1 - progress)
    if schedule == "cooldown":  # constant, then linear over the last third
        return start * tf.minimum(1.0, 3 * (1 - progress))
    if schedule == "cosine":
        return start * (1 + tf.cos(math.pi * progress)) / 2
    return tf.convert_to_tensor(start, tf.float32)
