"""A made-up market whose trend must be told from noise. It needs only Gymnasium."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

WINDOW, DAYS = 16, 200
SHORT, OUT, LONG = range(3)


class Market(gym.Env[Any, Any]):
    """Each day, be short, out or long. A change of position costs `fee` for each unit traded."""

    observation_space = spaces.Dict(
        days=spaces.Box(-np.inf, np.inf, (WINDOW, 2)),  # the price's change, and the volume
        position=spaces.Discrete(3),
    )
    action_space = spaces.Discrete(3)

    def __init__(self, fee: float = 1.0) -> None:
        self.fee = fee

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.trend, self.position, self.day = self.np_random.choice([-0.5, 0.5]), OUT, 0
        self.days = np.array([self._next_day() for _ in range(WINDOW)], np.float32)
        return {"days": self.days, "position": self.position}, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        change, volume = self._next_day()
        profit = (action - OUT) * change - self.fee * abs(action - self.position)
        self.days = np.vstack([self.days[1:], [change, volume]], dtype=np.float32)
        self.position, self.day = int(action), self.day + 1
        observation = {"days": self.days, "position": self.position}
        return observation, float(profit), False, self.day == DAYS, {}

    def _next_day(self) -> tuple[float, float]:
        turns = self.np_random.random() < 0.03
        self.trend *= -1 if turns else 1
        volume = self.np_random.normal(1.5e6 if turns else 1e6, 2e5)  # a hint that it has turned
        return self.trend + self.np_random.normal(), volume
