"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy.actor_critics import ExploringAlgorithm
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class A2C(ExploringAlgorithm):
    """A2C"""

    def short_run_settings(self, spec: EnvSpec) -> dict[str, float]:
        # It takes one gradient step for each rollout, so a short run needs small ones.
        values = {"num_processes": 2, "num_steps": 8, "critic_learning_rate": 4e-3}
        if spec.action.has_box:  # a mean may stick beyond a bound
            return values
        return values | {"learning_rate": 2e-3}
