"""All that a policy knows about an environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces.columns import Columns
from tf_agents_lite.spaces.graphs import GraphSize
from tf_agents_lite.spaces.layout import Layout
from tf_agents_lite.spaces.leaf import MASK, STATE, TURN, Arrays, Leaf, Path

Observed = dict[str, tuple[tuple[int, ...], type[np.generic]]]  # shapes and types, by name


@dataclass(eq=False)
class EnvSpec:
    """An environment's spaces as flat lists of leaves, with its action mask and time limit."""

    observation_space: spaces.Space
    action_space: spaces.Space
    masked: bool = False  # it gives an action mask, in its info or its observations
    time_limit: int | None = None
    graph_size: GraphSize | None = None  # what Graph observations are padded to
    takes_turns: bool = False  # of its several agents, one acts at each step
    state_size: int = 0  # of the state that it gives a central critic; a policy's spec has none
    columns: Columns | None = None  # of the log that the spaces were worked out from

    def __post_init__(self) -> None:
        seen = self.observation_space
        self.agents = self._agent_keys()
        self.has_many_agents = len(self.agents) > 4
        self.has_homogeneous_agents = False  # two of them have the same spaces
        self.mask_in_observation = isinstance(seen, spaces.Dict) and MASK in seen.spaces
        self.masked = self.masked or self.mask_in_observation
        mask_paths: list[Path] = [(agent, MASK) for agent in self.agents] or [(MASK,)]
        self.observation = Layout(seen, "observation", mask_paths, self.graph_size)
        self.action = Layout(self.action_space, "action")
        self.graph_size = self.graph_size if self.observation.graphs else None
        kinds = "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        for side, layout in (("action", self.action), ("observation", self.observation)):
            if not layout.leaves or (side == "action" and layout.unsupported):
                found = ", ".join(layout.unsupported) or layout.space
                raise InputError(f"Unsupported {side} space: {found}. Wrap it into a {kinds}.")
        self.choices = [leaf for leaf in self.action.leaves if leaf.is_categorical]
        # How a flat mask divides among the categorical components of the action.
        self.component_sizes = [int(count) for leaf in self.choices for count in leaf.counts]
        self.component_starts = np.cumsum([0, *self.component_sizes])[:-1]
        self.mask_size = sum(self.component_sizes)
        if self.masked and not self.choices:
            raise InputError(f"{MASK} applies to Discrete and MultiDiscrete actions. Remove it.")

    @cached_property
    def observed(self) -> Observed:
        """The shape and type of each array in one flat observation, the mask included."""
        arrays = {leaf.name: (leaf.shape, leaf.dtype) for leaf in self.observation.leaves}
        mask: Observed = {MASK: ((self.mask_size,), np.bool_)} if self.masked else {}
        return arrays | mask | self.from_info

    @cached_property
    def from_info(self) -> Observed:
        """Those of `observed` that are copied from the environment's info."""
        arrays: Observed = {TURN: ((len(self.agents),), np.bool_)} if self.takes_turns else {}
        return arrays | ({STATE: ((self.state_size,), np.float32)} if self.state_size else {})

    def fitted_to(self, other: "EnvSpec") -> "EnvSpec":
        """Return this spec with the actions, mask and graph size of `other`."""
        return replace(other, observation_space=self.observation_space, time_limit=self.time_limit)

    def completed(self, observation: object) -> object:
        """Fill in the parts of `observation` that a user may leave out."""
        return observation

    def mask_within(self, observation: Any) -> Any:
        """The mask that an observation holds, if any."""
        return observation.get(MASK) if self.mask_in_observation else None

    def mask_of(self, observation: Any, info: Mapping[str, object]) -> Any:
        """The mask that an environment gave, if any."""
        return (observation if self.mask_in_observation else info).get(MASK)

    def flat_mask(self, mask: object, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Return `[*batch, mask_size]` flags, given a mask that is flat or nested like actions."""
        if self.choices[0].path and isinstance(mask, Mapping | tuple):
            mask = tuple(_part_of(leaf, mask, batch) for leaf in self.choices)
        flat = _joined(mask, batch)
        if flat.shape != (*batch, self.mask_size):
            raise ValueError(f"{MASK} has {flat.shape[-1]} flags for {self.mask_size} choices")
        return flat != 0

    def allowed(
        self, observation: object, info: Mapping[str, object], batch: tuple[int, ...] = ()
    ) -> np.ndarray:
        """The flat mask that an environment gave. None, as at an episode's end, allows all."""
        mask = self.mask_of(observation, info) if self.masked else None
        return (
            np.ones((*batch, self.mask_size), bool) if mask is None else self.flat_mask(mask, batch)
        )

    def chosen(self, mask: np.ndarray, choose: Callable[[np.ndarray], ArrayLike]) -> Arrays:
        """One action's categorical leaves. `choose` is given each component's allowed choices."""
        parts = (np.flatnonzero(flags) for flags in np.split(mask, self.component_starts[1:]))
        return {
            leaf.name: leaf.bounds[0]
            + np.reshape([choose(next(parts)) for _ in leaf.counts], leaf.shape)
            for leaf in self.choices
        }

    def exact_actions(self, actions: Mapping[str, ArrayLike]) -> Arrays:
        """Give batched actions the space's own types, so that it contains them."""
        exact = {}
        for leaf in self.action.leaves:
            exact[leaf.name] = np.array(actions[leaf.name], leaf.space.dtype)
            if leaf.is_box and leaf.space.dtype != np.float32:  # rounding may have crossed a bound
                exact[leaf.name] = np.clip(exact[leaf.name], leaf.space.low, leaf.space.high)
        return exact

    def each_action(self, exact: Arrays) -> np.ndarray | list[object]:
        """Return the `single_action` of every row, as a sequence."""
        leaf = self.action.leaves[0]
        if not leaf.path and (leaf.shape or not leaf.is_box):
            return exact[leaf.name]
        return [self.single_action(exact, row) for row in range(len(exact[leaf.name]))]

    def single_action(self, exact: Arrays, row: int) -> object:
        """Return row `row` of `exact_actions`, nested as the environment takes it."""
        leaves = self.action.leaves  # a Box takes an array even for one number, hence the `...`
        flat = {x.name: exact[x.name][row, ...] if x.is_box else exact[x.name][row] for x in leaves}
        return self.action.nest(flat)

    def _agent_keys(self) -> Path:
        return ()  # there is only one agent


def _part_of(leaf: Leaf, mask: Any, batch: tuple[int, ...]) -> object:
    """The mask of one leaf. If there is none, or it is None, all its choices are allowed."""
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
