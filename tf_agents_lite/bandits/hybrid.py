"""The regression of arms that have features: the hybrid model of Li et al. (2010), with priors
that are learned.

An arm's weights on `[1, x]` are `shared @ [1, z]` plus a deviation of its own, where `z` are its
features. So a new arm starts from what is known of similar ones, and its own pulls correct that.
"""

import numpy as np

_STEPS = 12
# The variance of a weight, over the noise's, before any evidence. It counts as one weight seen.
_FIRST_VARIANCE = 0.0005


def hybrid_posterior(
    moments: np.ndarray, arm_features: np.ndarray, rows: float, prior_residual: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Four groups of weights have a prior precision each: the shared and the own, on 1 and on `x`.
    Those are found by MacKay's iteration (Bishop 2006, section 3.5.2).

    Args:
        moments: `[A, P + 1, P + 1]`, of `[1, x, reward]`, standardised.
        arm_features: `[A, K]`.
        rows: from how many the noise is told.
        prior_residual: what the noise's prior adds to the sum of squared residuals.

    Returns:
        The weights `[P, A]`, the roots `[A, P, P]` of their covariances in units of the noise, and
        the sum of squared residuals.
    """
    grams, targets = moments[:, :-1, :-1], moments[:, :-1, -1]
    z = np.insert(_standardised(arm_features, grams[:, 0, 0] > 0), 0, 1.0, axis=1)
    (arms, width), size = z.shape, targets.shape[1]
    pairs = (z[:, :, None] * z[:, None]).reshape(arms, -1)
    group, identity = np.minimum(np.arange(size), 1), np.eye(size)
    own_precision, shared_precision = np.full((2, size), 1 / _FIRST_VARIANCE)

    for _ in range(_STEPS):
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
        residuals = prior_residual + max(residuals, 0)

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
    return weights.T, vectors * np.sqrt(values.clip(0))[:, None], float(residuals)


def _standardised(features: np.ndarray, is_pulled: np.ndarray) -> np.ndarray:
    """`[A, K]`, by the arms that were pulled. Nothing is known of values beyond theirs."""
    known = features[is_pulled] if is_pulled.any() else features
    low, high = known.min(0), known.max(0)
    scale = np.where(high > low, known.std(0), np.inf)
    return np.asarray((features.clip(low, high) - known.mean(0)) / scale)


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
