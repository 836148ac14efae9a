"""A Graph space as leaves of a fixed size, which its instances are padded to."""

import functools
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from gymnasium import spaces

from tf_agents_lite.spaces.leaf import Leaf, walk

NO_NODE = -1  # at both ends of an edge that is padding

GraphLimits = tuple[int | None, int | None]  # the settings max_nodes and max_edges


class GraphSize(NamedTuple):
    nodes: int
    edges: int


@dataclass(frozen=True, eq=False)
class GraphPart(Leaf):
    """Its path leads to a `GraphInstance`, or to a list of them for a batch."""

    part: str  # nodes, edges, edge_links or node_count

    @cached_property
    def image_axes(self) -> None:
        return None

    @property
    def is_features(self) -> bool:
        return self.part in ("nodes", "edges")

    def outline(self, bounds: bool) -> tuple[object, ...]:
        """Leaves out the padded size, on which no weight depends."""
        kinds = [x[0] for x in self.bounds] if self.is_features and self.is_categorical else None
        return self.path, self.part, self.shape[1:], kinds

    def pick(self, nested: object) -> np.ndarray | int:
        graph = super().pick(nested)
        if isinstance(graph, list):
            return np.stack([self._padded(each) for each in graph])
        return self._padded(graph)

    def _padded(self, graph: Any) -> np.ndarray | int:
        nodes, edges, links = graph
        if self.part == "node_count":
            return len(nodes)
        rows = {"nodes": nodes, "edges": edges, "edge_links": links}[self.part]
        rows = np.asarray(() if rows is None else rows)
        if len(rows) > self.shape[0]:
            kind = "nodes" if self.part == "nodes" else "edges"
            raise ValueError(f"it has {len(rows)} {kind}, so raise max_{kind} from {self.shape[0]}")
        if self.part == "edges" and len(rows) != (0 if links is None else len(links)):
            raise ValueError("its edges and edge_links differ in number")
        padded = (self.bounds[0] if self.is_categorical else self.blank).copy()
        if len(rows):
            if rows.shape[1:] != self.shape[1:]:
                raise ValueError(f"each of its {self.part} must have the shape {self.shape[1:]}")
            if self.part == "edge_links" and not 0 <= rows.min() <= rows.max() < len(nodes):
                raise ValueError("an edge leads to a node that it does not have")
            padded[: len(rows)] = rows
        return padded


def padded_spaces(space: spaces.Graph, size: GraphSize) -> dict[str, spaces.Space]:
    """The fixed-size spaces of a Graph's parts."""
    parts = {"nodes": _repeated(space.node_space, size.nodes)}
    if space.edge_space is not None:
        parts["edges"] = _repeated(space.edge_space, size.edges)
    ends = np.ones((size.edges, 2), int)
    parts["edge_links"] = spaces.MultiDiscrete(ends * (size.nodes + 1), start=ends * NO_NODE)
    return parts | {"node_count": spaces.Discrete(size.nodes + 1)}


def is_encodable_graph(space: spaces.Space) -> TypeGuard[spaces.Graph]:
    if not isinstance(space, spaces.Graph):
        return False
    kinds = spaces.Box | spaces.Discrete
    return isinstance(space.node_space, kinds) and isinstance(space.edge_space, kinds | None)


def graph_size_for(
    space: spaces.Space, first: Any, wanted: GraphLimits, least: GraphSize | None = None
) -> GraphSize | None:
    """Return the size that Graph observations are padded to, or None if there are none.

    Args:
        space: the observation space.
        first: the first observation.
        wanted: the settings max_nodes and max_edges. With 0 nodes, Graphs are left out.
        least: the size to keep if `first` fits it. Otherwise the size is twice that of `first`.
    """
    paths = [path for path, part in walk(space) if is_encodable_graph(part)]
    if not paths or wanted[0] == 0:
        return None
    graphs = [functools.reduce(operator.getitem, path, first) for path in paths]
    nodes = max(len(graph[0]) for graph in graphs)
    edges = max(0 if graph[2] is None else len(graph[2]) for graph in graphs)
    if least is None or nodes > least.nodes or edges > least.edges:
        before, nodes = least or GraphSize(32, 0), 2 * nodes
        nodes = wanted[0] or max(before.nodes, nodes)
        least = GraphSize(nodes, max(before.edges, 4 * nodes, 2 * edges))
    return GraphSize(wanted[0] or least.nodes, wanted[1] or least.edges)


def _repeated(space: Any, rows: int) -> spaces.Space:
    if isinstance(space, spaces.Discrete):
        return spaces.MultiDiscrete([space.n] * rows, start=[space.start] * rows)
    low, high = (np.repeat(bound[None], rows, 0) for bound in (space.low, space.high))
    return spaces.Box(low, high, dtype=space.dtype)
