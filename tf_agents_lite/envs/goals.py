"""Gymnasium's convention for goals: `achieved_goal`, `desired_goal` and `compute_reward`."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.adapters.vector import FirstCopy
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec, Leaf

SUCCESS_KEYS = ("is_success", "success")  # of info
_CHECKED_ROWS = 16


def goal_leaves(spec: EnvSpec) -> tuple[Leaf, Leaf]:
    """Return the observation's achieved goal and desired goal."""
    leaves = {leaf.path: leaf for leaf in spec.observation.leaves}
    achieved, desired = leaves.get(("achieved_goal",)), leaves.get(("desired_goal",))
    if not (achieved and desired and achieved.outline(False)[1:] == desired.outline(False)[1:]):
        raise InputError(
            "her needs Dict observations whose 'achieved_goal' and 'desired_goal' are arrays of "
            f"one kind and shape, but they are {spec.observation.space}. Add those, or leave her "
            "out."
        )
    return achieved, desired


class GoalRules:
    """Asks a copy of the environment what steps would have given under other goals.

    Goals are `[B, ...]`, and results `[B]`. The replay holds no `info`, so an empty one is passed.
    """

    def __init__(self, env_def: EnvDefinition) -> None:
        self._dtype = goal_leaves(env_def.spec)[0].space.dtype
        self._env = env = env_def.make()
        names = ("compute_reward", "compute_terminated")
        self._functions = {name: found for name in names if (found := _method(env, name))}
        self.has_reward, self.has_termination = (name in self._functions for name in names)

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._call("compute_reward", achieved, desired).astype(np.float32)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._call("compute_terminated", achieved, desired).astype(bool)

    def close(self) -> None:
        self._env.close()

    def _call(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        goals = achieved.astype(self._dtype), desired.astype(self._dtype)
        return _for_each_row(self._functions[name], *goals)


def check_goal_env(env_def: EnvDefinition) -> None:
    """Refuse an environment whose steps cannot be given other goals."""
    blank = goal_leaves(env_def.spec)[0].blank[None]
    with contextlib.closing(GoalRules(env_def)) as rules:
        if not rules.has_reward:
            raise InputError(
                f"her needs {env_def.name} to define compute_reward(achieved_goal, desired_goal, "
                "info). Add that method, or leave her out."
            )
        try:
            rules.reward(blank, blank)
            if rules.has_termination:
                rules.terminated(blank, blank)
        except Exception as error:
            raise InputError(
                "her needs compute_reward, and any compute_terminated, to give one number for two "
                f"goals and an empty info ({type(error).__name__}: {error}). Move what they read "
                "from info into achieved_goal."
            ) from error


def _method(env: gym.Env, name: str) -> Callable[..., Any] | None:
    if isinstance(core := env.unwrapped, FirstCopy):
        return core.method(name)
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def _for_each_row(
    function: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray
) -> np.ndarray:
    """The convention does not say whether `function` takes batches. Some that do not still return
    something for one, so a batch's result counts only if its first rows are right."""

    def one_by_one(count: int) -> np.ndarray:
        pairs = zip(achieved[:count], desired[:count], strict=True)
        return np.array([np.asarray(function(*pair, {})).item() for pair in pairs])

    first = one_by_one(_CHECKED_ROWS)
    with contextlib.suppress(TypeError, ValueError, IndexError, AttributeError):
        results = np.asarray(function(achieved, desired, np.full(len(achieved), {})))
        if results.shape == achieved.shape[:1] and np.allclose(
            results[: len(first)], first, atol=0
        ):
            return results
    return one_by_one(len(achieved))
