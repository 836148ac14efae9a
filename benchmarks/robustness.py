"""Runs that are killed again and again, and a run ten times the usual length."""

import contextlib
import json
import random
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from common import Result, once, print_table, run_parts, train, train_command

import tf_agents_lite as tal

KILLS = 30
SMALL = {"preset": "none", "hidden_sizes": 16, "num_processes": 4, "num_steps": 32, "quiet": True}
# A checkpoint after every update, so that kills also land while one is being written.
KILLED = {
    "in-graph": {"algo": "a2c", "env_name": "CartPole-v1", "max_timesteps": 250_000},
    "LunarLander": {"algo": "a2c", "env_name": "LunarLander-v3", "max_timesteps": 30_000},
}


def newest_step(folder: Path) -> int:
    return max((int(path.stem[5:]) for path in folder.glob("checkpoints/*.npz")), default=0)


def outcome(folder: Path) -> tuple[list[bytes], list[list[float]]]:
    episodes = np.loadtxt(folder / "episodes.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2))
    return [weight.tobytes() for weight in tal.load(folder).get_weights()], episodes.tolist()


def kill_repeatedly(folder: Path, settings: dict[str, Any]) -> Result:
    """One kill in three falls in start-up, and the others after training has moved on."""
    shutil.rmtree(folder, ignore_errors=True)
    start_up = train(folder / "whole", **settings)["compile_seconds"] + 5
    killed, chance, steps = folder / "killed", random.Random(0), []
    command = train_command(killed, {**settings, "resume": True, "save_interval": 1})
    for attempt in range(KILLS):
        before, process = newest_step(killed), subprocess.Popen(command)
        while attempt % 3 and newest_step(killed) == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.5 if attempt % 3 else start_up))
        if process.poll() is not None:
            raise RuntimeError(f"Attempt {attempt} ended by itself, with {process.returncode}.")
        process.kill()
        process.wait()
        steps.append(newest_step(killed))
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    whole, resumed = outcome(folder / "whole"), outcome(killed)
    return {"steps": steps, "weights": whole[0] == resumed[0], "episodes": whole[1] == resumed[1]}


def kills() -> None:
    rows = []
    for name, task in KILLED.items():
        settings = {**SMALL, **task, "num_workers": 1, "xla": name == "in-graph"}
        if found := once(f"kills_{name}", lambda path, s=settings: kill_repeatedly(path, s)):
            counts = [len(found["steps"]), len(set(found["steps"]) - {0})]
            rows.append([name, *counts, found["weights"], found["episodes"]])
    print_table(
        ["Task", "Kills", "Checkpoints resumed from", "Same weights", "Same episodes"],
        rows,
    )


def watch_memory(folder: Path, settings: dict[str, Any]) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    process, sizes = psutil.Popen(train_command(folder, settings), stdout=subprocess.DEVNULL), []
    while process.poll() is None:
        with contextlib.suppress(OSError, ValueError, IndexError, psutil.Error):
            step = int((folder / "episodes.csv").read_text().splitlines()[-2].split(",")[0])
            sizes.append((step / settings["max_timesteps"], process.memory_info().rss / 2**20))
        time.sleep(1)
    return json.loads((folder / "summary.json").read_text()) | {
        "megabytes": np.interp([0.1, 0.5, 0.95], *zip(*sizes, strict=True)).tolist(),
        "folder": sum(path.stat().st_size for path in folder.rglob("*")) / 2**20,
    }


def long_runs() -> None:
    rows = []
    for backend, steps in (("graph", 5_000_000), ("gymnasium", 3_000_000)):
        algo = "a2c" if backend == "graph" else "ppo"
        settings = {"algo": algo, "env_name": "CartPole-v1", "env_backend": backend}
        settings |= {"max_timesteps": steps, "num_workers": 1}
        if run := once(f"long_{backend}", lambda path, s=settings: watch_memory(path, s)):
            memory = ", ".join(f"{size:.0f}" for size in run["megabytes"])
            share = f"{run['checkpoint_seconds'] / run['train_seconds']:.2%}"
            rows.append([f"{algo}, {backend}", f"{steps:,}", memory, f"{run['folder']:.1f}", share])
    print_table(["Run", "Steps", "MiB at 10%, 50%, 95%", "Folder, MiB", "Checkpoints' share"], rows)


if __name__ == "__main__":
    run_parts(kills, long_runs)
