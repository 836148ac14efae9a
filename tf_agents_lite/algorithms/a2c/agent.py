"""A2C's loss."""

import tensorflow as tf

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.ops import losses


class A2CAgent(Agent):
    """A2C's update. A subclass keeps its settings, defaults and presets."""

    settings_class = A2C

    def prepare(self, rollout: Rollout) -> Batch:
        return self.make_batch(rollout, self.advantages(rollout, self.settings.gae_lambda))

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.evaluate_actions(batch)
        action_loss = losses.policy_gradient_loss(log_prob, batch.advantage, batch.weight)
        value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)
