"""An `EnvSpec` as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.spaces.columns import Columns
from tf_agents_lite.spaces.env_spec import EnvSpec
from tf_agents_lite.spaces.graphs import GraphSize, is_encodable_graph
from tf_agents_lite.spaces.leaf import ENCODABLE, Leaf
from tf_agents_lite.spaces.multi_agent import MultiAgentSpec


def spec_to_json(spec: EnvSpec) -> dict[str, Any]:
    size = spec.graph_size
    data = {
        "observation_space": _space_to_json(spec.observation.space, size is not None),
        "action_space": _space_to_json(spec.action.space),
        "masked": spec.masked,
        "time_limit": spec.time_limit,
    }
    data |= {"graph_size": list(size)} if size else {}
    data |= {"takes_turns": True} if spec.takes_turns else {}
    data |= {"columns": spec.columns.to_json()} if spec.columns else {}
    return data | ({"has_agents": True} if spec.agents else {})


def spec_from_json(data: Mapping[str, Any]) -> EnvSpec:
    observation, action = (_space_from_json(data[f"{k}_space"]) for k in ("observation", "action"))
    size = GraphSize(*data["graph_size"]) if "graph_size" in data else None
    kind = MultiAgentSpec if data.get("has_agents") else EnvSpec
    traits = (data["masked"], data["time_limit"], size, data.get("takes_turns", False))
    columns = Columns.from_json(data["columns"]) if "columns" in data else None
    return kind(observation, action, *traits, columns=columns)


def _space_to_json(space: spaces.Space, graphs: bool = False) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        parts = [[key, _space_to_json(space[key], graphs)] for key in sorted(space, key=str)]
        return {"type": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [_space_to_json(part, graphs) for part in space]}
    if graphs and is_encodable_graph(space):
        edges = None if space.edge_space is None else _space_to_json(space.edge_space)
        return {"type": "Graph", "nodes": _space_to_json(space.node_space), "edges": edges}
    if not isinstance(space, ENCODABLE):
        return {"type": "Ignored"}
    kind = next(kind.__name__ for kind in ENCODABLE if isinstance(space, kind))
    leaf = Leaf("", "", (), space)
    bounds = (leaf.space.low, leaf.space.high) if leaf.is_box else np.array(leaf.bounds, np.int64)
    low, high = map(_bound_to_json, bounds)
    dtype = str(space.dtype)
    return {"type": kind, "shape": list(leaf.shape), "dtype": dtype, "low": low, "high": high}


def _bound_to_json(bound: np.ndarray) -> list[str]:
    """As text, because JSON has no infinity and loses large integers. Equal values appear once."""
    values = bound.ravel()[:1] if np.unique(bound).size == 1 else bound.ravel()
    return [str(value) for value in values.tolist()]


def _space_from_json(data: Mapping[str, Any]) -> spaces.Space:
    kind = data["type"]
    if kind == "Dict":
        return spaces.Dict([(key, _space_from_json(part)) for key, part in data["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([_space_from_json(part) for part in data["parts"]])
    if kind == "Graph":
        edges = _space_from_json(data["edges"]) if data["edges"] else None
        return spaces.Graph(_space_from_json(data["nodes"]), edges)
    if kind == "Ignored":
        return spaces.Space()
    shape, dtype = tuple(data["shape"]), np.dtype(data["dtype"])
    read = {"f": float, "b": "True".__eq__}.get(dtype.kind, int)
    low = np.resize(np.array(list(map(read, data["low"])), dtype), shape)
    high = np.resize(np.array(list(map(read, data["high"])), dtype), shape)
    if kind == "Box":
        return spaces.Box(low, high, shape, dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype.type)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
