"""Calls a user's `reset` and `step`, and names what breaks Gymnasium's contract."""

import functools
import random
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.data import COST
from tf_agents_lite.envs.definition import Info, Reset, Step
from tf_agents_lite.errors import RunError, notice
from tf_agents_lite.spaces import MASK

MASK_METHOD = "action_masks"  # sb3-contrib's way to give a mask
_UNPACKING = {
    "(expected 5, got 4)": "step() gave four values, as in the old Gym. Return observation, "
    "reward, terminated, truncated and info.",
    "too many values to unpack (expected 5": "step() gave more than five values to a wrapper that "
    "takes five. If the third is a cost, return it as info['cost'], or leave out the wrapper.",
}


class TimeLimit(gym.wrappers.TimeLimit):
    """Gymnasium's, for a `step` that may also give six values."""

    _elapsed_steps: int  # type: ignore[assignment]

    def step(self, action: object) -> Step:
        result: Any = self.env.step(action)
        self._elapsed_steps += 1
        if self._elapsed_steps < self._max_episode_steps and len(result) == 5:
            return result
        observation, reward, terminated, truncated, info = _five_values(result)
        is_cut = self._elapsed_steps >= self._max_episode_steps or truncated
        return observation, reward, terminated, is_cut, info


def made_by_id(env_id: str, /, **kwargs: Any) -> gym.Env:
    """`gym.make`, with the time limit above."""
    env = gym.make(env_id, **kwargs)
    return (
        TimeLimit(env.env, env._max_episode_steps) if type(env) is gym.wrappers.TimeLimit else env
    )


def reset(env: gym.Env, seed: int | None = None) -> Reset:
    """Return the observation and info. `np_random` is seeded even if `env.reset` ignores `seed`."""
    core = env.unwrapped
    has_own_generator = core._np_random is not None and core._np_random_seed in (None, -1)
    if seed is not None and not has_own_generator:
        gym.Env.reset(core, seed=seed)
    result: object = env.reset() if seed is None else env.reset(seed=seed)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise RunError("reset() must return two values, the observation and an info dict.")
    return result[0], _checked_info(result[1], "reset")


def step(env: gym.Env, action: object) -> Step:
    """Return the observation, reward, `terminated`, `truncated` and info."""
    try:
        observation, reward, terminated, truncated, info = _five_values(env.step(action))
    except ValueError as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line  # ours, or a wrapper's
        problem = next((text for count, text in _UNPACKING.items() if count in str(error)), None)
        if problem is None or ".step(" not in (line or ""):
            raise
        raise RunError(problem) from error
    if terminated is False and truncated is False and type(info) is dict:  # nearly every step
        return observation, reward, False, False, info
    ends = _checked_flag(terminated, "terminated"), _checked_flag(truncated, "truncated")
    return observation, reward, *ends, _checked_info(info, "step")


def layers_of(env: gym.Env) -> list[gym.Env]:
    """Its wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def time_limits(env: gym.Env) -> list[Any]:
    return [layer for layer in layers_of(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def with_method_mask(env: gym.Env, info: Info) -> Info:
    """Return `info`, with the mask from `env.action_masks()` if it has no mask of its own."""
    if MASK in info or not has_mask_method(env):
        return info
    return {**info, MASK: env.get_wrapper_attr(MASK_METHOD)()}


def has_mask_method(env: gym.Env) -> bool:
    return env.has_wrapper_attr(MASK_METHOD) and callable(env.get_wrapper_attr(MASK_METHOD))


def global_random_state() -> object:
    """A value that changes whenever `np.random` or `random` is drawn from."""
    numpy_state: Any = np.random.get_state(legacy=False)["state"]
    return [np.asarray(part).tobytes() for part in numpy_state.values()], random.getstate()


@functools.cache  # once for each kind of environment
def warn_of_global_random_state(name: str) -> None:
    notice(
        f"{name} draws from np.random or random, so the same seed may give another run. "
        "Draw from self.np_random instead."
    )


def _five_values(result: Any) -> Step:
    """Safety-Gymnasium's `step` gives six, of which the third is the cost."""
    if len(result) != 6:
        return result
    observation, reward, cost, terminated, truncated, info = result
    return observation, reward, terminated, truncated, {**_checked_info(info, "step"), COST: cost}


def _checked_flag(value: object, name: str) -> bool:
    if value is False or value is True:
        return value
    try:
        return bool(np.asarray(value).item())
    except ValueError:
        raise RunError(f"step() gave {value!r} for {name}, which must be one bool.") from None


def _checked_info(info: object, method: str) -> Info:
    if isinstance(info, dict):
        return info
    if isinstance(info, Mapping) or (isinstance(info, list | tuple) and not info):
        return dict(info)
    raise RunError(f"{method}() gave a {type(info).__name__} for info, which must be a dict.")
