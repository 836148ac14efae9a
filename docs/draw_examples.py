"""Draws the examples' pictures from the runs in a folder: python docs/draw_examples.py logs"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import tf_agents_lite as tal

DOCS = Path(__file__).parent
sys.path.append(str(DOCS.parent))


def played(env: gym.Env, rule: Any) -> Iterator[tuple[Any, Any, float]]:
    """The observation, action and reward of each step of one episode."""
    (seen, info), ends = env.reset(seed=0), [False]
    while not any(ends):
        action, before = rule(env, seen, info.get("action_mask")), seen
        seen, reward, *ends, info = env.step(action)
        yield before, action, reward


def snake(learned: Any) -> None:
    import examples.snake  # noqa: F401

    env = gym.make("Snake-v0")
    state = [env.unwrapped._state for _ in played(env, learned)][-8]
    body = state.body.numpy().reshape(10, 10)
    _, axes = plt.subplots(figsize=(3, 3))
    axes.imshow(np.ma.masked_equal(body, 0), cmap="Greens", vmin=-body.max() / 2)
    axes.plot(*np.divmod(state.food[0], 10)[::-1], "o", color="tab:red", markersize=12)
    axes.plot(*state.head[0][::-1], "o", color="white")
    axes.set(xticks=[], yticks=[], title=f"{body.max() - 1} eaten")


def traffic(learned: Any) -> None:
    from examples.traffic import STEP_SECONDS, fixed_plan

    _, axes = plt.subplots(figsize=(7, 2.8))
    rules = {"fixed plan": lambda env, seen, mask: fixed_plan(env, seen), "learned": learned}
    with contextlib.closing(gym.make("TrafficLight-v0")) as env:
        for name, rule in rules.items():
            minutes = -np.array([reward for *_, reward in played(env, rule)])
            by_minute = minutes.reshape(-1, 60 // STEP_SECONDS).sum(1)
            axes.stairs(
                by_minute, baseline=None, label=f"{name}: {minutes.sum():.0f} minutes in all"
            )
    axes.set(xlabel="minute", ylabel="vehicles waiting", ylim=(0, None))
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def cholesky(learned: Any) -> None:
    from examples.cholesky import KERNELS, critical_path

    random, env = np.random.default_rng(0), gym.make("Cholesky-v0", disable_env_checker=True)
    rules = {"random": lambda env, seen, mask: random.choice(np.flatnonzero(mask))}
    rules |= {"critical path": critical_path, "learned": learned}
    figure, rows = plt.subplots(3, sharex=True, figsize=(7, 3.8))
    for axes, (name, rule) in zip(rows, rules.items(), strict=True):
        list(played(env, rule))
        world, free_at = env.unwrapped, np.zeros(4)
        for task in np.argsort(world.ends - world.durations):
            kernel, lane = world.kernels[task], free_at.argmin()
            start, free_at[lane] = world.ends[task] - world.durations[task], world.ends[task]
            axes.barh(
                lane,
                world.durations[task],
                1,
                start,
                color=f"C{kernel}",
                edgecolor="white",
                label=KERNELS[kernel],
            )
        axes.set(yticks=[], ylabel=f"{name}\n{world.ends.max():.2f}")
    bars = dict(zip(*rows[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(bars.values(), bars, loc="outside upper center", ncols=4)
    rows[-1].set_xlabel("time, on four processors")


def outpost(learned: Any) -> None:
    import examples.outpost  # noqa: F401

    _, panels = plt.subplots(1, 4, figsize=(8, 2.5))
    for axes, (seen, action, _) in zip(
        panels, played(gym.make("Outpost-v0"), learned), strict=False
    ):
        function = ("wait", "mine", "build", "attack")[action["function"]]
        axes.imshow(
            255
            - seen["screen"]
            @ np.array([[25, 95, 255], [40, 200, 200]])
            // seen["screen"].sum(2, keepdims=True).clip(1).astype(int)
        )
        if function in ("mine", "attack"):
            axes.plot(*action["position"][::-1], "k+", markersize=22)
        axes.set(
            xticks=[],
            yticks=[],
            title=function,
            xlabel="ore {:.0f}, missiles {:.0f}".format(*seen["stock"]),
        )


if __name__ == "__main__":
    plt.rcParams["figure.constrained_layout.use"] = True
    for draw in (snake, traffic, cholesky, outpost):
        if (run := Path(sys.argv[1], draw.__name__)).exists():
            policy = tal.load(run)
            draw(lambda env, seen, mask, policy=policy: policy.act(seen, action_mask=mask)[0])
            plt.savefig(DOCS / f"images/{draw.__name__}.png", dpi=100)
