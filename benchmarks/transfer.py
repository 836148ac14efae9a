"""Progressive networks beside fine-tuning, and warm starts from demonstrations."""

import contextlib
from pathlib import Path

import numpy as np
from common import RESULTS, Result, drawn, once, print_table, run_parts, seeds_scored, summed_up
from gymnasium.envs.box2d.lunar_lander import heuristic

import tf_agents_lite as tal

ACROBOTS = ("Acrobot-v1", "tasks:MirroredAcrobot-v0", "tasks:RewiredAcrobot-v0")
ORIGINS = {"scratch": None, "fine_tuned": "init_from", "progressive": "progressive_from"}


def area(name: str) -> float:
    return tal.compare(RESULTS / name)["groups"][0]["area"]


def acrobots() -> None:
    """A transfer score is the curve's area above the worst return, over that from scratch."""
    common = {"algo": "ppo", "preset": "acrobot", "max_timesteps": 150_000}
    seeds_scored("acrobot0", 5, 50, env_name=ACROBOTS[0], **common)
    rows = []
    for number, env in list(enumerate(ACROBOTS))[1:]:
        for way, flag in ORIGINS.items():
            name = f"acrobot{number}/{way}"
            before = "acrobot0" if number == 1 else f"acrobot1/{way}"
            runs = seeds_scored(
                name, 5, 50, env_name=env, **common, **{flag: before} if flag else {}
            )
            score = (area(name) + 500) / (area(f"acrobot{number}/scratch") + 500)
            rows.append([env.partition(":")[2], way, summed_up(name, runs)[0], f"{score:.0%}"])
        drawn(f"acrobot{number}")
    print_table(["Task", "Start", "Return, by seed", "Transfer score"], rows)

    def first_task(_: Path) -> Result:
        scores, seen = {}, np.random.default_rng(0).uniform(-1, 1, (1000, 6))
        for name in ("acrobot0", "acrobot1/fine_tuned", "acrobot2/progressive"):
            runs = tal.evaluate(name, env_name=ACROBOTS[0], num_episodes=50)["seeds"].values()
            scores[name] = ", ".join(f"{run['mean_return']:.3g}" for run in runs)
        pairs = [
            (
                tal.load(f"{own}/seed{seed}"),
                tal.load(f"acrobot2/progressive/seed{seed}", column=column),
            )
            for seed in range(5)
            for column, own in enumerate(("acrobot0", "acrobot1/progressive"))
        ]
        outputs = [
            [(x.action_probabilities(seen).tobytes(), x.value(seen).tobytes()) for x in pair]
            for pair in pairs
        ]
        return scores | {"columns unchanged": f"{sum(a == b for a, b in outputs)} of {len(pairs)}"}

    print_table(["Runs", "On the first task"], (once("acrobot_again", first_task) or {}).items())


def pong() -> None:
    common = {"algo": "ppo", "preset": "atari"}
    rows = [
        [
            "Pong",
            "scratch",
            *summed_up(
                "pong", seeds_scored("pong", 1, 10, env_name="PongNoFrameskip-v4", **common)
            ),
        ]
    ]
    for way, flag in (("progressive", "progressive_from"), ("scratch", None)):
        name, origin = f"flipped_pong/{way}", {flag: "pong"} if flag else {}
        runs = seeds_scored(
            name, 1, 5, env_name="tasks:FlippedPong-v0", max_timesteps=200_000, **common, **origin
        )
        rows.append(["flipped", way, *summed_up(name, runs)])
    print_table(["Game", "Start", "Score", "Area under the curve"], rows)
    drawn("flipped_pong")


def stop_at_200(progress: tal.Progress) -> None:
    if progress.episodes >= 100 and progress.mean_return >= 200:
        progress.stop()


def lander() -> None:
    """The heuristic cloned from 100 episodes; and PPO from a clone of 5, against PPO alone."""
    task, rows = {"env_name": "LunarLander-v3"}, []
    for count in (100, 5):
        file = f"heuristic{count}.npz"
        shown = once(
            f"heuristic{count}",
            lambda _, n=count, f=file: tal.record(heuristic, output=f, num_episodes=n, **task),
        )
        runs = seeds_scored(f"clone{count}", 5, algo="bc", demonstrations=file, **task)
        scores = ", ".join(f"{run['eval']['mean_return']:.0f}" for run in runs)
        rows.append([count, shown and f"{shown['mean_return']:.0f}", scores])
    print_table(["Episodes shown", "Their mean return", "The clone's, by seed"], rows)
    rows = []
    for way, origin in {"scratch": {}, "warm": {"init_from": "clone5"}}.items():
        runs = seeds_scored(
            f"lander/{way}", 5, 0, algo="ppo", callbacks=[stop_at_200], **task, **origin
        )
        steps = (
            f"{x['timesteps']:,}" if x["stopped_by"] != "max_timesteps" else "never" for x in runs
        )
        rows.append([way, "; ".join(steps)])
    print_table(["Start", "Steps until 100 training episodes average 200, by seed"], rows)
    drawn("lander")


if __name__ == "__main__":
    RESULTS.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(RESULTS):  # for short labels
        run_parts(acrobots, pong, lander)
