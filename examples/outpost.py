"""A tiny strategy game. An action is a function, some of which take a place on the screen."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE = 6
WAIT, MINE, BUILD, ATTACK = range(4)
ORE, ENEMY = range(2)
PRICE = 2


class Outpost(gym.Env[Any, Any]):
    """Mine ore, build a missile from two, and aim it at the enemy. What is hit moves on."""

    observation_space = spaces.Dict(
        screen=spaces.Box(0, 1, (SIDE, SIDE, 2), np.uint8),  # a layer each for ore and the enemy
        stock=spaces.Box(0, PRICE, (2,)),  # ore and missiles
    )
    action_space = spaces.Dict(
        function=spaces.Discrete(4), position=spaces.MultiDiscrete([SIDE, SIDE])
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.places = self.np_random.integers(SIDE, size=(2, 2))
        self.ore = self.missiles = 0
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = 0.0
        if action["function"] == MINE and self._hits(ORE, action["position"]):
            self.ore, reward = self.ore + 1, 0.1
        elif action["function"] == BUILD:
            self.ore, self.missiles = self.ore - PRICE, self.missiles + 1
        elif action["function"] == ATTACK and self._hits(ENEMY, action["position"]):
            self.missiles, reward = self.missiles - 1, 1.0
        observation, info = self._observe()
        return observation, reward, False, False, info

    def _hits(self, target: int, position: np.ndarray) -> bool:
        is_hit = bool((position == self.places[target]).all())
        if is_hit:
            self.places[target] = self.np_random.integers(SIDE, size=2)
        return is_hit

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        screen = np.zeros((SIDE, SIDE, 2), np.uint8)
        screen[*self.places.T, [ORE, ENEMY]] = 1
        stock = np.array([self.ore, self.missiles], np.float32)
        # Nested like the action. The position is left out, so all of its choices are allowed.
        can_build = self.ore == PRICE and not self.missiles
        functions = np.array([True, self.ore < PRICE, can_build, self.missiles > 0])
        return {"screen": screen, "stock": stock}, {"action_mask": {"function": functions}}


gym.register("Outpost-v0", Outpost, max_episode_steps=40)
