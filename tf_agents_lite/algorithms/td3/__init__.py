"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.config.fields import setting
from tf_agents_lite.networks.architecture import Outputs, TwinCritics


@dataclass(frozen=True)
class TD3(TwinCriticAlgorithm):
    """TD3"""

    support = Support(actions="box", agents="one")
    search_space = TwinCriticAlgorithm.search_space | {
        "action_noise": {"low": 0.05, "high": 0.5, "log": True},
        "noise_correlation": [0.0, 0.5, 0.85],
    }

    # fmt: off
    action_noise: float = setting(
        0.2, "The standard deviation of the noise that it explores with; 1 is half an action's "
        "range. Over the first half of the budget, it falls to this from 0.6.",
        above=0, high=10, main=True, variable=True)
    initial_action_noise: float = setting(
        0.6, "If this is higher, the noise falls from it to action_noise over half of the budget.",
        above=0, high=10, recorded=True)
    noise_correlation: float = setting(
        0.0, "That noise's correlation from step to step. Above 0, it is an Ornstein-Uhlenbeck "
        "process.", low=0, high=0.999)
    target_noise: float = setting(
        0.2, "The standard deviation of the noise on a target's action.", low=0, high=10)
    target_noise_clip: float = setting(0.5, "The most that noise may be.", low=0, high=10)
    # fmt: on

    @property
    def outputs(self) -> Outputs:
        return TwinCritics(is_deterministic=True)
