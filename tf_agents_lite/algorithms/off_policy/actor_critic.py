"""The part of the update that SAC and TD3 share."""

import abc

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.agent import TD_ERRORS, OffPolicyAgent
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.data import Tensors, Transitions
from tf_agents_lite.networks.twin_critic import TwinCriticNetwork
from tf_agents_lite.ops.losses import weighted_mean


class TwinCriticAgent(OffPolicyAgent):
    """Regresses both critics on one target. Every `policy_delay` steps, it also improves the
    policy and moves the target networks."""

    settings: TwinCriticAlgorithm
    network: TwinCriticNetwork
    policy_metrics: tuple[str, ...] = ("losses/action_loss",)  # logged from `improve_policy`

    def build(self) -> None:
        network, rate = self.network, self.settings.critic_learning_rate
        self.critic_updater = self.new_updater(network.critic, learning_rate=rate)
        self.policy_updater = self.new_updater(*network.policy_layers())
        self.target_critic = self.new_target(network.critic)
        # Logged again at the steps between two of the policy's.
        self.last_policy_metrics = {name: tf.Variable(0.0) for name in self.policy_metrics}
        critic = set(map(id, network.critic_weights()))
        self.collect_policy.weights = [
            x for x in self.actor.weights.values() if id(x) not in critic
        ]

    @abc.abstractmethod
    def td_target(self, batch: Transitions, noise: tf.Tensor) -> tf.Tensor:
        """Return what both critics should predict `[B]`, given uniform `noise` for an action."""

    @abc.abstractmethod
    def improve_policy(self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor) -> Tensors:
        """Take the policy's gradient step, and return scalars to log."""

    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        noise = self.random.uniform(step, [2, self.settings.batch_size, self.actor.noise_size])
        target = self.td_target(batch, noise[0])
        # A batch's own statistics would shift its values by more than an action does.
        with self.network.on_moving_statistics():
            metrics = self.critic_updater.minimize(
                lambda: self.critic_loss(batch, target), progress
            )

        def delayed() -> None:
            self.target_critic.update(self.settings.tau)
            with self.network.on_moving_statistics():
                logged = self.improve_policy(batch, noise[1], progress)
            for name, variable in self.last_policy_metrics.items():
                variable.assign(logged[name])

        tf.cond(step % self.settings.policy_delay == 0, delayed, lambda: None)
        return metrics | {name: x.read_value() for name, x in self.last_policy_metrics.items()}

    def critic_loss(self, batch: Transitions, target: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        prepared = self.network.prepare(batch.inputs)
        first, second = self.network.critic(prepared, batch.action, training=True)
        squared = tf.square(first - target) + tf.square(second - target)
        loss = weighted_mean(batch.importance * squared / 2, batch.weight)
        return loss, {
            TD_ERRORS: (tf.abs(first - target) + tf.abs(second - target)) / 2,
            "losses/value_loss": loss,
            "diagnostics/q_value": self.network.in_reward_units(weighted_mean(first, batch.weight)),
        }

    def q_values(self, inputs: Tensors, action: Tensors) -> list[tf.Tensor]:
        """Return both critics' values, each `[B]`."""
        return self.network.critic(self.network.prepare(inputs), action)

    def target_q(self, inputs: Tensors, action: Tensors) -> tf.Tensor:
        """Return the lower of the target critics' values, `[B]`."""
        return tf.minimum(*self.target_critic(self.network.prepare(inputs), action))
