"""The base class of environment families. Loads no TensorFlow."""

import functools
import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import EnvDefinition, EnvOptions, Factory
from tf_agents_lite.envs.inspection import inspect_env
from tf_agents_lite.errors import missing_extra


@dataclass(frozen=True)
class EnvFamily:
    """What is known about a kind of environment, such as Atari games or bandits.

    The defaults describe an environment about which nothing special is known. Code outside a
    family's own module reads these members, and never compares `name`.
    """

    name: str = ""  # by which presets refer to it
    package: str | None = None  # a part of the module path of its ids' entry points
    extra: str | None = None  # of ours, which installs that package
    id_prefixes: tuple[str, ...] = ()  # in lower case, of the ids that the package registers
    rules: Mapping[str, str] = field(default_factory=dict)  # built-in ids, and their `GraphEnv`s
    conditions: frozenset[str] = frozenset()  # the `needs=` of settings that it satisfies
    stacked_frames: int = 1  # that an observation holds along its first axis
    has_screen_size: bool = False
    uses_threads: bool = False  # its simulator steps on several threads
    is_meta_task: bool = False  # each episode is a new task, drawn from a distribution
    default_episodes: int = 100  # that `eval` plays
    best_backend: str = "gymnasium"  # to train on, where there is no compiled or native one
    eval_backend: str = "gymnasium"
    figure: str | None = None  # what `eval` draws: "regret" or "stays"
    video_fps: int | None = None  # by default the environment's own
    episode_sums: tuple[str, ...] = ()  # keys of info that are totalled over each episode
    learner_info: tuple[str, ...] = ()  # other keys of info that training needs

    def register(self) -> None:
        """Register the family's built-in ids."""
        for id, rules in self.rules.items():
            registry.register_graph_env(id, f"tf_agents_lite.envs.builtin.{rules}")

    def load(self, needed_by: str) -> None:
        """Import the family's package, which registers its ids."""
        if self.package and self.extra:
            if importlib.util.find_spec(self.package) is None:
                raise missing_extra(needed_by, self.extra)
            importlib.import_module(self.package)

    def includes(self, gym_spec: GymSpec, kwargs: Mapping[str, Any]) -> bool:
        """Whether the id of `gym_spec`, made with `kwargs`, belongs to this family."""
        if gym_spec.id in self.rules:
            return registry.has_rules(gym_spec.id)
        return self.package in str(gym_spec.entry_point).split(":")[0].split(".")

    def define(self, gym_spec: GymSpec, options: EnvOptions) -> EnvDefinition:
        """Make the environment of `gym_spec` once with `options`, and describe it."""
        return inspect_env(self.factory(gym_spec.id, options), gym_spec.id, self, options)

    def factory(self, id: str, options: EnvOptions) -> Factory:
        """Return a function that makes the environment `id` with `options`."""
        # Our own checks name the step and the environment; Gymnasium's look at one step only.
        kwargs = {"disable_env_checker": True, **options.kwargs}
        if options.max_episode_steps:
            kwargs["max_episode_steps"] = options.max_episode_steps
        return functools.partial(gym.make, id, **kwargs)

    def native_obstacle(self, env_def: EnvDefinition) -> str | None:
        """Say why `env_backend=atari` cannot run `env_def`, if it cannot."""
        return "it is not an Atari game with image observations."

    def with_exploration_counts(self, env_def: EnvDefinition) -> EnvDefinition:
        """Return `env_def` with any count of visited places that is too costly to keep always."""
        return env_def


GENERIC = EnvFamily()
