"""Random network distillation (Burda et al. 2018): an observation is as novel as a trained
network is bad at predicting what a fixed random one makes of it."""

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.data import OWN_WEIGHT, SIDE_ADVANTAGE, Batch, Moves, Rollout, Tensors
from tf_agents_lite.intrinsic.base import FEATURES, Embedding, IntrinsicReward
from tf_agents_lite.networks.actor_critic import Outputs
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.returns import generalized_advantages
from tf_agents_lite.policies.actor import Actor


class RND(IntrinsicReward):
    def __init__(self, actor: Actor, settings: A2CSettings, strategy: Strategy) -> None:
        super().__init__(actor.spec, settings, strategy, settings.intrinsic_gamma)
        self.warmup_steps = settings.rnd_warmup_steps
        self._random = Stream(settings.seed, "rnd")
        parts = (
            actor.spec,
            settings,
            self.preprocessor.apply(actor.example_inputs()),
            FEATURES,
        )
        self.target = Embedding(*parts, depth=1)
        self.target.trainable = False
        self.predictor = Embedding(*parts, depth=2)

    def rewrite(self, rollout: Rollout, moves: Moves, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        settings, shard, (length, size) = self._settings, self._strategy.shard, rollout.reward.shape
        prepared = self.preprocessor.apply(moves.next_inputs)
        wanted = self.target.apply(prepared, length)
        error = _error(self.predictor.apply(prepared, length), wanted)
        values = moves.side_values
        never = tf.zeros_like(rollout.done)  # its return outlives episodes
        advantage = generalized_advantages(
            self.normalized(error, never),
            never,
            values[:-1],
            0.0,
            values[-1],
            settings.intrinsic_gamma,
            settings.gae_lambda,
        )
        draws = self._random.uniform(update, [length, size * shard.workers])[:, shard.rows(size)]
        extras = self.as_next(moves.next_inputs) | {
            "wanted": wanted,
            "is_trained_on": tf.cast(draws < settings.rnd_train_share, tf.float32),
            "side_target": advantage + values[:-1],
            OWN_WEIGHT: tf.fill([length, size], float(settings.extrinsic_coef or 0)),
            SIDE_ADVANTAGE: settings.intrinsic_coef * advantage,
        }
        metrics = {"intrinsic/reward": tf.reduce_mean(error)}
        return rollout._replace(extras=rollout.extras | extras), metrics

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[tf.Tensor, Tensors]:
        extras, weight = batch.extras, batch.weight
        guess = self.predictor.apply(self.preprocessor.apply(self.next_of(batch)), weight.shape[0])
        error = losses.weighted_mean(
            _error(guess, extras["wanted"]), weight * extras["is_trained_on"]
        )
        value_loss = losses.value_loss(outputs.intrinsic_value, extras["side_target"], weight)
        metrics = {"intrinsic/predictor_loss": error, "intrinsic/value_loss": value_loss}
        return error + self._settings.value_loss_coef * value_loss, metrics


def _error(guess: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(guess - wanted), -1)
