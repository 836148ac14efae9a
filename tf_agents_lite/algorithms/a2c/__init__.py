"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from dataclasses import dataclass
from typing import Any

from tf_agents_lite.algorithms.on_policy import ExploringAlgorithm
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class A2C(ExploringAlgorithm):
    """A2C"""

    agent_class = "tf_agents_lite.algorithms.a2c.agent:A2CAgent"

    def short_run_settings(self, spec: EnvSpec) -> dict[str, Any]:
        return {"num_processes": 8, "num_steps": 8} if self.intrinsic == "none" else {}
