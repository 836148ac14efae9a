"""Several agents, and the examples. Run it from the root of the checkout.

SUMO listens on every interface, so run `traffic` behind a firewall, or within `unshare -rn` with
its loopback up.
"""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import (
    RESULTS,
    ROOT,
    Result,
    drawn,
    once,
    print_table,
    run_parts,
    seeds_scored,
    summed_up,
)

import tf_agents_lite as tal
from tf_agents_lite.runs.episode_reader import read_episodes

sys.path.append(str(ROOT))

Rule = Callable[[Any, Any, Any], Any]  # from the environment, observation and mask to an action


def returns_of(rule: Rule, seeds: Sequence[int], id: str, **kwargs: Any) -> list[float]:
    """An episode for each seed, so that rules and policies meet the same ones."""
    totals = []
    with contextlib.closing(gym.make(id, **kwargs)) as env:
        for seed in seeds:
            (seen, info), ends, total = env.reset(seed=seed), [False], 0.0
            while not any(ends):
                seen, reward, *ends, info = env.step(rule(env, seen, info["action_mask"]))
                total += float(reward)
            totals.append(total)
    return totals


def following(policy: tal.Policy) -> Rule:
    return lambda env, seen, mask: policy.act(seen, action_mask=mask)[0]


def example(name: str, episodes: int) -> list[Result]:
    """Three seeds with the example's own config file."""
    return seeds_scored(name, 3, episodes, config=ROOT / f"examples/{name}.yaml")


def rivals(name: str, ways: dict[str, dict[str, Any]], **task: Any) -> None:
    """Five seeds of each way to learn a task, scored in the original environment."""
    rows = []
    for way, flags in ways.items():
        runs = seeds_scored(f"{name}/{way}", 5, 200, threads=1, num_workers=1, **task, **flags)
        seconds = f"{np.mean([run['train_seconds'] for run in runs]):.0f}"
        rows.append([task["env_name"], way, *summed_up(f"{name}/{way}", runs), seconds])
    print_table(["Task", "Learners", "Return, by seed", "Area under the curve", "Seconds"], rows)
    drawn(name)


def foraging() -> None:
    """The preset was tuned on the first map alone."""
    ways: dict[str, dict[str, Any]] = {"seac": {}, "independent": {"sharing_weight": 0}}
    rivals("foraging", ways, algo="seac", env_name="Foraging-8x8-2p-2f-coop-v3")
    rivals("larger_foraging", ways, algo="seac", env_name="Foraging-15x15-3p-4f-v3")


def central_critic() -> None:
    """Each player sees only two cells away."""
    task = {"env_name": "Foraging-2s-8x8-2p-2f-coop-v3", "share_parameters": True}
    ways: dict[str, dict[str, Any]] = {"central": {"central_critic": True}, "own": {}}
    rivals("central_critic", ways, **task)
    rivals("central_critic_longer", ways, max_timesteps=3_000_000, **task)


def other_teams() -> None:
    rows = []
    for name, env in {
        "rware": "rware-tiny-4ag-v2",
        "spread": "mpe2.simple_spread_v4:parallel_env",
    }.items():
        for run in seeds_scored(
            name, 1, 100, {"stochastic": True}, algo="seac", env_name=env, max_timesteps=100_000
        ):
            first = read_episodes(RESULTS / name / "seed0/episodes.csv")["return"][:100]
            rows.append([env, f"{first.mean():.3g}", f"{run['eval']['mean_return']:.3g}"])
    print_table(["Environment", "First 100 training episodes", "After 100,000 steps"], rows)


def games() -> None:
    rows = [[name, *summed_up(name, example(name, 100))] for name in ("snake", "outpost")]
    print_table(["Example", "Return, by seed", "Area under the curve"], rows)


def cholesky() -> None:
    from examples.cholesky import critical_path, task_graph

    def measure(sizes: dict[str, int], _: Path) -> Result:
        kernels, links = task_graph(sizes["tiles"])
        random = np.random.default_rng(0)
        rules: dict[str, Rule] = {
            "critical path": critical_path,
            "random": lambda env, seen, mask: random.choice(np.flatnonzero(mask)),
        }
        for seed in range(3):
            room = {"max_nodes": len(kernels), "max_edges": len(links)}
            rules[f"seed {seed}"] = following(tal.load(RESULTS / f"cholesky/seed{seed}", **room))
        # The time that the processors take is the work times 1 - return.
        times = {
            k: 1 - np.array(returns_of(v, range(50), "Cholesky-v0", **sizes))
            for k, v in rules.items()
        }
        return {name: np.mean(time / times["critical path"]) for name, time in times.items()}

    example("cholesky", 0)
    rows = []
    for tiles, processors in ((6, 4), (8, 4), (10, 8)):
        sizes = {"tiles": tiles, "processors": processors}
        ratios = once(f"cholesky{tiles}", functools.partial(measure, sizes)) or {}
        learned = ", ".join(f"{ratios[f'seed {seed}']:.3f}" for seed in range(3))
        rows.append(
            [tiles, len(task_graph(tiles)[0]), processors, f"{ratios['random']:.3f}", learned]
        )
    print_table(["Tiles", "Tasks", "Processors", "Random", "Learned, by seed"], rows)


def traffic() -> None:
    from examples.traffic import fixed_plan

    def plan(straight: int, left: int) -> Rule:
        return lambda env, seen, mask: fixed_plan(env, seen, straight, left)

    def measure(_: Path) -> Result:
        best = max(
            itertools.product((3, 4, 5, 6), (2, 3)),
            key=lambda steps: sum(returns_of(plan(*steps), (100, 101), "TrafficLight-v0")),
        )
        rules = {f"fixed plan {best}": plan(*best)}
        rules |= {f"seed {k}": following(tal.load(RESULTS / f"traffic/seed{k}")) for k in range(3)}
        return {name: returns_of(rule, range(5), "TrafficLight-v0") for name, rule in rules.items()}

    example("traffic", 0)
    rows = [
        [name, f"{-np.mean(x):.0f}", f"{-max(x):.0f} to {-min(x):.0f}"]
        for name, x in (once("traffic_waits", measure) or {}).items()
    ]
    print_table(["Controller", "Minutes waited", "Range"], rows)


if __name__ == "__main__":
    run_parts(foraging, central_critic, other_teams, games, cholesky, traffic)
