"""Stateless randomness: a draw depends on its stream and index, never on earlier draws."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_agents_lite.seeds import derive_seed


class Stream:
    def __init__(self, seed: int, *purpose: str | int) -> None:
        self.key = derive_seed(seed, *purpose)

    def uniform(self, index: tf.Tensor | int, shape: Sequence[int]) -> tf.Tensor:
        """Return the stream's draw number `index`: floats strictly between 0 and 1."""
        # XLA and plain TensorFlow agree only for Philox with 32-bit seeds.
        counter = tf.cast(tf.cast(index, tf.int64) % 2**31, tf.int32)
        noise = tf.random.stateless_uniform(shape, tf.stack([self.key, counter]), alg="philox")
        return tf.maximum(noise, 2.0**-24)

    def uniform_array(self, index: int, shape: Sequence[int]) -> np.ndarray:
        """Like `uniform`, with other numbers, for loops that run in Python."""
        if 0 in shape:
            return np.empty(shape, np.float32)
        noise = np.random.default_rng((self.key, index)).random(shape, np.float32)
        return np.maximum(noise, 2.0**-24)
