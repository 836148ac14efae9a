"""A meta-learning task on MuJoCo."""

import numpy as np
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

from tf_agents_lite.envs.definition import Info, Reset, Step

_TOP_SPEED = 3.0
_CONTROL_COST = 0.05


class HalfCheetahVel(HalfCheetahEnv):
    """Each episode has a hidden target speed, and a step costs its distance from that."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(ctrl_cost_weight=_CONTROL_COST, render_mode=render_mode)
        self.target = 0.0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        first = super().reset(seed=seed, options=options)
        self.target = self.np_random.uniform(0, _TOP_SPEED)
        return first

    def step(self, action: np.ndarray) -> Step:  # type: ignore[override]
        observation, _, terminated, truncated, info = super().step(action)
        reward = info["reward_ctrl"] - abs(info["x_velocity"] - self.target)
        info = {"x_velocity": info["x_velocity"], "task": self.target}
        return observation, reward, terminated, truncated, info
