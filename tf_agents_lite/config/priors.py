"""Distributions of arms' rates, as a user writes them in YAML."""

from typing import Any

import numpy as np

_FORMS = "{beta: [a, b]}, {uniform: [low, high]} or {values: [rate, rate, ...]}"


def read_prior(description: Any) -> tuple[str, np.ndarray]:
    """Return the prior's kind and its numbers. With no description it is uniform."""
    try:
        ((kind, values),) = ({"uniform": [0, 1]} if description is None else description).items()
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
        raise ValueError(
            f"prior must be {_FORMS}, with rates in [0, 1] and a and b in [0.01, 1e6], "
            f"not {description!r}"
        )
    return kind, numbers


def matching_beta(kind: str, numbers: np.ndarray) -> tuple[float, float]:
    """The Beta distribution with the prior's mean and variance."""
    if kind == "beta":
        return float(numbers[0]), float(numbers[1])
    variance = np.ptp(numbers) ** 2 / 12 if kind == "uniform" else numbers.var()
    mean = float(np.clip(numbers.mean(), 1e-6, 1 - 1e-6))
    strength = float(np.clip(mean * (1 - mean) / max(variance, 1e-12) - 1, 0.01, 1e6))
    return mean * strength, (1 - mean) * strength
