"""How a log's columns become features. That is decided once, and stored with the policy."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tf_agents_lite.errors import listed
from tf_agents_lite.logs.labels import Labels, column_key, label
from tf_agents_lite.spaces.columns import Column

if TYPE_CHECKING:  # a saved bandit opens without pandas
    from tf_agents_lite.logs.table import Table

MAX_MAGNITUDE = 1e30
_CHUNK_CELLS = 2_000_000
_BATCH_ROWS = 30  # from which a batch shows what its column is like
_OTHER_SCALE = 20  # times


class Features:
    """`[N, D]`, kept as one value a cell. Categories become one-hot only in the rows indexed."""

    def __init__(self, columns: Sequence[Column], values: np.ndarray) -> None:
        """`values` `[columns, N]` are numbers or NaN, and the indices of categories or -1."""
        self.columns, self.values = columns, values
        self.shape = values.shape[1], sum(column.width for column in columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        values, start = self.values[:, rows], 0
        features = np.zeros((values.shape[1], self.shape[1]), order="F")
        for column, cells in zip(self.columns, values, strict=True):
            if column.categories is None:
                numbers = np.clip(cells, column.low, column.high)
                features[:, start] = np.where(np.isnan(cells), column.mean or 0, numbers)
                features[:, start + 1 : start + column.width] = np.isnan(cells)[:, None]
            else:
                features[cells >= 0, start + cells[cells >= 0].astype(int)] = 1
            start += column.width
        return features

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.columns, self.values[:, rows])

    def select(self, names: Sequence[str]) -> "Features":
        """With only those of the named columns that it has, in that order."""
        indices = {column_key(column.name): index for index, column in enumerate(self.columns)}
        kept = [indices[key] for key in map(column_key, names) if key in indices]
        return Features([self.columns[index] for index in kept], self.values[kept])


Rows = np.ndarray | Features


def rows_of(context: Rows, rows: np.ndarray) -> Rows:
    return context.take(rows) if isinstance(context, Features) else context[rows]


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of as many rows as may be dense at once."""
    step = max(1, _CHUNK_CELLS // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def encode(columns: Sequence[Column], table: "Table") -> tuple[Features, dict[str, str]]:
    """Return the features, and by column a notice of new categories or of changed numbers."""
    values, notices = np.zeros((len(columns), len(table.rows))), {}
    for column, own in zip(columns, values, strict=True):
        if column.categories is None:
            own[:] = checked_numbers(column, table)
            if change := change_of(column, own):
                notices[column.name] = change
            continue
        codes, given = table.categories(column.name)
        found = list(map(Labels(column.categories).find, given))
        own[:] = np.array([-1 if index is None else index for index in found])[codes]
        if new := [repr(x) for x, index in zip(given, found, strict=True) if index is None]:
            notices[column.name] = (
                f"{column.name} has categories that training never saw, such as {listed(new[:3])}. "
                "They count as none of the known ones."
            )
    return Features(columns, values), notices


def checked_numbers(column: Column, table: "Table") -> np.ndarray:
    """`[N]`, NaN where a cell is empty."""
    name, found = column.name, table.numerals(column.name)
    numbers = table.numbers(name, column.decimal_mark)
    if column.placeholders and (is_text := np.isinf(numbers)).any():
        is_known = np.isin(words_of(table[name][is_text]), column.placeholders)
        numbers = numbers.copy()
        numbers[np.flatnonzero(is_text)[is_known]] = np.nan
    need = "The column is of numbers: correct the cell, or give its type in column_types."
    table.refuse(name, abs(numbers) > MAX_MAGNITUDE, need)
    table.refuse(name, np.isnan(numbers) & (column.mean is None), "It needs a number.")
    if found.unit not in ("", column.unit) and (column.unit or not found.is_money):
        table.refuse(name, abs(numbers) > 0, f"Its unit in training was {column.unit or 'none'}.")
    if not (column.has_thousands or found.marks) and column.decimal_mark == ",":
        need = "Training had decimal commas and no thousands. Give a number, or write a comma."
        table.refuse(name, abs(numbers) > abs(found.by_point), need)
    return numbers


def words_of(cells: Iterable[object]) -> list[str]:
    return [label(cell).casefold() for cell in cells]


def sizes_of(numbers: np.ndarray) -> list[float] | None:
    """As `Column.sizes`, if there are enough numbers to tell."""
    sizes = abs(numbers[abs(numbers) > 0])
    return [float(np.median(sizes)), float(sizes.max())] if len(sizes) >= _BATCH_ROWS else None


def change_of(column: Column, numbers: np.ndarray) -> str | None:
    """How the `numbers` `[N]` are plainly not what the column held in training, if they are not."""
    if column.sizes is None or not len(numbers):
        return None
    if len(numbers) >= _BATCH_ROWS and np.isnan(numbers).all() and not column.empty_cells:
        return f"{column.name} is empty in every row, and in training it never was."
    (usual, largest), now = column.sizes, sizes_of(numbers)
    is_scaled = now is not None and not 1 / _OTHER_SCALE < now[0] / usual < _OTHER_SCALE
    if not is_scaled and not (abs(numbers) > _OTHER_SCALE * largest).all():
        return None
    size, then = _short(now[0] if now else float(np.median(abs(numbers)))), _short(usual)
    return f"{column.name} is about {size}, and in training was {then}. Has its unit changed?"


def _short(number: float) -> str:
    return np.format_float_positional(number, 3, fractional=False, trim="-")
