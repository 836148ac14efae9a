"""Tables with a row of features for each arm."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.logs.columns import Column, encode
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.guessing import columns_of, declared_types
from tf_agents_lite.logs.labels import Labels, Name, column_key, is_default
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table, as_table

_INDEX = "its index"
_NAMES = r"\b(arm|action|item|name|title|id|sku|column 1|unnamed: 0)$"  # of a column of names


class Items(NamedTuple):
    names: list[Name]
    columns: list[Column]
    features: np.ndarray  # [arms, K]
    warnings: list[str]

    def of_arms(self, arms: Sequence[Name]) -> "Items":
        rows = np.array(list(map(Labels(self.names).find, arms)))
        return self._replace(names=list(arms), features=self.features[rows])


def read_items(source: object, arms: int | Sequence[Name] | None = None) -> Items:
    """For a live bandit. `arms` picks rows by name, or else names them all in order."""
    if isinstance(source, Items):
        return source
    table = item_table(source)
    if arms is None or isinstance(arms, int):
        items = items_of(table)
        if arms not in (None, len(items.names)):
            raise InputError(f"{table.name} has {len(items.names):,} rows for {arms} arms.")
        return items
    arms = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    if len(arms) == len(table.rows) and not _name_columns(table, arms, ""):
        return items_of(table)._replace(names=list(arms))
    return items_of(table, arms).of_arms(arms)


def item_table(source: object) -> Table:
    """Of a file, a DataFrame, a dict of columns or an array `[arms, K]`."""
    if not isinstance(source, str | os.PathLike):
        try:
            frame = pd.DataFrame(source)
        except ValueError as error:
            raise InputError(f"arm_features must have a row for each arm ({error}).") from error
        has_labels = frame.index.name or not is_default(frame.index)
        source = frame.rename_axis(_INDEX).reset_index() if has_labels else frame
    return read_table(source, [], "arm_features")


def items_of(
    table: Table,
    arms: Sequence[Name] = (),
    action_column: str = "",
    types: Mapping[str, str] = {},
    columns: Sequence[Column] | None = None,
) -> Items:
    """Every row of the table, which must have one for each of `arms`.

    Args:
        table: from `item_table`.
        arms: those that a log or a caller names.
        action_column: the log's, which may be the name of the table's column of names too.
        types: the setting `column_types`.
        columns: to read it by, for a bandit that already has them.
    """
    found = _name_columns(table, arms, action_column)
    names: list[Name] = list(range(len(table.rows)))
    if found:
        codes, values = table.categories(found[0])
        names = [values[code] for code in codes]
        is_wrong = pd.Series(codes).duplicated().to_numpy() | [name == "" for name in names]
        table.refuse(found[0], is_wrong, "Each arm needs one row, with its name.")
    if missing := _missing(arms, names):
        raise InputError(
            f"{table.name} has no row for the arms {listed(map(repr, missing[:5]))}. Add them, "
            f"with their names in a column called {action_column or 'arm'}."
        )
    warnings: list[str] = []
    if columns is None:
        kinds = declared_types(table, {name: x for name, x in types.items() if name in table})
        others = [x for x in table.names if x not in (*found[:1], _INDEX)]
        others = [x for x in others if column_key(x) in kinds or not _is_unique_name(table, x)]
        columns, warnings = columns_of(table, others, kinds)
        if not columns:
            raise InputError(f"{table.name} has no column of features beside the arms' names.")
    features, notices = encode(columns, table)
    return Items(names, list(columns), features[:], [*warnings, *notices.values()])


def item_features(columns: Sequence[Column], features: Any) -> np.ndarray:
    """`[K]`, of one arm's: a dict, a row of a DataFrame, or a list for columns without names."""
    names = {column.name for column in columns}
    if not hasattr(features, "keys") and names == set(map(str, range(np.size(features)))):
        features = dict(enumerate(np.ravel(features)))
    rows, notices = encode(columns, as_table(features, "features"))
    if len(rows) != 1:
        raise InputError(f"features must be of one arm, not of {len(rows):,}.")
    for text in notices.values():
        notice(text)
    return np.asarray(rows[:][0])


def _name_columns(table: Table, arms: Sequence[Name], action_column: str) -> list[str]:
    """The columns that could hold the arms' names, the likeliest first."""

    def is_text(name: str) -> bool:
        return bool(np.isinf(table.numerals(name).by_point).all())

    def holds_arms(name: str) -> bool:
        return len(_missing(arms, table.categories(name)[1])) <= len(arms) / 2

    named = [x for x in table.names if column_key(x) == column_key(action_column)]
    index = [_INDEX] if _INDEX in table else []
    unique = [x for x in table.names if len(table.categories(x)[1]) == len(table.rows)]
    # A numbered index may be only what was left of sorting or filtering.
    found = [*filter(is_text, index), *(x for x in unique if _is_unique_name(table, x))]
    found += filter(is_text, unique if arms else set(unique) & {table.names[len(index)]})
    if arms and table.delimiter:
        found.append(table.names[0])
    return [*named, *filter(holds_arms, [*found, *index])]


def _is_unique_name(table: Table, name: str) -> bool:
    is_unique = len(table.categories(name)[1]) == len(table.rows)
    return is_unique and bool(re.search(_NAMES, column_key(re.sub(r"(?<=[a-z])I", " I", name))))


def _missing(arms: Sequence[Name], names: Sequence[Name]) -> list[Name]:
    labels = Labels(names)
    return [arm for arm in arms if labels.find(arm) is None]
