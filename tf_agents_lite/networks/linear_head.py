"""A contextual bandit's model of the rewards, as a network that can be played and exported."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import finalize, read
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.network import ActionValueNetwork, NetworkOutput
from tf_agents_lite.ops.shapes import concatenate, flatten
from tf_agents_lite.spaces import Arrays

_LARGEST = np.finfo(np.float32).max  # stands for no bound, since weights must be finite


class LinearHeadNetwork(ActionValueNetwork):
    """Q-values that are linear in the context, and in an encoder's outputs if it has one."""

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, self.carry_spec = architecture.settings, {}
        example = self.context(self.example_inputs())
        self.encoder = None
        if settings.has_own_encoder:
            self.encoder = custom.create("context", example)
        elif settings.hidden_sizes:
            self.encoder = dense_encoder(
                example.shape[1:], settings.hidden_sizes, settings.activation
            )
        self.mean = self.add_weight(example.shape[1:], "zeros", trainable=False)
        self.inverse_std = self.add_weight(example.shape[1:], "zeros", trainable=False)
        self.limit = self.add_weight((), "zeros", trainable=False)  # of the encoder's inputs
        self.bounds = self.add_weight((2, example.shape[1]), "zeros", trainable=False)
        self.origin = self.add_weight(self._features(example).shape[1:], "zeros", trainable=False)
        self.head = keras.layers.Dense(self.heads.size, kernel_initializer="zeros")
        self._create_weights()

    def context(self, inputs: Tensors) -> tf.Tensor:
        """`[B, D]`: the observation's numbers as they are, and its categories one-hot."""
        prepared, leaves = self.preprocessor(inputs), self.preprocessor.leaves
        parts = [(prepared if leaf.is_categorical else inputs)[leaf.name] for leaf in leaves]
        return concatenate([flatten(ops.cast(part, "float32")) for part in parts])

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        context = self.context(inputs)
        features = self._features(_clipped(context, *ops.unstack(read(self.bounds, context))))
        return self._q_output(inputs, self.head(features - read(self.origin, features)), {})

    def critic_layers(self) -> list[keras.Layer | None]:
        return []

    def assign(self, model: Arrays) -> None:
        """Take the weights of a rule's `reward_model`."""
        self.origin.assign(model["origin"])
        self.bounds.assign(model["bounds"][:, : self.bounds.shape[1]].clip(-_LARGEST, _LARGEST))
        self.head.set_weights([model["kernel"], model["bias"]])
        if self.encoder is not None:
            self.limit.assign(model["limit"].clip(max=_LARGEST))
            self.mean.assign(model["mean"])
            self.inverse_std.assign(1 / model["std"])
            self.encoder.set_weights([v for k, v in model.items() if k.startswith("encoder/")])
            finalize([self.encoder])

    def _features(self, context: tf.Tensor) -> tf.Tensor:
        if self.encoder is None:
            return context
        standard = (context - read(self.mean, context)) * read(self.inverse_std, context)
        limit = read(self.limit, context)
        return concatenate([context, flatten(self.encoder(_clipped(standard, -limit, limit)))])


def _clipped(values: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Keras cannot save an `ops.clip` whose bounds are tensors."""
    return ops.minimum(ops.maximum(values, low), high)


def dense_encoder(
    shape: tuple[int, ...], sizes: tuple[int, ...] = (64, 32), activation: str = "relu"
) -> keras.Model:
    layers = [keras.layers.Dense(size, activation) for size in sizes]
    return keras.Sequential([keras.Input(shape), *layers])
