"""Meta-learning with no flag but the problem. Times are this process's CPU seconds, from the call
of `train` to its return. Presets were tuned on seed 100, in training and in evaluation."""

import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import Result, once, print_table, run_parts

import tf_agents_lite as tal

SEEDS = range(int(os.getenv("SEEDS", "3")))
LOW_RATES = {"beta": [2, 80]}
CAMPAIGNS = {
    "2,000 single pulls": {"arms": 6, "pulls": 2000, "prior": LOW_RATES},
    "50,000 pulls in batches of 1,000": {
        "arms": 6,
        "pulls": 50_000,
        "batch": 1000,
        "prior": LOW_RATES,
    },
}


def measured(name: str, scoring: dict[str, Any] | None, **settings: Any) -> Result:
    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        started = time.process_time()
        run = tal.train(save_dir=folder, quiet=True, threads=1, **settings)
        cost = {"cpu_seconds": time.process_time() - started}
        return run.summary | cost | {"eval": scoring and tal.evaluate(run, **scoring)}

    if (result := once(name, measure)) is None:
        raise SystemExit(f"Another process is measuring {name}.")
    return result


def bandit(problem: dict[str, Any], tasks: int, seed: int = 0, **settings: Any) -> Result:
    """Only seed 0 plays the baselines, since every seed is scored on the same tasks."""
    sizes = "_".join(str(problem.get(name, 1)) for name in ("arms", "pulls", "batch"))
    scoring = {"num_episodes": tasks, "baselines": seed == 0 and not settings}
    task = {"env_name": "IndependentBandit-v0", "env_kwargs": problem}
    return measured(f"bandit_{sizes}_seed{seed}", scoring, **task, seed=seed, **settings)


def regret(player: Result) -> str:
    return f"{player['mean_regret']:.4g} ± {player['regret_ci95']:.2g}"


def under_thompson(run: Result, first: Result) -> str:
    thompson = first["eval"]["baselines"]["thompson"]["mean_regret"]
    return f"{1 - run['eval']['mean_regret'] / thompson:.0%}"


def seconds(runs: list[Result]) -> str:
    return ", ".join(f"{run['cpu_seconds']:.0f}" for run in runs)


def campaigns() -> None:
    rows = []
    for name, problem in CAMPAIGNS.items():
        runs = [bandit(problem, 4000, seed) for seed in SEEDS]
        rules = [regret(runs[0]["eval"]["baselines"][rule]) for rule in ("thompson", "greedy")]
        ours = ", ".join(regret(run["eval"]) for run in runs)
        gains = ", ".join(under_thompson(run, runs[0]) for run in runs)
        rows.append([name, ours, *rules, gains, seconds(runs)])
    print_table(["Campaign", "Agent", "Thompson", "Greedy", "Under Thompson", "CPU, s"], rows)


def drawn_problems(count: int) -> list[dict[str, Any]]:
    """Each size is log-uniform. The prior's smaller parameter lies between 1 and 10."""
    random, problems = np.random.default_rng(0), []
    while len(problems) < count:
        ranges = np.log([[2, 10, 1, 0.001, 1], [50, 1e6, 1e4, 0.9, 10]])
        *sizes, rate, smaller = np.exp(random.uniform(*ranges)).tolist()
        arms, pulls, batch = map(round, sizes)
        strength = smaller / min(rate, 1 - rate)
        prior = {"beta": [round(rate * strength, 1), round((1 - rate) * strength, 1)]}
        if pulls * rate >= 5 and pulls >= 10 * batch:
            problems.append({"arms": arms, "pulls": pulls, "batch": batch, "prior": prior})
    return problems


def random_problems() -> None:
    rows = []
    for problem in drawn_problems(10):
        run = bandit(problem, 1000)
        played = run["eval"]
        sizes = [f"{problem[name]:,}" for name in ("arms", "pulls", "batch")]
        prior = ", ".join(f"{number:g}" for number in problem["prior"]["beta"])
        scores = [regret(played), regret(played["baselines"]["thompson"])]
        rows.append([*sizes, prior, *scores, under_thompson(run, run), seconds([run])])
    header = ["Arms", "Pulls", "Batch", "Beta prior", "Agent", "Thompson", "Under it", "CPU, s"]
    print_table(header, rows)


def rl2() -> None:
    """The longest tasks of `bandits.py rl2`, which plays the baselines on them."""
    rows = []
    for arms in (5, 10, 50):
        run = bandit({"arms": arms, "pulls": 500}, 8000, algo="a2c")
        score = 500 * arms / (arms + 1) - run["eval"]["mean_regret"]
        rows.append([arms, f"{score:.2f} ± {run['eval']['regret_ci95']:.2f}", seconds([run])])
    print_table(["Arms", "A2C", "CPU, s"], rows)


def recipe(task: str, seed: int) -> Result:
    scoring = {"num_episodes": 20_000, "baselines": seed == 0}
    return measured(f"{task}_seed{seed}", scoring, env_name=f"{task}-v0", meta=True, seed=seed)


def harlow() -> None:
    runs = [recipe("Harlow", seed) for seed in SEEDS]
    right = [pd.read_csv(run["eval"]["files"]["plot_numbers"])["reward"] for run in runs]
    parts = (slice(0, 1), slice(1, 2), slice(1, None))
    cells = [", ".join(f"{shares[part].mean():.1%}" for shares in right) for part in parts]
    print_table(["First trial", "Second", "Second to sixth", "CPU, s"], [[*cells, seconds(runs)]])


def reversal() -> None:
    """The better arm's expected total is 80, so 80 less the regret is the expected reward."""
    runs = [recipe("ReversalBandit", seed) for seed in SEEDS]
    observer = 80 - runs[0]["eval"]["baselines"]["bayes"]["mean_regret"]
    rewards = [80 - run["eval"]["mean_regret"] for run in runs]
    ours = ", ".join(f"{reward:.2f}" for reward in rewards)
    gaps = ", ".join(f"{1 - reward / observer:.2%}" for reward in rewards)
    print_table(
        ["Agent", "Observer", "Under it", "CPU, s"],
        [[ours, f"{observer:.2f}", gaps, seconds(runs)]],
    )


def count_recall() -> None:
    """Needs `pip install popgym`."""
    task = {"env_name": "popgym:popgym-CountRecallEasy-v0"}
    run = measured(
        "count_recall", task | {"num_episodes": 1000}, **task, meta=True, max_timesteps=2e6
    )
    score = f"{run['eval']['mean_return']:.2f} ± {run['eval']['return_ci95']:.2f}"
    print_table(["Return", "Steps", "CPU, s"], [[score, f"{run['timesteps']:,}", seconds([run])]])


def neurogym() -> None:
    """Needs `pip install --no-deps neurogym`, loguru, natsort, pydantic-settings,
    tomlkit and torch."""
    task = {"env_name": "neurogym:PerceptualDecisionMaking-v0", "max_episode_steps": 100}
    run = measured("neurogym", task, **task, meta=True, max_timesteps=5e5)
    scores = [f"{run['eval']['mean_return']:.2f}", f"{run['random_return']:.2f}"]
    print_table(["Return", "Random", "CPU, s"], [[*scores, seconds([run])]])


if __name__ == "__main__":
    run_parts(campaigns, random_problems, rl2, harlow, reversal, count_recall, neurogym)
