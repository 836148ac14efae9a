"""All that a policy knows about an environment."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces.graphs import GraphSize
from tf_agents_lite.spaces.layout import Layout
from tf_agents_lite.spaces.leaf import MASK, Arrays, Leaf, Path


class EnvSpec:
    agents: tuple[Any, ...] = ()  # their keys, if there are several
    has_homogeneous_agents = False  # two of those have the same spaces

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        masked: bool = False,
        time_limit: int | None = None,
        graph_size: GraphSize | None = None,
    ) -> None:
        self.mask_in_observation = (
            isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
        )
        self.observation = Layout(observation_space, "observation", self._mask_paths(), graph_size)
        self.action = Layout(action_space, "action")
        self.masked = masked or self.mask_in_observation
        self.time_limit = time_limit
        self.graph_size = graph_size if self.observation.graphs else None
        kinds = "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        if self.action.unsupported or not self.action.leaves:
            found = ", ".join(self.action.unsupported) or action_space
            raise InputError(f"Unsupported action space: {found}. Wrap it into a {kinds}.")
        if not self.observation.leaves:
            found = ", ".join(self.observation.unsupported) or observation_space
            raise InputError(f"Unsupported observation space: {found}. Wrap it into a {kinds}.")
        self.choices = [leaf for leaf in self.action.leaves if leaf.is_categorical]
        # How a flat mask divides among the categorical components of the action.
        self.component_sizes = [int(count) for leaf in self.choices for count in leaf.counts]
        self.component_starts = np.cumsum([0, *self.component_sizes])[:-1]
        self.mask_size = sum(self.component_sizes)
        if self.masked and not self.choices:
            raise InputError(f"{MASK} applies to Discrete and MultiDiscrete actions. Remove it.")

    @cached_property
    def observed(self) -> dict[str, tuple[tuple[int, ...], type[np.generic]]]:
        """The shape and type of each array in one flat observation, the mask included."""
        arrays = {leaf.name: (leaf.shape, leaf.dtype) for leaf in self.observation.leaves}
        return arrays | ({MASK: ((self.mask_size,), np.bool_)} if self.masked else {})

    def fitted_to(self, other: "EnvSpec") -> "EnvSpec":
        """With the actions, masks and room for graphs of a task that is otherwise like this one."""
        kept = (self.observation.space, other.action.space, other.masked, self.time_limit)
        return type(self)(*kept, other.graph_size)

    def completed(self, observation: Any) -> Any:
        """An observation as a user passes it, with all its parts."""
        return observation

    def mask_within(self, observation: Any) -> Any:
        """The mask that an observation holds, if any."""
        return observation.get(MASK) if self.mask_in_observation else None

    def mask_of(self, observation: Any, info: Mapping[str, Any]) -> Any:
        """The mask that an environment gave, if any."""
        return (observation if self.mask_in_observation else info).get(MASK)

    def flat_mask(self, mask: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Return `[*batch, mask_size]` flags, given a mask that is flat or nested like actions."""
        is_nested = bool(self.choices[0].path) and isinstance(mask, Mapping | tuple)
        if is_nested:
            mask = tuple(_part_of(leaf, mask, batch) for leaf in self.choices)
        flat = _joined(mask, batch)
        if flat.shape != (*batch, self.mask_size):
            raise ValueError(f"{MASK} has {flat.shape[-1]} flags for {self.mask_size} choices")
        return flat != 0

    def exact_actions(self, actions: Mapping[str, Any]) -> Arrays:
        """Give batched actions the space's own types, so that it contains them."""
        exact = {}
        for leaf in self.action.leaves:
            exact[leaf.name] = np.array(actions[leaf.name], leaf.space.dtype)
            if leaf.is_box and leaf.space.dtype != np.float32:  # rounding may have crossed a bound
                exact[leaf.name] = np.clip(exact[leaf.name], leaf.space.low, leaf.space.high)
        return exact

    def single_action(self, exact: Arrays, row: int) -> Any:
        return self.action.nest(
            {
                leaf.name: exact[leaf.name][row, ...] if leaf.is_box else exact[leaf.name][row]
                for leaf in self.action.leaves
            }
        )

    def _mask_paths(self) -> list[Path]:
        return [(MASK,)]


def _part_of(leaf: Leaf, mask: Any, batch: tuple[int, ...]) -> Any:
    """A leaf that the mask leaves out, or gives None for, is free."""
    for key in leaf.path:
        mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
        if mask is None:
            return np.ones((*batch, leaf.counts.sum()))
    return mask


def _joined(mask: Any, batch: tuple[int, ...]) -> np.ndarray:
    """Flatten an array, or Gymnasium's form for MultiDiscrete: one array per component."""
    is_parts = isinstance(mask, tuple) or (isinstance(mask, list) and not batch)
    if is_parts and not all(np.isscalar(part) for part in mask):
        return np.concatenate([_joined(part, batch) for part in mask], -1)
    return np.reshape(mask, (*batch, -1))
