"""Signs that a log's columns are not what a bandit would take them for."""

import re
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.columns import Column, Features
from tf_agents_lite.logs.guessing import FEW_ROWS
from tf_agents_lite.logs.labels import Name, column_key, label
from tf_agents_lite.logs.table import Table

_SAMPLE_ROWS = 100_000  # in which a column that gives the reward away is looked for


def refuse_episodes(table: Table, explained: Sequence[str]) -> None:
    """Refuse a log of control, unless the columns that show it to be one are `explained`."""

    def matching(pattern: str) -> list[str]:
        keys = {column_key(name): name for name in table.names}
        return [x for key, x in keys.items() if re.fullmatch(pattern, key) and key not in explained]

    found = [
        x
        for x in matching("(is )?(terminated|truncated|terminal|done)")
        if 0 in table.numerals(x)[0]
    ]
    for name in matching("(episode|trajectory|traj|rollout|ep) ?(id|index|idx|number)?"):
        codes, episodes = table.categories(name)
        is_in_order = np.count_nonzero(np.diff(codes)) < len(episodes)
        if len(episodes) < len(codes) and (is_in_order or matching("t|(time ?)?step")):
            found.insert(0, name)
    if found:
        raise InputError(
            f"By its column {found[0]}, {table.name} holds episodes, in which an action changes "
            "later rewards. A bandit would miss that. If each row does stand alone, give the "
            f'column a type, as in column_types="{{{found[0]}: ignore}}".'
        )


def columns_of_the_arm(
    context: Features, actions: np.ndarray, propensities: np.ndarray | None
) -> list[str]:
    """The columns that describe the arm that was pulled, such as its price.

    Under weights of one over the propensity, the action tells nothing of a true context, however
    much the old policy went by it. Without those, the action must tell nearly all.
    """
    weights = np.ones(len(actions)) if propensities is None else 1 / propensities
    is_random = np.median(weights) > 1
    rows, arms = weights.sum() ** 2 / (weights**2).sum(), len(np.unique(actions))
    if rows < max(12, 2 * arms):
        return []
    found = []
    for column, values in zip(context.columns, context.values, strict=True):
        within, total = (_scatter(column, values, x, weights) for x in (actions, 0 * actions))
        if total and within / (rows - arms) < (0.2 if is_random else 0.02) * total / (rows - 1):
            found.append(column.name)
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


def alike(name: str, values: Sequence[Name]) -> list[str]:
    """A warning, if two of a column's values differ only in letter case or spaces."""
    first: dict[str, Name] = {}
    for value in values:
        if (other := first.setdefault("".join(label(value).casefold().split()), value)) != value:
            return [f"{name} has both {other!r} and {value!r}, which count as different."]
    return []
