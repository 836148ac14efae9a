"""Intervals and tests that hold however often one looks, and however the pulls were split.

Each mixes likelihood ratios into a martingale, which by Ville's inequality ever passes `1 / error`
with a chance of at most `error` (Robbins 1970). That is exact for the intervals of rates. The rest
take sums of rewards to be about Gaussian.
"""

import numpy as np
from scipy import special

from tf_agents_lite.bandits.tracking import Period, in_common
from tf_agents_lite.ops.allocation import Noise

_EFFECTS = 2.0 ** np.arange(1, -10, -1)[:, None, None]  # differences, in standard deviations


def rate_bounds(pulls: np.ndarray, rates: np.ndarray, error: float) -> np.ndarray:
    """`[2, arms]`: the rates that are not `1 / error` times less likely than a uniform mixture."""
    wins, losses = pulls * rates, pulls * (1 - rates)
    least = special.betaln(wins + 1, losses + 1) + np.log(error)
    inside, outside = np.stack([rates, rates]), np.array([[0.0], [1.0]])
    for _ in range(50):
        rate = (inside + outside) / 2
        is_in = special.xlogy(wins, rate) + special.xlog1py(losses, -rate) >= least
        inside, outside = np.where(is_in, rate, inside), np.where(is_in, outside, rate)
    return np.asarray(outside)


def mean_bounds(
    pulls: np.ndarray, means: np.ndarray, noise: Noise, freedom: float, error: float
) -> np.ndarray:
    """`[2, arms]`: by a Gaussian mixture, widened as Student's t for the noise's `freedom`."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        square = freedom * np.expm1(np.log((pulls + 1) / error**2) / freedom)
        radius = np.sqrt(_variances(noise) * (pulls + 1) / pulls**2 * square)
    radius = np.where(np.isnan(radius), np.inf, radius)
    return np.stack([means - radius, means + radius])


def log_evidence(periods: Period, arm: int, noise: Noise, freedom: float) -> np.ndarray:
    """`[arms]`: the most evidence that there has been that `arm` pays more than each other one.

    Two arms are compared only within a period, so whatever moves all arms alike cancels.
    """
    pulls, means, scatter, _ = periods
    own_pulls, own_scatter, variances = pulls[:, [arm]], scatter[:, [arm]], _variances(noise)
    weights, differences = in_common(own_pulls, pulls), means[:, [arm]] - means
    share = own_pulls / (own_pulls + pulls + 1e-300)
    lead = (weights * differences).cumsum(0)
    # The lead's variance, as expected and as it turned out: one rare reward must prove nothing.
    expected = weights * ((1 - share) * variances[arm] + share * variances)
    found = (1 - share) ** 2 * own_scatter + share**2 * scatter
    found += (
        weights * differences**2 * ((1 - share) ** 3 + share**3) * (periods.freedom >= pulls - 1)
    )
    variance = np.maximum(expected.cumsum(0), found.cumsum(0)) + lead**2 / max(freedom, 1)
    bets = _EFFECTS / np.sqrt(noise.pooled)
    evidence = special.logsumexp(bets * lead - bets**2 * variance / 2, 0) - np.log(len(bets))
    return np.asarray(evidence.max(0, initial=0))


def _variances(noise: Noise) -> np.ndarray:
    """Each arm's own, but at least the pooled one: an arm may have missed its rare rewards."""
    return np.asarray(noise.pooled * np.maximum(2 * noise.ratios - 1, 1))
