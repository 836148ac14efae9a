"""DQN's presets, its variants, robust training, and the cost of its replay."""

import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import (
    Result,
    measured,
    once,
    print_table,
    run_parts,
    seeds_scored,
    summed_up,
    train,
    train_command,
)
from learning import BARS, HEADER, row

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime


def control() -> None:
    tasks = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
    print_table(HEADER, [row("dqn", env, BARS[env], 5) for env in tasks])


def lunar() -> None:
    print_table(HEADER, [row("dqn", "LunarLander-v3", 200, 3)])


def pong() -> None:
    print_table(HEADER, [row("dqn", "PongNoFrameskip-v4", 0, 1, episodes=20)])


def long_pong() -> None:
    """The clock ends it. Epsilon falls over 60,000 steps, as in the preset."""
    budget = {"max_timesteps": 4_000_000, "max_seconds": 2700, "exploration_fraction": 0.015}
    print_table(HEADER, [row("dqn", "PongNoFrameskip-v4", 0, 1, episodes=20, **budget)])


PLAIN = {"double_q": False, "dueling": False, "n_step": 1}
VARIANTS = {
    "plain": PLAIN,
    "double": PLAIN | {"double_q": True},
    "dueling": PLAIN | {"dueling": True},
    "3-step": PLAIN | {"n_step": 3},
    "prioritized": PLAIN | {"prioritized_replay": True},
    "all four": {"n_step": 3, "prioritized_replay": True},
}


def ablation() -> None:
    """CartPole's preset, with each variant alone."""
    task, rows = {"algo": "dqn", "env_name": "CartPole-v1"}, []
    for name, flags in VARIANTS.items():
        label = f"ablation/{name.replace(' ', '_')}"
        rows.append([name, *summed_up(label, seeds_scored(label, 5, **task, **flags))])
    print_table(["Variant", "Return, by seed", "Area under the curve"], rows)


def robust() -> None:
    def certified(folder: Path, **flags: Any) -> Result:
        tal.train(
            algo="dqn", env_name="CartPole-v1", save_dir=folder, resume=True, quiet=True, **flags
        )
        return {str(size): tal.certify(folder, epsilon=size, num_episodes=20) for size in sizes}

    sizes, rows = (0.001, 0.01), []
    for trained in (None, 0.01):
        runs = [
            once(
                f"robust_{trained}_seed{seed}",
                partial(certified, seed=seed, robust_epsilon=trained),
            )
            for seed in range(3)
        ]
        for size in sizes:
            results = [run[str(size)] for run in runs if run]
            names = ("mean_return", "certified_share", "mean_worst_return")
            rows.append(
                [trained, size, *(", ".join(f"{x[k]:.3g}" for x in results) for k in names)]
            )
    print_table(["robust_epsilon", "epsilon", "Return", "Certified", "Worst action's return"], rows)


def sampling() -> None:
    """One compiled step of 64: sample, fetch and set priorities. The two sizes take turns."""
    runtime.load_tensorflow()
    import tensorflow as tf

    from tf_agents_lite.data import Trajectory
    from tf_agents_lite.ops.loops import total
    from tf_agents_lite.ops.random import Stream
    from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking
    from tf_agents_lite.replay.sampling import PrioritizedReplay

    def timer(size: int) -> Any:
        replay = PrioritizedReplay(
            ReplayBuffer(
                {"x": tf.TensorSpec([4])}, {"a": tf.TensorSpec([1])}, Stacking(), size, 20_000
            ),
            0.6,
            0.4,
        )
        frames, zeros = {"x": tf.ones([100, 100, 4])}, tf.zeros([100, 100])
        info = {"inputs": frames, "action": {"a": zeros[..., None]}, "episode_start": zeros > 0}
        for _ in range(size // 10_000):
            replay.add(Trajectory(info, zeros, zeros == 0, zeros == 0, (), frames, {}, {}))

        def step(index: Any) -> Any:
            noise = Stream(0).uniform(index, [2, 64])
            rows, weights = replay.sample(noise, 0.5)
            batch = replay.buffer.transitions(replay.buffer.later(rows, 1), 0.99)
            replay.update_priorities(rows, noise[1], batch.weight > 0)
            return {"sum": tf.reduce_sum(batch.inputs["x"] * weights[:, None])}

        run = tf.function(lambda: total(step, tf.constant(5000, tf.int64))["sum"], jit_compile=True)
        run()
        return lambda: timeit.timeit(lambda: float(run()), number=1) / 5000 * 1e6

    timers = [timer(100_000), timer(1_000_000)]
    small, large = np.median([[each() for each in timers] for _ in range(9)], 0)
    row = [f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"]
    print_table(["100,000 items, microseconds", "1,000,000", "Ratio"], [row])


def full_replay() -> None:
    """Room for a million 84 x 84 frames, all taken at the start; then saving, and a resume."""

    def measure(folder: Path) -> Result:
        game = {
            "algo": "dqn",
            "env_name": "PongNoFrameskip-v4",
            "screen_size": 84,
            "eval_interval": 0,
        }
        sizes = {"replay_size": 10**6, "replay_ratio": 1e-4, "num_processes": 64}
        run = train(folder, **game, **sizes, max_timesteps=150_000)
        _, resumed = measured(train_command(folder, {"resume": True, "max_timesteps": 151_000}))
        return run | {"resumed": resumed}

    if run := once("full_replay", measure):
        share = f"{run['checkpoint_seconds'] / run['train_seconds']:.2%}"
        row = [f"{run['megabytes']:,.0f}", share, f"{run['resumed']['megabytes']:,.0f}"]
        print_table(["Peak MiB", "Time spent waiting for saves", "Peak MiB of a resume"], [row])


if __name__ == "__main__":
    run_parts(control, lunar, pong, long_pong, ablation, robust, sampling, full_replay)
