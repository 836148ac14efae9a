"""Runs one step of a policy on NumPy arrays, as quickly as the batch's size allows."""

import contextlib
import threading
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend import litert
from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.backend.traces import traced
from tf_agents_lite.data import Tensors
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.export import RECORDED, serve
from tf_agents_lite.spaces import MASK, Arrays

Step = Callable[[Arrays, np.ndarray], Arrays]


class StepFunction:
    """`serve`, compiled when it is first called in each way.

    Args:
        has_fixed_weights: lets single observations go through LiteRT, which copies the weights.
            A call costs it microseconds, and TensorFlow hundreds.
    """

    def __init__(self, actor: Actor, has_fixed_weights: bool) -> None:
        self._actor = actor
        self.may_use_litert = has_fixed_weights and _suits_litert(actor)
        self._compiled: dict[tuple[bool, ...], Step] = {}

    def __call__(self, inputs: Arrays, noise: np.ndarray) -> Arrays:
        """`inputs` are `[N, ...]`. `noise` is `[N, noise_size]`, or `[N, 0]` for no sampling."""
        is_recorded = any(name.startswith(RECORDED) for name in inputs)
        use_litert = self.may_use_litert and len(noise) == 1 and not is_recorded
        key = (use_litert, noise.size > 0, MASK in inputs, is_recorded)
        if key not in self._compiled:
            compile_for = self._in_litert if use_litert else self._in_tensorflow
            self._compiled[key] = compile_for(inputs, noise)
        return self._compiled[key](inputs, noise)

    def _step(self, inputs: Tensors, noise: tf.Tensor) -> Tensors:
        return serve(self._actor, inputs, noise if noise.shape[1] else None)

    def _in_litert(self, inputs: Arrays, noise: np.ndarray) -> Step:
        with contextlib.suppress(litert.NotConvertibleError):
            weights = list(self._actor.weights.values())
            function = litert.LiteFunction(self._step, (inputs, noise), weights)
            lock = threading.Lock()  # an interpreter holds one call's tensors

            def run(inputs: Arrays, noise: np.ndarray) -> Arrays:
                with lock:
                    outputs = function(inputs, noise)
                return {name: part.copy() for name, part in outputs.items()}  # none is the caller's

            return run
        return self._in_tensorflow(inputs, noise)

    @keras_defaults()
    def _in_tensorflow(self, inputs: Arrays, noise: np.ndarray) -> Step:
        """Trace for any batch size, so that nothing is traced twice."""
        specs = tf.nest.map_structure(
            lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), (inputs, noise)
        )
        function = traced(self._step, specs, _device_of(self._actor), xla=False)

        def run(inputs: Arrays, noise: np.ndarray) -> Arrays:
            outputs = function(_padded(inputs, noise))
            return {name: part.numpy()[: len(noise)] for name, part in outputs.items()}

        return run


def _device_of(actor: Actor) -> str:
    return str(next(iter(actor.weights.values())).value.device)


def _suits_litert(actor: Actor) -> bool:
    is_small = litert.suits(actor.weights.values()) and not actor.convolves
    return is_small and "CPU" in _device_of(actor)


def _padded(inputs: Arrays, noise: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """Repeat the last row, up to one of a few sizes: oneDNN keeps memory for each that it meets."""
    size = len(noise)
    extra = -size % 2 ** max(0, size.bit_length() - 3)
    if not extra:
        return inputs, noise
    rows = np.minimum(np.arange(size + extra), size - 1)
    return {name: part[rows] for name, part in inputs.items()}, noise[rows]
