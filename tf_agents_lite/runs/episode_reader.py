"""Reads episodes.csv, as we write it or as a spreadsheet saves it again."""

import array
import contextlib
import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from tf_agents_lite.config.text_files import read_text
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import Arrays

MAX_BYTES = 32 * 2**20
_REQUIRED = ("step", "return", "length", "seconds", "episodes")
_COUNTS = ("step", "episodes")
_HEADER = re.compile(r"^(?=.*\bstep\b)(?=.*\breturn\b).*", re.IGNORECASE | re.MULTILINE)


def read_episodes(path: Path, skip_damaged: bool = False) -> Arrays:
    """Return the file's columns, in order of step.

    Args:
        path: the file. A last line that a live run has not finished writing is left out.
        skip_damaged: leave out rows that cannot be read, rather than refuse the file.
    """
    text = read_text(path, MAX_BYTES)
    if (header := _HEADER.search(text)) is None:
        raise InputError(f"{path} is damaged: no line names the columns {', '.join(_REQUIRED)}.")
    body, title_lines = text[header.start() :], text.count("\n", 0, header.start())
    delimiter = next((mark for mark in ";\t|," if mark in header[0]), " ")
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    has_decimal_commas = "." not in body  # we always write the seconds with decimals
    numbers, ended_lines = array.array("d"), body.count("\n")
    try:
        names = [name.strip() for name in next(reader)]
        if not set(_REQUIRED) <= set(names):  # their case was changed
            names = [name.lower() for name in names]
        if wrong := [name for name in _REQUIRED if names.count(name) != 1]:
            raise ValueError(f"it needs one column named {wrong[0]}")
        for row in (row for row in reader if "".join(row).strip()):
            try:
                numbers.extend(_parse_row(names, row, has_decimal_commas))
            except ValueError:
                if not skip_damaged and reader.line_num <= ended_lines:
                    raise
    except (ValueError, csv.Error) as error:
        line = title_lines + reader.line_num
        raise InputError(f"{path} is damaged at line {line}: {error}.") from None
    table = np.reshape(numbers, (-1, len(names)))
    order = table[:, names.index("step")].argsort(kind="stable")
    return dict(zip(names, table[order].T, strict=True))


def _parse_row(names: list[str], row: list[str], has_decimal_commas: bool) -> list[float]:
    """A cell that is no number is NaN, except in the required columns."""
    if any(row[len(names) :]) or any(names[len(row) :]):
        raise ValueError(f"it has {len(row)} cells for {len(names)} columns")
    numbers = [math.nan] * len(names)
    for index, (name, cell) in enumerate(zip(names, row, strict=False)):
        with contextlib.suppress(ValueError):
            numbers[index] = float(cell.replace(",", ".") if has_decimal_commas else cell)
        is_bad_count = name in _COUNTS and (numbers[index] < 1 or not numbers[index].is_integer())
        if is_bad_count or (name in _REQUIRED and not math.isfinite(numbers[index])):
            raise ValueError(f"{name} cannot be {cell[:30]!r}. Write plain numbers, as in 1024.5")
    return numbers
