"""Bayesian linear regression of the reward on the context, one for each arm."""

from typing import NamedTuple

import numpy as np

from tf_agents_lite.errors import InputError

MAX_FEATURES = 1000
MAX_SIZE = 20_000_000  # of arms * features², which sets the memory and the time of an update
_PENALTIES = np.geomspace(0.1, 1e5, 25)


def check_size(arms: int, features: int) -> None:
    if features > MAX_FEATURES or arms * features**2 > MAX_SIZE:
        raise InputError(
            f"{arms:,} arms with {features:,} features are too many. The limits are "
            f"{MAX_FEATURES:,} features, counting each category as one, and {MAX_SIZE:,} for "
            "arms x features x features. Leave out some columns, or merge rare categories."
        )


def add_moments(
    moments: np.ndarray, rows: np.ndarray, arms: np.ndarray, weights: np.ndarray | None = None
) -> None:
    """Add to each arm's `moments` `[arms, D + 2, D + 2]` its weighted sum of `z z^T`, where `z` is
    1 followed by one of its `rows` `[N, D + 1]`, which hold the features and then the reward."""
    for arm in np.unique(arms):
        own = np.insert(rows[arms == arm], 0, 1.0, axis=1)
        if weights is not None:
            own *= np.sqrt(weights[arms == arm, None])
        moments[arm] += own.T @ own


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


def regression_of(moments: np.ndarray) -> Regression:
    """Ridge regression on features and rewards that are standardised over all arms' rows.

    An arm's intercept has a prior worth one row at the overall mean. The arms share the noise's
    variance and the ridge penalty, which is the one with the highest marginal likelihood
    (Bishop 2006, section 3.5). So the result does not depend on units or on order.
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

    # Centring each arm's rows integrates its intercept out.
    rows = moments[:, 0, 0] + 1
    centres = moments[:, 0, 1:] / rows[:, None]
    scatter = moments[:, 1:, 1:] - moments[:, 1:, :1] * centres[:, None]
    values, vectors = np.linalg.eigh(scatter[:, :-1, :-1])
    targets = np.vecmat(scatter[:, :-1, -1], vectors)

    precisions = values.clip(0) + _PENALTIES[:, None, None]  # [penalties, arms, D]
    residuals = 1 + scatter[:, -1, -1].sum() - (targets**2 / precisions).sum((1, 2))
    complexities = np.log(precisions / _PENALTIES[:, None, None]).sum((1, 2))
    best = np.argmin(complexities + count * np.log(residuals))
    noise = np.sqrt(residuals[best] / count)

    slopes = np.matvec(vectors, targets / precisions[best])
    intercepts = centres[:, -1] - np.vecdot(centres[:, :-1], slopes)
    roots = np.zeros_like(moments[:, :-1, :-1])
    roots[:, 1:, 1:] = vectors / np.sqrt(precisions[best])[:, None]
    roots[:, 0, 1:] = -np.vecmat(centres[:, :-1], roots[:, 1:, 1:])
    roots[:, 0, 0] = rows**-0.5

    to_raw = standardise[:-1, :-1] * scale[-1]
    to_raw[:, 1:] *= varies[:-1]  # nothing is known of a feature that has never changed
    weights = to_raw @ np.vstack([intercepts, slopes.T])
    weights[0] += mean[-1]
    return Regression(weights, noise * to_raw @ roots)
