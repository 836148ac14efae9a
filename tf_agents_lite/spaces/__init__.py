"""Gymnasium spaces as flat, named leaves. Inside the library, values are `{leaf name: array}`."""
# ruff: noqa: F401

from tf_agents_lite.spaces.env_spec import EnvSpec
from tf_agents_lite.spaces.graphs import GraphPart, GraphSize, graph_size_for
from tf_agents_lite.spaces.layout import Layout
from tf_agents_lite.spaces.leaf import MASK, STATE, TURN, Arrays, Leaf, under
from tf_agents_lite.spaces.multi_agent import MultiAgentSpec
from tf_agents_lite.spaces.saving import spec_from_json, spec_to_json
