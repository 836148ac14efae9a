"""Means with their standard errors, and whether they clearly differ."""

import math
from typing import NamedTuple

import numpy as np

_STANDARD_ERRORS = 2.5  # that make a difference clear
_FEWEST_SAMPLES = 5  # from which a spread is trusted


class Mean(NamedTuple):
    value: float
    error: float  # its standard error

    @classmethod
    def of(cls, samples: np.ndarray) -> "Mean":
        return cls(
            float(samples.mean()), float(samples.std()) / math.sqrt(max(len(samples) - 1, 1))
        )

    @property
    def upper_bound(self) -> float:
        return self.value + _STANDARD_ERRORS * self.error

    def is_clearly_above(self, other: "Mean") -> bool:
        rounding = 1.2e-7 * abs(other.value)  # of rewards in float32
        margin = _STANDARD_ERRORS * math.hypot(self.error, other.error)
        return self.value - other.value > margin + rounding


def are_clearly_above(these: np.ndarray, those: np.ndarray) -> bool:
    """Compare two samples by the wider of their spreads, since one may be too small to show it."""
    if max(len(these), len(those)) < _FEWEST_SAMPLES:
        return False
    spread = float(max(these.std(), those.std()))
    upper, lower = (Mean(float(x.mean()), spread / math.sqrt(len(x))) for x in (these, those))
    return upper.is_clearly_above(lower)
