"""Which ids have in-graph rules. Registering loads no TensorFlow."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.backend import runtime
from tf_agents_lite.envs.definition import EnvDefinition, Twin
from tf_agents_lite.errors import InputError, suggest

if TYPE_CHECKING:
    from tf_agents_lite.envs.compiled.env import GraphEnv

Rules = Callable[..., "GraphEnv"] | str  # a GraphEnv class, or its `module:Name`

GRAPH_ENVS: dict[str, Rules] = {}
_SPECS: dict[str, GymSpec] = {}  # what Gymnasium meant by each id when its rules were registered


def register_graph_env(id: str, rules: Rules, max_episode_steps: int | None = None) -> None:
    """Register an environment written in TensorFlow, so that it is compiled with the learner.

    Args:
        id: its `env_name`. If Gymnasium knows the id, the rules become its twin, and `eval` still
            plays the original. Otherwise it is registered with Gymnasium too.
        rules: a `GraphEnv` class, or its `module:Name`.
        max_episode_steps: the time limit. A twin has that of the original.
    """
    known = gym.registry.get(id)
    if known is None or getattr(known.entry_point, "func", None) is _as_gymnasium:
        gym.registry.pop(id, None)
        entry_point = functools.partial(_as_gymnasium, rules)
        gym.register(id, entry_point, max_episode_steps=max_episode_steps)
    elif max_episode_steps not in (None, known.max_episode_steps):
        raise InputError(f"A twin has the time limit of {id}. Leave out max_episode_steps.")
    GRAPH_ENVS[id], _SPECS[id] = rules, gym.registry[id]


def bare_id(env_name: str | None) -> str:
    """`module:Id` without its module. `module:function` stays whole: many share a name."""
    name = (env_name or "").rpartition(":")[2]
    return (env_name or "") if name.isidentifier() and name.islower() else name


def has_rules(id: str) -> bool:
    """Not if another package has taken the id over since."""
    return id in GRAPH_ENVS and gym.registry.get(id) is _SPECS[id]


def twin_of(id: str | None) -> Twin | None:
    return Twin(GRAPH_ENVS[id]) if id and has_rules(id) else None


def has_users_rules(id: str) -> bool:
    """Whether the user registered them, perhaps in place of built-in ones."""
    return id in GRAPH_ENVS and not str(GRAPH_ENVS[id]).startswith("tf_agents_lite.")


def obstacle(env_def: EnvDefinition) -> str | None:
    """Say why `env_def` cannot run in-graph, if it cannot."""
    if env_def.twin is None:
        return "it has no in-graph twin."
    kwargs = env_def.rule_kwargs
    return _unknown_arguments(env_def.twin.rules, kwargs) if kwargs else None


def rules_of(env_def: EnvDefinition) -> Any:
    """Build the `GraphEnv` of an environment that has no `obstacle`."""
    assert env_def.twin is not None
    return _class_of(env_def.twin.rules)(*env_def.twin.arguments, **env_def.rule_kwargs)


def _unknown_arguments(rules: Rules, kwargs: Mapping[str, object]) -> str | None:
    """Say which of `kwargs` the rules do not take, if any."""
    taken = inspect.signature(_class_of(rules)).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        return None
    for name in kwargs:
        if name not in taken:
            known = ", ".join(taken) or "no arguments"
            return f"it takes {known}, not {name!r}.{suggest(name, taken)}"
    return None


def build_rules(rules: Rules, kwargs: Mapping[str, object]) -> Any:
    if problem := _unknown_arguments(rules, kwargs):
        raise ValueError(problem)
    return _class_of(rules)(**kwargs)


def _class_of(rules: Rules) -> Callable[..., "GraphEnv"]:
    runtime.load_tensorflow()
    return runtime.import_object(rules) if isinstance(rules, str) else rules


def _as_gymnasium(rules: Rules, render_mode: str | None = None, **kwargs: object) -> gym.Env:
    built = build_rules(rules, kwargs)
    from tf_agents_lite.envs.compiled.env import GraphAsGymnasium

    return GraphAsGymnasium(built)
