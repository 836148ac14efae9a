"""Proximal policy optimisation with a clipped ratio (Schulman et al. 2017)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import MemoryNeed
from tf_agents_lite.algorithms.on_policy import ExploringAlgorithm, MinibatchAlgorithm
from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.settings import SCHEDULES
from tf_agents_lite.envs.definition import EnvDefinition


@dataclass(frozen=True)
class PPO(MinibatchAlgorithm, ExploringAlgorithm):
    """PPO"""

    agent_class = "tf_agents_lite.algorithms.ppo.agent:PPOAgent"
    search_space = ExploringAlgorithm.search_space | {
        "num_steps": [16, 32, 64, 128, 256],
        "num_epochs": [4, 8, 16],
    }

    # fmt: off
    num_epochs: int = setting(4, "Passes over each rollout.", low=1, high=1000)
    clip_range: float = setting(0.2, "How far the probability ratio may leave 1.", above=0)
    clip_schedule: str = setting(
        "constant", "How clip_range falls to 0 over the budget.", choices=SCHEDULES)
    value_clip_range: float | None = setting(
        None, "How far a value may move from the rollout's.", above=0)
    target_kl: float | None = setting(
        None, "End an update after the first minibatch whose KL divergence passes this.", above=0)
    # fmt: on

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        shuffles = 12 * self.num_epochs * self.rollout_size
        return super().memory_need(env_def, observation_bytes)._replace(extra_bytes=shuffles)
