"""Steps per second beside other libraries, which are installed into .peers/. Needs an idle machine.

All play in turn, round after round, so that a change in the machine's pace reaches them all. Ours
is the real `train` command with its logging on; the peers log nothing.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import ROOT, Result, once, print_table, run_parts, train

HERE = Path(__file__).parent
ROUNDS = 3
PLAIN = {"preset": "none", "normalize_observations": False, "normalize_rewards": False}
POLE = {"env_name": "CartPole-v1", "hidden_sizes": [64, 64]}
PPO = {**POLE, "algo": "ppo", "num_epochs": 4, "num_minibatches": 4, "num_steps": 128}
# The shared settings, and each player's steps: enough for about ten seconds.
WORK: dict[str, tuple[dict[str, Any], dict[str, int]]] = {
    "PPO, 4 x 128": (
        {**PPO, "num_processes": 4},
        {"sb3": 30_720, "graph": 1_024_000, "rejax": 768_000, "gymnasium": 122_880},
    ),
    "A2C, 8 x 5": (
        {**POLE, "algo": "a2c", "num_processes": 8, "num_steps": 5},
        {"sb3": 40_000, "graph": 2_000_000},
    ),
    "PPO with LSTM 64, 8 x 128": (
        {**PPO, "num_processes": 8, "env_name": "CartPoleNoVelocity-v0", "memory": "lstm"}
        | {"memory_size": 64},
        {"sb3": 8192, "graph": 204_800},
    ),
}


def peer_python(name: str) -> Path:
    home = ROOT / ".peers" / name
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        requirements = HERE / "peers" / f"{name}.txt"
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        (home / "installed").touch()
    return python


def play(folder: Path, player: str, settings: dict[str, Any]) -> Result:
    if player in ("graph", "gymnasium"):
        return train(folder, **PLAIN, **settings, env_backend=player)
    command = [peer_python(player), HERE / "peers" / f"run_{player}.py", json.dumps(settings)]
    return dict(json.loads(subprocess.check_output(command).splitlines()[-1]))


def peers() -> None:
    rows = []
    for number, (work, (shared, budgets)) in enumerate(WORK.items()):
        runs: dict[str, list[Result]] = {player: [] for player in budgets}
        for round in range(ROUNDS):
            for player, steps in budgets.items():
                job = (player, {**shared, "max_timesteps": steps})
                if run := once(f"speed{number}_{player}_{round}", lambda f, j=job: play(f, *j)):
                    runs[player].append(run)
        for player, found in runs.items():
            speed, compiling = median(found, "steps_per_second"), median(found, "compile_seconds")
            rounds = "; ".join(f"{run['steps_per_second']:,.0f}" for run in found)
            ratio = speed / median(runs["sb3"], "steps_per_second")
            rows.append([work, player, f"{speed:,.0f}", f"{ratio:.1f}", rounds, f"{compiling:.0f}"])
    print_table(["Work", "Player", "Steps/s", "Times SB3", "By round", "Compile, s"], rows)


def workers() -> None:
    os.chdir(HERE)
    slow = {"env_name": "slow_env:SlowCartPole-v0", "num_steps": 32, "max_timesteps": 2560}
    speeds = [
        once(f"workers{count}", lambda f, n=count: train(f, **slow, num_workers=n)) or {}
        for count in (1, 2)
    ]
    one, two = (run["steps_per_second"] for run in speeds)
    print_table(
        ["1 worker", "2 workers", "Ratio"], [[f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]]
    )


def median(runs: list[Result], name: str) -> float:
    return float(statistics.median(run[name] for run in runs))


if __name__ == "__main__":
    run_parts(peers, workers)
