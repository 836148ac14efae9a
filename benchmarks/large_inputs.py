"""What large and oversized inputs, many agents and many runs cost. For Linux."""

import functools
import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
from common import ROOT, print_table, run_parts

import tf_agents_lite as tal
from tf_agents_lite.config import yaml_files
from tf_agents_lite.runs.folder import RunFolder

sys.path.insert(0, str(ROOT))
from tests.algorithms.worlds import Secrets

CAP_BYTES = 6_000_000 * 1024  # as `ulimit -v 6000000`


class Wide(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (100_000,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(100_000, np.float32), {}


def write_run(path: Path, rows: int = 100, numbers: int = 0) -> RunFolder:
    """A run with `rows` of episodes.csv, and an array of `numbers` in its env_kwargs."""
    path.mkdir()
    folder, kwargs = RunFolder(path), {"prices": np.linspace(0, 1, numbers)}
    settings = {"algo": "ppo", "env_name": "CartPole-v1", "env_kwargs": kwargs}
    folder.begin(yaml_files.dump(settings), 0)
    lines = (f"{200 * row},{row % 500}.25,200,{row / 100:.3f},1\n" for row in range(1, rows + 1))
    folder.episodes.write_text("step,return,length,seconds,episodes\n" + "".join(lines))
    return folder


def commands(home: Path) -> Iterator[tuple[str, list[str]]]:
    for rows in (15_000, 150_000):
        yield f"episodes.csv of {rows:,} rows", ["compare", write_run(home / f"r{rows}", rows).path]
    for numbers in (2_500, 25_000):
        folder = write_run(home / f"n{numbers}", numbers=numbers)
        yield f"a run's config.yaml with {numbers:,} numbers", ["compare", folder.path]
    huge = write_run(home / "huge")
    os.truncate(huge.episodes, 10 * 2**30)
    yield "episodes.csv of 10 GiB", ["compare", huge.path]
    yield "a config of 10 GiB", [f"--config={huge.episodes}"]
    yield "a search file of 10 GiB", ["tune", "--env_name=CartPole-v1", f"--search={huge.episodes}"]
    levels = [f"  l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    (home / "aliases.yaml").write_text("\n".join(["env_kwargs:", "  l0: &l0 1", *levels]))
    yield "a config whose aliases expand to 9^12 values", [f"--config={home / 'aliases.yaml'}"]
    wide = ["--env_name=large_inputs:Wide", "--hidden_sizes=2048", f"--logs_dir={home}"]
    yield "100,000 floats into a layer of 2,048", wide


def measure(arguments: list[str]) -> list[str]:
    process = subprocess.Popen(
        [sys.executable, ROOT / "main.py", *arguments],
        cwd=Path(__file__).parent,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    outcome = {0: "read", 2: "refused"}.get(os.waitstatus_to_exitcode(status), "failed")
    return [outcome, f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1024:.0f}"]


def files() -> None:
    """Each is given to the command, in a process with a cap on its memory."""
    with tempfile.TemporaryDirectory() as scratch:
        table = [[name, *measure(arguments)] for name, arguments in commands(Path(scratch))]
    print_table(["Input", "Outcome", "CPU seconds", "Peak resident MiB"], table)


def seconds_to_first_update(count: int) -> float:
    env, started = functools.partial(Secrets, count), time.process_time()
    with (
        tempfile.TemporaryDirectory() as scratch,
        tal.Trainer(algo="seac", env=env, logs_dir=scratch, quiet=True) as trainer,
    ):
        trainer.learn(1)
    return time.process_time() - started


def agents() -> None:
    seconds_to_first_update(2)  # so that no figure includes imports
    rows = [[count, f"{seconds_to_first_update(count):.0f}"] for count in (2, 5, 10, 50)]
    print_table(["Agents", "CPU seconds to SEAC's first update"], rows)


def resident() -> str:
    gc.collect()
    return f"{psutil.Process().memory_info().rss / 2**20:.0f}"


def long_use() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sizes = []
        for _ in range(15):
            settings = {"algo": "a2c", "env_name": "CartPole-v1", "max_timesteps": 512}
            run = tal.train(**settings, logs_dir=scratch, quiet=True)
            sizes.append(resident())
        print("Resident MiB after each call of train:", *sizes)
        policy, sizes = tal.load(run), []
        for size in range(1, 1001):
            policy.act(np.zeros((size, 4), np.float32))
            if size in (1, 100, 1000):
                sizes.append(resident())
        print("After acting on batches of every size up to 1, 100 and 1,000:", *sizes)


if __name__ == "__main__":
    run_parts(files, agents, long_use)
