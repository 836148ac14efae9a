"""How a log's columns become features, decided once and saved with the bandit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.labels import label
from tf_agents_lite.bandits.regression import MAX_FEATURES
from tf_agents_lite.bandits.rule import MAX_MAGNITUDE
from tf_agents_lite.bandits.tables import Table
from tf_agents_lite.errors import InputError, listed


class Column(NamedTuple):
    """One feature for each of its `categories`, or else its number. Where numbers were missing in
    training, one more feature says so."""

    name: str
    categories: list[str] | None = None
    mean: float = 0.0  # stands in for an empty cell
    empty_cells: int = 0
    decimal_mark: str | None = None  # of the log that was trained on

    @property
    def width(self) -> int:
        return 1 + (self.empty_cells > 0) if self.categories is None else len(self.categories)

    def describe(self) -> str:
        if self.categories is not None:
            first = [repr(category) for category in self.categories[:4]]
            more = ", ..." if self.width > len(first) else ""
            return f"{self.width:,} categories ({', '.join(first)}{more})"
        return f"numbers, {self.empty_cells:,} of them empty" if self.empty_cells else "numbers"


def column_of(table: Table, name: str) -> Column:
    """Read a column as numbers if it holds nothing else, and otherwise as categories."""
    numbers = table.numbers(name)
    is_empty, is_text = np.isnan(numbers), np.isinf(numbers)
    if is_text.any() and (is_text.mean() > 0.2 or len(np.unique(numbers)) < 12):
        return Column(name, sorted(set(map(label, table.categories(name)[1]))))
    _check_numbers(table, name, numbers)
    mean = 0.0 if is_empty.all() else float(numbers[~is_empty].mean())
    return Column(name, None, mean, int(is_empty.sum()), table.decimal_mark)


def check_categories(column: Column) -> None:
    if column.width > MAX_FEATURES:
        raise InputError(
            f"{column.name} has {column.width:,} categories, and the limit is {MAX_FEATURES:,}. "
            "Merge the rare ones, or leave the column out of feature_columns."
        )


def encode(columns: Sequence[Column], table: Table) -> tuple[np.ndarray, dict[str, str]]:
    """Return the features `[N, D]`, and by column a notice of categories that are new."""
    features = np.zeros((len(table.rows), sum(column.width for column in columns)), order="F")
    start, notices = 0, {}
    for column in columns:
        own = features[:, start : start + column.width]
        start += column.width
        if column.categories is None:
            numbers = table.numbers(column.name, column.decimal_mark)
            _check_numbers(table, column.name, numbers)
            own[:, 0] = np.where(np.isnan(numbers), column.mean, numbers)
            own[:, 1:] = np.isnan(numbers)[:, None]
            continue
        codes, values = table.categories(column.name)
        known = {category: index for index, category in enumerate(column.categories)}
        indices = np.array([known.get(label(value), -1) for value in values], int)
        own[:] = indices[codes, None] == np.arange(column.width)
        if new := [repr(values[index]) for index in np.flatnonzero(indices < 0)[:3]]:
            notices[column.name] = (
                f"{column.name} has categories that training never saw, such as {listed(new)}. "
                "They count as none of the known ones."
            )
    return features, notices


def _check_numbers(table: Table, name: str, numbers: np.ndarray) -> None:
    table.refuse(
        name,
        abs(numbers) > MAX_MAGNITUDE,
        "The column is of numbers: correct the cell or empty it.",
    )
