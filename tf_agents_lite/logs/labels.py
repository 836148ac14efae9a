"""When two labels name the same arm, category, column or row. It does not import pandas."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces.columns import Name


def label(value: object) -> str:
    """The text by which an arm or a category is known: 3, 3.0 and " 3" are one, as are True and
    "TRUE"."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def column_key(name: object) -> str:
    """A column's name, without regard to letter case or to what separates its words."""
    return re.sub(r"[\s_-]+", " ", label(name)).strip().casefold()


def as_written(number: float) -> float:
    """9.9, also for the 9.899999618530273 that a float32 makes of it."""
    is_float32 = abs(number) < 2**24 and float(np.float32(number)) == number
    return float(str(np.float32(number))) if is_float32 else float(number)


class Labels:
    """Finds values among names. A number matches any spelling of it, such as "9.90" or "01067",
    but two texts match only by their `label`."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._names = list(names)
        self._by_label = {label(name): index for index, name in enumerate(self._names)}
        self._by_number: dict[float | None, list[int]] = {}
        for index, name in enumerate(self._names):
            self._by_number.setdefault(_number(name), []).append(index)
        self._by_number.pop(None, None)

    def find(self, value: object) -> int | None:
        if (index := self._by_label.get(label(value))) is not None:
            return index
        equal = self._by_number.get(_number(value), [])
        if len(equal) != 1 or (isinstance(value, str) and isinstance(self._names[equal[0]], str)):
            return None
        return equal[0]


def in_order(values: Sequence[Name]) -> list[Name]:
    """Sorted, with one spelling of each."""
    ordered = sorted(values, key=lambda value: (isinstance(value, str), value))
    return list({label(value): value for value in ordered}.values())


def joined(known: Sequence[Name], names: Sequence[Name]) -> list[Name]:
    """The `known` names, and then those of `names` that are new, sorted."""
    labels = Labels(known)
    return [*known, *in_order([name for name in names if labels.find(name) is None])]


def alike(name: str, values: Sequence[Name]) -> list[str]:
    """A warning, if two of a column's values differ only in case, width, spaces or a full stop."""
    first: dict[str, Name] = {}
    for value in values:
        plain = re.sub(r"\s|\.$", "", unicodedata.normalize("NFKC", label(value)).casefold())
        if (other := first.setdefault(plain, value)) != value:
            return [f"{name} has both {other!r} and {value!r}, which count as different."]
    return []


def _number(value: object) -> float | None:
    text = re.sub(r",(\d\d?)$", r".\1", str(value))
    with contextlib.suppress(ValueError):
        if "_" not in text and abs(number := float(text)) < 2**53:  # larger ids would collide
            return as_written(number)
    return None


def index_of(table: Any) -> Any:
    """The labels of the rows of a DataFrame or of a dict of Series, and otherwise None."""
    if isinstance(table, Mapping):
        return next((x.index for x in table.values() if hasattr(x, "iloc")), None)
    return table.index if hasattr(table, "iloc") and table.ndim == 2 else None


def paired(index: Any, columns: Mapping[str, object]) -> list[Any]:
    """The values of `columns`, with each pandas object in the order of `index`, or of the first."""
    index = index_of(columns) if index is None else index
    return [
        _in_order_of(index, name, x) if hasattr(x, "iloc") else x for name, x in columns.items()
    ]


def is_default(index: np.ndarray | Sequence[int]) -> bool:
    return np.array_equal(index, np.arange(len(index)))


def _in_order_of(index: Any, name: object, values: Any) -> Any:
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
