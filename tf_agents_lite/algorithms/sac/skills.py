"""DIAYN on SAC, as in its paper. A replayed step is paid by the discriminator as it is now."""

import math

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.agent import record_step
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.sac.agent import SACAgent
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import (
    Nest,
    PolicyInput,
    PolicyStep,
    Tensors,
    Trajectory,
    Transitions,
    Variables,
)
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.intrinsic.diayn import DIAYN, balanced
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.policies.skills import SkillActor, SkillSampler


def sac_agent(
    actor: SkillActor, settings: SAC, strategy: Strategy, env_def: EnvDefinition
) -> SACAgent:
    kind = SACAgent if settings.learns_from_reward else SkillAgent
    return kind(actor, settings, strategy, env_def)


class SkillAgent(SACAgent):
    actor: SkillActor
    other_choices = {SKILL: tf.TensorSpec([1], tf.int32)}  # noqa: RUF012

    def build(self) -> None:
        self.collect_policy = SkillSampler(self.actor, _record_step)
        super().build()
        self._diayn = DIAYN(self.network, self.settings, self.strategy)  # type: ignore[arg-type]
        self.discriminator_updater = self.new_updater(self._diayn.discriminator)

    def variables(self) -> Variables:
        return super().variables() | named_weights(self._diayn, "rewards/diayn")

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        self._diayn.observe(trajectory.policy_info["inputs"])
        return super().learn(trajectory, update, total)

    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        skill = {SKILL: tf.one_hot(batch.action.pop(SKILL)[:, 0], self.settings.num_skills)}
        batch = batch._replace(inputs=batch.inputs | skill, next_inputs=batch.next_inputs | skill)
        reached = {name: part[None] for name, part in batch.next_inputs.items()}
        found: Tensors = {}

        def discriminator_loss() -> tuple[tf.Tensor, Tensors]:
            reward, is_right = (x[0] for x in self._diayn.rewards(reached, reached[SKILL]))
            weight, found["reward"] = balanced(batch.weight, batch.inputs[SKILL]), reward
            mean, accuracy = weighted_mean(reward, weight), weighted_mean(is_right, weight)
            return -mean, {"intrinsic/reward": mean, "intrinsic/accuracy": accuracy}

        metrics = self.discriminator_updater.minimize(discriminator_loss, progress)
        if self.settings.seek_termination:
            batch = batch._replace(reward=found["reward"] - math.log(self.settings.num_skills))
        else:  # a termination is bootstrapped too, or a skill that is paid would never finish
            discount = tf.fill(batch.discount.shape, float(self.settings.gamma))
            batch = batch._replace(reward=found["reward"], discount=discount)
        return metrics | super().update(batch, progress, step)


def _record_step(actor: SkillActor, policy_input: PolicyInput, step: PolicyStep) -> Nest:
    sample = step.sample | {SKILL: step.state[SKILL][:, None]}
    return record_step(actor, policy_input, step._replace(sample=sample))
