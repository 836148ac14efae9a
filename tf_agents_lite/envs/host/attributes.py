"""The state that an environment keeps in its attributes from one episode to the next."""

import itertools
import random
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.requests import INNER, all_layers

Values = list[dict[str, Any]]  # each layer's attributes
Numbers = dict[str, tuple[float, str]]  # by `Class.attribute`: a value, and its NumPy type if any
Changes = dict[str, tuple[int, int]]  # of whole numbers, likewise: before and after

_DEPTH = 3  # of the containers and objects that a checksum looks into
_MOST_PARTS, _MOST_ELEMENTS = 2_000, 20_000  # that it reads of one attribute, and of one array


class Attributes:
    """Those of one environment and its wrappers.

    Only a number that the constructor set, and that has changed since, is ever written. Anything
    else may be a handle of this process or be shared with the caller, so it is only compared.
    """

    def __init__(self, env: gym.Env, has_checksums: bool) -> None:
        self._layers = [x for x in all_layers(env) if _package(x) != "tf_agents_lite"]
        self._first_numbers = {
            _label(layer, name): (index, name, value)
            for index, layer in enumerate(self._layers)
            for name, value in _attributes(layer).items()
            if is_number(value)
        }
        self._first_checksums = self._checksums() if has_checksums else None

    def values(self) -> Values:
        """A shallow copy, which is quick enough to take for every episode."""
        return [vars(layer).copy() for layer in self._layers]

    def numbers(self, moments: list[Values]) -> list[Numbers]:
        """For each of `moments`, the numbers that at any of them differ from the constructor's."""
        found: list[Numbers] = [{} for _ in moments]
        for label, (index, name, first) in self._first_numbers.items():
            values = [moment[index].get(name, first) for moment in moments]
            if all(map(is_number, values)) and any(value != first for value in values):
                for numbers, x in zip(found, values, strict=True):
                    is_numpy = isinstance(x, np.generic)
                    numbers[label] = (x.item(), x.dtype.name) if is_numpy else (x, "")
        return found

    def set_numbers(self, numbers: Numbers) -> None:
        for label in numbers.keys() & self._first_numbers.keys():
            (index, name, _), (value, dtype) = self._first_numbers[label], numbers[label]
            if is_number(typed := np.dtype(dtype).type(value) if dtype else value):
                vars(self._layers[index])[name] = typed

    def changes_since(self, before: Values) -> Changes:
        old, new = self.numbers([before, self.values()])
        pairs = {label: (old[label][0], new[label][0]) for label in new}
        return {k: (a, b) for k, (a, b) in pairs.items() if type(a) is type(b) is int and a != b}

    def leave_handles(self, own: Changes, other: Changes) -> None:
        """Do not restore a number that the same seeded reset changed differently in another copy.
        It belongs to the process, as the id of a simulator's connection does."""
        for label in own.keys() | other.keys():
            unmoved = ((own | other)[label][0],) * 2
            (a, b), (c, d) = own.get(label, unmoved), other.get(label, unmoved)
            if b != d and b - a != d - c:  # a counter may only have begun elsewhere
                self._first_numbers.pop(label, None)

    def changed_checksums(self) -> dict[str, int]:
        """A checksum of each attribute that is not as the constructor left it."""
        if (first := self._first_checksums) is None:
            return {}
        unset = checksum(None)
        return {k: x for k, x in self._checksums().items() if x != first.get(k, unset)}

    def _checksums(self) -> dict[str, int]:
        # Gymnasium's own classes carry only logs between episodes.
        return {
            _label(layer, name): checksum(x)
            for layer in self._layers
            if _package(layer) != "gymnasium"
            for name, x in _attributes(layer).items()
            if name not in INNER
        }


def is_number(value: object) -> bool:
    return type(value) in (bool, int, float) or isinstance(value, np.integer | np.floating)


def checksum(value: object) -> int:
    return zlib.crc32(b"".join(itertools.islice(_parts(value), _MOST_PARTS)))


def _attributes(layer: object) -> dict[str, Any]:
    named = {**vars(type(layer)), **vars(layer)}
    return {name: value for name, value in named.items() if not name.startswith("__")}


def _package(layer: object) -> str:
    return type(layer).__module__.partition(".")[0]


def _label(layer: object, name: str) -> str:
    return f"{type(layer).__name__}.{name}"


def _parts(value: object, depth: int = _DEPTH) -> Iterator[bytes]:
    """The data in `value` that is the same in every process."""
    if value is None or isinstance(value, int | float | str | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield b"" if value.dtype.hasobject else value.flat[:_MOST_ELEMENTS].tobytes()
    elif isinstance(value, np.random.Generator):
        yield repr(value.bit_generator.state).encode()
    elif isinstance(value, np.random.RandomState):
        yield from _parts(value.get_state())
    elif isinstance(value, random.Random):
        yield from _parts(value.getstate())
    elif isinstance(value, dict | list | tuple | deque | set):
        yield b"%d:" % len(value)
        is_ordered = not isinstance(value, set)
        items = value.values() if isinstance(value, Mapping) else value
        for item in items if depth and is_ordered else ():
            yield from _parts(item, depth - 1)
    elif depth and not (callable(value) or isinstance(value, gym.Space | ModuleType)):
        yield from _parts(getattr(value, "__dict__", None), depth - 1)
