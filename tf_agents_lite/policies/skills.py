"""Acting with DIAYN's skills."""

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import PolicyInput, PolicyStep, Tensors
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy, Record


class SkillActor(SingleAgentActor):
    """Follows the skill that its state holds. At first, the copies take the skills in turn."""

    @property
    def skills(self) -> int:
        return self.architecture.input_size(SKILL)

    def _first_memory(self, size: int) -> Tensors:
        return super()._first_memory(size) | {SKILL: tf.range(size) % self.skills}

    def _network_inputs(self, state: Tensors, policy_input: PolicyInput) -> tuple[Tensors, Tensors]:
        state, inputs = super()._network_inputs(state, policy_input)
        return state, inputs | {SKILL: ops.one_hot(state[SKILL], self.skills)}


class SkillSampler(ActorPolicy):
    """The collect policy that draws a skill at the start of each trial."""

    actor: SkillActor

    def __init__(self, actor: SkillActor, record: Record) -> None:
        super().__init__(actor, record=record)
        self.noise_size += 1

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        drawn = tf.cast(noise[:, -1] * self.actor.skills, tf.int32)
        skill = tf.where(self.actor.starts_trial(state, policy_input), drawn, state[SKILL])
        return super().step(state | {SKILL: skill}, policy_input, noise[:, :-1])
