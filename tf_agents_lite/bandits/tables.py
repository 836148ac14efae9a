"""CSV and Parquet files and DataFrames, and their cells as numbers or as categories."""

import csv
import functools
import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits.labels import column_key
from tf_agents_lite.config.text_files import read_text
from tf_agents_lite.errors import InputError, listed, missing_extra, suggest

try:
    import pandas as pd
    import pyarrow
except ImportError as error:
    raise missing_extra("Reading logs", "logs") from error

_HEADER_ROWS = 50  # where the header is looked for
_SAMPLE_ROWS = 2000  # from which the decimal mark is told
_EMPTY = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")  # among numbers
_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_DECORATION = "[$€£¥%+]"
_SPACES = " \u00a0\u202f"


class Table:
    """Named columns. Their rows are numbered as a spreadsheet would show a file."""

    def __init__(
        self, columns: Mapping[Any, Any], name: str, rows: np.ndarray, has_semicolons: bool = False
    ) -> None:
        self._has_semicolons = has_semicolons  # as where points separate thousands
        self.name = name
        self.rows = rows
        self.names = [str(column).strip() for column in columns]
        self._columns = dict(zip(map(column_key, columns), columns.values(), strict=True))

    def __getitem__(self, name: str) -> Any:
        if column_key(name) not in self._columns:
            hint = suggest(name, self.names) or f" It has {listed(self.names[:30] or ['none'])}."
            raise InputError(f"{self.name} has no column {name!r}.{hint}")
        return self._columns[column_key(name)]

    def refuse(self, name: str, is_bad: np.ndarray, need: str) -> None:
        """Report the first cell of a column at which `is_bad` `[N]`, if there is one."""
        if len(bad := np.flatnonzero(is_bad)):
            cell = pd.Series(self[name]).iloc[bad[0]]
            found = "empty" if pd.isna(cell) or not str(cell).strip() else repr(str(cell))
            more = f" The same goes for {len(bad) - 1:,} more of its rows." if len(bad) > 1 else ""
            raise InputError(
                f"{self.name}, row {self.rows[bad[0]]}: {name} is {found}. {need}{more}"
            )

    def categories(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """A column's distinct values, and each row's index `[N]` among them. Empty cells are ""."""
        codes, values = pd.factorize(self[name], use_na_sentinel=False)
        return codes, ["" if pd.isna(value) else value for value in values.tolist()]

    def numbers(self, name: str, usual_mark: str | None = None) -> np.ndarray:
        """A column as floats `[N]`: NaN where a cell is empty, and infinite where it is text.

        `usual_mark` is the decimal mark to take if no cell of the table shows which it uses.
        """
        cells = self[name]
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
            return np.asarray(cells, float)
        text = pd.Series(cells).astype("str").fillna("")
        mark = self.decimal_mark or usual_mark
        if mark is None and self._has_semicolons:
            self.refuse(
                name,
                text.str.fullmatch(r"\W*[1-9]\d{0,2}\.\d{3}\W*"),
                "Its point may mark decimals or thousands. Save the numbers without separators of "
                "thousands, or with another number of decimals.",
            )
        if mark != ",":
            try:
                return _floats(text.mask(text == ""))
            except ValueError:
                pass  # not all are plain numbers
        text = text.str.strip().str.lower().str.replace("\u2212", "-")
        is_empty, is_percent = text.isin(_EMPTY), text.str.endswith("%")
        text = text.replace(_BOOLEANS).str.replace(_DECORATION, "", regex=True).str.strip()
        if mark is None:
            self.refuse(
                name,
                text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}"),
                "Its comma may mark decimals or thousands. Save the numbers without commas.",
            )
        separators = f"[{_SPACES}'\u2019{'.' if mark == ',' else ','}]"
        is_grouped = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}({separators}\d{{3}})+([.,]\d+)?")
        text = text.mask(is_grouped, text.str.replace(separators, "", regex=True))
        text = text.str.replace(",", ".")
        text = text.where(text.str.fullmatch(_NUMBER), "inf").mask(is_empty)
        return np.asarray(_floats(text) / np.where(is_percent, 100, 1))

    @functools.cached_property
    def decimal_mark(self) -> str | None:
        """The one that most cells use, leaving out those like 1,234, which could mean either."""
        votes: Counter[str] = Counter()
        for cells in self._columns.values():
            if cells.dtype.kind not in "biuf":
                for cell in set(map(str, np.asarray(cells[:_SAMPLE_ROWS]))):
                    number = re.sub(_DECORATION, "", cell).strip()
                    match = re.fullmatch(r"-?[\d.,\s]*([.,])\d+([eE]-?\d+)?", number)
                    if match and not re.fullmatch(r"-?[1-9]\d{0,2}([.,]\d{3})+", number):
                        votes[match[1]] += 1
        return max(votes, key=votes.__getitem__, default=None)


def read_table(source: Any, needed: Sequence[str]) -> Table:
    """Read a file, whose header is the first row with the `needed` columns, or take a DataFrame."""
    if not isinstance(source, str | os.PathLike):
        return as_table(source, "logged_data")
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with path.open("rb") as file:
                return as_table(pd.read_parquet(file), str(path))
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".gz", ".zip"):
            raise InputError(f"{path} is not a CSV or Parquet file. Save the log as one of those.")
        return _read_csv(path, needed)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (pd.errors.ParserError, csv.Error, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error


def as_table(data: Any, name: str) -> Table:
    """Of a DataFrame, a dict of columns, or a dict of one row's cells."""
    if not isinstance(data, pd.DataFrame | pd.Series | Mapping):
        raise InputError(f"{name} must be a DataFrame or a dict of columns.")
    _check_names(list(data.keys()), name)
    columns = {column: _as_array(cells) for column, cells in data.items()}
    if len(shapes := {cells.shape for cells in columns.values()}) != 1 or len(min(shapes)) != 1:
        raise InputError(f"{name} must have columns, all of one length.")
    return Table(columns, name, np.arange(1, min(shapes)[0] + 1))


def _as_array(cells: Any) -> Any:
    if isinstance(cells, pd.Series):
        return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array
    array = np.atleast_1d(cells)
    return np.atleast_1d(np.array(cells, object)) if array.dtype.kind == "U" else array


def _read_csv(path: Path, needed: Sequence[str]) -> Table:
    text = read_text(path, max_bytes=min(path.stat().st_size, runtime.usable_memory() // 8))
    delimiter, title_rows = _find_header(text, path, needed)
    data = io.BytesIO(text.encode())
    del text  # a log may take up much of the memory
    frame = pd.read_csv(
        data,
        sep=delimiter,
        skiprows=title_rows,
        header=None,  # or pandas would rename repeated names, and take longer rows for an index
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    names = [name.strip() or f"column {n}" for n, name in enumerate(frame.iloc[0], 1)]
    _check_names(names, str(path))
    is_filled = frame.iloc[1:] != ""
    rows = is_filled.index[is_filled.any(axis=1)]
    columns = {name: frame[n].array[rows] for n, name in enumerate(names)}
    return Table(columns, str(path), rows.to_numpy() + title_rows + 1, delimiter == ";")


def _find_header(text: str, path: Path, needed: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and the number of rows above the header."""
    widest: list[str] = []
    for delimiter in ",;\t|":
        lines = io.StringIO(text[: 2**17], newline="")
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(itertools.islice(rows, _HEADER_ROWS)):
            if set(map(column_key, needed)) <= set(map(column_key, cells)):
                return delimiter, number
            widest = max(widest, list(filter(None, cells)), key=len)
    raise InputError(
        f"{path} has no header with the columns {listed(map(repr, needed))}; it begins with "
        f"{listed(map(repr, widest[:30] or ['']))}. If they have other names, give them as "
        "action_column and reward_column."
    )


def _check_names(names: Sequence[Any], table: str) -> None:
    for key, count in Counter(map(column_key, names)).items():
        if count > 1:
            raise InputError(f"{table} has {count} columns named {key!r}. Rename or remove some.")


def _floats(text: pd.Series) -> np.ndarray:
    return np.asarray(text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))
