"""Intrinsic rewards against plain PPO, at equal steps. Each comparison also draws its curves."""

import contextlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import RESULTS, Result, drawn, once, print_table, run_parts, seeds_scored, summed_up

from tf_agents_lite.runs.episode_reader import read_episodes

ONE_CORE = {"threads": 1, "num_workers": 1}
BONUSES = ("rnd", "icm", "episodic")


def compared(name: str, seeds: int, episodes: int, **task: Any) -> None:
    """Plain PPO beside each bonus, with no flag but those of `task`."""
    rows = []
    for intrinsic in ("none", *BONUSES):
        label, flags = f"{name}/{intrinsic}", ONE_CORE | task
        runs = seeds_scored(label, seeds, episodes, algo="ppo", intrinsic=intrinsic, **flags)
        steps = ", ".join(f"{run['timesteps'] / 1000:.0f}k" for run in runs)
        rows.append([name, intrinsic, *summed_up(label, runs), steps])
    print_table(["Task", "Bonus", "Return, by seed", "Area under the curve", "Steps"], rows)
    drawn(name)


def door_key() -> None:
    """It trains on EnvPool's MiniGrid, which is quicker, and is scored on the original."""
    task = {"env_name": "MiniGrid-DoorKey-8x8-v0", "max_timesteps": 400_000}
    compared("door_key", 5, 50, env_backend="envpool", **task)


def unlock() -> None:
    """A task that plain PPO solves by luck. Each run stops once its training episodes reach 0.8."""
    task = {"env_name": "MiniGrid-Unlock-v0", "max_timesteps": 400_000, "target_return": 0.8}
    compared("unlock", 5, 50, env_backend="envpool", **task)


def unlock_with_memory() -> None:
    task = {"env_name": "MiniGrid-Unlock-v0", "max_timesteps": 300_000, "memory": "lstm"}
    compared("unlock_with_memory", 2, 50, env_backend="envpool", **task)


def deep_sea() -> None:
    compared("deep_sea", 3, 1, env_name="tasks:DeepSea-v0", max_timesteps=160_000)


def no_harm() -> None:
    """Tasks that plain PPO solves, with every default."""
    for name in ("Acrobot-v1", "Pendulum-v1", "CartPoleNoVelocity-v0"):
        compared(name, 2, 30, env_name=name)


def doom() -> None:
    """Cells of the map that an episode enters; ICM never sees the task's reward."""

    def at_random(_: Path) -> Result:
        cells = np.zeros(30)
        with contextlib.closing(gym.make("DoomMyWayHome-v0")) as env:
            env.action_space.seed(0)
            for episode in range(len(cells)):
                env.reset(seed=episode)
                ends = [False]
                while not any(ends):
                    _, _, *ends, info = env.step(env.action_space.sample())
                    cells[episode] += info["cells"]
        return {"mean_cells": cells.mean(), "cells_ci95": 2.045 * cells.std(ddof=1) / 30**0.5}

    task = {"algo": "ppo", "env_name": "DoomMyWayHome-v0", "intrinsic": "icm", "extrinsic_coef": 0}
    task |= ONE_CORE
    players = {"random": once("doom_random", at_random)}
    for run in seeds_scored("doom", 3, 30, {"stochastic": True}, **task):
        players[f"icm, seed {run['seed']}"] = run["eval"]
    rows = [
        [who, f"{x['mean_cells']:.1f} ± {x['cells_ci95']:.1f}"] for who, x in players.items() if x
    ]
    print_table(["Player", "Cells in an episode"], rows)
    drawn("doom", metric="cells")


def montezuma() -> None:
    task = {"algo": "ppo", "env_name": "ALE/MontezumaRevenge-v5", "intrinsic": "rnd"}
    for run in seeds_scored("montezuma", 1, 0, max_timesteps=100_000, **task | ONE_CORE):
        log = read_episodes(RESULTS / "montezuma/seed0/episodes.csv")
        row = [f"{run['timesteps']:,}", run["episodes"], log["return"].max(), log["rooms"].max()]
        print_table(["Steps", "Games", "Best score", "Most rooms in a game"], [row])


CAR = {"algo": "sac", "env_name": "MountainCarContinuous-v0", **ONE_CORE}


def skills() -> None:
    rows = []
    for run in seeds_scored("skills", 5, 16, intrinsic="diayn", **CAR):
        accuracies = sorted((skill["accuracy"] for skill in run["eval"]["skills"]), reverse=True)
        best = max(skill["mean_return"] for skill in run["eval"]["skills"])
        rows.append([run["seed"], ", ".join(f"{x:.2f}" for x in accuracies), f"{best:.0f}"])
    print_table(["Seed", "Accuracy, by skill", "Best skill's return"], rows)


def fine_tuning() -> None:
    """The baseline has the better of two ways of exploring, on seeds 100 and 101."""
    seeking = {"intrinsic": "diayn", "seek_termination": True, "max_timesteps": 50_000}
    seeds_scored("seeking", 5, 0, **CAR | seeking)
    bold = {"target_entropy": 0.45, "n_step": 8}
    starts = {"scratch": bold, "pretrained": bold | {"init_from": "seeking", "skill": "best"}}
    rows = []
    with contextlib.chdir(RESULTS):  # for a short label
        for name, start in starts.items():
            runs = seeds_scored(f"fine_tuning/{name}", 5, 20, max_timesteps=20_000, **CAR | start)
            rows.append([name, *summed_up(f"fine_tuning/{name}", runs)])
    print_table(["Start", "Return, by seed", "Area under the curve"], rows)
    drawn("fine_tuning")


if __name__ == "__main__":
    run_parts(
        door_key,
        unlock,
        unlock_with_memory,
        deep_sea,
        no_harm,
        doom,
        montezuma,
        skills,
        fine_tuning,
    )
