"""Those who learn one network together. This one is alone; `scaling/` has the others."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.data import Tensors


class Shard(NamedTuple):
    """A worker's place among `workers`, which divide a run's environments evenly."""

    worker: int = 0
    workers: int = 1

    def rows(self, size: int) -> slice:
        """Its `size` environments, among all of the run's."""
        return slice(self.worker * size, (self.worker + 1) * size)


class Strategy:
    shard = Shard()
    size = 1  # of workers whose rollouts make one update

    def scope(self) -> Any:
        """The context in which to create the network."""
        return contextlib.nullcontext()

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """Over the workers, element by element."""
        return values

    def portion(self, batch: Any) -> Any:
        """Within a loss: the part of a `Batch` that is this device's."""
        return batch

    def gradient(self, compute: Callable[[], tuple[tf.Tensor, Tensors]]) -> Any:
        """Have each device compute a flat gradient and metrics, and return their means."""
        return compute()

    def apply(
        self, step: Callable[..., Tensors], gradient: tf.Tensor, progress: tf.Tensor
    ) -> Tensors:
        """Have the optimizer take its `step`."""
        return step(gradient, progress)

    def compute(self, alone: Compute) -> Compute:
        """How its functions can be compiled."""
        return alone


SINGLE = Strategy()
