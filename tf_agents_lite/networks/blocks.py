"""What our networks are assembled from, and how their weights are named in saved files."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.errors import InputError

# Is shown each hidden layer's output, by the name of its site, and returns the next layer's input.
Join = Callable[[str, tf.Tensor], tf.Tensor]


class Block(keras.layers.Layer):
    """A layer whose public attributes name its weights: renaming one changes the saved format."""


def named_weights(part: Any, prefix: str = "") -> dict[str, Any]:
    """Name weights by their place; Keras's own names depend on what the process built before."""
    if isinstance(part, Block):
        children = {name: child for name, child in vars(part).items() if not name.startswith("_")}
    elif isinstance(part, dict):
        children = dict(part)
    elif isinstance(part, list | tuple):
        children = dict(enumerate(part))  # type: ignore[arg-type]
    elif isinstance(part, keras.layers.Layer):
        return {f"{prefix}/{i}_{weight.name}": weight for i, weight in enumerate(part.weights)}
    elif isinstance(part, keras.optimizers.Optimizer):
        if not part.built:  # its slots would appear later, and never be saved
            raise InputError(f"{prefix}: call the optimizer's build(variables) in __init__.")
        children = dict(enumerate(part.variables))  # type: ignore[arg-type]
    else:
        return {prefix: part} if isinstance(part, keras.Variable | tf.Variable) else {}
    return {
        path: weight
        for name, child in children.items()
        for path, weight in named_weights(child, f"{prefix}/{name}").items()
    }


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For creating weights: Keras seeds its initializers from Python's generator."""
    host_state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(host_state)


def unjoined(site: str, features: tf.Tensor) -> tf.Tensor:
    return features


def dense(units: int, gain: float = math.sqrt(2), activation: str | None = None) -> Any:
    initializer = keras.initializers.Orthogonal(gain)
    return keras.layers.Dense(units, activation, kernel_initializer=initializer)


class MLP(Block):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.dense = [dense(size) for size in settings.hidden_sizes]
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-5)
            for _ in settings.hidden_sizes * settings.layer_norm
        ]
        self.activation = keras.activations.get(settings.activation)

    def apply(self, features: tf.Tensor, join: Join = unjoined) -> tf.Tensor:
        """`[B, F]` to `[B, last hidden size]`."""
        for index, layer in enumerate(self.dense):
            features = self.norms[index](layer(features)) if self.norms else layer(features)
            features = join(f"dense{index}", self.activation(features))
        return features


def merge_time(values: tf.Tensor) -> tf.Tensor:
    """`[T, B, ...]` to `[T * B, ...]`."""
    return tf.reshape(values, [-1, *values.shape[2:]])


def split_time(values: tf.Tensor, length: int) -> tf.Tensor:
    """`[T * B, ...]` to `[T, B, ...]`."""
    return tf.reshape(values, [length, -1, *values.shape[1:]])


def flatten(values: tf.Tensor) -> tf.Tensor:
    """`[B, ...]` to `[B, F]`."""
    return tf.reshape(values, [-1, math.prod(values.shape[1:])])
