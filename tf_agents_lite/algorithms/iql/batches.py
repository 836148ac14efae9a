"""Batches of a log's rows, with their frame stacks and the history that a memory needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.iql import IQL
from tf_agents_lite.data import Tensors
from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.networks.architecture import STARTS
from tf_agents_lite.networks.network import Network
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.spaces import MASK
from tf_agents_lite.training.offline import Rows

_CHUNK_NUMBERS = 2**22  # of observations, that are held at once to take their statistics


class LoggedBatch(NamedTuple):
    """Sequences of `length` rows, time-major. Each part is `[B, ...]`."""

    inputs: Tensors
    action: Tensors  # as if sampled
    signals: tf.Tensor  # [B, S]: the reward, and any cost
    goes_on: tf.Tensor  # 0 where the episode terminated
    next_inputs: Tensors
    weight: tf.Tensor  # 0 for a row that only a memory reads, or that led to nothing known
    length: int


class Batches:
    """A sequence begins at any row and runs on across episodes, whose starts clear the memory."""

    def __init__(self, log: Episodes, signals: np.ndarray, network: Network, settings: IQL) -> None:
        self._settings, self._heads, self._observed = settings, network.heads, log.spec.observed
        self._random, self._size = Stream(settings.seed, "replay"), len(signals)
        own = {name: log.arrays[name] for name in (*self._observed, *network.heads.leaves)}
        self._rows = Rows(
            own
            | {
                "signals": signals,
                "goes_on": log.goes_on.astype(np.float32),
                "weight": log.has_outcome.astype(np.float32),
                "first": log.last_starts,
            }
        )

    def sample(self, update: tf.Tensor) -> LoggedBatch:
        settings, read = self._settings, self._rows
        count, length = (
            settings.batch_size // settings.num_steps,
            settings.burn_in + settings.num_steps,
        )
        # Two draws, since one has too few bits for millions of rows.
        noise = tf.cast(self._random.uniform(update, [2, count]) * 2**23, tf.int64)
        steps = np.repeat(np.arange(length), count)
        rows = (tf.tile(noise[0] * 2**23 + noise[1], [length]) + steps) % self._size
        action = self._heads.from_env({name: read(name, rows) for name in self._heads.leaves})
        return LoggedBatch(
            inputs=self._inputs(rows),
            action=action,
            signals=read("signals", rows),
            goes_on=read("goes_on", rows),
            next_inputs=self._inputs((rows + 1) % self._size),
            weight=read("weight", rows) * (steps >= settings.burn_in),
            length=length,
        )

    def all_inputs(self) -> Iterator[Tensors]:
        """Those of every row, in parts `[1, B, ...]`."""
        numbers = self._settings.frame_stack * sum(np.prod(x) for x, _ in self._observed.values())
        for rows in np.array_split(
            np.arange(self._size), 1 + self._size * numbers // _CHUNK_NUMBERS
        ):
            yield {name: part[None] for name, part in self._inputs(tf.constant(rows)).items()}

    def _inputs(self, rows: tf.Tensor) -> Tensors:
        first, depth, framed = self._rows("first", rows), self._settings.frame_stack, rows
        if depth > 1:  # as the actor does, it repeats an episode's first frame
            framed = tf.maximum(rows[:, None] + np.arange(1 - depth, 1), first[:, None])
        inputs = {
            name: self._rows(name, rows if name == MASK else framed) for name in self._observed
        }
        return inputs | {STARTS: rows == first}
