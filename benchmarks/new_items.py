"""A shop whose items keep changing: `lints` with their features and without, beside Vowpal Wabbit,
which is installed into .peers/ and tuned on other seeds."""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # before NumPy starts

import json
import subprocess

import numpy as np
import pandas as pd
from common import ROOT, once, peer_python, print_table, run_parts
from peers.run_new_items import play
from scipy import stats

import tf_agents_lite as tal

TUNING_SEEDS, PEER_SEEDS = [100, 101], range(5)
# By the number of user features. With none, a few unlucky seeds make much of the regret.
SEEDS = {0: [*range(5), *range(1000, 1145)], 3: [*range(5), *range(1000, 1015)]}
GRID = [
    f"{exploration} -l {rate}"
    for exploration in (
        "--epsilon 0.02",
        "--epsilon 0.1",
        "--squarecb --gamma_scale 10",
        "--squarecb --gamma_scale 100",
    )
    for rate in (0.003, 0.02, 0.1)
] + [f"--squarecb --gamma_scale 100 -l {rate}" for rate in (0.5, 2.5)]


class Ours:
    def __init__(self, uses_features: bool, user_features: int, seed: int) -> None:
        self.uses_features, self.options = uses_features, {"features": user_features, "seed": seed}
        self.items: set[int] = set()

    def stock(self, items: dict[int, np.ndarray]) -> None:
        if not self.items:
            table = pd.DataFrame(items).T if self.uses_features else None
            self.bandit = tal.Bandit("lints", list(items), arm_features=table, **self.options)
            self.items = set(items)
        for item in sorted(items.keys() - self.items):
            self.bandit.add_arm(item, items[item] if self.uses_features else None)
        for item in self.items - items.keys():
            self.bandit.remove_arm(item)
        self.items = set(items)

    def choose(self, users: np.ndarray) -> np.ndarray:
        return self.bandit.choose(len(users), context=users if users.size else None)

    def learn(self, users: np.ndarray, shown: np.ndarray, rewards: np.ndarray) -> None:
        self.bandit.update(shown, rewards, context=users)


def vowpal_wabbit(setting: str, seed: int, user_features: int) -> float:
    python = peer_python("bandits", without_dependencies=["obp==0.4.1"])
    script = ROOT / "benchmarks" / "peers" / "run_new_items.py"
    command = [python, script, json.dumps([setting, seed, user_features])]
    name = f"new items {user_features} {setting} {seed}"
    return once(name, lambda _: {"regret": float(subprocess.check_output(command))})["regret"]


def ours(uses_features: bool, seed: int, user_features: int) -> float:
    player = Ours(uses_features, user_features, seed)
    name = f"new items/{user_features} {uses_features} {seed}"
    return once(name, lambda _: {"regret": play(player, seed, user_features)})["regret"]


def regret() -> None:
    rows = []
    for users, seeds in SEEDS.items():
        best = min(GRID, key=lambda x: sum(vowpal_wabbit(x, seed, users) for seed in TUNING_SEEDS))
        found = {
            "lints with arm_features": [ours(True, seed, users) for seed in seeds],
            "lints without": [ours(False, seed, users) for seed in seeds],
            f"Vowpal Wabbit {best}": [vowpal_wabbit(best, seed, users) for seed in PEER_SEEDS],
        }
        for name, runs in found.items():
            mean = f"{np.mean(runs):.1f} ± {stats.sem(runs):.1f}"
            rows.append([users, name, len(runs), mean, runs[: len(PEER_SEEDS)]])
    print_table(["User features", "Player", "Seeds", "Regret", "Of seeds 0 to 4"], rows)


if __name__ == "__main__":
    run_parts(regret)
