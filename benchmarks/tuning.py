"""What `tune` gains over the defaults, on tasks that played no part in choosing them."""

import functools
import json
import resource
import shutil
import sys
from pathlib import Path
from typing import Any

from common import ROOT, Result, measured, once, print_table, run_parts

FLAGS = {
    "preset": "none",
    "max_timesteps": 30_720,
    "trials": 16,
    "confirmation_seeds": 5,
    "parallel_trials": 1,
}


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def study(settings: dict[str, Any], folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    flags = [f"--{name}={value}" for name, value in (settings | {"save_dir": folder}).items()]
    started = cpu_seconds_of_children()
    output, costs = measured([sys.executable, ROOT / "main.py", "tune", "--json", *flags])
    return json.loads(output) | costs | {"cpu_seconds": cpu_seconds_of_children() - started}


def report(name: str, **settings: Any) -> None:
    if not (result := once(name, functools.partial(study, FLAGS | settings))):
        return
    check = result["confirmation"]
    rows = [
        [side, ", ".join(f"{x:.4g}" for x in check[side]), f"{check[f'mean_{side}']:.4g}"]
        for side in ("tuned", "defaults")
    ]
    print_table(["Settings", "Return, by fresh seed", "Mean"], rows)
    print(result["best_settings"], [trial["state"] for trial in result["trials"]])
    print({name: round(result[name]) for name in ("cpu_seconds", "wall_seconds", "megabytes")})


def lander() -> None:
    report("tuned_lander", algo="ppo", env_name="LunarLanderContinuous-v3", num_episodes=15)


def lake() -> None:
    report("tuned_lake", algo="a2c", env_name="FrozenLake-v1", num_episodes=100)


def forex() -> None:
    """Needs gym-anytrading, from peers/travel.txt. Its one episode is always the same."""
    task = {"env_name": "gym_anytrading:forex-v0", "env_kwargs": "{frame_bound: [24, 524]}"}
    report("tuned_forex", algo="ppo", **task, num_episodes=1, trials=24)


if __name__ == "__main__":
    run_parts(lander, lake, forex)
