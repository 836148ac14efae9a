"""The warnings of healthy preset runs, and what it costs to look for them."""

import functools
import shutil
import time
from pathlib import Path
from unittest import mock

from common import Result, once, print_table, run_parts

import tf_agents_lite as tal

HEALTHY = [
    ("a2c", "CartPole-v1"),
    ("ppo", "CartPole-v1"),
    ("reinforce", "CartPole-v1"),
    ("dqn", "CartPole-v1"),
    ("a2c", "MountainCar-v0"),
    ("ppo", "Pendulum-v1"),
    ("ppo", "MountainCarContinuous-v0"),
    ("a2c", "IndependentBandit-v0"),
    ("a2c", "EasyBandit-v0"),
]


def timed(algo: str, env: str, folder: Path) -> Result:
    from tf_agents_lite.analysis import assessment

    assess, costs = assessment.assess, {}

    def timed_assess(*arguments):
        started = time.process_time()
        result = assess(*arguments)
        costs["assessing"] = time.process_time() - started
        return result

    shutil.rmtree(folder, ignore_errors=True)
    started = time.process_time()
    with mock.patch.object(assessment, "assess", timed_assess):
        run = tal.train(algo=algo, env_name=env, save_dir=folder, quiet=True, threads=1)
    return run.summary | costs | {"whole": time.process_time() - started}


def healthy() -> None:
    rows = []
    for algo, env in HEALTHY:
        if run := once(f"healthy_{algo}_{env}", functools.partial(timed, algo, env)):
            returns = (f"{run[name]:.4g}" for name in ("mean_return", "random_return"))
            cost = f"{run['assessing']:.1f} of {run['whole']:.0f}"
            rows.append([f"`{algo}`", env, *returns, len(run["warnings"]), cost])
    print_table(["Algorithm", "Environment", "Return", "Random", "Warnings", "CPU seconds"], rows)


if __name__ == "__main__":
    run_parts(healthy)
