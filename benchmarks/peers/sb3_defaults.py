"""Trains Stable-Baselines3 with its defaults on the held-out tasks of travel_tasks.py.

Usage: sb3_defaults.py FOLDER ALGO SEED...   It keeps one JSON file for each run in FOLDER.
"""

import json
import sys
import time
from pathlib import Path

import stable_baselines3
import torch

sys.path.insert(0, str(Path(__file__).parent.parent))
from travel_tasks import HELD_OUT, STEPS, is_discrete, make, score


def measure(algo: str, name: str, seed: int) -> dict[str, float]:
    started = time.process_time()
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", make(name), seed=seed)
    model.learn(STEPS)
    seconds = time.process_time() - started
    # Indexing with () turns an array without axes into a number, as some environments need.
    mean = score(name, lambda seen: model.predict(seen, deterministic=True)[0][()])
    return {"score": mean, "cpu_seconds": seconds}


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder, algo, *seeds = sys.argv[1:]
    for seed in seeds:
        for name in HELD_OUT:
            kept = Path(folder, f"sb3_{algo}", name.replace("/", "_"), f"seed{seed}.json")
            if not kept.exists() and (algo != "dqn" or is_discrete(name)):
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(measure(algo, name, int(seed))))
