"""Diversity is all you need (Eysenbach et al. 2018): the reward is `log q(z | s) - log p(z)`, where
the skill z is drawn uniformly for each episode, and q learns to tell it from the observation."""

import math

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.data import Batch, Moves, Rollout, Tensors
from tf_agents_lite.intrinsic.base import Embedding, IntrinsicReward
from tf_agents_lite.networks.actor_critic import Outputs
from tf_agents_lite.networks.inputs import SKILL
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import select
from tf_agents_lite.policies.actor import Actor


class DIAYN(IntrinsicReward):
    def __init__(self, actor: Actor, settings: A2CSettings, strategy: Strategy) -> None:
        super().__init__(actor.spec, settings, strategy, settings.gamma, actor.value_scale.assign)
        prepared = self.preprocessor.apply(actor.example_inputs())
        self.discriminator = Embedding(actor.spec, settings, prepared, settings.num_skills, depth=2)

    def log_chances(self, inputs: Tensors) -> tf.Tensor:
        """`log q(z | s)`, `[T, B, skills]`."""
        length = next(iter(inputs.values())).shape[0]
        return tf.nn.log_softmax(self.discriminator.apply(self.preprocessor.apply(inputs), length))

    def rewrite(self, rollout: Rollout, moves: Moves, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        # After a reset, what comes next is no longer this skill's doing.
        sides = (self.as_next(rollout.inputs), self.as_next(moves.next_inputs))
        reached = select(moves.is_reset, *sides)
        rollout, skill = rollout._replace(extras=rollout.extras | reached), rollout.inputs[SKILL]
        log_chances = self.log_chances(self.next_of(rollout))
        reward = tf.reduce_sum(log_chances * skill, -1) + math.log(self._settings.num_skills)
        is_right = tf.argmax(log_chances, -1) == tf.argmax(skill, -1)
        metrics = {
            "intrinsic/reward": tf.reduce_mean(reward),
            "intrinsic/accuracy": tf.reduce_mean(tf.cast(is_right, tf.float32)),
        }
        reward = self._settings.intrinsic_coef * self.normalized(reward, rollout.done)
        return rollout._replace(reward=reward), metrics

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[tf.Tensor, Tensors]:
        own = tf.reduce_sum(self.log_chances(self.next_of(batch)) * batch.inputs[SKILL], -1)
        loss = -losses.weighted_mean(own, batch.weight)
        return loss, {"intrinsic/discriminator_loss": loss}
