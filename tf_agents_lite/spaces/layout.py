"""A nested space as a list of leaves."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from anyascii import anyascii
from gymnasium import Space, spaces

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces.graphs import GraphPart, GraphSize, is_encodable_graph, padded_spaces
from tf_agents_lite.spaces.leaf import ENCODABLE, Arrays, Leaf, Path, walk

MAX_CHOICES = 1_000_000
MAX_GRAPH_CHOICES = 1024  # of a node or an edge, which are one-hot


class Layout:
    """The leaves of `space`, named from `root`. Paths in `skip` are left out, and so are Graphs
    unless there is a `size` to pad them to."""

    def __init__(
        self, space: Space, root: str, skip: Collection[Path] = (), size: GraphSize | None = None
    ) -> None:
        self.space = space
        self._root = root
        self.leaves: list[Leaf] = []
        self.graphs: list[Path] = []
        self.unsupported: list[str] = []
        self.has_graph = any(is_encodable_graph(part) for _, part in walk(space))
        for path, part in walk(space):
            label = root + "".join(f"[{key!r}]" for key in path)
            if any(path[: len(start)] == start for start in skip):
                continue
            if size and is_encodable_graph(part):
                self.graphs.append(path)
                for kind, array in padded_spaces(part, size).items():
                    name = self._new_name(root, *path, kind)
                    self._add(GraphPart(name, label, path, array, kind))
            elif isinstance(part, ENCODABLE) and 0 not in (part.shape or ()):
                self._add(Leaf(self._new_name(root, *path), label, path, part))
            else:
                self.unsupported.append(f"{label} ({type(part).__name__})")

    @property
    def has_box(self) -> bool:
        return any(leaf.is_box for leaf in self.leaves)

    def outline(self, bounds: bool = False) -> list[tuple[object, ...]]:
        """What must match for a network to fit both spaces. A Box's bounds count if `bounds`."""
        return [leaf.outline(bounds) for leaf in self.leaves]

    def nest(self, values: Mapping[str, object]) -> Any:
        """Arrange one value per leaf in the shape of the space."""
        if not self.leaves[0].path:
            return values[self.leaves[0].name]
        by_path = {leaf.path: values[leaf.name] for leaf in self.leaves}

        def build(space: Space, path: Path) -> object:
            if isinstance(space, spaces.Dict):
                return {key: build(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*path, index)) for index, part in enumerate(space))
            return by_path[path]

        return build(self.space, ())

    def flat(self, nested: object) -> Arrays:
        """The inverse of `nest`: a copy of each leaf's part, in the type of our buffers."""
        return {leaf.name: np.array(leaf.pick(nested), leaf.dtype) for leaf in self.leaves}

    def blank(self, size: int) -> Arrays:
        """`[size, ...]` of each leaf's value that is nearest to zero."""
        return {x.name: np.full((size, *x.shape), x.blank, x.dtype) for x in self.leaves}

    def export_names(self) -> dict[str, str]:
        """Each leaf's name in exports: the same, but with other alphabets spelled in ASCII."""
        names: dict[str, str] = {}
        for leaf in self.leaves:
            words = [self._root, *leaf.path, *([leaf.part] if isinstance(leaf, GraphPart) else [])]
            names[leaf.name] = _unique_name([anyascii(str(x)) for x in words], names.values())
        return names

    def _new_name(self, *words: object) -> str:
        return _unique_name(words, [leaf.name for leaf in self.leaves])

    def _add(self, leaf: Leaf) -> None:
        if isinstance(leaf, GraphPart):
            if leaf.is_categorical and leaf.is_features and leaf.counts[0] > MAX_GRAPH_CHOICES:
                limit = f"{MAX_GRAPH_CHOICES:,} kinds of {leaf.part}"
                raise InputError(f"{leaf.label} may have at most {limit}.")
        elif leaf.is_categorical and leaf.counts.sum() > MAX_CHOICES:
            raise InputError(f"{leaf.label} has more than {MAX_CHOICES:,} choices, the limit.")
        if leaf.is_categorical and np.abs(leaf.bounds).max() >= 2**31:
            raise InputError(f"{leaf.label} must fit 32-bit integers. Lower its start.")
        self.leaves.append(leaf)


def _unique_name(words: Iterable[object], taken: Collection[str]) -> str:
    name = re.sub("[^a-z0-9]+", "_", "_".join(map(str, words)).lower())
    while name in taken:
        name += "_"
    return name
