"""The arithmetic of recurrent cells, for `keras.ops` in training and for NumPy in `Bandit`.

`carry` holds the parts of the state, the output first. `axis` holds the gates and the units.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:  # a saved bandit opens without TensorFlow
    import tensorflow as tf

Array: TypeAlias = "np.ndarray | tf.Tensor"  # whichever `xp` works on


def lstm_update(gates: Array, carry: Sequence[Array], axis: int, xp: ModuleType) -> list[Array]:
    input_gate, forget, _, output = xp.split(xp.sigmoid(gates), 4, axis)  # in one kernel
    cell = forget * carry[1] + input_gate * xp.tanh(xp.split(gates, 4, axis)[2])
    return [output * xp.tanh(cell), cell]


def gru_update(gates: Array, carry: Sequence[Array], axis: int, xp: ModuleType) -> list[Array]:
    update, reset, from_inputs, from_memory = xp.split(gates, 4, axis)
    candidate = xp.tanh(from_inputs + xp.sigmoid(reset) * from_memory)
    return [candidate + xp.sigmoid(update) * (carry[0] - candidate)]


def gru_matrix(kernel: Array, units: int, xp: ModuleType) -> Array:
    """`[F + units + 1, 4 * units]`: the memory's share of the candidate gets its own columns."""
    is_memory = np.zeros((kernel.shape[0], 1), np.float32)
    is_memory[-1 - units : -1] = 1
    both, new = kernel[:, :-units], kernel[:, -units:]
    return xp.concatenate([both, new * (1 - is_memory), new * is_memory], 1)
