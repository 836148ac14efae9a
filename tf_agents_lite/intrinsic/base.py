"""A reason to act, or to learn, beside the task's reward."""

import abc
import dataclasses

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.data import Batch, Moves, Outcomes, Rollout, Tensors
from tf_agents_lite.intrinsic.signal import NormalizeRewards, OnScale
from tf_agents_lite.networks.actor_critic import Outputs
from tf_agents_lite.networks.blocks import Block, dense, split_time
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import Encoder
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.spaces import EnvSpec

FEATURES = 64
_HIDDEN = 128
_NEXT = "next/"


class Motive(Block, abc.ABC):
    """Its weights train with the policy's: on the same minibatches, by the same optimizer."""

    warmup_steps = 0

    @abc.abstractmethod
    def rewrite(self, rollout: Rollout, moves: Moves, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        """Return the rollout with its rewards and the `extras` for `loss`, and scalars to log."""

    @abc.abstractmethod
    def loss(self, batch: Batch, outputs: Outputs) -> tuple[tf.Tensor, Tensors]: ...

    def observe(self, inputs: Tensors) -> None:
        """Add `[T, N, ...]` to its statistics, before the rollout is rewritten."""


class IntrinsicReward(Motive, abc.ABC):
    """It reads observations through a normaliser of its own, whatever the policy does."""

    def __init__(
        self,
        spec: EnvSpec,
        settings: A2CSettings,
        strategy: Strategy,
        gamma: float,
        on_scale: OnScale = None,
    ) -> None:
        super().__init__()
        self._settings = settings
        self._strategy = strategy
        self._spec = spec
        self.preprocessor = preprocessor_for(spec, settings)
        self.scaler = NormalizeRewards(
            gamma, settings.num_processes // strategy.shard.workers, on_scale, strategy
        )

    def observe(self, inputs: Tensors) -> None:
        self.preprocessor.update(inputs, self._strategy)

    def normalized(self, reward: tf.Tensor, done: tf.Tensor) -> tf.Tensor:
        """`[T, N]`, over the running spread of its discounted sums."""
        return self.scaler.relabel(Outcomes(reward, done, done, {})).reward

    def as_next(self, inputs: Tensors) -> Tensors:
        """Their observations, as extras that `next_of` finds again."""
        return {_NEXT + leaf.name: inputs[leaf.name] for leaf in self._spec.observation.leaves}

    def next_of(self, batch: Batch | Rollout) -> Tensors:
        return {
            leaf.name: batch.extras[_NEXT + leaf.name] for leaf in self._spec.observation.leaves
        }


class Perceptron(Block):
    """`[B, F]` to `[B, size]`, through `depth` hidden layers."""

    def __init__(self, size: int, depth: int = 1) -> None:
        super().__init__()
        self.dense = [*(dense(_HIDDEN, activation="relu") for _ in range(depth)), dense(size, 1.0)]

    def apply(self, *parts: tf.Tensor) -> tf.Tensor:
        features = tf.concat(parts, 1)
        for layer in self.dense:
            features = layer(features)
        return features


class Embedding(Block):
    """From a `Preprocessor`'s output `[T * B, ...]` to `[T, B, size]`."""

    def __init__(
        self, spec: EnvSpec, settings: A2CSettings, prepared: Tensors, size: int, depth: int
    ) -> None:
        super().__init__()
        leaves = spec.observation.leaves
        self.encoder = Encoder(leaves, prepared, _built_in(settings), CustomEncoders())
        self.top = Perceptron(size, depth)
        self.apply(prepared, 1)

    def apply(self, prepared: Tensors, length: int) -> tf.Tensor:
        return split_time(self.top.apply(self.encoder.apply(prepared)), length)


def preprocessor_for(spec: EnvSpec, settings: A2CSettings) -> Preprocessor:
    own = dataclasses.replace(_built_in(settings), normalize_observations=True)
    return Preprocessor(spec.observation.leaves, own)


def _built_in(settings: A2CSettings) -> A2CSettings:
    return dataclasses.replace(settings, encoder="auto") if settings.has_own_encoder else settings
