"""A user's function in the seats of a game that the policy does not have."""

import dataclasses
import itertools
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.analysis.teachers import Teacher, checked_action
from tf_agents_lite.envs.definition import EnvDefinition, Reset, Step
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, MultiAgentSpec


def with_scripted_seats(env_def: EnvDefinition, script: Teacher) -> EnvDefinition:
    """As in a `Match`, the policy keeps seat `n % agents` of the n-th copy that is made."""
    spec = env_def.spec
    assert isinstance(spec, MultiAgentSpec)
    seats = itertools.cycle(spec.agents)

    def make() -> gym.Env:
        return _ScriptedSeats(env_def.make(), script, spec, next(seats))

    return dataclasses.replace(env_def, make=make)


class _ScriptedSeats(gym.Wrapper):
    def __init__(
        self, env: gym.Env, script: Teacher, spec: MultiAgentSpec, seat: str | int
    ) -> None:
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
                action[agent] = self._move(agent, seen[agent], info.get(MASK, {}).get(agent))
        self._last = self.env.step(tuple(action) if isinstance(action, list) else action)
        return self._last

    def _move(self, agent: str | int, seen: object, mask: object) -> object:
        spec = self._env_spec.members[self._env_spec.agents.index(agent)]
        game = getattr(self.unwrapped, "game", self.env)  # PettingZoo's own, and not our adapter
        chosen = self._script(game, seen, 0.0, mask, False)
        flat = checked_action(chosen, spec, "opponent")
        if mask is not None:  # a game may end at a forbidden move, which would count as our win
            picks = np.concatenate([np.ravel(flat[x.name] - x.bounds[0]) for x in spec.choices])
            if not spec.flat_mask(mask)[spec.component_starts + picks.astype(int)].all():
                raise RunError(f"The opponent gave {chosen!r}, which its {MASK} forbids.")
        return spec.single_action(spec.exact_actions({k: x[None] for k, x in flat.items()}), 0)
