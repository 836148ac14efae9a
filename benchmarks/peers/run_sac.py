"""Trains the SAC of Stable-Baselines3 or SBX on one thread, with the settings given as JSON.

It prints the steps a CPU second once warm, and the final policy's score. With `cpu_limit` it stops
after so many CPU seconds, and with `goal` at the first check at which the policy reaches that.
"""

import importlib
import json
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env

settings = json.loads(sys.argv[1])
torch.set_num_threads(1)


def score(model, episodes):
    env, returns = gym.make(settings["env_name"]), np.zeros(episodes)
    for episode in range(episodes):
        observation, is_over = env.reset(seed=episode)[0], False
        while not is_over:
            observation, reward, *ends, _ = env.step(
                model.predict(observation, deterministic=True)[0]
            )
            returns[episode] += reward
            is_over = any(ends)
    return float(returns.mean())


library, seed = importlib.import_module(settings["library"]), settings["seed"]
started = time.process_time()
envs = make_vec_env(settings["env_name"], settings.get("envs", 1), seed=seed)
model = library.SAC("MlpPolicy", envs, seed=seed, device="cpu", **settings["options"])
result, seconds = {}, time.process_time() - started
while model.num_timesteps < settings["steps"] and seconds < settings.get("cpu_limit", np.inf):
    started, before = time.process_time(), model.num_timesteps
    model.learn(settings.get("check", 1000), reset_num_timesteps=False)
    spent = time.process_time() - started
    seconds, result["speed"] = seconds + spent, (model.num_timesteps - before) / spent
    if "goal" in settings and score(model, 10) >= settings["goal"]:
        break
result["return"] = score(model, settings["episodes"]) if settings["episodes"] else None
print(json.dumps(result | {"steps": model.num_timesteps, "cpu_seconds": seconds}))
