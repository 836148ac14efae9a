"""What a policy is worth by a log, and the reasons to doubt it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf_agents_lite.bandits import estimators
from tf_agents_lite.bandits.logs import Log
from tf_agents_lite.bandits.seen import Seen
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.columns import chunks
from tf_agents_lite.logs.overlap import Hashes, overlap, sketch_overlap

ESTIMATORS = ("ips", "snips", "doubly_robust")
_ENOUGH_ROWS, _ENOUGH_REWARDS = 100, 10  # effective ones

# Gives its probabilities `[n, A]` of the log's first A arms, in the rows of some indices `[n]`.
Policy = Callable[[Log, np.ndarray], np.ndarray]


def held_out(
    log: Log, policy: Policy, trained: Hashes | Seen, learn: Callable[[Log], Policy]
) -> tuple[Log, Policy]:
    """The rows to judge by and the policy to judge, such that it was trained on none of them.

    Args:
        log: the one that was given.
        policy: the one that was given.
        trained: what was kept of the rows that it learned from.
        learn: trains a policy in the same way on another log.
    """
    if isinstance(trained, Seen):
        found, total = sketch_overlap(log.sketches(), trained.sketches), trained.rows
        kept = min(len(trained.sketches), total)
    else:
        found = overlap(log.hashes(), trained, log.rewards)
        kept = total = len(trained.rows)
    if found is None:
        return log, policy
    rows = len(log.rewards)
    seen = min(found.is_seen.sum() * total / kept, rows)
    fact = f"The policy was trained on {seen / rows:.0%} of this log's rows"
    if seen > 0.8 * max(rows, total):
        return cross_fitted(log, learn, fact)
    if not found.is_exact or kept < total or rows - seen < 2:
        share = fact if found.is_exact else "The policy was trained on some of this log's rows"
        raise InputError(
            f"{share}, which would flatter it. Give only rows that it has not seen, such as later "
            "ones, or the whole log that it learned from. Judge a live batch before its update."
        )
    warning = f"{fact}. Those are left out."
    return log.take(~found.is_seen)._replace(warnings=[*log.warnings, warning]), policy


def has_totals(log: Log, totals: np.ndarray) -> bool:
    """Whether the log's arms have just these `totals` `[arms, 2]` of pulls and rewards, as those of
    a live bandit do if it has learned from that log."""
    for weights in (log.counts, log.evidence().weights):
        own = [np.bincount(log.actions, weights * x, len(totals)) for x in (1, log.rewards)]
        if len(own[0]) == len(totals) and np.allclose(np.transpose(own), totals, rtol=1e-9):
            return True
    return False


def cross_fitted(log: Log, learn: Callable[[Log], Policy], reason: str) -> tuple[Log, Policy]:
    """As `held_out`, for the very log that the policy learned from."""
    log, folds = estimators.in_folds(log)
    policies = [learn(log.take(folds != fold)) for fold in range(estimators.FOLDS)]

    def policy(log: Log, rows: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(rows), len(log.arms)))
        for fold in np.unique(folds[rows]):
            own = policies[fold](log, rows[folds[rows] == fold])
            chances[folds[rows] == fold, : own.shape[1]] = own
        return chances

    warning = f"{reason}. So each fifth of them judges a policy trained alike on the other four."
    return log._replace(warnings=[*log.warnings, warning]), policy


def estimate_value(log: Log, policy: Policy) -> dict[str, Any]:
    """Return the estimates and the warnings."""
    propensities, warnings = log.propensities, list(log.warnings)
    if propensities is None:
        propensities = estimators.estimated_propensities(log)
        warnings.append(
            "The log has no propensity column, so the propensities were estimated from its "
            "context and the order of its rows. If anything else steered the actions, the "
            "estimates are biased."
        )
    # The parts' `rows` lead back to the entries, by which the policy and the propensities go.
    parts, folds = estimators.in_folds(log._replace(rows=np.arange(len(log.rows))))
    model, rewards, counts = (
        estimators.cross_fitted_rewards(parts, folds),
        parts.rewards,
        parts.counts,
    )
    weights, predicted, expected = np.zeros((3, len(rewards)))
    shares = np.zeros(len(log.arms))
    for rows in chunks(len(rewards), log.context.shape[1] + len(log.arms)):
        chances, means = policy(log, parts.rows[rows]), model(rows)
        chances = np.pad(chances, [(0, 0), (0, len(log.arms) - chances.shape[1])])
        logged = np.arange(len(chances)), parts.actions[rows]
        weights[rows] = chances[logged] / propensities[parts.rows[rows]]
        predicted[rows], expected[rows] = means[logged], np.vecdot(chances, means)
        shares += counts[rows] @ chances / counts.sum()
    # A mean of many pulls shows no more of their noise than one pull would.
    too_small = _too_small(weights, rewards, np.ones(len(counts)) if log.are_means else counts)
    doubts = too_small, _untried(log, shares, weights, counts)
    if log.are_means:  # two halves stand for its pulls, as far apart as the model's error suggests
        spread = abs(rewards - predicted) * np.sqrt(counts - 1)
        rewards = np.append(rewards - spread, rewards + spread)
        weights, counts, predicted, expected = np.tile(
            [weights, counts / 2, predicted, expected], 2
        )
    estimates = (
        estimators.ips(weights, rewards, counts),
        estimators.snips(weights, rewards, counts),
        estimators.doubly_robust(weights, rewards, counts, predicted, expected),
    )
    return {
        "rows": log.table_rows,
        "pulls": round(counts.sum()),
        "logged_mean": log.mean_reward,
        "effective_sample_size": estimators.effective_sample_size(weights, counts),
        "mean_weight": float(np.average(weights, weights=counts)),
        "propensities": "estimated" if log.propensities is None else "logged",
        **{name: estimate._asdict() for name, estimate in zip(ESTIMATORS, estimates, strict=True)},
        "warnings": warnings + [doubt for doubt in doubts if doubt],
    }


def _too_small(weights: np.ndarray, rewards: np.ndarray, counts: np.ndarray) -> str | None:
    rows = estimators.effective_sample_size(weights, counts)
    # Where rewards are rare, the few rows that have one decide the estimate.
    usual = np.quantile(rewards, 0.5, weights=counts, method="inverted_cdf")
    unusual = estimators.effective_sample_size(weights * (rewards != usual), counts)
    if rows >= _ENOUGH_ROWS and unusual >= _ENOUGH_REWARDS:
        return None
    return (
        f"The effective sample is too small to tell: {rows:,.0f} rows, {unusual:,.0f} of them with "
        f"other than the usual reward, where {_ENOUGH_ROWS} and {_ENOUGH_REWARDS} are needed. "
        "The intervals may be too narrow. Use a longer log, or one that explores more."
    )


def _untried(log: Log, shares: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> str | None:
    """The weights' expectation is the share of the policy's choices that the log could make."""
    shares = shares * (np.bincount(log.actions, minlength=len(log.arms)) == 0)
    if shares.sum() > 0.01:
        arms = [repr(log.arms[arm]) for arm in np.argsort(-shares)[:3] if shares[arm] > 0]
        return (
            f"The log never tried what the policy would do in {shares.sum():.0%} of its choices, "
            f"such as {listed(arms)}. No estimate can tell what those are worth."
        )
    mean = np.average(weights, weights=counts)
    margin = 0.05 + 3 * np.sqrt(counts @ (weights - mean) ** 2) / counts.sum()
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
