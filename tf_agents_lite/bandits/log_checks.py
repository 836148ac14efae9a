"""Signs that a log's columns are not what a bandit would take them for."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.columns import Column, Features
from tf_agents_lite.logs.guessing import FEW_ROWS, is_time
from tf_agents_lite.logs.labels import column_key
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table

_SAMPLE_ROWS = 100_000  # in which a column that gives the reward away is looked for
_STEP_ROWS = 2000  # in which episodes are looked for
_NO_STEPS = r"\b(position|pos|rank|slot|minute|hour|day|weekday|week|month|quarter)\b"


def refuse_episodes(table: Table, explained: Sequence[str]) -> None:
    """Refuse a log of control, unless the columns that show it to be one are `explained`."""

    def matching(pattern: str) -> list[str]:
        keys = {column_key(name): name for name in table.names}
        return [x for key, x in keys.items() if re.fullmatch(pattern, key) and key not in explained]

    endings = matching("(is )?(terminated|truncated|terminal|done)")
    found = [name for name in endings if 0 in table.numerals(name).by_point]
    for name in matching("(episode|trajectory|traj|rollout|ep) ?(id|index|idx|number)?"):
        codes, episodes = table.categories(name)
        is_in_order = np.count_nonzero(np.diff(codes)) < len(episodes)
        if len(episodes) < len(codes) and (is_in_order or matching("t|(time ?)?step")):
            found.insert(0, name)
    if found := found or _steps(table, explained):
        raise InputError(
            f"By its column {found[0]}, {table.name} holds episodes, in which an action changes "
            "later rewards. A bandit would miss that: use --algo=iql. If each row does stand "
            f'alone, give the column a type, as in column_types="{{{found[0]}: ignore}}".'
        )


def _steps(table: Table, explained: Sequence[str]) -> list[str]:
    """Whatever their names: a column that counts the steps of another's groups or up to another's
    flags, or one that holds what another will in the next row."""
    if len(table.rows) < FEW_ROWS:
        return []
    names = [name for name in table.names if column_key(name) not in explained]
    first = Table([(name, table[name][:_STEP_ROWS]) for name in names] or [("", [])], table.name)
    numbers = {name: first.numerals(name).by_point for name in names}
    varied = {k: x for k, x in numbers.items() if np.isfinite(x).all() and np.ptp(x) > 0}
    others = [name for name in names if not re.search(_NO_STEPS, column_key(name))]
    counters = [name for name in others if name in varied and _could_count(varied[name])]
    for name, other in itertools.product(counters, others):
        own = varied[name]
        is_last, goes_on = own[1:] == own[0], np.diff(own) == 1
        if np.array_equal(numbers[other][:-1], is_last) and (is_last | goes_on).all():
            return [name]
        groups = pd.Series(pd.factorize(pd.Series(first[other]).map(str))[0])
        if (groups.groupby(groups).cumcount() == own - own[0]).all() and not is_time(first, other):
            return [name]
    changing = {k: x for k, x in varied.items() if np.mean(x[1:] != x[:-1]) > 0.5}
    states = {k: x for k, x in changing.items() if len(np.unique(np.diff(x))) > 2}  # no clocks
    for name, own in states.items():
        if any(np.mean(own[:-1] == other[1:]) > 0.8 for other in states.values()):
            return [name]
    return []


def _could_count(numbers: np.ndarray) -> bool:
    """Whether they start more than once from 0 or 1, and never skip a value."""
    highest = np.maximum.accumulate(numbers)
    restarts = numbers[0] in (0, 1) and np.sum(numbers == numbers[0]) > 1
    return bool(restarts and highest[-1] >= 3 and np.isin(np.diff(highest), (0, 1)).all())


def drop_totals(table: Table, action: str, reward: str) -> list[str]:
    """Drop a spreadsheet's rows of sums and means, and return a warning of them. Each has an action
    of its own, and for a reward the sum or the mean of all the pulls, or the sum of those above."""
    codes, values = table.categories(action)
    rewards, is_lone = table.numbers(reward), np.bincount(codes)[codes] == 1
    if np.sum(~is_lone) < 20:  # in so short a log, a sum may be chance
        is_named = [bool(re.search(r"(?i)\b(total|sum)\b", str(x))) for x in values]
        is_lone &= np.array(is_named)[codes]
    if is_lone.all() or not is_lone.any():
        return []
    pulls, sums = rewards[~is_lone], np.cumsum(np.where(is_lone, 0, rewards))[is_lone]
    figures = np.broadcast_arrays(pulls.sum(), pulls.mean(), np.diff(sums, prepend=0))
    is_total = np.zeros(len(codes), bool)
    is_total[is_lone] = np.isclose(rewards[is_lone], figures, rtol=1e-6).any(0)
    is_total &= ~np.isin(rewards, pulls)
    rows = table.rows[is_total]
    table.keep(~is_total)
    return [f"Row {row} sums up the others. It is left out." for row in rows[:3]]


def columns_of_the_arm(
    context: Features, actions: np.ndarray, propensities: np.ndarray | None
) -> dict[str, bool]:
    """The columns that describe the arm that was pulled, such as its price, and whether it is sure.

    Under weights of one over the propensity, the action tells nothing of a true context, however
    much the old policy went by it. Without those, the action must tell nearly all,
    and unless it tells all, the column may as well be what the old policy went by.
    """
    weights = np.ones(len(actions)) if propensities is None else 1 / propensities
    is_random = np.median(weights) > 1
    rows, arms = weights.sum() ** 2 / (weights**2).sum(), len(np.unique(actions))
    if rows < max(12, 2 * arms):
        return {}
    found = {}
    for column, values in zip(context.columns, context.values, strict=True):
        within, total = (_scatter(column, values, x, weights) for x in (actions, 0 * actions))
        if total and within / (rows - arms) < (0.2 if is_random else 0.02) * total / (rows - 1):
            found[column.name] = bool(is_random or not within)
    return found


def _scatter(column: Column, values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of squares of a column's features about the means of their `groups`."""
    if column.categories is None:
        values = np.nan_to_num(values - (column.mean or 0))
        sums, squares = np.bincount(groups, weights * values)[:, None], weights @ values**2
    else:
        sums, squares = np.zeros((groups.max() + 1, column.width + 1)), weights.sum()
        np.add.at(sums, (groups, values.astype(int)), weights)
    scatter = squares - ((sums**2).sum(1) / np.bincount(groups, weights).clip(1e-9)).sum()
    return float(scatter) if scatter > 1e-9 * squares else 0.0


def doubts(context: Features, rewards: np.ndarray) -> list[str]:
    """Warnings of columns that should perhaps not be features."""
    warnings = []
    for column, values in zip(context.columns, context.values[:, :_SAMPLE_ROWS], strict=True):
        if _gives_away(column, values, rewards[:_SAMPLE_ROWS]):
            warnings.append(
                f"{column.name} gives the reward away. If it is known only after the action, leave "
                "it out by naming the others in feature_columns."
            )
        elif re.search(r"propensit|pscore|prob(ability)?\b", column_key(column.name)):
            warnings.append(f"{column.name} is read as a feature. Is it the propensity_column?")
    return warnings


def _gives_away(column: Column, values: np.ndarray, rewards: np.ndarray) -> bool:
    """Whether the column alone explains 95% of the rewards' variance."""
    groups = values
    if column.categories is None:
        edges = np.nanquantile(values, np.linspace(0, 1, 201))
        step = max(1, 2000 // len(values))  # a group needs several rows
        groups = np.searchsorted(edges[::step], values)
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.bincount(groups)
    if len(rewards) < max(FEW_ROWS, 2 * len(counts)):
        return False
    residuals = rewards - (np.bincount(groups, rewards) / counts)[groups]
    return bool((residuals**2).sum() / (len(rewards) - len(counts)) < 0.05 * rewards.var())
