"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.costs import ConstrainedAlgorithm
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import flag
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.intrinsic.settings import SkillSettings
from tf_agents_lite.networks.architecture import Outputs, TwinCritics


@dataclass(frozen=True)
class SAC(SkillSettings, ConstrainedAlgorithm, TwinCriticAlgorithm):
    """SAC"""

    search_space = TwinCriticAlgorithm.search_space | {
        "initial_temperature": {"low": 1e-3, "high": 0.3, "log": True},
        "target_entropy": [-2.0, -1.0, -0.5, 0.0],
    }

    # fmt: off
    initial_temperature: float = setting(
        0.01, "The first weight of the policy's entropy beside the rewards.", above=0, high=1e6)
    learn_temperature: bool = setting(
        True, "Move the temperature so that the entropy nears target_entropy.")
    target_entropy: float = setting(
        -1.0, "For each component of a Box, scaled to [-1, 1]; a uniform one has 0.69. The target "
        "falls to this from 0.2. Discrete actions keep exp(target) / 2 of their highest entropy.",
        low=-3.5, high=0.68, needs=[flag("learn_temperature")], variable=True)
    initial_target_entropy: float = setting(
        0.2, "If this is higher, the target falls from it to target_entropy over the budget.",
        low=-3.5, high=0.68, needs=[flag("learn_temperature")], recorded=True)
    # fmt: on

    @property
    def outputs(self) -> Outputs:
        return TwinCritics(cost_value=self.cost_limit is not None)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        own = {"n_step": 1} if self.intrinsic == "diayn" else {}
        return super().derived_defaults(env_def, given) | own

    def check_settings(self, env_def: EnvDefinition) -> None:
        if self.intrinsic == "diayn":
            obstacles = {
                "--n_step=1": self.n_step > 1,
                "a network without memory": self.memory != "none",
                "a replay without --her or --demonstrations": self.her or self.demonstrations,
            }
            refuse_obstacles("intrinsic=diayn", obstacles)
        if self.cost_limit is not None:
            obstacle = "a replay without --demonstrations, which hold no costs"
            refuse_obstacles("cost_limit", {obstacle: self.demonstrations})
        super().check_settings(env_def)
