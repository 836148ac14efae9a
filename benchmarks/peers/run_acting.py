"""Times acting on one CartPole observation: our run in the folder given, or else SB3's PPO."""

import json
import sys
import time

import numpy as np

CALLS = 20_000

if sys.argv[1:]:
    import tf_agents_lite as tal

    act = tal.load(sys.argv[1]).act
else:
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    act = PPO("MlpPolicy", "CartPole-v1").predict

observations = np.random.default_rng(0).normal(0, 0.1, (CALLS, 4)).astype(np.float32)
started = time.process_time()
act(observations[0], deterministic=True)
ready = time.process_time()
for observation in observations:
    act(observation, deterministic=True)
microseconds = 1e6 * (time.process_time() - ready) / CALLS
print(json.dumps({"microseconds": microseconds, "first_seconds": ready - started}))
