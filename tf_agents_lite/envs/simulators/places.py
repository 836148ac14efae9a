"""Counts how much of a world an episode sees."""

from collections.abc import Callable, Hashable
from typing import Any

import gymnasium as gym


class CountPlaces(gym.Wrapper):
    """`info[key]` is 1 at an episode's first step in each place, so its sum is their number."""

    def __init__(self, env: gym.Env, key: str, place: Callable[[Any], Hashable]) -> None:
        super().__init__(env)
        self._key = key
        self._place = place
        self._seen: set[Hashable] = set()

    def reset(self, **kwargs: Any) -> Any:
        self._seen = set()
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        before = len(self._seen)
        self._seen.add(self._place(self.env.unwrapped))
        return *outcome, {**info, self._key: len(self._seen) - before}
