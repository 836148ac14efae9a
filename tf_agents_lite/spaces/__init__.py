"""Gymnasium spaces as flat, named leaves. Inside the library, values are `{leaf name: array}`."""

from tf_agents_lite.spaces.graphs import GraphPart, GraphSize, graph_size_for
from tf_agents_lite.spaces.interface import Interface
from tf_agents_lite.spaces.layout import Layout
from tf_agents_lite.spaces.leaf import MASK, Arrays, Leaf, under
from tf_agents_lite.spaces.roster import Roster
from tf_agents_lite.spaces.saving import interface_from_json, interface_to_json

__all__ = [
    "MASK",
    "Arrays",
    "GraphPart",
    "GraphSize",
    "Interface",
    "Layout",
    "Leaf",
    "Roster",
    "graph_size_for",
    "interface_from_json",
    "interface_to_json",
    "under",
]
