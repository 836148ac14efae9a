"""Contextual bandits and logs, beside obp, MABWiser and Vowpal Wabbit, which are installed into
.peers/. Times are CPU seconds on one thread."""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # before NumPy starts

import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import RESULTS, ROOT, Result, once, peer_python, print_table, run_parts, train_command
from peers.run_bandits import play
from scipy.special import expit, softmax

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits import estimators
from tf_agents_lite.bandits.evaluation import ESTIMATORS, bandit_policy, estimate_value
from tf_agents_lite.bandits.logs import Names, read_log

DATA = RESULTS / "classification.npz"
TUNING_SEEDS, SEEDS = [100, 101], [0, 1, 2, 3, 4]
OURS = {
    "greedy": {"rule": "linucb", "exploration": 0},
    **{name: {"rule": name} for name in ("linucb", "lints", "neural_linear")},
}


def peer(job: str, *arguments: Any) -> Result:
    python = peer_python("bandits", without_dependencies=["obp==0.4.1"])
    script = ROOT / "benchmarks" / "peers" / "run_bandits.py"
    command = [python, script, job, json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def regret() -> None:
    """Classification data as bandits: the arms are the classes, and the right one pays 1."""
    once("logs data", lambda _: peer("write_data", DATA))
    runtime.use_threads(1, is_required=True)

    def measure(name: str) -> Result:
        contexts, labels = (np.load(DATA)[f"{name} {part}"] for part in "xy")

        def score(options: Result, seed: int) -> tuple[int, float]:
            sizes = {"arms": labels.max() + 1, "features": contexts.shape[1]}
            bandit = tal.Bandit(**options, **sizes, seed=seed)
            return play(
                lambda rows: bandit.choose(context=rows),
                lambda rows, arms, rewards: bandit.update(arms, rewards, context=rows),
                *(contexts, labels, seed),
            )

        found = {key: {"runs": [score(OURS[key], seed) for seed in SEEDS]} for key in OURS}
        if name == "Bananas":  # the task that is not linear, on which only ours are compared
            return found
        return found | peer("regret", DATA, name, TUNING_SEEDS, SEEDS)

    rows = []
    for name in ("digits", "ImageSegments", "Phishing", "Bananas"):
        for player, found in once(f"logs regret {name}", lambda _, n=name: measure(n)).items():
            mistakes, seconds = zip(*found["runs"], strict=True)
            figures = [f"{np.mean(mistakes):.0f}", mistakes, f"{np.median(seconds):.1f}"]
            rows.append([name, player, found.get("setting", "defaults"), *figures])
    print_table(["Data", "Player", "Setting", "Regret", "By seed", "CPU s"], rows)


def obp() -> None:
    """`eval`'s estimates beside obp's on its six logs. The policy learns from the other log of the
    same campaign, and obp is given its probabilities and our reward model."""
    logs = Path(once("logs data", lambda _: peer("write_data", DATA))["obd"])
    names = Names("item_id", "click", "propensity_score", [f"user_feature_{n}" for n in range(4)])
    columns = dict(
        zip(("action_column", "reward_column", "propensity_column"), names, strict=False)
    )

    def measure(folder: Path, judged: Path, learned: Path) -> Result:
        options = {"feature_columns": names.features, "min_probability": 0.001, "quiet": True}
        shutil.rmtree(folder, ignore_errors=True)
        tal.train(algo="lints", logged_data=learned, save_dir=folder, **columns, **options)
        ours, bandit = tal.evaluate(folder, logged_data=judged), tal.Bandit(folder)
        frame, log = (
            pd.read_csv(judged),
            read_log(judged, names, bandit.arms, bandit.campaign.contexts.columns),
        )
        np.savez(
            folder / "given.npz",
            action=frame["item_id"],
            reward=frame["click"],
            pscore=frame["propensity_score"],
            policy=bandit.probabilities(context=frame),
            predicted=estimators.cross_fitted_rewards(*estimators.in_folds(log))(slice(None)),
        )
        return {"ours": ours, "obp": peer("estimates", folder / "given.npz")}

    rows = []
    for campaign in ("all", "men", "women"):
        for pair in (("random", "bts"), ("bts", "random")):
            paths = [logs / logger / campaign / f"{campaign}.csv" for logger in pair]
            found = once(f"logs obp {campaign} {pair[0]}", lambda x, p=paths: measure(x, *p))
            ours = [found["ours"][name]["value"] for name in ESTIMATORS]
            gap = abs(np.subtract(ours, [found["obp"][name] for name in ESTIMATORS])).max()
            rows.append([f"{pair[0]}, {campaign}", *(f"{x:.5f}" for x in ours), f"{gap:.0e}"])
    print_table(["Log", *ESTIMATORS, "Largest difference from obp"], rows)


def simulated(rows: int, seed: int, features: int, rate: float) -> tuple[pd.DataFrame, np.ndarray]:
    """A log of five arms, and their true rates `[rows, 5]`. The rates are not linear in the
    context, and the logging policy depends on it."""
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    effects, leanings = world.normal(size=(2, features, 5)) / np.sqrt(features)
    context = random.normal(size=(rows, features)).round(6)
    rates = expit(np.log(rate) + context @ effects + np.sin(2 * context[:, :1]))
    chances = 0.02 + 0.9 * softmax(context @ leanings, 1)
    actions = (chances.cumsum(1) > random.random((rows, 1))).argmax(1)
    logged = np.arange(rows), actions
    return pd.DataFrame(context).add_prefix("x").assign(
        action=actions, propensity=chances[logged], reward=random.binomial(1, rates[logged])
    ), rates


def coverage() -> None:
    """How often each interval holds the truth, over 200 logs."""

    def measure(rows: int, rate: float, dropped: list[str]) -> Result:
        log = read_log(simulated(5000, 1000, 4, rate)[0], Names())
        bandit = tal.Bandit("lints", arms=5, features=4)
        bandit.update(log.actions, log.rewards, context=log.context[:])
        everyone, rates = simulated(10**6, 1001, 4, rate)
        truth = np.vecdot(bandit.probabilities(everyone.iloc[:, :4]), rates).mean()
        hits = []
        for seed in range(200):
            log = read_log(simulated(rows, seed, 4, rate)[0].drop(columns=dropped), Names())
            found = estimate_value(log, bandit_policy(bandit.campaign))
            hits.append([found[name]["low"] <= truth <= found[name]["high"] for name in ESTIMATORS])
        return {"truth": truth, "covered": np.mean(hits, 0).tolist()}

    cases = {
        "2,000 rows": (2000, 0.5, []),
        "10,000 rows, rare rewards": (10_000, 0.01, []),
        "2,000 rows, propensities estimated": (2000, 0.5, ["propensity"]),
    }
    rows = []
    for name, case in cases.items():
        found = once(f"logs coverage {name}", lambda _, case=case: measure(*case))
        rows.append([name, f"{found['truth']:.3f}", *(f"{x:.1%}" for x in found["covered"])])
    print_table(["Logs", "True value", *ESTIMATORS], rows)


def size() -> None:
    """The whole `train` command on a CSV file of 20 features."""

    def measure(folder: Path, rows: int, algo: str) -> Result:
        log = RESULTS / f"log_{rows}.csv"
        if not log.exists():
            simulated(rows, 0, 20, 0.5)[0].to_csv(log, index=False)
        shutil.rmtree(folder, ignore_errors=True)
        command = train_command(folder, {"algo": algo, "logged_data": log, "quiet": True})
        # Through a small process, since a child's peak memory starts from its parent's.
        relay = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        relay += "print(list(r.getrusage(r.RUSAGE_CHILDREN)))"
        output = subprocess.check_output([sys.executable, "-c", relay, *command])
        usage = resource.struct_rusage(json.loads(output.splitlines()[-1]))
        return {"seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}

    table = []
    for algo in ("lints", "neural_linear"):
        for rows in (1000, 100_000, 1_000_000):
            found = once(f"logs size {algo} {rows}", lambda x, r=rows, a=algo: measure(x, r, a))
            table.append(
                [algo, f"{rows:,}", f"{found['seconds']:.1f}", f"{found['megabytes']:.0f}"]
            )
    print_table(["Algorithm", "Rows", "CPU s", "Peak MB"], table)


def latency() -> None:
    """Medians of 200 rounds with six arms, in each of which the decision follows an update."""
    runtime.use_threads(1, is_required=True)
    random, path, rows = np.random.default_rng(0), RESULTS / "bandit.npz", []
    RESULTS.mkdir(parents=True, exist_ok=True)

    def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
        started = time.process_time()
        function(*arguments, **keywords)
        return 1000 * (time.process_time() - started)

    rules = {"thompson": {}, "ucb1": {}, "gittins": {"horizon": 200}}
    rules |= {name: {"features": 20} for name in ("linucb", "lints", "neural_linear")}
    for name, options in rules.items():
        bandit, times = tal.Bandit(name, arms=6, **options), []
        for _ in range(200):
            context = {"context": random.normal(size=20)} if "features" in options else {}
            choosing = timed(bandit.choose, **context)
            times.append([choosing, timed(bandit.update, *random.integers([6, 2]), **context)])
        bandit.save(path)
        loading = np.median([timed(tal.Bandit.load, path) for _ in range(5)])
        rows.append([name, *(f"{x:.2f}" for x in (*np.median(times, 0), loading))])
    print_table(["Rule", "choose, ms", "update, ms", "load, ms"], rows)


if __name__ == "__main__":
    run_parts(regret, obp, coverage, size, latency)
