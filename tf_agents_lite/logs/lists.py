"""Columns whose cells each list some names, such as the arms that were available."""

import re
from typing import Any

import numpy as np

from tf_agents_lite.logs.labels import Name
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table


def listed_names(table: Table, name: str, known: list[Name]) -> tuple[np.ndarray, list[Name]]:
    """Flags `[N, M]` of the names in each row, and those M names.

    A cell is a list, or text such as `a|b`, `a, b`, `3 7` or `["a", "b"]`. `known` are some of the
    names, which show whether a space or a comma is part of a name.
    """
    cells = pd.Series([_hashable(cell) for cell in table[name]], dtype=object)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    text = "\0".join(cell for cell in distinct if isinstance(cell, str))
    within_names = "".join(map(str, known))
    separators = [mark for mark in "|;, " if mark in text and mark not in within_names]
    lists = [_split(cell, re.escape(separators[0]) if separators else "\0") for cell in distinct]

    names = Table([(name, [x for own in lists for x in own])], table.name, delimiter=",")
    members, values = names.categories(name)
    flags = np.zeros((len(lists), len(values)), bool)
    flags[np.repeat(np.arange(len(lists)), list(map(len, lists))), members] = True
    is_named = np.array([value != "" for value in values], bool)
    return flags[:, is_named][codes], [value for value in values if value != ""]


def _hashable(cell: Any) -> object:
    return tuple(cell) if pd.api.types.is_list_like(cell) else cell


def _split(cell: object, separator: str) -> list[object]:
    if isinstance(cell, tuple):
        return list(cell)
    if not isinstance(cell, str):
        return [cell]
    if re.match(r"""\s*[\[({]\s*["']""", cell):
        return [name for _, name in re.findall(r"""(["'])(.*?)\1""", cell)]
    return list(re.split(separator, re.sub(r"^\s*[\[({](.*)[])}]\s*$", r"\1", cell, flags=re.S)))
