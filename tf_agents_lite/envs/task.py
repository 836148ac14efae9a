"""From an id or a factory to what is known about the environment. Loads TensorFlow only for
environments that are written in it."""

import dataclasses
import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.envs import atari, doom, registry
from tf_agents_lite.envs.group import offers_own_state
from tf_agents_lite.envs.places import CountPlaces
from tf_agents_lite.errors import InputError, missing_extra, suggest
from tf_agents_lite.spaces import MASK, Interface

Factory = Callable[..., gym.Env[Any, Any]]

_EXTRAS = ("box2d", "mujoco", "minigrid")
_STANDARD_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")


@dataclass(frozen=True)
class Task:
    name: str  # the Gymnasium id, or a factory's class
    make: Factory  # one Gymnasium environment; by id, it also takes `render_mode`
    interface: Interface
    family: str | None = None  # atari, bandit, meta_mdp, box2d, mujoco or minigrid
    is_registered: bool = False
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    screen_size: int = 84
    wrappers: tuple[str, ...] = ()  # that change what the policy sees or does, outermost first
    offers_own_state: bool = False
    render_modes: tuple[str, ...] = ()
    allows_native: bool = True  # on Atari, nothing needs Gymnasium's wrappers
    own_sums: tuple[str, ...] = ()

    @property
    def is_meta_task(self) -> bool:
        return self.family in ("bandit", "meta_mdp")

    @property
    def has_graph_rules(self) -> bool:
        return self.is_registered and registry.has_rules(self.name)

    @property
    def own_stack(self) -> int:
        """How many frames an observation is known to stack along its first axis."""
        return atari.FRAMES if self.family == "atari" else 1

    @property
    def figure(self) -> str | None:
        """What `eval` draws."""
        if self.family == "bandit":
            return "regret"
        return "stays" if self.is_meta_task and self.name == "TwoStep-v0" else None

    @property
    def episode_sums(self) -> tuple[str, ...]:
        """Keys of info that are totalled over each episode."""
        return ("regret", "suboptimal") if self.family == "bandit" else self.own_sums

    @property
    def learner_info(self) -> tuple[str, ...]:
        return (atari.LIFE_LOST,) * (self.family == "atari") + self.episode_sums

    @property
    def rule_kwargs(self) -> dict[str, Any]:
        return {name: value for name, value in self.kwargs.items() if name != "max_episode_steps"}

    def backend(self, wanted: str) -> str:
        """Resolve the setting `env_backend`."""
        for name in ("graph", "atari", "gymnasium") if wanted == "auto" else (wanted,):
            if (obstacle := self._obstacle(name)) is None:
                return name
        raise InputError(f"env_backend={wanted} cannot run {self.name}: {obstacle} Use auto.")

    def _obstacle(self, backend: str) -> str | None:
        if backend == "graph":
            if not self.has_graph_rules:
                return "it has no in-graph twin."
            return registry.unknown_arguments(registry.GRAPH_ENVS[self.name], self.rule_kwargs)
        if backend == "atari":
            if self.family != "atari":
                return "it is not an Atari game with image observations."
            if not self.allows_native or self.kwargs.keys() - atari.NATIVE_ARGUMENTS:
                return f"it takes only {', '.join(sorted(atari.NATIVE_ARGUMENTS))}."
        return None


def find_task(
    env_name: str | None,
    kwargs: Mapping[str, Any],
    factory: Factory | None = None,
    max_episode_steps: int | None = None,
    screen_size: int = 84,
) -> Task:
    """Build one environment, look at it, and close it."""
    if factory is not None:
        if env_name or kwargs:
            raise InputError("Give either env, or env_name and env_kwargs.")
        if isinstance(factory, gym.Env) or not callable(factory):
            raise InputError("env must make environments: pass env=lambda: MyEnv(), or env_name.")
        task = _inspect(functools.partial(_limited, factory, max_episode_steps), "env")
        if max_episode_steps not in (None, task.interface.time_limit):
            raise InputError(
                f"max_episode_steps cannot apply: env has its own limit of "
                f"{task.interface.time_limit} steps. Raise that one."
            )
        return task
    if not env_name:
        raise InputError("No environment is named. Add, for example, --env_name=CartPole-v1.")
    spec = find_spec(env_name)
    family = _family(spec, kwargs)
    if spec.id in registry.BUILT_IN:  # none of them takes digits as text
        kwargs = yaml_files.unquoted(kwargs)
    known = {"is_registered": True, "kwargs": kwargs, "family": family}
    known |= {"own_sums": (doom.CELLS,)} if spec.id == doom.ID else {}
    limited = {**kwargs, "max_episode_steps": max_episode_steps} if max_episode_steps else kwargs
    if family in ("bandit", "meta_mdp") and "max_episode_steps" in limited:
        raise InputError(f"{spec.id} sets its own length: use --env_kwargs, not max_episode_steps.")
    if family != "atari":
        return _inspect(functools.partial(_make, spec.id, **limited), spec.id, **known)
    make = functools.partial(atari.make_atari, spec.id, screen_size, **kwargs)
    known |= {"screen_size": screen_size, "allows_native": not max_episode_steps}
    return _atari_task(
        spec, functools.partial(_limited, make, max_episode_steps), max_episode_steps, known
    )


def counting_rooms(task: Task) -> Task:
    """Montezuma's Revenge with the rooms of each episode, which only the Gymnasium path can see."""

    def make(**kwargs: Any) -> gym.Env[Any, Any]:
        return CountPlaces(task.make(**kwargs), "rooms", lambda game: int(game.ale.getRAM()[3]))

    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Counting rooms, which --env_backend=atari skips,", "atari")
    return dataclasses.replace(task, make=make, allows_native=False, own_sums=("rooms",))


def find_spec(env_name: str) -> Any:
    module, _, id = env_name.strip().rpartition(":")
    if module:
        runtime.import_module(module)
    if id not in gym.registry and id.lower().startswith(("minigrid", "babyai")):
        if importlib.util.find_spec("minigrid") is None:
            raise missing_extra(id, "minigrid")
        importlib.import_module("minigrid")
    if id not in gym.registry:
        atari.load_ale()
    if id not in gym.registry:
        hint = suggest(id, gym.registry)
        hint += "" if module else " If a module of yours registers it, write module:Id."
        raise InputError(f"Unknown environment {id!r}.{hint}")
    return gym.registry[id]


def _family(spec: Any, kwargs: Mapping[str, Any]) -> str | None:
    if spec.id in registry.BANDITS | registry.META_MDPS and registry.has_rules(spec.id):
        return "bandit" if spec.id in registry.BANDITS else "meta_mdp"
    packages = str(spec.entry_point).split(":")[0].split(".")
    if "ale_py" in packages:
        return None if {**spec.kwargs, **kwargs}.get("obs_type") == "ram" else "atari"
    return next((extra for extra in _EXTRAS if extra in packages), None)


def _make(id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    # Our own checks name the step and the environment; Gymnasium's look at one step only.
    return gym.make(id, **{"disable_env_checker": True, **kwargs})


def _limited(make: Factory, steps: int | None, **kwargs: Any) -> gym.Env[Any, Any]:
    env = make(**kwargs)
    return gym.wrappers.TimeLimit(env, steps) if steps else env


def _atari_task(spec: Any, make: Factory, steps: int | None, known: dict[str, Any]) -> Task:
    """Needs only the raw game, so the native path works without OpenCV."""
    kwargs, side = {**spec.kwargs, **known["kwargs"]}, known["screen_size"]
    atari.load_ale()
    game = _inspect(functools.partial(_make, spec.id, **known["kwargs"]), spec.id)
    frames = gym.spaces.Box(0, 255, (atari.FRAMES, side, side), np.uint8)
    limit = (kwargs.get("max_num_frames_per_episode") or 108_000) // atari.frame_skip(kwargs)
    return Task(
        spec.id,
        make,
        Interface(frames, game.interface.action.space, time_limit=min(limit, steps or limit)),
        wrappers=("FrameStackObservation", "PressFire", "AtariPreprocessing"),
        render_modes=game.render_modes,
        **known,
    )


def _inspect(make: Factory, label: str, **known: Any) -> Task:
    env: Any = None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "builtin type .* has no __module__")
            env = make()
        if not isinstance(env, gym.Env):
            raise TypeError(f"got a {type(env).__name__}, not one gymnasium.Env")
        _, info = env.reset(seed=0)
        layers: list[Any] = [env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        limits = [x._max_episode_steps for x in layers if isinstance(x, gym.wrappers.TimeLimit)]
        if known.get("family") in ("bandit", "meta_mdp"):
            limits.append(layers[-1].rules.steps)
        interface = Interface(
            env.observation_space, env.action_space, MASK in info, min(limits, default=None)
        )
        names = [type(layer).__name__ for layer in layers]
        return Task(
            label if known.get("is_registered") else names[-1],
            make,
            interface,
            wrappers=tuple(name for name in names[:-1] if name not in _STANDARD_WRAPPERS),
            offers_own_state=offers_own_state(env),
            render_modes=tuple(env.metadata.get("render_modes", ())),
            **known,
        )
    except InputError:
        raise
    except Exception as error:
        is_missing = isinstance(error, ImportError | gym.error.DependencyNotInstalled)
        if is_missing and known.get("family") in _EXTRAS:
            raise missing_extra(label, known["family"]) from error
        cause = str(error).split(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(f"Could not create {label} ({type(error).__name__}): {cause}.") from error
    finally:
        if isinstance(env, gym.Env):
            env.close()
