"""A bandit's log: in each row a context, the arm that was pulled, its chance and the reward."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.regression import MAX_FEATURES, check_size
from tf_agents_lite.bandits.rule import MAX_ARMS, MAX_MAGNITUDE
from tf_agents_lite.errors import InputError, counted
from tf_agents_lite.logs.columns import Column, Features, chunks, encode
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.guessing import FEW_ROWS, columns_of, declared_types, in_order
from tf_agents_lite.logs.labels import Labels, Name, column_key, label
from tf_agents_lite.logs.numerals import pyarrow
from tf_agents_lite.logs.overlap import Hashes, hashes_of
from tf_agents_lite.logs.table import Table

_SAMPLE_ROWS = 100_000  # in which a column that gives the reward away is looked for


class Names(NamedTuple):
    """Of a log's columns."""

    action: str = "action"
    reward: str = "reward"
    propensity: str | None = None
    features: Sequence[str] = ()  # by default, all the others
    usual_propensity: str = "propensity"  # in place of `propensity`, if the log has such a column
    types: Mapping[str, str] = {}  # the setting `column_types`
    usual_types: Mapping[str, str] = {}  # likewise, for those of the columns that the log has


class Log(NamedTuple):
    arms: list[Name]
    context: Features  # [N, D]
    actions: np.ndarray  # [N], indices of `arms`
    rewards: np.ndarray  # [N]
    propensities: np.ndarray | None  # [N]
    readings: dict[str, str]  # how each column was read
    warnings: list[str]

    def take(self, rows: np.ndarray) -> "Log":
        arrays = {k: x[rows] for k, x in self._asdict().items() if isinstance(x, np.ndarray)}
        return self._replace(context=self.context.take(rows), **arrays)

    def weights(self) -> np.ndarray | None:
        """`[N]`, with which to learn: one over the propensity, so that every arm is judged on the
        same mix of rows, whenever and for whom the logging policy favoured it.

        The largest are truncated (Ionides 2008). Each arm's add up to its effective sample size.
        """
        if self.propensities is None:
            return None

        def arm_mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.actions, values)[self.actions] / rows

        rows, weights = np.bincount(self.actions)[self.actions], 1 / self.propensities
        weights = np.minimum(weights, arm_mean(weights) * np.sqrt(rows))
        return np.asarray(weights * arm_mean(weights) / arm_mean(weights**2))

    def hashes(self) -> Hashes:
        """What it takes to recognise these rows again, in any order or format."""
        found = []
        for rows in chunks(*self.context.shape):
            numbers = np.column_stack([self.context[rows], self.actions[rows], self.rewards[rows]])
            found.append(hashes_of(numbers))
        pulls = hashes_of(np.column_stack([self.context.values.T, self.actions]))
        return Hashes(np.concatenate(found), pulls)


def read_log(
    source: object, names: Names, arms: Sequence[Name] = (), columns: Sequence[Column] | None = None
) -> Log:
    """Read a file or a DataFrame. To read it for a bandit, give that bandit's `arms`, which then
    come first, and its `columns`."""
    table = read_table(source, [names.action, names.reward])
    if len(table.rows) < 2:
        raise InputError(f"{table.name} needs at least 2 rows below its header.")
    usual = (x for x in (names.usual_propensity, "propensity") if x in table)
    propensity, named = names.propensity or next(usual, None), table.rejoined(names.features)
    roles = [column_key(x) for x in (names.action, names.reward, propensity, *named) if x]
    if len(set(roles)) < len(roles):
        raise InputError("A column can be only one of action, reward, propensity and feature.")
    usual_types = {name: kind for name, kind in names.usual_types.items() if name in table}
    types = declared_types(table, {**usual_types, **names.types})
    _refuse_episodes(table, [*roles[: len(roles) - len(named)], *types])

    actions, arms = _actions(table, names.action, arms)
    rewards = table.numbers(names.reward)
    table.refuse(
        names.reward,
        ~(abs(rewards) <= MAX_MAGNITUDE),
        "Each row needs a number there. Write 0 if nothing came of it, or remove the row.",
    )
    readings = {
        names.action: f"the action: {counted(len(arms), 'arm')}",
        names.reward: f"the reward: from {rewards.min():g} to {rewards.max():g}",
    }
    propensities = None
    if propensity is not None:
        propensities = table.numbers(propensity)
        table.refuse(
            propensity,
            ~((propensities > 0) & (propensities <= 1)),
            "It must be the chance with which that row's action was chosen, in (0, 1].",
        )
        readings[propensity] = f"the propensity: {propensities.min():.3g} at the least"

    warnings: list[str] = []
    if is_training := columns is None:
        others = [name for name in table.names if column_key(name) not in roles]
        columns, warnings = columns_of(table, named or others, types, bool(named))
        readings |= dict.fromkeys(others, "left out") | {c.name: c.describe() for c in columns}
    assert columns is not None
    _check_size(len(arms), columns)
    context, notices = encode(columns, table)
    del table
    pyarrow.default_memory_pool().release_unused()  # or it would keep what the text took
    warnings += [*notices.values(), *(_doubts(context, rewards) if is_training else [])]
    for name, values in {names.action: arms, **{c.name: c.categories for c in columns}}.items():
        warnings += _alike(name, values or [])
    return Log(arms, context, actions, rewards, propensities, readings, warnings)


def _refuse_episodes(table: Table, explained: Sequence[str]) -> None:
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
    labels = Labels(known)
    arms = [*known, *in_order([value for value in values if labels.find(value) is None])]
    return np.array(list(map(Labels(arms).find, values)))[codes], arms


def _check_size(arms: int, columns: Sequence[Column]) -> None:
    for column in columns:
        if column.width > MAX_FEATURES:
            raise InputError(
                f"{column.name} has {column.width:,} categories, and the limit is "
                f"{MAX_FEATURES:,}. Merge the rare ones, or ignore it through column_types."
            )
    check_size(arms, sum(column.width for column in columns))


def _doubts(context: Features, rewards: np.ndarray) -> list[str]:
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


def _alike(name: str, values: Sequence[Name]) -> list[str]:
    """A warning, if two of a column's values differ only in letter case or spaces."""
    first: dict[str, Name] = {}
    for value in values:
        if (other := first.setdefault("".join(label(value).casefold().split()), value)) != value:
            return [f"{name} has both {other!r} and {value!r}, which count as different."]
    return []
