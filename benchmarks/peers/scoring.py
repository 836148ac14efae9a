"""Plays and times any library's policy in the same way. It needs only Gymnasium."""

import time

import gymnasium as gym
import numpy as np


def score(act, env_name, episodes):
    """The mean return of `act`, which takes a batch. With goals, the share of successes."""
    envs = gym.make_vec(env_name, episodes, vectorization_mode="sync")
    observation, _ = envs.reset(seed=10_000)
    scores, is_playing = np.zeros(episodes), np.ones(episodes, bool)
    while is_playing.any():
        observation, reward, terminated, truncated, info = envs.step(act(observation))
        scores = np.where(is_playing, info.get("is_success", scores + reward), scores)
        is_playing &= ~(terminated | truncated)
    envs.close()
    return float(scores.mean())


def train_in_pieces(learn, act, started, task):
    """Train for `task["steps"]`. Return the score, and the CPU time since `started` less scoring.

    `learn(n)` takes n more steps and returns the total. After each piece of `check` steps, the
    policy plays, until it has once reached any `goal`. With `cpu_limit`, training ends there or at
    that time.
    """
    steps, result = 0, {"cpu_seconds": time.process_time() - started, "speeds": []}
    while steps < task["steps"] and result["cpu_seconds"] < task.get("cpu_limit", np.inf):
        started, before = time.process_time(), steps
        steps = learn(min(task.get("check", task["steps"]), task["steps"] - steps))
        spent = time.process_time() - started
        result |= {"steps": steps, "cpu_seconds": result["cpu_seconds"] + spent}
        result["speeds"].append((steps - before) / spent)
        if "goal" in task and "goal_steps" not in result:
            if score(act, task["env_name"], task["check_episodes"]) >= task["goal"]:
                result |= {"goal_steps": steps, "goal_seconds": result["cpu_seconds"]}
                if "cpu_limit" in task:
                    break
    return result | {"score": task["episodes"] and score(act, task["env_name"], task["episodes"])}
