"""The intrinsic curiosity module (Pathak et al. 2017): surprise at the next state, in features that
are trained to reveal the action, and so leave out what the agent cannot affect."""

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.data import Batch, Moves, Rollout, Tensors
from tf_agents_lite.intrinsic.base import FEATURES, Embedding, IntrinsicReward, Perceptron
from tf_agents_lite.networks.actor_critic import Outputs
from tf_agents_lite.networks.blocks import merge_time, split_time
from tf_agents_lite.ops import losses
from tf_agents_lite.policies.actor import Actor


class ICM(IntrinsicReward):
    def __init__(self, actor: Actor, settings: A2CSettings, strategy: Strategy) -> None:
        super().__init__(actor.spec, settings, strategy, settings.gamma)
        self._heads = lambda: actor.network.heads  # hidden from Keras: they are the policy's
        prepared = self.preprocessor.apply(actor.example_inputs())
        self.embedding = Embedding(actor.spec, settings, prepared, FEATURES, depth=1)
        self.inverse = Perceptron(actor.network.heads.size)
        self.inverse.apply(tf.zeros([1, 2 * FEATURES]))
        self.forward = Perceptron(FEATURES)
        self.forward.apply(tf.zeros([1, FEATURES + actor.network.heads.size]))

    def rewrite(self, rollout: Rollout, moves: Moves, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        settings, is_move = self._settings, 1 - tf.cast(moves.is_reset, tf.float32)
        surprise = is_move * self._errors(rollout.inputs, rollout.action, moves.next_inputs)[1]
        reward = (settings.extrinsic_coef or 0.0) * rollout.reward
        reward += settings.intrinsic_coef * self.normalized(surprise, rollout.done)
        extras = rollout.extras | self.as_next(moves.next_inputs) | {"is_move": is_move}
        return rollout._replace(reward=reward, extras=extras), {
            "intrinsic/reward": tf.reduce_mean(surprise)
        }

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[tf.Tensor, Tensors]:
        inverse, forward = (
            losses.weighted_mean(error, batch.weight * batch.extras["is_move"])
            for error in self._errors(batch.inputs, batch.action, self.next_of(batch))
        )
        share = self._settings.icm_forward_weight
        metrics = {"intrinsic/inverse_loss": inverse, "intrinsic/forward_loss": forward}
        return (1 - share) * inverse + share * forward, metrics

    def _errors(self, inputs: Tensors, action: Tensors, next_inputs: Tensors) -> list[tf.Tensor]:
        """Of the inverse model and of the forward one, both `[T, B]`."""
        length, heads = next(iter(action.values())).shape[0], self._heads()
        action = tf.nest.map_structure(merge_time, action)
        now, then = (
            _standard(merge_time(self.embedding.apply(self.preprocessor.apply(side), length)))
            for side in (inputs, next_inputs)
        )
        inverse = heads.miss(self.inverse.apply(now, then), action)
        # Only the inverse model shapes the features, which the forward one would make constant.
        change = self.forward.apply(tf.stop_gradient(now), heads.features(action))
        forward = tf.reduce_mean(tf.square(change - tf.stop_gradient(then - now)), 1)
        return [split_time(error, length) for error in (inverse, forward)]


def _standard(features: tf.Tensor) -> tf.Tensor:
    """Each row at mean 0 and variance 1. Left free, their scale grows, and the reward with it."""
    mean, variance = tf.nn.moments(features, [1], keepdims=True)
    return (features - mean) * tf.math.rsqrt(variance + 1e-3)
