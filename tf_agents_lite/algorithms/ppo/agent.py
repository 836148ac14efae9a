"""PPO's loss, and its epochs of minibatches."""

import math

import tensorflow as tf

from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.ppo import PPO
from tf_agents_lite.data import Batch, Nest, Rollout, Tensors
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.ops.schedules import scheduled
from tf_agents_lite.training.learner import GRADIENT_STEPS


class PPOAgent(Agent):
    """PPO's update. A subclass keeps its settings, defaults and presets."""

    settings_class = PPO
    uses_probability_ratio = True

    def prepare(self, rollout: Rollout) -> Batch:
        return self.make_batch(rollout, self.advantages(rollout, self.settings.gae_lambda))

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        settings, weight = self.settings, batch.weight
        outputs, log_prob = self.evaluate_actions(batch)
        log_ratio = log_prob - batch.log_prob
        ratio = tf.exp(tf.minimum(log_ratio, 20.0))  # an overflow would turn a 0 gradient into NaN
        clip = scheduled(settings.clip_range, settings.clip_schedule, progress)
        action_loss = losses.clipped_surrogate_loss(ratio, batch.advantage, weight, clip)
        if settings.value_clip_range is None:
            value_loss = losses.value_loss(outputs.value, batch.target, weight)
        else:
            value_loss = losses.clipped_value_loss(
                outputs.value, batch.value, batch.target, weight, settings.value_clip_range
            )
        loss, metrics = self.total_loss(action_loss, value_loss, outputs, batch, progress)
        is_clipped = tf.cast(tf.abs(ratio - 1) > clip, tf.float32)
        return loss, metrics | {
            "diagnostics/approx_kl": losses.approximate_kl(tf.minimum(log_ratio, 20.0), weight),
            "diagnostics/clip_fraction": losses.weighted_mean(is_clipped, weight),
            "schedules/clip_range": clip,
        }

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        settings = self.settings
        minibatches = self.minibatches(batch, settings.num_epochs, settings.num_minibatches, update)

        def step(last: Nest, index: tf.Tensor) -> tuple[Nest, Tensors]:
            metrics = self.gradient_step(minibatches[index], progress)
            return (index + 1, metrics["diagnostics/approx_kl"]), metrics

        limit = settings.target_kl or math.inf
        start = (tf.constant(0), tf.constant(0.0))
        (taken, _), rows = scan(step, start, len(minibatches), lambda last, _: ~(last[1] > limit))
        means = {name: _mean_of_first(taken, column) for name, column in rows.items()}
        return means | {GRADIENT_STEPS: tf.cast(taken, tf.float32)}


def _mean_of_first(count: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    kept = tf.where(tf.range(values.shape[0]) < count, values, 0.0)
    return tf.reduce_sum(kept) / tf.cast(count, tf.float32)
