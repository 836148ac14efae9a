"""The same task in other units, and cues that are easy to misread."""

import functools
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, Result, once, print_table, run_parts
from gymnasium import spaces

import tf_agents_lite as tal
from tf_agents_lite.algorithms.registry import ALGORITHMS

sys.path.insert(0, str(ROOT))
from tests.algorithms.units import STATES, Units, best_action, learned_actions
from tests.networks import cues
from tests.support import Quiz

DRAWS = 3


def error_in(algo: str, units: Units, folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    actions = learned_actions(algo, units, folder, max_timesteps=8192, xla=False)
    return {"error": float(np.abs(actions - best_action(STATES)).mean())}


def scaled() -> None:
    rows = []
    for algo in ALGORITHMS:
        runs = (
            once(f"units/{algo}/{number}", functools.partial(error_in, algo, units))
            for number, units in enumerate([Units(), *map(Units.drawn, range(DRAWS))])
        )
        plain, *others = (f"{run['error']:.3f}" for run in runs if run)
        rows.append([algo, plain, ", ".join(others)])
    print_table(["Algorithm", "Error in plain units", "In drawn units"], rows)


def cue_score(space: spaces.Box, show: Any, algo: str, pay: float, folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    settings = {"algo": algo, "max_timesteps": 10_000}
    env = functools.partial(Quiz, space, show, mark=lambda secret, action: pay * (secret == action))
    run = tal.train(env=env, save_dir=folder, quiet=True, eval_interval=0, **settings)
    return {"share": run.summary["mean_return"] / pay}


def cue() -> None:
    one = spaces.Box(-np.inf, np.inf, (1,))
    cases = {
        "prices, volumes and a change, (4, 8, 3)": (cues.PRICES, cues.prices, "ppo", 1),
        "a 5 x 5 board in Box(0, 65536)": (cues.BOARD, cues.board, "ppo", 1),
        "pixels in [0, 1], declared Box(0, 255)": (cues.PIXELS, cues.pixels, "ppo", 1),
        "1e-9 or 2e-9": (one, lambda x: np.float32([1e-9 * (1 + x)]), "ppo", 1),
        "A2C, rewards times 1e-9": (one, lambda x: np.float32([x]), "a2c", 1e-9),
    }
    rows = []
    for number, (name, case) in enumerate(cases.items()):
        if run := once(f"units/cue/{number}", functools.partial(cue_score, *case)):
            rows.append([name, f"{run['share']:.2f}"])
    print_table(["Cue", "Share named rightly, in the last 100 training episodes"], rows)


if __name__ == "__main__":
    run_parts(scaled, cue)
