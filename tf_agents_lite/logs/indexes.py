"""Pairs the rows of pandas objects by their labels. It does not import pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_agents_lite.errors import InputError


def index_of(table: Any) -> Any:
    """The labels of the rows of a DataFrame or of a dict of Series, and otherwise None."""
    if isinstance(table, Mapping):
        return next((x.index for x in table.values() if hasattr(x, "iloc")), None)
    return table.index if hasattr(table, "iloc") and table.ndim == 2 else None


def paired(index: Any, columns: Mapping[Any, Any]) -> list[Any]:
    """The values of `columns`, with each pandas object in the order of `index`, or of the first."""
    index = index_of(columns) if index is None else index
    return [_in_order(index, name, x) if hasattr(x, "iloc") else x for name, x in columns.items()]


def is_default(index: Any) -> bool:
    return np.array_equal(index, np.arange(len(index)))


def _in_order(index: Any, name: object, values: Any) -> Any:
    own = values.index
    if len(own) != len(index) or len(own) < 2 or own.equals(index):
        return values
    are_same = own.is_unique and index.is_unique and own.isin(index).all()
    # pandas numbers the rows afresh in a merge or a new Series, so such labels may mean nothing.
    is_numbered = is_default(own) or is_default(index)
    if are_same and not is_numbered:
        return values.reindex(index)
    if is_numbered and not are_same:
        return values
    raise InputError(
        f"The index of {name} differs from that of the other columns. To pair the rows by label, "
        "give all one order with .loc or .sort_index(). To pair them by position, use .to_numpy()."
    )
