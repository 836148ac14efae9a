"""Memory by causal attention over a window of the latest steps.

It is one transformer block, shaped so that a CPU can afford it and few rewards can train it:

- A step leaves one short entry in the cache, which all heads use as both key and value.
- An entry describes its own step and the one before. So one block can look up what followed
  something, which otherwise takes two.
- Each head has a learned bias for each distance, and each step of a trial a learned embedding.
"""

import math

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import dense, read
from tf_agents_lite.networks.memory import CACHE, Memory
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.ops.shapes import merge_time, split_time

HEADS = 4
CHUNK = 32  # in training, so many steps attend together to the entries that their windows cover
# Adam changes every weight by about the learning rate. A dense layer adds up many such changes, and
# a bias or an embedding only one, so these are scaled up. At twice this, noise slows learning.
_BIAS_GAIN, _POSITION_GAIN = 10.0, 1.5
_HIGHEST_SCORE = 50.0  # with a cap, the softmax needs no pass to find the largest


class Transformer(Memory):
    """Each step attends to itself and to the `window - 1` before it, since the last reset."""

    def __init__(self, units: int, window: int) -> None:
        super().__init__(units)
        self._window, self._width = window, math.ceil(units / 2)
        # A high gain makes the first matches sharp, and so lookups are learned sooner.
        self.entry, self.next_entry = (dense(self._width, gain=2.0) for _ in range(2))
        self.queries = dense(HEADS * self._width, gain=0.5)
        self.positions = keras.layers.Embedding(window, (1 + HEADS) * self._width + units, "zeros")
        self.bias = self.add_weight((HEADS, window), "zeros", name="bias")
        self.bias.assign(_first_bias(window) / _BIAS_GAIN)
        self.merge = dense(units, gain=1.0)
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5)
        self.feedforward = [dense(2 * units, activation="relu"), dense(units, gain=0.5)]
        self.built = False

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        # Features that a ReLU gave share a mean, which would make all steps look matching.
        for layer in (self.entry, self.next_entry, self.queries):
            layer.build(input_shape)
            layer.kernel.assign(layer.kernel - ops.mean(layer.kernel, 0))

    def state_spec(self) -> dict[str, tf.TensorSpec]:
        return {
            CACHE: tf.TensorSpec([self._window, self._width]),  # oldest first
            "next_entry": tf.TensorSpec([self._width]),  # the last step's part of the next entry
            "position": tf.TensorSpec([1]),  # steps since the reset; older entries are not seen
            "h": tf.TensorSpec([self.units]),  # the last output, kept only to be studied
        }

    def call(
        self, features: tf.Tensor, state: Tensors, starts: tf.Tensor, length: int = 1
    ) -> tuple[tf.Tensor, Tensors]:
        keep = 1 - ops.cast(starts, "float32")[:, None]
        own, for_next = self.entry(features), self.next_entry(features)
        from_last, position = _along_time(state, for_next, keep, length)
        index = ops.cast(ops.minimum(position[:, 0], self._window), "int32") - 1
        cuts = [self._width, (1 + HEADS) * self._width]
        in_entry, in_query, in_output = ops.split(_POSITION_GAIN * self.positions(index), cuts, 1)
        entries = own + keep * from_last + in_entry
        # From the start, one head seeks steps like this one, and another the steps after those.
        matching = ops.pad(ops.concatenate([own, for_next], 1), [[0, 0], [0, 2 * self._width]])
        queries = (self.queries(features) + matching + in_query) / self._width**0.5
        queries = ops.reshape(queries, (-1, HEADS, self._width))

        attend = _attend_once if length == 1 else _attend_in_chunks
        bias = _BIAS_GAIN * read(self.bias, features)
        sums, total, cache = attend(queries, entries, position, state[CACHE], bias)
        # With 1 more in the softmax's total, a head can find nothing. Its logarithm counts matches.
        found = ops.reshape(sums / ops.expand_dims(1 + total, 2), (-1, HEADS * self._width))
        outputs = self.merge(ops.concatenate([features, found, ops.log(1 + total) / 4], 1))
        outputs = outputs + in_output
        outputs = outputs + self.feedforward[1](self.feedforward[0](self.norm(outputs)))

        last = {"next_entry": for_next, "position": position, "h": outputs}
        if length > 1:
            last = {name: steps[-1] for name, steps in split_time(last, length).items()}
        return outputs, last | {CACHE: cache}


def _first_bias(window: int) -> np.ndarray:
    """`[HEADS, window]`, oldest first. The third head prefers recent steps, and the fourth none."""
    bias = np.zeros((HEADS, window), np.float32)
    bias[:2, -1] = -3  # or a step would be its own best match
    bias[2] = -1.5 * np.log(np.arange(window, 0, -1))
    return bias


def _along_time(
    state: Tensors, for_next: tf.Tensor, keep: tf.Tensor, length: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the `for_next` of the step before each one, and each one's position, from 1.

    All but the state are `[length * B, ...]`.
    """
    if length == 1:
        return state["next_entry"], keep * state["position"] + 1
    keep = split_time(keep, length)

    def count(before: tf.Tensor, t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        position = tf.gather(keep, t) * before + 1
        return position, position

    _, positions = scan(count, tf.stop_gradient(state["position"]), length)
    earlier = merge_time(split_time(for_next, length)[:-1])
    return tf.concat([state["next_entry"], earlier], 0), merge_time(positions)


def _attend_once(
    queries: tf.Tensor,
    entries: tf.Tensor,
    position: tf.Tensor,
    cache: tf.Tensor,
    bias: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Add the `entries` `[B, width]` to the `cache` `[B, window, width]`, and attend to it.

    `queries` are `[B, HEADS, width]`. Returns the entries' weighted sums in that shape, the totals
    of the weights `[B, HEADS]`, and the new cache.
    """
    _, newer = ops.split(cache, [1], 1)  # LiteRT is slow at a slice
    cache = ops.concatenate([newer, ops.expand_dims(entries, 1)], 1)
    distance = np.arange(cache.shape[1], dtype=np.float32)[None, ::-1]
    scores = ops.matmul(queries, ops.swapaxes(cache, 1, 2)) + bias
    weights = _weights(scores, ops.expand_dims(position > distance, 1))
    return ops.matmul(weights, cache), ops.sum(weights, 2), cache


def _attend_in_chunks(
    queries: tf.Tensor,
    entries: tf.Tensor,
    position: tf.Tensor,
    cache: tf.Tensor,
    bias: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """As `_attend_once` does for each of T steps in turn. All but the cache have T * B rows.

    Its cost grows with T, and not with its square.
    """
    size, window, width = cache.shape
    length = entries.shape[0] // size
    chunks = math.ceil(length / CHUNK)
    chunk = math.ceil(length / chunks)
    span = window - 1 + chunk

    def by_sequence(steps: tf.Tensor) -> tf.Tensor:
        padding = [[0, chunks * chunk - length]] + [[0, 0]] * len(steps.shape)
        return ops.swapaxes(tf.pad(split_time(steps, length), padding), 0, 1)

    entries = tf.concat([cache[:, 1:], by_sequence(entries)], 1)
    spans = [entries[:, start : start + span] for start in range(0, chunks * chunk, chunk)]
    spans = tf.reshape(tf.stack(spans, 1), [-1, span, width])
    queries = tf.reshape(by_sequence(queries), [-1, chunk * HEADS, width])
    scores = tf.reshape(tf.matmul(queries, spans, transpose_b=True), [-1, chunk, HEADS, span])
    distance = np.float32(window - 1 + np.arange(chunk)[:, None, None] - np.arange(span))
    reach = tf.reshape(by_sequence(tf.minimum(position, window)), [-1, chunk, 1, 1])
    weights = _weights(scores + _sliding(bias, chunk), (reach > distance) & (distance >= 0))
    with_ones = tf.pad(spans, [[0, 0], [0, 0], [0, 1]], constant_values=1)  # gives the totals too
    sums = tf.reshape(weights, [-1, chunk * HEADS, span]) @ with_ones
    sums = tf.reshape(sums, [-1, chunks * chunk, HEADS, width + 1])[:, :length]
    sums = merge_time(ops.swapaxes(sums, 0, 1))
    return sums[..., :-1], sums[..., -1], entries[:, length - 1 : length - 1 + window]


def _sliding(bias: tf.Tensor, chunk: int) -> tf.Tensor:
    """`[HEADS, window]` to `[chunk, HEADS, span]`, one place further along for each step.

    This is the relative shift: copies padded to `span + 1` are joined, and cut into rows of `span`.
    """
    span = bias.shape[1] - 1 + chunk
    rows = tf.tile(tf.pad(bias, [[0, 0], [0, chunk]]), [1, chunk])
    return ops.swapaxes(tf.reshape(rows[:, : chunk * span], [HEADS, chunk, span]), 0, 1)


def _weights(scores: tf.Tensor, is_seen: tf.Tensor) -> tf.Tensor:
    return ops.where(is_seen, ops.exp(ops.minimum(scores, _HIGHEST_SCORE)), 0.0)
