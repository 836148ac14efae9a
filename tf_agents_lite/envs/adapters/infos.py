"""A step's whole `info` as text, which workers can send and a replay can save."""

import json
from typing import Any

import numpy as np

WHOLE_INFO = "tal/info"  # among the keys asked of a group: each copy's info, as such text
_ARRAY = "tal/array"
_MOST_ELEMENTS = 256  # a larger array, such as a picture, would fill the memory


def _plain(value: object) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    is_small_array = isinstance(value, np.ndarray) and value.size <= _MOST_ELEMENTS
    return {_ARRAY: value.tolist()} if is_small_array else None  # type: ignore[attr-defined]


def _with_arrays(parsed: dict[str, Any]) -> Any:
    return np.array(parsed[_ARRAY]) if _ARRAY in parsed else parsed


info_to_text = json.JSONEncoder(skipkeys=True, default=_plain, separators=(",", ":")).encode
info_from_text = json.JSONDecoder(object_hook=_with_arrays).decode
