"""What the caller passed as `env=`: an environment, a vector of them, or a function for either.

A plain `SyncVectorEnv` is only a list of environments, so those are stepped like any others. Any
other vector steps its copies itself, and is driven by a `VectorGroup`.
"""

import contextlib
import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from tf_agents_lite.envs.definition import Factory, GivenVector, Info, Reset, Step
from tf_agents_lite.envs.host import calls
from tf_agents_lite.envs.multi_agent import petting_zoo
from tf_agents_lite.errors import InputError

OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


class EnvSource:
    """Calling it gives a Gymnasium environment.

    Attributes:
        is_shared: it gives the same one each time. A function is found to be so at its second call.
    """

    def __init__(self, given: Any) -> None:
        self._given = given
        self._is_instance = hasattr(given, "step") and not isinstance(given, type)
        if not (self._is_instance or callable(given)):
            raise InputError(
                "env takes an environment, a VectorEnv, or a function that makes either. For an "
                "id, use env_name."
            )
        self.is_shared = self._is_instance
        self._last: Callable[[], object] = lambda: None

    def __call__(self) -> gym.Env:
        env = as_gymnasium(self._given if self._is_instance else self._given())
        self.is_shared |= innermost(env) is self._last()
        self._last = weakref.ref(innermost(env))
        return Borrowed(env) if self.is_shared else env

    def __reduce__(self) -> tuple[object, ...]:
        return EnvSource, (self._given,)  # a weak reference cannot be sent to a worker


class Borrowed(gym.Wrapper):
    """An environment that another still owns, so closing this leaves it open."""

    def close(self) -> None:
        return None


class ListedCopy(gym.Wrapper):
    """The first copy of a plain `SyncVectorEnv`. Closing it closes them all."""

    def __init__(self, vector: SyncVectorEnv) -> None:
        super().__init__(vector.envs[0])
        self.vector = vector

    def close(self) -> None:
        self.vector.close()


class FirstCopy(gym.Env):
    """Shows any other vector's first copy as one environment, which cannot be stepped."""

    def __init__(self, vector: VectorEnv) -> None:
        self.vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        if copies_have(vector, calls.MASK_METHOD):
            setattr(self, calls.MASK_METHOD, lambda: method_masks(vector)[0])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        observations, info = reset_all(self.vector, seed)
        space = batch_space(self.observation_space, self.vector.num_envs)
        return next(iter(iterate(space, observations))), info_of_copy(info, 0)

    def step(self, action: object) -> Step:
        raise InputError("This needs single environments, not a VectorEnv. Pass one as env=.")

    def close(self) -> None:
        self.vector.close()


def as_gymnasium(env: object) -> gym.Env:
    """Adapt a VectorEnv or a PettingZoo environment."""
    while type(env) is gym.wrappers.vector.DictInfoToList:  # it changes nothing else
        env = env.env
    if not isinstance(env, VectorEnv):
        if not isinstance(env := petting_zoo.from_pettingzoo(env), gym.Env):
            raise TypeError(f"got a {type(env).__name__}, not one gymnasium.Env")
        return env
    if (type(env).step, type(env).reset) == (SyncVectorEnv.step, SyncVectorEnv.reset):
        return ListedCopy(cast(SyncVectorEnv, env))
    if _is_pool(env) and getattr(env.unwrapped, "is_async", False):
        env.close()
        raise InputError("An EnvPool must step all its copies at once. Leave out its batch_size.")
    return FirstCopy(env)


def make_with_limit(
    make: Factory, steps: int | None, /, vector_copy: gym.Env | None = None, **kwargs: object
) -> gym.Env:
    """Return `make(**kwargs)` as a Gymnasium environment, with a time limit of `steps` if given.

    A `vector_copy`, of a vector that `make` has already given, stands in for a new one.
    """
    env = as_gymnasium(make(**kwargs)) if vector_copy is None else vector_copy
    if steps and isinstance(env.unwrapped, FirstCopy):
        env.close()
        raise InputError("max_episode_steps cannot apply to a VectorEnv. Limit its own copies.")
    return calls.TimeLimit(env, steps) if steps else env


def innermost(env: gym.Env) -> object:
    """The user's own object, under all wrappers and adapters."""
    if (vector := vector_of(env)) is not None:
        return vector.unwrapped
    core = env.unwrapped
    return core.game.unwrapped if isinstance(core, petting_zoo.PettingZooEnv) else core


def vector_of(env: gym.Env) -> Any:
    """The vector whose first copy `env` is, if any."""
    firsts = (x for x in calls.layers_of(env) if isinstance(x, ListedCopy | FirstCopy))
    return next((first.vector for first in firsts), None)


def make_copies(make: Callable[..., gym.Env], count: int) -> list[gym.Env]:
    """Call `make` so many times. Where it makes a `SyncVectorEnv`, it is given that one's further
    copies to wrap."""
    first = make()
    if isinstance(vector := vector_of(first), SyncVectorEnv):
        return [first, *(make(vector_copy=Borrowed(env)) for env in vector.envs[1:count])]
    return [first, *(make() for _ in range(count - 1))]


def autoreset_mode(vector: VectorEnv) -> AutoresetMode:
    # Copies of one environment class share its metadata, so the attribute is the safer source.
    named = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", named))


def vector_facts(env: gym.Env) -> GivenVector:
    """Describe the vector whose first copy `env` is."""
    if (vector := vector_of(env)) is None:
        return GivenVector()
    if not isinstance(env.unwrapped, FirstCopy):
        return GivenVector(vector.num_envs)
    # A plain vector can be asked to reset at once. Without shared memory, it then resets again.
    can_be_asked = type(vector) is AsyncVectorEnv and vector.shared_memory
    is_next_step = autoreset_mode(vector) is AutoresetMode.NEXT_STEP
    return GivenVector(vector.num_envs, True, is_next_step and not can_be_asked)


def wrappers_of(env: object) -> list[gym.Wrapper | VectorWrapper]:
    """Outermost first, through a vector to those of its first copy, if they can be seen."""
    if isinstance(env, gym.Wrapper | VectorWrapper):
        return [env, *wrappers_of(env.env)]
    if isinstance(env, FirstCopy):
        return wrappers_of(env.vector)
    return wrappers_of(env.envs[0]) if isinstance(env, SyncVectorEnv) else []


def copies_have(vector: VectorEnv, name: str) -> bool:
    core = vector.unwrapped
    if isinstance(core, OF_COPIES):
        return all(core.call("has_wrapper_attr", name))
    return hasattr(core, name)


def method_masks(vector: VectorEnv) -> Sequence[object]:
    """What `action_masks()` gives for each copy."""
    core = vector.unwrapped
    if isinstance(core, OF_COPIES):
        return core.call(calls.MASK_METHOD)
    return getattr(core, calls.MASK_METHOD)()


def reset_all(vector: VectorEnv, seed: int | None) -> Reset:
    return vector.reset(seed=None if _is_pool(vector) else seed)  # a pool is seeded as it is made


def info_of_copy(info: Mapping | Sequence[Info], row: int) -> Info:
    """One copy's part of a vector's info. The flags `_key` say which copies gave `key`."""
    if not isinstance(info, Mapping):
        return dict(info[row])
    own = {}
    for key, value in info.items():
        is_flags = str(key).startswith("_") and str(key)[1:] in map(str, info)
        if is_flags or (f"_{key}" in info and not info[f"_{key}"][row]):
            continue
        if isinstance(value, Mapping):
            own[key] = info_of_copy(value, row)
        else:
            own[key] = value[row] if isinstance(value, list | tuple) or np.ndim(value) else value
    return own


def loses_final_observations(vector: VectorEnv) -> bool | None:
    """Whether workers overwrite a final observation before they send it, as one step of a copy
    shows. None if they send it before the reset, or it cannot be tried."""
    core = vector.unwrapped
    if not isinstance(core, AsyncVectorEnv) or autoreset_mode(vector) != AutoresetMode.SAME_STEP:
        return None
    with contextlib.suppress(Exception), contextlib.closing(core.env_fns[0]()) as env:
        _, info = env.reset(seed=0)
        mask = calls.with_method_mask(env, info).get("action_mask")
        seen = env.step(env.action_space.sample() if mask is None else np.argmax(mask))[0]
        before = copy.deepcopy(seen)
        env.reset(seed=1)
        return not data_equivalence(before, seen)
    return None


def _is_pool(vector: VectorEnv) -> bool:
    return hasattr(vector.unwrapped, "all_env_ids")
