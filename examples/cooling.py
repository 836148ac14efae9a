"""A cold store on a tariff that varies over the day. docs/limits.md trains on it."""

from typing import Any

import gymnasium as gym
import numpy as np

WARMEST, QUARTERS = 5.0, 96  # degrees Celsius, and quarter-hours in a day


class ColdStore(gym.Env[Any, Any]):
    """Set the compressor's power. The reward is minus the bill, and each quarter-hour that the
    store is too warm costs 1."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))  # the temperature, and the clock
    action_space = gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.quarter, self.temperature = 0, self.np_random.uniform(3, 4)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        daylight = -np.cos(2 * np.pi * self.quarter / QUARTERS)
        outside, price, power = 16 + 4 * daylight, 0.3 + 0.1 * daylight, float(action[0])
        doors = self.np_random.normal(0, 0.25)
        self.temperature += 0.04 * (outside - self.temperature) - 1.2 * power + doors
        self.quarter += 1
        info = {"cost": float(self.temperature > WARMEST), "temperature": self.temperature}
        return self._observe(), -price * power, False, self.quarter == QUARTERS, info

    def _observe(self) -> np.ndarray:
        angle = 2 * np.pi * self.quarter / QUARTERS
        return np.array([self.temperature, np.sin(angle), np.cos(angle)], np.float32)


gym.register("ColdStore-v0", ColdStore, max_episode_steps=QUARTERS)
