"""Three small plants, each with a mode beside a level, hidden state, and a hand-written rule.

A rule takes a batch of observations. Its thresholds are the best of a small grid.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

LEVEL = spaces.Box(0, 1, (1,))


class Building(gym.Env):
    """A day of quarter hours: keep the air at 20 to 23 degrees, as cheaply as possible.

    The floor's temperature is hidden. The mode lets a battery rest, charge or discharge.
    Observed: the air, the outside, the price, the battery's charge, and the hour.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (5,))
    action_space = spaces.Dict(mode=spaces.Discrete(3), level=LEVEL)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.air, self.floor, self.weather = self.np_random.uniform([19, 19, -2], [22, 28, 8])
        self.charge, self.hour = 0.0, 0.0
        return self._seen(), {}

    def step(self, action: Any) -> Any:
        _, outside, price, *_ = self._seen()
        heat, flow = float(action["level"][0]), (0, 0.4, -0.4)[action["mode"]]
        flow = np.clip(flow, -min(self.charge, heat), 6 - self.charge)
        self.charge += flow
        exchange = 0.15 * (self.floor - self.air)
        self.floor += 0.9 * heat - 0.5 * exchange
        self.air += exchange + 0.05 * (outside - self.air) + self.np_random.normal(0, 0.05)
        self.hour += 0.25
        cost = price * (heat + flow + 0.1 * abs(flow))
        discomfort = max(20 - self.air, self.air - 23, 0)
        return self._seen(), -float(cost + 0.5 * discomfort), self.hour == 24, False, {}

    def _seen(self) -> np.ndarray:
        outside = self.weather - 3 * np.cos(2 * np.pi * (self.hour - 3) / 24)
        price = 0.1 if self.hour < 6 else 0.5 if 16 <= self.hour < 21 else 0.25
        return np.array([self.air, outside, price, self.charge, self.hour], np.float32)


def thermostat(seen: np.ndarray, setpoint: float = 20.6, gain: float = 0.6) -> Any:
    """Replace the heat that is lost, correct the error, and shift cheap power to the peak."""
    air, outside, price = seen.T[:3]
    level = np.clip(0.028 * (setpoint - outside) + gain * (setpoint - air), 0, 1)
    return {"mode": np.select([price < 0.2, price > 0.4], [1, 2], 0), "level": level[:, None]}


class Filter(gym.Env):
    """Pump water through a filter into a tank, to meet a varying demand.

    The filter's fouling is hidden, and grows faster at high speeds. The second mode washes it, with
    water from the tank. Observed: the tank, the demand, and a noisy reading of the last flow.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Dict(mode=spaces.Discrete(2), level=LEVEL)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.tank, self.fouling, self.dirt = self.np_random.uniform([1, 0, 0.04], [3, 0.5, 0.12])
        self.demand = 0.4
        return self._seen(0.4), {}

    def step(self, action: Any) -> Any:
        speed, flow = float(action["level"][0]), 0.0
        if action["mode"] == 1:
            self.tank = max(self.tank - 0.2 * speed, 0)
            self.fouling *= 1 - 0.9 * speed
        else:
            flow = speed * (1 - self.fouling)
            self.fouling += self.dirt * speed**2 * (1 - self.fouling)
        shortfall = max(self.demand - self.tank - flow, 0)
        self.tank = np.clip(self.tank + flow - self.demand, 0, 4)
        self.demand += 0.1 * (0.4 - self.demand) + self.np_random.normal(0, 0.04)
        return self._seen(flow), -float(0.5 * speed**2 + 4 * shortfall), False, False, {}

    def _seen(self, flow: float) -> np.ndarray:
        reading = flow + self.np_random.normal(0, 0.03)
        return np.array([self.tank, self.demand, reading], np.float32)


class WashOnTimer:
    """Hold the tank's level with the pump, and wash at a fixed interval."""

    def __init__(self, interval: int = 10, gain: float = 0.2) -> None:
        self._interval, self._gain, self._time = interval, gain, 0

    def __call__(self, seen: np.ndarray) -> Any:
        self._time += 1
        washes = np.full(len(seen), self._time % self._interval == 0)
        level = np.where(washes, 1, np.clip(0.55 + self._gain * (1.5 - seen[:, 0]), 0, 1))
        return {"mode": washes.astype(int), "level": level[:, None]}


class Reactor(gym.Env):
    """Sell what a reaction makes. It is faster when hot, gives off heat, and spoils above 80.

    The reactant's concentration and the catalyst's activity are hidden. Two valves feed and cool,
    and the level heats. Observed: the temperature.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Dict(valves=spaces.MultiBinary(2), level=LEVEL)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        start = self.np_random.uniform([40, 0, 0.6], [60, 1, 1.4])
        self.temperature, self.reactant, self.activity = start
        return np.array([self.temperature], np.float32), {}

    def step(self, action: Any) -> Any:
        (feeds, cools), heat = action["valves"], float(action["level"][0])
        rate = 0.1 * self.activity * np.exp((min(self.temperature, 110) - 70) / 15)
        made = self.reactant * (1 - np.exp(-rate))
        self.reactant = 0.95 * (self.reactant - made) + 0.3 * feeds
        loss = (0.05 + 0.1 * cools) * (self.temperature - 20)
        self.temperature += 12 * made + 4 * heat - loss + self.np_random.normal(0, 0.3)
        costs = 0.5 * feeds + 0.2 * heat + 0.1 * cools + 0.1 * max(self.temperature - 80, 0)
        return np.array([self.temperature], np.float32), float(4 * made - costs), False, False, {}


def interlock(seen: np.ndarray, setpoint: float = 78, stop_feed: float = 82) -> Any:
    """Heat up to the setpoint, cool above it, and stop feeding when it is too hot."""
    valves = np.hstack([seen < stop_feed, seen > setpoint + 1]).astype(np.int8)
    return {"valves": valves, "level": np.clip(0.3 * (setpoint - seen), 0, 1)}


gym.register("Building-v0", Building)
gym.register("Filter-v0", Filter, max_episode_steps=100)
gym.register("Reactor-v0", Reactor, max_episode_steps=100)
# Each makes a rule for a batch of episodes.
RULES = {
    "Building-v0": lambda: thermostat,
    "Filter-v0": WashOnTimer,
    "Reactor-v0": lambda: interlock,
}
