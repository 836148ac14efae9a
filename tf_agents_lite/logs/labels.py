"""When two spellings name the same arm, category or column."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

Name = str | int | float  # of an arm or a category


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


def _number(value: object) -> float | None:
    text = re.sub(r",(\d\d?)$", r".\1", str(value))
    with contextlib.suppress(ValueError):
        if "_" not in text and abs(number := float(text)) < 2**53:  # larger ids would collide
            return as_written(number)
    return None
