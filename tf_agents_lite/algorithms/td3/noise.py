"""Exploration noise that is correlated in time."""

import math

import tensorflow as tf

from tf_agents_lite.data import PolicyInput, PolicyStep, Tensors
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy, Record

_NOISE = "noise_"  # in the state, before the name of each leaf of the action


class CorrelatedNoisePolicy(ActorPolicy):
    """Adds `e_t = c * e_(t-1) + sqrt(1 - c^2) * z_t` to the action, times the head's spread.

    `z_t` is standard normal, and so is `e_t`, which is drawn afresh when an episode begins.
    """

    actor: SingleAgentActor

    def __init__(self, actor: SingleAgentActor, correlation: float, record: Record) -> None:
        super().__init__(actor, record=record)
        self._correlation = correlation

    def initial_state(self, size: int) -> Tensors:
        leaves = self.actor.spec.action.leaves
        noise = {_NOISE + leaf.name: tf.zeros([size, leaf.size]) for leaf in leaves}
        return super().initial_state(size) | noise

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        own = {name: part for name, part in state.items() if not name.startswith(_NOISE)}
        step, heads = self.actor.step(own, policy_input), self.actor.network.heads
        sample, carried, c = {}, {}, self._correlation
        for name, fresh in heads.standard_normal(noise).items():
            moved = c * state[_NOISE + name] + math.sqrt(1 - c**2) * fresh
            carried[_NOISE + name] = tf.where(policy_input.episode_start[:, None], fresh, moved)
            sample[name] = heads.leaves[name].perturbed(step.sample[name], carried[_NOISE + name])
        state = step.state | carried
        return step._replace(state=state, action=heads.to_env(sample), sample=sample)
