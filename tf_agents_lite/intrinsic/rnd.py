"""Random network distillation (Burda et al. 2018): an observation is as novel as a trained
network is bad at predicting what a fixed random one makes of it."""

import tensorflow as tf

from tf_agents_lite.data import INTRINSIC, Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.base import FEATURES
from tf_agents_lite.intrinsic.bonus import ExplorationBonus
from tf_agents_lite.intrinsic.streams import stream_loss, with_stream
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.random import Stream


class RND(ExplorationBonus):
    def create(self) -> None:
        super().create()
        self.warmup_steps = self._settings.rnd_warmup_steps
        self._random = Stream(self._settings.seed, "rnd")
        self.target = self.new_embedding(FEATURES, depth=1)
        self.target.trainable = False
        self.predictor = self.new_embedding(FEATURES, depth=2)

    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        shard, (length, size) = self._strategy.shard, rollout.reward.shape
        wanted = self.embed(self.target, rollout.next_inputs)
        error = _error(self.embed(self.predictor, rollout.next_inputs), wanted)
        draws = self._random.uniform(update, [length, size * shard.workers])[:, shard.rows(size)]
        return error, self.as_next(rollout.next_inputs) | {
            "wanted": wanted,
            "is_trained_on": tf.cast(draws < self._settings.rnd_train_share, tf.float32),
        }

    def with_bonus(self, rollout: Rollout, bonus: tf.Tensor) -> Rollout:
        """The bonus is a second stream of reward, with a value head of its own."""
        settings = self._settings
        discounts = (settings.intrinsic_gamma, settings.gae_lambda)
        weights = (settings.extrinsic_coef or 0.0, settings.intrinsic_coef)
        return with_stream(rollout, INTRINSIC, bonus, discounts, weights, is_episodic=False)

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        extras, weight = batch.extras, batch.weight
        errors = _error(self.embed(self.predictor, self.next_of(batch)), extras["wanted"])
        error = losses.weighted_mean(errors, weight * extras["is_trained_on"])
        value_loss = stream_loss(INTRINSIC, batch, outputs)
        metrics = {"intrinsic/predictor_loss": error, "intrinsic/value_loss": value_loss}
        return error + self._settings.value_loss_coef * value_loss, metrics


def _error(guess: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(guess - wanted), -1)
