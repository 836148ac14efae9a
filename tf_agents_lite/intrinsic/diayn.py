"""Diversity is all you need (Eysenbach et al. 2018): the reward is `log q(z | s) - log p(z)`, where
the skill z is drawn uniformly for each episode, and q learns to tell it from the observation."""

import math

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, PolicyInput, PolicyStep, Rollout, Tensors
from tf_agents_lite.intrinsic.base import IntrinsicReward
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import select
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy, Record


class DIAYN(IntrinsicReward):
    def __init__(self, network: Network, settings: IntrinsicSettings, strategy: Strategy) -> None:
        super().__init__(network, settings, strategy, settings.gamma)
        self.discriminator = self.new_embedding(settings.num_skills, depth=2)

    def skill_log_probs(self, inputs: Tensors) -> tf.Tensor:
        """`log q(z | s)`, `[T, B, skills]`."""
        return tf.nn.log_softmax(self.embed(self.discriminator, inputs))

    def transform(self, rollout: Rollout, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        # After a reset, what comes next is no longer this skill's doing.
        sides = (self.as_next(rollout.inputs), self.as_next(rollout.next_inputs))
        reached = select(rollout.episode_done, *sides)
        rollout, skill = rollout._replace(extras=rollout.extras | reached), rollout.inputs[SKILL]
        skill_log_probs = self.skill_log_probs(self.next_of(rollout))
        reward = tf.reduce_sum(skill_log_probs * skill, -1) + math.log(self._settings.num_skills)
        is_right = tf.argmax(skill_log_probs, -1) == tf.argmax(skill, -1)
        metrics = {
            "intrinsic/reward": tf.reduce_mean(reward),
            "intrinsic/accuracy": tf.reduce_mean(tf.cast(is_right, tf.float32)),
        }
        reward, scale = self.scaler(reward, rollout.done)
        self._network().value_scale.assign(scale)
        return rollout._replace(reward=self._settings.intrinsic_coef * reward), metrics

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        own = tf.reduce_sum(self.skill_log_probs(self.next_of(batch)) * batch.inputs[SKILL], -1)
        loss = -losses.weighted_mean(own, batch.weight)
        return loss, {"intrinsic/discriminator_loss": loss}


class SkillSampler(ActorPolicy):
    """The collect policy that draws a skill at the start of each trial."""

    actor: SingleAgentActor

    def __init__(self, actor: SingleAgentActor, record: Record) -> None:
        super().__init__(actor, record=record)
        self.noise_size += 1

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        drawn = tf.cast(noise[:, -1] * self.actor.head_spec.skills, tf.int32)
        skill = tf.where(self.actor.starts_trial(state, policy_input), drawn, state[SKILL])
        return super().step(state | {SKILL: skill}, policy_input, noise[:, :-1])
