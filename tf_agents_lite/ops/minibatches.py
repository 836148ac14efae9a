"""Shuffled minibatches that use every sample once in each epoch."""

import math
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tf_agents_lite.data import Batch, Nest
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.shapes import merge_time


class Minibatches:
    """With memory, the unit of shuffling is an environment's whole sequence; without, a step.

    If at most `most_steps` have a weight, that many are kept of steps that are shuffled.
    """

    def __init__(
        self,
        batch: Batch,
        epochs: int,
        per_epoch: int,
        random: Stream,
        index: tf.Tensor,
        most_steps: int | None = None,
    ) -> None:
        if not batch.carry:
            batch = tf.nest.map_structure(lambda part: merge_time(part)[None], batch)
            if most_steps is not None:
                batch = take(batch, tf.argsort(-batch.weight[0], stable=True)[:most_steps])
        self._batch = batch
        units = batch.weight.shape[1]
        size = math.ceil(units / per_epoch)
        order = random.permutations(index, epochs, units)
        # Dealt like cards, so that sizes differ by at most one. -1 marks padding.
        order = tf.pad(order, [[0, 0], [0, size * per_epoch - units]], constant_values=-1)
        dealt = tf.transpose(tf.reshape(order, [epochs, size, per_epoch]), [0, 2, 1])
        self._order = tf.reshape(dealt, [epochs * per_epoch, size])

    def __len__(self) -> int:
        return int(self._order.shape[0])

    def __iter__(self) -> Iterator[Batch]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: tf.Tensor) -> Batch:
        return take(self._batch, tf.gather(self._order, index))


def take(batch: Batch, chosen: tf.Tensor) -> Batch:
    """The sequences numbered `chosen` `[B]`, where -1 stands for one of weight 0."""
    units = tf.maximum(chosen, 0)
    carry = tf.nest.map_structure(lambda part: tf.gather(part, units), batch.carry)
    batch = tf.nest.map_structure(
        lambda part: tf.gather(part, units, axis=1), batch._replace(carry={})
    )
    return batch._replace(carry=carry, weight=batch.weight * tf.cast(chosen >= 0, tf.float32))


def joined(nests: Sequence[Nest], axis: int) -> Nest:
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, axis), *nests)
