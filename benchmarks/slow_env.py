"""CartPole that computes for 5 ms at every step."""

import time
from typing import Any

import gymnasium as gym


class Slow(gym.Wrapper):
    def step(self, action: Any) -> Any:
        until = time.process_time() + 0.005
        while time.process_time() < until:
            pass
        return super().step(action)


gym.register("SlowCartPole-v0", lambda: Slow(gym.make("CartPole-v1")))
