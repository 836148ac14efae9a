"""An actor in the form that the collector runs, in training and in evaluation."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.data import CollectPolicy, Nest, PolicyInput, PolicyStep, Tensors
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.random_policy import RandomPolicy

Record = Callable[[Any, PolicyInput, PolicyStep], Nest]  # from the actor's step to `policy_info`


class ActorPolicy:
    """A `CollectPolicy` that follows an actor, and keeps what `record` makes of each step."""

    def __init__(self, actor: Actor, stochastic: bool = True, record: Record | None = None) -> None:
        self.actor = actor
        self.weights = list(actor.weights.values())
        self.noise_size = actor.noise_size if stochastic else 0
        self.record = record

    def initial_state(self, size: int) -> Tensors:
        return self.actor.initial_state(size)

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Nest]:
        step = self.step(state, policy_input, noise)
        policy_info = self.record(self.actor, policy_input, step) if self.record else {}
        return step.state, step.action, policy_info

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        return self.actor.step(state, policy_input, noise if self.noise_size else None)


def kind_of(policy: CollectPolicy) -> str | None:
    """Say all that decides the graph of a run's own policy or of random play, else None."""
    if type(policy) is ActorPolicy:
        code = policy.record and policy.record.__code__
        return f"{policy.noise_size} {code and (code.co_qualname, code.co_firstlineno)}"
    return "random" if type(policy) is RandomPolicy else None
