"""The actors of several agents, as one."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.actor import Actor, Decision
from tf_agents_lite.ops.team import Team
from tf_agents_lite.rollout import Percept, Tensors
from tf_agents_lite.seeds import derive_seed
from tf_agents_lite.spaces import MASK, Interface, Roster

_COMMON = ("step", "episode")  # of the state: all agents count them alike


class Crew(Actor):
    """Each agent decides on its own observation alone. Values are `[N, agents]`."""

    interface: Roster

    def _create(self, seed: int) -> None:
        roster = self.interface
        # For each agent, the one whose actor it uses.
        self.owners = (
            roster.kinds if self.settings.share_parameters else list(range(len(roster.agents)))
        )
        self.actors = {
            number: Actor(
                roster.members[number],
                self.settings,
                self.readout,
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

    def decide(
        self,
        state: Tensors,
        percept: Percept,
        noise: tf.Tensor | None,
        sample: Tensors | None = None,
    ) -> Decision:
        each = [
            x.decide(*own)
            for x, own in zip(self.members, self.shares(state, percept, noise), strict=True)
        ]
        state = self.joined_state(x.state for x in each)
        action, sample, parameters = (
            self.joined_actions(getattr(x, part) for x in each)
            for part in ("action", "sample", "parameters")
        )
        return Decision(
            state, action, sample, parameters, tf.stack([x.value for x in each], 1), {}, None
        )

    def probabilities(self, decision: Decision) -> Tensors:
        def of(number: int) -> Tensors:
            names = self.interface.names(number, "action").items()
            own = {name: decision.parameters[ours] for name, ours in names}
            return self.members[number].network.heads.probabilities(own)

        return self.joined_actions(map(of, range(len(self.members))))

    def value(self, decision: Decision) -> tf.Tensor:
        return decision.value * tf.stack([member.value_scale.value for member in self.members])

    def carry(self, state: Tensors) -> Tensors:
        return self.joined_state(
            x.carry(self.own_state(i, state)) for i, x in enumerate(self.members)
        )

    def learn_backgrounds(self, state: Tensors, percept: Percept, team: Team) -> None:
        for member, own in zip(self.members, self.shares(state, percept, None), strict=True):
            member.learn_backgrounds(own[0], own[1], team)

    def shares(
        self, state: Tensors, percept: Percept, noise: tf.Tensor | None
    ) -> Sequence[tuple[Tensors, Percept, Any]]:
        """Each agent's own state, percept and noise."""
        sizes = [member.noise_size for member in self.members]
        parts = [None] * len(sizes) if noise is None else tf.split(noise, sizes, 1)
        return [
            (self.own_state(i, state), self.own_percept(i, percept), x) for i, x in enumerate(parts)
        ]

    def own_state(self, number: int, state: Tensors) -> Tensors:
        prefix = f"agent{number}_"
        return {
            k.removeprefix(prefix): v
            for k, v in state.items()
            if k.startswith(prefix) or k in _COMMON
        }

    def own_percept(self, number: int, percept: Percept) -> Percept:
        roster, seen = self.interface, percept.observation
        own = {name: seen[ours] for name, ours in roster.names(number, "observation").items()}
        if MASK in seen and roster.members[number].choices:
            own[MASK] = seen[MASK][:, roster.mask_columns(number)]
        return percept._replace(observation=own)

    def joined_state(self, states: Iterable[Tensors]) -> Tensors:
        return {
            name if name in _COMMON else f"agent{number}_{name}": part
            for number, state in enumerate(states)
            for name, part in state.items()
        }

    def joined_actions(self, actions: Iterable[Tensors]) -> Tensors:
        return {
            self.interface.names(number, "action")[name]: part
            for number, action in enumerate(actions)
            for name, part in action.items()
        }


def actor_class(interface: Interface) -> type[Actor]:
    return Crew if interface.agents else Actor


def by_agent(variables: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """Join the agents' variables: agent 1's `network/policy` becomes `network/agent1/policy`."""
    named = {}
    for number, own in variables.items():
        for name, variable in own.items():
            root, *rest = name.split("/")
            named["/".join([root, f"agent{number}", *rest])] = variable
    return named
