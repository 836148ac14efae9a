"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from typing import ClassVar

import tensorflow as tf

from tf_agents_lite.algorithms.agent import Agent
from tf_agents_lite.config.algorithms import A2CSettings, Settings
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.ops import losses


class A2C(Agent):
    settings_class: ClassVar[type[Settings]] = A2CSettings

    def prepare(self, rollout: Rollout) -> Batch:
        return self.batch_of(rollout, self.advantages(rollout, self.settings.gae_lambda))

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.replay(batch)
        action_loss = losses.policy_gradient_loss(log_prob, batch.advantage, batch.weight)
        value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)
