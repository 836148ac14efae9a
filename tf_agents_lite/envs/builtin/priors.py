"""Distributions of arm means that a user can write in YAML."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.config.priors import read_prior

_KNOTS = 4096


class Prior:
    """A Gaussian, or a distribution on [0, 1] that is kept as evenly spaced quantiles."""

    def __init__(self, description: Any = None) -> None:
        kind, numbers = read_prior(description)
        self.gaussian = numbers.tolist() if kind == "gaussian" else None
        self.is_smooth = kind != "values"
        self.is_beta = kind == "beta" or (kind == "uniform" and list(numbers) == [0, 1])
        self.quantiles = _beta_quantiles(*numbers) if kind == "beta" else np.sort(numbers)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Turn uniform `noise` of any shape into draws."""
        if self.gaussian:
            return self.gaussian[0] + self.gaussian[1] * tf.math.ndtri(noise)
        table = tf.constant(self.quantiles, tf.float32)
        cells = len(self.quantiles) - 1 if self.is_smooth else len(self.quantiles)
        cell = tf.minimum(tf.cast(noise * cells, tf.int32), cells - 1)
        low = tf.gather(table, cell)
        if not self.is_smooth:
            return low
        fraction = noise * cells - tf.cast(cell, tf.float32)
        return low + (tf.gather(table, cell + 1) - low) * fraction


def _beta_quantiles(a: float, b: float) -> np.ndarray:
    # The outermost knots stop short of 0 and 1, or the last cell would stretch a thin tail.
    shares = np.clip(np.linspace(0, 1, _KNOTS + 1), 0.1 / _KNOTS, 1 - 0.1 / _KNOTS)
    low, high = np.zeros_like(shares), np.ones_like(shares)
    with tf.init_scope():
        for _ in range(30):
            middle = (low + high) / 2
            is_below = tf.math.betainc(np.float64(a), np.float64(b), middle).numpy() < shares
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
