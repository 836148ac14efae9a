"""REINFORCE (Williams 1992): Monte Carlo returns of whole episodes, less an optional baseline."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.architecture import (
    ActorCritic,
)


@dataclass(frozen=True)
class Reinforce(OnPolicyAlgorithm):
    """REINFORCE"""

    whole_episodes = True
    search_space = OnPolicyAlgorithm.search_space | {
        "entropy_coef": {"low": 1e-4, "high": 0.05, "log": True},
        "num_processes": [4, 8, 16, 32],
    }

    baseline: bool = setting(True, "Subtract a learned value from the returns.", main=True)

    @property
    def outputs(self) -> ActorCritic:
        return ActorCritic(has_critic=self.baseline)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if env_def.episode_steps and "num_steps" not in given:
            values["num_steps"] = env_def.episode_steps * self.episodes_per_trial
        return values

    def startup_notices(self, env_def: EnvDefinition) -> list[str]:
        if env_def.episode_steps and env_def.episode_steps <= self.num_steps:
            return []
        return [
            f"Only episodes that end within num_steps={self.num_steps} are learned from. "
            "If they can be longer, raise it or set --max_episode_steps."
        ]
