"""Off-policy evaluation: what a policy would have earned on the rows of another's log.

Below, `w` is a row's importance weight: the policy's probability of the logged action, over the
propensity with which it was logged.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tf_agents_lite.bandits.regression import moments_of, regression_of

_FOLDS = 5
_PROPENSITY_ROWS = 50_000  # the most that a model of the propensities is fitted to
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


def cross_fitted_rewards(
    context: np.ndarray, actions: np.ndarray, rewards: np.ndarray, arms: int
) -> np.ndarray:
    """Every arm's predicted reward `[N, arms]`, by regressions that never saw the row."""
    rows = np.column_stack([context, rewards])
    rows -= rows[0].copy()
    folds = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
    predicted = np.zeros((len(rows), arms))
    for fold in range(_FOLDS):
        held = folds == fold
        posterior = regression_of(moments_of(rows[~held], actions[~held], arms))
        predicted[held] = rewards[0] + posterior.mean(rows[held, :-1])
    return predicted


def estimated_propensities(context: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The chance `[N]` of each logged action, by multinomial logistic regression. Its penalty is
    chosen on held-out rows."""
    inputs = (context - context.mean(0)) / np.where(np.ptp(context, 0) > 0, context.std(0), np.inf)
    inputs = np.insert(inputs, 0, 1.0, axis=1)
    actions = np.unique(actions, return_inverse=True)[1]
    sample = np.random.default_rng(0).permutation(len(actions))[:_PROPENSITY_ROWS]

    def chances(fitted: np.ndarray, rows: np.ndarray | slice, penalty: float) -> np.ndarray:
        targets = np.eye(actions.max() + 1)[actions[fitted]]
        logits = inputs[rows] @ _logistic_regression(inputs[fitted], targets, penalty)
        return np.asarray(special.softmax(logits, 1)[np.arange(len(logits)), actions[rows]])

    halves = sample[::2], sample[1::2]
    best = max(_PROPENSITY_PENALTIES, key=lambda x: np.log(chances(*halves, x) + 1e-9).sum())
    return np.asarray(chances(sample, slice(None), best).clip(1 / len(actions)))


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
