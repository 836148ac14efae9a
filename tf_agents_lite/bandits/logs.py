"""A bandit's log: in each row a context, the arm that was pulled, its chance and the reward."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits import log_checks
from tf_agents_lite.bandits.regression import MAX_FEATURES, check_size
from tf_agents_lite.bandits.rule import MAX_ARMS, Evidence, are_clicks, groups_of
from tf_agents_lite.bandits.seen import sketches_of
from tf_agents_lite.errors import InputError, counted
from tf_agents_lite.logs.columns import MAX_MAGNITUDE, Column, Features, change_of, chunks, encode
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.guessing import columns_of, declared_types
from tf_agents_lite.logs.labels import Labels, Name, alike, column_key, joined
from tf_agents_lite.logs.numerals import pyarrow
from tf_agents_lite.logs.overlap import Hashes, hashes_of
from tf_agents_lite.logs.table import Table

_COUNTS = "(num |n |total )?(impressions|pulls|trials)"
_PERHAPS_COUNTS = "n|count|views|sends|sent|shown|visitors|users"
_SAMPLE_ROWS = 200  # in which a column of available arms is recognised


class Names(NamedTuple):
    """Of a log's columns."""

    action: str = "action"
    reward: str = "reward"
    propensity: str | None = None
    features: Sequence[str] = ()  # by default, all the others
    counts: str | None = None
    available: str | None = None
    types: Mapping[str, str] = {}  # the setting `column_types`


class Log(NamedTuple):
    """Each of its N entries is a pull, or in a log of totals a group of pulls."""

    arms: list[Name]
    context: Features  # [N, D]
    actions: np.ndarray  # [N], indices of `arms`
    rewards: np.ndarray  # [N], of one pull
    propensities: np.ndarray | None  # [N]
    counts: np.ndarray  # [N], of pulls
    are_means: bool  # the rewards, so that those of single pulls are not known
    available: np.ndarray | None  # [N, arms]
    rows: np.ndarray  # [N], the indices of the table's rows that they came from
    known_before: list[str]  # the table's columns that a policy could have read
    readings: dict[str, str]  # how each column was read
    warnings: list[str]
    available_column: str | None = None
    reward_unit: str = ""

    @property
    def table_rows(self) -> int:
        return len(np.unique(self.rows))

    @property
    def mean_reward(self) -> float:
        return float(np.average(self.rewards, weights=self.counts))

    def take(self, rows: np.ndarray) -> "Log":
        arrays = {k: x[rows] for k, x in self._asdict().items() if isinstance(x, np.ndarray)}
        return self._replace(context=self.context.take(rows), **arrays)

    def with_arms(self, names: Sequence[Name]) -> "Log":
        """With those of the names that are new, as arms that it never pulled."""
        arms, available = joined(self.arms, names), self.available
        if available is not None:
            available = np.pad(available, [(0, 0), (0, len(arms) - len(self.arms))])
        return self._replace(arms=arms, available=available)

    def evidence(self) -> Evidence:
        """Each pull is weighted by one over its propensity, so that every arm is judged on the same
        mix of contexts, whenever and for whom the logging policy favoured it.

        The largest are truncated (Ionides 2008). Each arm's add up to its effective sample size.
        """
        weights = np.ones(len(self.actions))
        if self.propensities is not None:

            def arm_sum(values: np.ndarray) -> np.ndarray:
                return np.bincount(self.actions, self.counts * values)[self.actions]

            pulls, weights = arm_sum(weights), 1 / self.propensities
            weights = np.minimum(weights, arm_sum(weights) / np.sqrt(pulls))
            weights *= arm_sum(weights) / arm_sum(weights**2)
        averaged = self.are_means * weights * (self.counts - 1)
        return Evidence(self.context, self.actions, self.rewards, weights * self.counts, averaged)

    def sketches(self) -> np.ndarray:
        return sketches_of(self.context, self.actions, self.rewards, self.counts)

    def hashes(self) -> Hashes:
        """What it takes to recognise these rows again, in any order or format."""
        found, counts = [], [self.counts] if (self.counts != 1).any() else []
        for rows in chunks(*self.context.shape):
            outcomes = [part[rows] for part in (self.actions, self.rewards, *counts)]
            found.append(hashes_of(np.column_stack([self.context[rows], *outcomes])))
        pulls = hashes_of(np.column_stack([self.context.values.T, self.actions]))
        return Hashes(np.concatenate(found), pulls)


def read_log(
    source: object,
    names: Names,
    arms: Sequence[Name] = (),
    columns: Sequence[Column] | None = None,
    usual: Names | None = None,
) -> Log:
    """Read a file, a DataFrame or a `Table`.

    Args:
        source: the log.
        names: those that the user gave.
        arms: a bandit's, which then come first.
        columns: a bandit's, by which the context is read.
        usual: the names that a run was trained with. They apply where the log has such columns.
    """
    table = read_table(source, [names.action, names.reward])
    if len(table.rows) < 2:
        raise InputError(f"{table.name} needs at least 2 rows below its header.")
    vouched_for = set(map(column_key, names.types))
    names = _completed(names, usual or Names(), table)
    types = declared_types(table, names.types)
    warnings = log_checks.drop_totals(table, names.action, names.reward)
    log_checks.refuse_episodes(table, [*_roles(names._replace(features=())), *types])
    actions, arms = _actions(table, names.action, arms)
    rewards = table.numbers(names.reward)
    reward_unit = table.numerals(names.reward).unit
    need = "Each row needs a number there. Write 0 if nothing came of it, or remove the row."
    table.refuse(names.reward, ~(abs(rewards) <= MAX_MAGNITUDE), need)

    taken = {*_roles(names), *types, *(column_key(column.name) for column in columns or ())}
    free = [name for name in table.names if column_key(name) not in taken]
    names = names._replace(
        counts=names.counts or _count_column(table, free, rewards),
        available=names.available or _available_column(table, free, actions, arms),
    )
    readings = {names.reward: f"the reward: from {rewards.min():g} to {rewards.max():g}"}
    propensities = counts = available = None
    if names.propensity:
        propensities = table.numbers(names.propensity)
        need = "It must be the chance with which that row's action was chosen, in (0, 1]."
        table.refuse(names.propensity, ~((propensities > 0) & (propensities <= 1)), need)
        readings[names.propensity] = f"the propensity: {propensities.min():.3g} at the least"
    if names.counts:
        counts = _counts(table, names, rewards)
        readings[names.counts] = f"the count: rewards are totals of {counts.sum():,.0f} pulls"
    if names.available:
        available, arms = table.lists(names.available, arms)
        need = "It must list the arms that could be chosen, that row's action too, as in a|b|c."
        table.refuse(names.available, ~available[np.arange(len(actions)), actions], need)
        readings[names.available] = f"the available arms: {available.sum(1).mean():.3g} a row"
    readings = {names.action: f"the action: {counted(len(arms), 'arm')}"} | readings

    context, of_context = _context(table, names, columns)
    warnings += of_context
    for column, numbers in zip(columns or (), context.values, strict=False):
        if column_key(column.name) not in vouched_for and (change := change_of(column, numbers)):
            raise InputError(
                f"{table.name}: {change} Write it as it was then. If it is right as it is, give "
                f'column_types="{{{column.name}: number}}".'
            )
    unknown = _roles(names._replace(features=()))
    for name, is_sure in log_checks.columns_of_the_arm(context, actions, propensities).items():
        if not is_sure and (columns is not None or names.features or column_key(name) in types):
            continue
        if not is_sure:
            raise InputError(
                f"{name} nearly always goes with the action. If the old policy chose by it, give "
                f'its type, as in column_types="{{{name}: category}}" or number. If it describes '
                "the arm that was chosen, give it the type ignore."
            )
        fate = "The policy reads it all the same, so its estimates are wrong."
        if columns is None and not names.features:
            fate = "It is left out. To learn from it, put it in arm_features."
            context = context.select([x.name for x in context.columns if x.name != name])
            unknown.append(column_key(name))
        warnings.append(f"{name} follows from the action, so it describes the arm. {fate}")
    known_before = [name for name in table.names if column_key(name) not in unknown]
    check_size(len(arms), context.shape[1])
    readings |= {x: "left out" for x in table.names if column_key(x) not in _roles(names)}
    readings |= {column.name: column.describe() for column in context.columns}
    del table
    pyarrow.default_memory_pool().release_unused()  # or it would keep what the text took
    warnings += log_checks.doubts(context, rewards) if columns is None else []
    for name, values in [(names.action, arms), *(column[:2] for column in context.columns)]:
        warnings += alike(name, values or [])

    pulls = context, actions, rewards, propensities, np.ones(len(actions))
    rows = np.arange(len(actions))
    log = Log(arms, *pulls, False, available, rows, known_before, readings, warnings)
    log = log._replace(available_column=names.available, reward_unit=reward_unit)
    if counts is None:
        return log
    rows, rewards, counts, are_means = groups_of(rewards, counts)
    return log.take(rows)._replace(rewards=rewards, counts=counts, are_means=are_means)


def _roles(names: Names) -> list[str]:
    """The keys of the columns that are named."""
    single = names.action, names.reward, names.propensity, names.counts, names.available
    return [column_key(name) for name in (*single, *names.features) if name]


def _completed(names: Names, usual: Names, table: Table) -> Names:
    def present(*choices: str | None) -> str | None:
        return next((name for name in choices if name and name in table), None)

    names = names._replace(
        propensity=names.propensity or present(usual.propensity, "propensity"),
        features=table.rejoined(names.features),
        counts=names.counts or present(usual.counts),
        available=names.available or present(usual.available),
        types={**{name: x for name, x in usual.types.items() if name in table}, **names.types},
    )
    if len(set(roles := _roles(names))) < len(roles):
        raise InputError(
            "A column can be only one of action, reward, propensity, count, available and feature."
        )
    return names


def _actions(table: Table, name: str, known: Sequence[Name]) -> tuple[np.ndarray, list[Name]]:
    """Each row's arm `[N]`, and the arms' names: the `known` ones, then the others in order."""
    codes, values = table.categories(name)
    if len(values) > MAX_ARMS:
        raise InputError(
            f"{name} has {len(values):,} different values, and the limit is {MAX_ARMS:,} arms. "
            "Merge the rare ones, or name another action_column."
        )
    is_empty = np.array([value == "" for value in values])
    table.refuse(name, is_empty[codes], "Each row needs the arm that was pulled.")
    arms = joined(known, values)
    return np.array(list(map(Labels(arms).find, values)))[codes], arms


def _count_column(table: Table, free: Sequence[str], rewards: np.ndarray) -> str | None:
    """The column that makes it a log of totals, if its name and its numbers leave no doubt."""
    for name in free if len(np.unique(rewards[rewards != 0])) > 1 else ():
        is_named = re.fullmatch(_COUNTS, column_key(name))
        if is_named or re.fullmatch(_PERHAPS_COUNTS, column_key(name)):
            has_clicks = are_clicks(rewards, counts := table.numbers(name))
            if is_named and has_clicks and _grow_with(rewards, counts):
                return name
            if is_named or has_clicks:
                raise InputError(
                    f"If each reward in {table.name} is a total over {name} pulls, give "
                    f'count_column="{name}". If not, give column_types="{{{name}: number}}".'
                )
    return None


def _grow_with(totals: np.ndarray, counts: np.ndarray) -> bool:
    """Unless the rows with fewer pulls have a much higher rate, as ratings would."""
    is_few = counts <= np.median(counts)
    if len(counts) < 30 or is_few.all():
        return True
    few, many = (totals[rows].sum() / max(counts[rows].sum(), 1) for rows in (is_few, ~is_few))
    spread = counts[~is_few].mean() / max(counts[is_few].mean(), 1)
    return bool(few <= max(1.2, spread**0.5) * many)


def _counts(table: Table, names: Names, rewards: np.ndarray) -> np.ndarray:
    assert names.counts
    counts = table.numbers(names.counts)
    is_whole = (counts >= 0) & (counts < 2**53) & (np.floor(counts) == counts)
    table.refuse(names.counts, ~is_whole, "It must be that row's number of pulls.")
    table.refuse(names.counts, (counts == 0) & (rewards != 0), "But the row has a reward.")
    table.refuse(names.counts, (counts == 0) & (counts.sum() < 2), "The log needs 2 pulls.")
    if np.median(counts) >= 10 and abs(rewards).max() <= 1:
        need = f"That looks like a rate. Give the total over the row's {names.counts}."
        table.refuse(names.reward, rewards % 1 != 0, need)
    return counts


def _available_column(
    table: Table, free: Sequence[str], actions: np.ndarray, arms: list[Name]
) -> str | None:
    """The column that lists each row's action among other arms."""
    for name in (x for x in free if table[x].dtype.kind == "O"):
        first = Table([(name, table[name][:_SAMPLE_ROWS])], table.name)
        with contextlib.suppress(TypeError, InputError):  # lists of lists are refused later
            flags = first.lists(name, arms)[0][:, : len(arms)]
            has_action = flags[np.arange(len(flags)), actions[:_SAMPLE_ROWS]]
            if has_action.all() and (flags.sum(1) > 1).mean() > 0.2:
                return name
    return None


def _context(
    table: Table, names: Names, trained: Sequence[Column] | None
) -> tuple[Features, list[str]]:
    """The features, by the `trained` columns if there are any, and warnings."""
    columns = list(trained or [])
    warnings: list[str] = []
    if trained is None:
        others = [name for name in table.names if column_key(name) not in _roles(names)]
        types = declared_types(table, names.types)
        columns, warnings = columns_of(table, names.features or others, types, bool(names.features))
    for column in columns:
        if column.width > MAX_FEATURES:
            raise InputError(
                f"{column.name} has {column.width:,} categories, and the limit is "
                f"{MAX_FEATURES:,}. Merge the rare ones, or ignore it through column_types."
            )
    context, notices = encode(columns, table)
    return context, [*warnings, *notices.values()]
