"""The contract of a memory, and the gated cells."""

import abc

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.networks import bptt
from tf_agents_lite.networks.blocks import Block, is_symbolic
from tf_agents_lite.networks.bptt import Parts
from tf_agents_lite.ops import cells
from tf_agents_lite.ops.shapes import merge_time, split_time

CACHE = "cache"  # ends the name of a part of the state that is too large to keep for every step


class Memory(Block, abc.ABC):
    """A recurrent core of `units`, whose state may be any nest of tensors. It starts at zeros."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    @abc.abstractmethod
    def state_spec(self) -> Nest:
        """Return the state as a nest of `tf.TensorSpec`, without the batch axis."""

    @abc.abstractmethod
    def call(
        self, features: tf.Tensor, state: Nest, starts: tf.Tensor, length: int = 1
    ) -> tuple[tf.Tensor, Nest]:
        """Return the outputs `[length * B, units]` and the last state.

        Args:
            features: `[length * B, F]`, time-major.
            state: `[B, ...]`, before the first step.
            starts: `[length * B]`, set where the state must be cleared before that step.
        """


class Cell(Memory, abc.ABC):
    """One affine map of the inputs and the last output, followed by element-wise gates."""

    parts: tuple[str, ...]  # of the state; the first is the output

    def __init__(self, units: int) -> None:
        super().__init__(units)
        self.built = False

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        bias = self.initial_bias()
        rows = [
            keras.initializers.GlorotUniform()((input_shape[-1], len(bias))),
            keras.initializers.Orthogonal()((self.units, len(bias))),
            bias[None],
        ]
        # One matrix for the inputs, the last output and the bias.
        matrix = np.concatenate(rows)
        self.kernel = self.add_weight(matrix.shape, "zeros", name="kernel")
        self.kernel.assign(matrix)

    def state_spec(self) -> Nest:
        return dict.fromkeys(self.parts, tf.TensorSpec([self.units]))

    def call(
        self, features: tf.Tensor, state: Nest, starts: tf.Tensor, length: int = 1
    ) -> tuple[tf.Tensor, Nest]:
        carry, keep = [state[part] for part in self.parts], 1 - ops.cast(starts, "float32")[:, None]
        if length == 1:
            kept = [part * keep for part in carry]
            gates = self._gates(ops.concatenate([features, kept[0], ops.ones_like(keep)], 1))
            carry = self.update(gates, kept, 1)
            outputs = carry[0]
        else:
            keep = split_time(keep, length)
            carry, sequence = bptt.recur(self.matrix(), self.update, carry, features, keep)
            outputs = merge_time(sequence)
        return outputs, dict(zip(self.parts, carry, strict=True))

    def matrix(self) -> tf.Tensor:
        """`[F + units + 1, G]`: from the inputs, the last output and a 1 to the gates."""
        return tf.convert_to_tensor(self.kernel)

    @abc.abstractmethod
    def initial_bias(self) -> np.ndarray: ...

    @abc.abstractmethod
    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        """Return the next state. `axis` holds the G `gates` and the state's units."""

    def _gates(self, inputs: tf.Tensor) -> tf.Tensor:
        matrix = self.matrix()
        if not is_symbolic(inputs):
            return inputs @ matrix
        layer = keras.layers.Dense(matrix.shape[1], use_bias=False, name=f"{self.name}_gates")
        layer.name += f"_{keras.backend.get_uid(layer.name)}"  # agents may share a cell
        layer.build(inputs.shape)
        layer.set_weights([matrix.numpy()])
        return layer(inputs)


class LSTM(Cell):
    parts = ("h", "c")

    def initial_bias(self) -> np.ndarray:
        # Spread forget biases give the units time scales from a few steps to hundreds.
        units = self.units
        return np.concatenate([np.zeros(units), np.linspace(1, 5, units), np.zeros(2 * units)])

    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        return cells.lstm_update(gates, carry, axis, ops)


class GRU(Cell):
    """With the reset applied after the matrix, as in Keras and cuDNN."""

    parts = ("h",)

    def initial_bias(self) -> np.ndarray:
        return np.concatenate([np.linspace(-1, 4, self.units), np.zeros(2 * self.units)])

    def matrix(self) -> tf.Tensor:
        return cells.gru_matrix(self.kernel, self.units, ops)

    def update(self, gates: tf.Tensor, carry: Parts, axis: int) -> Parts:
        return cells.gru_update(gates, carry, axis, ops)


def without_caches(carry: Tensors) -> Tensors:
    """Return the parts of a network's carry, or of its spec, that traces and replays hold."""
    return {name: part for name, part in carry.items() if not name.endswith(CACHE)}


CELLS: dict[str, type[Cell]] = {"lstm": LSTM, "gru": GRU}
