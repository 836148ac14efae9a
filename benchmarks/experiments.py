"""The time of whole commands, once and for many seeds. Needs an idle machine.

A cold command begins with an empty cache, and a warm one has run before. Commands take turns,
round after round. The variable ROUNDS asks for more rounds than three.
"""

import compileall
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

import psutil
from common import RESULTS, ROOT, measured, peer_python, print_table, run_parts, train_command

import tf_agents_lite as tal

ROUNDS = int(os.getenv("ROUNDS", "3"))
FOLDER = RESULTS / "experiments"
FIRST = {"algo": "a2c", "env_name": "CartPole-v1", "quiet": True}
TEN = {"seeds": ",".join(map(str, range(10)))}
PPO = {"env_name": "CartPole-v1", "hidden_sizes": [64, 64], "num_epochs": 4, "num_minibatches": 4}
PPO |= {"num_steps": 128, "num_processes": 4, "max_timesteps": 500_000}


def ours(settings: dict[str, Any]) -> list[str]:
    return train_command(FOLDER / "run", settings)


def in_turns(commands: dict[str, Sequence[Any]], warm_only: Sequence[str] = ()) -> None:
    compileall.compile_dir(ROOT / "tf_agents_lite", quiet=1)  # as an installed package is
    os.environ["XDG_CACHE_HOME"] = str(FOLDER / "cache")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(FOLDER / "cache" / "jax")
    seconds: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            for library in ("tf_agents_lite", "jax"):
                shutil.rmtree(FOLDER / "cache" / library, ignore_errors=True)
            for state in ("warm",) if name in warm_only else ("cold", "warm"):
                shutil.rmtree(FOLDER / "run", ignore_errors=True)
                started = time.perf_counter()
                measured(command)
                seconds.setdefault(f"{name}, {state}", []).append(time.perf_counter() - started)
    rows = [
        [name, f"{statistics.median(each):.1f}", "; ".join(f"{x:.1f}" for x in each)]
        for name, each in seconds.items()
    ]
    print_table(["Command", "Seconds", "By round"], rows)


def first_command() -> None:
    commands = {
        "import tensorflow": [sys.executable, "-c", "import tensorflow"],
        "One seed": ours(FIRST),
        "Ten seeds": ours(FIRST | TEN),
    }
    in_turns(commands, warm_only=["import tensorflow"])


def rejax() -> None:
    """Rejax trains ten seeds under `vmap`, with JAX's own cache. It writes no files."""
    plain = {"preset": "none", "normalize_observations": False, "normalize_rewards": False}
    script = ROOT / "benchmarks" / "peers" / "run_rejax.py"
    commands: dict[str, Sequence[Any]] = {
        "Ten seeds": ours(PPO | plain | TEN | {"algo": "ppo", "quiet": True}),
        "Rejax": [peer_python("rejax"), script, json.dumps(PPO | {"seeds": 10})],
    }
    in_turns(commands)


def calls() -> None:
    """Repeated calls of `tal.train` in this process."""
    rows = []
    for seed in range(30):
        shutil.rmtree(FOLDER / "run", ignore_errors=True)
        started = time.process_time()
        tal.train(**FIRST, seed=seed, learning_rate=1e-3 + seed * 1e-4, save_dir=FOLDER / "run")
        seconds = time.process_time() - started
        rows.append([seed + 1, f"{seconds:.1f}", psutil.Process().memory_info().rss >> 20])
    print_table(["Call", "CPU seconds", "Resident MiB"], rows)


if __name__ == "__main__":
    run_parts(first_command, rejax, calls)
