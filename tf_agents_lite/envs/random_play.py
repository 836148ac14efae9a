"""A few steps of random play in one copy, to learn what an environment does not declare."""

import copy
from collections.abc import Sequence
from contextlib import chdir, closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from tf_agents_lite.envs.adapters import calls
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.spaces import EnvSpec

_EPISODES, _STEPS = 5, 2000  # whichever comes first


class RandomPlay(NamedTuple):
    longest: int | None = None  # of the episodes that ended
    is_contextual: bool = False  # within an episode, the arms' means moved with the observation


class RandomActions:
    """Draws only allowed actions, since any other may harm the environment."""

    def __init__(self, spec: EnvSpec, allowed_actions: Sequence[int] = ()) -> None:
        self._spec, self._allowed_actions = spec, allowed_actions
        self._space = copy.deepcopy(spec.action_space)
        self._space.seed(0)

    def __call__(self, env: gym.Env, seen: Any, info: dict[str, Any]) -> Any:
        spec, action = self._spec, self._space.sample()
        if not (spec.masked or self._allowed_actions):
            return action
        allowed = calls.allowed_choices(env, spec, seen, info)
        if self._allowed_actions:
            choices = spec.choices[0].bounds[0] + np.arange(spec.mask_size)
            allowed = allowed & np.isin(choices, self._allowed_actions)
        parts = iter(np.split(allowed, spec.component_starts[1:]))
        flat = {leaf.name: np.array([leaf.pick(action)]) for leaf in spec.action.leaves}
        for leaf in spec.choices:
            drawn = [self._space.np_random.choice(next(parts).nonzero()[0]) for _ in leaf.counts]
            flat[leaf.name] = np.reshape(drawn, (1, *leaf.shape)) + leaf.bounds[0]
        return spec.single_action(spec.exact_actions(flat), 0)


def play_at_random(env_def: EnvDefinition, allowed_actions: Sequence[int] = ()) -> RandomPlay:
    """A VectorEnv cannot be played, and nor can an environment that fails."""
    try:
        return _play(env_def, allowed_actions)
    except Exception:  # training will meet the same fault, and name its step
        return RandomPlay()


def _play(env_def: EnvDefinition, allowed_actions: Sequence[int]) -> RandomPlay:
    actions = RandomActions(env_def.spec, allowed_actions)
    lengths, is_contextual = [0], False
    with chdir("."), closing(env_def.make()) as env:
        seen, info = calls.reset(env, seed=0)
        while len(lengths) <= _EPISODES and sum(lengths) < _STEPS:
            before = copy.deepcopy((seen, info.get("means")))
            seen, _, terminated, truncated, info = calls.step(env, actions(env, seen, info))
            lengths[-1] += 1
            if terminated or truncated:
                seen, info = calls.reset(env)
                lengths.append(0)
            elif not any(map(data_equivalence, before, (seen, info.get("means")))):
                is_contextual = True
    return RandomPlay(max(lengths[:-1], default=None), is_contextual)
