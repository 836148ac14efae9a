"""Trains an algorithm of Stable-Baselines3 or SBX on one thread, on the task given as JSON."""

import importlib
import json
import sys
import time

import torch
from scoring import train_in_pieces
from stable_baselines3.common.env_util import make_vec_env

task = json.loads(sys.argv[1])
torch.set_num_threads(1)
torch.optim.Adam(
    [torch.zeros(1)]
)  # the first optimizer imports much of PyTorch, which is not timed
library, seed = importlib.import_module(task["library"]), task["seed"]
started = time.process_time()
envs = make_vec_env(task["env_name"], 1, seed=seed)
model = getattr(library, task["algo"])("MlpPolicy", envs, seed=seed, device="cpu")


def learn(steps):
    return model.learn(steps, reset_num_timesteps=False).num_timesteps


def act(observation):
    return model.predict(observation, deterministic=True)[0]


print(json.dumps(train_in_pieces(learn, act, started, task)))
