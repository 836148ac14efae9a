"""Stateless randomness: a draw depends on its stream and index, never on earlier draws."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.seeds import derive_seed

_FEW_NUMBERS = 64  # a draw of at most this many is small
_DRAWS_AHEAD = 64  # how many small draws are made at once


class Stream:
    def __init__(self, seed: int, *purpose: str | int) -> None:
        self.key = derive_seed(seed, *purpose)
        with tf.init_scope():  # a graph that held the key as a constant would serve one seed
            self._key = tf.Variable([self.key], trainable=False, dtype=tf.int64)
        self._drawn_ahead: dict[tuple[int, ...], np.ndarray] = {}

    def uniform(self, index: tf.Tensor | int, shape: Sequence[int]) -> tf.Tensor:
        """Return the stream's draw number `index`: floats strictly between 0 and 1."""
        # XLA and plain TensorFlow agree on Philox's bits, but make other floats of them.
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape,
            key=tf.cast(self._key, tf.uint64),
            counter=tf.cast(tf.stack([0, tf.cast(index, tf.int64)]), tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=tf.uint32,
        )
        return (tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) + 0.5) / 2**23

    def permutations(self, index: tf.Tensor | int, count: int, size: int) -> tf.Tensor:
        """Return `[count, size]`: the stable `argsort` of `uniform(index, [count, size])`."""
        # XLA sorts integers that hold their own position more than twice as fast as it argsorts.
        keys = tf.cast(self.uniform(index, [count, size]) * 2**23, tf.int64)
        return tf.cast(tf.sort(keys * size + tf.range(size, dtype=tf.int64)) % size, tf.int32)

    def uniform_array(self, index: int, shape: Sequence[int]) -> np.ndarray:
        """Like `uniform`, with other numbers, for loops that run in Python."""
        if 0 in shape:
            return np.empty(shape, np.float32)
        if (index, *shape) not in self._drawn_ahead:
            # Seeding is most of a small draw's cost, and is quicker many times in a row.
            count = _DRAWS_AHEAD if math.prod(shape) <= _FEW_NUMBERS else 1
            self._drawn_ahead = {
                (each, *shape): open_uniform(np.random.default_rng((self.key, each)), shape)
                for each in range(index, index + count)
            }
        return self._drawn_ahead.pop((index, *shape))


def open_uniform(generator: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """Float32 noise that is never 0, since samplers take its logarithm."""
    return np.maximum(generator.random(shape, np.float32), 2.0**-24)


def standard_normal(uniform: tf.Tensor) -> tf.Tensor:
    """`[..., 2 * size]` to `[..., size]`, by Box-Muller, since LiteRT has no normal quantile."""
    radius, turn = ops.split(uniform, 2, -1)
    return ops.sqrt(-2 * ops.log(radius)) * ops.cos(2 * np.pi * turn)
