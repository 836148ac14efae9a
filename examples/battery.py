"""A home battery that buys and sells electricity. The first tutorial trains on it."""

from typing import Any

import gymnasium as gym
import numpy as np

CAPACITY, POWER, HOURS = 10.0, 2.5, 72  # kWh, kW, and the length of an episode
BUY, WAIT, SELL = range(3)


class Battery(gym.Env[Any, Any]):
    """Each hour, buy, wait or sell. The reward is the money made, in euros."""

    observation_space = gym.spaces.Dict(
        price=gym.spaces.Box(-np.inf, np.inf, (1,)),  # euros a kWh
        charge=gym.spaces.Box(0, CAPACITY, (1,)),
        hour=gym.spaces.Discrete(24),
    )
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.hour, self.charge = 0, 0.0
        return self._begin_hour(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        wanted = {BUY: POWER, WAIT: 0.0, SELL: -POWER}[int(action)]
        bought = np.clip(wanted, -self.charge, CAPACITY - self.charge)
        profit = -bought * self.price - 0.02 * abs(bought)  # the second term is wear
        self.hour, self.charge = self.hour + 1, self.charge + bought
        return self._begin_hour(), float(profit), False, self.hour == HOURS, {}

    def _begin_hour(self) -> dict[str, Any]:
        """Prices peak at 8 and at 20 o'clock."""
        usual = 0.25 + 0.08 * np.cos((self.hour - 8) * np.pi / 6)
        self.price = usual + self.np_random.normal(0, 0.05)
        return {
            "price": np.array([self.price], np.float32),
            "charge": np.array([self.charge], np.float32),
            "hour": self.hour % 24,
        }


def thresholds(observation: dict[str, Any]) -> int:
    """A hand-written rule to compare with: buy when it is cheap, and sell when it is dear."""
    price = observation["price"][0]
    return BUY if price < 0.22 else SELL if price > 0.28 else WAIT


gym.register("Battery-v0", Battery)
