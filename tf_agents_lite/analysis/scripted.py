"""A user's function in the seats of a game that the policy does not have."""

import dataclasses
import itertools
from typing import Any

import gymnasium as gym

from tf_agents_lite.analysis.teachers import Teacher
from tf_agents_lite.envs.definition import EnvDefinition, Reset, Step
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, EnvSpec


def with_scripted_seats(env_def: EnvDefinition, script: Teacher) -> EnvDefinition:
    """As in a `Match`, the policy keeps seat `n % agents` of the n-th copy that is made."""
    seats = itertools.cycle(env_def.spec.agents)

    def make() -> gym.Env:
        return _ScriptedSeats(env_def.make(), script, env_def.spec, next(seats))

    return dataclasses.replace(env_def, make=make)


class _ScriptedSeats(gym.Wrapper):
    def __init__(self, env: gym.Env, script: Teacher, spec: EnvSpec, seat: str | int) -> None:
        super().__init__(env)
        self._script, self._env_spec, self._seat = script, spec, seat

    def reset(self, **kwargs: Any) -> Reset:
        self._last: Any = self.env.reset(**kwargs)
        return self._last

    def step(self, action: Any) -> Step:
        seen, *_, info = self._last
        action = list(action) if isinstance(action, tuple) else dict(action)
        for agent in self.get_wrapper_attr("to_act"):
            if agent != self._seat:
                mask = info.get(MASK, {}).get(agent)
                action[agent] = chosen = self._script(self.env, seen[agent], 0.0, mask, False)
                if chosen not in (space := self._env_spec.action_space[agent]):  # type: ignore[index]
                    raise RunError(f"The opponent gave {chosen!r}, which is not in {space}.")
        self._last = self.env.step(tuple(action) if isinstance(action, list) else action)
        return self._last
