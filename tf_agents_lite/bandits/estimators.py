"""Off-policy evaluation: what a policy would have earned on the rows of another's log.

Below, `w` is a row's importance weight: the policy's probability of the logged action, over the
propensity with which it was logged. A row stands for `counts` equal pulls.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tf_agents_lite.bandits.linear import LinUCB
from tf_agents_lite.bandits.logs import Log
from tf_agents_lite.logs.columns import Column, Features, chunks

FOLDS = 5
_PROPENSITY_ROWS, _PROPENSITY_CELLS = 50_000, 10**7  # the most that their model is fitted to
_MAX_PERIODS, _PULLS_A_PERIOD = 40, 20  # of each arm
_PROPENSITY_PENALTIES = (1e4, 300.0, 10.0, 0.3)


class Estimate(NamedTuple):
    """A mean reward, and its 95% interval."""

    value: float | None
    low: float | None
    high: float | None


def mean_of(terms: np.ndarray, counts: np.ndarray) -> Estimate:
    """The mean of independent `terms` `[N]`, with Student's interval corrected for their skew by
    the cubic of Hall (1992). Without that, a few large weights on rare rewards make it too low."""
    count = counts.sum()
    value = float(counts @ terms / count)
    std = np.sqrt(counts @ (terms - value) ** 2 / (count - 1))
    quantiles = special.stdtrit(count - 1, [0.975, 0.025])
    bend = counts @ ((terms - value) / (std or 1)) ** 3 / (3 * count**1.5)
    if abs(bend) > 1e-6:
        quantiles = (np.cbrt(1 + 3 * bend * (quantiles - bend / 2)) - 1) / bend
    return Estimate(value, *(value - quantiles * std / np.sqrt(count)).tolist())


def estimates(
    weights: np.ndarray, rewards: np.ndarray, counts: np.ndarray, model: np.ndarray
) -> dict[str, Estimate]:
    """Inverse propensity scoring, its self-normalised form, and doubly robust (Dudík et al. 2011).

    The `model` `[2, N]` holds the rewards that are predicted for the logged actions, and those
    that are expected under the policy. The other arguments are `[N]`.
    """
    (predicted, expected), snips = model, Estimate(None, None, None)
    if weights.any():  # its interval is by the delta method
        value = np.average(rewards, weights=counts * weights)
        mean_weight = np.average(weights, weights=counts)
        snips = mean_of(value + weights * (rewards - value) / mean_weight, counts)
    robust = mean_of(expected + weights * (rewards - predicted), counts)
    return {"ips": mean_of(weights * rewards, counts), "snips": snips, "doubly_robust": robust}


def effective_sample_size(weights: np.ndarray, counts: np.ndarray) -> float:
    """`sum(w)² / sum(w²)`: the number of unweighted pulls that would tell as much."""
    return float((counts @ weights) ** 2 / (counts @ weights**2)) if weights.any() else 0.0


def in_folds(log: Log) -> tuple[Log, np.ndarray]:
    """The log, and the fold `[N]` in which each entry is held out. The pulls of a group are spread
    over the folds, if their rewards are known."""
    random = np.random.default_rng(0)
    if log.are_means or (log.counts == 1).all():
        return log, random.permutation(len(log.counts)) % FOLDS
    counts = random.multinomial(log.counts.astype(int), np.full(FOLDS, 1 / FOLDS))
    rows, folds = counts.nonzero()
    return log.take(rows)._replace(counts=counts[rows, folds].astype(float)), folds


def cross_fitted_rewards(log: Log, folds: np.ndarray) -> Callable[[slice], np.ndarray]:
    """Gives every arm's predicted reward `[n, arms]` in some rows, by regressions that never saw
    the row."""
    rows, models = log._replace(propensities=None).evidence(), []
    for fold in range(FOLDS):
        rule = LinUCB(len(log.arms), log.context.shape[1])
        rule.learn(rows.take(np.flatnonzero(folds != fold)))
        models.append(rule.reward_model())

    def predicted(part: slice) -> np.ndarray:
        context = log.context[part]
        found = np.zeros((len(context), len(log.arms)))
        for fold, model in enumerate(models):
            own = folds[part] == fold
            found[own] = (context[own] - model["origin"]) @ model["kernel"] + model["bias"]
        return found

    return predicted


def periods_of_drift(log: Log) -> np.ndarray | None:
    """Each entry's period `[N]`, if the arms' shares change along the log by a chi-squared test."""
    actions = np.unique(log.actions, return_inverse=True)[1]
    arms = actions.max() + 1
    count = min(_MAX_PERIODS, len(actions) // (_PULLS_A_PERIOD * arms))
    if min(count, arms) < 2 or _is_sorted(actions) or _is_sorted(log.rewards):
        return None
    periods = np.arange(len(actions)) * count // len(actions)
    found = np.bincount(periods * arms + actions, log.counts, count * arms).reshape(count, arms)
    expected = np.outer(found.sum(1), found.sum(0)) / found.sum()
    statistic = ((found - expected) ** 2 / expected).sum()
    return periods if special.chdtrc((count - 1) * (arms - 1), statistic) < 1e-3 else None


def _is_sorted(values: np.ndarray) -> bool:
    """Also within groups. The order of the rows then tells nothing of time."""
    steps = np.diff([values, np.random.default_rng(0).permutation(values)])
    turns, by_chance = np.minimum((steps > 0).sum(1), (steps < 0).sum(1))
    return bool(turns < by_chance / 10)


def estimated_propensities(log: Log) -> np.ndarray:
    """The chance `[N]` of each logged action, by multinomial logistic regression on the context and
    the period, among the arms that were available. Its penalty is chosen on held-out rows."""
    context, (pulled, actions) = log.context, np.unique(log.actions, return_inverse=True)
    if (periods := periods_of_drift(log)) is not None:
        period = Column("period", list(range(periods[-1] + 1)))
        context = Features([*context.columns, period], np.vstack([context.values, periods]))
    width = context.shape[1] + len(pulled)
    size = min(_PROPENSITY_ROWS, _PROPENSITY_CELLS // width)
    sample = np.random.default_rng(0).permutation(len(actions))[:size]
    known = context[sample]
    mean, std = known.mean(0), np.where(np.ptp(known, 0) > 0, known.std(0), np.inf)

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.insert((context[rows] - mean) / std, 0, 1.0, axis=1)

    def offsets(rows: np.ndarray) -> np.ndarray | float:
        return 0.0 if log.available is None else np.where(log.available[rows][:, pulled], 0, -1e4)

    def chances(fitted: np.ndarray, rows: np.ndarray, penalty: float) -> np.ndarray:
        targets = np.eye(len(pulled))[actions[fitted]] * log.counts[fitted, None]
        weights, found = _logistic_regression(inputs(fitted), offsets(fitted), targets, penalty), []
        for own in (rows[part] for part in chunks(len(rows), width)):
            every = special.softmax(inputs(own) @ weights + offsets(own), 1)
            found.append(every[np.arange(len(own)), actions[own]])
        return np.concatenate(found)

    def likelihood(penalty: float) -> float:
        held_out = chances(sample[::2], sample[1::2], penalty)
        return float(log.counts[sample[1::2]] @ np.log(held_out + 1e-9))

    best = max(_PROPENSITY_PENALTIES, key=likelihood)
    return np.asarray(chances(sample, np.arange(len(actions)), best).clip(1 / log.counts.sum()))


def _logistic_regression(
    inputs: np.ndarray, offsets: np.ndarray | float, targets: np.ndarray, penalty: float
) -> np.ndarray:
    """`[D, K]`, of `inputs` `[N, D]` that begin with 1, `offsets` `[N, K]` to the logits, and how
    often each class was seen, the `targets` `[N, K]`."""
    counts = targets.sum(1, keepdims=True)
    penalties = np.full((inputs.shape[1], 1), penalty)
    penalties[0] = 0.01
    scale = (counts.sum() / targets.shape[1] + penalties) ** -0.5  # evens out the curvature

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scale * flat.reshape(len(scale), -1)
        log_chances = special.log_softmax(inputs @ weights + offsets, 1)
        gradient = inputs.T @ (counts * np.exp(log_chances) - targets) + penalties * weights
        total = (penalties * weights**2).sum() / 2 - (targets * log_chances).sum()
        return total, (scale * gradient).ravel()

    start = np.zeros(inputs.shape[1] * targets.shape[1])
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return np.asarray(scale * found.x.reshape(len(scale), -1))
