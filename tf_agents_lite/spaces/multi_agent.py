"""The spec of several agents, whose spaces are a Tuple or Dict with a part for each."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.spaces.env_spec import EnvSpec
from tf_agents_lite.spaces.leaf import Path

_Part = TypeVar("_Part")


class MultiAgentSpec(EnvSpec):
    """The spec of the whole team; `members` holds each agent's own."""

    observation_space: spaces.Dict | spaces.Tuple
    action_space: spaces.Dict | spaces.Tuple

    def __post_init__(self) -> None:
        has_info_mask, graph_size = self.masked, self.graph_size
        super().__post_init__()
        self.members: list[EnvSpec] = []
        for agent in self.agents:
            masked = has_info_mask and any(leaf.path[0] == agent for leaf in self.choices)
            own_spaces = self.observation_space[agent], self.action_space[agent]
            self.members.append(EnvSpec(*own_spaces, masked, self.time_limit, graph_size))
        outlines = [
            (x.observation.outline(), x.observed, x.action.outline(True)) for x in self.members
        ]
        self.kinds = [outlines.index(x) for x in outlines]  # the first agent with the same spaces
        self.has_homogeneous_agents = len(set(self.kinds)) < len(self.kinds)

    @cached_property
    def like_agents(self) -> list[list[int]]:
        """The agents' numbers, in groups that have the same spaces."""
        return [
            [k for k, x in enumerate(self.kinds) if x == kind] for kind in sorted({*self.kinds})
        ]

    @cached_property
    def return_keys(self) -> tuple[str, ...]:
        """The key of each agent's reward in info, which also names its column in the logs."""
        return return_keys_of(self.agents)

    @cached_property
    def status_keys(self) -> tuple[str, ...]:
        """The key of each agent's `Status` in info."""
        return tuple(f"status_{number}" for number in range(len(self.agents)))

    def names(self, number: int, side: str) -> dict[str, str]:
        """Map one agent's own leaf names to the team's; `side` is "observation" or "action"."""
        ours = [x.name for x in getattr(self, side).leaves if x.path[0] == self.agents[number]]
        own = [x.name for x in getattr(self.members[number], side).leaves]
        return dict(zip(own, ours, strict=True))

    def mask_columns(self, number: int) -> slice:
        start = sum(member.mask_size for member in self.members[:number])
        return slice(start, start + self.members[number].mask_size)

    def completed(self, observation: object) -> object:
        """Agents that are not in play get an observation of zeros, as in training."""
        if not isinstance(observation, Mapping):
            return observation
        self._check_names(observation)
        return self._blank | dict(observation)

    def mask_within(self, observation: Any) -> object:
        members = dict(zip(self.agents, self.members, strict=True))
        given = observation if isinstance(observation, Mapping) else self.agents
        masks = {agent: members[agent].mask_within(observation[agent]) for agent in given}
        return {k: v for k, v in masks.items() if v is not None} or None

    def flat_mask(self, mask: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Join one mask for each agent. None, or a missing one, allows everything."""
        if not isinstance(mask, Mapping) and isinstance(self.action_space, spaces.Dict):
            raise ValueError("it must be a dict, with a mask for each agent that acts")
        self._check_names(mask if isinstance(mask, Mapping) else {})
        masks = [mask.get(k) if isinstance(mask, Mapping) else mask[k] for k in self.agents]
        flat = np.ones((*batch, self.mask_size), bool)
        for number, (member, own) in enumerate(zip(self.members, masks, strict=True)):
            try:
                if own is not None:
                    flat[..., self.mask_columns(number)] = member.flat_mask(own, batch)
            except ValueError as error:
                raise ValueError(f"for the agent {self.agents[number]!r}, {error}") from None
        return flat

    def _check_names(self, by_agent: Mapping) -> None:
        if unknown := [key for key in by_agent if key not in self.agents]:
            known = f"only {listed(self.agents)}; give a dict that is keyed by agent"
            raise InputError(f"there is no agent {unknown[0]!r}, {known}")

    @cached_property
    def _blank(self) -> dict[str | int, object]:
        return {agent: _blank_of(self.observation_space[agent]) for agent in self.agents}

    def _agent_keys(self) -> Path:
        if isinstance(self.action_space, spaces.Tuple):
            return tuple(range(len(self.action_space)))
        return tuple(sorted(self.action_space, key=str))


def return_keys_of(agents: Sequence[object]) -> tuple[str, ...]:
    """`return_NAME` without ASCII's punctuation, or numbers if those would not be distinct."""
    names = [re.sub(r"(?![\w.-])[\0-\x7f]", "_", str(agent)) for agent in agents]
    is_distinct = len({*names, "ci95"}) > len(names)
    return tuple(f"return_{name}" for name in (names if is_distinct else range(len(names))))


def by_agent(variables: Mapping[int, Mapping[str, _Part]]) -> dict[str, _Part]:
    """Join the agents' variables: agent 1's `network/policy` becomes `network/agent1/policy`."""
    named = {}
    for number, own in variables.items():
        for name, variable in own.items():
            root, *rest = name.split("/")
            named["/".join([root, f"agent{number}", *rest])] = variable
    return named


def _blank_of(space: spaces.Space) -> object:
    """The value of a nested space that is nearest to zero."""
    if isinstance(space, spaces.Dict):
        return {key: _blank_of(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_blank_of, space))
    if isinstance(space, spaces.Graph):
        return spaces.GraphInstance((), None, None)
    if isinstance(space, spaces.Box):
        return np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
    return getattr(space, "start", np.zeros(space.shape or (), np.int8))
