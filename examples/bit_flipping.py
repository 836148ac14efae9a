"""Flip bits until they match a goal (Andrychowicz et al. 2017). Chance almost never does it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class BitFlipping(gym.Env):
    """Each step flips one bit, and costs 1 unless it reaches the goal. There are `bits` steps."""

    def __init__(self, bits=20):
        self.bits = bits
        self.action_space = spaces.Discrete(bits)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.steps = 0
        return self._observation(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.state, self.goal, {})
        success = bool(reward == 0)
        return (
            self._observation(),
            reward,
            success,
            self.steps == self.bits,
            {"is_success": success},
        )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(-1)

    def _observation(self):
        return {"achieved_goal": self.state.copy(), "desired_goal": self.goal}


gym.register("BitFlipping-v0", BitFlipping)
