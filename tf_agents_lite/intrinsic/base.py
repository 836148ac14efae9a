"""Base classes of intrinsic rewards and auxiliary losses, and the networks that they share."""

import abc
import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.blocks import Block, dense
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import Encoder
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.ops.shapes import merge_time, split_time
from tf_agents_lite.policies.collect_policy import ActorPolicy

FEATURES = 64
_HIDDEN = 128
_NEXT = "next/"


class AuxiliaryLoss(Block, abc.ABC):
    """Its weights train with the policy's: on the same minibatches, by the same optimizer."""

    warmup_steps = 0  # to `observe` before the first update
    policy_class: Callable[..., ActorPolicy] = ActorPolicy  # how the actor must collect for it

    def __init__(self, network: Network, settings: IntrinsicSettings, strategy: Strategy) -> None:
        super().__init__()
        self._settings, self._strategy = settings, strategy
        self._network = lambda: network  # hidden from Keras: its weights are the policy's
        self.create()

    @abc.abstractmethod
    def create(self) -> None:
        """Create its layers and statistics, as public attributes."""

    @abc.abstractmethod
    def transform(self, rollout: Rollout, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        """Return the rollout with its rewards and the `extras` for `loss`, and scalars to log."""

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        """Return the term to add to the agent's loss, and scalars to log."""
        return tf.zeros([]), {}

    def observe(self, inputs: Tensors) -> None:
        """Add `[T, N, ...]` to its statistics, before the rollout is transformed."""


class IntrinsicReward(AuxiliaryLoss, abc.ABC):
    """It reads observations through a normaliser and encoders of its own."""

    def create(self) -> None:
        settings = self._settings
        self._reading = dataclasses.replace(
            settings.network_settings,
            encoder="auto" if settings.has_own_encoder else settings.encoder,
            normalize_observations=True,
            standardize_pixels=False,
            batch_norm=False,
        )
        self.preprocessor = Preprocessor(self._network().preprocessor.leaves, self._reading)

    def observe(self, inputs: Tensors) -> None:
        self.preprocessor.update(inputs, self._strategy)

    def new_embedding(self, size: int, depth: int) -> "Embedding":
        # A bonus is a small difference between outputs, which rounding would blur.
        encoder = Encoder(self.preprocessor, self._reading, CustomEncoders(), allow_bfloat16=False)
        embedding = Embedding(encoder, Perceptron(size, depth))
        embedding(self.preprocessor(self.preprocessor.example_inputs()))
        return embedding

    def embed(self, embedding: "Embedding", inputs: Tensors) -> tf.Tensor:
        """The network's `inputs` `[T, B, ...]` to `[T, B, size]`."""
        length = next(iter(inputs.values())).shape[0]
        return split_time(embedding(self.preprocessor(merge_time(inputs))), length)

    def as_next(self, inputs: Tensors) -> Tensors:
        """Return the observations in `inputs`, as extras that `next_of` finds again."""
        return {_NEXT + leaf.name: inputs[leaf.name] for leaf in self.preprocessor.leaves}

    def next_of(self, batch: Batch | Rollout) -> Tensors:
        return {leaf.name: batch.extras[_NEXT + leaf.name] for leaf in self.preprocessor.leaves}


class Perceptron(Block):
    """From a list of `[B, F]` to `[B, size]`, through `depth` hidden layers."""

    def __init__(self, size: int, depth: int = 1) -> None:
        super().__init__()
        self.dense = [*(dense(_HIDDEN, activation="relu") for _ in range(depth)), dense(size, 1.0)]

    def call(self, parts: list[tf.Tensor]) -> tf.Tensor:
        features = tf.concat(parts, 1)
        for layer in self.dense:
            features = layer(features)
        return features


class Embedding(Block):
    """From a `Preprocessor`'s output `[B, ...]` to `[B, size]`."""

    def __init__(self, encoder: Encoder, top: Perceptron) -> None:
        super().__init__()
        self.encoder = encoder
        self.top = top

    def call(self, prepared: Tensors) -> tf.Tensor:
        return self.top([self.encoder(prepared)])
