"""Diversity is all you need (Eysenbach et al. 2018): the reward is `log q(z | s) - log p(z)`, where
the skill z is drawn uniformly for each episode, and q learns to tell it from the observation."""

import math

import tensorflow as tf

from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.base import IntrinsicReward
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.networks.normalizers import RewardNormalizer
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import select
from tf_agents_lite.policies.skills import SkillSampler


class DIAYN(IntrinsicReward):
    policy_class = SkillSampler

    def create(self) -> None:
        super().create()
        settings = self._settings
        self.scaler = RewardNormalizer(
            settings.gamma, settings.num_processes, self._strategy, settings.preprocessing_version
        )
        self.discriminator = self.new_embedding(settings.num_skills, depth=2)

    def skill_log_probs(self, inputs: Tensors) -> tf.Tensor:
        """`log q(z | s)`, `[T, B, skills]`."""
        return tf.nn.log_softmax(self.embed(self.discriminator, inputs))

    def rewards(self, reached: Tensors, skill: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the reward for the observations `reached` under the one-hot `skill`, and 1 where
        the discriminator names that skill. Both are `[T, B]`."""
        log_probs = self.skill_log_probs(reached)
        reward = tf.reduce_sum(log_probs * skill, -1) + math.log(self._settings.num_skills)
        return reward, tf.cast(tf.argmax(log_probs, -1) == tf.argmax(skill, -1), tf.float32)

    def transform(self, rollout: Rollout, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        # After a reset, what comes next is no longer this skill's doing.
        sides = (self.as_next(rollout.inputs), self.as_next(rollout.next_inputs))
        reached = select(rollout.episode_done, *sides)
        rollout, skill = rollout._replace(extras=rollout.extras | reached), rollout.inputs[SKILL]
        reward, is_right = self.rewards(self.next_of(rollout), skill)
        metrics = {
            "intrinsic/reward": tf.reduce_mean(reward),
            "intrinsic/accuracy": tf.reduce_mean(is_right),
        }
        reward, scale = self.scaler(reward, rollout.done)
        self._network().value_scale.assign(scale)
        return rollout._replace(reward=self._settings.intrinsic_coef * reward), metrics

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        own = tf.reduce_sum(self.skill_log_probs(self.next_of(batch)) * batch.inputs[SKILL], -1)
        loss = -losses.weighted_mean(own, balanced(batch.weight, batch.inputs[SKILL]))
        return loss, {"intrinsic/discriminator_loss": loss}


def balanced(weight: tf.Tensor, skill: tf.Tensor) -> tf.Tensor:
    """Scale `weight` `[...]` so that each of the one-hot skills `[..., skills]` has a total of 1.

    The reward takes p(z) to be uniform, but a skill whose episodes end early has fewer steps. The
    discriminator would learn to give its states to the others.
    """
    totals = tf.reduce_sum(weight[..., None] * skill, list(range(weight.shape.rank)))
    return tf.math.divide_no_nan(weight, tf.reduce_sum(skill * totals, -1))
