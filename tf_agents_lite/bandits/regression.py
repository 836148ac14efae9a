"""Bayesian linear regression of the reward on the context, one for each arm."""

from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.hybrid import hybrid_posterior
from tf_agents_lite.errors import InputError

MAX_FEATURES = 1000
MAX_SIZE = 20_000_000  # of arms * features², which sets the memory and the time of an update
MAX_SHARED = 2500  # of the weights that arms with features share
_PENALTIES = np.geomspace(0.1, 1e5, 25)


def check_size(arms: int, features: int, arm_features: int = 0) -> None:
    if arm_features > MAX_FEATURES or (arm_features + 1) * (features + 1) > MAX_SHARED:
        raise InputError(
            f"{arm_features:,} arm features with {features:,} features are too many. The limit is "
            f"about {MAX_SHARED:,} for their product, counting each category as one. Leave out "
            "some columns, or merge rare categories."
        )
    if features > MAX_FEATURES or arms * features**2 > MAX_SIZE:
        raise InputError(
            f"{arms:,} arms with {features:,} features are too many. The limits are "
            f"{MAX_FEATURES:,} features, counting each category as one, and {MAX_SIZE:,} for "
            "arms x features x features. Leave out some columns, or merge rare categories."
        )


def add_moments(
    moments: np.ndarray, rows: np.ndarray, arms: np.ndarray, weights: np.ndarray
) -> None:
    """Add to each arm's `moments` `[arms, D + 2, D + 2]` its weighted sum of `z z^T`, where `z` is
    1 followed by one of its `rows` `[N, D + 1]`, which hold the features and then the reward."""
    for arm in np.unique(arms):
        own = np.insert(rows[arms == arm], 0, 1.0, axis=1)
        moments[arm] += own.T @ (own * weights[arms == arm, None])


class Regression(NamedTuple):
    """Beliefs about each arm's expected reward, as functions of `[1, x]`."""

    weights: np.ndarray  # [D + 1, arms]
    roots: np.ndarray  # [arms, D + 1, D + 1]: `root @ root.T` is the weights' covariance

    def mean(self, features: np.ndarray) -> np.ndarray:
        """`[N, arms]`, of `features` `[N, D]`."""
        return np.asarray(self.weights[0] + features @ self.weights[1:])

    def std(self, features: np.ndarray) -> np.ndarray:
        """`[N, arms]`, of `features` `[N, D]`."""
        return np.asarray(
            np.linalg.norm(self.roots[:, :1] + features @ self.roots[:, 1:], axis=2).T
        )


def regression_of(
    moments: np.ndarray, arm_features: np.ndarray | None = None, averaged: float = 0.0
) -> Regression:
    """On features and rewards that are standardised over all arms' rows, so that the result does
    not depend on units or on order. The arms share the noise's variance.

    Args:
        moments: as `add_moments` gives them.
        arm_features: `[arms, K]`, if the arms are to learn from each other.
        averaged: how many of the pulls tell nothing of the noise, being averaged with others.
    """
    total = moments.sum(0)
    count = max(total[0, 0], 1)
    mean = total[0, 1:] / count
    scale = np.sqrt(np.maximum(total.diagonal()[1:] / count - mean**2, 0))
    varies = scale > 0
    scale[~varies] = 1
    standardise = np.diag(np.append(1, 1 / scale))
    standardise[0, 1:] = -mean / scale
    moments = standardise.T @ moments @ standardise

    # The noise has a prior worth one row, by which it is all of the rewards' variance.
    rows = max(count - averaged, 1)
    prior_residual = count / rows
    if averaged:  # rows may then be so few that fitting each arm's mean uses up most
        rows = max(rows - np.count_nonzero(moments[:, 0, 0]), 1)
    if arm_features is None:
        weights, roots, residuals = _ridge(moments, rows, prior_residual)
    else:
        weights, roots, residuals = hybrid_posterior(moments, arm_features, rows, prior_residual)

    to_raw = standardise[:-1, :-1] * scale[-1]
    to_raw[:, 1:] *= varies[:-1]  # nothing is known of a feature that has never changed
    weights = to_raw @ weights
    weights[0] += mean[-1]
    return Regression(weights, np.sqrt(residuals / rows) * to_raw @ roots)


def _ridge(
    moments: np.ndarray, rows: float, prior_residual: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """As `hybrid_posterior`, for arms without features.

    An arm's intercept has a prior worth one row at the overall mean. The ridge penalty is the one
    with the highest marginal likelihood (Bishop 2006, section 3.5).
    """
    # Centring each arm's rows integrates its intercept out.
    pulls = moments[:, 0, 0] + 1
    centres = moments[:, 0, 1:] / pulls[:, None]
    scatter = moments[:, 1:, 1:] - moments[:, 1:, :1] * centres[:, None]
    values, vectors = np.linalg.eigh(scatter[:, :-1, :-1])
    targets = np.vecmat(scatter[:, :-1, -1], vectors)

    precisions = values.clip(0) + _PENALTIES[:, None, None]  # [penalties, arms, D]
    residuals = scatter[:, -1, -1].sum() - (targets**2 / precisions).sum((1, 2))
    residuals = prior_residual + residuals.clip(0)
    complexities = np.log(precisions / _PENALTIES[:, None, None]).sum((1, 2))
    best = np.argmin(complexities + rows * np.log(residuals))

    slopes = np.matvec(vectors, targets / precisions[best])
    intercepts = centres[:, -1] - np.vecdot(centres[:, :-1], slopes)
    roots = np.zeros_like(moments[:, :-1, :-1])
    roots[:, 1:, 1:] = vectors / np.sqrt(precisions[best])[:, None]
    roots[:, 0, 1:] = -np.vecmat(centres[:, :-1], roots[:, 1:, 1:])
    roots[:, 0, 0] = pulls**-0.5
    return np.vstack([intercepts, slopes.T]), roots, residuals[best]
