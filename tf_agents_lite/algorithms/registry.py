"""The built-in algorithms by name, and finding the user's own."""

import dataclasses
import inspect
from collections.abc import Callable

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.a3c import A3C
from tf_agents_lite.algorithms.base import Algorithm, Support
from tf_agents_lite.algorithms.bc import BC
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.lints import LinTS
from tf_agents_lite.algorithms.linucb import LinUCB
from tf_agents_lite.algorithms.neural_linear import NeuralLinear
from tf_agents_lite.algorithms.ppo import PPO
from tf_agents_lite.algorithms.reinforce import Reinforce
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.seac import SEAC
from tf_agents_lite.algorithms.td3 import TD3
from tf_agents_lite.backend import runtime
from tf_agents_lite.errors import InputError, listed, suggest

ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.__name__.lower(): kind for kind in (A2C, PPO, Reinforce, A3C, DQN, SAC, TD3, SEAC, BC)
}
ALGORITHMS |= {kind.rule: kind for kind in (LinUCB, LinTS, NeuralLinear)}


def find_algorithm(name: str) -> type[Algorithm]:
    """`name` is a built-in one's, or the `module:Name` of an `Algorithm` or an `Agent`."""
    if ":" not in name:
        if name not in ALGORITHMS:
            known = ", ".join([*ALGORITHMS, "module:Name"])
            raise InputError(f"algo: {name!r} is not one of {known}.{suggest(name, ALGORITHMS)}")
        return ALGORITHMS[name]
    runtime.load_tensorflow()
    from tf_agents_lite.algorithms.on_policy.agent import Agent

    algorithm = agent = runtime.import_object(name)
    if not (isinstance(agent, type) and issubclass(agent, Agent | Algorithm)):
        raise InputError(
            f"algo: {name} must be a subclass of tf_agents_lite.Agent or OffPolicyAlgorithm."
        )
    if issubclass(agent, Agent):
        algorithm = agent.settings_class
        try:
            inspect.signature(agent.learn).bind("self", "batch", "progress", "update")
        except TypeError:
            raise InputError(
                f"algo: {name}'s learn must take batch, progress and update."
            ) from None
    elif not (agent := getattr(algorithm, "agent_class", None)):
        raise InputError(f"algo: {name} must set agent_class.")
    if missing := sorted(getattr(agent, "__abstractmethods__", ())):
        raise InputError(f"algo: {name} must define {listed(missing)}.")
    if any(isinstance(x, dataclasses.Field) for x in vars(algorithm).values()):
        raise InputError(f"algo: {name}'s settings need @dataclasses.dataclass(frozen=True).")
    return algorithm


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
