"""What `tune` gains over the defaults, on a task that played no part in choosing them."""

import json
import resource
import shutil
import sys
from pathlib import Path

from common import ROOT, Result, measured, once, print_table, run_parts

FLAGS = {
    "algo": "ppo",
    "env_name": "LunarLanderContinuous-v3",
    "preset": "none",
    "max_timesteps": 30_720,
    "trials": 16,
    "num_episodes": 15,
    "confirmation_seeds": 5,
    "parallel_trials": 1,
}


def study(folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    flags = [f"--{name}={value}" for name, value in (FLAGS | {"save_dir": folder}).items()]
    output, costs = measured([sys.executable, ROOT / "main.py", "tune", "--json", *flags])
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output) | costs | {"cpu_seconds": usage.ru_utime + usage.ru_stime}


def lander() -> None:
    if not (result := once("tuned_lander", study)):
        return
    check, rows = result["confirmation"], []
    for side in ("tuned", "defaults"):
        rows.append(
            [side, ", ".join(f"{x:.0f}" for x in check[side]), round(check[f"mean_{side}"])]
        )
    print_table(["Settings", "Return, by fresh seed", "Mean"], rows)
    print(result["best_settings"], [trial["state"] for trial in result["trials"]])
    print({name: round(result[name]) for name in ("cpu_seconds", "wall_seconds", "megabytes")})


if __name__ == "__main__":
    run_parts(lander)
