"""Steps per second beside other libraries, which are installed into .peers/. Needs an idle machine.

All play in turn, round after round, so that a change in the machine's pace reaches them all. Ours
is the real `train` command with its logging on; the peers log nothing.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from common import ROOT, Result, measured, once, print_table, run_parts, train

HERE = Path(__file__).parent
ROUNDS = 3
PLAIN = {"preset": "none", "normalize_observations": False, "normalize_rewards": False}
MLP = {"env_name": "CartPole-v1", "hidden_sizes": [64, 64]}
PPO = {**MLP, "algo": "ppo", "num_epochs": 4, "num_minibatches": 4, "num_steps": 128}
PONG = {"env_name": "PongNoFrameskip-v4", "preset": "paper", "hidden_sizes": []}
# The shared settings, and each player's steps: enough for five to ten seconds.
WORK: dict[str, tuple[dict[str, Any], dict[str, int]]] = {
    "PPO, CartPole": (
        {**PPO, "num_processes": 4},
        {"sb3": 20_480, "graph": 768_000, "rejax": 614_400, "gymnasium": 76_800},
    ),
    "A2C, CartPole": (
        {**MLP, "algo": "a2c", "num_processes": 8, "num_steps": 5},
        {"sb3": 30_000, "graph": 1_200_000},
    ),
    "PPO, LSTM 64": (
        {**PPO, "num_processes": 8, "env_name": "CartPoleNoVelocity-v0", "memory": "lstm"}
        | {"memory_size": 64},
        {"sb3": 6144, "graph": 153_600},
    ),
    "PPO, LunarLander": (
        {**PPO, "env_name": "LunarLander-v3", "num_processes": 16, "num_steps": 256}
        | {"num_minibatches": 64},
        {"sb3": 16_384, "gymnasium": 49_152},
    ),
    "PPO, Hopper": (
        {**PPO, "env_name": "Hopper-v5", "num_processes": 8, "num_steps": 256}
        | {"num_epochs": 10, "num_minibatches": 32},
        {"sb3": 10_240, "gymnasium": 30_720},
    ),
    "PPO, Pong": ({**PPO, **PONG, "num_processes": 8}, {"sb3": 2048, "atari": 4096}),
    "A2C, Pong": (
        {**PONG, "algo": "a2c", "num_processes": 16, "num_steps": 5},
        {"sb3": 3200, "atari": 5600},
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


def play(player: str, settings: dict[str, Any], folder: Path) -> Result:
    if player not in ("sb3", "rejax"):
        return train(folder, **{**PLAIN, **settings}, env_backend=player, profile=player != "graph")
    command = [peer_python(player), HERE / "peers" / f"run_{player}.py", json.dumps(settings)]
    output, costs = measured(command)
    return {"timesteps": settings["max_timesteps"], **json.loads(output.splitlines()[-1]), **costs}


def peers() -> None:
    rows = []
    for work, (shared, budgets) in WORK.items():
        jobs = {player: {**shared, "max_timesteps": steps} for player, steps in budgets.items()}
        best = once(f"speed {work} layout", functools.partial(play, "sb3", jobs["sb3"])) or {}
        jobs["sb3"]["layout"] = best["layout"]
        runs: dict[str, list[Result]] = {player: [] for player in budgets}
        for round in range(ROUNDS):
            for player, settings in jobs.items():
                name = f"speed {work} {player} {round}"
                if run := once(name, functools.partial(play, player, settings)):
                    runs[player].append(run)
        for player, found in runs.items():
            speed = median(found, "steps_per_second")
            label = "sb3 ({}, {})".format(*best["layout"]) if player == "sb3" else player
            rounds = "; ".join(f"{run['steps_per_second']:,.0f}" for run in found)
            ratio = speed / median(runs["sb3"], "steps_per_second")
            rows.append([work, label, f"{speed:,.0f}", rounds, f"{ratio:.2f}", *costs(found)])
    header = ["Work", "Player", "Steps/s", "By round", "Times SB3"]
    print_table([*header, "Start-up, s", "Compile, s", "Peak MiB"], rows)


def costs(runs: list[Result]) -> list[str]:
    """Start-up is all the wall time that is neither compiling nor training."""
    for run in runs:
        busy = run["compile_seconds"] + run["timesteps"] / run["steps_per_second"]
        run["start_up"] = run["wall_seconds"] - run.get("train_seconds", busy)
    return [f"{median(runs, name):,.0f}" for name in ("start_up", "compile_seconds", "megabytes")]


def environments() -> None:
    """One environment alone, on random actions."""
    rows = []
    for name in ("CartPole-v1", "LunarLander-v3", "Hopper-v5"):
        env = gym.make(name)
        env.reset(seed=0)
        actions = [env.action_space.sample() for _ in range(10_000)]
        started = time.perf_counter()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        rows.append([name, f"{len(actions) / (time.perf_counter() - started):,.0f}"])
    print_table(["Environment", "Steps/s"], rows)


def scaling() -> None:
    base = {**PPO, "num_processes": 16, "max_timesteps": 819_200}
    changes = {
        "16 x 128 steps, 64-64": {},
        "10 times the environments": {"num_processes": 160},
        "10 times the rollout": {"num_steps": 1280},
        "10 times the weights (208-208)": {"hidden_sizes": [208, 208], "max_timesteps": 204_800},
    }
    rows = []
    for name, change in changes.items():
        if run := once(f"scaling {name}", functools.partial(play, "graph", base | change)):
            rows.append([name, f"{run['steps_per_second']:,.0f}", *costs([run])[1:]])
    print_table(["In-graph PPO, CartPole", "Steps/s", "Compile, s", "Peak MiB"], rows)


def workers() -> None:
    os.chdir(HERE)
    slow = {"env_name": "slow_env:SlowCartPole-v0", "num_steps": 32, "max_timesteps": 1280}
    speeds = [
        once(f"workers{count}", functools.partial(train, **slow, num_workers=count)) or {}
        for count in (1, 2)
    ]
    one, two = (run["steps_per_second"] for run in speeds)
    print_table(
        ["1 worker", "2 workers", "Ratio"], [[f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]]
    )


def median(runs: list[Result], name: str) -> float:
    return float(statistics.median(run[name] for run in runs))


if __name__ == "__main__":
    run_parts(peers, environments, scaling, workers)
