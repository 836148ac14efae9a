"""Records the logs that offline.py learns from: `python offline_data.py TASK FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import tf_agents_lite as tal

ROWS = 100_000
REPLAY_RATIO = 0.25  # so that SAC needs at least ROWS steps to be half-trained
# It stops at about half of its usual return. The mean of 100 episodes lags behind the policy.
STOPS = {
    "HalfCheetah-v5": {"max_timesteps": ROWS},
    "Hopper-v5": {"max_timesteps": 4 * ROWS, "target_return": 1100},
    "Walker2d-v5": {"max_timesteps": 4 * ROWS, "target_return": 1300},
}


class Logging(gym.Wrapper):
    """Adds each episode, as a list of rows, to `episodes`."""

    def __init__(self, env: gym.Env, episodes: list[list[np.ndarray]]) -> None:
        super().__init__(env)
        self._episodes = episodes

    def reset(self, **arguments: Any) -> tuple[Any, dict]:
        self._observation, info = super().reset(**arguments)
        self._rows: list[np.ndarray] = []
        self._episodes.append(self._rows)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = super().step(action)
        self._rows.append(np.r_[self._observation, action, reward, terminated])
        self._observation = observation
        return observation, reward, terminated, truncated, info


def save(episodes: list[list[np.ndarray]], env: gym.Env, path: Path) -> None:
    episodes = [rows for rows in episodes if rows]
    names = [f"x{i:02}" for i in range(env.observation_space.shape[0])]
    names += [f"a{i}" for i in range(env.action_space.shape[0])] + ["reward", "terminated"]
    table = pd.DataFrame(np.concatenate(episodes).astype(np.float32), columns=names)
    table.insert(0, "episode", np.repeat(np.arange(len(episodes)), list(map(len, episodes))))
    table.astype({"terminated": bool}).tail(ROWS).to_parquet(path)


def record(task: str, folder: Path) -> None:
    """SAC's last steps of learning, and then as many steps of the policy that it came to."""
    episodes: list[list[np.ndarray]] = []
    run = tal.train(
        algo="sac",
        env=lambda: Logging(gym.make(task), episodes),
        replay_ratio=REPLAY_RATIO,
        num_workers=1,
        threads=1,
        eval_interval=0,
        save_replay=False,
        save_dir=folder / task,
        quiet=True,
        **STOPS[task],
    )
    save(episodes, gym.make(task), folder / f"{task}-replay.parquet")
    policy, episodes = tal.load(run.directory, seed=0), []
    env = Logging(gym.make(task), episodes)
    while sum(map(len, episodes)) < ROWS:
        (observation, _), is_over = env.reset(seed=len(episodes)), False
        while not is_over:
            action, _ = policy.act(observation, deterministic=False)
            observation, _, terminated, truncated, _ = env.step(action)
            is_over = terminated or truncated
    save(episodes, env, folder / f"{task}-medium.parquet")


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
