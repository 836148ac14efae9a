"""The actors of several agents, as one."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.policies.actor import Actor, PolicyStep
from tf_agents_lite.spaces import MASK, EnvSpec, MultiAgentSpec

_COMMON = ("step", "episode")  # of the state: all agents count them alike


class MultiAgentActor(Actor):
    """Each agent decides on its own observation alone. Values are `[N, agents]`."""

    spec: MultiAgentSpec

    def _create(self, seed: int) -> None:
        spec = self.spec
        # For each agent, the one whose actor it uses.
        self.owners = (
            spec.kinds if self.settings.share_parameters else list(range(len(spec.agents)))
        )
        self.actors = {
            number: Actor(
                spec.members[number],
                self.settings,
                self.head_spec,
                derive_seed(seed, number),
                self.custom.within(f"agent{number}/"),
            )
            for number in sorted(set(self.owners))
        }
        self.members = [self.actors[number] for number in self.owners]
        self.weights = by_agent({number: actor.weights for number, actor in self.actors.items()})
        self.noise_size = sum(member.noise_size for member in self.members)

    def initial_state(self, size: int) -> Tensors:
        return self.joined_state(member.initial_state(size) for member in self.members)

    def step(
        self,
        state: Tensors,
        policy_input: PolicyInput,
        noise: tf.Tensor | None,
        sample: Tensors | None = None,
    ) -> PolicyStep:
        each = [
            x.step(*own)
            for x, own in zip(self.members, self.shares(state, policy_input, noise), strict=True)
        ]
        state = self.joined_state(x.state for x in each)
        action, sample, parameters = (
            self.joined_actions(getattr(x, part) for x in each)
            for part in ("action", "sample", "parameters")
        )
        return PolicyStep(
            state, action, sample, parameters, tf.stack([x.value for x in each], 1), {}, None
        )

    def probabilities(self, policy_step: PolicyStep) -> Tensors:
        def of(number: int) -> Tensors:
            names = self.spec.names(number, "action").items()
            own = {name: policy_step.parameters[ours] for name, ours in names}
            return self.members[number].network.heads.probabilities(own)

        return self.joined_actions(map(of, range(len(self.members))))

    def value(self, policy_step: PolicyStep) -> tf.Tensor:
        return policy_step.value * tf.stack([member.value_scale.value for member in self.members])

    def carry(self, state: Tensors) -> Tensors:
        return self.joined_state(
            x.carry(self.own_state(i, state)) for i, x in enumerate(self.members)
        )

    def learn_backgrounds(
        self, state: Tensors, policy_input: PolicyInput, strategy: Strategy
    ) -> None:
        for member, own in zip(self.members, self.shares(state, policy_input, None), strict=True):
            member.learn_backgrounds(own[0], own[1], strategy)

    def shares(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor | None
    ) -> Sequence[tuple[Tensors, PolicyInput, Any]]:
        """Each agent's own state, percept and noise."""
        sizes = [member.noise_size for member in self.members]
        parts = [None] * len(sizes) if noise is None else tf.split(noise, sizes, 1)
        return [
            (self.own_state(i, state), self.own_input(i, policy_input), x)
            for i, x in enumerate(parts)
        ]

    def own_state(self, number: int, state: Tensors) -> Tensors:
        prefix = f"agent{number}_"
        return {
            k.removeprefix(prefix): v
            for k, v in state.items()
            if k.startswith(prefix) or k in _COMMON
        }

    def own_input(self, number: int, policy_input: PolicyInput) -> PolicyInput:
        spec, seen = self.spec, policy_input.observation
        own = {name: seen[ours] for name, ours in spec.names(number, "observation").items()}
        if MASK in seen and spec.members[number].choices:
            own[MASK] = seen[MASK][:, spec.mask_columns(number)]
        return policy_input._replace(observation=own)

    def joined_state(self, states: Iterable[Tensors]) -> Tensors:
        return {
            name if name in _COMMON else f"agent{number}_{name}": part
            for number, state in enumerate(states)
            for name, part in state.items()
        }

    def joined_actions(self, actions: Iterable[Tensors]) -> Tensors:
        return {
            self.spec.names(number, "action")[name]: part
            for number, action in enumerate(actions)
            for name, part in action.items()
        }


def actor_class(spec: EnvSpec) -> type[Actor]:
    return MultiAgentActor if spec.agents else Actor


def by_agent(variables: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """Join the agents' variables: agent 1's `network/policy` becomes `network/agent1/policy`."""
    named = {}
    for number, own in variables.items():
        for name, variable in own.items():
            root, *rest = name.split("/")
            named["/".join([root, f"agent{number}", *rest])] = variable
    return named
