"""Scores a hand-written rule on the episodes that `eval` gives a trained policy."""

import dataclasses
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import tensorflow as tf

from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.analysis.teachers import Teacher
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.envs.definition import EnvDefinition, Reset, Step
from tf_agents_lite.envs.host import calls
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec


def score_rule(rule: Teacher, env_def: EnvDefinition, wanted: PlaySettings) -> dict[str, Any]:
    def make() -> gym.Env:
        return _FollowRule(env_def.make(), rule, env_def.spec)

    ruled = dataclasses.replace(env_def, make=make, allows_native=False, most_copies=1)
    suite = EvaluationSuite(None, ruled, wanted)
    return suite.report(suite.play(_NoPolicy(env_def.spec), is_numpy=True))


class _FollowRule(gym.Wrapper):
    """Acts by the rule, which wants the environment's own observation that the collector hides."""

    def __init__(self, env: gym.Env, rule: Teacher, spec: EnvSpec) -> None:
        super().__init__(env)
        self._rule = rule
        self._env_spec = spec

    def reset(self, **kwargs: Any) -> Reset:
        self._seen, self._info = self.env.reset(**kwargs)
        return self._seen, self._info

    def step(self, _: object) -> Step:
        spec = self._env_spec
        mask = None
        if spec.masked:
            mask = spec.mask_of(self._seen, calls.with_method_mask(self.env, self._info))
        action = self._rule(self.env, self._seen, 0.0, mask, False)
        if spec.agents and not isinstance(action, Collection):
            raise InputError(
                f"With several agents, the function must return each one's action, not {action!r}. "
                "To have it play one side, give it as the opponent of a run."
            )
        result = self.env.step(action)
        self._seen, self._info = result[0], result[-1]
        return result


class _NoPolicy:
    """A `CollectPolicy` whose actions are never used."""

    noise_size = 0

    def __init__(self, spec: EnvSpec) -> None:
        self.weights: list[tf.Variable] = []
        self._action = spec.action

    def initial_state(self, size: int) -> Tensors:
        return {name: tf.constant(x) for name, x in self._action.blank(size).items()}

    def act(
        self, state: Tensors, _: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        return state, state, {}
