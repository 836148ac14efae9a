"""Recurrent cells. Each is one affine map of inputs and memory, followed by element-wise gates."""

import abc
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.networks.blocks import Block

Parts = list[tf.Tensor]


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

    def matrix(self) -> tf.Tensor:
        """`[F + units + 1, G]`: from the inputs, the memory's output and a 1 to the gates."""
        return tf.convert_to_tensor(self.kernel)

    @abc.abstractmethod
    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        """The next carry. `axis` holds the G `gates` and the carry's units; the other, a batch."""


class LSTM(Cell):
    parts = ("h", "c")
    gates = 4

    def first_bias(self, units: int) -> np.ndarray:
        # Spread forget biases give the units time scales from a few steps to hundreds.
        return np.concatenate([np.zeros(units), np.linspace(1, 5, units), np.zeros(2 * units)])

    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        write, keep, _, show = tf.split(tf.sigmoid(gates), 4, axis)  # one kernel beats three
        cell = keep * carry[1] + write * tf.tanh(tf.split(gates, 4, axis)[2])
        return [show * tf.tanh(cell), cell]


class GRU(Cell):
    """With the reset applied after the matrix, as in Keras and cuDNN."""

    parts = ("h",)
    gates = 3

    def first_bias(self, units: int) -> np.ndarray:
        return np.concatenate([np.linspace(-1, 4, units), np.zeros(2 * units)])

    def matrix(self) -> tf.Tensor:
        """The memory's share of the candidate gets columns of its own."""
        rows, units = self.kernel.shape[0], self.kernel.shape[1] // 3
        is_memory = np.zeros((rows, 1), np.float32)
        is_memory[-1 - units : -1] = 1
        both, new = self.kernel[:, :-units], self.kernel[:, -units:]
        return tf.concat([both, new * (1 - is_memory), new * is_memory], 1)

    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        keep, recall, from_inputs, from_memory = tf.split(gates, 4, axis)
        new = tf.tanh(from_inputs + tf.sigmoid(recall) * from_memory)
        return [new + tf.sigmoid(keep) * (carry[0] - new)]


CELLS: dict[str, Any] = {"lstm": LSTM, "gru": GRU}
