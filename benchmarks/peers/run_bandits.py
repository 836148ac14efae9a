"""The peers' side of benchmarks/logs.py, which runs it in their own environment."""

import itertools
import json
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np

BATCH = 10  # rows that are decided before their rewards arrive


def play(decide, learn, contexts, labels, seed):
    """Show a data set's rows in a random order, and pay 1 for the right class. Returns the number
    of mistakes, which is the regret, and the CPU seconds."""
    order, mistakes = np.random.default_rng(seed).permutation(len(labels)), 0
    started = time.process_time()
    for rows in np.split(order, range(BATCH, len(order), BATCH)):
        arms = np.asarray(decide(contexts[rows]))
        rewards = (arms == labels[rows]).astype(float)
        learn(contexts[rows], arms, rewards)
        mistakes += int((1 - rewards).sum())
    return mistakes, time.process_time() - started


def mabwiser(setting, classes, seed):
    from mabwiser.mab import MAB, LearningPolicy, NeighborhoodPolicy

    name, options, neighbours = setting
    nearest = neighbours and NeighborhoodPolicy.KNearest(neighbours)
    bandit = MAB(list(range(classes)), getattr(LearningPolicy, name)(**options), nearest, seed)
    random, seen = np.random.default_rng(seed), 0

    def decide(rows):
        if seen <= (neighbours or 0):  # it cannot predict before it is fitted
            return random.integers(classes, size=len(rows))
        return np.atleast_1d(bandit.predict(np.insert(rows, 0, 1, axis=1)))

    def learn(rows, arms, rewards):
        nonlocal seen
        seen += len(rows)
        bandit.partial_fit(arms, rewards, np.insert(rows, 0, 1, axis=1))

    return decide, learn


def vowpal_wabbit(setting, classes, seed):
    import vowpalwabbit

    model = vowpalwabbit.Workspace(f"--cb_explore_adf -q sa --quiet {setting} --random_seed {seed}")
    random, chances = np.random.default_rng(seed), []

    def lines(row, arm=None, label=""):
        shared = "shared |s 1 " + " ".join(f"x{n}:{value:.5g}" for n, value in enumerate(row))
        return [shared, *(f"{label if a == arm else ''} |a arm{a}" for a in range(classes))]

    def decide(rows):
        chances[:] = [np.array(model.predict(lines(row))) for row in rows]
        return [random.choice(classes, p=row / row.sum()) for row in chances]

    def learn(rows, arms, rewards):
        for row, arm, reward, chance in zip(rows, arms, rewards, chances, strict=True):
            model.learn(lines(row, arm, f"0:{-reward}:{min(chance[arm], 1)}"))

    return decide, learn


GRIDS = {
    mabwiser: [
        *(
            (name, {"alpha": alpha, "l2_lambda": penalty}, None)
            for name, alphas in {"LinUCB": (0.1, 0.3, 1), "LinTS": (0.05, 0.2)}.items()
            for alpha, penalty in itertools.product(alphas, (1, 10, 50))
        ),
        *(("UCB1", {"alpha": 0.1}, neighbours) for neighbours in (10, 30)),
    ],
    vowpal_wabbit: [
        f"{exploration} -l {rate}"
        for exploration in (
            "--epsilon 0.05",
            "--bag 4 --greedify",
            "--cover 4 --psi 0.1 --nounif",
            "--squarecb --gamma_scale 10",
        )
        for rate in (0.1, 0.5, 2)
    ],
}


def write_data(path):
    from river import datasets
    from sklearn.datasets import load_digits

    arrays = dict(zip(("digits x", "digits y"), load_digits(return_X_y=True), strict=True))
    for name in ("ImageSegments", "Phishing", "Bananas"):
        rows, labels = zip(*getattr(datasets, name)(), strict=True)
        arrays[f"{name} x"] = np.array([list(row.values()) for row in rows], float)
        arrays[f"{name} y"] = np.unique(labels, return_inverse=True)[1]
    np.savez(path, **arrays)
    return {"obd": str(Path(find_spec("obp").origin).parent / "dataset" / "obd")}


def regret(path, name, tuning_seeds, seeds):
    """Each peer with the best setting of its grid, on features standardised over the whole set."""
    data = np.load(path)
    contexts, labels = data[f"{name} x"], data[f"{name} y"]
    contexts = (contexts - contexts.mean(0)) / np.maximum(contexts.std(0), 1e-9)

    def scores(peer, setting, seeds):
        return [play(*peer(setting, labels.max() + 1, x), contexts, labels, x) for x in seeds]

    found = {}
    for peer, grid in GRIDS.items():
        tuned = [sum(run[0] for run in scores(peer, setting, tuning_seeds)) for setting in grid]
        best = grid[np.argmin(tuned)]
        found[peer.__name__] = {"setting": best, "runs": scores(peer, best, seeds), "grid": tuned}
    return found


def estimates(path):
    import seaborn  # noqa: F401  # it and SciPy must not see the stand-ins below
    import sklearn.linear_model  # noqa: F401

    # obp imports PyTorch and its own policies, but these estimators use neither.
    sys.modules |= dict.fromkeys(("torch", "obp.policy"), mock.MagicMock())
    from obp import ope

    data = np.load(path)
    given = {name: data[name] for name in ("reward", "action", "pscore")}
    given["action_dist"] = data["policy"][..., None]
    given["estimated_rewards_by_reg_model"] = data["predicted"][..., None]
    kinds = {
        "ips": ope.InverseProbabilityWeighting,
        "snips": ope.SelfNormalizedInverseProbabilityWeighting,
        "doubly_robust": ope.DoublyRobust,
    }
    return {name: kind().estimate_policy_value(**given) for name, kind in kinds.items()}


if __name__ == "__main__":
    job = {job.__name__: job for job in (write_data, regret, estimates)}[sys.argv[1]]
    print(json.dumps(job(*json.loads(sys.argv[2]))))
