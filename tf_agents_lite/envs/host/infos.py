"""A step's whole `info` as text, which workers can send and a replay can save.

The text is JSON, in which a list is a tag and its contents. Reading it runs no code, and a value
comes back as it was, or not at all.
"""

import base64
import enum
import json
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

WHOLE_INFO = "tal/info"  # among the keys asked of a group: each copy's info, as such text
_MOST_ELEMENTS = 10_000  # a larger array, such as a picture, would slow every step
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_ENUMS: dict[str, type[enum.Enum]] = {}  # those that steps have given in this process
_dumps = json.JSONEncoder(separators=(",", ":")).encode


class NotKept(BaseException):
    """Reading a value that was left out raises this. It is no `Exception`, so that it passes
    through the reader's own handlers.

    Attributes:
        cause: why the value could not be kept, or "" if it only seemed unneeded.
    """

    def __init__(self, cause: str = "") -> None:
        self.cause = cause


class NoInfo(dict):
    """An info of which nothing was kept."""

    def _refuse(self, *args: object) -> NoReturn:
        raise NotKept

    __getitem__ = __contains__ = __iter__ = __len__ = get = keys = values = items = _refuse
    pop = copy = _refuse


class Info(dict):
    """An info that notes which of its keys are read."""

    def __init__(self, items: Iterable[tuple[Hashable, object]]) -> None:
        super().__init__(items)
        self.keys_read: set[Hashable] = set()

    def __getitem__(self, key: Hashable) -> object:
        self.keys_read.add(key)
        if isinstance(value := super().__getitem__(key), NotKept):
            raise NotKept(value.cause and f"{key!r} holds {value.cause}")
        return value

    def __iter__(self) -> Iterator[Hashable]:  # else `dict(info)` would bypass `__getitem__`
        return super().__iter__()

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]

    def pop(self, key: Hashable, *default: object) -> object:
        self.get(key)
        return super().pop(key, *default)

    def copy(self) -> dict:
        return dict(self)


def info_to_text(info: Mapping) -> str:
    try:
        return _dumps(_tagged(dict(info)))
    except (NotKept, RecursionError):  # it has a key that cannot be kept, or holds itself
        return _dumps(["absent", "the info is no plain dict"])


def info_from_text(text: str) -> dict:
    return _untagged(json.loads(text)) if text else NoInfo()


def with_only(text: str, keys: Container[Hashable]) -> str:
    """Return an info's text without the values of other keys than `keys`."""
    tag, items = json.loads(text)
    return _dumps([tag, [[k, v if _untagged(k) in keys else ["absent", ""]] for k, v in items]])


def _tagged(value: Any) -> object:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, dict):
        return ["dict", [[_tagged(key), _tagged_or_absent(x)] for key, x in value.items()]]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [_tagged(item) for item in value]]
    if isinstance(value, enum.Enum) and value.name in type(value).__members__:
        _ENUMS[name := f"{kind.__module__}.{kind.__qualname__}"] = kind
        return ["enum", [name, value.name]]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind not in "OV":
        if value.size > _MOST_ELEMENTS:
            raise NotKept(f"an array of over {_MOST_ELEMENTS:,} numbers")
        array = np.asarray(value)
        data = base64.b64encode(array.tobytes()).decode()
        return ["array" if kind is np.ndarray else "scalar", [array.dtype.str, array.shape, data]]
    raise NotKept(f"an object of type {kind.__name__}")


def _tagged_or_absent(value: object) -> object:
    try:
        return _tagged(value)
    except NotKept as error:
        return ["absent", error.cause]


def _untagged(value: Any) -> Any:
    match value:
        case ["dict", items]:
            return Info((_untagged(key), _untagged_or_absent(x)) for key, x in items)
        case ["enum", [kind, name]] if kind in _ENUMS:
            return _ENUMS[kind][name]
        case ["enum", _]:  # of before a resume, and not given since
            raise NotKept
        case ["array" | "scalar" as tag, [dtype, shape, data]]:
            array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
            return array if tag == "array" else array[()]
        case ["absent", cause]:
            raise NotKept(cause)
        case [tag, items]:
            return _COLLECTIONS[tag](map(_untagged, items))
    return value


def _untagged_or_absent(value: object) -> object:
    try:
        return _untagged(value)
    except NotKept as error:
        return NotKept(error.cause)
