"""Times Stable-Baselines3 on the settings given as JSON, under this project's names."""

import json
import sys
import time

import gymnasium as gym
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

settings = json.loads(sys.argv[1])
torch.set_num_threads(1)  # its best for networks this small


def make_env() -> gym.Env:
    env = gym.make("CartPole-v1")
    if settings["env_name"] == "CartPole-v1":
        return env
    seen = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda state: state[::2], seen)


envs = make_vec_env(make_env, settings["num_processes"], seed=0)
rollout = settings["num_processes"] * settings["num_steps"]
network = {"net_arch": settings["hidden_sizes"]}
shared = {"n_steps": settings["num_steps"], "ent_coef": 0.01, "policy_kwargs": network, "seed": 0}
if settings["algo"] == "a2c":
    model = A2C("MlpPolicy", envs, **shared)
else:
    shared |= {"n_epochs": settings["num_epochs"], "learning_rate": 1e-3}
    shared["batch_size"] = rollout // settings["num_minibatches"]
    if "memory_size" in settings:
        network["lstm_hidden_size"] = settings["memory_size"]
        model = RecurrentPPO("MlpLstmPolicy", envs, **shared)
    else:
        model = PPO("MlpPolicy", envs, **shared)
model.learn(rollout)
started = time.perf_counter()
model.learn(settings["max_timesteps"])
speed = model.num_timesteps / (time.perf_counter() - started)
print(json.dumps({"steps_per_second": speed, "compile_seconds": 0}))
