"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy.actor_critics import ExploringAlgorithm
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class A2C(ExploringAlgorithm):
    """A2C"""

    def short_run_settings(self, spec: EnvSpec) -> dict[str, float]:
        return {"num_processes": 8, "num_steps": 8}
