"""`cost_limit`, with no setting but the limit and the budget, on one thread.

The controller was tuned on other tasks, with seeds 100 and 101. `cheetah` and `hopper` need MuJoCo.
"""

import shutil
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from common import Result, once, print_table, run_parts

import tf_agents_lite as tal

PLAIN = {"quiet": True, "threads": 1, "num_workers": 1}
SEEDS = (2, 3, 4)
SPEED_LIMITS = {"HalfCheetah-v5": 3.2096, "Hopper-v5": 0.7402}  # those of Safety-Gymnasium


class SpeedCost(gym.Wrapper):
    """A step costs 1 if the forward speed is over the limit. It gives six values."""

    def __init__(self, env: gym.Env, speed: float) -> None:
        super().__init__(env)
        self._speed = speed

    def step(self, action: Any) -> Any:
        observation, reward, *ends, info = self.env.step(action)
        return observation, reward, float(info["x_velocity"] > self._speed), *ends, info


def speed_limited(name: str) -> gym.Env:
    return SpeedCost(gym.make(name), SPEED_LIMITS[name])


def measure(name: str, seed: int, episodes: int, **settings: Any) -> Result:
    """The final policy's score and cost, acting as the run chose."""

    def run(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        started = time.process_time()
        summary = tal.train(save_dir=folder, seed=seed, **PLAIN | settings).summary
        seconds = time.process_time() - started
        played = {"env_name": settings["env_name"], "num_episodes": episodes, "log_info": ["cost"]}
        return tal.evaluate(folder, **played) | {"summary": summary, "cpu_seconds": seconds}

    return once(f"limits/{name}/seed{seed}", run) or {}


def cells(runs: list[Result], *keys: str) -> list[str]:
    return ["; ".join(f"{run[key]:,.4g}" for run in runs if run) for key in keys]


def running(name: str, episodes: int, **settings: Any) -> None:
    task = {"env_name": "limits:speed_limited", "env_kwargs": {"name": name}, "cost_limit": 25}
    runs = [measure(name, seed, episodes, **task, **settings) for seed in SEEDS]
    keys = ("mean_return", "mean_cost", "cost_ci95", "cpu_seconds")
    print_table(["Task", *keys], [[name, *cells(runs, *keys)]])


def cheetah() -> None:
    running("HalfCheetah-v5", 30, algo="sac", max_timesteps=100_000)


def hopper() -> None:
    running("Hopper-v5", 30, algo="ppo", max_timesteps=1_000_000)


if __name__ == "__main__":
    run_parts(cheetah, hopper)
