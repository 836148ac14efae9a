"""Trains Stable-Baselines3 with its defaults on one task of travel_tasks.py.

Usage: sb3_defaults.py ALGO TASK SEED   It prints the result as JSON.
"""

import json
import sys
import time
from pathlib import Path

import stable_baselines3
import torch

sys.path.insert(0, str(Path(__file__).parent.parent))
from travel_tasks import STEPS, make, score


def measure(algo: str, name: str, seed: int) -> dict[str, float]:
    make(name)  # imports its package
    torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports much of torch
    started = time.process_time()
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", make(name), seed=seed)
    model.learn(STEPS)
    seconds = time.process_time() - started
    # Indexing with () turns an array without axes into a number, as some environments need.
    mean = score(name, lambda seen: model.predict(seen, deterministic=True)[0][()])
    return {"score": mean, "cpu_seconds": seconds}


if __name__ == "__main__":
    torch.set_num_threads(1)
    algo, name, seed = sys.argv[1:]
    print(json.dumps(measure(algo, name, int(seed))))
