"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy import ExploringAlgorithm


@dataclass(frozen=True)
class A2C(ExploringAlgorithm):
    """A2C"""

    agent_class = "tf_agents_lite.algorithms.a2c.agent:A2CAgent"
