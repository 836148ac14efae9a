"""Recurrent cells, and backpropagation through time.

Tensors here are feature-major, `[features, batch]`, and the backward pass recomputes each step
instead of storing its intermediates. On a CPU that makes small cells about 2.5 times as fast as
Keras's own in a loop; a test holds the two equal.
"""

import abc
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.ops.loops import scan

Parts = list[tf.Tensor]
Step = Callable[[Parts, Parts, Parts], tuple[Parts, Parts]]


class Cell(Block, abc.ABC):
    parts: tuple[str, ...]  # of the carry; the first is the output
    gates: int

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        width = self.gates * units
        rows = [
            keras.initializers.GlorotUniform()((inputs, width)),
            keras.initializers.Orthogonal()((units, width)),
            self.first_bias(units)[None],
        ]
        # One matrix for the inputs, the memory and the bias.
        self.kernel = self.add_weight((inputs + units + 1, width), "zeros", name="kernel")
        self.kernel.assign(np.concatenate(rows))
        self.built = True

    @abc.abstractmethod
    def first_bias(self, units: int) -> np.ndarray: ...

    @abc.abstractmethod
    def step(self, kernel: tf.Tensor, carry: Parts, inputs: tf.Tensor) -> Parts:
        """Advance a carry of `[units, B]` by `inputs` `[F, B]`."""


class LSTM(Cell):
    parts = ("h", "c")
    gates = 4

    def first_bias(self, units: int) -> np.ndarray:
        # Spread forget biases give the units time scales from a few steps to hundreds.
        return np.concatenate([np.zeros(units), np.linspace(1, 5, units), np.zeros(2 * units)])

    def step(self, kernel: tf.Tensor, carry: Parts, inputs: tf.Tensor) -> Parts:
        hidden, cell = carry
        write, keep, new, show = tf.split(_affine(kernel, inputs, hidden), 4)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(write) * tf.tanh(new)
        return [tf.sigmoid(show) * tf.tanh(cell), cell]


class GRU(Cell):
    parts = ("h",)
    gates = 3

    def first_bias(self, units: int) -> np.ndarray:
        return np.concatenate([np.linspace(-1, 4, units), np.zeros(2 * units)])

    def step(self, kernel: tf.Tensor, carry: Parts, inputs: tf.Tensor) -> Parts:
        (hidden,), units = carry, kernel.shape[1] // 3
        keep, recall = tf.split(tf.sigmoid(_affine(kernel[:, :-units], inputs, hidden)), 2)
        new = tf.tanh(_affine(kernel[:, -units:], inputs, recall * hidden))
        return [keep * hidden + (1 - keep) * new]


CELLS: dict[str, Any] = {"lstm": LSTM, "gru": GRU}


def unroll(step: Step, weights: list[Any], carry: Parts, inputs: Parts) -> tuple[Parts, Parts]:
    """Run `carry, outputs = step(weights, carry, inputs[t])` over float inputs `[T, ...]`.

    Returns the last carry and the outputs `[T, ...]`. `step` may use no variable but `weights`.
    """
    length = inputs[0].shape[0]
    weights = [tf.convert_to_tensor(weight) for weight in weights]
    if length == 1:
        carry, outputs = step(weights, carry, _at(inputs, 0))
        return carry, [output[None] for output in outputs]

    @tf.custom_gradient
    def run(*flat: tf.Tensor) -> tuple[Parts, Any]:
        weights_, first, inputs_ = tf.nest.pack_sequence_as([weights, carry, inputs], list(flat))

        def forward(before: Parts, t: tf.Tensor) -> Any:
            after, outputs = step(weights_, before, _at(inputs_, t))
            return after, (before, outputs)

        last, (carries, outputs) = scan(forward, first, length)

        def gradient(*upstream: tf.Tensor) -> Parts:
            def backward(totals: Any, steps_back: tf.Tensor) -> Any:
                (d_weights, d_carry), t = totals, length - 1 - steps_back
                sources = [weights_, _at(carries, t), _at(inputs_, t)]
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    after, results = step(*sources)
                d_results = d_carry + _at(list(upstream[len(last) :]), t)
                found = tape.gradient(after + results, sources, d_results, "zero")
                return (tf.nest.map_structure(tf.add, d_weights, found[0]), found[1]), found[2]

            start = ([tf.zeros_like(weight) for weight in weights_], list(upstream[: len(last)]))
            (d_weights, d_first), d_inputs = scan(backward, start, length)
            return [*d_weights, *d_first, *(part[::-1] for part in d_inputs)]

        return last + outputs, gradient

    results = list(run(*weights, *carry, *inputs))
    return results[: len(carry)], results[len(carry) :]


def _affine(kernel: tf.Tensor, *inputs: tf.Tensor) -> tf.Tensor:
    stacked = tf.concat([*inputs, tf.ones_like(inputs[0][:1])], 0)
    return tf.matmul(kernel, stacked, transpose_a=True)


def _at(sequences: Parts, t: Any) -> Parts:
    return [tf.gather(sequence, t) for sequence in sequences]
