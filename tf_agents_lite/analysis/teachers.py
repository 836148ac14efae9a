"""A user's own function that chooses actions."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import MASK

# From the environment, observation, last reward, mask and "an episode starts", to an action.
Teacher = Callable[[gym.Env, object, Any, object, bool], object]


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
