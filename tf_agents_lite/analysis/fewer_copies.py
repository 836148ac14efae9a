"""Lets a few copies of an environment play the episodes that more copies would have.

A score then does not depend on how many copies fit in memory.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.envs.definition import EnvDefinition


def with_fewer_copies(
    env_def: EnvDefinition, episodes: Sequence[int], seed: int, most: int, multiple: int = 1
) -> tuple[EnvDefinition, int]:
    """Return the definition to play instead, and how many copies of it to make.

    Args:
        episodes: how many each of the full number of copies would play.
        seed: of those copies together.
        most: the most copies to make, unless that is under `multiple`.
        multiple: what their number must be a multiple of, such as a game's seats.
    """
    full = len(episodes)
    # Only a divisor leaves each copy with the share of episodes that the evaluator gives it.
    sizes = [size for size in range(multiple, most + 1, multiple) if full % size == 0]
    size = max(sizes, default=multiple)
    if size >= full:
        return env_def, full
    seeds = [derive_seed(seed, 0, number) for number in range(full)]
    turns = {
        seeds[number]: list(zip(seeds[number::size], episodes[number::size], strict=True))
        for number in range(size)
    }
    return dataclasses.replace(env_def, make=lambda: _Reseeded(env_def.make(), turns)), size


class _Reseeded(gym.Wrapper):
    """From its first seed, `turns` gives each seed to take in turn, and for how many episodes."""

    def __init__(self, env: gym.Env, turns: dict[int, list[tuple[int, int]]]) -> None:
        super().__init__(env)
        self._turns = turns
        self._seeds: list[int | None] = []  # of the resets to come

    def reset(self, *, seed: int | None = None, **options: Any) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seeds = []
            for each, episodes in self._turns[seed]:
                self._seeds += [each] + [None] * (episodes - 1)
        if self._seeds and (seed := self._seeds.pop(0)) is not None:
            return self.env.reset(seed=seed, **options)
        return self.env.reset(**options)
