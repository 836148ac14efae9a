"""The user's own `gymnasium.vector.VectorEnv`, as it is inspected.

A plain `SyncVectorEnv` is only a list of environments, so those are stepped like any others. Any
other vector steps its copies itself, and is driven by a `VectorGroup`.
"""

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from tf_agents_lite.envs.host import calls
from tf_agents_lite.errors import InputError

OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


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

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = reset_all(self.vector, seed)
        space = batch_space(self.observation_space, self.vector.num_envs)
        return next(iter(iterate(space, observations))), info_of_copy(info, 0)

    def step(self, action: Any) -> Any:
        raise InputError("This needs single environments, not a VectorEnv. Pass one as env=.")

    def close(self) -> None:
        self.vector.close()


def first_copy(vector: Any) -> gym.Env:
    while type(vector) is gym.wrappers.vector.DictInfoToList:  # it changes nothing else
        vector = vector.env
    if (type(vector).step, type(vector).reset) == (SyncVectorEnv.step, SyncVectorEnv.reset):
        return ListedCopy(vector)
    if _is_pool(vector) and vector.unwrapped.is_async:
        vector.close()
        raise InputError("An EnvPool must step all its copies at once. Leave out its batch_size.")
    return FirstCopy(vector)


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


def resets_in_a_step(vector: VectorEnv) -> bool:
    """Whether a reset takes a step of its own. A plain vector can be asked to reset at once."""
    # Without shared memory, an AsyncVectorEnv that is asked to would then reset once more.
    can_be_asked = type(vector) is AsyncVectorEnv and vector.shared_memory
    return autoreset_mode(vector) is AutoresetMode.NEXT_STEP and not can_be_asked


def wrappers_of(vector: Any) -> list[Any]:
    """Its own wrappers, outermost first, and then those of its copies if they can be seen."""
    if isinstance(vector, gym.vector.VectorWrapper):
        return [vector, *wrappers_of(vector.env)]
    return calls.layers_of(vector.envs[0])[:-1] if isinstance(vector, SyncVectorEnv) else []


def copies_have(vector: VectorEnv, name: str) -> bool:
    core = vector.unwrapped
    if isinstance(core, OF_COPIES):
        return all(core.call("has_wrapper_attr", name))
    return hasattr(core, name)


def method_masks(vector: VectorEnv) -> Any:
    """What `action_masks()` gives for each copy."""
    core = vector.unwrapped
    if isinstance(core, OF_COPIES):
        return core.call(calls.MASK_METHOD)
    return getattr(core, calls.MASK_METHOD)()


def reset_all(vector: VectorEnv, seed: int | None) -> tuple[Any, Any]:
    return vector.reset(seed=None if _is_pool(vector) else seed)  # a pool is seeded as it is made


def info_of_copy(info: Any, row: int) -> dict[str, Any]:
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
