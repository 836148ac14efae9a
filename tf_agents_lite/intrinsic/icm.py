"""The intrinsic curiosity module (Pathak et al. 2017): surprise at the next state, in features that
are trained to reveal the action, and so leave out what the agent cannot affect."""

import tensorflow as tf

from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.base import FEATURES, Perceptron
from tf_agents_lite.intrinsic.bonus import ExplorationBonus
from tf_agents_lite.intrinsic.visits import count_rarity, new_counts
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.shapes import merge_time, split_time


class ICM(ExplorationBonus):
    def create(self) -> None:
        super().create()
        settings, actions = self._settings, self._network().heads.size
        self.embedding = self.new_embedding(FEATURES, depth=1)
        self.inverse = Perceptron(actions)
        self.inverse([tf.zeros([1, 2 * FEATURES])])
        self.forward = Perceptron(FEATURES)
        self.forward([tf.zeros([1, FEATURES + actions])])
        is_counted = settings.episodic_novelty and settings.preprocessing_version > 2
        self.counts = new_counts() if is_counted else None

    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        is_move = 1 - tf.cast(rollout.episode_done, tf.float32)
        _, surprise = self._errors(rollout.inputs, rollout.action, rollout.next_inputs)
        if self.counts is not None:  # what is hidden or random would surprise it for ever
            surprise *= count_rarity(self.counts, rollout, self._strategy)
        return is_move * surprise, self.as_next(rollout.next_inputs) | {"is_move": is_move}

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        inverse, forward = (
            losses.weighted_mean(error, batch.weight * batch.extras["is_move"])
            for error in self._errors(batch.inputs, batch.action, self.next_of(batch))
        )
        share = self._settings.icm_forward_weight
        metrics = {"intrinsic/inverse_loss": inverse, "intrinsic/forward_loss": forward}
        return (1 - share) * inverse + share * forward, metrics

    def _errors(self, inputs: Tensors, action: Tensors, next_inputs: Tensors) -> list[tf.Tensor]:
        """Return the losses of the inverse model and of the forward one, both `[T, B]`."""
        length, heads = next(iter(action.values())).shape[0], self._network().heads
        action, sides = merge_time(action), (inputs, next_inputs)
        now, then = (_standard(merge_time(self.embed(self.embedding, side))) for side in sides)
        inverse = heads.prediction_loss(self.inverse([now, then]), action)
        # Only the inverse model shapes the features, which the forward one would make constant.
        change = self.forward([tf.stop_gradient(now), heads.features(action)])
        forward = tf.reduce_mean(tf.square(change - tf.stop_gradient(then - now)), 1)
        return [split_time(error, length) for error in (inverse, forward)]


def _standard(features: tf.Tensor) -> tf.Tensor:
    """Each row at mean 0 and variance 1. Left free, their scale grows, and the reward with it."""
    mean, variance = tf.nn.moments(features, [1], keepdims=True)
    return (features - mean) * tf.math.rsqrt(variance + 1e-3)
