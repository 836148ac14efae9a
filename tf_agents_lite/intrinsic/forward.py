"""ICM's forward model as an auxiliary loss on the policy's own encoder. It changes no reward."""

import tensorflow as tf

from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.base import AuxiliaryLoss, Perceptron
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.shapes import merge_time, split_time


class ForwardPrediction(AuxiliaryLoss):
    def create(self) -> None:
        network = self._network()
        features = network(network.example_inputs(), network.initial_carry(1)).features
        self.forward = Perceptron(features.shape[-1])
        self.forward([features, tf.zeros([1, network.heads.size])])

    def transform(self, rollout: Rollout, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        extras = {
            "next_features": self._network().unroll(rollout.next_inputs, rollout.carry).features,
            "is_move": 1 - tf.cast(rollout.episode_done, tf.float32),
        }
        return rollout._replace(extras=rollout.extras | extras), {}

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        action = self._network().heads.features(merge_time(batch.action))
        guess = split_time(
            self.forward([merge_time(outputs.features), action]), batch.weight.shape[0]
        )
        errors = tf.reduce_mean(tf.square(guess - batch.extras["next_features"]), -1)
        loss = losses.weighted_mean(errors, batch.weight * batch.extras["is_move"])
        return self._settings.forward_loss_coef * loss, {"losses/forward_loss": loss}
