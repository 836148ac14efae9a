"""The defaults on tasks without a preset, beside Stable-Baselines3's.

It needs the packages in peers/travel.txt, and SB3_PYTHON: an interpreter with those of
peers/sb3.txt as well.
"""

import functools
import importlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, Result, once, print_table, run_parts, seeds_scored
from scipy import stats
from travel_tasks import HELD_OUT, STEPS, TASKS, is_discrete, make, score

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime


def measure(algo: str, name: str, seed: int, folder: Path) -> Result:
    """The CPU time is that of all of `train`, compiling included. Neither side counts imports."""
    runtime.load_tensorflow()
    importlib.import_module("tf_agents_lite.experiment.building")
    make(name)
    shutil.rmtree(folder, ignore_errors=True)
    started = time.process_time()
    settings = {"max_timesteps": STEPS, "seed": seed, "threads": 1, "num_workers": 1}
    run = tal.train(algo=algo, env=lambda: make(name), save_dir=folder, quiet=True, **settings)
    seconds, policy = time.process_time() - started, tal.load(run)
    mean = score(name, lambda seen: policy.act(seen, deterministic=True)[0])
    return {"score": mean, "cpu_seconds": seconds}


def measure_peer(algo: str, name: str, seed: int, folder: Path) -> Result:
    script = ROOT / "benchmarks" / "peers" / "sb3_defaults.py"
    output = subprocess.check_output([os.environ["SB3_PYTHON"], script, algo, name, str(seed)])
    return dict(json.loads(output.splitlines()[-1]))


def in_turns(algo: str, name: str, seeds: int) -> list[list[Result]]:
    """Our runs and SB3's. They alternate, since the machine's pace drifts."""
    sides: dict[str, list[Any]] = {algo: [], f"sb3_{algo}": []}
    for seed in range(seeds):
        for (side, runs), how in zip(sides.items(), (measure, measure_peer), strict=True):
            place = f"defaults/{side}/{name.replace('/', '_')}/seed{seed}"
            runs.append(once(place, functools.partial(how, algo, name, seed)))
    return [list(filter(None, runs)) for runs in sides.values()]


def cells(runs: list[Result]) -> list[str]:
    scores = [run["score"] for run in runs]
    each = f" ({', '.join(f'{x:.3g}' for x in scores)})" if len(runs) > 1 else ""
    return [f"{np.mean(scores):.3g}{each}", f"{np.mean([x['cpu_seconds'] for x in runs]):.0f}"]


def compare(algo: str, names: Iterable[str], seeds: int) -> None:
    """The lead's interval is Welch's, at 95%."""
    rows = []
    for name in names:
        ours, theirs = sides = in_turns(algo, name, seeds)
        scores = [[run["score"] for run in runs] for runs in sides]
        low, high = stats.ttest_ind(*scores, equal_var=False).confidence_interval()
        rows.append([algo, name, *cells(ours), *cells(theirs), f"{low:.3g} to {high:.3g}"])
    print_table(["Algorithm", "Task", "Return", "CPU, s", "SB3's", "Its CPU, s", "Lead"], rows)


def ppo() -> None:
    compare("ppo", HELD_OUT, 3)


def a2c() -> None:
    compare("a2c", TASKS, 5)


def dqn() -> None:
    compare("dqn", filter(is_discrete, TASKS), 5)


def pendulum() -> None:
    rows = []
    for algo, steps, seeds in (("ppo", 30_000, 5), ("ppo", 150_000, 1)):
        settings = {"env_name": "Pendulum-v1", "preset": "none", "max_timesteps": steps}
        runs = seeds_scored(f"defaults/pendulum_{algo}_{steps}", seeds, algo=algo, **settings)
        rows.append([algo, steps, ", ".join(f"{x['eval']['mean_return']:.0f}" for x in runs)])
    print_table(["Algorithm", "Steps", "Return, by seed"], rows)


if __name__ == "__main__":
    run_parts(ppo, pendulum, a2c, dqn)
