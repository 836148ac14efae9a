"""How the replicas that train one network share their work. `distributed/` has the subclasses."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.data import Batch, Tensors

Gradient = tuple[tf.Tensor, Tensors]  # one flat vector, and the loss's metrics


class Shard(NamedTuple):
    """A worker's place among `workers`, which divide a run's environments evenly."""

    worker: int = 0
    workers: int = 1

    def rows(self, size: int) -> slice:
        """Its `size` environments, among all of the run's."""
        return slice(self.worker * size, (self.worker + 1) * size)


class Strategy:
    """Averages gradients and statistics across replicas. This base class is for one replica."""

    shard = Shard()
    size = 1  # of workers whose rollouts make one update

    def scope(self) -> contextlib.AbstractContextManager[None]:
        """The context in which to create the network."""
        return contextlib.nullcontext()

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """Return the mean over the workers, element by element."""
        return values

    def max(self, values: tf.Tensor) -> tf.Tensor:
        """Return the largest of the workers' `values` `[K]`, element by element."""
        if self.size == 1:
            return values
        own_row = tf.one_hot(self.shard.worker, self.size, dtype=tf.float64)[:, None]
        rows = self.size * self.mean(own_row * tf.cast(values, tf.float64))
        return tf.cast(tf.reduce_max(rows, 0), values.dtype)

    def portion(self, batch: Batch) -> Batch:
        """Within a loss: the part of a `Batch` that is this device's."""
        return batch

    def gradient(self, compute: Callable[[], Gradient]) -> Gradient:
        """Have each device compute a flat gradient and metrics, and return their means."""
        return compute()

    def apply(
        self, step: Callable[..., Tensors], gradient: tf.Tensor, progress: tf.Tensor
    ) -> Tensors:
        """Have the optimizer take its `step`."""
        return step(gradient, progress)

    def compute(self, alone: Compute) -> Compute:
        """Return how functions can be compiled, given how a single replica would."""
        return alone


SINGLE = Strategy()
