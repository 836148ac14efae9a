"""The layers that networks are assembled from, and how their weights are named in saved files."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.backend import keras_internals
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Variables
from tf_agents_lite.errors import InputError

# Is given each hidden layer's name and output, and returns the next layer's input. Progressive
# networks add their lateral connections through it.
Hook = Callable[[str, tf.Tensor], tf.Tensor]


class Block(keras.layers.Layer):
    """A layer made of stock Keras layers, which create their weights at its first call.

    Its public attributes name those weights, so renaming one changes the saved format.
    """

    def __init__(self) -> None:
        super().__init__()
        self.built = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A Functional model then records the stock layers within, and needs none of our classes.
        if any(map(is_symbolic, keras.tree.flatten(args))):
            return self.call(*args, **kwargs)
        return super().__call__(*args, **kwargs)


def is_symbolic(tensor: tf.Tensor) -> bool:
    return isinstance(tensor, keras.KerasTensor)


def read(variable: keras.Variable, like: tf.Tensor) -> tf.Tensor:
    """Return a weight that no stock layer holds: as a constant, if `like` is symbolic."""
    return variable.numpy() if is_symbolic(like) else tf.convert_to_tensor(variable)


def sublayers(parts: Iterable[object]) -> list[keras.layers.Layer]:
    """Return the layers among `parts`, and all those within them."""
    layers = (part for part in parts if isinstance(part, keras.layers.Layer))
    return [inner for layer in layers for inner in keras_internals.layers_within(layer)]


def finalize(parts: Iterable[object]) -> None:
    """Call after assigning weights. Layers such as `Normalization` compute from cached copies."""
    for layer in sublayers(parts):
        # One without weights, as `Discretization`, would forget what it was adapted to.
        if hasattr(layer, "finalize_state") and layer.weights:
            layer.finalize_state()


def seed_states(models: Iterable[keras.Layer]) -> Variables:
    """Return the states of the generators in layers such as `Dropout`, which are no weights."""
    generators = [x for layer in sublayers(models) for x in keras_internals.seed_generators(layer)]
    return {f"seeds/{index}": generator.state for index, generator in enumerate(generators)}


def named_weights(part: object, prefix: str = "") -> Variables:
    """Name weights by their place. Keras's own names depend on what the process built before."""
    children: dict[Any, object]
    if isinstance(part, Block):
        children = {name: child for name, child in vars(part).items() if not name.startswith("_")}
    elif isinstance(part, dict):
        children = part
    elif isinstance(part, list | tuple):
        children = dict(enumerate(part))
    elif isinstance(part, keras.layers.Layer):
        return {f"{prefix}/{i}_{weight.name}": weight for i, weight in enumerate(part.weights)}
    elif isinstance(part, keras.optimizers.Optimizer) and not part.built:
        raise InputError(f"{prefix}: call the optimizer's build(variables) in __init__.")
    elif isinstance(part, keras.Variable | tf.Variable):
        return {prefix: part}
    elif isinstance(part, keras.optimizers.Optimizer):
        children = dict(enumerate(part.variables))
    else:  # an `Updater` or a `TargetNetwork` has these
        children = dict(enumerate(getattr(part, "saved_variables", ())))
    return {
        path: weight
        for name, child in children.items()
        for path, weight in named_weights(child, f"{prefix}/{name}".lstrip("/")).items()
    }


def no_hook(name: str, features: tf.Tensor) -> tf.Tensor:
    return features


def dense(units: int, gain: float = math.sqrt(2), activation: str | None = None) -> keras.Layer:
    initializer = keras.initializers.Orthogonal(gain)
    return keras.layers.Dense(units, activation, kernel_initializer=initializer)


class MLP(Block):
    """The dense layers that the settings describe."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.dense = [dense(size) for size in settings.hidden_sizes]
        norm = (
            keras.layers.LayerNormalization
            if settings.layer_norm
            else keras.layers.BatchNormalization
        )
        has_norms = settings.layer_norm or settings.batch_norm
        self.norms = [norm(epsilon=1e-5) for _ in self.dense if has_norms]
        self.activation = keras.activations.get(settings.activation)

    def call(self, features: tf.Tensor, hook: Hook = no_hook, training: bool = False) -> tf.Tensor:
        """`[B, F]` to `[B, last hidden size]`."""
        for index, layer in enumerate(self.dense):
            features = layer(features)
            if self.norms:
                features = self.norms[index](features, training=training)
            features = hook(f"dense{index}", self.activation(features))
        return features
