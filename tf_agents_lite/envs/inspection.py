"""Makes one environment, records what it is like, and closes it."""

import contextlib
import dataclasses
import warnings

import gymnasium as gym
import numpy as np

from tf_agents_lite.config.settings import MAX_EDGES, MAX_NODES
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import (
    MEANS,
    EnvDefinition,
    EnvFamily,
    EnvOptions,
    Factory,
    Traits,
    wrapping,
)
from tf_agents_lite.envs.host import calls, given
from tf_agents_lite.envs.host.regret import with_regret
from tf_agents_lite.envs.host.running_statistics import may_keep_statistics
from tf_agents_lite.envs.host.trials import offers_own_state
from tf_agents_lite.envs.multi_agent import env as multi_agent
from tf_agents_lite.envs.multi_agent import twins
from tf_agents_lite.envs.multi_agent.petting_zoo import TurnTakingAgents
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import MASK, EnvSpec, GraphPart, MultiAgentSpec, graph_size_for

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
_MUJOCO = "gymnasium.envs.mujoco."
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
    make: Factory, name: str | None, family: EnvFamily, options: EnvOptions
) -> EnvDefinition:
    """Describe an environment, or raise an `InputError` that says why it cannot be made.

    Args:
        make: makes the environment.
        name: its id or `module:function`, or None for a factory passed from Python.
        family: the family that it belongs to.
        options: the settings with which `make` was built.
    """
    try:
        with contextlib.chdir("."):  # which the environment may leave
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "builtin type .* has no __module__")
                env = make()
            with contextlib.closing(env):
                return _described(env, make, name, family, options)
    except InputError:
        raise
    except Exception as error:
        label = name or "env"
        if family.extra and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
            raise missing_extra(label, family.extra) from error
        cause = str(error).split(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(f"Could not create {label} ({type(error).__name__}): {cause}.") from error


def _described(
    env: gym.Env, make: Factory, name: str | None, family: EnvFamily, options: EnvOptions
) -> EnvDefinition:
    first, info = calls.reset(env, seed=0)
    limits = options.graph_limits, options.min_graph_size
    graph_size = graph_size_for(env.observation_space, first, *limits)
    may_have_agents = multi_agent.has_tuples(env)
    if may_have_agents and multi_agent.pays_each_agent(env, first, info):
        make, env = wrapping(make, multi_agent.TupleAgents), multi_agent.TupleAgents(env)
        first, info = calls.reset(env, seed=0)
    task = env.get_wrapper_attr("rules") if family.is_meta_task else None
    limit = min((wrapper._max_episode_steps for wrapper in calls.time_limits(env)), default=None)
    has_agents = any(isinstance(x, multi_agent.MultiAgentEnv) for x in calls.layers_of(env))
    takes_turns = isinstance(env.unwrapped, TurnTakingAgents)
    spec = (MultiAgentSpec if has_agents else EnvSpec)(
        env.observation_space,
        env.action_space,
        MASK in info,
        task.steps if task else limit,
        graph_size,
        takes_turns,
    )
    _check_graph_size(spec, first)
    has_method = calls.has_mask_method(env) and not spec.masked
    masks_by_method = has_method and bool(spec.choices) and not has_agents
    cautions = [_UNUSED_MASKS] if has_method and not masks_by_method else []
    if not family.name and not family.rules and not _resets_alike(env, spec, first):
        cautions.append(_UNSEEDED)
    wrappers, vector = given.wrappers_of(env), given.vector_facts(env)
    if vector.is_batched and spec.observation.has_graph:
        raise InputError("Graph observations need single environments, not a VectorEnv.")
    loses_finals = given.loses_final_observations(given.vector_of(env)) if vector.size else None
    if loses_finals:
        raise InputError(_LOST_FINALS)
    is_stock = has_agents and not options.kwargs
    env_def = EnvDefinition(
        name or type(given.innermost(env)).__name__,
        make,
        dataclasses.replace(spec, masked=True) if masks_by_method else spec,
        family,
        is_registered=name is not None,
        twin=registry.twin_of(name) or (twins.twin_of(name) if name and is_stock else None),
        kwargs=options.kwargs,
        wrappers=tuple(k for x in wrappers if (k := type(x).__name__) not in _NEUTRAL_WRAPPERS),
        masks_by_method=masks_by_method,
        cautions=tuple(cautions),
        traits=Traits(
            tuple(env.metadata.get("render_modes", ())),
            offers_own_state(env),
            not family.name and may_keep_statistics(wrappers, given.vector_of(env)),
            any(x.__module__.startswith(_MUJOCO) for x in type(env.unwrapped).__mro__),
        ),
        vector=vector,
        problem=task and task.problem,
        round_steps=task and task.round_steps,
    )
    env_def.extra_steps.add(may_have_agents + (loses_finals is not None))
    return with_regret(env_def, info[MEANS]) if MEANS in info else env_def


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
