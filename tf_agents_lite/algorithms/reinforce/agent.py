"""REINFORCE's loss."""

import tensorflow as tf

from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.returns import discount_with_dones


class ReinforceAgent(Agent):
    def prepare(self, rollout: Rollout) -> Batch:
        # Without a baseline there is no critic, and all values are 0.
        gamma, ends = self.settings.gamma, tf.cast(rollout.done, tf.float32)
        returns = discount_with_dones(rollout.reward + gamma * rollout.final_value, ends, gamma)
        is_in_finished_episode = discount_with_dones(ends, ends, 1.0)
        return self.make_batch(rollout, returns - rollout.value, is_in_finished_episode)

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.evaluate_actions(batch)
        action_loss = losses.policy_gradient_loss(log_prob, batch.advantage, batch.weight)
        value_loss = tf.constant(0.0)
        if self.settings.baseline:
            value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)
