"""A user's bandit: an environment whose `info` holds the arms' expected rewards, as `means`."""

import dataclasses
import functools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.envs.host import calls
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import EnvSpec

MEANS = "means"


def regret_info(means: Any, best: Any, pulled: Any) -> dict[str, Any]:
    """A bandit's info, given all arms' `means`, the `best` allowed one, and the `pulled` arm's.

    They may be numbers, or arrays or tensors with a row for each copy.
    """
    return {MEANS: means, "best_mean": best, "regret": best - pulled, "suboptimal": best > pulled}


class RegretInfo(gym.Wrapper):
    """Gives a step the info of a built-in bandit's, by the means that were last reported."""

    def __init__(self, env: gym.Env, spec: EnvSpec) -> None:
        super().__init__(env)
        self._env_spec = spec
        self._first_arm = int(spec.choices[0].bounds[0])

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        seen, info = self.env.reset(**options)
        self._note(seen, info, info.get(MEANS))
        return seen, info

    def step(self, action: Any) -> Any:
        means, best = self._means, self._best
        seen, reward, terminated, truncated, info = calls.step(self.env, action)
        if not (terminated or truncated):
            self._note(seen, info, info.get(MEANS, means))
        truth = regret_info(means, best, means[action - self._first_arm])
        return seen, reward, terminated, truncated, info | truth

    def _note(self, seen: Any, info: dict[str, Any], reported: Any) -> None:
        spec = self._env_spec
        if (means := _as_means(reported, spec.mask_size)) is None:
            raise RunError(f"{_problem(reported, spec.mask_size)}.")
        self._means = allowed = means
        if spec.masked:
            flags = calls.allowed_choices(self.env, spec, seen, info)
            allowed = [mean for mean, flag in zip(means, flags, strict=True) if flag]
        self._best = max(allowed, default=0.0)


def with_regret(env_def: EnvDefinition, reported: Any) -> EnvDefinition:
    """Return `env_def` as a bandit, given the `means` that its first reset `reported`."""
    spec = env_def.spec
    if not isinstance(spec.action.space, gym.spaces.Discrete):
        return env_def
    if _as_means(reported, spec.mask_size) is None:  # the key may mean something else
        caution = f"{_problem(reported, spec.mask_size)}, so there is no regret to report."
        return dataclasses.replace(env_def, cautions=(*env_def.cautions, caution))
    family = dataclasses.replace(
        env_def.family,
        conditions=env_def.family.conditions | {"arms"},
        figure="regret",
        episode_sums=("regret", "suboptimal"),
    )
    make = functools.partial(_made, env_def.make, spec)
    return dataclasses.replace(env_def, make=make, family=family, reports_means=True)


def _made(make: Factory, spec: EnvSpec, /, **options: Any) -> gym.Env:
    return RegretInfo(make(**options), spec)


def _as_means(reported: Any, arms: int) -> list[float] | None:
    """A list, since NumPy's calls on a few numbers would cost more than most bandits' steps."""
    try:
        means = np.asarray(reported, float)
    except (TypeError, ValueError):
        return None
    numbers = means.tolist()
    return numbers if means.shape == (arms,) and math.isfinite(sum(numbers)) else None


def _problem(reported: Any, arms: int) -> str:
    return f"info['means'] must hold a finite number for each of {arms} arms, not {reported!r:.80}"
