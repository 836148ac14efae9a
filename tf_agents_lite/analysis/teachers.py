"""A user's own function that chooses actions."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.logs.demonstrations import is_inside
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec

# From the environment, observation, last reward, mask and "an episode starts", to an action.
Teacher = Callable[[gym.Env, object, Any, object, bool], object]


def named_function(given: object) -> Callable[..., object] | None:
    """Return the function that `given` is or names as `module:name`. A path names none."""
    if isinstance(given, str) and ":" in given and not os.path.exists(given):
        if not callable(found := runtime.import_object(given)):
            raise InputError(f"{given} must be a function, not a {type(found).__name__}.")
        given = found
    return given if callable(given) else None


def checked_action(action: object, spec: EnvSpec, whose: str) -> Arrays:
    """Return the leaves of what a function chose, as float64, or raise if it is no action."""
    try:
        leaves = spec.action.leaves
        flat = {x.name: np.array(x.pick(action), np.float64).reshape(x.shape) for x in leaves}
        if all(is_inside(flat[leaf.name], leaf).all() for leaf in leaves):
            return flat
    except (LookupError, TypeError, ValueError):
        pass
    raise RunError(f"The {whose} gave {action!r}, which is not in {spec.action_space}.")


def teacher_from(function: Callable[..., object]) -> Teacher:
    """`function` takes `(observation)` or `(env, observation)`, and perhaps `action_mask`."""
    parameters = inspect.signature(function).parameters
    required = [x for x in parameters.values() if x.default is x.empty and x.name != MASK]
    needed = [x for x in required if x.kind <= x.POSITIONAL_OR_KEYWORD]
    if len(needed) > 2:
        raise InputError("The function must take (observation) or (env, observation), and no more.")

    def act(env: gym.Env, seen: object, reward: float, mask: object, is_first: bool) -> object:
        arguments = (env, seen) if len(needed) == 2 else (seen,)
        return function(*arguments, **{MASK: mask} if MASK in parameters else {})

    return act
