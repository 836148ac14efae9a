"""How an on-policy agent acts while it learns, and what it keeps of each step."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.rollout import Percept, Rollout, Steps, Tensors, TimeStep


class Explorer:
    """A `Player` that samples its actions."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.noise_size = actor.network.heads.size

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> tuple[Any, Tensors, Any]:
        decision = self.actor.decide(state, percept, noise)
        notes = (decision.inputs, decision.sample, decision.parameters, decision.value)
        return decision.state, decision.action, notes

    def review(self, state: Tensors, step: TimeStep) -> tuple[tf.Tensor, tf.Tensor]:
        """Return whether the return stops here, and the value it stops with; both `[N]`."""
        done = (step.terminated | step.truncated) & self.actor.in_last_episode(state)
        is_cut_short = done & ~step.terminated

        def bootstrap() -> tf.Tensor:  # as if the episode went on, with the memory it had
            percept = Percept(step.final_observation, step.reward, tf.zeros_like(done))
            return tf.where(is_cut_short, self._value(state, percept), 0.0)

        return done, tf.cond(tf.reduce_any(is_cut_short), bootstrap, lambda: tf.zeros(done.shape))

    def rollout(self, first: Tensors, steps: Steps, last: Tensors, percept: Percept) -> Rollout:
        """Assemble `steps`, given the player's state before and after, and what it sees next."""
        inputs, action, parameters, value = steps.notes
        done, final_value = steps.review
        return Rollout(
            inputs=inputs,
            carry=self.actor.carry(first),
            action=action,
            log_prob=self.actor.network.heads.log_prob(parameters, action),
            value=value,
            reward=steps.reward,
            done=done,
            final_value=final_value,
            last_value=self._value(last, percept),
            info=steps.info,
        )

    def _value(self, state: Tensors, percept: Percept) -> tf.Tensor:
        return self.actor.decide(state, percept, None).value
