"""What an algorithm inherits in order to take `cost_limit`."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.base import NeuralAlgorithm
from tf_agents_lite.config.costs import CostSettings
from tf_agents_lite.config.fields import Values
from tf_agents_lite.envs.costs import check_reports_cost, with_costs
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import refuse_obstacles


@dataclass(frozen=True)
class ConstrainedAlgorithm(CostSettings, NeuralAlgorithm):
    """One that can keep the costs of its own episodes within a limit."""

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        env_def = super().adapted_env(env_def)
        return env_def if self.cost_limit is None else with_costs(env_def)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        own = {} if self.cost_limit is None else {"network": "plain", "normalize_rewards": True}
        return super().derived_defaults(env_def, given) | own

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        if self.cost_limit is not None:
            obstacles = {
                "a run that learns from the environment's reward": not self.learns_from_reward,
                "--normalize_rewards": not self.normalize_rewards,
                "--network=plain": self.network_settings.network != "plain",
            }
            refuse_obstacles("cost_limit", obstacles)
            check_reports_cost(env_def, self.allowed_actions)
