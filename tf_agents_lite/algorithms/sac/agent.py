"""SAC's update."""

import dataclasses
import math

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.data import Tensors, Transitions
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.training.updater import Updater

_TEMPERATURE_RATE = 5e-3  # its logarithm has further to go than a weight has


class SACAgent(TwinCriticAgent):
    settings: SAC
    policy_metrics = ("losses/action_loss", "diagnostics/entropy", "diagnostics/temperature")

    def build(self) -> None:
        super().build()
        self.log_temperature = keras.Variable(math.log(self.settings.initial_temperature))
        # The run's optimizer is meant for networks. Its weight decay would pull this towards 1.
        plain = dataclasses.replace(
            self.settings, optimizer="adam", optimizer_kwargs={}, weight_decay=None
        )
        self.temperature_updater = Updater(
            plain, [self.log_temperature], self.strategy, _TEMPERATURE_RATE
        )

    def td_target(self, batch: Transitions, noise: tf.Tensor) -> tf.Tensor:
        """`r + discount * (min Q'(s', a') - temperature * log pi(a' | s'))`, with `a' ~ pi`."""
        parameters = self.network(batch.next_inputs).parameters
        action, log_prob = self.network.heads.sample_with_log_prob(parameters, noise)
        value = self.target_q(batch.next_inputs, action) - tf.exp(self.log_temperature) * log_prob
        return batch.reward + batch.discount * value

    def improve_policy(self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor) -> Tensors:
        metrics = self.policy_updater.minimize(lambda: self.policy_loss(batch, noise), progress)
        if self.settings.learn_temperature:
            components = sum(leaf.size for leaf in self.actor.spec.action.leaves)
            excess = metrics["diagnostics/entropy"] - self.target_entropy(progress) * components
            self.temperature_updater.minimize(lambda: (self.log_temperature * excess, {}), progress)
        return metrics

    def target_entropy(self, progress: tf.Tensor) -> tf.Tensor:
        """For each component. It begins high, since a policy that narrows early keeps to the first
        safe behaviour that it finds, such as hovering where it should land."""
        first, last = self.settings.initial_target_entropy, self.settings.target_entropy
        return last + max(first - last, 0.0) * (1 - progress)

    def policy_loss(self, batch: Transitions, noise: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """`E[temperature * log pi(a | s) - min Q(s, a)]`, with `a ~ pi`."""
        parameters = self.network(batch.inputs, training=True).parameters
        action, log_prob = self.network.heads.sample_with_log_prob(parameters, noise)
        temperature, q = (
            tf.exp(self.log_temperature),
            tf.minimum(*self.q_values(batch.inputs, action)),
        )
        loss = weighted_mean(temperature * log_prob - q, batch.weight)
        return loss, {
            "losses/action_loss": loss,
            "diagnostics/entropy": -weighted_mean(log_prob, batch.weight),
            "diagnostics/temperature": temperature,
        }
