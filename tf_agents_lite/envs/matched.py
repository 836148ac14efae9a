"""An environment as a policy that learned from a log sees it: through the log's columns."""

import dataclasses
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, wrapping
from tf_agents_lite.errors import notice, refuse_obstacles
from tf_agents_lite.spaces import EnvSpec
from tf_agents_lite.spaces.columns import Matching


def for_columns(env_def: EnvDefinition, logged: EnvSpec) -> EnvDefinition:
    """Return `env_def` with the spaces of `logged`, a spec that has columns."""
    own = env_def.spec
    obstacles = {
        "an environment with one agent and no action mask": own.agents or own.masked,
        "single environments, not a VectorEnv": env_def.vector.size,
    }
    refuse_obstacles("A log's policy", obstacles)
    assert logged.columns
    matching = Matching.of(logged.columns, own.observation, own.action)
    for text in matching.notices():
        notice(text)
    return dataclasses.replace(
        env_def,
        make=wrapping(env_def.make, ThroughColumns, matching, own, logged),
        spec=dataclasses.replace(logged, time_limit=own.time_limit),
        twin=None,
    )


class ThroughColumns(gym.ObservationWrapper):
    def __init__(self, env: gym.Env, matching: Matching, own: EnvSpec, logged: EnvSpec) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = logged.observation_space, logged.action_space
        self._matching, self._own, self._logged = matching, own, logged

    def observation(self, observation: Any) -> Any:
        flat = self._own.observation.flat(observation)
        seen = self._matching.features_in({k: np.float32(x.ravel()) for k, x in flat.items()}, np)
        return self._logged.observation.nest(seen)

    def step(self, action: Any) -> Any:
        columns, own = self._matching.columns, self._own
        pairs = zip(columns.actions, columns.action_leaves(self._logged.action), strict=True)
        values = [column.encoded(leaf.pick(action), np) for column, leaf in pairs]
        flat, rows = self._matching.action_in(values, np), {}
        for leaf in own.action.leaves:
            part = np.clip(flat[leaf.name].reshape(1, *leaf.shape), *leaf.bounds)
            rows[leaf.name] = part if leaf.space.dtype.kind == "f" else part.round()
        return super().step(own.single_action(own.exact_actions(rows), 0))
