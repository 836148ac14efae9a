"""DIAYN on SAC, as in its paper. A replayed step is paid by the discriminator as it is now."""

import math
from typing import ClassVar

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.agent import OffPolicyAgent, record_step
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.data import (
    Nest,
    PolicyInput,
    PolicyStep,
    Tensors,
    Trajectory,
    Transitions,
    Variables,
)
from tf_agents_lite.intrinsic.diayn import DIAYN, balanced
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.policies.skills import SkillActor, SkillSampler


class Skills:
    """Has an agent draw a skill for each episode, and rewards its batches for them."""

    CHOICE: ClassVar = {SKILL: tf.TensorSpec([1], tf.int32)}  # stored with the action

    def __init__(self, agent: OffPolicyAgent, settings: SAC) -> None:
        assert isinstance(agent.actor, SkillActor)
        self._settings = settings
        agent.collect_policy = SkillSampler(agent.actor, _record_step)
        self._diayn = DIAYN(agent.network, settings, agent.strategy)  # type: ignore[arg-type]
        self._updater = agent.new_updater(self._diayn.discriminator)

    def variables(self) -> Variables:
        return named_weights({"rewards/diayn": self._diayn, "discriminator_updater": self._updater})

    def observe(self, trajectory: Trajectory) -> None:
        self._diayn.observe(trajectory.policy_info["inputs"])

    def rewarded(self, batch: Transitions, progress: tf.Tensor) -> tuple[Transitions, Tensors]:
        """Train the discriminator. Return the batch with its skills and rewards, and metrics."""
        settings = self._settings
        skill = {SKILL: tf.one_hot(batch.action.pop(SKILL)[:, 0], settings.num_skills)}
        batch = batch._replace(inputs=batch.inputs | skill, next_inputs=batch.next_inputs | skill)
        reached = {name: part[None] for name, part in batch.next_inputs.items()}

        def loss() -> tuple[tf.Tensor, Tensors]:
            reward, is_right = (x[0] for x in self._diayn.rewards(reached, reached[SKILL]))
            weight = balanced(batch.weight, batch.inputs[SKILL])
            mean, accuracy = weighted_mean(reward, weight), weighted_mean(is_right, weight)
            metrics = {"intrinsic/reward": mean, "intrinsic/accuracy": accuracy}
            return -mean, metrics | {"rewards": reward}

        metrics = self._updater.minimize(loss, progress)
        # A termination may be a fall or a goal. Even skills have the paper's reward, and so avoid
        # one. Odd skills are paid `log q` alone, which is never positive, and so seek one.
        is_odd = tf.reduce_sum(skill[SKILL][:, 1::2], 1)
        reward = metrics.pop("rewards") - is_odd * math.log(settings.num_skills)
        return batch._replace(reward=reward), metrics


def _record_step(actor: SkillActor, policy_input: PolicyInput, step: PolicyStep) -> Nest:
    sample = step.sample | {SKILL: step.state[SKILL][:, None]}
    return record_step(actor, policy_input, step._replace(sample=sample))
