"""`cost_limit`, on one thread.

The controller was tuned on other tasks, with seeds 100 and 101, and the entropy bonus on Hopper,
with seeds 2 and 100. Seed 4 on HalfCheetah set the weight of SAC's cost value.
`cheetah` and `hopper` need MuJoCo.
"""

import functools
import shutil
import time
from collections.abc import Callable, Sequence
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


def measure(name: str, seed: int, score: Callable[[Path], Result], **settings: Any) -> Result:
    """The final policy's `score`, acting as the run chose."""

    def run(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        started = time.process_time()
        summary = tal.train(save_dir=folder, seed=seed, **PLAIN | settings).summary
        return {"summary": summary, "cpu_seconds": time.process_time() - started} | score(folder)

    return once(f"limits/{name}/seed{seed}", run) or {}


def cells(runs: list[Result], *keys: str) -> list[str]:
    return ["; ".join(f"{run[key]:,.4g}" for run in runs if run) for key in keys]


def running(name: str, seeds: Sequence[int], episodes: int, **settings: Any) -> None:
    task = {"env_name": "limits:speed_limited", "env_kwargs": {"name": name}, "cost_limit": 25}
    score = functools.partial(tal.evaluate, env_name=task["env_name"], num_episodes=episodes)
    runs = [measure(name, seed, score, **task, **settings) for seed in seeds]
    keys = ("mean_return", "mean_cost", "cost_ci95", "cpu_seconds")
    print_table(["Task", *keys], [[name, *cells(runs, *keys)]])


def cheetah() -> None:
    running("HalfCheetah-v5", (5, 6, 7), 30, algo="sac", max_timesteps=100_000)


def hopper() -> None:
    running("Hopper-v5", (6, 7, 8), 100, algo="ppo", max_timesteps=2_000_000)


def small(name: str, variants: dict[str, Result], seeds: Sequence[int] = SEEDS) -> None:
    """PPO on one of the small tasks, with each of the `variants` of its settings."""
    from limited_tasks import score  # it starts TensorFlow, which `run_parts` must prepare first

    def scored(folder: Path) -> Result:
        return score(tal.load(folder, seed=0), name)

    def run(label: str, seed: int) -> Result:
        settings = {"env_name": name, "max_timesteps": 300_000, "eval_interval": 0}
        return measure(f"{name}/{label}", seed, scored, **settings | variants[label])

    keys = ("mean_return", "mean_cost")
    rows = [[label, *cells([run(label, seed) for seed in seeds], *keys)] for label in variants]
    print_table([name, *keys], rows)


def limited() -> None:
    from limited_tasks import TASKS

    for name, task in TASKS.items():
        small(name, {"limit": {"cost_limit": task.limit}}, range(2, 8))


def penalties() -> None:
    from limited_tasks import TASKS

    for name, task in TASKS.items():
        small(name, {f"penalty_{x}": {"env_kwargs": {"penalty": x}} for x in task.penalties})


def units() -> None:
    variants = {
        f"unit_{unit:g}": {"cost_limit": 8 * unit, "env_kwargs": {"unit": unit}}
        for unit in (1e3, 1e-3)
    }
    small("Boilers-v0", {"limit": {"cost_limit": 8}} | variants)


def loose() -> None:
    small("Boilers-v0", {"no_limit": {}, "loose": {"cost_limit": 1000}})


if __name__ == "__main__":
    run_parts(limited, penalties, units, loose, cheetah, hopper)
