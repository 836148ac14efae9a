"""Offline RL: returns on recorded MuJoCo data, icu-sepsis, the verdict's honesty, and its cost.

Needs `mujoco` and `icu-sepsis`. Defaults were tuned on seed 100. SEEDS=1 runs fewer.
"""

import functools
import json
import os
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import RESULTS, ROOT, Result, once, peer_python, print_table, run_parts, train
from offline_tasks import Pair, pairs

import tf_agents_lite as tal

sys.path.insert(0, str(ROOT))
from examples import building

SEEDS = range(int(os.getenv("SEEDS", 3)))
DATA = RESULTS / "offline" / "data"
TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5")
LOGS = [f"{task}-{kind}" for task in TASKS for kind in ("medium", "replay")]
EPISODES = 10  # as for d3rlpy, and from the same seeds
ONE_CORE = {"threads": 1, "quiet": True}


def recorded(name: str) -> Path:
    if not (path := DATA / f"{name}.parquet").exists():
        script = ROOT / "benchmarks" / "offline_data.py"
        subprocess.run([sys.executable, script, name.rpartition("-")[0], DATA], check=True)
    return path


def on_mujoco(algo: str, name: str, seed: int, folder: Path) -> Result:
    actions = ",".join(pd.read_parquet(recorded(name)).filter(regex=r"^a\d"))
    log = {"logged_data": recorded(name), "action_column": actions}
    run, policy = train(folder, algo=algo, seed=seed, **log, **ONE_CORE), tal.load(folder)
    envs = gym.make_vec(name.rpartition("-")[0], EPISODES, "sync")
    observations, _ = envs.reset(seed=10_000)
    returns, is_playing = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while is_playing.any():
        action = np.column_stack(list(policy.act(observations)[0].values()))
        observations, rewards, terminated, truncated, _ = envs.step(action)
        returns += is_playing * rewards
        is_playing &= ~(terminated | truncated)
    return run | {"return": returns.mean()}


def ours(algo: str) -> None:
    rows = {}
    for seed in SEEDS:
        for name in LOGS:
            run = once(
                f"offline/{algo}_{name}_{seed}", functools.partial(on_mujoco, algo, name, seed)
            )
            rows.setdefault(name, []).extend(filter(None, [run]))
    print_table(
        [algo, "Logged return", "Return", "Verdict", "CPU seconds"],
        [
            [
                name,
                f"{runs[0]['logged_return']:,.0f}",
                *map("; ".join, zip(*map(cells, runs), strict=True)),
            ]
            for name, runs in rows.items()
        ],
    )


def cells(run: Result, digits: int = 0) -> list[str]:
    low, high = run["fqe"]["low"], run["fqe"]["high"]
    interval = "" if low is None else f" ({low:,.{digits}f} to {high:,.{digits}f})"
    return [f"{run['return']:,.{digits}f}", run["verdict"] + interval, f"{run['cpu_seconds']:.0f}"]


def iql() -> None:
    ours("iql")


def cloning() -> None:
    ours("bc")


def d3rlpy() -> None:
    def measure(algo: str, name: str, _: Path) -> Result:
        command = [peer_python("d3rlpy"), ROOT / "benchmarks/peers/run_d3rlpy.py", algo]
        printed = subprocess.check_output([*command, recorded(name), "0"], text=True)
        return dict(json.loads(printed.splitlines()[-1]))

    rows = []
    for algo in ("iql", "rebrac"):
        for name in LOGS:
            if run := once(f"offline/d3rlpy_{algo}_{name}", functools.partial(measure, algo, name)):
                rows.append([algo, name, f"{run['return']:,.0f}", f"{run['cpu_seconds']:.0f}"])
    print_table(["d3rlpy, seed 0", "Log", "Return", "CPU seconds"], rows)


@functools.cache
def sepsis_model() -> tuple[np.ndarray, ...]:
    """Moves and rewards `[S, A, S]`, the first states' chances, and the clinicians' policy."""
    # Importing the package would need the old Gym.
    path = metadata.distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")
    with np.load(path) as arrays:
        return tuple(arrays[name] for name in ("tx_mat", "r_mat", "d_0", "expert_policy"))


def sepsis_log(seed: int, episodes: int = 50_000) -> pd.DataFrame:
    moves, rewards, first, clinicians = sepsis_model()
    random, living, steps = np.random.default_rng(seed), len(first) - 3, []
    episode, state = np.arange(episodes), random.choice(len(first), episodes, p=first)

    def draw(chances: np.ndarray) -> np.ndarray:
        return np.asarray((chances.cumsum(1) > random.random((len(chances), 1))).argmax(1))

    while len(state):
        after = draw(moves[state, action := draw(clinicians[state])])
        row = {"episode": episode, "state": state, "action": action}
        row |= {"reward": rewards[state, action, after], "terminated": after >= living}
        steps.append(pd.DataFrame(row))
        episode, state = episode[after < living], after[after < living]
    return pd.concat(steps).sort_values("episode", kind="stable", ignore_index=True)


def sepsis_value(actions: np.ndarray) -> float:
    """The chance of survival under the policy that takes `actions` in the living states."""
    moves, rewards, first, _ = sepsis_model()
    states = np.arange(len(actions))
    own = moves[states, actions]
    paid = (own * rewards[states, actions]).sum(1)
    return float(first[states] @ np.linalg.solve(np.eye(len(states)) - own[:, states], paid))


def sepsis() -> None:
    def measure(seed: int, folder: Path) -> Result:
        sepsis_log(seed).to_parquet(path := folder.with_suffix(".parquet"))
        run = train(folder, algo="iql", logged_data=path, seed=seed, **ONE_CORE)
        actions, _ = tal.load(folder).act({"state": np.arange(713)})
        return run | {"return": sepsis_value(actions["action"])}

    runs = [once(f"offline/sepsis{x}", functools.partial(measure, x)) for x in SEEDS]
    print_table(
        ["icu-sepsis: true value", "Verdict", "CPU seconds"], [cells(x, 3) for x in runs if x]
    )


def honesty() -> None:
    def judged(pair: Pair) -> Result:
        actions = list(pair.policy({name: x.to_numpy() for name, x in pair.log.head(1).items()}))

        def policy(row: dict) -> dict:
            return {name: np.asarray(x).item() for name, x in pair.policy(row).items()}

        found = tal.evaluate(policy, logged_data=pair.log, action_column=actions)
        return found | {k: x for k, x in pair._asdict().items() if k not in ("log", "policy")}

    rows = []
    for seed in SEEDS:
        kept = once(
            f"offline/pairs{seed}", lambda _, x=seed: {"pairs": list(map(judged, pairs(x)))}
        )
        counts: Counter[str] = Counter()
        for x in kept["pairs"] if kept else ():
            is_open = x["verdict"] == "cannot tell"
            counts["right"] += is_open or x["fqe"]["low"] <= x["truth"] <= x["fqe"]["high"]
            counts["flattered"] += x["verdict"] == "better" and x["truth"] < x["logged_truth"]
            counts["covered" if x["is_covered"] else "uncovered"] += is_open
            counts["clear"] += x["verdict"] in ("better", "worse")
        rows.append(
            [seed, *(counts[x] for x in ("right", "flattered", "covered", "uncovered", "clear"))]
        )
    header = ["Seed", "Truth in the interval, or cannot tell, of 60", "Better, said of a worse one"]
    header += ["Cannot tell, of 40 well covered", "Of 20 poorly covered", "Better or worse"]
    print_table(header, rows)


def on_building(seed: int, days: int, settings: dict, folder: Path) -> Result:
    building.write_log(path := f"{folder}.csv", days, seed)
    log = {"logged_data": path, "action_column": "mode,level"}
    run = train(folder, algo="iql", seed=seed, **log, **settings, **ONE_CORE)
    played = tal.evaluate(folder, env=building.Building, log_info="cost")
    return run | {"return": played["mean_return"], "cost": played["info"]["cost"]["total"]}


def plant() -> None:
    """30,000 rows to the verdict, ten times as many, and under a limit on costs."""
    cases = [(f"plant{seed}", seed, 313, {}) for seed in SEEDS]
    cases += [("plant_large", 0, 3130, {}), ("plant_limit", 0, 313, {"cost_limit": 2})]
    rows = []
    for name, *case in cases:
        if run := once(f"offline/{name}", functools.partial(on_building, *case)):
            logged = [f"{run['rows']:,}", f"{run['logged_return']:.2f}"]
            rows.append(
                [name, *logged, *cells(run, 2), f"{run['megabytes']:,.0f}", f"{run['cost']:.2f}"]
            )
    print_table(["Run", "Rows", "Logged", "Return", "Verdict", "CPU seconds", "MiB", "Cost"], rows)


def online() -> None:
    """SAC goes on from seed 0's policies, and both play the same episodes."""

    def measure(origin: Path, env_name: str, folder: Path) -> Result:
        settings = {"env_name": env_name, "max_timesteps": 24_000, "num_workers": 1}
        train(folder, algo="sac", init_from=origin, **settings, **ONE_CORE)
        played = (tal.evaluate(x, env_name=env_name, num_episodes=20) for x in (origin, folder))
        return {"returns": [x["mean_return"] for x in played]}

    rows = []
    for algo, name in (
        ("iql", "Walker2d-v5-replay"),
        ("iql", "Hopper-v5-replay"),
        ("bc", "Hopper-v5-medium"),
    ):
        origin = f"offline/{algo}_{name}_0"
        once(origin, functools.partial(on_mujoco, algo, name, 0))
        going_on = functools.partial(measure, RESULTS / origin, name.rpartition("-")[0])
        if run := once(f"{origin}_online", going_on):
            rows.append([algo, name, *(f"{x:,.0f}" for x in run["returns"])])
    print_table(["From", "Log", "Its return", "After 24,000 steps of SAC"], rows)


if __name__ == "__main__":
    run_parts(iql, cloning, d3rlpy, sepsis, honesty, plant, online)
