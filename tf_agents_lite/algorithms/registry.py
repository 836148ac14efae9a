"""The built-in algorithms by name, and finding the user's own."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import NamedTuple

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.a3c import A3C
from tf_agents_lite.algorithms.base import Algorithm, Support
from tf_agents_lite.algorithms.bc import BC
from tf_agents_lite.algorithms.contextual import LinTS, LinUCB, NeuralLinear
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.iql import IQL
from tf_agents_lite.algorithms.ppo import PPO
from tf_agents_lite.algorithms.reinforce import Reinforce
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.seac import SEAC
from tf_agents_lite.algorithms.td3 import TD3
from tf_agents_lite.backend import runtime
from tf_agents_lite.errors import InputError, listed, suggest


class Entry(NamedTuple):
    """An algorithm's parts. The last two need TensorFlow, so they are named by `module:Name`."""

    settings_class: type[Algorithm]
    agent: str | type  # an `Agent`, or what makes a `Learner`
    runner: str = "tf_agents_lite.training.runner:Runner"


_HERE = "tf_agents_lite.algorithms"
_BANDIT = f"{_HERE}.contextual.learner:BanditLearner", f"{_HERE}.contextual.learner:BanditRunner"
_OFFLINE = "tf_agents_lite.training.offline:OfflineRunner"
_BUILT_IN = {
    "a2c": Entry(A2C, f"{_HERE}.a2c.agent:A2CAgent"),
    "ppo": Entry(PPO, f"{_HERE}.ppo.agent:PPOAgent"),
    "reinforce": Entry(Reinforce, f"{_HERE}.reinforce.agent:ReinforceAgent"),
    "a3c": Entry(A3C, f"{_HERE}.a2c.agent:A2CAgent", f"{_HERE}.a3c.server:ParameterServer"),
    "dqn": Entry(DQN, f"{_HERE}.dqn.agent:DQNAgent"),
    "sac": Entry(SAC, f"{_HERE}.sac.agent:SACAgent"),
    "td3": Entry(TD3, f"{_HERE}.td3.agent:TD3Agent"),
    "seac": Entry(SEAC, f"{_HERE}.seac.agent:SEACAgent"),
    "bc": Entry(BC, f"{_HERE}.bc.agent:CloningLearner", _OFFLINE),
    "iql": Entry(IQL, f"{_HERE}.iql.agent:IQLLearner", _OFFLINE),
    "linucb": Entry(LinUCB, *_BANDIT),
    "lints": Entry(LinTS, *_BANDIT),
    "neural_linear": Entry(NeuralLinear, *_BANDIT),
}
ALGORITHMS = {name: entry.settings_class for name, entry in _BUILT_IN.items()}


def find_algorithm(name: str) -> type[Algorithm]:
    return entry_of(name).settings_class


def entry_of(name: str) -> Entry:
    """`name` is a built-in one's, or the `module:Name` of the user's agent or its settings."""
    if ":" in name:
        return _users_entry(name)
    if name not in _BUILT_IN:
        known = ", ".join([*_BUILT_IN, "module:Name"])
        raise InputError(f"algo: {name!r} is not one of {known}.{suggest(name, _BUILT_IN)}")
    return _BUILT_IN[name]


def built_in_parent(kind: type[Algorithm]) -> str:
    """Name the nearest built-in algorithm, whose defaults and presets `kind` has, or return ""."""
    names = {settings_class: name for name, settings_class in ALGORITHMS.items()}
    return next((names[parent] for parent in kind.__mro__ if parent in names), "")


def _users_entry(name: str) -> Entry:
    runtime.load_tensorflow()
    named = runtime.import_object(name)
    kind, agent = getattr(named, "settings_class", named), getattr(named, "agent_class", named)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise InputError(
            f"algo: {name} must be a subclass of tf_agents_lite.Agent or OffPolicyAgent."
        )
    if agent is kind:
        raise InputError(f"algo: {name} holds settings. Give its agent, or set agent_class.")
    if missing := sorted(getattr(agent, "__abstractmethods__", ())):
        raise InputError(f"algo: {name} must define {listed(missing)}.")
    try:
        inspect.signature(agent.learn).bind("self", "batch", "progress", "update")
    except TypeError:
        raise InputError(f"algo: {name}'s learn must take batch, progress and update.") from None
    if any(isinstance(x, dataclasses.Field) for x in vars(kind).values()):
        raise InputError(f"algo: {name}'s settings need @dataclasses.dataclass(frozen=True).")
    return Entry(kind, agent)


def supporting(test: Callable[[Support], object]) -> str:
    """Name the built-in algorithms whose support passes `test`, as in 'a2c or ppo'."""
    *most, last = [name for name, kind in ALGORITHMS.items() if test(kind.support)]
    return f"{', '.join(most)} or {last}" if most else last


def support_table() -> list[list[str]]:
    """Return a header, and a row for each built-in algorithm."""
    rows = [["--algo", "Actions", "Memory", "Several agents", "Exact resume", "tf.distribute"]]
    for name, kind in ALGORITHMS.items():
        support = kind.support
        flags = (
            support.memory,
            support.agents != "one",
            not support.asynchronous,
            support.distribute,
        )
        rows.append([name, support.actions, *("yes" if flag else "no" for flag in flags)])
        if support.agents == "several":
            rows[-1][3] = "only"
    return rows
