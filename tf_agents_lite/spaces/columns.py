"""The columns of a log, and the spaces of a policy that learned from them.

Functions with the argument `xp` compute with NumPy or with `keras.ops`, so that a loaded policy, an
export and a network that builds on one all read the columns alike.
"""

import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tf_agents_lite.data import Nest
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.spaces.layout import Layout
from tf_agents_lite.spaces.leaf import Leaf

Name = str | int | float  # of an arm or a category
Place = tuple[Leaf, int]  # one number of a space: a leaf, and a flat index within it


class Column(NamedTuple):
    """One feature for each of its `categories`, or else its number. Where numbers were missing in
    training, one more feature says so. It is stored as `_asdict()`, so a new field needs a default.
    """

    name: str
    categories: list[Name] | None = None
    mean: float | None = None  # stands in for an empty cell, which is otherwise refused
    empty_cells: int = 0
    decimal_mark: str | None = None
    has_thousands: bool = True  # if not, 2.125 among decimal commas is no likelier to be 2125
    unit: str = ""
    placeholders: list[str] | None = None  # words such as "unknown", which count as empty cells
    low: float | None = None  # these two stand in for any numbers beyond them
    high: float | None = None
    sizes: list[float] | None = None  # the median and the largest magnitude in training, without 0
    # Of an action whose range depends on another's category: that column's name, and this one's
    # lowest and highest number (or index) with each category.
    follows: str | None = None
    ranges: list[list[float]] | None = None

    @property
    def width(self) -> int:
        return 1 + (self.empty_cells > 0) if self.categories is None else len(self.categories)

    def describe(self) -> str:
        if self.categories is not None:
            first = [repr(category) for category in self.categories[:4]]
            more = ", ..." if self.width > len(first) else ""
            kind = "category" if self.width == 1 else "categories"
            return f"{self.width:,} {kind} ({', '.join(first)}{more})"
        empty = " or ".join(["empty", *map(repr, self.placeholders or [])])
        return f"numbers, {self.empty_cells:,} of them {empty}" if self.empty_cells else "numbers"

    @property
    def has_names(self) -> bool:
        """Whether its categories are other than numbers that a tensor can hold."""
        return any(isinstance(x, str) or abs(x) >= 2**31 for x in self.categories or ())

    @property
    def codes(self) -> np.ndarray:
        """What stands for each category in a tensor: the number that it is, or else its index."""
        codes = np.arange(self.width) if self.has_names else np.array(self.categories)
        return codes.astype(np.int32 if codes.dtype.kind == "i" else np.float32)

    def decoded(self, values: Nest, xp: ModuleType) -> Nest:
        """Turn `codes` `[...]` into indices of categories, or -1. Numbers stay as they are."""
        if self.categories is None:
            return values
        is_equal = xp.equal(xp.expand_dims(values, -1), self.codes)
        return xp.max(xp.where(is_equal, np.arange(self.width, dtype=np.int32), -1), -1)

    def encoded(self, values: Nest, xp: ModuleType) -> Nest:
        """The inverse of `decoded`."""
        return values if self.categories is None else xp.take(self.codes, values, 0)


class Columns(NamedTuple):
    """Those that a policy reads and those that it gives, each in the log's order."""

    features: list[Column]
    actions: list[Column]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Columns":
        return cls(*([Column(**column) for column in data[side]] for side in cls._fields))

    def to_json(self) -> dict[str, object]:
        return {side: [x._asdict() for x in columns] for side, columns in self._asdict().items()}

    @property
    def categories(self) -> dict[str, list[Name]]:
        return {x.name: x.categories for side in self for x in side if x.categories is not None}

    @property
    def row(self) -> Layout:
        """A leaf for each feature, in their order, as an export takes it."""
        parts: dict[str, spaces.Space] = {}
        for column in self.features:
            codes = (
                np.array([-np.inf, np.inf], np.float32)
                if column.categories is None
                else column.codes
            )
            parts[column.name] = spaces.Box(codes.min(), codes.max(), (), codes.dtype.type)
        layout = Layout(spaces.Dict(parts), "observation")
        layout.leaves.sort(key=lambda leaf: list(parts).index(leaf.path[0]))
        return layout

    @property
    def observation_space(self) -> spaces.Dict:
        """Two leaves at most, since each costs time to trace and to compile."""
        numbers = sum(x.width for x in self.features if x.categories is None)
        # One choice more stands for the categories that the log did not have.
        counts = [x.width + 1 for x in self.features if x.categories is not None]
        parts: dict[str, spaces.Space] = {}
        if numbers:
            parts["numbers"] = spaces.Box(-np.inf, np.inf, (numbers,))
        if counts:
            parts["categories"] = spaces.MultiDiscrete(counts)
        return spaces.Dict(parts)

    def observation(self, values: Sequence[Nest], xp: ModuleType) -> dict[str, Nest]:
        """Return that space's leaves `[..., width]`, by their names.

        Args:
            values: for each feature, `[...]`: numbers or NaN, or the indices of categories or -1.
        """
        numbers, categories = [], []
        for column, own in zip(self.features, values, strict=True):
            if column.categories is not None:
                categories.append(xp.where(own < 0, column.width, own))
                continue
            kept = own if column.low is None else xp.clip(own, column.low, column.high)
            if column.empty_cells:
                is_empty = xp.isnan(own)
                numbers += [xp.where(is_empty, column.mean, kept), xp.where(is_empty, 1.0, 0.0)]
            else:
                numbers.append(kept)
        parts = {"observation_numbers": numbers, "observation_categories": categories}
        return {name: xp.stack(part, -1) for name, part in parts.items() if part}

    def action_leaves(self, action: Layout) -> list[Leaf]:
        """The leaf of each action column. A lone column is the whole space, and others are keys."""
        by_path = {leaf.path: leaf for leaf in action.leaves}
        return [by_path.get((column.name,)) or by_path[()] for column in self.actions]


def places_of(names: Sequence[str], layout: Layout) -> dict[str, Place]:
    """Where columns lie in an environment's space, for those that have a place.

    A column is named as a key of a Dict, with an index if that holds several numbers. A space that
    is one array takes as many columns as it has numbers, in their order.
    """
    places = [(leaf, index) for leaf in layout.leaves for index in range(leaf.size)]
    by_key = {}
    for leaf, index in places:
        for stem in (leaf.name, leaf.path, leaf.path[-1:] or leaf.name[:3]):
            by_key[_key(stem, index if leaf.size > 1 else "")] = leaf, index
    named = {name: by_key[_key(name)] for name in names if _key(name) in by_key}
    is_by_order = len(layout.leaves) == 1 and len(named) < len(names) == len(places)
    return dict(zip(names, places, strict=True)) if is_by_order else named


class Matching(NamedTuple):
    """Lets a policy that learned from a log act in an environment."""

    columns: Columns
    features: list[Place]  # of each column, in the environment's observation
    actions: list[Place]  # and in its action

    @classmethod
    def of(cls, columns: Columns, observation: Layout, action: Layout) -> "Matching":
        found = []
        for own, layout in zip(columns, (observation, action), strict=True):
            names = [column.name for column in own]
            places = places_of(names, layout)
            is_short = layout is action and len(places) < sum(x.size for x in action.leaves)
            if len(places) < len(names) or is_short:
                raise InputError(
                    f"The log's columns {listed(names)} do not match the environment's "
                    f"{layout.space}. That must be a Dict with their names, or one array with as "
                    "many numbers, in their order. A run's feature_columns chooses which it reads."
                )
            found.append([places[name] for name in names])
        return cls(columns, *found)

    def notices(self) -> list[str]:
        """An environment has no names for its choices, so the user is told how they are paired."""
        pairs = zip(
            self.columns.features + self.columns.actions, self.features + self.actions, strict=True
        )
        return [
            f"The environment's choices of {column.name} are taken to be, in order: "
            f"{listed(column.categories or ())}. If they are not, write its numbers in the log."
            for column, _ in pairs
            if column.has_names
        ]

    def features_in(self, flat: Mapping[str, Nest], xp: ModuleType) -> dict[str, Nest]:
        """The policy's observation, given the environment's leaves as floats `[..., size]`."""
        pairs = zip(self.columns.features, self.features, strict=True)
        values = [
            column.decoded(flat[leaf.name][..., index] - _first(column, leaf, index), xp)
            for column, (leaf, index) in pairs
        ]
        return self.columns.observation(values, xp)

    def action_in(self, values: Sequence[Nest], xp: ModuleType) -> dict[str, Nest]:
        """The environment's leaves `[..., size]`, given each column's `encoded` floats `[...]`."""
        parts: dict[str, dict[int, Nest]] = {}
        for column, (leaf, i), own in zip(self.columns.actions, self.actions, values, strict=True):
            parts.setdefault(leaf.name, {})[i] = own + _first(column, leaf, i)
        return {name: xp.stack([own[i] for i in sorted(own)], -1) for name, own in parts.items()}


def _first(column: Column, leaf: Leaf, index: int) -> float:
    """The environment's number for the first of a column's names."""
    return float(leaf.bounds[0].flat[index]) if column.has_names and not leaf.is_box else 0.0


def _key(*words: object) -> str:
    return re.sub(r"[\W_]", "", "".join(map(str, words))).casefold()
