"""ICM's forward model as an auxiliary loss on the policy's own encoder. It changes no reward."""

import tensorflow as tf

from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.data import Batch, Moves, Rollout, Tensors
from tf_agents_lite.intrinsic.base import Motive, Perceptron
from tf_agents_lite.networks.actor_critic import Outputs
from tf_agents_lite.networks.blocks import merge_time, split_time
from tf_agents_lite.ops import losses
from tf_agents_lite.policies.actor import Actor


class ForwardPrediction(Motive):
    def __init__(self, actor: Actor, settings: A2CSettings) -> None:
        super().__init__()
        self._coef = settings.forward_loss_coef
        self._network = lambda: actor.network
        example = actor.network.unroll(actor.example_inputs(), actor.carry(actor.initial_state(1)))
        self.forward = Perceptron(example.features.shape[-1])
        self.forward.apply(example.features[0], tf.zeros([1, actor.network.heads.size]))

    def rewrite(self, rollout: Rollout, moves: Moves, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        extras = {
            "next_features": self._network().unroll(moves.next_inputs, rollout.carry).features,
            "is_move": 1 - tf.cast(moves.is_reset, tf.float32),
        }
        return rollout._replace(extras=rollout.extras | extras), {}

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[tf.Tensor, Tensors]:
        action = self._network().heads.features(tf.nest.map_structure(merge_time, batch.action))
        guess = split_time(
            self.forward.apply(merge_time(outputs.features), action), batch.weight.shape[0]
        )
        errors = tf.reduce_mean(tf.square(guess - batch.extras["next_features"]), -1)
        loss = losses.weighted_mean(errors, batch.weight * batch.extras["is_move"])
        return self._coef * loss, {"losses/forward_loss": loss}
