"""TD3's update."""

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
from tf_agents_lite.algorithms.off_policy.agent import record_step
from tf_agents_lite.algorithms.td3 import TD3
from tf_agents_lite.algorithms.td3.noise import CorrelatedNoisePolicy
from tf_agents_lite.data import Tensors, Transitions
from tf_agents_lite.ops.losses import weighted_mean

_SATURATION = 2.5  # beyond this, tanh passes almost no gradient, and the policy could not return


class TD3Agent(TwinCriticAgent):
    settings_class = TD3
    settings: TD3

    def build(self) -> None:
        if correlation := self.settings.noise_correlation:
            self.collect_policy = CorrelatedNoisePolicy(self.actor, correlation, record_step)
        super().build()
        self.target_policy = self.new_target(self.network, self.network.policy_layers())
        self._set_noise(tf.constant(self.settings.warmup_steps == 0), tf.constant(0.0))

    def next_action(self, batch: Transitions, noise: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """`pi'(s') + clipped noise`, and no bonus."""
        heads, settings = self.network.heads, self.settings
        action = heads.choose(self.target_policy(batch.next_inputs).parameters, None)
        for name, standard in heads.standard_normal(noise).items():
            limit = settings.target_noise_clip
            smoothing = tf.clip_by_value(settings.target_noise * standard, -limit, limit)
            action[name] = tf.clip_by_value(action[name] + smoothing, -1.0, 1.0)
        return action, tf.zeros_like(batch.reward)

    def improve_policy(self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor) -> Tensors:
        metrics = self.policy_updater.minimize(
            lambda: self._with_extra_loss(batch, *self.policy_loss(batch)), progress
        )
        self.target_policy.update(self.settings.tau)
        return metrics

    def policy_loss(self, batch: Transitions) -> tuple[tf.Tensor, Tensors]:
        """`-E[Q_1(s, pi(s))]`, and a penalty on outputs that saturate `tanh`."""
        parameters = self.network(batch.inputs, training=True).parameters
        q, _ = self.q_values(batch.inputs, self.network.heads.choose(parameters, None))
        loss = -weighted_mean(q, batch.weight)
        excess = tf.nn.relu(tf.abs(tf.concat(list(parameters.values()), 1)) - _SATURATION)
        return loss + 0.01 * tf.reduce_mean(tf.square(excess)), {"losses/action_loss": loss}

    def after_rollout(
        self, steps_before: tf.Tensor, steps: tf.Tensor, budget: tf.Tensor
    ) -> Tensors:
        self._set_noise(self.is_warm(), tf.cast(steps / budget, tf.float32))
        return {}

    def _set_noise(self, is_warm: tf.Tensor, progress: tf.Tensor) -> None:
        first, last = self.settings.initial_action_noise, self.settings.action_noise
        spread = last + tf.maximum(first - last, 0.0) * tf.maximum(1 - 2 * progress, 0.0)
        for head in self.network.heads.leaves.values():
            head.log_std.assign(tf.where(is_warm, [tf.math.log(spread)], 0.0))
