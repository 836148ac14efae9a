"""From an id or a factory to a `EnvDefinition`. Loads TensorFlow only for environments written in it."""

import dataclasses
import functools
import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.adapters import atari, doom
from tf_agents_lite.envs.adapters.grid_worlds import GridWorld
from tf_agents_lite.envs.adapters.multi_agent import from_pettingzoo
from tf_agents_lite.envs.adapters.places import CountPlaces
from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.envs.inspecting import EXTRAS, inspected
from tf_agents_lite.errors import InputError, missing_extra, suggest
from tf_agents_lite.spaces import EnvSpec, GraphSize

# The package that registers the ids which begin so.
_PACKAGES = {
    "minigrid": "minigrid",
    "babyai": "minigrid",
    "foraging": "lbforaging",
    "rware": "rware",
}


def find_env(
    env_name: str | None,
    kwargs: Mapping[str, Any],
    factory: Factory | None = None,
    max_episode_steps: int | None = None,
    screen_size: int = 84,
    room: tuple[int | None, int | None] = (None, None),
    least_room: GraphSize | None = None,
) -> EnvDefinition:
    """Build one environment, look at it, and close it. For rooms, see `graph_size_for`."""
    look_at = functools.partial(inspected, room=room, least_room=least_room)
    if factory is not None:
        if env_name or kwargs:
            raise InputError("Give either env, or env_name and env_kwargs.")
        if isinstance(factory, gym.Env) or not callable(factory):
            raise InputError("env must make environments: pass env=lambda: MyEnv(), or env_name.")
        env_def = look_at(functools.partial(_limited, factory, max_episode_steps), "env")
        return _with_limit(env_def, max_episode_steps)
    if not env_name:
        raise InputError("No environment is named. Add, for example, --env_name=CartPole-v1.")
    if function := _function_named(env_name.strip()):
        make = functools.partial(_limited, function, max_episode_steps, **kwargs)
        env_def = look_at(make, env_name.strip(), is_registered=True, kwargs=kwargs)
        return _with_limit(env_def, max_episode_steps)
    gym_spec = find_spec(env_name)
    family = _family(gym_spec, kwargs)
    if gym_spec.id in registry.BUILT_IN:  # none of them takes digits as text
        kwargs = yaml_files.unquoted(kwargs)
    known: dict[str, Any] = {"is_registered": True, "kwargs": kwargs, "family": family}
    known |= {"own_sums": (doom.CELLS,)} if gym_spec.id == doom.ID else {}
    limited = {**kwargs, "max_episode_steps": max_episode_steps} if max_episode_steps else kwargs
    if family in ("bandit", "meta_mdp") and "max_episode_steps" in limited:
        raise InputError(
            f"{gym_spec.id} sets its own length: use --env_kwargs, not max_episode_steps."
        )
    if family != "atari":
        make = functools.partial(_make, gym_spec.id, **limited)
        is_grid = family in ("lbforaging", "rware")
        return look_at(
            functools.partial(GridWorld, make, family) if is_grid else make, gym_spec.id, **known
        )
    make = functools.partial(atari.make_atari, gym_spec.id, screen_size, **kwargs)
    known |= {"screen_size": screen_size, "allows_native": not max_episode_steps}
    return _atari_env(
        gym_spec, functools.partial(_limited, make, max_episode_steps), max_episode_steps, known
    )


def _with_limit(env_def: EnvDefinition, wanted: int | None) -> EnvDefinition:
    if wanted not in (None, env_def.spec.time_limit):
        raise InputError(
            f"max_episode_steps cannot apply: the environment has its own limit of "
            f"{env_def.spec.time_limit} steps. Raise that one."
        )
    return env_def


def counting_rooms(env_def: EnvDefinition) -> EnvDefinition:
    """Montezuma's Revenge with the rooms of each episode, which only the Gymnasium path can see."""

    def make(**kwargs: Any) -> gym.Env[Any, Any]:
        return CountPlaces(env_def.make(**kwargs), "rooms", lambda game: int(game.ale.getRAM()[3]))

    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Counting rooms, which --env_backend=atari skips,", "atari")
    return dataclasses.replace(env_def, make=make, allows_native=False, own_sums=("rooms",))


def find_spec(env_name: str) -> Any:
    module, _, id = env_name.strip().rpartition(":")
    if module:
        runtime.import_module(module)
    for start, package in _PACKAGES.items():
        if id not in gym.registry and id.lower().startswith(start):
            _import_extra(package, id)
    if id not in gym.registry:
        atari.load_ale()
    if id not in gym.registry:
        hint = suggest(id, gym.registry)
        hint += "" if module else " If a module of yours registers it, write module:Id."
        raise InputError(f"Unknown environment {id!r}.{hint}")
    return gym.registry[id]


def _function_named(env_name: str) -> Factory | None:
    """What `module:name` refers to, unless the name is an id."""
    module, _, name = env_name.rpartition(":")
    if not module:
        return None
    if (package := module.partition(".")[0]) in EXTRAS:
        _import_extra(package, env_name)
    found = getattr(runtime.import_module(module), name, None)
    return found if callable(found) and name not in gym.registry else None


def _import_extra(package: str, feature: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise missing_extra(feature, EXTRAS[package])
    importlib.import_module(package)


def _family(gym_spec: Any, kwargs: Mapping[str, Any]) -> str | None:
    if gym_spec.id in registry.BANDITS | registry.META_MDPS and registry.has_rules(gym_spec.id):
        return "bandit" if gym_spec.id in registry.BANDITS else "meta_mdp"
    packages = str(gym_spec.entry_point).split(":")[0].split(".")
    if "ale_py" in packages:
        return None if {**gym_spec.kwargs, **kwargs}.get("obs_type") == "ram" else "atari"
    return next((extra for extra in EXTRAS if extra in packages), None)


def _make(id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    # Our own checks name the step and the environment; Gymnasium's look at one step only.
    return gym.make(id, **{"disable_env_checker": True, **kwargs})


def _limited(make: Factory, steps: int | None, /, **kwargs: Any) -> gym.Env[Any, Any]:
    env = from_pettingzoo(make(**kwargs))
    return gym.wrappers.TimeLimit(env, steps) if steps else env


def _atari_env(
    gym_spec: Any, make: Factory, steps: int | None, known: dict[str, Any]
) -> EnvDefinition:
    """Needs only the raw game, so the native path works without OpenCV."""
    kwargs, side = {**gym_spec.kwargs, **known["kwargs"]}, known["screen_size"]
    atari.load_ale()
    game = inspected(functools.partial(_make, gym_spec.id, **known["kwargs"]), gym_spec.id)
    frames = gym.spaces.Box(0, 255, (atari.FRAMES, side, side), np.uint8)
    limit = (kwargs.get("max_num_frames_per_episode") or 108_000) // atari.frame_skip(kwargs)
    return EnvDefinition(
        gym_spec.id,
        make,
        EnvSpec(frames, game.spec.action.space, time_limit=min(limit, steps or limit)),
        wrappers=("FrameStackObservation", "PressFire", "AtariPreprocessing"),
        render_modes=game.render_modes,
        **known,
    )
