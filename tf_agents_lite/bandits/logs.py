"""A bandit's log: in each row a context, the arm that was pulled, its chance and the reward."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits.columns import Column, check_categories, column_of, encode
from tf_agents_lite.bandits.labels import column_key, label
from tf_agents_lite.bandits.regression import check_size
from tf_agents_lite.bandits.rule import MAX_ARMS, MAX_MAGNITUDE
from tf_agents_lite.bandits.tables import Table, pd, pyarrow, read_table
from tf_agents_lite.errors import InputError, counted

_FEW_ROWS = 50  # below this, ids and leaks cannot be told from chance
_SAMPLE_ROWS = 100_000  # in which they are looked for


class Names(NamedTuple):
    """Of a log's columns."""

    action: str = "action"
    reward: str = "reward"
    propensity: str | None = None
    features: Sequence[str] = ()  # by default, all the others
    usual_propensity: str = "propensity"  # in place of `propensity`, if the log has such a column


class Log(NamedTuple):
    arms: list[Any]  # their names
    columns: list[Column]
    context: np.ndarray  # [N, D]
    actions: np.ndarray  # [N], indices of `arms`
    rewards: np.ndarray  # [N]
    propensities: np.ndarray | None  # [N]
    readings: dict[str, str]  # how each column was read
    warnings: list[str]

    def row_hashes(self) -> np.ndarray:
        """`[N]`, sorted: what it takes to recognise these rows again, in any order or format."""
        numbers = np.hstack(
            [self.context, self.actions[:, None], self.rewards[:, None]], dtype=np.float32
        )
        return np.sort(pd.util.hash_pandas_object(pd.DataFrame(numbers), index=False).to_numpy())


def read_log(
    source: Any, names: Names, arms: Sequence[Any] = (), columns: list[Column] | None = None
) -> Log:
    """Read a file or a DataFrame. To read it for a bandit, give that bandit's `arms`, which then
    come first, and its `columns`."""
    table = read_table(source, [names.action, names.reward])
    if len(table.rows) < 2:
        raise InputError(f"{table.name} needs at least 2 rows below its header.")
    for usual in (names.usual_propensity, "propensity"):
        if names.propensity is None and column_key(usual) in map(column_key, table.names):
            names = names._replace(propensity=usual)
    roles = [column_key(name) for name in (*names[:3], *names.features) if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError("A column can be only one of action, reward, propensity and feature.")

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
    if names.propensity is not None:
        propensities = table.numbers(names.propensity)
        table.refuse(
            names.propensity,
            ~((propensities > 0) & (propensities <= 1)),
            "It must be the chance with which that row's action was chosen, in (0, 1].",
        )
        readings[names.propensity] = f"the propensity: {propensities.min():.3g} at the least"

    warnings: list[str] = []
    if columns is None:
        others = [name for name in table.names if column_key(name) not in roles]
        columns, warnings = _columns(table, names.features or others, rewards, names.features)
        readings |= dict.fromkeys(others, "left out") | {c.name: c.describe() for c in columns}
    _check_fits(table, len(arms), sum(column.width for column in columns))
    context, notices = encode(columns, table)
    del table
    pyarrow.default_memory_pool().release_unused()  # or it would keep what the text took
    warnings += notices.values()
    for name, values in {names.action: arms, **{c.name: c.categories for c in columns}}.items():
        warnings += _alike(name, values or [])
    return Log(arms, columns, context, actions, rewards, propensities, readings, warnings)


def _actions(table: Table, name: str, known: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each row's arm `[N]`, and the arms' names: the `known` ones, then the others in order."""
    codes, values = table.categories(name)
    if len(values) > MAX_ARMS:
        raise InputError(
            f"{name} has {len(values):,} different values, and the limit is {MAX_ARMS:,} arms. "
            "Merge the rare ones, or name another action_column."
        )
    labels = [label(value) for value in values]
    table.refuse(name, (np.array(labels) == "")[codes], "Each row needs the arm that was pulled.")
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in labels):
        values = [int(text) for text in labels]
    elif not all(isinstance(value, float) for value in values):
        values = [str(value).strip() for value in values]
    arms = {label(arm): arm for arm in known}
    for value in sorted(values):
        arms.setdefault(label(value), value)
    order = list(arms)
    return np.array([order.index(text) for text in labels])[codes], list(arms.values())


def _columns(
    table: Table, names: Sequence[str], rewards: np.ndarray, named: Sequence[str]
) -> tuple[list[Column], list[str]]:
    """The context's columns, and warnings of those that look wrong."""
    columns, warnings = [], []
    for name in names:
        column = column_of(table, name)
        if column.empty_cells == len(rewards):
            continue
        if column.categories is None:
            values = table.numbers(name)[:_SAMPLE_ROWS]
        else:
            values = table.categories(name)[0][:_SAMPLE_ROWS]
        if _is_id(column, values) or _is_date(column):
            fate = "It is used, as you named it" if name in named else "It is left out"
            warnings.append(
                f"{name} looks like an id or a time, which new rows will not share. {fate}."
            )
            if name not in named:
                continue
        elif _gives_away(column, values, rewards[:_SAMPLE_ROWS]):
            warnings.append(
                f"{name} gives the reward away. If it is known only after the action, leave it "
                "out by naming the others in feature_columns."
            )
        elif re.search(r"propensit|pscore|prob(ability)?\b", column_key(name)):
            warnings.append(f"{name} is read as a feature. Is it the propensity_column?")
        check_categories(column)
        columns.append(column)
    return columns, warnings


def _is_id(column: Column, values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    if distinct < _FEW_ROWS or (values % 1).any():
        return False
    is_unique = distinct > 0.9 * len(values)
    if column.categories is not None:
        return is_unique
    counts_rows = np.ptp(values) < 2 * len(values) or (np.diff(values) >= 0).all()
    return bool(is_unique and counts_rows) or bool(
        re.search(r"(\b|_)(?i:id)$|[a-z]I[dD]$", column.name)
    )


def _is_date(column: Column) -> bool:
    date = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b"
    filled = list(filter(None, column.categories or ()))
    return bool(filled) and all(re.match(date, category) for category in filled)


def _gives_away(column: Column, values: np.ndarray, rewards: np.ndarray) -> bool:
    """Whether the column alone explains 95% of the rewards' variance."""
    groups = values
    if column.categories is None:
        edges = np.nanquantile(np.append(values, column.mean), np.linspace(0, 1, 201))
        step = max(1, 2000 // len(values))  # a group needs several rows
        groups = np.searchsorted(edges[::step], values)
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.bincount(groups)
    if len(rewards) < max(_FEW_ROWS, 2 * len(counts)):
        return False
    residuals = rewards - (np.bincount(groups, rewards) / counts)[groups]
    return bool((residuals**2).sum() / (len(rewards) - len(counts)) < 0.05 * rewards.var())


def _alike(name: str, values: Sequence[Any]) -> list[str]:
    """A warning, if two of a column's values differ only in letter case or spaces."""
    first: dict[str, Any] = {}
    for value in values:
        if (other := first.setdefault("".join(label(value).casefold().split()), value)) != value:
            return [f"{name} has both {other!r} and {value!r}, which count as different."]
    return []


def _check_fits(table: Table, arms: int, features: int) -> None:
    check_size(arms, features)
    limit = runtime.usable_memory() // (32 * (arms + features))
    if len(table.rows) > limit:
        raise InputError(
            f"{table.name} has {len(table.rows):,} rows. With {arms:,} arms and {features:,} "
            f"features, the limit in this machine's memory is {limit:,}. Use a sample of them."
        )
