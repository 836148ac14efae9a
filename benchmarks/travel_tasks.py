"""Twelve tasks without a preset, and how a policy is scored on them. Peers import this too.

They were chosen before any tuning. The defaults were tuned on the first six alone.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

STEPS = 30_720  # 15 of Stable-Baselines3's PPO rollouts
LONGEST_EPISODE = 2000  # when scoring


class Inventory(gym.Env):
    """Orders take two days to arrive, and demand follows the day of the week."""

    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float32)
    action_space = gym.spaces.Box(0, 60, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.stock, self.ordered, self.day = 40.0, [0.0, 0.0], 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        order = float(action[0])
        self.stock += self.ordered.pop(0)
        self.ordered.append(order)
        demand = self.np_random.poisson(30 if self.day % 7 >= 5 else 15)
        sold = min(self.stock, demand)
        self.stock -= sold
        self.day += 1
        profit = 5 * sold - 3 * order - 0.2 * self.stock
        return self._observation(), profit, False, self.day == 60, {}

    def _observation(self) -> np.ndarray:
        return np.array([self.stock, *self.ordered, self.day % 7], np.float32)


class Task(NamedTuple):
    module: str  # that registers it
    episodes: int  # to score
    kwargs: dict[str, Any] | None = None


TUNED_ON = {
    "Pendulum-v1": Task("gymnasium", 20),
    "Acrobot-v1": Task("gymnasium", 10),
    "Inventory-v0": Task("gymnasium", 30),
    "MinAtar/Breakout-v1": Task("minatar.gym", 50),
    "stocks-v0": Task("gym_anytrading", 1, {"frame_bound": (30, 530)}),
    "popgym-HigherLowerEasy-v0": Task("popgym", 50),
}
HELD_OUT = {
    "LunarLanderContinuous-v3": Task("gymnasium", 15),
    "FrozenLake-v1": Task("gymnasium", 100),
    "MinAtar/SpaceInvaders-v1": Task("minatar.gym", 30),
    "forex-v0": Task("gym_anytrading", 1, {"frame_bound": (24, 524)}),
    "FlappyBird-v0": Task("flappy_bird_gymnasium", 20, {"use_lidar": False}),
    "popgym-CountRecallEasy-v0": Task("popgym", 50),
}
TASKS = TUNED_ON | HELD_OUT

gym.register("Inventory-v0", Inventory, max_episode_steps=60)


def make(name: str) -> gym.Env:
    module = importlib.import_module(TASKS[name].module)
    if name not in gym.registry:  # MinAtar registers only when asked
        module.register_envs()
    return gym.make(name, **TASKS[name].kwargs or {})


def is_discrete(name: str) -> bool:
    return isinstance(make(name).action_space, gym.spaces.Discrete)


def score(name: str, act: Callable[[Any], Any]) -> float:
    """The mean return of `act`, a function of the observation, over fixed episodes."""
    env, total = make(name), 0.0
    for episode in range(TASKS[name].episodes):
        observation, _ = env.reset(seed=10_000 + episode)
        for _ in range(LONGEST_EPISODE):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
            if terminated or truncated:
                break
    return total / TASKS[name].episodes
