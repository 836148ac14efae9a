"""Intrinsic rewards against plain PPO, at equal steps. Each comparison also draws its curves."""

import contextlib
import itertools
from typing import Any

from common import RESULTS, drawn, print_table, run_parts, seeds_scored, summed_up

import tf_agents_lite as tal
from tf_agents_lite.runs.episode_reader import read_episodes

ONE_CORE = {"threads": 1, "num_workers": 1}
BONUSES = ("rnd", "icm", "episodic")


def compared(name: str, seeds: int, episodes: int, **task: Any) -> None:
    """Plain PPO beside each bonus, with no flag but those of `task`."""
    rows = []
    for intrinsic in ("none", *BONUSES):
        label, flags = f"{name}/{intrinsic}", ONE_CORE | task
        runs = seeds_scored(label, seeds, episodes, algo="ppo", intrinsic=intrinsic, **flags)
        steps = ", ".join(f"{run['timesteps'] / 1000:.0f}k" for run in runs)
        rows.append([name, intrinsic, *summed_up(label, runs), steps])
    print_table(["Task", "Bonus", "Return, by seed", "Area under the curve", "Steps"], rows)
    drawn(name)


def door_key() -> None:
    """It trains on EnvPool's MiniGrid, which is quicker, and is scored on the original."""
    task = {"env_name": "MiniGrid-DoorKey-8x8-v0", "max_timesteps": 400_000}
    compared("door_key", 5, 50, env_backend="envpool", **task)


def unlock() -> None:
    """A task that plain PPO solves by luck. Each run stops once its training episodes reach 0.8."""
    task = {"env_name": "MiniGrid-Unlock-v0", "max_timesteps": 400_000, "target_return": 0.8}
    compared("unlock", 5, 50, env_backend="envpool", **task)


def unlock_with_memory() -> None:
    task = {"env_name": "MiniGrid-Unlock-v0", "max_timesteps": 300_000, "memory": "lstm"}
    compared("unlock_with_memory", 2, 50, env_backend="envpool", **task)


def multi_room() -> None:
    """With no flag but the bonus."""
    rows = []
    for intrinsic in ("none", "rnd"):
        task = {"env_name": "MiniGrid-MultiRoom-N4-S5-v1", "intrinsic": intrinsic, **ONE_CORE}
        runs = seeds_scored(f"multi_room/{intrinsic}", 5, 50, **task)
        rows.append([intrinsic, *summed_up(f"multi_room/{intrinsic}", runs)])
    print_table(["Bonus", "Return, by seed", "Area under the curve"], rows)


def deep_sea() -> None:
    compared("deep_sea", 3, 1, env_name="tasks:DeepSea-v0", max_timesteps=160_000)


def no_harm() -> None:
    """Tasks that plain PPO solves, with every default."""
    for name in ("Acrobot-v1", "Pendulum-v1", "CartPoleNoVelocity-v0"):
        compared(name, 2, 30, env_name=name)


def doom() -> None:
    """An episode pays 1 at the goal, and costs 0.0004 a step."""
    task, runs = {"env_name": "DoomMyWayHome-v0", **ONE_CORE}, {}
    for seeds, intrinsic in itertools.product(range(1, 6), ("icm", "none")):  # in turns
        runs[intrinsic] = seeds_scored(f"doom/{intrinsic}", seeds, 50, intrinsic=intrinsic, **task)
    rows = []
    for intrinsic, own in runs.items():
        shares = (x["eval"]["mean_return"] + 0.0004 * x["eval"]["mean_length"] for x in own)
        area = summed_up(f"doom/{intrinsic}", own)[1]
        rows.append([intrinsic, ", ".join(f"{x:.0%}" for x in shares), area])
    print_table(["Bonus", "Episodes that reach the goal, by seed", "Area under the curve"], rows)
    drawn("doom")


def montezuma() -> None:
    task = {"algo": "ppo", "env_name": "ALE/MontezumaRevenge-v5", "intrinsic": "rnd"}
    for run in seeds_scored("montezuma", 1, 0, max_timesteps=100_000, **task | ONE_CORE):
        log = read_episodes(RESULTS / "montezuma/seed0/episodes.csv")
        row = [f"{run['timesteps']:,}", run["episodes"], log["return"].max(), log["rooms"].max()]
        print_table(["Steps", "Games", "Best score", "Most rooms in a game"], [row])


def skills() -> None:
    """Draws skills.png among the results."""
    task = {"algo": "sac", "env_name": "HalfCheetah-v5", "max_timesteps": 50_000, **ONE_CORE}
    (RESULTS / "skills.png").unlink(missing_ok=True)
    seeds_scored("skills", 1, 0, intrinsic="diayn", **task)
    found = tal.evaluate(RESULTS / "skills/seed0", num_episodes=16, plot=RESULTS / "skills.png")
    rows = [[f"{x['accuracy']:.2f}", f"{x['mean_return']:.0f}"] for x in found["skills"]]
    print_table(["Accuracy", "Return"], rows)


def fine_tuning() -> None:
    """10,000 steps from the best of the skills that 30,000 taught, and from scratch."""
    rows = []
    for env in ("Hopper-v5", "MountainCarContinuous-v0", "InvertedPendulum-v5"):
        task = {"algo": "sac", "env_name": env, **ONE_CORE}
        seeds_scored(f"{env}_skills", 5, 0, intrinsic="diayn", max_timesteps=30_000, **task)
        starts = {"scratch": {}, "skill": {"init_from": f"{env}_skills", "skill": "best"}}
        with contextlib.chdir(RESULTS):  # for a short label
            for start, flags in starts.items():
                name = f"{env}_tuned/{start}"
                runs = seeds_scored(name, 5, 10, max_timesteps=10_000, **task | flags)
                rows.append([env, start, *summed_up(name, runs)])
        drawn(f"{env}_tuned")
    print_table(["Task", "Start", "Return, by seed", "Area under the curve"], rows)


if __name__ == "__main__":
    run_parts(
        door_key,
        unlock,
        unlock_with_memory,
        multi_room,
        deep_sea,
        no_harm,
        doom,
        montezuma,
        skills,
        fine_tuning,
    )
