"""What a policy is worth by a log, and the reasons to doubt it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_agents_lite.bandits import estimators
from tf_agents_lite.bandits.campaign import Campaign
from tf_agents_lite.bandits.linear import LinUCB
from tf_agents_lite.bandits.logs import Log
from tf_agents_lite.bandits.seen import Seen
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.columns import chunks
from tf_agents_lite.logs.labels import Labels, Name, column_key, in_order
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.overlap import Hashes, overlap, sketch_overlap
from tf_agents_lite.logs.table import Table

ESTIMATORS = ("ips", "snips", "doubly_robust")
_ENOUGH_ROWS, _ENOUGH_REWARDS = 100, 10  # effective ones

# Gives its probabilities `[n, A]` of the log's first A arms, in the rows of some indices `[n]`.
Policy = Callable[[Log, np.ndarray], np.ndarray]
UsersPolicy = Callable[..., Any]  # of a row or of a DataFrame; see `_answers`


def teach(campaign: Campaign, log: Log) -> None:
    if log.propensities is None and estimators.periods_of_drift(log) is not None:
        log = log._replace(propensities=estimators.estimated_propensities(log))
    campaign.contextual.learn(log.evidence())


def bandit_policy(campaign: Campaign) -> Policy:
    def policy(log: Log, rows: np.ndarray) -> np.ndarray:
        context = log.context[rows] if campaign.contexts.features else np.zeros((len(rows), 0))
        allowed = None if log.available is None else log.available[rows, : len(campaign.arms)]
        if allowed is not None and not allowed.any(1).all():
            raise InputError(
                "In some rows of the log, none of the policy's arms is available. Give it the "
                "others, through arm_features or add_arm, or leave those rows out."
            )
        return campaign.split(context, allowed, None)

    return policy


def unflattered(campaign: Campaign, log: Log, trained: Hashes | None) -> tuple[Log, Policy]:
    """Return rows, and a policy that was not trained on them.

    Training's rows are known by the bandit's sketches, and by the hashes that its run `trained` on.
    """

    def learn(part: Log) -> Policy:
        if not campaign.contexts.features:
            part = part._replace(context=part.context.select([]))
        teach(fresh := campaign.untaught(), part.take(part.actions < len(campaign.arms)))
        return bandit_policy(fresh)

    # The bandit may have kept only a sample of its rows, of which its run has every hash.
    policy, seen = bandit_policy(campaign), campaign.seen
    records = [seen] * (seen.rows > 0) + ([] if trained is None else [trained])
    for record in records if len(seen.sketches) >= seen.rows else records[::-1]:
        log, judged = held_out(log, policy, record, learn)
        if judged is not policy:
            return log, judged
    if isinstance(campaign.rule, LinUCB) and _has_totals(log, campaign.rule):
        return _cross_fitted(log, learn, "The policy was trained on this log's rows")
    return log, policy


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
        return _cross_fitted(log, learn, fact)
    if not found.is_exact or kept < total or rows - seen < 2:
        share = fact if found.is_exact else "The policy was trained on some of this log's rows"
        raise InputError(
            f"{share}, which would flatter it. Give only rows that it has not seen, such as later "
            "ones, or the whole log that it learned from. Judge a live batch before its update."
        )
    warning = f"{fact}. Those are left out."
    return log.take(~found.is_seen)._replace(warnings=[*log.warnings, warning]), policy


def _has_totals(log: Log, rule: LinUCB) -> bool:
    """Whether the log's arms have just the rule's pulls and rewards, as if it learned from it."""
    totals = np.column_stack([rule.pulls(), rule.rewards()])
    for weights in (log.counts, log.evidence().weights):
        own = [np.bincount(log.actions, weights * x, len(totals)) for x in (1, log.rewards)]
        if len(own[0]) == len(totals) and np.allclose(np.transpose(own), totals, rtol=1e-9):
            return True
    return False


def _cross_fitted(log: Log, learn: Callable[[Log], Policy], reason: str) -> tuple[Log, Policy]:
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
    model = estimators.cross_fitted_rewards(parts, folds)
    rewards, counts = parts.rewards, parts.counts
    weights, modelled = np.zeros(len(rewards)), np.zeros((2, len(rewards)))
    shares = np.zeros(len(log.arms))
    for rows in chunks(len(rewards), log.context.shape[1] + len(log.arms)):
        chances, means = policy(log, parts.rows[rows]), model(rows)
        chances = np.pad(chances, [(0, 0), (0, len(log.arms) - chances.shape[1])])
        logged = np.arange(len(chances)), parts.actions[rows]
        weights[rows] = chances[logged] / propensities[parts.rows[rows]]
        modelled[:, rows] = means[logged], np.vecdot(chances, means)
        shares += counts[rows] @ chances / counts.sum()
    # A mean of many pulls shows no more of their noise than one pull would.
    too_small = _too_small(weights, rewards, np.ones(len(counts)) if log.are_means else counts)
    doubts = too_small, _untried(log, shares, weights, counts)
    if log.are_means:  # two halves stand for its pulls, as far apart as the model's error suggests
        spread = abs(rewards - modelled[0]) * np.sqrt(counts - 1)
        rewards = np.append(rewards - spread, rewards + spread)
        weights, counts, modelled = (np.tile(x, 2) for x in (weights, counts / 2, modelled))
    estimates = estimators.estimates(weights, rewards, counts, modelled)
    return {
        "rows": log.table_rows,
        "pulls": round(counts.sum()),
        "logged_mean": log.mean_reward,
        "effective_sample_size": estimators.effective_sample_size(weights, counts),
        "mean_weight": float(np.average(weights, weights=counts)),
        "propensities": "estimated" if log.propensities is None else "logged",
        **{name: estimate._asdict() for name, estimate in estimates.items()},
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
    """Warn if the policy makes choices that the log never tried."""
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


def function_policy(function: UsersPolicy, log: Log, table: Table) -> tuple[Log, Policy]:
    """Ask the function about every row. The log gains any arms that only the function pulls."""
    entries = np.unique(log.rows, return_index=True)[1]  # one for each row
    contexts = _contexts(log, table, entries)
    allowed = np.ones((len(entries), len(log.arms)), bool)
    if log.available is not None:
        allowed = log.available[entries]
    answers = _answers(function, contexts, allowed, log.arms)

    log = log.with_arms([x.item() if isinstance(x, np.generic) else x for x in answers.columns])
    chances = np.zeros((len(entries), len(log.arms)))
    for index, (_, own) in zip(map(Labels(log.arms).find, answers), answers.items(), strict=True):
        chances[:, index] += own.to_numpy(float, na_value=0)
    if (chances < 0).any() or not np.allclose(chances.sum(1), 1, atol=1e-3):
        raise InputError("The function's probabilities must be at least 0, and add up to 1.")
    if log.available is not None:
        chances *= log.available[entries]
    if not (is_possible := chances.any(1)).all():
        raise InputError(
            f"In row {table.rows[log.rows[entries][is_possible.argmin()]]} of {table.name}, the "
            "function chose an arm that was not available. Give it a parameter `available`."
        )
    chances /= chances.sum(1, keepdims=True)
    order = log.rows[entries]
    return log, lambda log, rows: chances[order.searchsorted(log.rows[rows])]


def _contexts(log: Log, table: Table, entries: np.ndarray) -> pd.DataFrame:
    """What was known before each action. Text that stands for numbers is read as in training."""
    numbers = {
        column_key(column.name): values[entries]
        for column, values in zip(log.context.columns, log.context.values, strict=True)
        if column.categories is None
    }
    rows, cells = log.rows[entries], {}
    for name in log.known_before:
        if column_key(name) in numbers and table[name].dtype.kind == "O":
            cells[name] = numbers[column_key(name)]
        elif table.delimiter is None:
            cells[name] = table[name][rows]
        else:
            codes, values = table.categories(name)
            cells[name] = pd.array(values).take(codes[rows])
    return pd.DataFrame(cells, pd.RangeIndex(len(rows)))


def _answers(
    function: UsersPolicy, contexts: pd.DataFrame, allowed: np.ndarray, arms: list[Name]
) -> pd.DataFrame:
    """A row of probabilities for each context, in columns that are named after arms."""
    takes_available = "available" in inspect.signature(function).parameters
    if not takes_available and (at_once := _at_once(function, contexts, arms)) is not None:
        return at_once
    names, answers = np.array(arms, object), []
    for (_, row), flags in zip(contexts.astype(object).iterrows(), allowed, strict=True):
        answer = function(row, **({"available": names[flags].tolist()} if takes_available else {}))
        if isinstance(answer, Mapping | pd.Series):
            answers.append(dict(answer.items()))
        elif np.size(answer) == 1 and answer is not None:
            answers.append({np.asarray(answer).item(): 1.0})
        elif np.size(answer) == len(arms) and np.asarray(answer).dtype.kind in "biuf":
            answers.append(dict(zip(in_order(arms), np.ravel(answer), strict=True)))
        else:
            raise InputError(
                f"For a row of context, the function returned {answer!r:.80}. It must return one "
                f"of the arms, such as {listed(map(repr, arms[:3]))}, or a dict of their "
                "probabilities."
            )
    return pd.DataFrame(answers)


def _at_once(
    function: UsersPolicy, contexts: pd.DataFrame, arms: list[Name]
) -> pd.DataFrame | None:
    """As `_answers`, from one call. None if the function is not one of whole DataFrames."""
    try:
        answer = function(contexts.copy())
        shape = np.shape(answer)
    except Exception:  # if it is no function of a row either, that call reports the error
        return None
    if isinstance(answer, pd.Series | pd.DataFrame) and len(answer) == len(contexts):
        labels = answer.index.get_level_values(-1)  # `groupby` puts its keys before them
        if labels.is_unique and labels.isin(contexts.index).all():
            answer = answer.iloc[labels.argsort()]
    if shape == (len(contexts),) and not pd.isna(np.asarray(answer)).any():
        return pd.get_dummies(np.asarray(answer))
    if shape == (len(contexts), len(arms)) and not isinstance(answer, pd.DataFrame):
        answer = pd.DataFrame(answer, columns=in_order(arms))
    is_table = isinstance(answer, pd.DataFrame) and len(answer) == len(contexts)
    return answer if is_table and np.allclose(answer.sum(axis=1), 1, atol=1e-3) else None
