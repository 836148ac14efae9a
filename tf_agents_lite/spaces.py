"""Gymnasium spaces as flat, named leaves. Inside the library, values are `{leaf name: array}`."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.errors import InputError

MASK = "action_mask"
MAX_CHOICES = 1_000_000
_ENCODABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Arrays = dict[str, np.ndarray]
Path = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array-valued part of a space."""

    name: str  # safe as a tensor or file name
    label: str  # as the user would index it
    path: Path
    space: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(side) for side in self.space.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_box(self) -> bool:
        return isinstance(self.space, spaces.Box)

    @cached_property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @cached_property
    def dtype(self) -> type[np.generic]:
        """The type in tensors and buffers."""
        if self.is_categorical:
            return np.int32
        return np.uint8 if self.is_box and self.space.dtype == np.uint8 else np.float32

    @cached_property
    def counts(self) -> np.ndarray:
        """For a categorical leaf, the number of choices in each of its components."""
        is_single = isinstance(self.space, spaces.Discrete)
        return np.ravel(self.space.n if is_single else self.space.nvec).astype(np.int64)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        if self.is_box:
            return self.space.low.astype(np.float64), self.space.high.astype(np.float64)
        if self.is_categorical:
            low = np.asarray(self.space.start, np.float64)
            return low, low + self.counts.reshape(self.shape) - 1
        return np.zeros(self.shape), np.ones(self.shape)

    @cached_property
    def image_axes(self) -> tuple[int, int] | None:
        """The height and width axes, if this is an image or a stack of images."""
        rank = len(self.shape)
        if not self.is_box or not 2 <= rank <= 4:
            return None
        if rank == 2:
            is_picture = self.space.dtype.kind in "iub" and min(self.shape) >= 5
            return (0, 1) if is_picture else None
        first = rank - 3 if self.shape[-1] <= self.shape[-3] else rank - 2
        return (first, first + 1) if min(self.shape[first : first + 2]) >= 3 else None

    def pick(self, nested: Any) -> Any:
        for key in self.path:
            nested = nested[key]
        return nested


class Layout:
    """The leaves of a space, in an order that does not depend on the order of its keys."""

    def __init__(self, space: spaces.Space[Any], root: str, skip: Any = None) -> None:
        self.space = space
        self.leaves: list[Leaf] = []
        self.unsupported: list[str] = []
        for path, part in _walk(space, ()):
            label = root + "".join(f"[{key!r}]" for key in path)
            if skip is not None and path[:1] == (skip,):
                continue
            if not isinstance(part, _ENCODABLE) or 0 in (part.shape or ()):
                self.unsupported.append(f"{label} ({type(part).__name__})")
                continue
            name = re.sub("[^a-z0-9]+", "_", "_".join(map(str, (root, *path))).lower())
            while any(leaf.name == name for leaf in self.leaves):
                name += "_"
            leaf = Leaf(name, label, path, part)
            if leaf.is_categorical and leaf.counts.sum() > MAX_CHOICES:
                raise InputError(f"{label} has more than {MAX_CHOICES:,} choices, the limit.")
            if leaf.is_categorical and np.abs(leaf.bounds).max() >= 2**31:
                raise InputError(f"{label} must fit 32-bit integers. Lower its start.")
            self.leaves.append(leaf)

    def outline(self, bounds: bool = False) -> list[Any]:
        """What must agree for the same network to apply: a Box's `bounds` only if asked."""
        return [
            (
                leaf.path,
                type(leaf.space),
                leaf.shape,
                [x.tolist() for x in leaf.bounds] if bounds or not leaf.is_box else None,
            )
            for leaf in self.leaves
        ]

    def nest(self, values: Mapping[str, Any]) -> Any:
        """Arrange one value per leaf in the shape of the space."""
        if not self.leaves[0].path:
            return values[self.leaves[0].name]
        by_path = {leaf.path: values[leaf.name] for leaf in self.leaves}

        def build(space: Any, path: Path) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: build(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*path, index)) for index, part in enumerate(space))
            return by_path[path]

        return build(self.space, ())


class Interface:
    """All that a policy knows about an environment."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        masked: bool = False,
        time_limit: int | None = None,
    ) -> None:
        self.mask_in_observation = (
            isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
        )
        self.observation = Layout(observation_space, "observation", skip=MASK)
        self.action = Layout(action_space, "action")
        self.masked = masked or self.mask_in_observation
        self.time_limit = time_limit
        kinds = "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        if self.action.unsupported or not self.action.leaves:
            found = ", ".join(self.action.unsupported) or action_space
            raise InputError(f"Unsupported action space: {found}. Wrap it into a {kinds}.")
        if not self.observation.leaves:
            found = ", ".join(self.observation.unsupported) or observation_space
            raise InputError(f"Unsupported observation space: {found}. Wrap it into a {kinds}.")
        self.choices = [leaf for leaf in self.action.leaves if leaf.is_categorical]
        self.mask_size = sum(int(leaf.counts.sum()) for leaf in self.choices)
        if self.masked and not self.choices:
            raise InputError(f"{MASK} applies to Discrete and MultiDiscrete actions. Remove it.")

    @cached_property
    def observed(self) -> dict[str, tuple[tuple[int, ...], type[np.generic]]]:
        """The shape and type of each array in one flat observation, the mask included."""
        arrays = {leaf.name: (leaf.shape, leaf.dtype) for leaf in self.observation.leaves}
        return arrays | ({MASK: ((self.mask_size,), np.bool_)} if self.masked else {})

    def flat_mask(self, mask: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Return `[*batch, mask_size]` flags, given a mask that is flat or nested like actions."""
        is_nested = bool(self.choices[0].path) and isinstance(mask, Mapping | tuple)
        if is_nested:
            mask = tuple(_mask_of(leaf, mask, batch) for leaf in self.choices)
        flat = _joined(mask, batch)
        if flat.shape != (*batch, self.mask_size):
            raise ValueError(f"{MASK} has {flat.shape[-1]} flags for {self.mask_size} choices")
        return flat != 0

    def exact_actions(self, actions: Mapping[str, Any]) -> Arrays:
        """Give batched actions the space's own types, so that it contains them."""
        exact = {}
        for leaf in self.action.leaves:
            exact[leaf.name] = np.array(actions[leaf.name], leaf.space.dtype)
            if leaf.is_box and leaf.space.dtype != np.float32:  # rounding may have crossed a bound
                exact[leaf.name] = np.clip(exact[leaf.name], leaf.space.low, leaf.space.high)
        return exact

    def single_action(self, exact: Arrays, row: int) -> Any:
        return self.action.nest(
            {
                leaf.name: exact[leaf.name][row, ...] if leaf.is_box else exact[leaf.name][row]
                for leaf in self.action.leaves
            }
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _space_to_json(self.observation.space),
            "action_space": _space_to_json(self.action.space),
            "masked": self.masked,
            "time_limit": self.time_limit,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Interface":
        observation, action = (
            _space_from_json(data[f"{k}_space"]) for k in ("observation", "action")
        )
        return cls(observation, action, data["masked"], data["time_limit"])


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays named `prefix/...`, without the prefix."""
    start = len(prefix) + 1
    return {name[start:]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def _walk(space: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _walk(part, (*path, index))
    else:
        yield path, space


def _mask_of(leaf: Leaf, mask: Any, batch: tuple[int, ...]) -> Any:
    """A leaf that the mask leaves out, or gives None for, is free."""
    for key in leaf.path:
        mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
        if mask is None:
            return np.ones((*batch, leaf.counts.sum()))
    return mask


def _joined(mask: Any, batch: tuple[int, ...]) -> np.ndarray:
    """Flatten an array, or Gymnasium's form for MultiDiscrete: one array per component."""
    is_parts = isinstance(mask, tuple) or (isinstance(mask, list) and not batch)
    if is_parts and not all(np.isscalar(part) for part in mask):
        return np.concatenate([_joined(part, batch) for part in mask], -1)
    return np.reshape(mask, (*batch, -1))


def _space_to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str)
        return {"type": "Dict", "parts": [[key, _space_to_json(space[key])] for key in keys]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [_space_to_json(part) for part in space]}
    if not isinstance(space, _ENCODABLE):
        return {"type": "Ignored"}
    kind = next(kind.__name__ for kind in _ENCODABLE if isinstance(space, kind))
    leaf = Leaf("", "", (), space)
    # As text, because JSON has no infinity and loses large integers.
    bounds = (leaf.space.low, leaf.space.high) if leaf.is_box else np.array(leaf.bounds, np.int64)
    low, high = (
        [str(x) for x in np.ravel(bound)[: 1 if np.unique(bound).size == 1 else None].tolist()]
        for bound in bounds
    )
    return {
        "type": kind,
        "shape": list(leaf.shape),
        "dtype": str(space.dtype),
        "low": low,
        "high": high,
    }


def _space_from_json(data: Mapping[str, Any]) -> spaces.Space[Any]:
    kind = data["type"]
    if kind == "Dict":
        return spaces.Dict([(key, _space_from_json(part)) for key, part in data["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([_space_from_json(part) for part in data["parts"]])
    if kind == "Ignored":
        return spaces.Space()
    shape, dtype = tuple(data["shape"]), np.dtype(data["dtype"])
    read = {"f": float, "b": "True".__eq__}.get(dtype.kind, int)
    low, high = (
        np.resize(np.array([read(x) for x in data[k]], dtype), shape) for k in ("low", "high")
    )
    if kind == "Box":
        return spaces.Box(low, high, shape, dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype.type)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
