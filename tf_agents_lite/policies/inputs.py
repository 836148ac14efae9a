"""Checks what a caller gives to a `Policy`, and turns it into the arrays of one step."""

import itertools
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.envs.simulators.atari import FRAMES, SCREEN
from tf_agents_lite.errors import InputError
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.export import RECORDED
from tf_agents_lite.spaces import MASK, TURN, Arrays, GraphPart


class PolicyInputs:
    """Each method returns arrays with a leading batch axis, or raises `InputError`."""

    def __init__(self, actor: Actor) -> None:
        self._spec, self._settings = actor.spec, actor.settings
        self.blank_state = {k: v.numpy() for k, v in actor.initial_state(1).items()}

    def observation(self, observation: Any, mask: Any) -> tuple[Arrays, tuple[int, ...]]:
        """Return its leaves and mask, and the shape of its batch: `()` for a single one."""
        arrays, batch = {}, None
        is_pair = isinstance(observation, tuple) and len(observation) == 2
        is_nested = isinstance(self._spec.observation.space, spaces.Tuple)
        if observation is None or (is_pair and isinstance(observation[1], dict) and not is_nested):
            raise InputError("Pass the observation alone: observation, info = env.reset().")
        given, observation = observation, self._spec.completed(observation)
        for leaf in self._spec.observation.leaves:
            try:
                value = np.asarray(leaf.pick(observation), np.float64)
            except (LookupError, TypeError, ValueError) as error:
                if isinstance(leaf, GraphPart):
                    hint = "tal.load takes max_nodes and max_edges"
                    raise InputError(f"{leaf.label} does not fit: {error} ({hint}).") from error
                raise InputError(
                    f"{leaf.label} is missing or is not an array of numbers."
                ) from error
            if batch is None:
                batch = value.shape[:1] if value.ndim > len(leaf.shape) else ()
            if value.shape != (*batch, *leaf.shape):
                is_raw_game = value.shape[-3:] == SCREEN and leaf.shape[:1] == (FRAMES,)
                hint = f" Play tal.make_atari(id, {leaf.shape[-1]})." if is_raw_game else ""
                raise InputError(
                    f"{leaf.label} has the shape {value.shape}, but must be {leaf.shape} or a "
                    f"batch of that.{hint}"
                )
            if not (np.abs(value) <= np.finfo(np.float32).max).all():
                raise InputError(f"{leaf.label} holds NaN or infinity.")
            if leaf.dtype is not np.float32:
                low, high = leaf.bounds if leaf.is_categorical else (0, 255)
                if ((value < low) | (value > high) | (value != np.rint(value))).any():
                    raise InputError(f"{leaf.label} is outside its space, {leaf.space}.")
            arrays[leaf.name] = value.astype(leaf.dtype).reshape(-1, *leaf.shape)
        batch = batch or ()
        mask = self._spec.mask_within(given) if mask is None else mask
        if mask is not None:
            arrays[MASK] = self._mask(mask, batch)
        if self._spec.takes_turns and self.blank_state:  # the others' memories must stand still
            turn = [agent in given for agent in self._spec.agents]
            arrays[TURN] = np.tile(turn, (*(batch or [1]), 1))
        return arrays, batch

    def action(self, action: Any, batch: tuple[int, ...]) -> Arrays:
        """Return it as `serve` takes a recorded one."""
        arrays = {}
        for leaf in self._spec.action.leaves:
            try:
                value = np.asarray(leaf.pick(action), np.float64)
                fits = value.shape == (*batch, *leaf.shape) and bool(np.isfinite(value).all())
            except (LookupError, TypeError, ValueError):
                fits = False
            if fits and not leaf.is_box:
                fits = np.array_equal(value, np.clip(np.rint(value), *leaf.bounds))
            if not fits:
                raise InputError(f"{leaf.label} must be in {leaf.space}, one for each observation.")
            kind = np.int32 if leaf.is_categorical else np.float32
            arrays[RECORDED + leaf.name] = value.astype(kind).reshape(-1, *leaf.shape)
        return arrays

    def _mask(self, mask: Any, batch: tuple[int, ...]) -> np.ndarray:
        if not self._spec.choices:
            raise InputError(f"{MASK} applies to Discrete and MultiDiscrete actions only.")
        spec = self._spec
        try:
            # There may be room for more nodes than it has flags.
            if self._settings.pick_node and isinstance(spec.action.space, spaces.Discrete):
                spare = max(0, spec.mask_size - np.shape(mask)[-1])
                mask = np.pad(mask, [(0, 0)] * len(batch) + [(0, spare)])
            flat = spec.flat_mask(mask, batch).reshape(-1, spec.mask_size)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{MASK} does not fit the actions: {error}.") from error
        is_empty = ~np.logical_or.reduceat(flat, spec.component_starts, 1)
        if is_empty.any() and not self._spec.agents:  # among several, it is one that has finished
            raise InputError(f"{MASK} allows no action.")
        return flat | np.repeat(is_empty, spec.component_sizes, 1)

    def state(self, state: Arrays | None, size: int) -> Arrays:
        blank = {name: np.repeat(row, size, 0) for name, row in self.blank_state.items()}
        if state is None:
            return blank
        shapes = {k: np.shape(v) for k, v in state.items()} if isinstance(state, Mapping) else None
        if shapes != {name: rows.shape for name, rows in blank.items()}:
            raise InputError("state must be None, or what act returned for as many observations.")
        return {name: np.asarray(state[name], rows.dtype) for name, rows in blank.items()}

    def reward(self, reward: Any, state: Arrays, episode_start: np.ndarray) -> np.ndarray:
        settings, size = self._settings, len(episode_start)
        if not settings.meta:
            return np.zeros(size, np.float32)
        ends_trial = episode_start & (state["episode"] >= settings.episodes_per_trial - 1)
        if reward is None and not ((state["step"] == 0) | ends_trial).all():
            raise InputError("A meta policy needs reward=, the reward for its last action.")
        rewards = per_row(0.0 if reward is None else reward, "reward", np.float32, size)
        if not np.isfinite(rewards).all():
            raise InputError("reward holds NaN or infinity.")
        return rewards


def steps_of(**columns: Any) -> list[tuple[Any, ...]]:
    """Join sequences step by step. One that is None gives None at each."""
    lengths = {}
    for name, column in columns.items():
        if isinstance(column, Mapping) or not (column is None or isinstance(column, Sized)):
            raise InputError(f"{name} must be a sequence, with one entry for each step.")
        if column is not None:
            lengths[name] = len(column)
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{length} {name}" for name, length in lengths.items())
        raise InputError(f"Each step needs one of each, but there are {found}.")
    return list(itertools.zip_longest(*(() if x is None else x for x in columns.values())))


def per_row(value: Any, name: str, dtype: Any, size: int) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(value, dtype), (size,))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one value, or one for each of {size} rows.") from None
