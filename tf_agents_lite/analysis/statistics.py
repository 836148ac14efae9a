"""Intervals and robust means, in NumPy."""

import math

import numpy as np

_RESAMPLES = 2000


def t_quantile(samples: int | np.ndarray) -> np.ndarray:
    """How many standard errors a mean's 95% interval reaches to each side."""
    from scipy import special  # here, since --help should not wait for it

    return special.stdtrit(samples - 1, 0.975)


def half_interval(values: np.ndarray, groups: np.ndarray | None = None) -> float | None:
    """Half the width of the mean's 95% interval, by Student's t. Each of `groups`, such as the
    episodes of one trial, counts as one sample."""
    groups = np.arange(len(values)) if groups is None else groups
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    count = len(residuals)
    if count < 2:
        return None
    return float(t_quantile(count) * residuals.std(ddof=1) * math.sqrt(count) / len(values))


def interval_around(mean: float, half: float | None) -> list[float] | None:
    return None if half is None else [mean - half, mean + half]


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, each rounded down."""
    count = values.shape[-1]
    return np.asarray(np.sort(values)[..., count // 4 : count - count // 4].mean(-1))


def bootstrapped(values: np.ndarray) -> tuple[float, float, float]:
    """The interquartile mean of `values` `[runs]`, and its 95% percentile interval."""
    draws = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.percentile(interquartile_mean(np.sort(values)[draws]), [2.5, 97.5])
    return float(interquartile_mean(values)), float(low), float(high)
