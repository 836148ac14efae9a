"""Progressive networks beside fine-tuning, and warm starts from demonstrations."""

import contextlib

from common import RESULTS, drawn, once, print_table, run_parts, seeds_scored, summed_up
from gymnasium.envs.box2d.lunar_lander import heuristic

import tf_agents_lite as tal

ORIGINS = {"scratch": None, "fine_tuned": "init_from", "progressive": "progressive_from"}


def area(name: str) -> float:
    return tal.compare(RESULTS / name)["groups"][0]["area"]


def crossings() -> None:
    """From one river to cross to three. A transfer score is the area over that from scratch."""
    common = {"env_backend": "envpool", "encoder": "flat", "hidden_sizes": "64,64", "threads": 1}
    rows = []
    for kind in ("Simple", "Lava"):
        first, second = (f"MiniGrid-{kind}CrossingS9N{rivers}-v0" for rivers in (1, 3))
        runs = seeds_scored(kind, 5, 50, env_name=first, max_timesteps=400_000, **common)
        rows.append([first, "scratch", *summed_up(kind, runs), ""])
        for way, flag in ORIGINS.items():
            name, start = f"{kind}3/{way}", {flag: kind} if flag else {}
            runs = seeds_scored(
                name, 5, 50, env_name=second, max_timesteps=300_000, **common, **start
            )
            score = area(name) / area(f"{kind}3/scratch")
            rows.append([second, way, *summed_up(name, runs), f"{score:.0%}"])
        for way in list(ORIGINS)[1:]:
            again = tal.evaluate(f"{kind}3/{way}", env_name=first, num_episodes=50)["seeds"]
            scores = ", ".join(f"{run['mean_return']:.3g}" for run in again.values())
            rows.append([f"{first} again", way, scores, "", ""])
        drawn(f"{kind}3")
    print_table(["Task", "Start", "Return, by seed", "Area", "Transfer score"], rows)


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
        run_parts(crossings, pong, lander)
