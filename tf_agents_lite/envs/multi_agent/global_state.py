"""What a central critic sees: the environment's `state()`, or else all agents' observations."""

import contextlib
import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, Reset, Step, wrapping
from tf_agents_lite.envs.multi_agent.petting_zoo import TurnTakingAgents
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import STATE

_MOST_NUMBERS = 100_000


class GlobalState(gym.Wrapper):
    """Puts it in `info[STATE]`, as one vector."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        method = self.get_wrapper_attr("state") if self.has_wrapper_attr("state") else None
        self._own_state = method if callable(method) else None

    def reset(self, **kwargs: Any) -> Reset:
        seen, info = self.env.reset(**kwargs)
        return seen, info | {STATE: self._state(seen)}

    def step(self, action: object) -> Step:
        seen, reward, terminated, truncated, info = self.env.step(action)
        return seen, reward, terminated, truncated, info | {STATE: self._state(seen)}

    def _state(self, seen: object) -> np.ndarray:
        if self._own_state is not None:
            try:
                return np.ravel(np.array(self._own_state(), np.float32))
            except (NotImplementedError, AttributeError):  # PettingZoo's base class, or no method
                self._own_state = None
        if isinstance(core := self.unwrapped, TurnTakingAgents):
            seen = core.all_observations()
        return np.array(gym.spaces.flatten(self.observation_space, seen), np.float32)


def with_global_state(env_def: EnvDefinition) -> EnvDefinition:
    make = wrapping(env_def.make, GlobalState)
    try:
        with contextlib.chdir("."), contextlib.closing(make()) as env:
            size = env.reset(seed=0)[1][STATE].size
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"central_critic needs a state() or observations that are arrays of numbers ({error})."
        ) from error
    if size > _MOST_NUMBERS:
        raise InputError(
            f"central_critic takes at most {_MOST_NUMBERS:,} numbers, but would see {size:,}. "
            "Give the environment a smaller state()."
        )
    spec = dataclasses.replace(env_def.spec, state_size=size)
    return dataclasses.replace(env_def, make=make, spec=spec)
