"""A heated building with a battery, and the log that its old controller has left.

The tutorial on offline RL learns from that log.
"""

import csv
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

STEPS = 96  # quarters of an hour
MODES = ("charge", "discharge", "hold")
OBSERVED = ("hour", "air", "outside", "price", "stored")
Row = dict[str, Any]


class Building(gym.Env[Any, Any]):
    """The reward is minus the bill and a fine for discomfort. The walls' warmth is not observed.

    A step's cost is the power drawn from the grid beyond a contracted peak.
    """

    observation_space = gym.spaces.Dict(
        {name: gym.spaces.Box(-np.inf, np.inf, ()) for name in OBSERVED}
    )
    action_space = gym.spaces.Dict(mode=gym.spaces.Discrete(3), level=gym.spaces.Box(0, 1, ()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Row]:
        super().reset(seed=seed)
        self.time, self.stored, self.weather = 0, 0.0, self.np_random.normal(4, 1.5)
        self.air, self.walls = self.np_random.normal(19.5, 0.7, 2)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Row]:
        level, wanted = float(action["level"]), (0.5, -0.5, 0.0)[int(action["mode"])]
        flow = np.clip(wanted, -self.stored, 4 - self.stored)
        self.stored += flow
        drawn = level + flow
        self.air += level - 0.025 * (self.air - self.outside) - 0.15 * (self.air - self.walls)
        self.air += self.np_random.normal(0, 0.05)
        self.walls += 0.03 * (self.air - self.walls)
        reward = -self.price * drawn - 0.01 * abs(flow) - 0.05 * (self.air - 20.5) ** 2
        self.time += 1
        return self._observe(), reward, False, self.time == STEPS, {"cost": max(drawn - 0.6, 0)}

    def _observe(self) -> Row:
        self.hour, turn = self.time / 4, 2 * np.pi * self.time / STEPS
        self.outside = self.weather - 3 * np.cos(turn)
        self.price = 0.25 - 0.1 * np.cos(2 * turn) + self.np_random.normal(0, 0.03)
        return {name: np.array(vars(self)[name], np.float32) for name in OBSERVED}


def old_controller(row: Row, random: np.random.Generator) -> Row:
    """A thermostat that is set too low, a timid rule for the battery, and staff who meddle."""
    mode = "charge" if row["price"] < 0.13 else "discharge" if row["price"] > 0.37 else "hold"
    level = 0.4 + 0.3 * (19.5 - row["air"]) + random.normal(0, 0.3)
    mode = str(random.choice(MODES)) if random.random() < 0.6 else mode
    return {"mode": mode, "level": round(float(np.clip(level, 0, 1)), 2)}


def play(controller: Callable[[Row], Row], days: int, seed: int = 0) -> list[Row]:
    """Return a row for each step."""
    env, rows = Building(), []
    for day in range(days):
        seen, _ = env.reset(seed=None if day else seed)
        for _ in range(STEPS):
            row = {name: round(float(value), 3) for name, value in seen.items()}
            action = controller(row)
            seen, reward, _, _, info = env.step(action | {"mode": MODES.index(action["mode"])})
            outcome = {"reward": round(float(reward), 4), "cost": round(float(info["cost"]), 3)}
            rows.append({"episode": day, **row, **action, **outcome})
    return rows


def write_log(path: str, days: int = 313, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    rows = play(lambda row: old_controller(row, random), days, seed)
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


gym.register("Building-v0", Building)
