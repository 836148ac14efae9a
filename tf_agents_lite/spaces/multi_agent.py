"""The interface of several agents: its spaces are a Tuple or Dict with a part for each."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.spaces.env_spec import EnvSpec
from tf_agents_lite.spaces.graphs import GraphSize
from tf_agents_lite.spaces.leaf import MASK, Path


class MultiAgentSpec(EnvSpec):
    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        masked: bool = False,
        time_limit: int | None = None,
        graph_size: GraphSize | None = None,
    ) -> None:
        is_tuple = isinstance(action_space, spaces.Tuple)
        self.agents = tuple(
            range(len(action_space)) if is_tuple else sorted(action_space.spaces, key=str)
        )
        super().__init__(observation_space, action_space, masked, time_limit, graph_size)
        self.members: list[EnvSpec] = []
        for agent in self.agents:
            has_choices = any(leaf.path[0] == agent for leaf in self.choices)
            own = (observation_space[agent], action_space[agent], masked and has_choices)
            self.members.append(EnvSpec(*own, time_limit, graph_size))
        outlines = [
            (x.observation.outline(), x.observed, x.action.outline(True)) for x in self.members
        ]
        self.kinds = [outlines.index(x) for x in outlines]  # the first agent with the same spaces
        self.has_homogeneous_agents = len(set(self.kinds)) < len(self.kinds)

    @cached_property
    def return_keys(self) -> tuple[str, ...]:
        """Of each agent's reward in info, and so of its column in the logs."""
        names = [re.sub(r"[^\w.-]", "_", str(agent), flags=re.ASCII) for agent in self.agents]
        is_distinct = len({*names, "ci95"}) > len(names)
        return tuple(f"return_{name}" for name in (names if is_distinct else range(len(names))))

    @cached_property
    def status_keys(self) -> tuple[str, ...]:
        """Of each agent's `Status` in info."""
        return tuple(f"status_{number}" for number in range(len(self.agents)))

    def names(self, number: int, side: str) -> dict[str, str]:
        """For one agent's "observation" or "action": its own name of each leaf, and ours."""
        ours = [x.name for x in getattr(self, side).leaves if x.path[0] == self.agents[number]]
        own = [x.name for x in getattr(self.members[number], side).leaves]
        return dict(zip(own, ours, strict=True))

    def mask_columns(self, number: int) -> slice:
        start = sum(member.mask_size for member in self.members[:number])
        return slice(start, start + self.members[number].mask_size)

    def completed(self, observation: Any) -> Any:
        """Agents that are not in play are shown a blank, as in training."""
        if not isinstance(observation, Mapping):
            return observation
        self._check_names(observation)
        return self._blank | dict(observation)

    def mask_within(self, observation: Any) -> Any:
        members = zip(self.agents, self.members, strict=True)
        masks = {agent: member.mask_within(observation[agent]) for agent, member in members}
        return {k: v for k, v in masks.items() if v is not None} or None

    def flat_mask(self, mask: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Of one mask for each agent, where None or a missing one allows everything."""
        self._check_names(mask if isinstance(mask, Mapping) else {})
        masks = [mask.get(k) if isinstance(mask, Mapping) else mask[k] for k in self.agents]
        flat = np.ones((*batch, self.mask_size), bool)
        for number, own in enumerate(masks):
            try:
                if own is not None:
                    flat[..., self.mask_columns(number)] = self.members[number].flat_mask(
                        own, batch
                    )
            except ValueError as error:
                raise ValueError(f"for the agent {self.agents[number]!r}, {error}") from None
        return flat

    def _check_names(self, by_agent: Mapping[Any, Any]) -> None:
        if unknown := [key for key in by_agent if key not in self.agents]:
            raise InputError(f"there is no agent {unknown[0]!r}, only {listed(self.agents)}")

    @cached_property
    def _blank(self) -> dict[Any, Any]:
        members = zip(self.agents, self.members, strict=True)
        return {agent: _blank_of(member.observation.space) for agent, member in members}

    def _mask_paths(self) -> list[Path]:
        return [(agent, MASK) for agent in self.agents]


def _blank_of(space: Any) -> Any:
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
