"""How an on-policy agent acts while it learns, and what it keeps of each step."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.actor import Actor, Decision
from tf_agents_lite.networks.inputs import SKILL
from tf_agents_lite.rollout import Percept, Tensors


class Explorer:
    """A `Player` that samples its actions."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.weights = list(actor.weights.values())
        self._draws_skills = SKILL in actor.initial_state(1)
        self.noise_size = actor.network.heads.noise_size + self._draws_skills
        # A separate critic without memory need not run at each step: once a rollout is cheaper.
        self.values_later = not (actor.settings.shared_network or actor.network.carry_shapes)

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> tuple[Any, Tensors, Any]:
        decision = self.decide(state, percept, noise)
        notes = {
            "inputs": decision.inputs,
            "action": decision.sample,
            "parameters": decision.parameters,
        }
        if not self.values_later:
            notes["value"] = decision.value
        if decision.side_value is not None:
            notes["side_value"] = decision.side_value
        if self.actor.settings.episodes_per_trial > 1:
            notes["ends_trial"] = self.actor.in_last_episode(decision.state)
        return decision.state, decision.action, notes

    def decide(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> Decision:
        if self._draws_skills:
            drawn = tf.cast(noise[:, -1] * self.actor.readout.skills, tf.int32)
            skill = tf.where(self.actor.starts_trial(state, percept), drawn, state[SKILL])
            state, noise = {**state, SKILL: skill}, noise[:, :-1]
        return self.actor.decide(state, percept, noise)

    def appraise(self, state: Tensors, percept: Percept) -> tf.Tensor:
        return self.actor.decide(state, percept, None).value
