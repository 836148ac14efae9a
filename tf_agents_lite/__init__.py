"""Reinforcement learning for TensorFlow 2 and Keras 3.

The names in `__all__` are the public interface. Importing the package registers its
environments with Gymnasium, and loads no TensorFlow until something needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.off_policy import OffPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm as Settings
from tf_agents_lite.api.compare import compare
from tf_agents_lite.api.evaluate import certify, evaluate
from tf_agents_lite.api.export import export, load
from tf_agents_lite.api.record import record
from tf_agents_lite.api.train import train
from tf_agents_lite.api.trainer import Trainer
from tf_agents_lite.api.tune import tune
from tf_agents_lite.backend import import_guard, runtime
from tf_agents_lite.config.fields import setting
from tf_agents_lite.envs.families import register_builtins
from tf_agents_lite.envs.registry import register_graph_env
from tf_agents_lite.envs.simulators.atari import make_atari
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.runs.results import Run
from tf_agents_lite.training.progress import Progress

if TYPE_CHECKING:
    from tf_agents_lite.algorithms.a2c.agent import A2CAgent
    from tf_agents_lite.algorithms.dqn.agent import DQNAgent
    from tf_agents_lite.algorithms.off_policy.agent import OffPolicyAgent
    from tf_agents_lite.algorithms.on_policy.agent import Agent
    from tf_agents_lite.algorithms.ppo.agent import PPOAgent
    from tf_agents_lite.algorithms.sac.agent import SACAgent
    from tf_agents_lite.bandits.bandit import Bandit
    from tf_agents_lite.envs.compiled.env import GraphEnv, Transition
    from tf_agents_lite.ops.returns import discount_with_dones
    from tf_agents_lite.policies.policy import Policy

__version__ = "0.1.0"

__all__ = [
    "A2CAgent",
    "Agent",
    "Bandit",
    "DQNAgent",
    "GraphEnv",
    "InputError",
    "OffPolicyAgent",
    "OffPolicyAlgorithm",
    "PPOAgent",
    "Policy",
    "Progress",
    "Run",
    "RunError",
    "SACAgent",
    "Settings",
    "Support",
    "Trainer",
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
    "tune",
]

_NEED_TENSORFLOW = {
    "A2CAgent": "algorithms.a2c.agent",
    "PPOAgent": "algorithms.ppo.agent",
    "DQNAgent": "algorithms.dqn.agent",
    "SACAgent": "algorithms.sac.agent",
    "Agent": "algorithms.on_policy.agent",
    "OffPolicyAgent": "algorithms.off_policy.agent",
    "GraphEnv": "envs.compiled.env",
    "Policy": "policies.policy",
    "Transition": "envs.compiled.env",
    "discount_with_dones": "ops.returns",
}


@import_guard.guarded()
def __getattr__(name: str) -> Any:
    if name == "Bandit":  # it needs SciPy, but no TensorFlow
        return importlib.import_module(f"{__name__}.bandits.bandit").Bandit
    if name not in _NEED_TENSORFLOW:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    runtime.load_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_NEED_TENSORFLOW[name]}"), name)


register_builtins()
