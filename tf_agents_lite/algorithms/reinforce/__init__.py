"""REINFORCE (Williams 1992): Monte Carlo returns of whole episodes, less an optional baseline."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from tf_agents_lite.algorithms.base import Conditions
from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.config.fields import setting
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.architecture import HeadSpec


@dataclass(frozen=True)
class Reinforce(OnPolicyAlgorithm):
    """REINFORCE"""

    agent_class = "tf_agents_lite.algorithms.reinforce.agent:ReinforceAgent"
    whole_episodes = True
    search_space = OnPolicyAlgorithm.search_space | {
        "entropy_coef": {"low": 1e-4, "high": 0.05, "log": True},
        "num_processes": [4, 8, 16, 32],
    }

    baseline: bool = setting(True, "Subtract a learned value from the returns.")

    @property
    def head_spec(self) -> HeadSpec:
        return HeadSpec(has_critic=self.baseline)

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        limit = env_def.episode_steps
        is_open = limit and "num_steps" not in chosen
        return {"num_steps": (limit or 0) * self.episodes_per_trial} if is_open else {}

    def setting_conditions(self) -> Conditions:
        return {"critic": (self.baseline, "a critic, which --nobaseline removes")}

    def startup_notices(self, env_def: EnvDefinition) -> list[str]:
        if env_def.episode_steps and env_def.episode_steps <= self.num_steps:
            return []
        return [
            f"Only episodes that end within num_steps={self.num_steps} are learned from. "
            "If they can be longer, raise it or set --max_episode_steps."
        ]
