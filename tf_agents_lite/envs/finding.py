"""From an id or a factory to an `EnvDefinition`. Loads TensorFlow only for a `GraphEnv`."""

import dataclasses
import functools
from collections.abc import Mapping

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.envs import families
from tf_agents_lite.envs.definition import EnvDefinition, EnvFamily, EnvOptions, Factory, GivenEnv
from tf_agents_lite.envs.host.calls import made_by_id
from tf_agents_lite.envs.host.given import EnvSource, make_with_limit
from tf_agents_lite.envs.inspection import inspect_env
from tf_agents_lite.envs.multi_agent import petting_zoo
from tf_agents_lite.envs.simulators import atari, football
from tf_agents_lite.errors import InputError, suggest
from tf_agents_lite.spaces import GraphSize


def find_env(
    env_name: str | None,
    kwargs: Mapping[str, object],
    factory: GivenEnv | None = None,
    max_episode_steps: int | None = None,
    screen_size: int = 84,
    graph_limits: tuple[int | None, int | None] = (None, None),
    min_graph_size: GraphSize | None = None,
) -> EnvDefinition:
    """Make one environment, inspect it, and close it.

    Args:
        env_name: a Gymnasium id, `module:Id`, or `module:function`.
        kwargs: the arguments of the environment that `env_name` names.
        factory: an environment, a VectorEnv, or a function that makes either.
        max_episode_steps: a time limit to add.
        screen_size: the side of an Atari frame.
        graph_limits, min_graph_size: how far Graph observations are padded; see `graph_size_for`.
    """
    options = EnvOptions(kwargs, max_episode_steps, screen_size, graph_limits, min_graph_size)
    if factory is not None:
        if env_name or kwargs:
            raise InputError("Give either env, or env_name and env_kwargs.")
        source = factory if isinstance(factory, EnvSource) else EnvSource(factory)
        return dataclasses.replace(_from_factory(source, None, options), source=source)
    if not env_name:
        raise InputError("No environment is named. Add, for example, --env_name=CartPole-v1.")
    module, _, name = env_name.strip().rpartition(":")
    if function := _import_function(module, name) or petting_zoo.registered_factory(name):
        return _from_factory(function, env_name.strip(), options)
    return _from_id(_find_gym_spec(module, name), options)


def _from_id(gym_spec: GymSpec, options: EnvOptions) -> EnvDefinition:
    id, family = gym_spec.id, families.family_of(gym_spec, options.kwargs)
    if id in families.BUILT_IN_IDS:  # none of them takes digits as text
        options = options._replace(kwargs=yaml_files.unquoted(options.kwargs))
    # Our own checks name the step and the environment; Gymnasium's look at one step only.
    make = functools.partial(made_by_id, id, **{"disable_env_checker": True, **options.kwargs})
    if family.is_atari:  # only the raw game is inspected, so that ale-py's vector needs no OpenCV
        atari.load_ale()
        return atari.preprocessed(inspect_env(make, id, family, options), options)
    if options.max_episode_steps:
        make = functools.partial(make, max_episode_steps=options.max_episode_steps)
    if family.is_meta_task and "max_episode_steps" in make.keywords:
        raise InputError(f"{id} sets its own length: use --env_kwargs, not max_episode_steps.")
    if family.adapter:
        make = functools.partial(family.adapter, make)
    return inspect_env(make, id, family, options)


def _from_factory(factory: Factory, name: str | None, options: EnvOptions) -> EnvDefinition:
    make = functools.partial(make_with_limit, factory, options.max_episode_steps, **options.kwargs)
    env_def = inspect_env(make, name, EnvFamily(), options)
    if options.max_episode_steps not in (None, limit := env_def.spec.time_limit):
        cause = f"the environment has its own limit of {limit} steps"
        raise InputError(f"max_episode_steps cannot apply: {cause}. Raise that one.")
    return env_def


def _find_gym_spec(module: str, id: str) -> GymSpec:
    for family in families.FAMILIES:
        if id not in gym.registry and id.lower().startswith(family.id_prefixes):
            families.load_package(family, id)
    if id not in gym.registry:
        football.register_football(id)
    if id not in gym.registry:
        atari.load_ale()
    if id not in gym.registry:
        hint = "" if module else " If a module of yours registers it, write module:Id."
        known = [*gym.registry, *petting_zoo.registered_ids()]
        raise InputError(f"Unknown environment {id!r}.{suggest(id, known)}{hint}")
    return gym.registry[id]


def _import_function(module: str, name: str) -> Factory | None:
    """Import `module`, if there is one, and return its function `name`, unless that is an id."""
    if not module:
        return None
    for family in families.FAMILIES:
        if family.package == module.partition(".")[0]:
            families.load_package(family, f"{module}:{name}")
    found = getattr(runtime.import_module(module), name, None)
    return found if callable(found) and name not in gym.registry else None
