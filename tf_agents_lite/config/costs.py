"""The setting of a constraint."""

from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import ONE_AGENT
from tf_agents_lite.config.settings import BaseSettings


@dataclass(frozen=True)
class CostSettings(BaseSettings):
    """A limit on costs"""

    # fmt: off
    cost_limit: float | None = setting(
        None, "The most that an episode's costs may add up to, on average. An environment reports "
        "a step's as info['cost'].", low=0, high=1e30, needs=[ONE_AGENT], main=True)
    # fmt: on

    @property
    def max_cost(self) -> float | None:
        return self.cost_limit
