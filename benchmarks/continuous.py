"""SAC, TD3, memory and hindsight replay on one thread, with no setting but the budget.

Times are CPU seconds. Defaults were tuned on other seeds. `mujoco` and `humanoid` need MuJoCo.
`fetch` needs gymnasium-robotics, and with its version 1.4.2, MuJoCo 3.3.
"""

import importlib
import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from common import ROOT, Result, measured, once, peer_python, print_table, run_parts
from peers.scoring import score, train_in_pieces
from plants import RULES

import tf_agents_lite as tal

sys.path.insert(0, str(ROOT))  # for the examples

PLAIN = {"algo": "sac", "quiet": True, "eval_interval": 0, "threads": 1, "num_workers": 1}
SEEDS = (2, 3, 4)
RUNNING = {"steps": 100_000, "episodes": 10}
WALKER = RUNNING | {"env_name": "Walker2d-v5", "goal": 2000, "check": 4000, "check_episodes": 3}


def pendulum_without_velocity() -> gym.Env:
    space = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda x: x[:2], space)


gym.register("PendulumNoVelocity-v0", pendulum_without_velocity, max_episode_steps=200)


class Player:
    """Acts with a policy on a batch of episodes that begin together."""

    def __init__(self, policy: tal.Policy) -> None:
        self._policy, self._state = policy, None

    def __call__(self, observation: Any) -> Any:
        action, state = self._policy.act(observation, self._state)
        self._state = state or None
        return action


def ours(name: str, seed: int, task: Result, **settings: Any) -> Result:
    """The time includes compiling, but not importing, which the peers' does not include either."""

    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        importlib.import_module("tf_agents_lite.experiment.building")
        own = {"env_name": task["env_name"], "max_timesteps": task["steps"], "seed": seed}
        started = time.process_time()
        with tal.Trainer(save_dir=folder, **PLAIN | own | settings) as trainer:

            def learn(steps: int) -> int:
                trainer.learn(steps)
                return trainer.timesteps

            return train_in_pieces(learn, Player(trainer.policy), started, task)

    return once(f"continuous/{name}/seed{seed}", measure) or {}


def report(runs: dict[str, list[Result]]) -> None:
    formats = {"steps": ",", "score": ",.5g", "cpu_seconds": ".0f"}
    formats |= {"goal_steps": ",", "goal_seconds": ".0f"}

    def cell(own: list[Result], key: str) -> str:
        return "; ".join(format(run[key], formats[key]) if key in run else "-" for run in own)

    rows = [[name, *(cell(own, key) for key in formats)] for name, own in runs.items()]
    print_table(["Work", *formats], rows)


def table(tasks: dict[str, Result], **settings: Any) -> None:
    """Every task's first seed comes first, so that a part of the work already says something."""
    runs: dict[str, list[Result]] = {name: [] for name in tasks}
    for seed in SEEDS:
        for name, task in tasks.items():
            runs[name].append(ours(name, seed, task, **settings))
    report(runs)


def mujoco() -> None:
    tasks = {x: RUNNING | {"env_name": x} for x in ("HalfCheetah-v5", "Hopper-v5", "Ant-v5")}
    table({"Walker2d-v5": WALKER} | tasks)


def humanoid() -> None:
    table({"Humanoid-v5": RUNNING | {"env_name": "Humanoid-v5"}})


def control() -> None:
    pendulum = {"env_name": "Pendulum-v1", "steps": 6000, "episodes": 100}
    lander = {"env_name": "LunarLanderContinuous-v3", "steps": 20_000, "episodes": 50}
    for algo in ("sac", "td3"):
        table({f"pendulum_{algo}": pendulum, f"lander_{algo}": lander}, algo=algo)
    table({"pendulum_2000": pendulum | {"steps": 2000}})


def discrete() -> None:
    budgets = {"CartPole-v1": 15_000, "Acrobot-v1": 15_000, "LunarLander-v3": 30_000}
    tasks = {x: {"env_name": x, "steps": steps, "episodes": 50} for x, steps in budgets.items()}
    for name in ("CartPole-v1", "LunarLander-v3"):
        tasks[f"{name}_longer"] = tasks[name] | {"steps": 2 * budgets[name]}
    table(tasks)


def memory() -> None:
    budgets = {"PendulumNoVelocity-v0": 30_000, "CartPoleNoVelocity-v0": 15_000}
    tasks = {x: {"env_name": x, "steps": steps, "episodes": 100} for x, steps in budgets.items()}
    table(tasks, memory="lstm")


def plants() -> None:
    table({x: {"env_name": x, "steps": 20_000, "episodes": 100} for x in RULES}, memory="lstm")
    rows = [[name, f"{score(rule(), name, 100):.1f}"] for name, rule in RULES.items()]
    print_table(["Task", "Hand-written rule"], rows)


def peers() -> None:
    """Each at its own defaults, until it scores 2,000 on Walker2d or its time is up."""

    def measure(library: str, algo: str, check: int) -> Callable[[Path], Result]:
        task = WALKER | {"steps": 10**6, "cpu_limit": 240, "check": check, "episodes": 5}
        given = json.dumps(task | {"library": library, "algo": algo, "seed": 0})
        command = [peer_python("sac"), ROOT / "benchmarks" / "peers" / "run_sac.py", given]
        return lambda _: json.loads(measured(command)[0].splitlines()[-1])

    players = (("stable_baselines3", "SAC", 5000), ("sbx", "CrossQ", 250))
    report({x[0]: [once(f"continuous/{x[0]}", measure(*x)) or {}] for x in players})


def bits() -> None:
    task = {"env_name": "examples.bit_flipping:BitFlipping-v0", "steps": 60_000, "episodes": 200}
    config = ROOT / "examples" / "bit_flipping.yaml"
    for her in (True, False):
        table({f"bits_her_{her}": task}, algo="dqn", config=config, her=her)


def fetch() -> None:
    task = {"env_name": "gymnasium_robotics:FetchReach-v4", "steps": 6000, "episodes": 50}
    for her in (True, False):
        table({f"fetch_her_{her}": task}, gamma=0.95, her=her)


if __name__ == "__main__":
    run_parts(mujoco, control, discrete, memory, plants, peers, humanoid, bits, fetch)
