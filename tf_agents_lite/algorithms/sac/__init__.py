"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from tf_agents_lite.algorithms.base import Conditions
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.config.fields import setting
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.intrinsic.settings import skill_conditions
from tf_agents_lite.networks.architecture import HeadSpec


@dataclass(frozen=True)
class SAC(TwinCriticAlgorithm):
    """SAC"""

    agent_class = "tf_agents_lite.algorithms.sac.agent:SACAgent"
    search_space = TwinCriticAlgorithm.search_space | {
        "initial_temperature": {"low": 1e-3, "high": 0.3, "log": True},
        "target_entropy": [-2.0, -1.0, -0.5, 0.0],
    }

    # fmt: off
    initial_temperature: float = setting(
        0.1, "The first weight of the policy's entropy beside the rewards.", above=0, high=1e6)
    learn_temperature: bool = setting(
        True, "Move the temperature so that the entropy nears target_entropy.")
    target_entropy: float = setting(
        -1.0, "For each component of the action, scaled to [-1, 1]. A uniform one has 0.69.",
        low=-3.5, high=0.68, needs="learned_temperature")
    initial_target_entropy: float = setting(
        0.2, "If this is higher, the target falls from it to target_entropy over the budget.",
        low=-3.5, high=0.68, needs="learned_temperature")
    intrinsic: str = setting(
        "none", "'diayn' learns skills that can be told apart, in place of the task.",
        choices=("none", "diayn"))
    num_skills: int = setting(8, "How many skills DIAYN learns.", low=2, high=256, needs="diayn")
    seek_termination: bool = setting(
        False, "Leave -log p(z) out of DIAYN's reward, which is then never positive, so that "
        "ending an episode pays. For tasks that terminate at a goal.", needs="diayn")
    # fmt: on

    @property
    def head_spec(self) -> HeadSpec:
        skills = self.num_skills if self.intrinsic == "diayn" else 0
        return HeadSpec(bounded_policy="squashed", skills=skills)

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        own = {"n_step": 1} if self.intrinsic == "diayn" and "n_step" not in chosen else {}
        return super().resolve_defaults(env_def, chosen) | own

    def setting_conditions(self) -> Conditions:
        return (
            super().setting_conditions()
            | skill_conditions(self.intrinsic)
            | {"learned_temperature": (self.learn_temperature, "--learn_temperature")}
        )

    def check_settings(self, env_def: EnvDefinition) -> None:
        if self.intrinsic == "diayn":
            obstacles = {
                "--n_step=1": self.n_step > 1,
                "a replay without --her or --demonstrations": self.her or self.demonstrations,
            }
            refuse_obstacles("intrinsic=diayn", obstacles)
        super().check_settings(env_def)

    def load_agent_class(self) -> Any:
        if self.intrinsic == "diayn":
            return runtime.import_object(f"{__name__}.skills:SkillAgent")
        return super().load_agent_class()
