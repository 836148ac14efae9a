"""Meta-learned bandit algorithms against the classical rules, on held-out tasks."""

import shutil
from typing import Any

import numpy as np
from common import RESULTS, Result, once, print_table, run_parts, trained_and_scored
from matplotlib.figure import Figure

import tf_agents_lite as tal

TASKS = 40_000
RL2 = {  # Duan et al. 2016, by pulls and arms
    10: {5: 6.7, 10: 6.7, 50: 6.8},
    100: {5: 78.7, 10: 83.5, 50: 84.9},
    500: {5: 401.6, 10: 432.5, 50: 438.9},
}
GRID = ["Independent", "Uniform", "Easy", "Medium", "Hard"]


def independent(
    algo: str, arms: int, pulls: int, seed: int = 0, signal: str | None = None
) -> Result | None:
    is_long = pulls > 100
    has_baselines = (algo, seed, signal) == ("a2c", 0, None)  # the others play the same tasks
    return trained_and_scored(
        f"{algo}_{arms}arms_{pulls}pulls_{signal or 'preset'}_seed{seed}",
        {
            "num_episodes": 8000 if is_long else TASKS,
            "baselines": has_baselines,
        },
        **{"algo": algo, "env_name": "IndependentBandit-v0", "seed": seed},
        env_kwargs=f"{{arms: {arms}, pulls: {pulls}}}",
        **({"learning_signal": signal} if signal else {}),
    )


def score(player: Result, arms: int, pulls: int) -> str:
    """The best arm's expected total, less the regret: reward without most of its noise."""
    return f"{pulls * arms / (arms + 1) - player['mean_regret']:.2f} ± {player['regret_ci95']:.2f}"


def regret(player: Result) -> str:
    return f"{player['mean_regret']:.2f} ± {player['regret_ci95']:.2f}"


def preset(env: str, **scoring: Any) -> Result | None:
    return trained_and_scored(
        f"a2c_{env}", {"num_episodes": TASKS, **scoring}, algo="a2c", env_name=env
    )


def five_arms() -> None:
    rows = []
    for algo in ("a2c", "ppo"):
        for signal, seed in ((None, 0), (None, 1), (None, 2), ("reward", 0)):
            if run := independent(algo, 5, 100, seed, signal):
                figures = [score(run["eval"], 5, 100), f"{run['cpu_seconds']:.0f}"]
                rows.append([algo, run["learning_signal"], seed, *figures])
    print_table(["Algorithm", "Learning signal", "Seed", "Score", "CPU seconds"], rows)


def rl2() -> None:
    rows = []
    for pulls, by_arms in RL2.items():
        for arms, published in by_arms.items():
            if run := independent("a2c", arms, pulls):
                played = run["eval"]
                players = [played, played["baselines"]["gittins"], played["baselines"]["thompson"]]
                scores = [score(player, arms, pulls) for player in players]
                seconds = f"{run['cpu_seconds']:.0f}"
                rows.append([pulls, arms, *scores, published, played["action_mode"], seconds])
    header = [
        "Pulls",
        "Arms",
        "Agent",
        "Gittins",
        "Thompson",
        "RL² paper",
        "Actions",
        "CPU seconds",
    ]
    print_table(header, rows)


def ppo_sizes() -> None:
    rows = []
    for pulls, arms in ((10, 10), (100, 10), (100, 50)):
        if run := independent("ppo", arms, pulls):
            rows.append([pulls, arms, score(run["eval"], arms, pulls), f"{run['cpu_seconds']:.0f}"])
    print_table(["Pulls", "Arms", "PPO", "CPU seconds"], rows)


def grid() -> None:
    runs = {name: preset(f"{name}Bandit-v0") for name in GRID}
    if not all(runs.values()):
        return
    _print_regrets(runs)
    table = np.array([[_crossed(trained, tested) for tested in GRID] for trained in GRID])
    figure = Figure(figsize=(6.2, 4.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(table, cmap="YlOrRd", vmin=0, aspect="auto"))
    for (row, column), value in np.ndenumerate(table):
        shade = "white" if value > 0.6 * table.max() else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=shade)
    axes.set_xticks(range(len(GRID)), GRID)
    axes.set_yticks(range(len(GRID)), GRID)
    axes.set(xlabel="tested on", ylabel="trained on", title="Expected regret over 100 pulls")
    figure.savefig(RESULTS / "regret_grid.png", dpi=110)


def others() -> None:
    names = ("RestlessBandit", "BanditTenArmedRandomRandom", "BanditTenArmedGaussian")
    _print_regrets({name: preset(f"{name}-v0") for name in names})
    rows = []
    for name in ("InformativeBandit", "RandomMDP", "TwoStep"):
        if run := preset(f"{name}-v0"):
            players = (run["eval"], run["eval"]["baselines"]["random"])
            returns = [f"{p['mean_return']:.2f} ± {p['return_ci95']:.2f}" for p in players]
            rows.append([name, *returns, f"{run['cpu_seconds']:.0f}"])
            if name == "TwoStep":
                shutil.copy(run["eval"]["files"]["plot"], RESULTS / "two_step.png")
    print_table(["Task", "Agent's reward", "Random", "CPU seconds"], rows)


def _crossed(trained: str, tested: str) -> float:
    folder, env = RESULTS / f"a2c_{trained}Bandit-v0", f"{tested}Bandit-v0"
    result = once(
        f"grid_{trained}_{tested}",
        lambda _: tal.evaluate(folder, env_name=env, num_episodes=TASKS, baselines=False),
    )
    return result["mean_regret"] if result else np.nan


def _print_regrets(runs: dict[str, Result | None]) -> None:
    rows = [
        [name, regret(run["eval"])]
        + [regret(run["eval"]["baselines"][rule]) for rule in ("thompson", "ucb1")]
        + [f"{run['cpu_seconds']:.0f}"]
        for name, run in runs.items()
        if run
    ]
    print_table(["Task", "Agent's regret", "Thompson", "UCB1", "CPU seconds"], rows)


if __name__ == "__main__":
    run_parts(five_arms, rl2, ppo_sizes, grid, others)
