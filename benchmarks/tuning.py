"""What `tune` gains over the defaults, on tasks that played no part in choosing those.

The search was designed on FrozenLake, FlappyBird, the discrete LunarLander and the double pendulum.
The tasks need MuJoCo and the packages in peers/travel.txt.
Each study begins with an empty cache. Then its `best.yaml` and the defaults both train on ten seeds
that it never saw.
"""

import functools
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, Result, measured, once, print_table, released, run_parts
from scipy import stats

import tf_agents_lite as tal

TASK = {"preset": "none", "max_timesteps": 30_720}
STUDY = {"trials": 16, "parallel_trials": 1}
FRESH_SEEDS = range(500, 510)


def study(settings: dict[str, Any], folder: Path, code: Path = ROOT) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = f"{folder}_cache"
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    flags = [f"--{name}={value}" for name, value in (settings | {"save_dir": folder}).items()]
    output, costs = measured([sys.executable, code / "main.py", "tune", "--json", *flags])
    return json.loads(output) | costs


def fresh_scores(settings: dict[str, Any], episodes: int, folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    scores = []
    for seed in FRESH_SEEDS:
        run = tal.train(**settings, seed=seed, save_dir=folder / str(seed), quiet=True, threads=1)
        scores.append(
            tal.evaluate(
                run.directory, num_episodes=episodes, seed=seed, env_name=settings["env_name"]
            )["mean_return"]
        )
    return {"scores": scores}


def report(name: str, num_episodes: int, **task: Any) -> None:
    task = TASK | task
    flags = task | STUDY | {"num_episodes": num_episodes}
    if not (result := once(f"tuning/{name}", functools.partial(study, flags))):
        return
    print(result["best_settings"], {x: round(result[x]) for x in ("cpu_seconds", "megabytes")})
    if not result["beat_defaults"]:
        print(f"{name}: the study kept the defaults.\n")
        return
    sides = {"tuned": task | result["best_settings"], "defaults": task}
    scores = {}
    for side, settings in sides.items():
        measure = functools.partial(fresh_scores, settings, num_episodes)
        scores[side] = (once(f"tuning/{name}_{side}", measure) or {})["scores"]
    rows = [[k, ", ".join(f"{x:.3g}" for x in v), f"{np.mean(v):.3g}"] for k, v in scores.items()]
    print_table([name, "Return, by fresh seed", "Mean"], rows)
    gain = stats.ttest_ind(*scores.values(), equal_var=False).confidence_interval()
    print(f"The gain's 95% interval: {gain.low:.3g} to {gain.high:.3g}\n")


def lander() -> None:
    report("lander", 15, algo="ppo", env_name="LunarLanderContinuous-v3")


def forex() -> None:
    """Its one episode is always the same."""
    task = {"env_name": "gym_anytrading:forex-v0", "env_kwargs": "{frame_bound: [24, 524]}"}
    report("forex", 1, algo="ppo", **task)


def recall() -> None:
    report("recall", 50, algo="ppo", env_name="popgym:popgym-CountRecallEasy-v0")


def swimmer() -> None:
    report("swimmer", 10, algo="ppo", env_name="Swimmer-v5")


def reacher() -> None:
    report("reacher", 50, algo="a2c", env_name="Reacher-v5")


def pusher() -> None:
    report("pusher", 30, algo="a2c", env_name="Pusher-v5")


def double_pendulum() -> None:
    report("double_pendulum", 20, algo="a2c", env_name="InvertedDoublePendulum-v5")


def cost() -> None:
    """A study's CPU seconds, beside the last release's."""
    rows = []
    for env in ("CartPole-v1", "FrozenLake-v1"):  # in-graph, and through Gymnasium
        flags = TASK | STUDY | {"algo": "a2c", "env_name": env, "num_episodes": 100}
        row = [env]
        for name, code in (("ours", ROOT), ("released", released())):
            found = once(f"tuning/cost_{env}_{name}", functools.partial(study, flags, code=code))
            row.append(f"{found['cpu_seconds']:.0f}" if found else "")
        rows.append(row)
    print_table(["Environment", "Ours", "Released"], rows)


if __name__ == "__main__":
    run_parts(lander, forex, recall, swimmer, reacher, pusher, double_pendulum, cost)
