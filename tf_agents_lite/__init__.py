"""Reinforcement learning for TensorFlow 2 and Keras 3.

The names in `__all__` are the public interface. Importing the package registers its
environments with Gymnasium, and loads no TensorFlow until something needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tf_agents_lite import runtime
from tf_agents_lite.certify_run import certify
from tf_agents_lite.compare_runs import compare
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.config.fields import setting
from tf_agents_lite.envs.atari import make_atari
from tf_agents_lite.envs.registry import register_builtins, register_graph_env
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.evaluate_run import evaluate, load
from tf_agents_lite.export_run import export
from tf_agents_lite.record_run import record
from tf_agents_lite.train_run import Run, train
from tf_agents_lite.training.progress import Progress

if TYPE_CHECKING:
    from tf_agents_lite.agents.base import Agent
    from tf_agents_lite.envs.graph import GraphEnv, Transition
    from tf_agents_lite.ops.returns import discount_with_dones
    from tf_agents_lite.runs.policy import Policy

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "GraphEnv",
    "InputError",
    "Policy",
    "Progress",
    "Run",
    "RunError",
    "Settings",
    "Transition",
    "certify",
    "compare",
    "discount_with_dones",
    "evaluate",
    "export",
    "load",
    "make_atari",
    "record",
    "register_graph_env",
    "setting",
    "train",
]

_NEED_TENSORFLOW = {
    "Agent": "agents.base",
    "GraphEnv": "envs.graph",
    "Policy": "runs.policy",
    "Transition": "envs.graph",
    "discount_with_dones": "ops.returns",
}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TENSORFLOW:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    runtime.load_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_NEED_TENSORFLOW[name]}"), name)


register_builtins()
