"""The contract between the collector and any kind of environment."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import Tensors, TimeStep
from tf_agents_lite.envs.assignments import Assigned
from tf_agents_lite.envs.requests import Request, unreachable
from tf_agents_lite.spaces import Arrays, EnvSpec


class VectorEnv(abc.ABC):
    """N environments that step together, each reset within the step that ends its episode."""

    in_graph: bool  # works on tensors and can be compiled; otherwise on NumPy arrays
    noise_size = 0  # uniform numbers that one environment consumes in a step
    seconds = 0.0  # spent stepping, where that happens outside the graph
    changes = 0  # how many batches of requests have changed the environments
    assigned: Assigned = {}  # noqa: RUF012  # what those have set; replaced, never changed

    def __init__(self, spec: EnvSpec, size: int, shard: Shard) -> None:
        self.spec = spec
        self.size = size
        self.shard = shard  # its part of the run's environments, which decides their random numbers

    @abc.abstractmethod
    def reset(self, index: tf.Tensor) -> tuple[Any, Tensors]:
        """Start new episodes, which depend on `index`. Returns the state and observations."""

    @abc.abstractmethod
    def step(
        self, state: Any, action: Tensors, noise: tf.Tensor, clock: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        """Take actions `[N, ...]`; `clock` counts the steps that each environment has taken."""

    def count_fatal(self, info: Tensors) -> tf.Tensor | int:
        """Count the fatal faults in `info`, where a compiled `step` reports them."""
        return 0

    def report_faults(self, info: Arrays, steps_before: int) -> None:
        """Remove the fault codes from collected `info` `[..., N]`, and raise or warn of them."""
        return None

    def request(self, requests: Sequence[Request]) -> list[Any]:
        """Have each environment answer its own request."""
        raise unreachable("a compiled graph")

    def on_first_copy(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(env, *args)`, which must leave the environment as it is."""
        raise unreachable("a compiled graph")

    def snapshot(self) -> Callable[[], Arrays]:
        """Capture any state held outside tensors. Calling the result converts it to arrays."""
        return dict

    def restore(self, arrays: Arrays) -> str | None:
        """Return to a snapshot, or say why that is not possible."""
        return None

    def close(self) -> None:
        return None
