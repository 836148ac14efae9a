"""Distributions of arm means that a user can write in YAML."""

from typing import Any

import numpy as np
import tensorflow as tf

_KNOTS = 4096
_FORMS = "{beta: [a, b]}, {uniform: [low, high]} or {values: [rate, rate, ...]}"
_RANGES = "rates in [0, 1] and a and b in [0.01, 1e6]"


class Prior:
    """A distribution on [0, 1], kept as evenly spaced quantiles."""

    def __init__(self, description: Any = None) -> None:
        kind, numbers = _read({"uniform": [0, 1]} if description is None else description)
        self.is_smooth = kind != "values"
        self.is_beta = kind == "beta" or (kind == "uniform" and list(numbers) == [0, 1])
        if kind == "beta":
            self.quantiles = _beta_quantiles(*numbers)
            self.beta = (float(numbers[0]), float(numbers[1]))
            return
        self.quantiles = np.sort(numbers)
        variance = np.ptp(numbers) ** 2 / 12 if self.is_smooth else numbers.var()
        mean = float(np.clip(numbers.mean(), 1e-6, 1 - 1e-6))
        strength = float(np.clip(mean * (1 - mean) / max(variance, 1e-12) - 1, 0.01, 1e6))
        self.beta = (mean * strength, (1 - mean) * strength)  # the same mean and variance

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Turn uniform `noise` of any shape into draws."""
        table = tf.constant(self.quantiles, tf.float32)
        cells = len(self.quantiles) - 1 if self.is_smooth else len(self.quantiles)
        cell = tf.minimum(tf.cast(noise * cells, tf.int32), cells - 1)
        low = tf.gather(table, cell)
        if not self.is_smooth:
            return low
        fraction = noise * cells - tf.cast(cell, tf.float32)
        return low + (tf.gather(table, cell + 1) - low) * fraction


def _read(description: Any) -> tuple[str, np.ndarray]:
    try:
        ((kind, values),) = description.items()
        numbers = np.array(values, np.float64)
    except (AttributeError, TypeError, ValueError):
        kind, numbers = "", np.array([])
    in_range = numbers.ndim == 1 and numbers.size and ((numbers >= 0) & (numbers <= 1)).all()
    is_valid = {
        "beta": numbers.shape == (2,) and ((numbers >= 0.01) & (numbers <= 1e6)).all(),
        "uniform": in_range and numbers.size == 2 and numbers[0] < numbers[1],
        "values": in_range,
    }
    if not is_valid.get(kind):
        raise ValueError(f"prior must be {_FORMS}, with {_RANGES}, not {description!r}")
    return kind, numbers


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
