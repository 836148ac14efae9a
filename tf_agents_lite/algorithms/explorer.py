"""How an on-policy agent acts while it learns, and what it keeps of each step."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.networks.inputs import SKILL
from tf_agents_lite.policies.actor import Actor, PolicyStep


class Explorer:
    """A `CollectPolicy` that samples its actions."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.weights = list(actor.weights.values())
        self._draws_skills = SKILL in actor.initial_state(1)
        self.noise_size = actor.network.heads.noise_size + self._draws_skills
        # A separate critic without memory need not run at each step: once a rollout is cheaper.
        self.values_later = not (actor.settings.shared_network or actor.network.carry_shapes)

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Any, Tensors, Any]:
        policy_step = self.step(state, policy_input, noise)
        policy_info = {
            "inputs": policy_step.inputs,
            "action": policy_step.sample,
            "parameters": policy_step.parameters,
        }
        if not self.values_later:
            policy_info["value"] = policy_step.value
        if policy_step.intrinsic_value is not None:
            policy_info["side_value"] = policy_step.intrinsic_value
        if self.actor.settings.episodes_per_trial > 1:
            policy_info["ends_trial"] = self.actor.in_last_episode(policy_step.state)
        return policy_step.state, policy_step.action, policy_info

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        if self._draws_skills:
            drawn = tf.cast(noise[:, -1] * self.actor.head_spec.skills, tf.int32)
            skill = tf.where(self.actor.starts_trial(state, policy_input), drawn, state[SKILL])
            state, noise = {**state, SKILL: skill}, noise[:, :-1]
        return self.actor.step(state, policy_input, noise)

    def appraise(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        return self.actor.step(state, policy_input, None).value
