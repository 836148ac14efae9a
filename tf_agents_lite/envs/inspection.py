"""Makes one environment, records what it is like, and closes it."""

import dataclasses
import functools
import os
import warnings
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.config.settings import MAX_EDGES, MAX_NODES
from tf_agents_lite.envs.definition import EnvDefinition, EnvOptions, Factory
from tf_agents_lite.envs.host import calls
from tf_agents_lite.envs.host import vector as vectors
from tf_agents_lite.envs.host.given import as_gymnasium, innermost
from tf_agents_lite.envs.host.regret import MEANS, with_regret
from tf_agents_lite.envs.host.running_statistics import may_keep_statistics
from tf_agents_lite.envs.host.trials import offers_own_state, time_limits
from tf_agents_lite.envs.host.vector import FirstCopy
from tf_agents_lite.envs.multi_agent import env as multi_agent
from tf_agents_lite.envs.multi_agent.petting_zoo import TurnTakingAgents
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import MASK, EnvSpec, GraphPart, MultiAgentSpec, graph_size_for

if TYPE_CHECKING:
    from tf_agents_lite.envs.family import EnvFamily

# These leave observations and actions as they are.
_NEUTRAL_WRAPPERS = {
    "Borrowed",
    "ListedCopy",
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TupleAgents",
    "GridWorld",
}
_UNUSED_MASKS = "action_masks() is not used: it needs one agent with (Multi)Discrete actions."
_LOST_FINALS = (
    "This environment reuses its observation's array, so in SameStep mode an AsyncVectorEnv loses "
    "each episode's last observation. Leave out autoreset_mode, or return a copy."
)
_UNSEEDED = (
    "Two resets with the same seed gave different observations, so the same seed may give another "
    "run. Draw random numbers from self.np_random."
)


def inspect_env(
    make: Factory, name: str | None, family: "EnvFamily", options: EnvOptions
) -> EnvDefinition:
    """Describe an environment, or raise an `InputError` that says why it cannot be made.

    Args:
        make: makes the environment.
        name: its id or `module:function`, or None for a factory passed from Python.
        family: the family that it belongs to.
        options: the settings with which `make` was built.
    """
    env: Any = None
    directory = os.getcwd()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "builtin type .* has no __module__")
            env = make()
        if not isinstance(env, gym.Env):
            raise TypeError(f"got a {type(env).__name__}, not one gymnasium.Env")
        first, info = calls.reset(env, seed=0)
        limits = options.graph_limits, options.min_graph_size
        graph_size = graph_size_for(env.observation_space, first, *limits)
        may_have_agents = multi_agent.has_tuples(env)
        if may_have_agents and multi_agent.pays_each_agent(env, first, info):
            make, env = functools.partial(_make_tuple_agents, make), multi_agent.TupleAgents(env)
            first, info = calls.reset(env, seed=0)
        *wrappers, core = layers = calls.layers_of(env)
        vector, is_batched = vectors.vector_of(env), isinstance(core, FirstCopy)
        wrappers += vectors.wrappers_of(vector) if is_batched else []
        limit = min((wrapper._max_episode_steps for wrapper in time_limits(env)), default=None)
        of_a_task: dict[str, Any] = {}
        if family.is_meta_task:
            limit = core.rules.steps
            of_a_task = {"problem": core.rules.problem, "round_steps": core.rules.round_steps}
        has_agents = any(isinstance(layer, multi_agent.MultiAgentEnv) for layer in layers)
        spec_class = MultiAgentSpec if has_agents else EnvSpec
        takes_turns = any(isinstance(layer, TurnTakingAgents) for layer in layers)
        sides = (env.observation_space, env.action_space)
        spec = spec_class(*sides, MASK in info, limit, graph_size, takes_turns)
        _check_graph_size(spec, first)
        has_method = calls.has_mask_method(env) and not spec.masked
        masks_by_method = has_method and bool(spec.choices) and not has_agents
        cautions = [_UNUSED_MASKS] if has_method and not masks_by_method else []
        if not family.name and not family.rules and not _resets_alike(env, spec, first):
            cautions.append(_UNSEEDED)
        if is_batched and spec.observation.has_graph:
            raise InputError("Graph observations need single environments, not a VectorEnv.")
        loses_finals = vectors.loses_final_observations(vector) if is_batched else None
        if loses_finals:
            raise InputError(_LOST_FINALS)
        core = innermost(env)
        wrapper_names = [type(wrapper).__name__ for wrapper in wrappers]
        env_def = EnvDefinition(
            name or type(core).__name__,
            make,
            dataclasses.replace(spec, masked=True) if masks_by_method else spec,
            family,
            is_registered=name is not None,
            kwargs=options.kwargs,
            wrappers=tuple(x for x in wrapper_names if x not in _NEUTRAL_WRAPPERS),
            may_keep_statistics=not family.name and may_keep_statistics(wrappers, vector),
            masks_by_method=masks_by_method,
            cautions=tuple(cautions),
            offers_own_state=offers_own_state(env),
            render_modes=tuple(env.metadata.get("render_modes", ())),
            vector_size=None if vector is None else vector.num_envs,
            is_batched=is_batched,
            resets_in_a_step=is_batched and vectors.resets_in_a_step(vector),
            **of_a_task,
        )
        env_def.extra_steps.add(may_have_agents + (loses_finals is not None))
        return with_regret(env_def, info[MEANS]) if MEANS in info else env_def
    except InputError:
        raise
    except Exception as error:
        label = name or "env"
        if family.extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
            raise missing_extra(label, family.extra) from error
        cause = str(error).split(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(f"Could not create {label} ({type(error).__name__}): {cause}.") from error
    finally:
        if isinstance(env, gym.Env):
            env.close()
        os.chdir(directory)  # in case the environment left it


def make_with_limit(
    make: Factory, steps: int | None, /, vector_copy: gym.Env | None = None, **kwargs: Any
) -> gym.Env:
    """Return `make(**kwargs)` as a Gymnasium environment, with a time limit of `steps` if given.

    A `vector_copy`, of a vector that `make` has already given, stands in for a new one.
    """
    env = as_gymnasium(make(**kwargs)) if vector_copy is None else vector_copy
    if steps and isinstance(getattr(env, "unwrapped", None), FirstCopy):
        env.close()
        raise InputError("max_episode_steps cannot apply to a VectorEnv. Limit its own copies.")
    return gym.wrappers.TimeLimit(env, steps) if steps else env


def _make_tuple_agents(make: Factory, /, **kwargs: Any) -> gym.Env:
    return multi_agent.TupleAgents(make(**kwargs))


def _resets_alike(env: gym.Env, spec: EnvSpec, first: object) -> bool:
    """Whether another reset with the same seed gives the observation `first` again."""
    try:
        before = [np.array(leaf.pick(first)) for leaf in spec.observation.leaves]
        second, _ = calls.reset(env, seed=0)
        return all(map(np.array_equal, before, (x.pick(second) for x in spec.observation.leaves)))
    except (LookupError, TypeError, ValueError):  # training will meet the fault, and name it
        return True


def _check_graph_size(spec: EnvSpec, first_observation: object) -> None:
    size = spec.graph_size
    if size and (size.nodes > MAX_NODES or size.edges > MAX_EDGES):
        limits = f"{MAX_NODES:,} nodes and {MAX_EDGES:,} edges"
        raise InputError(f"A Graph may have at most {limits}. Lower max_nodes or max_edges.")
    for leaf in spec.observation.leaves:
        if isinstance(leaf, GraphPart):
            try:
                leaf.pick(first_observation)
            except ValueError as error:
                raise InputError(f"The first {leaf.label} does not fit: {error}.") from None
