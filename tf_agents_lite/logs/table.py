"""Named columns, and their cells as numbers or as categories."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tf_agents_lite.errors import InputError, listed, suggest
from tf_agents_lite.logs.labels import Labels, Name, as_written, column_key, joined, label, paired
from tf_agents_lite.logs.numerals import Numerals, parse, pd

_SAMPLE_ROWS = 2000  # from which a table's decimal mark is told

Cells: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray  # `[N]`


class Table:
    """A log, or the contexts that a bandit is asked about."""

    def __init__(
        self,
        columns: Iterable[tuple[object, object]],
        name: str,
        rows: np.ndarray | None = None,
        delimiter: str | None = None,
    ) -> None:
        """`rows` are their numbers in a spreadsheet. With a `delimiter`, the cells came from a
        file that does not tell text from numbers."""
        names, cells = tuple(zip(*columns, strict=True)) or ((), ())
        self.name, self.delimiter = name, delimiter
        self.names = [str(column).strip() for column in names]
        for key, count in Counter(map(column_key, names)).items():
            if count > 1:
                raise InputError(
                    f"{name} has {count} columns named {key!r}. Rename or remove some."
                )
        self._columns = dict(zip(map(column_key, names), map(_as_array, cells), strict=True))
        if len(lengths := set(map(len, self._columns.values()))) != 1:
            raise InputError(f"{name} must have columns, all of one length.")
        self.rows = np.arange(1, min(lengths) + 1) if rows is None else rows
        self.is_single = np.ndim(cells[0]) == 0  # one row, given by itself
        self.declared_marks: dict[str, str] = {}  # decimal marks, by `column_key`
        self._numerals: dict[str, Numerals] = {}

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._columns

    def __getitem__(self, name: str) -> Cells:
        if name not in self:
            hint = suggest(name, self.names) or f" It has {listed(self.names[:30])}."
            raise InputError(f"{self.name} has no column {name!r}.{hint}")
        return self._columns[column_key(name)]

    def keep(self, is_kept: np.ndarray) -> None:
        """Drop the other rows. Indices in place of flags also put the rows in their order."""
        self._columns = {key: cells[is_kept] for key, cells in self._columns.items()}
        self.rows, self._numerals = self.rows[is_kept], {}

    def rejoined(self, pieces: Sequence[str]) -> list[str]:
        """The columns in a flag's list, which was split at commas and lost its outer brackets."""
        bare = functools.partial(re.sub, r"[\s,()\[\]]", "")
        by_key = {bare(column_key(name)): name for name in self.names}
        names: list[str] = []
        start = 0
        for end in range(1, len(pieces) + 1):
            joined = ",".join(pieces[start:end])
            if name := joined if joined in self else by_key.get(bare(column_key(joined))):
                names.append(name)
                start = end
        return [*names, *pieces[start:]]

    def refuse(self, name: str, is_bad: np.ndarray | bool, need: str) -> None:
        """Report the first cell of a column at which `is_bad` `[N]`, if there is one."""
        if len(bad := np.flatnonzero(is_bad)):
            cell = pd.Series(self[name]).iloc[bad[0]]
            found = "empty" if pd.isna(cell) is True or not label(cell) else repr(str(cell)[:80])
            more = f" The same goes for {len(bad) - 1:,} more of its rows." if len(bad) > 1 else ""
            raise InputError(
                f"{self.name}, row {self.rows[bad[0]]}: {name} is {found}. {need}{more}"
            )

    def categories(self, name: str) -> tuple[np.ndarray, list[Name]]:
        """A column's distinct values, and each row's index `[N]` among them. Empty cells are "".

        The values are numbers if all are plain numerals, unless the source declares them text.
        """
        cells = self[name]
        if cells.dtype == object or isinstance(cells.dtype, pd.ArrowDtype):
            is_nested = np.array([pd.api.types.is_list_like(cell) for cell in cells])
            self.refuse(name, is_nested, "A cell must hold one value. Give each part a column.")
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        values = [_as_name(value) for value in distinct.tolist()]
        filled = {label(value) for value in values} - {""}
        decimals = r"\.\d{1,9}" if self.delimiter == "," else r"\.\d{1,9}|,\d\d?"
        numeral = rf"-?(0|[1-9]\d{{0,5}})({decimals})|0|-?[1-9]\d{{0,17}}"
        if self.delimiter and all(re.fullmatch(numeral, text) for text in filled):
            numbers = {text: _as_name(Decimal(text.replace(",", "."))) for text in filled}
            if len(set(numbers.values())) == len(numbers):  # unlike the versions 1.1 and 1.10
                values = [numbers.get(label(value), "") for value in values]
        return codes, values

    def is_empty(self, name: str) -> np.ndarray:
        """`[N]`. In a column of names, such words as "none" are names too."""
        numbers = self.numerals(name).by_point
        if np.isfinite(numbers).any() and not np.isinf(numbers).any():
            return np.isnan(numbers)
        codes, values = self.categories(name)
        return np.array([value == "" for value in values])[codes]

    def lists(self, name: str, known: Sequence[Name]) -> tuple[np.ndarray, list[Name]]:
        """Flags `[N, M]` of the names that each cell lists, and those M names, the `known` first.

        A cell is a list, or text such as `a|b`, `a, b`, `3 7` or `["a", "b"]`. The known names show
        whether a space or a comma is part of a name.
        """
        hashable = [tuple(x) if pd.api.types.is_list_like(x) else x for x in self[name]]
        codes, distinct = pd.factorize(pd.Series(hashable, dtype=object), use_na_sentinel=False)
        text = "\0".join(cell for cell in distinct if isinstance(cell, str))
        within_names = "".join(map(str, known))
        separators = [mark for mark in "|;, " if mark in text and mark not in within_names]
        lists = [
            _split(cell, re.escape(separators[0]) if separators else "\0") for cell in distinct
        ]

        listed_cells = Table([(name, [x for own in lists for x in own])], self.name, delimiter=",")
        members, values = listed_cells.categories(name)
        names = joined(known, [value for value in values if value != ""])
        labels, rows = Labels(names), np.repeat(np.arange(len(lists)), list(map(len, lists)))
        places = np.array([-1 if x == "" else labels.find(x) for x in values], int)
        flags = np.zeros((len(lists), len(names) + 1), bool)  # the last is for empty names
        flags[rows, places[members]] = True
        return flags[codes, :-1], names

    def numerals(self, name: str) -> Numerals:
        if (key := column_key(name)) not in self._numerals:
            self._numerals[key] = _numerals(self[name])
        return self._numerals[key]

    def numbers(self, name: str, mark: str | None = None) -> np.ndarray:
        """A column as floats `[N]`: NaN where a cell is empty, and infinite where it is text.

        `mark` is the decimal mark that the column had in training.
        """
        found = self.numerals(name)
        need = "Other cells have another unit. Use just one, or give a type in column_types."
        self.refuse(name, found.has_other_unit, need)
        return found.by_comma if self.decimal_mark(name, mark) == "," else found.by_point

    def decimal_mark(self, name: str, trained: str | None = None) -> str | None:
        """The column's. If its cells do not settle it, as when all are like 1.234 or 812, the
        reading that they suggest must agree with the other columns."""
        found = self.numerals(name)
        if declared := self.declared_marks.get(column_key(name)):
            return declared
        is_open = np.isfinite(found.by_point) & (found.by_point != found.by_comma)
        if len(found.marks) == 1 or not is_open.any():
            return found.marks[:1] or None
        if not found.marks:
            if trained and set(self._marks) <= {trained}:
                return trained
            has_points = (abs(found.by_point) < abs(found.by_comma)).any()
            has_hundreds = (abs(found.by_point[~is_open]) >= 100).any()
            suggested = "." if has_points != has_hundreds else ","
            is_plain = self.delimiter in (None, ",")
            if is_plain and not has_points and self._marks == ".":  # "45,000" beside 0.25
                return "."
            if suggested == (self._marks or ("." if is_plain and has_points else None)):
                return suggested
        self.refuse(
            name,
            is_open,
            "Its mark may separate decimals or thousands. Say which mark its decimals have, as in "
            f'column_types="{{{name}: decimal_point}}" or decimal_comma.',
        )
        return None

    @functools.cached_property
    def _marks(self) -> str:
        """The decimal marks of the columns that hold nothing but numbers."""
        samples = (_numerals(cells[:_SAMPLE_ROWS]) for cells in self._columns.values())
        plain = (x for x in samples if x.is_money or not x.unit)
        return "".join({x.marks for x in plain if not np.isinf(x.by_point).any()})


def as_table(data: object, name: str) -> Table:
    """Of a DataFrame with its named index, a dict of columns, or a dict of one row's cells."""
    if not isinstance(data, pd.DataFrame | pd.Series | Mapping):
        raise InputError(f"{name} must be a DataFrame or a dict of columns.")
    if isinstance(data, Mapping):  # `to_dict()` gives a dict for each column
        data = {key: pd.Series(x) if isinstance(x, Mapping) else x for key, x in data.items()}
        return Table(zip(data, paired(None, data), strict=True), name)
    levels = data.index.names if isinstance(data, pd.DataFrame) else []
    levels = [level for level in levels if level is not None and level not in data]
    return Table([*data.items(), *((x, data.index.get_level_values(x)) for x in levels)], name)


def _as_array(cells: Any) -> Cells:
    if isinstance(cells, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return (
            np.asarray(cells) if isinstance(cells.dtype, np.dtype) else pd.array(cells, copy=False)
        )
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind != "U":
        return cells
    return np.fromiter(cells if pd.api.types.is_list_like(cells) else [cells], object)


def _as_name(value: Any) -> Name:
    if pd.isna(value):
        return ""
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if not is_number:
        return str(value).strip()
    return int(value) if value % 1 == 0 else as_written(float(value))


def _numerals(cells: Any) -> Numerals:
    if cells.dtype.kind == "m":
        cells = pd.Series(cells).dt.total_seconds()
    if cells.dtype.kind in "biuf":
        is_numpy = isinstance(cells, np.ndarray)
        numbers = np.asarray(cells, float) if is_numpy else cells.to_numpy(float, na_value=np.nan)
        return Numerals(numbers, numbers)
    if isinstance(cells.dtype, pd.StringDtype):
        return parse(pd.Series(cells).fillna(""))
    # A Python number is never parsed as text, whatever stands beside it.
    cells = np.asarray(cells, object)
    is_number = np.array([isinstance(cell, Real | Decimal) for cell in cells], bool)
    numbers = np.where(is_number, cells, np.nan).astype(float)
    if (is_number | pd.isna(cells)).all():
        return Numerals(numbers, numbers)
    text = pd.Series(cells, dtype=object).mask(is_number, "1")  # a number with no unit or mark
    found = parse(text.fillna("").map(str).astype("str"))
    point, comma = (np.where(is_number, numbers, reading) for reading in found[:2])
    return found._replace(by_point=point, by_comma=comma)


def _split(cell: object, separator: str) -> list[object]:
    if isinstance(cell, tuple):
        return list(cell)
    if not isinstance(cell, str):
        return [cell]
    if re.match(r"""\s*[\[({]\s*["']""", cell):
        return [name for _, name in re.findall(r"""(["'])(.*?)\1""", cell)]
    return list(re.split(separator, re.sub(r"^\s*[\[({](.*)[])}]\s*$", r"\1", cell, flags=re.S)))
