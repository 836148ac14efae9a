"""Steps per second beside other libraries, which are installed into .peers/. Needs an idle machine.

All play in turn, round after round, so that a change in the machine's pace reaches them all. Ours
is the real `train` command with its logging on; the peers log nothing. The variable ROUNDS asks
for more rounds than three.
"""

import compileall
import functools
import itertools
import json
import os
import statistics
import sys
from pathlib import Path
from typing import Any

from common import (
    RESULTS,
    ROOT,
    Result,
    measured,
    once,
    peer_python,
    print_table,
    run_parts,
    train,
)

from tf_agents_lite.backend import runtime

HERE = Path(__file__).parent
ROUNDS = int(os.getenv("ROUNDS", "3"))
PLAIN = {"preset": "none", "normalize_observations": False}
MLP = {"env_name": "CartPole-v1", "hidden_sizes": [64, 64]}
PPO = {**MLP, "algo": "ppo", "num_epochs": 4, "num_minibatches": 4, "num_steps": 128}
PONG = {"env_name": "PongNoFrameskip-v4", "preset": "paper", "hidden_sizes": []}
# The shared settings, and each player's steps: enough for several seconds.
WORK: dict[str, tuple[dict[str, Any], dict[str, int]]] = {
    "PPO, CartPole": (
        {**PPO, "num_processes": 4},
        {"sb3": 20_480, "gymnasium": 307_200},
    ),
    "In-graph PPO, CartPole": (
        {**PPO, "num_processes": 4},
        {"sb3": 20_480, "rejax": 1_536_000, "graph": 1_536_000},
    ),
    "A2C, CartPole": (
        {**MLP, "algo": "a2c", "num_processes": 8, "num_steps": 5},
        {"sb3": 30_000, "graph": 1_200_000},
    ),
    "DQN, CartPole": (  # SB3's defaults
        {**MLP, "algo": "dqn", "num_processes": 1, "num_steps": 4, "batch_size": 32, "n_step": 1}
        | {"replay_size": 10**6, "warmup_steps": 100, "target_interval": 10_000}
        | {"double_q": False, "dueling": False, "learning_rate": 1e-4, "exploration_fraction": 0.1},
        {"sb3": 16_000, "gymnasium": 60_000},
    ),
    # With no dense layers, which the two libraries put on different sides of the memory.
    "PPO, LSTM 64": (
        {**PPO, "num_processes": 8, "env_name": "CartPoleNoVelocity-v0", "memory": "lstm"}
        | {"memory_size": 64, "hidden_sizes": []},
        {"sb3": 5120, "graph": 409_600},
    ),
    # Equal steps, since a step costs more as the policy learns.
    "PPO, LunarLander": (
        {**PPO, "env_name": "LunarLander-v3", "num_processes": 16, "num_steps": 256}
        | {"num_minibatches": 64},
        {"sb3": 81_920, "envpool": 81_920},
    ),
    "PPO, Hopper": (
        {**PPO, "env_name": "Hopper-v5", "num_processes": 8, "num_steps": 256}
        | {"num_epochs": 10, "num_minibatches": 32},
        {"sb3": 30_720, "envpool": 30_720},
    ),
    "PPO, Pong": ({**PPO, **PONG, "num_processes": 8}, {"sb3": 4096, "atari": 12_288}),
    "A2C, Pong": (
        {**PONG, "algo": "a2c", "num_processes": 16, "num_steps": 5},
        {"sb3": 4000, "atari": 24_000},
    ),
}


def play(name: str, player: str, settings: dict[str, Any]) -> Result:
    def measure(folder: Path) -> Result:
        if player not in ("sb3", "rejax"):
            ours = {"env_backend": player, "device": "cpu", "profile": True}
            ours |= {} if settings.get("algo") == "dqn" else {"normalize_rewards": False}
            return train(folder, **PLAIN | ours | settings)
        given = json.dumps({**settings, "cores": runtime.usable_cores()})
        output, costs = measured([peer_python(player), HERE / "peers" / f"run_{player}.py", given])
        found = json.loads(output.splitlines()[-1])
        return {"timesteps": settings["max_timesteps"], **found, **costs}

    return once(name, measure) or sys.exit("Another copy of this script is running.")


def simulators() -> None:
    peers("PPO, LunarLander", "PPO, Hopper")


def pong() -> None:
    peers("PPO, Pong", "A2C, Pong")


def dqn() -> None:
    peers("DQN")


def headline() -> None:
    peers("PPO, CartPole")


def in_graph() -> None:
    peers("In-graph", "PPO, LSTM", "A2C, CartPole")


def peers(*works: str) -> None:
    rows = []
    for work, (shared, budgets) in (item for item in WORK.items() if item[0].startswith(works)):
        jobs = {player: {**shared, "max_timesteps": steps} for player, steps in budgets.items()}
        jobs["sb3"]["envpool"] = "envpool" in budgets
        layout = jobs["sb3"]["layout"] = play(f"speed {work} layout", "sb3", jobs["sb3"])["layout"]
        runs: dict[str, list[Result]] = {player: [] for player in budgets}
        for round, (player, settings) in itertools.product(range(ROUNDS), jobs.items()):
            runs[player].append(play(f"speed {work} {player} {round}", player, settings))
        speeds = {player: median(found, "steps_per_second") for player, found in runs.items()}
        for player, found in runs.items():
            label = "sb3 ({}, {}, {})".format(*layout) if player == "sb3" else player
            rounds = "; ".join(f"{run['steps_per_second']:,.0f}" for run in found)
            ratios = f"{speeds[player] / speeds['sb3']:.2f}"
            if "rejax" in speeds and player == "graph":
                ratios += f" ({speeds[player] / speeds['rejax']:.2f} times Rejax)"
            figures = [f"{speeds[player]:,.0f}", rounds, ratios, *costs(found), shares(found[-1])]
            rows.append([work, label, *figures])
    header = [
        "Work",
        "Player",
        "Steps/s",
        "By round",
        "Times SB3",
        "Start-up, s",
        "Compile, s",
    ]
    print_table([*header, "Peak MiB", "Environment, acting, update, %"], rows)


def shares(run: Result) -> str:
    """Of the time that counts towards the rate."""
    parts = {k: v for k, v in run.get("profile", {}).items() if k not in ("compile", "evaluation")}
    names = [name for name in ("environment", "acting", "update") if name in parts]
    return ", ".join(f"{100 * parts[name] / sum(parts.values()):.0f}" for name in names)


def costs(runs: list[Result]) -> list[str]:
    """Start-up is all the wall time that is neither compiling nor training."""
    for run in runs:
        busy = run["compile_seconds"] + run["timesteps"] / run["steps_per_second"]
        run["start_up"] = run["wall_seconds"] - run.get("train_seconds", busy)
    return [f"{median(runs, name):,.0f}" for name in ("start_up", "compile_seconds", "megabytes")]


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
        run = play(f"scaling {name}", "graph", base | change | {"profile": False})
        rows.append([name, f"{run['steps_per_second']:,.0f}", *costs([run])[1:]])
    print_table(["In-graph PPO, CartPole", "Steps/s", "Compile, s", "Peak MiB"], rows)


def workers() -> None:
    os.chdir(HERE)
    slow = {"env_name": "slow_env:SlowCartPole-v0", "num_steps": 32, "max_timesteps": 1280}
    speeds = [
        play(f"workers{count}", "gymnasium", slow | {"num_workers": count}) for count in (1, 2)
    ]
    one, two = (run["steps_per_second"] for run in speeds)
    print_table(
        ["1 worker", "2 workers", "Ratio"], [[f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]]
    )


def own_model() -> None:
    os.chdir(HERE)
    networks = {"built-in": {}, "own": {"encoder": "own_model:encoder", "hidden_sizes": []}}
    rows = []
    for backend, steps in {"graph": 1_536_000, "gymnasium": 102_400}.items():
        base = {**PPO, "num_processes": 4, "max_timesteps": steps}
        runs: dict[str, list[Result]] = {name: [] for name in networks}
        for round, (name, change) in itertools.product(range(ROUNDS), networks.items()):
            runs[name].append(play(f"own model {backend} {name} {round}", backend, base | change))
        built_in, own = (median(found, "steps_per_second") for found in runs.values())
        rows.append([backend, f"{built_in:,.0f}", f"{own:,.0f}", f"{own / built_in:.2f}"])
    print_table(["PPO, CartPole", "Built-in 64-64", "The same as a Keras encoder", "Ratio"], rows)


def acting() -> None:
    """One observation at a time, through a 64-64 policy."""
    folder = RESULTS / "acting"
    train(folder, algo="ppo", **MLP, max_timesteps=1, preset="none")
    commands = {
        "ours": [sys.executable, HERE / "peers" / "run_acting.py", folder],
        "SB3": [peer_python("sb3"), HERE / "peers" / "run_acting.py"],
    }
    found: dict[str, list[Result]] = {name: [] for name in commands}
    for _, (name, command) in itertools.product(range(ROUNDS), commands.items()):
        output, costs = measured(command)
        found[name].append(json.loads(output.splitlines()[-1]) | costs)
    columns = ("microseconds", "first_seconds", "megabytes")
    rows = [[name, *(f"{median(runs, x):.4g}" for x in columns)] for name, runs in found.items()]
    print_table(["Player", "A call, µs", "The first, s", "Peak MiB"], rows)


def command() -> None:
    """The whole of the README's first command."""
    task = {"algo": "a2c", "env_name": "CartPole-v1"}
    runs = timed("command", [task] * 3 * ROUNDS)
    row = [*spread(runs, "wall_seconds"), *costs(runs)]
    print_table(["Seconds", "By round", "Start-up, s", "Compile, s", "Peak MiB"], [row])


def memory() -> None:
    """The time until the last 100 training episodes reach a score. It needs POPGym."""
    rows = []
    for name, score in {"RepeatFirstEasy": 0.9, "CountRecallEasy": -0.5}.items():
        task = {"algo": "ppo", "memory": "lstm", "env_name": f"popgym:popgym-{name}-v0"}
        jobs = [task | {"target_return": score, "seed": seed} for seed in range(3)]
        found = timed(f"memory {name}", jobs)
        ends = "; ".join(f"{x['mean_return']:.2f} at {x['timesteps']:,}" for x in found)
        times = [*spread(found, "wall_seconds"), *spread(found, "train_seconds")]
        rows.append([name, *times, ends, costs(found)[-1]])
    times = ["The command, s", "By seed", "Training, s", "By seed"]
    print_table(["Task", *times, "Score and steps", "Peak MiB"], rows)


def timed(name: str, jobs: list[dict[str, Any]]) -> list[Result]:
    compileall.compile_dir(ROOT / "tf_agents_lite", quiet=1)  # as an installed package is
    return [once(f"{name} {k}", functools.partial(train, **job)) for k, job in enumerate(jobs)]


def spread(runs: list[Result], name: str) -> list[str]:
    return [f"{median(runs, name):.1f}", "; ".join(f"{run[name]:.1f}" for run in runs)]


def median(runs: list[Result], name: str) -> float:
    return float(statistics.median(run[name] for run in runs))


if __name__ == "__main__":
    run_parts(
        headline,
        dqn,
        simulators,
        pong,
        in_graph,
        command,
        memory,
        scaling,
        workers,
        own_model,
        acting,
    )
