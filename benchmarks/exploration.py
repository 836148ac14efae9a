"""Intrinsic rewards against plain PPO, at equal steps. Each comparison also draws its curves."""

import contextlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import RESULTS, Result, drawn, once, print_table, run_parts, seeds_scored, summed_up

from tf_agents_lite.runs.episode_reader import read_episodes

HEADER = [
    "Task",
    "Steps",
    "Intrinsic reward",
    "Return, by seed",
    "Area under the curve",
]


def compared(name: str, seeds: int, episodes: int, coefs: dict[str, float], **task: Any) -> None:
    rows = []
    for intrinsic in ("none", "rnd", "icm"):
        label = f"{name}/{intrinsic}"
        weight = {} if intrinsic == "none" else {"intrinsic_coef": coefs[intrinsic]}
        runs = seeds_scored(
            label, seeds, episodes, algo="ppo", intrinsic=intrinsic, **weight, **task
        )
        rows.append([name, f"{task['max_timesteps']:,}", intrinsic, *summed_up(label, runs)])
    print_table(HEADER, rows)
    drawn(name)


def mountain_car() -> None:
    task = {"env_name": "MountainCarContinuous-v0", "max_timesteps": 200_000}
    compared("mountain_car", 5, 100, {"rnd": 1, "icm": 1}, **task)


def door_key() -> None:
    task = {"env_name": "MiniGrid-DoorKey-8x8-v0", "max_timesteps": 400_000}
    tuned = {"gamma": 0.97, "learning_rate_schedule": "constant"}
    compared("door_key", 3, 20, {"rnd": 0.003, "icm": 0.1}, **task, **tuned)


def deep_sea() -> None:
    sizes = {"max_timesteps": 160_000, "num_processes": 32, "num_steps": 32}
    task = {"env_name": "tasks:DeepSea-v0", "normalize_rewards": False}
    compared("deep_sea", 5, 1, {"rnd": 0.2, "icm": 0.2}, **task, **sizes)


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
    for run in seeds_scored("montezuma", 1, 0, max_timesteps=100_000, **task):
        log = read_episodes(RESULTS / "montezuma/seed0/episodes.csv")
        row = [f"{run['timesteps']:,}", run["episodes"], log["return"].max(), log["rooms"].max()]
        print_table(["Steps", "Games", "Best score", "Most rooms in a game"], [row])


def skills() -> None:
    task, rows = {"algo": "ppo", "env_name": "MountainCar-v0"}, []
    for run in seeds_scored("skills", 5, 80, intrinsic="diayn", **task):
        accuracies = sorted((skill["accuracy"] for skill in run["eval"]["skills"]), reverse=True)
        best = max(skill["mean_return"] for skill in run["eval"]["skills"])
        shown = ", ".join(f"{accuracy:.2f}" for accuracy in accuracies)
        rows.append([run["seed"], shown, sum(x >= 0.8 for x in accuracies), f"{best:.0f}"])
    print_table(["Seed", "Accuracy, by skill", "Skills at 0.8", "Best skill's return"], rows)
    with contextlib.chdir(RESULTS):  # for a short label
        starts = {"scratch": {}, "pretrained": {"init_from": "skills", "skill": "best"}}
        labels = {f"fine_tuning/{name}": start for name, start in starts.items()}
        rows = [[k, *summed_up(k, seeds_scored(k, 5, **task, **v))] for k, v in labels.items()]
    print_table(["Start", *HEADER[3:]], rows)
    drawn("fine_tuning")


if __name__ == "__main__":
    run_parts(mountain_car, door_key, deep_sea, doom, montezuma, skills)
