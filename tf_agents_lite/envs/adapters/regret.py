"""The expected regret of each step, in an environment whose `info` holds the arms' `means`."""

import contextlib
import dataclasses
import functools
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.errors import InputError


class RegretInfo(gym.Wrapper):
    """Adds `regret`: the best arm's mean less the chosen one's, as they were before the step."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._means = np.array(info["means"], float)
        return observation, info

    def step(self, action: Any) -> Any:
        regret = self._means.max() - self._means[action - getattr(self.action_space, "start", 0)]
        *outcome, info = self.env.step(action)
        self._means = np.array(info.get("means", self._means), float)
        return *outcome, {**info, "regret": regret}


def with_regret(env_def: EnvDefinition) -> EnvDefinition:
    """Return `env_def` with regret totalled over its episodes, if its `reset` reports `means`."""
    with contextlib.closing(env_def.make()) as env:
        means = env.reset(seed=0)[1].get("means")
    if means is None:
        return env_def
    if np.shape(means) != (env_def.spec.mask_size,):
        raise InputError(f"info['means'] must hold one number for each arm, not {means!r}.")
    family = dataclasses.replace(env_def.family, episode_sums=("regret",))
    return dataclasses.replace(env_def, make=functools.partial(_made, env_def.make), family=family)


def _made(make: Factory, **options: Any) -> gym.Env:
    return RegretInfo(make(**options))
