"""Bayesian linear regression of the reward on the context, one for each arm."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from tf_agents_lite.errors import InputError

MAX_FEATURES = 1000
MAX_SIZE = 20_000_000  # of arms * features², which sets the memory and the time of an update
MAX_SHARED = 2500  # of the weights that arms with features share
_PENALTIES = np.geomspace(0.1, 1e5, 25)
_STEPS = 12  # of MacKay's iteration
# The variance of a weight, over the noise's, before any evidence. It counts as one weight seen.
_FIRST_VARIANCE = 0.0005
_LARGEST_STEP = 1.5  # of an arm's logit in one of those steps, as Newton's may overshoot
_REACH = 2.5  # the standard deviations above an arm's logit to which its spread is matched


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
        return self.weights[0] + features @ self.weights[1:]

    def std(self, features: np.ndarray) -> np.ndarray:
        """`[N, arms]`, of `features` `[N, D]`."""
        return np.linalg.norm(self.roots[:, :1] + features @ self.roots[:, 1:], axis=2).T


def regression_of(
    moments: np.ndarray,
    arm_features: np.ndarray | None = None,
    averaged: float = 0.0,
    origin: float = 0.0,
    is_plain: bool | None = None,
) -> Regression:
    """On features and rewards that are standardised over all arms' rows, so that the result does
    not depend on units or on order. The arms share the noise's variance.

    Args:
        moments: as `add_moments` gives them.
        arm_features: `[arms, K]`, if the arms are to learn from each other.
        averaged: how many of the pulls tell nothing of the noise, being averaged with others.
        origin: from which the rewards were measured.
        is_plain: take clicks like any other rewards.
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
        rate = origin + mean[-1]
        are_clicks = not is_plain and abs(rate * (1 - rate) / scale[-1] ** 2 - 1) < 1e-6
        weights, roots, residuals = hybrid_posterior(
            moments, arm_features, rows, prior_residual, rate if are_clicks else None
        )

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


def hybrid_posterior(
    moments: np.ndarray,
    arm_features: np.ndarray,
    rows: float,
    prior_residual: float,
    rate: float | None = None,
) -> tuple[np.ndarray, np.ndarray, float]:
    """For arms that have features `z`: the hybrid model of Li et al. (2010), with learned priors.

    An arm's weights on `[1, x]` are `shared @ [1, z]` plus a deviation of its own. So a new arm
    starts from what is known of similar ones, and its own pulls correct that. Four groups of
    weights have a prior precision each: the shared and the own, on 1 and on `x`. Those are found
    by MacKay's iteration (Bishop 2006, section 3.5.2).

    With clicks, those weights give a logit, and an arm's line is the logistic curve's tangent at
    its mean row. So features act on the odds, and an arm with many pulls still gets least squares.

    Args:
        moments: `[A, P + 1, P + 1]`, of `[1, x, reward]`, standardised.
        arm_features: `[A, K]`.
        rows: from how many the noise is told.
        prior_residual: what the noise's prior adds to the sum of squared residuals.
        rate: the share of the rewards that are 1, if the rest are 0.

    Returns:
        The weights `[P, A]`, the roots `[A, P, P]` of their covariances in units of the noise, and
        the sum of squared residuals.
    """
    grams, targets = plain_grams, plain_targets = moments[:, :-1, :-1], moments[:, :-1, -1]
    z = _standardised(arm_features, grams[:, 0, 0] > 0, margin=1.0 if rate else 0.0)
    z = np.insert(z, 0, 1.0, axis=1)
    (arms, width), size = z.shape, targets.shape[1]
    pairs = (z[:, :, None] * z[:, None]).reshape(arms, -1)
    group, identity = np.minimum(np.arange(size), 1), np.eye(size)
    own_precision, shared_precision = np.full((2, size), 1 / _FIRST_VARIANCE)
    centres = (grams[:, 0] + identity[0]) / (grams[:, 0, :1] + 1)  # each arm's mean row
    weights, levels = np.zeros_like(targets), np.zeros((arms, 1))

    for _ in range(_STEPS):
        if rate:
            unit = np.sqrt(rate * (1 - rate))  # of the rewards, and so of the weights in a logit
            steps = np.vecdot(centres, weights)[:, None] / unit - levels
            levels = levels + steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
            rates = expit(logit(rate) + levels)
            slopes = rates * (1 - rates) / unit**2
            offsets = (rates - rate) / unit - slopes * levels * unit
            grams = slopes[..., None] * plain_grams
            targets = plain_targets - offsets * plain_grams[:, 0]

        # Integrate out the deviations, and solve for the shared weights.
        inverses = np.linalg.inv(grams + np.diag(own_precision))
        alone, kept = np.matvec(inverses, targets), inverses * own_precision
        information = pairs.T @ (grams @ kept).reshape(arms, -1)
        information = _swapped(information, (width, width, size, size))
        prior = np.append(np.ones(size), np.tile(shared_precision, width - 1))
        covariance = np.linalg.inv(information + np.diag(prior))
        pull = (z.T @ (own_precision * alone)).ravel()
        shared = (covariance @ pull).reshape(width, size)
        residuals = moments[:, -1, -1].sum() - np.vdot(alone, targets) - np.vdot(shared, pull)
        residuals = rows if rate else prior_residual + max(residuals, 0)  # a rate sets its noise

        means = z @ shared  # [A, P], which the features predict
        spreads = (pairs @ _swapped(covariance, (width, size, width, size))).reshape(grams.shape)
        weights = alone + np.matvec(kept, means)
        moved = kept - identity
        own_variances = (inverses + moved @ spreads @ moved.mT).diagonal(0, 1, 2)
        shared_variances = covariance.diagonal().reshape(width, size)[1:]

        noise = np.sqrt(residuals / rows)
        own_precision = _precisions((weights - means) / noise, own_variances, own_precision, group)
        shared_precision = _precisions(
            shared[1:] / noise, shared_variances, shared_precision, group
        )
    values, vectors = np.linalg.eigh(inverses + kept @ spreads @ kept.mT)
    roots = vectors * np.sqrt(values.clip(0))[:, None]
    if rate:
        # The tangent would understate how good an arm of low and uncertain odds may be.
        reach = _REACH / unit * np.linalg.norm(np.vecmat(centres, roots), axis=1, keepdims=True)
        secants = (expit(logit(rate) + levels + reach) - rates) / reach / unit**2
        weights, roots = slopes * weights + offsets * identity[0], secants[..., None] * roots
    return weights.T, roots, float(residuals)


def _standardised(features: np.ndarray, is_pulled: np.ndarray, margin: float) -> np.ndarray:
    """`[A, K]`, by the arms that were pulled. Nothing is known of values that lie more than
    `margin` standard deviations beyond theirs."""
    known = features[is_pulled] if is_pulled.any() else features
    low, high, std = known.min(0), known.max(0), known.std(0)
    features = features.clip(low - margin * std, high + margin * std)
    return (features - known.mean(0)) / np.where(high > low, std, np.inf)


def _swapped(matrix: np.ndarray, shape: tuple[int, int, int, int]) -> np.ndarray:
    """A matrix `[a * b, c * d]` as `[a * c, b * d]`."""
    return matrix.reshape(shape).swapaxes(1, 2).reshape(shape[0] * shape[2], -1)


def _precisions(
    means: np.ndarray, variances: np.ndarray, old: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """`[P]`: for each `group` `[P]` of weights `[n, P]`, how many the data have determined, over
    the sum of their squares."""
    determined = np.bincount(group, (1 - old * variances).sum(0))
    return ((1 + determined) / (_FIRST_VARIANCE + np.bincount(group, (means**2).sum(0))))[group]
