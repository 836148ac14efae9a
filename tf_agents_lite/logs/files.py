"""Opens a log in any of its formats, through pandas."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tf_agents_lite.config.text_files import decoded
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.labels import column_key
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table, as_table

_HEADER_ROWS = 50  # where the header is looked for


def read_table(source: object, needed: Sequence[str], setting: str = "logged_data") -> Table:
    """Read a file, whose header is the first row with the `needed` columns, or take a DataFrame."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return _of_frame(source, setting)
    path = Path(source).expanduser()
    try:
        # A Path, unlike a string, is never taken for a URL.
        with pd.io.common.get_handle(
            path.absolute(), "rb", compression="infer", is_text=False
        ) as x:
            data = x.handle.read()
        if not data.strip():
            raise InputError(f"{path} is empty.")
        if data.startswith(b"PAR1"):
            return _of_frame(pd.read_parquet(io.BytesIO(data)), str(path))
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _read_workbook(data, path, needed)
        data = decoded(data, path, checks_words=True).encode()
        if {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}:
            as_given = {"dtype": False, "convert_dates": False, "convert_axes": False}
            lines = not data.lstrip().startswith(b"[")
            frame = pd.read_json(io.BytesIO(data), lines=lines, precise_float=True, **as_given)
            return _of_frame(frame, str(path))
        return _read_csv(data, path, needed)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Use a sample of its rows.") from None
    except Exception as error:  # each format and each compression has errors of its own
        reason = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _of_frame(frame: object, name: str) -> Table:
    table = as_table(frame, name)
    if all(pd.api.types.infer_dtype(table[column]) == "string" for column in table.names):
        table.delimiter = ","  # where even the rewards are text, no type has been declared
    return table


def _read_csv(data: bytes, path: Path, needed: Sequence[str]) -> Table:
    start = data[: 2**17].decode(errors="ignore")
    by_delimiter = {
        mark: csv.reader(io.StringIO(start), delimiter=mark, skipinitialspace=True)
        for mark in ",;\t|"
    }
    delimiter, title_rows = min(_find_headers(by_delimiter, path, needed), key=lambda x: x[1])
    frame = pd.read_csv(
        io.BytesIO(data),
        sep=delimiter,
        skiprows=title_rows,
        header=None,  # or pandas would rename repeated names, and take longer rows for an index
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    table = _below_header(frame, path, title_rows, delimiter)
    for name in table.names if b'"' in data else ():
        # A cell may have line breaks. But with a row's delimiters for each, it swallowed rows.
        breaks, marks = (pd.Series(table[name]).str.count(f"[{x}]") for x in ("\n", delimiter))
        has_rows = (breaks > 0) & (marks >= (len(table.names) - 1) * np.maximum(breaks / 2, 1))
        table.refuse(name, has_rows, "A stray quote makes it swallow the rows below. Remove that.")
    return table


def _read_workbook(data: bytes, path: Path, needed: Sequence[str]) -> Table:
    sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False)
    found = _find_headers({name: x.to_numpy() for name, x in sheets.items()}, path, needed)
    if len(found) > 1:
        raise InputError(f"{path} has a log in {listed(x for x, _ in found)}. Keep one sheet.")
    ((sheet, title_rows),) = found
    return _below_header(sheets[sheet][title_rows:], path, title_rows, ",")


def _find_headers(
    readings: Mapping[str, Iterable[Sequence[str]]], path: Path, needed: Sequence[str]
) -> list[tuple[str, int]]:
    """The readings that have a header, each with the number of rows above it."""
    found = []
    widest: list[str] = []
    for key, rows in readings.items():
        for number, cells in enumerate(itertools.islice(rows, _HEADER_ROWS)):
            keys = set(map(column_key, cells))
            if len(keys - {""}) > 1 and set(map(column_key, needed)) <= keys:
                found.append((key, number))
                break
            widest = max(widest, list(cells), key=len)
    if not found and not needed:
        raise InputError(f"{path} has no header with two columns or more.")
    if not found:
        raise InputError(
            f"{path} has no header with the columns {listed(map(repr, needed))}; it begins with "
            f"{listed([repr(x) for x in widest[:30] if x != ''] or ['nothing'])}. If they have "
            "other names, give them as action_column and reward_column."
        )
    return found


def _below_header(frame: pd.DataFrame, path: Path, title_rows: int, delimiter: str) -> Table:
    names = [str(name).strip() or f"column {n}" for n, name in enumerate(frame.iloc[0], 1)]
    rows = 1 + np.flatnonzero((frame.iloc[1:] != "").any(axis=1))
    columns = (cells.iloc[rows] for _, cells in frame.items())
    return Table(zip(names, columns, strict=True), str(path), rows + title_rows + 1, delimiter)
