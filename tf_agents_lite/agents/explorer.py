"""How an on-policy agent acts while it learns, and what it keeps of each step."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.rollout import Percept, Rollout, Steps, Tensors


class Explorer:
    """A `Player` that samples its actions."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.weights = list(actor.weights.values())
        self.noise_size = actor.network.heads.size

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> tuple[Any, Tensors, Any]:
        decision = self.actor.decide(state, percept, noise)
        ends_trial = self.actor.in_last_episode(decision.state) & tf.ones_like(
            percept.episode_start
        )
        notes = (decision.inputs, decision.sample, decision.parameters, decision.value, ends_trial)
        return decision.state, decision.action, notes

    def appraise(self, state: Tensors, percept: Percept) -> tf.Tensor:
        return self.actor.decide(state, percept, None).value

    def rollout(self, first: Tensors, steps: Steps, last: Tensors, percept: Percept) -> Rollout:
        """Assemble `steps`, given the player's state before and after, and what it sees next."""
        inputs, action, parameters, value, ends_trial = steps.notes
        done = steps.episode_done & ends_trial
        return Rollout(
            inputs=inputs,
            carry=self.actor.carry(first),
            action=action,
            log_prob=self.actor.network.heads.log_prob(parameters, action),
            value=value,
            reward=steps.reward,
            done=done,
            final_value=tf.where(done & ~steps.terminated, steps.appraisal, 0.0),
            last_value=self.appraise(last, percept),
            info=steps.info,
        )
