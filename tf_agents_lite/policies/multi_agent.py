"""The actors of several agents, as one."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import keras
import optree
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import PolicyInput, PolicyStep, Tensors
from tf_agents_lite.networks.architecture import AGENT, Architecture, OneHot
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.ops import stacks
from tf_agents_lite.ops.shapes import flatten
from tf_agents_lite.policies.actor import Actor, SingleAgentActor
from tf_agents_lite.spaces import MASK, STATE, TURN, MultiAgentSpec
from tf_agents_lite.spaces.multi_agent import by_agent

_COMMON = ("step", "episode")  # of the state: all agents count them alike
_HAS_MOVED = "has_moved"  # in this episode, where agents take turns
_MOST_UNROLLED = 16  # networks; up to there LiteRT can run them, which is quicker than a loop


class MultiAgentActor(Actor):
    """Each agent acts on its own observation alone. Values are `[N, agents]`."""

    spec: MultiAgentSpec

    def __init__(self, architecture: Architecture, custom: CustomEncoders, seed: int = 0) -> None:
        super().__init__(architecture, custom)
        # For each agent, the number of the agent whose actor it uses.
        is_shared = self.settings.share_parameters
        self.owners = self.spec.kinds if is_shared else list(range(len(self.spec.agents)))
        self.actors: dict[int, SingleAgentActor] = {}
        for number in sorted(set(self.owners)):
            own = dataclasses.replace(architecture, spec=self.spec.members[number])
            if self.settings.agent_ids:
                own = own.conditioned(AGENT, OneHot(self.owners.count(number)))
            encoders = custom.within(f"agent{number}/")
            self.actors[number] = SingleAgentActor(own, encoders, derive_seed(seed, number))
        self.members = [self.actors[number] for number in self.owners]
        self.networks = [actor.network for actor in self.actors.values()]
        self.weights = by_agent({number: actor.weights for number, actor in self.actors.items()})
        self.noise_size = sum(member.noise_size for member in self.members)

    def initial_state(self, size: int) -> Tensors:
        states = [member.initial_state(size) for member in self.members]
        if self.spec.takes_turns and states[0]:
            states = [state | {_HAS_MOVED: tf.zeros([size], tf.bool)} for state in states]
        return _joined_state(states)

    def step(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor | None = None
    ) -> PolicyStep:
        cuts = list(itertools.accumulate(member.noise_size for member in self.members[:-1]))
        noises = [None] * len(self.members) if noise is None else ops.split(noise, cuts, 1)
        given = [
            (own_state(k, state), self.own_input(k, policy_input), x) for k, x in enumerate(noises)
        ]
        waits = self.spec.takes_turns and "step" in state  # which every actor with a state has
        if waits:
            given = [(own, _at_own_turn(own, seen), x) for own, seen, x in given]
        found: dict[int, PolicyStep] = {}
        for like in self.spec.like_agents:
            own = self._steps([self.members[k] for k in like], [given[k] for k in like])
            found.update(zip(like, own, strict=True))
        for number, (before, seen, _) in enumerate(given) if waits else ():
            moved = policy_input.observation[TURN][:, number]
            after = _after_turn(before, found[number].state, seen.episode_start, moved)
            found[number] = found[number]._replace(state=after)
        steps = tuple(found[number] for number in range(len(self.members)))
        state, value = _joined_state(x.state for x in steps), ops.stack([x.value for x in steps], 1)
        action = self._joined_actions(x.action for x in steps)
        return PolicyStep(state, action, {}, {}, value, {}, agents=steps)

    def probabilities(self, step: PolicyStep) -> Tensors:
        pairs = zip(self.members, step.agents, strict=True)
        return self._joined_actions(member.probabilities(own) for member, own in pairs)

    def value(self, step: PolicyStep) -> tf.Tensor:
        pairs = zip(self.members, step.agents, strict=True)
        return ops.stack([member.value(own) for member, own in pairs], 1)

    def carry(self, state: Tensors) -> Tensors:
        return _joined_state(x.carry(own_state(i, state)) for i, x in enumerate(self.members))

    def initialize_statistics(self, policy_input: PolicyInput, strategy: Strategy) -> None:
        for number, member in enumerate(self.members):
            member.initialize_statistics(self.own_input(number, policy_input), strategy)

    def own_input(self, number: int, policy_input: PolicyInput) -> PolicyInput:
        """Return one agent's part of `policy_input`."""
        spec, seen = self.spec, policy_input.observation
        own = {name: seen[ours] for name, ours in spec.names(number, "observation").items()}
        if MASK in seen and spec.members[number].choices:
            own[MASK] = seen[MASK][:, spec.mask_columns(number)]
        if STATE in seen:
            own[STATE] = seen[STATE]
        if self.settings.agent_ids:
            like = [k for k, owner in enumerate(self.owners) if owner == self.owners[number]]
            rows = ops.zeros_like(flatten(next(iter(own.values())))[:, 0], "int32")
            own[AGENT] = ops.one_hot(rows + like.index(number), len(like))
        return policy_input._replace(observation=own)

    def _steps(self, members: list[SingleAgentActor], given: list[Any]) -> list[PolicyStep]:
        """Step the actors of like agents, each with its own arguments.

        If they share a network, they are one batch. Among many that do not, the first stands in
        for all, and is compiled once. An export, whose batch has no fixed size, does neither.
        """
        first, size = members[0], optree.tree_leaves(given[0])[0].shape[0]
        may_stand_in = len(members) > 1 and size is not None and not tf.executing_eagerly()
        if may_stand_in and first is members[-1]:  # one network, so one batch
            step: Any = first.step(*optree.tree_map(lambda *parts: tf.concat(parts, 0), *given))
            shape = [len(given), size]
            return stacks.unstack(
                optree.tree_map(lambda x: tf.reshape(x, [*shape, *x.shape[1:]]), step)
            )
        if not may_stand_in or len(members) <= _MOST_UNROLLED:
            return [member.step(*own) for member, own in zip(members, given, strict=True)]
        weights = [list(member.weights.values()) for member in members]

        def step_with(row: Any) -> PolicyStep:
            with keras.StatelessScope(list(zip(weights[0], row[0], strict=True))):
                return first.step(*row[1])

        rows = (stacks.StackedVariables(weights).values, stacks.stack(given))
        return stacks.unstack(stacks.map_rows(step_with, rows, xla=not self.convolves))

    def _joined_actions(self, actions: Iterable[Tensors]) -> Tensors:
        return {
            self.spec.names(number, "action")[name]: part
            for number, action in enumerate(actions)
            for name, part in action.items()
        }


def own_state(number: int, state: Tensors) -> Tensors:
    """Return one agent's part of the state of them all."""
    prefix = f"agent{number}_"
    own = {name: part for name, part in state.items() if name.startswith(prefix) or name in _COMMON}
    return {name.removeprefix(prefix): part for name, part in own.items()}


def _at_own_turn(state: Tensors, policy_input: PolicyInput) -> PolicyInput:
    """Where agents take turns, an agent's episode starts with its own first move."""
    is_new = ops.logical_or(policy_input.episode_start, ops.equal(state["step"], 0))
    is_first = ops.logical_or(is_new, ops.logical_not(state[_HAS_MOVED]))
    return policy_input._replace(episode_start=is_first)


def _after_turn(before: Tensors, after: Tensors, is_first: tf.Tensor, moved: tf.Tensor) -> Tensors:
    """An agent's next state. Its memory stands still unless it `moved` `[N]`."""
    state = {name: after[name] for name in _COMMON}
    for name in sorted(before.keys() - {*_COMMON, _HAS_MOVED}):
        flags = ops.reshape(moved, [-1] + [1] * (len(before[name].shape) - 1))
        state[name] = ops.where(flags, after[name], before[name])
    return state | {_HAS_MOVED: ops.logical_or(moved, ops.logical_not(is_first))}


def _joined_state(states: Iterable[Tensors]) -> Tensors:
    return {
        name if name in _COMMON else f"agent{number}_{name}": part
        for number, state in enumerate(states)
        for name, part in state.items()
    }
