"""What a `Bandit` is worth by a log, and the reasons to doubt it."""

from typing import Any

import numpy as np

from tf_agents_lite.bandits import estimators
from tf_agents_lite.bandits.logs import Log
from tf_agents_lite.errors import listed

ESTIMATORS = ("ips", "snips", "doubly_robust")
_ENOUGH_ROWS, _ENOUGH_REWARDS = 100, 10  # effective ones


def estimate_value(log: Log, policy: np.ndarray, trained_on: np.ndarray) -> dict[str, Any]:
    """Return the estimates and the warnings.

    Args:
        log: the rows to judge by.
        policy: `[N, A]`, its probabilities in those rows, of the first A of the log's arms.
        trained_on: the `row_hashes` of the log that it learned from.
    """
    policy = np.pad(policy, [(0, 0), (0, len(log.arms) - policy.shape[1])])
    logged, rewards = (np.arange(len(policy)), log.actions), log.rewards
    propensities, warnings = log.propensities, list(log.warnings)
    if propensities is None:
        propensities = estimators.estimated_propensities(log.context, log.actions)
        warnings.append(
            "The log has no propensity column, so the propensities were estimated from its "
            "context. If anything else steered the actions, the estimates are biased."
        )
    weights = policy[logged] / propensities
    predicted = estimators.cross_fitted_rewards(log.context, log.actions, rewards, len(log.arms))
    estimates = (
        estimators.ips(weights, rewards),
        estimators.snips(weights, rewards),
        estimators.doubly_robust(weights, rewards, predicted[logged], np.vecdot(policy, predicted)),
    )
    doubts = (
        _too_small(weights, rewards),
        _untried(log, policy, weights),
        _reused(log, trained_on),
    )
    return {
        "rows": len(rewards),
        "logged_mean": float(rewards.mean()),
        "effective_sample_size": estimators.effective_sample_size(weights),
        "mean_weight": float(weights.mean()),
        "propensities": "estimated" if log.propensities is None else "logged",
        **{name: estimate._asdict() for name, estimate in zip(ESTIMATORS, estimates, strict=True)},
        "warnings": warnings + [doubt for doubt in doubts if doubt],
    }


def _too_small(weights: np.ndarray, rewards: np.ndarray) -> str | None:
    rows = estimators.effective_sample_size(weights)
    # Where rewards are rare, the few rows that have one decide the estimate.
    unusual = estimators.effective_sample_size(weights * (rewards != np.median(rewards)))
    if rows >= _ENOUGH_ROWS and unusual >= _ENOUGH_REWARDS:
        return None
    return (
        f"The effective sample is too small to tell: {rows:,.0f} rows, {unusual:,.0f} of them with "
        f"other than the usual reward, where {_ENOUGH_ROWS} and {_ENOUGH_REWARDS} are needed. "
        "The intervals may be too narrow. Use a longer log, or one that explores more."
    )


def _untried(log: Log, policy: np.ndarray, weights: np.ndarray) -> str | None:
    """The weights' expectation is the share of the policy's choices that the log could make."""
    shares = policy.mean(0) * (np.bincount(log.actions, minlength=len(log.arms)) == 0)
    if shares.sum() > 0.01:
        arms = [repr(log.arms[arm]) for arm in np.argsort(-shares)[:3] if shares[arm] > 0]
        return (
            f"The log never tried what the policy would do in {shares.sum():.0%} of its choices, "
            f"such as {listed(arms)}. No estimate can tell what those are worth."
        )
    mean, margin = weights.mean(), 0.05 + 3 * weights.std() / np.sqrt(len(weights))
    if mean < 1 - margin:
        return (
            f"The log never tried what the policy would do in about {1 - mean:.0%} of its choices, "
            "or its propensities are too high. No estimate can tell what those are worth."
        )
    if mean > 1 + margin:
        return (
            f"The importance weights average {mean:.2f} and should average 1. The propensities are "
            "too low, or rows were filtered by their action."
        )
    return None


def _reused(log: Log, trained_on: np.ndarray) -> str | None:
    if not len(trained_on):
        return None
    hashes = log.row_hashes()
    shared = np.isin(hashes, trained_on).mean()
    # A fresh row repeats one of training's about as often as those repeat each other.
    by_chance = 1 - (np.unique(trained_on, return_counts=True)[1] == 1).sum() / len(trained_on)
    margin = 0.05 + 4 * np.sqrt(by_chance * (1 - by_chance) / min(len(hashes), len(trained_on)))
    if shared < by_chance + margin and not np.array_equal(hashes, trained_on):
        return None
    return (
        f"The policy was trained on {shared:.0%} of this log's rows, so the estimates flatter it. "
        "Use rows that it has not seen, such as later ones."
    )
