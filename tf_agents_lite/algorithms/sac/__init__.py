"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import Conditions
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.config.fields import setting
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
        0.03, "The first weight of the policy's entropy beside the rewards.", above=0, high=1e6)
    learn_temperature: bool = setting(
        True, "Move the temperature so that the entropy nears target_entropy.")
    target_entropy: float = setting(
        -1.0, "For each component of the action, scaled to [-1, 1]. A uniform one has 0.69.",
        low=-3.5, high=0.68, needs="learned_temperature")
    # fmt: on

    @property
    def head_spec(self) -> HeadSpec:
        return HeadSpec(bounded_policy="squashed")

    def setting_conditions(self) -> Conditions:
        learned = (self.learn_temperature, "--learn_temperature")
        return super().setting_conditions() | {"learned_temperature": learned}
