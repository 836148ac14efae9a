"""Shared-experience actor-critic (Christianos et al. 2020)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import Conditions, Support
from tf_agents_lite.algorithms.on_policy import GAEAlgorithm
from tf_agents_lite.config.fields import setting


@dataclass(frozen=True)
class SEAC(GAEAlgorithm):
    """SEAC"""

    support = Support(agents="several")
    agent_class = "tf_agents_lite.algorithms.seac.agent:SEACAgent"

    # fmt: off
    sharing_weight: float = setting(
        1.0, "Weight of the losses on each other agent's experience; 0 is independent A2C.",
        low=0, high=1000, needs="peers")
    # fmt: on

    def setting_conditions(self) -> Conditions:
        return {"peers": (not self.share_parameters, "a network for each agent")}
