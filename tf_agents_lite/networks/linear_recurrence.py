"""Memory by a linear recurrent unit (Orvieto et al. 2023), with resets."""

import math

import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks import bptt
from tf_agents_lite.networks.blocks import dense, read
from tf_agents_lite.networks.bptt import Parts
from tf_agents_lite.networks.memory import Memory
from tf_agents_lite.ops.shapes import merge_time, split_time

_TIME_SCALES = (3, 200)  # at first, in steps
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class LRU(Memory):
    """`h = eigenvalue * h + input` in `units / 2` complex numbers, and then a dense layer.

    Each number fades and turns at its own rate, so together they tell how long ago an input came.
    The matrices take a whole sequence at once, and only those products go step by step. On a CPU
    that is less work than a parallel scan.
    """

    def __init__(self, units: int) -> None:
        super().__init__(units)
        self._size = math.ceil(units / 2)
        self.projection = dense(2 * self._size, gain=1.0)
        self.log_decay, self.angle = (
            self.add_weight((self._size,), "zeros", name=name) for name in ("log_decay", "angle")
        )
        self.log_decay.assign(-np.log(np.geomspace(*_TIME_SCALES, self._size)))
        # Slow and quick turns are spread evenly over the time scales, and slow ones are commoner.
        self.angle.assign(np.pi * (np.arange(self._size)[::-1] * _GOLDEN_RATIO % 1) ** 2)
        self.readout = dense(units, activation="relu")

    def state_spec(self) -> dict[str, tf.TensorSpec]:
        return dict.fromkeys(("real", "imaginary"), tf.TensorSpec([self._size]))

    def call(
        self, features: tf.Tensor, state: Tensors, starts: tf.Tensor, length: int = 1
    ) -> tuple[tf.Tensor, Tensors]:
        radius, angle = (
            ops.exp(-ops.exp(read(self.log_decay, features))),
            read(self.angle, features),
        )
        eigenvalue = [radius * ops.cos(angle), radius * ops.sin(angle)]
        gain = ops.sqrt(1 - radius**2 + 1e-6)  # or long memories would outweigh short ones
        keep = 1 - ops.cast(starts, "float32")[:, None]
        inputs = [*(part * gain for part in ops.split(self.projection(features), 2, 1)), keep]
        carry = [state["real"], state["imaginary"]]
        if length == 1:
            carry, outputs = _step(eigenvalue, carry, inputs)
        else:
            carry, outputs = bptt.unroll(_step, eigenvalue, carry, split_time(inputs, length))
            outputs = merge_time(outputs)
        outputs = self.readout(ops.concatenate([*outputs, features], 1))
        return outputs, {"real": carry[0], "imaginary": carry[1]}


def _step(eigenvalue: Parts, carry: Parts, inputs: Parts) -> tuple[Parts, Parts]:
    """Each begins with a real and an imaginary part. The last input is 0 at a reset, else 1."""
    (cos, sin), (real, imaginary) = eigenvalue, (part * inputs[2] for part in carry)
    carry = [real * cos - imaginary * sin + inputs[0], real * sin + imaginary * cos + inputs[1]]
    return carry, [ops.concatenate(carry, 1)]
