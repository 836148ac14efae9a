"""Builds one environment, notes what it is like, and closes it."""

import functools
import warnings
from typing import Any

import gymnasium as gym

from tf_agents_lite.config.settings import MAX_EDGES, MAX_NODES
from tf_agents_lite.envs.adapters.group import layers_of, offers_own_state, time_limits
from tf_agents_lite.envs.adapters.multi_agent import (
    MultiAgentEnv,
    ParallelAgents,
    TupleAgents,
    pays_each_agent,
)
from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import (
    MASK,
    EnvSpec,
    GraphPart,
    GraphSize,
    MultiAgentSpec,
    graph_size_for,
)

# The extra that installs each family.
EXTRAS = {name: name for name in ("box2d", "mujoco", "minigrid")}
EXTRAS |= dict.fromkeys(("lbforaging", "rware", "mpe2", "pettingzoo"), "multiagent")
_STANDARD_WRAPPERS = (
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TupleAgents",
    "GridWorld",
)


def inspected(
    make: Factory,
    label: str,
    room: tuple[int | None, int | None] = (None, None),
    least_room: GraphSize | None = None,
    **known: Any,
) -> EnvDefinition:
    env: Any = None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "builtin type .* has no __module__")
            env = make()
        if not isinstance(env, gym.Env):
            raise TypeError(f"got a {type(env).__name__}, not one gymnasium.Env")
        seen, info = env.reset(seed=0)
        size = graph_size_for(env.observation_space, seen, room, least_room)
        if pays_each_agent(env, seen, info):
            make, env = functools.partial(_as_agents, make), TupleAgents(env)
            seen, info = env.reset(seed=0)
        layers, limits = layers_of(env), [x._max_episode_steps for x in time_limits(env)]
        if known.get("family") in ("bandit", "meta_mdp"):
            limits.append(layers[-1].rules.steps)
        kind = (
            MultiAgentSpec if any(isinstance(layer, MultiAgentEnv) for layer in layers) else EnvSpec
        )
        limit = min(limits, default=None)
        spec = kind(env.observation_space, env.action_space, MASK in info, limit, size)
        _check_room(spec, seen)
        names = [type(layer).__name__ for layer in layers]
        core = layers[-1].game.unwrapped if isinstance(layers[-1], ParallelAgents) else layers[-1]
        return EnvDefinition(
            label if known.get("is_registered") else type(core).__name__,
            make,
            spec,
            wrappers=tuple(name for name in names[:-1] if name not in _STANDARD_WRAPPERS),
            offers_own_state=offers_own_state(env),
            render_modes=tuple(env.metadata.get("render_modes", ())),
            **known,
        )
    except InputError:
        raise
    except Exception as error:
        is_missing = isinstance(error, ImportError | gym.error.DependencyNotInstalled)
        if is_missing and known.get("family") in EXTRAS:
            raise missing_extra(label, EXTRAS[known["family"]]) from error
        cause = str(error).split(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(f"Could not create {label} ({type(error).__name__}): {cause}.") from error
    finally:
        if isinstance(env, gym.Env):
            env.close()


def _check_room(spec: EnvSpec, first: Any) -> None:
    room = spec.graph_size
    if room and (room.nodes > MAX_NODES or room.edges > MAX_EDGES):
        raise InputError(
            f"There is room for at most {MAX_NODES:,} nodes and {MAX_EDGES:,} edges. Set max_nodes "
            "and max_edges within that."
        )
    for leaf in spec.observation.leaves:
        if isinstance(leaf, GraphPart):
            try:
                leaf.pick(first)
            except ValueError as error:
                raise InputError(f"The first {leaf.label} does not fit: {error}.") from None


def _as_agents(make: Factory, /, **kwargs: Any) -> gym.Env[Any, Any]:
    return TupleAgents(make(**kwargs))
