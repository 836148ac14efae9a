"""One array-valued part of a space."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

MASK = "action_mask"
# With several agents, these may stand beside an observation, and come from the info:
TURN = "to_move"  # a flag for each agent, where they take turns
STATE = "global_state"  # what a central critic sees
ENCODABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Arrays = dict[str, np.ndarray]
Path = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """A Box, Discrete, MultiDiscrete or MultiBinary at `path` within a nested space."""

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

    @cached_property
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

    @cached_property
    def blank(self) -> np.ndarray:
        """Its value that is nearest to zero."""
        return np.clip(np.zeros(self.shape), *self.bounds)

    def outline(self, bounds: bool) -> tuple[object, ...]:
        limits = [x.tolist() for x in self.bounds] if bounds or not self.is_box else None
        # A saved space comes back as Gymnasium's own class, even if it was of a subclass.
        kind = next(x for x in type(self.space).__mro__ if x.__module__.startswith("gymnasium."))
        return self.path, kind, self.shape, limits

    def pick(self, nested: Any) -> Any:
        """Return this leaf's part of a nested value."""
        for key in self.path:
            nested = nested[key]
        return nested


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays named `prefix/...`, without the prefix."""
    start = len(prefix) + 1
    return {name[start:]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def walk(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """The parts that are neither Dict nor Tuple, with a Dict's keys sorted."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from walk(part, (*path, index))
    else:
        yield path, space
