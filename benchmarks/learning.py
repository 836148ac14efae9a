"""How well the presets learn: no flags but the algorithm, the environment and the seed."""

from typing import Any

from common import print_table, run_parts, trained_and_scored

BARS = {"CartPole-v1": 475, "Acrobot-v1": -100, "MountainCar-v0": -120, "Pendulum-v1": -200}
HEADER = [
    "Algorithm",
    "Environment",
    "Steps",
    "Return, by seed",
    "Bar",
    "Reached",
    "CPU seconds",
]


def row(
    algo: str,
    env: str,
    bar: float | None,
    seeds: int,
    episodes: int = 100,
    first_seed: int = 0,
    **flags: Any,
) -> list[Any]:
    label = "".join(f" --{name}={value}" for name, value in flags.items())
    runs = [
        trained_and_scored(
            f"{algo}_{env}{label.replace(' --', '_')}_seed{seed}",
            {"num_episodes": episodes},
            **{"algo": algo, "env_name": env, "seed": seed, **flags},
        )
        for seed in range(first_seed, first_seed + seeds)
    ]
    scores = [run["eval"]["mean_return"] for run in runs if run]
    times = [run["cpu_seconds"] for run in runs if run]
    return [
        f"`{algo}{label}`",
        env,
        ", ".join(dict.fromkeys(f"{run['timesteps']:,}" for run in runs if run)),
        ", ".join(f"{score:.4g}" for score in scores),
        "" if bar is None else bar,
        "" if bar is None else f"{sum(score >= bar for score in scores)} of {len(scores)}",
        ", ".join(f"{seconds:.0f}" for seconds in times),
    ]


def control() -> None:
    more_seeds = {("ppo", "Pendulum-v1"): 5}  # its seeds differ most
    rows = [
        row(algo, env, bar, more_seeds.get((algo, env), 3))
        for algo in ("a2c", "ppo")
        for env, bar in BARS.items()
    ]
    print_table(HEADER, [*rows, row("reinforce", "CartPole-v1", 475, 3)])


def memory() -> None:
    task = ("ppo", "CartPoleNoVelocity-v0", 475, 3)
    print_table(HEADER, [row(*task), row(*task, memory="none")])


def simulators() -> None:
    rows = [row("ppo", "LunarLander-v3", 200, 3), row("ppo", "MiniGrid-DoorKey-5x5-v0", 0.9, 1)]
    print_table(HEADER, rows)


def no_preset() -> None:
    rows = [
        row(algo, env, BARS[env], 1, preset="none")
        for algo in ("a2c", "ppo")
        for env in ("Acrobot-v1", "Pendulum-v1")
    ]
    print_table(HEADER, rows)


def pong() -> None:
    """Seeds 0 to 9 helped to choose the preset, so they do not judge it."""
    print_table(
        HEADER, [row("ppo", "PongNoFrameskip-v4", 18, 5, episodes=20, first_seed=10, threads=1)]
    )


def pong_a2c() -> None:
    print_table(HEADER, [row("a2c", "PongNoFrameskip-v4", 0, 1, episodes=20)])


def other_games() -> None:
    """Pong's preset, with a budget that takes about 20 minutes on one core."""
    games = {"BreakoutNoFrameskip-v4": 27, "QbertNoFrameskip-v4": None}  # the Zoo's, at 1M steps
    budget = {"max_timesteps": 1_000_000, "max_seconds": 1200}
    print_table(HEADER, [row("ppo", game, bar, 1, 20, **budget) for game, bar in games.items()])


def hopper() -> None:
    print_table(HEADER, [row("ppo", "Hopper-v5", 2000, 3)])


if __name__ == "__main__":
    run_parts(
        control,
        memory,
        simulators,
        no_preset,
        pong,
        pong_a2c,
        other_games,
        hopper,
    )
