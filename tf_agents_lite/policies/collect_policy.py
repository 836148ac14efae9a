"""An actor in the form that the collector runs, in training and in evaluation."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.data import Nest, PolicyInput, PolicyStep, Tensors
from tf_agents_lite.policies.actor import Actor

Record = Callable[[Any, PolicyInput, PolicyStep], Nest]  # from the actor's step to `policy_info`


class ActorPolicy:
    """A `CollectPolicy` that follows an actor, and keeps what `record` makes of each step."""

    def __init__(self, actor: Actor, stochastic: bool = True, record: Record | None = None) -> None:
        self.actor = actor
        self.weights = list(actor.weights.values())
        self.noise_size = actor.noise_size if stochastic else 0
        self._record = record

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Nest]:
        step = self.step(state, policy_input, noise)
        policy_info = self._record(self.actor, policy_input, step) if self._record else {}
        return step.state, step.action, policy_info

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        return self.actor.step(state, policy_input, noise if self.noise_size else None)
