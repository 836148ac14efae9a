"""Times Stable-Baselines3 on the settings given as JSON, under this project's names.

Without `layout` among them, it tries thread counts, vector environments and precisions, and prints
the best.
"""

import itertools
import json
import os
import sys
import time
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import env_util, vec_env

settings = json.loads(sys.argv[1])
is_atari = "Pong" in settings["env_name"]
rollout = settings["num_processes"] * settings["num_steps"]
gym.register_envs(ale_py)


def make_env() -> gym.Env:
    if settings["env_name"] != "CartPoleNoVelocity-v0":
        return gym.make(settings["env_name"])
    env = gym.make("CartPole-v1")
    seen = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda state: state[::2], seen)


class EnvPool(vec_env.VecEnv):
    """EnvPool with same-step resets, which is how SB3 and this project both step it."""

    get_attr = set_attr = env_method = env_is_wrapped = lambda self, *_: [None] * self.num_envs

    def __init__(self, threads: int) -> None:
        import envpool  # only here, since it would add to the memory of every other row

        size = settings["num_processes"]
        pinned = {"num_threads": threads, "thread_affinity_offset": 0}  # as ours are
        self.pool = envpool.make_gymnasium(settings["env_name"], num_envs=size, **pinned)
        super().__init__(size, self.pool.observation_space, self.pool.action_space)

    def reset(self) -> np.ndarray:
        return self.pool.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        seen, reward, terminated, truncated, _ = self.pool.step(self.actions)
        infos: list[dict[str, Any]] = [{} for _ in reward]
        ended = np.flatnonzero(terminated | truncated)
        for row in ended:
            infos[row]["terminal_observation"] = seen[row].copy()
            infos[row]["TimeLimit.truncated"] = truncated[row]
        if ended.size:
            firsts, info = self.pool.reset(ended.astype(np.int32))
            seen[info["env_id"]] = firsts
        return seen, reward, terminated | truncated, infos

    def close(self) -> None:
        self.pool.close()


def make_model(vector: str) -> Any:
    batch = {"n_envs": settings["num_processes"], "vec_env_cls": getattr(vec_env, vector, None)}
    if vector == "SubprocVecEnv":
        batch["vec_env_kwargs"] = {"start_method": "fork" if hasattr(os, "fork") else "spawn"}
    if is_atari:
        policy, network = "CnnPolicy", {}
        envs = vec_env.VecFrameStack(env_util.make_atari_env(make_env, seed=0, **batch), 4)
    else:
        policy, network = "MlpPolicy", {"net_arch": settings["hidden_sizes"]}
        if vector == "EnvPool":
            envs = EnvPool(settings["cores"])
        else:
            envs = env_util.make_vec_env(make_env, seed=0, **batch)
    if settings["algo"] == "dqn":
        return DQN(policy, envs, seed=0, device="cpu")
    shared = {"n_steps": settings["num_steps"], "ent_coef": 0.01, "policy_kwargs": network}
    shared["device"] = "cpu"
    if settings["algo"] == "a2c":
        return A2C(policy, envs, seed=0, **shared)
    shared["n_epochs"] = settings["num_epochs"]
    shared["batch_size"] = rollout // settings["num_minibatches"]
    shared["learning_rate"] = 2.5e-4 if is_atari else 1e-3
    if "memory_size" not in settings:
        return PPO(policy, envs, seed=0, **shared)
    network["lstm_hidden_size"] = settings["memory_size"]
    return RecurrentPPO("MlpLstmPolicy", envs, seed=0, **shared)


def use_bfloat16(extractor: torch.nn.Module) -> None:
    """Autocast, with channels last, which its convolutions run fastest on."""
    forward = extractor.to(memory_format=torch.channels_last).forward

    def rounded(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return forward(images.contiguous(memory_format=torch.channels_last)).float()

    extractor.forward = rounded


def speed(vector: str, threads: int, dtype: str, steps: int) -> float:
    torch.set_num_threads(threads)
    model = make_model(vector)
    if dtype == "bfloat16":
        use_bfloat16(model.policy.features_extractor)
    model.learn(rollout)  # untimed, like our own first update
    started = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - started
    model.env.close()
    return float((model.num_timesteps - rollout) / seconds)


if __name__ == "__main__":
    if "layout" in settings:
        found = speed(*settings["layout"], settings["max_timesteps"])
        print(json.dumps({"steps_per_second": found, "compile_seconds": 0}))
    else:
        vectors = ["EnvPool"] if settings["envpool"] else ["DummyVecEnv", "SubprocVecEnv"]
        dtypes = ["float32", "bfloat16"] if is_atari else ["float32"]
        layouts = itertools.product(vectors, {1, settings["cores"]}, dtypes)
        tried = [(speed(*layout, settings["max_timesteps"] // 5), layout) for layout in layouts]
        print(json.dumps({"layout": max(tried)[1], "tried": tried}))
