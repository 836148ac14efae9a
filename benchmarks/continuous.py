"""SAC, TD3 and hindsight replay, on one thread. Times are CPU seconds, and include compiling.

`fetch` needs gymnasium-robotics. `speed`, `race` and `held_out` need PEERS_PYTHON to name a Python
that has peers/sb3.txt and sbx-rl installed.
"""

import functools
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from common import ROOT, Result, measured, once, print_table, run_parts

import tf_agents_lite as tal

sys.path.insert(0, str(ROOT))

from examples.bit_flipping import BitFlipping

PLAIN = {"quiet": True, "eval_interval": 0, "threads": 1, "num_workers": 1}
LANDER = "LunarLanderContinuous-v3"


def ours(name: str, seed: int, episodes: int, **settings: Any) -> Result:
    """Train, and score the final policy: by its return, or on a task with goals by its success."""

    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        started = time.process_time()
        run = tal.train(save_dir=folder, seed=seed, **PLAIN | settings)
        result = {"steps": run.summary["timesteps"], "cpu_seconds": time.process_time() - started}
        if "env" in settings:
            return result | {"return": success_rate(tal.load(folder), settings["env"](), episodes)}
        return result | {"return": tal.evaluate(folder, num_episodes=episodes)["mean_return"]}

    return once(f"continuous/{name}/seed{seed}", measure) or {}


def peer(name: str, seed: int, library: str = "stable_baselines3", **settings: Any) -> Result:
    settings = {"library": library, "seed": seed, "options": {}} | settings
    script = ROOT / "benchmarks" / "peers" / "run_sac.py"
    command = [os.environ["PEERS_PYTHON"], script, json.dumps(settings)]
    key = f"continuous/{name}_{library}/seed{seed}"
    return once(key, lambda _: json.loads(measured(command)[0].splitlines()[-1])) or {}


def success_rate(policy: tal.Policy, env: gym.Env, episodes: int) -> float:
    successes = 0.0
    for episode in range(episodes):
        observation, ends = env.reset(seed=episode)[0], [False]
        while not any(ends):
            observation, _, *ends, info = env.step(policy.act(observation)[0])
        successes += float(info["is_success"])
    return successes / episodes


def report(name: str, runs: list[Result]) -> None:
    formats = {"steps": ",", "return": ".5g", "cpu_seconds": ".0f"}
    cells = ["; ".join(format(run[key], form) for run in runs) for key, form in formats.items()]
    print_table(["Work", "Steps", "Score", "CPU seconds"], [[name, *cells]])


def row(name: str, seeds: int, episodes: int, **settings: Any) -> None:
    report(name, [ours(name, seed, episodes, **settings) for seed in range(seeds)])


def pendulum() -> None:
    for algo in ("sac", "td3"):
        row(f"pendulum_{algo}", 5, 100, algo=algo, env_name="Pendulum-v1", max_timesteps=6000)


def lander() -> None:
    row("lander_sac", 3, 30, algo="sac", env_name=LANDER, max_timesteps=80_000)


def lander_td3() -> None:
    row(
        "lander_td3",
        3,
        30,
        algo="td3",
        env_name=LANDER,
        max_timesteps=80_000,
        hidden_sizes=[64, 64],
    )


def cheetah() -> None:
    settings = {"max_timesteps": 150_000, "hidden_sizes": [64, 64], "n_step": 1}
    row("cheetah", 3, 5, algo="sac", env_name="HalfCheetah-v5", **settings)


def bits() -> None:
    settings = {"algo": "dqn", "env": BitFlipping, "max_timesteps": 120_000, "gamma": 0.9}
    settings |= {"hidden_sizes": [256], "batch_size": 128, "learning_rate": 3e-3, "n_step": 1}
    row("bits_her", 3, 100, her=True, **settings)
    row("bits", 1, 100, **settings)


def fetch() -> None:
    make = functools.partial(gym.make, "gymnasium_robotics:FetchReach-v4")
    settings = {"algo": "sac", "env": make, "max_timesteps": 6000, "gamma": 0.95, "n_step": 1}
    row("fetch_her", 3, 30, her=True, **settings)
    row("fetch", 1, 30, **settings)


def speed() -> None:
    """All take batches of 256, and one step of the critics and of the policy for each step of 4
    Pendulums in Gymnasium, 32 at a time. The last 256 of 768 steps are timed."""

    def own_speed(width: int, folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        settings = {"hidden_sizes": [width] * 2, "batch_size": 256, "policy_delay": 1, "n_step": 1}
        settings |= {"env_name": "Pendulum-v1", "env_backend": "gymnasium", "warmup_steps": 256}
        with tal.Trainer(algo="sac", save_dir=folder, **PLAIN | settings) as trainer:
            trainer.learn(512)
            started = time.process_time()
            trainer.learn(256)
            return {"speed": 256 / (time.process_time() - started)}

    rows = []
    for width in (64, 256):
        options = {"policy_kwargs": {"net_arch": [width] * 2}, "learning_starts": 256}
        options |= {"train_freq": 8, "gradient_steps": 32}
        settings = {"env_name": "Pendulum-v1", "envs": 4, "steps": 768, "check": 256, "episodes": 0}
        runs = [once(f"continuous/speed{width}/seed0", functools.partial(own_speed, width))]
        for library in ("stable_baselines3", "sbx"):
            runs.append(peer(f"speed{width}", 0, library, options=options, **settings))
        rows.append([f"{width}-{width}", *(f"{run['speed']:,.0f}" for run in runs if run)])
    print_table(["Network", "Ours", "SB3", "SBX"], rows)


def race() -> None:
    """SB3 with RL Zoo's settings for Pendulum, until it reaches the return."""
    settings = {"env_name": "Pendulum-v1", "steps": 15_000, "goal": -200, "episodes": 20}
    settings["options"] = {"learning_rate": 1e-3}
    report("pendulum, SB3", [peer("pendulum", 0, check=500, **settings)])


def held_out() -> None:
    """Both libraries' defaults, on tasks that had no part in choosing ours."""
    for name in ("InvertedPendulum-v5", "Reacher-v5"):
        row(name, 1, 20, algo="sac", env_name=name, max_timesteps=4000)
        report(f"{name}, SB3", [peer(name, 0, env_name=name, steps=4000, episodes=20)])


if __name__ == "__main__":
    run_parts(pendulum, lander, lander_td3, cheetah, bits, fetch, speed, race, held_out)
