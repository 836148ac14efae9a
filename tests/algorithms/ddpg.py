import dataclasses

import keras
import tensorflow as tf

import tf_agents_lite as tal


class DDPGAgent(tal.OffPolicyAgent):
    def build(self):
        hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
        self.critic = keras.Sequential([*hidden, keras.layers.Dense(1)])
        inputs = self.network.example_inputs()
        self.q(self.critic, inputs, self.act(self.network, inputs))  # creates its weights
        self.actor_updater = self.new_updater(self.network)
        self.critic_updater = self.new_updater(self.critic, learning_rate=self.settings.critic_rate)
        self.target_actor = self.new_target(self.network)
        self.target_critic = self.new_target(self.critic)

    def act(self, network, inputs):
        return network(inputs).parameters["action"]  # the Gaussian's mean

    def q(self, critic, inputs, action):
        observation = self.network.preprocessor(inputs)["observation"]
        return critic(tf.concat([observation, tf.clip_by_value(action, -1, 1)], 1))[:, 0]

    def update(self, batch, progress, step):
        next_action = self.act(self.target_actor, batch.next_inputs)
        next_q = self.q(self.target_critic, batch.next_inputs, next_action)
        target = batch.reward + batch.discount * next_q

        def critic_loss():
            errors = self.q(self.critic, batch.inputs, batch.action["action"]) - target
            loss = tf.reduce_mean(batch.weight * batch.importance * errors**2)
            return loss, {"losses/value_loss": loss, "td_errors": errors}

        def actor_loss():
            action = self.act(self.network, batch.inputs)
            loss = -tf.reduce_mean(self.q(self.critic, batch.inputs, action))
            beyond_bounds = tf.reduce_mean(tf.nn.relu(tf.abs(action) - 1))
            return loss + beyond_bounds, {"losses/action_loss": loss}

        metrics = self.critic_updater.minimize(critic_loss, progress)
        metrics |= self.actor_updater.minimize(actor_loss, progress)
        self.target_actor.update(tau=0.01)
        self.target_critic.update(tau=0.01)
        return metrics


@dataclasses.dataclass(frozen=True)
class DDPG(tal.OffPolicyAlgorithm):
    """Deep deterministic policy gradient"""

    support = tal.Support(actions="box", memory=False, agents="one")
    agent_class = DDPGAgent

    critic_rate: float = tal.setting(3e-3, "The critic's learning rate.", low=0)
