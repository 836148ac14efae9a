"""A user's bandit: an environment whose `info` holds the arms' expected rewards, as `means`."""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import (
    MEANS,
    REGRET_SUMS,
    EnvDefinition,
    Info,
    Reset,
    Step,
    regret_info,
    wrapping,
)
from tf_agents_lite.envs.host import calls
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import EnvSpec


class RegretInfo(gym.Wrapper):
    """Gives a step the info of a built-in bandit's, by the means that were last reported."""

    def __init__(self, env: gym.Env, spec: EnvSpec) -> None:
        super().__init__(env)
        self._env_spec = spec
        self._first_arm = int(spec.choices[0].bounds[0])

    def reset(self, **options: Any) -> Reset:
        seen, info = self.env.reset(**options)
        self._note(seen, info, info.get(MEANS))
        return seen, info

    def step(self, action: int) -> Step:
        means, best = self._means, self._best
        seen, reward, terminated, truncated, info = calls.step(self.env, action)
        if not (terminated or truncated):
            self._note(seen, info, info.get(MEANS, means))
        truth = regret_info(means, best, means[action - self._first_arm])
        return seen, reward, terminated, truncated, info | truth

    def _note(self, seen: object, info: Info, reported: object) -> None:
        spec = self._env_spec
        if (means := _as_means(reported, spec.mask_size)) is None:
            raise RunError(f"{_problem(reported, spec.mask_size)}.")
        self._means = allowed = means
        if spec.masked:
            flags = spec.allowed(seen, calls.with_method_mask(self.env, info))
            allowed = [mean for mean, flag in zip(means, flags, strict=True) if flag]
        self._best = max(allowed, default=0.0)


def with_regret(env_def: EnvDefinition, reported: object) -> EnvDefinition:
    """Return `env_def` as a bandit, given the `means` that its first reset `reported`."""
    spec = env_def.spec
    if not isinstance(spec.action.space, gym.spaces.Discrete):
        return env_def
    if _as_means(reported, spec.mask_size) is None:  # the key may mean something else
        caution = f"{_problem(reported, spec.mask_size)}, so there is no regret to report."
        return replace(env_def, cautions=(*env_def.cautions, caution))
    family = replace(env_def.family, has_arms=True, figure="regret", episode_sums=REGRET_SUMS)
    return replace(env_def, make=wrapping(env_def.make, RegretInfo, spec), family=family)


def _as_means(reported: object, arms: int) -> list[float] | None:
    """A list, since NumPy's calls on a few numbers would cost more than most bandits' steps."""
    try:
        means = np.asarray(reported, float)
    except (TypeError, ValueError):
        return None
    numbers = means.tolist()
    return numbers if means.shape == (arms,) and math.isfinite(sum(numbers)) else None


def _problem(reported: object, arms: int) -> str:
    return f"info['means'] must hold a finite number for each of {arms} arms, not {reported!r:.80}"
