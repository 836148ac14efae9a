"""The CPU time of each feature on a small and a large made-up input.

The command starts with an empty cache. The same call is then made in this process, which has
TensorFlow loaded.
"""

import functools
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from common import RESULTS, ROOT, Result, measured, once, print_table, run_parts
from large_inputs import write_run

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime

FOLDER = RESULTS / "features"
ONE_CORE = {"threads": 1, "num_workers": 1}
HEADER = ["Feature", "Size", "Command, s", "Its MiB", "Python, s"]


class Guess(gym.Env):
    """Choice 1 pays the first of some random numbers. Every choice but 0 has a cost."""

    def __init__(self, numbers: int, choices: int, steps: int) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (numbers,))
        self.action_space = gym.spaces.Discrete(choices)
        self._numbers, self._steps = numbers, steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._left = self._steps
        return self._draw(), {}

    def step(self, action: int) -> Any:
        reward = float(self._seen[0]) * (action == 1)
        self._left -= 1
        return self._draw(), reward, self._left == 0, False, {"cost": float(action > 0)}

    def _draw(self) -> np.ndarray:
        self._seen = self.np_random.random(self._numbers, np.float32)
        return self._seen


def row(name: str, size: str, command: str, paths: Sequence[Path], **settings: Any) -> list[Any]:
    """A setting that is a function is given a new folder, and returns its value."""

    def given(folder: Path) -> Result:
        return {key: x(folder) if callable(x) else x for key, x in settings.items()}

    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(FOLDER / "cache", ignore_errors=True)
        runtime.load_tensorflow()
        flags = [f"--{key}={value}" for key, value in given(folder / "command").items()]
        _, costs = measured([sys.executable, ROOT / "main.py", command, *paths, *flags])
        function: Callable[..., object] = getattr(tal, command.replace("eval", "evaluate"))
        started = time.process_time()
        function(*paths, **given(folder / "python"))
        return costs | {"python_seconds": time.process_time() - started}

    found = once(f"features/{name}_{size}", measure) or {}
    figures = (found["cpu_seconds"], found["megabytes"], found["python_seconds"])
    return [name, size, *map(format, figures, (".1f", ",.0f", ".1f"))]


def trained(name: str, size: str, **settings: Any) -> list[Any]:
    return row(name, size, "train", [], save_dir=lambda folder: folder, quiet=True, **settings)


def run_of(name: str, size: str) -> list[Path]:
    return [FOLDER / f"{name}_{size}" / "command"]


def online() -> None:
    sizes = {"small": (4, 2, 20), "large": (500, 100, 1000)}
    features: dict[str, Result] = {
        "ppo": {},
        "cost_limit": {"cost_limit": 5},
        "lru": {"memory": "lru"},
        "transformer": {"memory": "transformer"},
        "discrete_sac": {"algo": "sac", "max_timesteps": 3000},
        "dqn_lstm": {"algo": "dqn", "memory": "lstm", "max_timesteps": 3000},
    }
    rows = []
    for size, (numbers, choices, steps) in sizes.items():
        task = {"env_name": "features:Guess", "max_timesteps": 30_000, **ONE_CORE}
        task["env_kwargs"] = {"numbers": numbers, "choices": choices, "steps": steps}
        rows += [trained(name, size, **task | own) for name, own in features.items()]
        for kind in ("tflite", "onnx"):
            output = functools.partial(Path.with_suffix, suffix=f".{kind}")
            rows.append(row(kind, size, "export", run_of("transformer", size), output=output))
    print_table(HEADER, rows)


def write_log(name: str, rows: int, numbers: int, choices: int, steps: int | None) -> Path:
    """Random play of `Guess`: in episodes of `steps`, or else as a bandit."""
    random = np.random.default_rng(list(name.encode()))
    table = pd.DataFrame(random.random((rows, numbers)).round(4)).add_prefix("x")
    chosen = random.integers(choices, size=rows)
    table["action"], table["reward"] = [f"item{x}" for x in chosen], table["x0"] * (chosen == 1)
    if steps:
        table["episode"] = np.arange(rows) // steps
    else:
        table["propensity"] = 1 / choices
    FOLDER.mkdir(parents=True, exist_ok=True)
    table.to_csv(path := FOLDER / f"{name}.csv", index=False)
    return path


def logs() -> None:
    rows = []
    for size, shape in {"small": (2000, 4, 2), "large": (200_000, 40, 50)}.items():
        for algo, steps in (("iql", 50), ("lints", None)):
            first, later = (write_log(f"{algo}_{size}_{x}", *shape, steps) for x in (1, 2))
            rows.append(trained(algo, size, algo=algo, logged_data=first))
            rows.append(row(f"eval_{algo}", size, "eval", run_of(algo, size), logged_data=later))
    print_table(HEADER, rows)


def comparing() -> None:
    rows = []
    for size, runs, episodes in (("small", 2, 100), ("large", 100, 10_000)):
        shutil.rmtree(group := FOLDER / f"runs_{size}", ignore_errors=True)
        group.mkdir(parents=True)
        for number in range(runs):
            write_run(group / f"run{number}", episodes)
        output = functools.partial(Path.with_suffix, suffix=".png")
        rows.append(row("compare", size, "compare", [group], output=output))
    print_table(HEADER, rows)


if __name__ == "__main__":
    os.environ["XDG_CACHE_HOME"] = str(FOLDER / "cache")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (ROOT, ROOT / "benchmarks")))
    run_parts(online, logs, comparing)
