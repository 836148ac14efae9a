"""The memories, and what `--meta` chooses. Times are this process's CPU seconds on one thread.

A task's first seed includes compiling, and later ones reuse that. Defaults were tuned on seed 100.
SEEDS=1 runs fewer seeds, POPGYM_TASKS=A,B fewer of POPGym's tasks, and POPGYM_SECONDS=30 shortens
each run on them from 10 minutes.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import RESULTS, ROOT, Result, once, print_table, released, run_parts
from meta import SEEDS, measured, seconds

import tf_agents_lite as tal

POPGYM_SECONDS = int(os.getenv("POPGYM_SECONDS", "600"))
POPGYM_STEPS = {  # of an episode
    "RepeatPreviousMedium": 103,
    "RepeatPreviousHard": 155,
    "CountRecallMedium": 103,
    "CountRecallHard": 207,
    "AutoencodeMedium": 207,
    "AutoencodeHard": 311,
    "RepeatFirstHard": 831,
}
WITH_PRESETS = "92b9177"  # the last commit in which --meta was a table of presets


def returns(runs: list[Result]) -> str:
    return ", ".join(f"{run['eval']['mean_return']:.2f}" for run in runs)


class Stopwatch:
    """A callback that counts CPU seconds and steps from its first call, so without compiling."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._first: tuple[float, int] | None = None
        self.seconds, self.steps = 0.0, 0

    def __call__(self, progress: tal.Progress) -> None:
        now = (time.process_time(), progress.timesteps)
        self._first = self._first or now
        self.seconds, self.steps = now[0] - self._first[0], now[1] - self._first[1]
        if self.seconds >= self._limit:
            progress.stop()


def timed(name: str, limit: float, scoring: Result | None = None, **settings: Any) -> Result:
    """A run that stops after `limit` CPU seconds of training, if its budget lasts so long."""

    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        watch, fixed = Stopwatch(limit), {"quiet": True, "threads": 1}
        fixed |= {"eval_interval": 0, "log_interval": 2}
        run = tal.train(save_dir=folder, callbacks=[watch], **fixed, **settings)
        cost = {"cpu_seconds": watch.seconds, "rate": watch.steps / watch.seconds}
        return run.summary | cost | {"eval": scoring and tal.evaluate(run, **scoring)}

    if (result := once(name, measure)) is None:
        raise SystemExit(f"Another process is measuring {name}.")
    return result


def speed() -> None:
    """PPO in-graph, with the preset `memory` at 64 units and 128-step rollouts."""
    task = {"env_name": "CartPoleNoVelocity-v0", "preset": "memory", "num_steps": 128}
    task |= {"max_timesteps": 1e7}
    kinds = {"lstm": {}, "lru": {}, "transformer": {"memory_window": 128}}
    rates: dict[str, list[float]] = {memory: [] for memory in kinds}
    for seed in SEEDS:  # in turns, so that all meet the same load
        for memory, own in kinds.items():
            run = timed(f"speed_{memory}_seed{seed}", 3, memory=memory, seed=seed, **task, **own)
            rates[memory].append(run["rate"])
    rows = [
        [name, ", ".join(f"{x:,.0f}" for x in own), f"{np.mean(own) / np.mean(rates['lstm']):.2f}"]
        for name, own in rates.items()
    ]
    print_table(["Memory", "Steps a CPU second", "Times the LSTM's"], rows)


def sweep_and_return(goal: tuple[int, int]) -> int:
    """The reward of a script on the dark room, with the centre as (0, 0). Four blocks of 4 x 5
    cells tile the rest, so until it finds the goal, its every step is onto a new cell."""
    path = [(x, y) for x in range(1, 5) for y in range(5)[:: 1 if x % 2 else -1]]
    for episode in range(4):
        if goal in path:
            return 20 - path.index(goal) + (4 - episode) * (21 - abs(goal[0]) - abs(goal[1]))
        path = [(-y, x) for x, y in path]
    return 20  # only the centre is left


def dark_room() -> None:
    """The returns are exact: the likeliest actions are played for each of the 81 goals."""
    from meta_tasks import mean_return

    from tf_agents_lite.envs.builtin.mdps import DarkRoom

    goals = [(x, y) for x in range(-4, 5) for y in range(-4, 5)]
    script, noise = np.mean(list(map(sweep_and_return, goals))), (np.array(goals) + 4.5) / 9
    for seed in SEEDS:
        name = f"dark_room_seed{seed}"
        run = measured(name, None, env_name="DarkRoom-v0", meta=True, seed=seed)
        mean = mean_return(RESULTS / name, DarkRoom(), 100, noise)
        share = f"{mean / script:.1%} of the script's {script:.1f}"
        print(f"Seed {seed}: {mean:.1f}, or {share}, in {seconds([run])} CPU s", flush=True)


def pairs() -> None:
    from meta_tasks import Pairs, learned

    budgets = {"pairs": 500_000, "pairs_default": 30_000 * Pairs.steps}
    rows = [[steps, *learned(Pairs, name, len(SEEDS), steps)] for name, steps in budgets.items()]
    print_table(["Steps", "Task", "Memory", "Share recalled", "CPU, s"], rows)


def point_mass() -> None:
    rows = []
    for algo, steps in (("ppo", 1_500_000), ("sac", 100_000)):
        task = {"env_name": "PointMass-v0", "meta": True, "max_timesteps": steps}
        name, scoring = f"point_mass_{algo}_{steps}", {"num_episodes": 2000}
        runs = [measured(f"{name}_seed{x}", scoring, algo=algo, seed=x, **task) for x in SEEDS]
        rows.append([algo, f"{steps:,}", returns(runs), seconds(runs)])
    print_table(["Algorithm", "Steps", "Return", "CPU, s"], rows)


def cheetah() -> None:
    """Needs MuJoCo. Standing still earns -300, and the best speed that ignores the target -150."""
    task = {"env_name": "HalfCheetahVel-v0", "algo": "sac", "meta": True, "max_timesteps": 100_000}
    runs = [measured(f"cheetah_seed{x}", {"num_episodes": 100}, seed=x, **task) for x in SEEDS]
    print_table(["Return", "CPU, s"], [[returns(runs), seconds(runs)]])


def on_popgym(task: str, memory: str, seed: int) -> Result:
    """Schedules follow a budget in steps, so a short run first finds how many fit the time."""
    env = {"env_name": f"popgym:popgym-{task}-v0"}
    settings = env | {"meta": True, "memory": memory, "max_episode_steps": POPGYM_STEPS[task]}
    rate = timed(f"{task}_{memory}_rate", 3, max_timesteps=1e7, **settings)["rate"]
    settings["max_timesteps"] = round(0.9 * rate * POPGYM_SECONDS, -4)
    name, scoring = f"{task}_{memory}_{POPGYM_SECONDS}_seed{seed}", env | {"num_episodes": 100}
    return timed(name, POPGYM_SECONDS, scoring, seed=seed, **settings)


def popgym(memory: str) -> None:
    """Needs `pip install popgym`. The three Medium tasks were seen in tuning."""
    rows = []
    for task in os.getenv("POPGYM_TASKS", ",".join(POPGYM_STEPS)).split(","):
        runs = [on_popgym(task, memory, seed) for seed in SEEDS]
        rows.append([task, returns(runs), f"{runs[0]['timesteps']:,}", seconds(runs)])
    print_table(["Task", f"Return with the {memory}", "Steps", "CPU, s"], rows)


def popgym_transformer() -> None:
    popgym("transformer")


def popgym_lstm() -> None:
    popgym("lstm")


def unseen() -> None:
    """Tasks that were written after the rule of `--meta`, beside the presets that it replaced."""
    for label, code in (("rule", ROOT), ("presets", released(WITH_PRESETS))):
        command = [sys.executable, Path(__file__).with_name("meta_tasks.py"), label, len(SEEDS)]
        subprocess.run(
            list(map(str, command)), env=os.environ | {"PYTHONPATH": str(code)}, check=True
        )


if __name__ == "__main__":
    run_parts(speed, dark_room, pairs, point_mass, cheetah, popgym_transformer, popgym_lstm, unseen)
