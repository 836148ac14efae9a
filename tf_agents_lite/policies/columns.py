"""Between a caller's named values and the arrays of a policy that learned from a log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.logs.columns import checked_numbers, words_of
from tf_agents_lite.logs.labels import Labels, as_written, column_key
from tf_agents_lite.spaces import Arrays, EnvSpec
from tf_agents_lite.spaces.columns import Column, Columns

_MOST_NOTICES = 20


class NamedValues:
    """A row is a dict or a Series, and a batch a dict of columns or a DataFrame. An array holds the
    columns in the log's order. Plain numbers and names need no pandas."""

    def __init__(self, spec: EnvSpec, columns: Columns) -> None:
        self._spec, self._columns = spec, columns
        self._leaves = columns.action_leaves(spec.action)
        self._labels = {x.name: Labels(x.categories or ()) for side in columns for x in side}
        self._mentioned: set[tuple[str, object]] = set()

    def observation(self, row: Any) -> object:
        """Return it as a value of the observation space, or a batch of those."""
        values = self._values(row, self._columns.features)
        for column, own in zip(self._columns.features, values, strict=True):
            if column.categories is None and not column.empty_cells and np.isnan(own).any():
                raise InputError(f"{column.name} is empty or NaN, which in the log it never was.")
        return self._spec.observation.nest(self._columns.observation(values, np))

    def recorded(self, action: Any) -> object:
        """Return it as a value of the action space, or a batch of those."""
        if len(self._leaves) == 1 and not hasattr(action, "keys"):
            action = {self._columns.actions[0].name: action}
        values = self._values(action, self._columns.actions)
        return self._spec.action.nest(
            {x.name: v for x, v in zip(self._leaves, values, strict=True)}
        )

    def action(self, exact: Arrays, is_batch: bool) -> dict[str, Any]:
        """Given each leaf's `[N]`, return each column's array, or else its one plain value."""
        named = {}
        for column, leaf in zip(self._columns.actions, self._leaves, strict=True):
            own = exact[leaf.name]
            if column.categories is not None:
                own = np.array(column.categories, object if column.has_names else None)[own]
            first = own[:1].tolist()[0]
            named[column.name] = (
                own if is_batch else as_written(first) if isinstance(first, float) else first
            )
        return named

    def _values(self, row: Any, columns: list[Column]) -> list[np.ndarray]:
        """Each column's numbers, or its indices of categories with -1 for a new one."""
        names = [column.name for column in columns]
        if not hasattr(row, "keys"):
            if np.shape(row)[-1:] != (len(names),):
                raise InputError(f"Pass a dict of {listed(names)}, or their values in that order.")
            row = dict(zip(names, np.asarray(row, object).T, strict=True))
        keys: Mapping[str, object] = {}
        if not all(name in row for name in names):
            keys = {column_key(key): key for key in row.keys()}  # noqa: SIM118
            if missing := [name for name in names if column_key(name) not in keys]:
                raise InputError(f"{missing[0]} is missing. The policy takes {listed(names)}.")
        cells = [row[keys[column_key(name)] if keys else name] for name in names]
        values = [self._read(column, own) for column, own in zip(columns, cells, strict=True)]
        if len({own.shape for own in values}) > 1 or values[0].ndim > 1:
            raise InputError(f"{listed(names)} must each be one value, or all as many.")
        return values

    def _read(self, column: Column, cells: Any) -> np.ndarray:
        cells = np.asarray(cells, object if isinstance(cells, list | tuple) else None)
        if column.categories is not None:
            return np.reshape([self._index(column, x) for x in cells.ravel().tolist()], cells.shape)
        if cells.dtype.kind in "biuf" or not any(isinstance(x, str) for x in cells.flat):
            try:
                return cells.astype(float)
            except (TypeError, ValueError):
                pass  # a table reads it, or says what is wrong
        from tf_agents_lite.logs.table import Table  # which needs pandas

        table = Table([(column.name, cells.ravel().astype(object))], "The observation")
        if np.isinf(numbers := table.numbers(column.name, column.decimal_mark)).any():
            words = cells.ravel()[np.isinf(numbers)]
            if strays := set(words_of(words)) - set(column.placeholders or ()):
                raise InputError(f"{column.name} must be a number, not {strays.pop()!r}.")
        return checked_numbers(column, table).reshape(cells.shape)

    def _index(self, column: Column, value: object) -> int:
        """Letter case counts only where the log's own categories differ by it."""
        value, known = "" if value is None or value != value else value, column.categories or []
        if (index := self._labels[column.name].find(value)) is not None:
            return index
        if (
            len(alike := [i for i, x in enumerate(words_of(known)) if x == words_of([value])[0]])
            == 1
        ):
            return alike[0]
        if (column.name, value) not in self._mentioned and len(self._mentioned) < _MOST_NOTICES:
            self._mentioned.add((column.name, value))
            notice(f"{column.name} is {value!r}, which is not among the log's {column.describe()}.")
        return -1
