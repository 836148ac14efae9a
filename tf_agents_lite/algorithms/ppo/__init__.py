"""Proximal policy optimisation with a clipped ratio (Schulman et al. 2017)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import MemoryNeed
from tf_agents_lite.algorithms.on_policy import MinibatchAlgorithm
from tf_agents_lite.algorithms.on_policy.actor_critics import ExploringAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.learning import SCHEDULES
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class PPO(MinibatchAlgorithm, ExploringAlgorithm):
    """PPO"""

    search_space = ExploringAlgorithm.search_space | {
        "num_steps": [16, 32, 64, 128, 256],
        "num_epochs": [4, 8, 16],
    }

    # fmt: off
    num_epochs: int = setting(4, "Passes over each rollout.", low=1, high=1000, main=True)
    clip_range: float = setting(
        0.2, "How far the probability ratio may leave 1.", above=0, main=True, variable=True)
    clip_schedule: str = setting(
        "constant", "How clip_range falls to 0 over the budget.", choices=SCHEDULES)
    value_clip_range: float | None = setting(
        None, "How far a value may move from the rollout's.", above=0)
    target_kl: float | None = setting(
        None, "End an update after the first minibatch whose KL divergence passes this.", above=0)
    # fmt: on

    def short_run_settings(self, spec: EnvSpec) -> Values:
        rates = {"learning_rate": 1e-3, "critic_learning_rate": 3e-3}
        values: Values = {"num_steps": 32, "num_epochs": 10, "num_minibatches": 4, **rates}
        if convolves(spec, self.network_settings):  # each pass costs much more
            return values | {"num_epochs": 4, "learning_rate": 2e-3}
        if spec.action.has_box:
            # Copies that end at a time limit are all in the same phase of their episodes. Where a
            # rollout can span several phases it should, or learning one undoes another.
            if 32 < (spec.time_limit or 0) <= 256:
                values |= {"num_processes": 2, "num_steps": 128}
            return values | {"learning_rate": 1.5e-3, "entropy_coef": 0.0, "initial_log_std": 0.0}
        return values

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        shuffles = 12 * self.num_epochs * self.rollout_size
        return super().memory_need(env_def, observation_bytes)._replace(extra_bytes=shuffles)
