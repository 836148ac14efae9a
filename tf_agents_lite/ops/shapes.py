"""Reshaping, for TensorFlow's tensors and Keras's symbolic ones."""

import math

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Nest


def merge_time(nest: Nest) -> Nest:
    """`[T, B, ...]` to `[T * B, ...]`."""
    return tf.nest.map_structure(lambda x: ops.reshape(x, (-1, *x.shape[2:])), nest)


def split_time(nest: Nest, length: int) -> Nest:
    """`[T * B, ...]` to `[T, B, ...]`. A None stays as it is."""
    return tf.nest.map_structure(
        lambda x: None if x is None else ops.reshape(x, (length, -1, *x.shape[1:])), nest
    )


def flatten(values: tf.Tensor) -> tf.Tensor:
    """`[B, ...]` to `[B, F]`."""
    return (
        values if len(values.shape) == 2 else ops.reshape(values, (-1, math.prod(values.shape[1:])))
    )


def concatenate(parts: list[tf.Tensor]) -> tf.Tensor:
    """Join `parts` along their last axis."""
    return parts[0] if len(parts) == 1 else ops.concatenate(parts, -1)
