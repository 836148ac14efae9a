"""Seeds, A3C and tf.distribute on two cores. `seeds` and `workers` need an idle machine.

TensorFlow's workers listen on every interface, so run `workers` behind a firewall, or within
`unshare -rn` with its loopback up.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from common import RESULTS, Result, measured, once, print_table, run_parts, train, train_command
from learning import HEADER, row

from tf_agents_lite.runs.episode_reader import read_episodes

SLOW = {"env_name": "slow_env:SlowCartPole-v0", "num_processes": 8, "num_steps": 32}
SLOW |= {"max_timesteps": 2560, "eval_interval": 0}


def seeds() -> None:
    def measure(folder: Path) -> Result:
        task = {"algo": "a2c", "env_name": "CartPole-v1", "max_timesteps": 500_000}
        alone = [train(folder / f"alone{seed}", seed=seed, **task) for seed in range(10)]
        together = folder / "together"
        _, costs = measured(train_command(together, {"seeds": list(range(10)), **task}))
        summaries = [
            json.loads((together / f"seed{seed}/summary.json").read_text()) for seed in range(10)
        ]
        same = sum(a["weights"] == b["weights"] for a, b in zip(alone, summaries, strict=True))
        return {
            "in_turn": sum(x["wall_seconds"] for x in alone),
            "together": costs["wall_seconds"],
            "same": same,
        }

    rows = [
        [
            f"{x['in_turn']:.0f}",
            f"{x['together']:.0f}",
            f"{x['together'] / x['in_turn']:.2f}",
            f"{x['same']} of 10",
        ]
        for repeat in range(3)  # such short runs time unevenly
        if (x := once(f"seeds{repeat}", measure))
    ]
    print_table(["In turn, s", "--seeds, s", "Ratio", "Identical weights"], rows)


def pinned(folder: Path, count: int, **settings: Any) -> Result:
    """A cluster of `count` workers on loopback, each on a core of its own."""
    shutil.rmtree(folder, ignore_errors=True)
    cluster = {"worker": [f"127.0.0.1:{23_450 + index}" for index in range(count)]}
    processes = [
        subprocess.Popen(
            ["taskset", "-c", str(index), *train_command(folder, settings)],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
        )
        for index in range(count)
    ]
    if any(process.wait() for process in processes):
        raise RuntimeError("A worker failed.")
    return json.loads((folder / "summary.json").read_text())


def workers() -> None:
    os.chdir(Path(__file__).parent)
    # With steps that cost next to nothing, and neither side under XLA, what is added is the sync.
    tiny = {
        "algo": "a2c",
        "env_name": "CartPole-v1",
        "num_processes": 2,
        "num_steps": 1,
        "xla": False,
    }
    tiny |= {"max_timesteps": 1200, "eval_interval": 0}
    jobs = {
        "A2C": lambda folder, count: pinned(folder, count, algo="a2c", **SLOW),
        "PPO": lambda folder, count: pinned(folder, count, algo="ppo", **SLOW),
        "A3C": lambda folder, count: train(
            folder, algo="a3c", num_workers=count, **SLOW | {"max_timesteps": 5120}
        ),
        "sync, 9,155 weights": lambda folder, count: pinned(folder, count, **tiny),
        "sync, 532,483 weights": lambda folder, count: pinned(
            folder, count, **tiny, hidden_sizes=[512, 512]
        ),
    }
    rows = []
    for name, job in jobs.items():
        runs = [
            once(f"workers {name} {n}", lambda folder, job=job, n=n: job(folder, n)) for n in (1, 2)
        ]
        one, two = (run["steps_per_second"] for run in runs)
        added = f"{2000 / two - 2000 / one:.1f}" if name.startswith("sync") else ""
        rows.append([name, f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}", added])
    print_table(["Work", "1 worker, steps/s", "2 workers", "Ratio", "Added to an update, ms"], rows)


def a3c() -> None:
    print_table(HEADER, [row("a3c", "CartPole-v1", 475, 5)])


def a3c_pong() -> None:
    print_table(HEADER, [row("a3c", "PongNoFrameskip-v4", None, 1, 10)])
    scores = read_episodes(RESULTS / "a3c_PongNoFrameskip-v4_seed0/episodes.csv")
    fifths = np.digitize(scores["step"], np.arange(1, 5) * 240_000)
    print(
        "Training games, by fifth:",
        [f"{scores['return'][fifths == i].mean():.1f}" for i in range(5)],
    )


if __name__ == "__main__":
    run_parts(seeds, workers, a3c, a3c_pong)
