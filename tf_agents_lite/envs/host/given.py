"""What the caller passed as `env=`: an environment, a vector of them, or a function for either."""

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from tf_agents_lite.envs.host.vector import Borrowed, first_copy, vector_of
from tf_agents_lite.envs.multi_agent import petting_zoo
from tf_agents_lite.errors import InputError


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
        if isinstance(env, gym.Env):  # inspection refuses anything else
            self.is_shared |= innermost(env) is self._last()
            self._last = weakref.ref(innermost(env))
        return Borrowed(env) if self.is_shared else env

    def __reduce__(self) -> tuple[Any, ...]:
        return EnvSource, (self._given,)  # a weak reference cannot be sent to a worker


def as_gymnasium(env: Any) -> gym.Env:
    """Adapt a VectorEnv or a PettingZoo environment."""
    is_vector = isinstance(env, gym.vector.VectorEnv)
    return first_copy(env) if is_vector else petting_zoo.from_pettingzoo(env)


def innermost(env: gym.Env) -> object:
    """The user's own object, under all wrappers and adapters."""
    if (vector := vector_of(env)) is not None:
        return vector.unwrapped
    core = env.unwrapped
    return core.game.unwrapped if isinstance(core, petting_zoo.PettingZooEnv) else core
