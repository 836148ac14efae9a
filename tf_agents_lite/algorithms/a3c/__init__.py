"""Asynchronous advantage actor-critic (Mnih et al. 2016): A2C's loss, in worker processes."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.base import MemoryNeed, Support
from tf_agents_lite.algorithms.on_policy import GAEAlgorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.config.fields import Values
from tf_agents_lite.envs.definition import EnvDefinition


@dataclass(frozen=True)
class A3C(GAEAlgorithm):
    """A3C"""

    support = Support(agents="one", asynchronous=True)

    @property
    def env_workers(self) -> int:
        return 1

    @property
    def rollout_size(self) -> int:
        return self.num_steps * self.num_processes // (self.num_workers or 1)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        # The most workers, up to one a core, among which the environments divide evenly.
        counts = range(1, max(2, runtime.usable_cores()) + 1)
        most = max(count for count in counts if self.num_processes % count == 0)
        return super().derived_defaults(env_def, given) | {"num_workers": most}

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        workers = runtime.PROCESS_BYTES * (self.num_workers or 0)
        return MemoryNeed(
            self.rollout_size, workers, settings="num_workers, num_processes, num_steps"
        )
