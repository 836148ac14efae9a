"""EnvPool, which steps its own C++ versions of well-known environments on threads."""

import importlib.util
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.envs.host.infos import WHOLE_INFO
from tf_agents_lite.envs.requests import T
from tf_agents_lite.errors import missing_extra
from tf_agents_lite.spaces import Arrays, Layout

# Of a pool's arguments, those that describe the pool and not the task.
_OF_THE_POOL = {
    "num_envs",
    "batch_size",
    "num_threads",
    "thread_affinity_offset",
    "seed",
    "env_seed",
    "max_episode_steps",
}


def load_envpool(needed_by: str = "env_backend=envpool") -> ModuleType:
    if importlib.util.find_spec("envpool") is None:
        raise missing_extra(needed_by, "envpool")
    return importlib.import_module("envpool")


def make_pool(id: str, seeds: Sequence[int], kwargs: Mapping[str, object]) -> Any:
    """A pool can be seeded only as it is made, with an int32 for each environment."""
    own = {"num_envs": len(seeds), "seed": [x % 2**31 for x in seeds]}
    own |= runtime.simulator_threads(len(seeds))
    with warnings.catch_warnings(action="ignore"):  # of the precision of its spaces' bounds
        return load_envpool().make_gymnasium(id, **own, **kwargs)


def obstacle(env_def: EnvDefinition) -> str | None:
    """Say why EnvPool cannot stand in for `env_def`, if it cannot."""
    envpool, spec = load_envpool(), env_def.spec
    if not env_def.is_registered or env_def.name not in envpool.list_all_envs():
        return "EnvPool has no environment of that id."
    if "-MultiRoom-" in env_def.name:  # as of 1.2.5
        return "EnvPool's version builds walls behind doors, so that most mazes cannot be solved."
    if env_def.wrappers or spec.masked:
        return "EnvPool's version lacks its wrappers or its action mask."
    theirs = envpool.make_spec(env_def.name)
    for name in env_def.kwargs.keys() - (set(theirs.config._fields) - _OF_THE_POOL):
        return f"EnvPool's version takes no argument {name!r}."
    theirs = envpool.make_spec(env_def.name, **env_def.kwargs)
    with warnings.catch_warnings(action="ignore"):
        their_spaces = (theirs.observation_space, theirs.action_space)
    for layout, space in zip((spec.observation, spec.action), their_spaces, strict=True):
        if not _fits(space, layout):
            return f"EnvPool's version has the space {space}, not {layout.space}."
    return None


def _fits(space: gym.Space, layout: Layout) -> bool:
    if isinstance(layout.space, gym.spaces.Tuple) and isinstance(space, gym.spaces.Box):
        # It gives a Tuple of numbers, such as Blackjack's, as one array.
        return space.shape == (len(layout.space),) and not any(x.shape for x in layout.leaves)
    try:
        return all(leaf.pick(space).shape == leaf.shape for leaf in layout.leaves)
    except (LookupError, TypeError):
        return False


class PoolGroup(EnvGroup):
    """An `EnvGroup` on EnvPool."""

    owner = "EnvPool"

    def __init__(self, env_def: EnvDefinition, info_keys: Sequence[str]) -> None:
        self._id, self._spec, self._info_keys = env_def.name, env_def.spec, info_keys
        self._kwargs = dict(env_def.kwargs)
        self._limit = env_def.spec.time_limit or np.inf
        # EnvPool calls any ending at its limit a truncation, even a termination. So its limit is
        # put out of reach, unless that is part of the task, as in MiniGrid's reward.
        if env_def.spec.time_limit and gym.spec(self._id).max_episode_steps:
            self._kwargs["max_episode_steps"] = min(env_def.spec.time_limit + 1, 2**31 - 1)
        self._pool: Any = None
        self._make = env_def.make
        self._original: gym.Env | None = None

    def reset(self, seeds: Sequence[int]) -> Arrays:
        if self._pool is not None:
            self._pool.close()
        self._pool = make_pool(self._id, seeds, self._kwargs)
        with warnings.catch_warnings(action="ignore"):  # it makes its spaces now
            return self._flat(self._pool.reset()[0])

    def step(self, actions: Arrays) -> TimeStep:
        action = self._spec.action.nest(self._spec.exact_actions(actions))
        seen, reward, terminated, truncated, info = self._pool.step(action)
        truncated = truncated | (info["elapsed_step"] >= self._limit)
        observation = final = self._flat(seen)
        (ended,) = (terminated | truncated).nonzero()
        if ended.size:
            observation = {name: part.copy() for name, part in final.items()}
            firsts, first_info = self._pool.reset(ended.astype(np.int32))
            for name, part in self._flat(firsts).items():
                observation[name][first_info["env_id"]] = part
        numbers = {
            key: np.full(len(reward), info.get(key, np.nan), np.float32) for key in self._info_keys
        }
        if WHOLE_INFO in numbers:  # Gymnasium's version would read other keys
            numbers[WHOLE_INFO] = np.full(len(reward), "", object)
        reward = reward.astype(np.float32)
        return TimeStep(observation, final, reward, terminated, truncated, numbers)

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        """A pool's copies have no methods, so Gymnasium's version stands in."""
        self._original = self._original or self._make()
        return function(self._original, *args)

    def close(self) -> None:
        for env in (self._pool, self._original):
            if env is not None:
                env.close()
        self._pool = self._original = None

    def _flat(self, seen: object) -> Arrays:
        if isinstance(self._spec.observation_space, gym.spaces.Tuple):
            seen = seen.T if isinstance(seen, np.ndarray) else seen
        leaves = self._spec.observation.leaves
        return {leaf.name: np.asarray(leaf.pick(seen), leaf.dtype) for leaf in leaves}
