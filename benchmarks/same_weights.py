"""Does today's code still train as the commits did on which docs/results.md was measured?

A short run of each kind is made on both, and their weights are compared. It needs git's history.
"""

from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, Result, once, print_table, released, train

VERSION_1 = {"preprocessing_version": 1}
BANDIT = {"env_name": "IndependentBandit-v0", "env_kwargs": {"arms": 5, "pulls": 100}}
CAMPAIGN = {"arms": 6, "pulls": 2000, "prior": {"beta": [2, 80]}}
LANDER = {"env_name": "LunarLanderContinuous-v3", "max_timesteps": 4096}
# By section: the commit, the settings, and those that only today's code is given.
RUNS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "Control": ("e8f1316", {"algo": "ppo", "env_name": "LunarLander-v3"}, VERSION_1),
    "Defaults": ("05e8cbe", {"algo": "ppo", **LANDER}, {}),
    "Tuning": ("8bc0c09", {"algo": "a2c", "env_name": "FrozenLake-v1"}, {}),
    "Bandits": ("d1b9854", {"algo": "a2c", **BANDIT, "max_timesteps": 64_000}, VERSION_1),
    "Campaigns": ("859540c", {"algo": "ppo", **BANDIT, "env_kwargs": CAMPAIGN}, {}),
    "Meta": ("859540c", {"algo": "ppo", "env_name": "ReversalBandit-v0", "meta": True}, {}),
    "Atari": (
        "a0bc54f",
        {"algo": "a2c", "env_name": "PongNoFrameskip-v4", "max_timesteps": 2000},
        VERSION_1,
    ),
    "DQN": (
        "e1f588e",
        {"algo": "dqn", "env_name": "CartPole-v1"},
        VERSION_1 | {"normalize_rewards": False},
    ),
    "SAC": ("c7f4e97", {"algo": "sac", **LANDER}, {}),
    "Transfer": ("7a9db0f", {"algo": "ppo", "env_name": "Acrobot-v1"}, VERSION_1),
    "Several agents": ("c7f4e97", {"algo": "seac", "env_name": "Foraging-8x8-2p-2f-coop-v3"}, {}),
    "Games": (
        "c7f4e97",
        {"algo": "ppo", "env_name": "pettingzoo.classic.tictactoe_v3:env", "self_play": True},
        {},
    ),
}


def weights_after(folder: Path, tree: Path, settings: dict[str, Any]) -> np.ndarray:
    """All kernels' numbers, sorted, since their names have changed."""
    short = {"max_timesteps": 16_384, "threads": 1, "eval_interval": 0, "quiet": True}
    train(folder, tree, **short | settings)
    newest = max(folder.glob("checkpoints/*.npz"), key=lambda path: path.stat().st_mtime)
    with np.load(newest) as arrays:
        names = [name for name in arrays if "network/" in name and name.endswith("kernel")]
        return np.sort(np.concatenate([arrays[name].ravel() for name in names]))


def largest_difference(section: str) -> Result | None:
    commit, settings, today = RUNS[section]

    def measure(folder: Path) -> Result:
        then = weights_after(folder / "then", released(commit), settings)
        now = weights_after(folder / "now", ROOT, settings | today)
        return {"gap": float(np.abs(now - then).max()) if now.shape == then.shape else np.inf}

    return once(f"same weights/{section}", measure)


if __name__ == "__main__":
    found = {section: largest_difference(section) for section in RUNS}
    rows = [[name, RUNS[name][0], f"{x['gap']:.2g}"] for name, x in found.items() if x]
    print_table(["Section", "Commit", "Largest difference in a weight"], rows)
