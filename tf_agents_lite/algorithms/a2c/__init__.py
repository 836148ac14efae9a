"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy.actor_critics import ExploringAlgorithm
from tf_agents_lite.config.fields import Values
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class A2C(ExploringAlgorithm):
    """A2C"""

    def short_run_settings(self, spec: EnvSpec) -> Values:
        # It takes one gradient step for each rollout, so a short run needs small ones.
        if not spec.action.has_box:
            rates = {"learning_rate": 2e-3, "critic_learning_rate": 4e-3}
            return {"num_processes": 2, "num_steps": 8, **rates}
        # Without normalised layers, it does not learn Pendulum's swing-up in so few steps.
        optimizer = self.optimizer if self.optimizer_kwargs else "adam"
        network = {"activation": "relu", "layer_norm": True, "optimizer": optimizer}
        rates = {"learning_rate": 5e-4, "critic_learning_rate": 2e-3}
        return {"num_processes": 4, "num_steps": 2, "entropy_coef": 0.0, **network, **rates}
