"""Off-policy evaluation: what a policy would have earned on the rows of another's log.

Below, `w` is a row's importance weight: the policy's probability of the logged action, over the
propensity with which it was logged.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tf_agents_lite.bandits.regression import add_moments, regression_of
from tf_agents_lite.logs.columns import Rows, chunks

FOLDS = 5
_PROPENSITY_ROWS, _PROPENSITY_CELLS = 50_000, 10**7  # the most that their model is fitted to
_PROPENSITY_PENALTIES = (1e4, 300.0, 10.0, 0.3)


class Estimate(NamedTuple):
    """A mean reward, and its 95% interval."""

    value: float | None
    low: float | None
    high: float | None


def mean_of(terms: np.ndarray) -> Estimate:
    """The mean of independent `terms` `[N]`, with Student's interval corrected for their skew by
    the cubic of Hall (1992). Without that, a few large weights on rare rewards make it too low."""
    count, value, std = len(terms), float(terms.mean()), terms.std(ddof=1)
    quantiles = special.stdtrit(count - 1, [0.975, 0.025])
    bend = np.mean(((terms - value) / (std or 1)) ** 3) / (3 * np.sqrt(count))
    if abs(bend) > 1e-6:
        quantiles = (np.cbrt(1 + 3 * bend * (quantiles - bend / 2)) - 1) / bend
    return Estimate(value, *(value - quantiles * std / np.sqrt(count)).tolist())


def ips(weights: np.ndarray, rewards: np.ndarray) -> Estimate:
    """Inverse propensity scoring: `mean(w r)`, of `weights` and `rewards` `[N]`."""
    return mean_of(weights * rewards)


def snips(weights: np.ndarray, rewards: np.ndarray) -> Estimate:
    """Self-normalised IPS: `sum(w r) / sum(w)`. Its interval is by the delta method."""
    if not weights.any():
        return Estimate(None, None, None)
    value = np.average(rewards, weights=weights)
    return mean_of(value + weights * (rewards - value) / weights.mean())


def doubly_robust(
    weights: np.ndarray, rewards: np.ndarray, predicted: np.ndarray, expected: np.ndarray
) -> Estimate:
    """`mean(expected + w (r - predicted))` (Dudík et al. 2011). Each argument is `[N]`.

    A model gives the reward `predicted` for the logged action, and `expected` under the policy.
    """
    return mean_of(expected + weights * (rewards - predicted))


def effective_sample_size(weights: np.ndarray) -> float:
    """`sum(w)² / sum(w²)`: the number of unweighted rows that would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def folds_of(rows: int) -> np.ndarray:
    """`[N]`: the fold in which each row is held out."""
    return np.random.default_rng(0).permutation(rows) % FOLDS


def cross_fitted_rewards(
    context: Rows, actions: np.ndarray, rewards: np.ndarray, arms: int
) -> Callable[[slice], np.ndarray]:
    """Gives every arm's predicted reward `[n, arms]` in some rows, by regressions that never saw
    the row."""
    origin, folds = np.append(context[:1], rewards[0]), folds_of(len(rewards))
    models = []
    for fold in range(FOLDS):
        moments, fitted = (
            np.zeros((arms, len(origin) + 1, len(origin) + 1)),
            np.flatnonzero(folds != fold),
        )
        for rows in (fitted[part] for part in chunks(len(fitted), len(origin))):
            add_moments(
                moments, np.column_stack([context[rows], rewards[rows]]) - origin, actions[rows]
            )
        models.append(regression_of(moments).weights)

    def predicted(rows: slice) -> np.ndarray:
        features = np.insert(context[rows] - origin[:-1], 0, 1.0, axis=1)
        found = np.zeros((len(features), arms))
        for fold, weights in enumerate(models):
            found[folds[rows] == fold] = features[folds[rows] == fold] @ weights
        return np.asarray(origin[-1] + found)

    return predicted


def estimated_propensities(context: Rows, actions: np.ndarray) -> np.ndarray:
    """The chance `[N]` of each logged action, by multinomial logistic regression. Its penalty is
    chosen on held-out rows."""
    actions = np.unique(actions, return_inverse=True)[1]
    width = context.shape[1] + actions.max() + 1
    size = min(_PROPENSITY_ROWS, _PROPENSITY_CELLS // width)
    sample = np.random.default_rng(0).permutation(len(actions))[:size]
    known = context[sample]
    mean, std = known.mean(0), np.where(np.ptp(known, 0) > 0, known.std(0), np.inf)

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.insert((context[rows] - mean) / std, 0, 1.0, axis=1)

    def chances(fitted: np.ndarray, rows: np.ndarray, penalty: float) -> np.ndarray:
        targets = np.eye(actions.max() + 1)[actions[fitted]]
        weights, found = _logistic_regression(inputs(fitted), targets, penalty), []
        for own in (rows[part] for part in chunks(len(rows), width)):
            found.append(
                special.softmax(inputs(own) @ weights, 1)[np.arange(len(own)), actions[own]]
            )
        return np.concatenate(found)

    halves = sample[::2], sample[1::2]
    best = max(_PROPENSITY_PENALTIES, key=lambda x: np.log(chances(*halves, x) + 1e-9).sum())
    return np.asarray(chances(sample, np.arange(len(actions)), best).clip(1 / len(actions)))


def _logistic_regression(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """`[D, K]`, of `inputs` `[N, D]` that begin with 1, and one-hot `targets` `[N, K]`."""
    penalties = np.full((inputs.shape[1], 1), penalty)
    penalties[0] = 0.01
    scale = (len(inputs) / targets.shape[1] + penalties) ** -0.5  # evens out the curvature

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scale * flat.reshape(len(scale), -1)
        log_chances = special.log_softmax(inputs @ weights, 1)
        gradient = inputs.T @ (np.exp(log_chances) - targets) + penalties * weights
        total = (penalties * weights**2).sum() / 2 - (targets * log_chances).sum()
        return total, (scale * gradient).ravel()

    start = np.zeros(inputs.shape[1] * targets.shape[1])
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return np.asarray(scale * found.x.reshape(len(scale), -1))
