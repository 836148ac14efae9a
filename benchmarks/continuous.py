"""SAC, TD3 and hindsight replay, beside Stable-Baselines3 (SB3) and SBX, on one thread.

Times are CPU seconds. `fetch` needs gymnasium-robotics, and with its version 1.4.2, MuJoCo 3.3.
"""

import functools
import importlib
import json
import os
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from common import ROOT, Result, measured, once, peer_python, print_table, run_parts, train
from peers.scoring import score, train_in_pieces

import tf_agents_lite as tal

sys.path.insert(0, str(ROOT))  # for the examples

PLAIN = {"quiet": True, "eval_interval": 0, "threads": 1, "num_workers": 1}
SB3 = "stable_baselines3"
PENDULUM = {"env_name": "Pendulum-v1", "episodes": 100}
PENDULUM |= {"goal": -200, "check": 256, "check_episodes": 30}
LANDER = {"env_name": "LunarLanderContinuous-v3", "episodes": 50}
LANDER |= {"goal": 200, "check": 4000, "check_episodes": 10}
CHEETAH = {"env_name": "HalfCheetah-v5", "episodes": 10}
CHEETAH |= {"goal": 5000, "check": 8000, "check_episodes": 3}
# Our defaults, as nearly as SB3 can take them. Its targets move twice as often.
LIKE_OURS = {"policy_kwargs": {"net_arch": [128, 128]}, "batch_size": 128, "learning_rate": 2e-3}
LIKE_OURS |= {"tau": 0.01, "n_steps": 3, "ent_coef": "auto_0.1"}
LIKE_OURS |= {"train_freq": 8, "gradient_steps": 32}


def ours(name: str, seed: int, task: Result, **settings: Any) -> Result:
    """The time includes compiling, but not importing, which the peers' does not include either."""

    def measure(folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        importlib.import_module("tf_agents_lite.experiment.building")
        own = {"env_name": task["env_name"], "max_timesteps": task["steps"], "seed": seed}
        started = time.process_time()
        with tal.Trainer(save_dir=folder, **PLAIN | own | settings) as trainer:

            def learn(steps: int) -> int:
                trainer.learn(steps)
                return trainer.timesteps

            return train_in_pieces(learn, lambda x: trainer.policy.act(x)[0], started, task)

    return once(f"continuous/{name}/seed{seed}", measure) or {}


def peer(name: str, seed: int, task: Result, library: str = SB3, **options: Any) -> Result:
    def measure(_: Path) -> Result:
        given = json.dumps(task | {"library": library, "seed": seed, "options": options})
        script = ROOT / "benchmarks" / "peers" / "run_sac.py"
        return json.loads(measured([peer_python("sac"), script, given])[0].splitlines()[-1])

    return once(f"continuous/{name}_{library}/seed{seed}", measure) or {}


def report(name: str, runs: list[Result]) -> None:
    formats = {"steps": ",", "score": ".4g", "cpu_seconds": ".0f"}
    formats |= {"goal_steps": ",", "goal_seconds": ".1f"}
    cells = [
        "; ".join(format(run[key], form) if key in run else "-" for run in runs)
        for key, form in formats.items()
    ]
    print_table(["Work", *formats], [[name, *cells]])


def row(name: str, seeds: int, task: Result, **settings: Any) -> None:
    report(name, [ours(name, seed, task, **settings) for seed in range(seeds)])


def sb3_row(name: str, seeds: int, task: Result, **options: Any) -> None:
    report(f"{name}_sb3", [peer(name, seed, task, **options) for seed in range(seeds)])


def pendulum() -> None:
    """Here the time is that of the whole command."""

    def measure(algo: str, seed: int, folder: Path) -> Result:
        name, started = PENDULUM["env_name"], sum(os.times()[2:4])
        run = train(folder, algo=algo, env_name=name, max_timesteps=6000, seed=seed, threads=1)
        result = {"steps": run["timesteps"], "cpu_seconds": sum(os.times()[2:4]) - started}
        policy = tal.load(folder)
        return result | {"score": score(lambda x: policy.act(x)[0], name, PENDULUM["episodes"])}

    for algo in ("sac", "td3"):
        names = [f"continuous/pendulum_{algo}/seed{seed}" for seed in range(5)]
        runs = [once(x, functools.partial(measure, algo, seed)) for seed, x in enumerate(names)]
        report(f"pendulum_{algo}", list(filter(None, runs)))


def lander() -> None:
    row("lander_sac", 3, LANDER | {"steps": 80_000}, algo="sac")
    row("lander_td3", 3, LANDER | {"steps": 80_000}, algo="td3")


def cheetah() -> None:
    row("cheetah", 3, CHEETAH | {"steps": 150_000}, algo="sac", n_step=1)


def bits() -> None:
    task = {"env_name": "examples.bit_flipping:BitFlipping-v0", "steps": 60_000, "episodes": 200}
    for her in (True, False):
        row(f"bits_her_{her}", 3, task, config=ROOT / "examples" / "bit_flipping.yaml", her=her)


def fetch() -> None:
    task = {"env_name": "gymnasium_robotics:FetchReach-v4", "steps": 6000, "episodes": 50}
    for her in (True, False):
        row(f"fetch_her_{her}", 3, task, algo="sac", gamma=0.95, n_step=1, her=her)


def speed() -> None:
    """All take batches of 256, and one step of the critics and of the policy for each step of 4
    Pendulums in Gymnasium, 32 at a time. Of four pieces, the last three are timed."""
    rows = []
    for width, steps in ((64, 512), (256, 256)):
        task = {"env_name": "Pendulum-v1", "envs": 4, "steps": 4 * steps, "check": steps}
        task["episodes"] = 0
        settings = {"hidden_sizes": [width] * 2, "batch_size": 256, "policy_delay": 1, "n_step": 1}
        settings |= {"env_backend": "gymnasium", "warmup_steps": 128, "max_timesteps": 100_000}
        options = {"policy_kwargs": {"net_arch": [width] * 2}, "learning_starts": 128}
        options |= {"train_freq": 8, "gradient_steps": 32}
        players = [functools.partial(ours, algo="sac", **settings)]
        players += [functools.partial(peer, library=x, **options) for x in (SB3, "sbx")]
        rates = [play(f"speed{width}", 0, task)["speeds"][1:] for play in players]
        cells = [f"{statistics.median(x):,.0f} ({min(x):,.0f}-{max(x):,.0f})" for x in rates]
        rows.append([f"{width}-{width}", *cells])
    print_table(["Network", "Ours", "SB3", "SBX"], rows)


def race_pendulum() -> None:
    """The time until a policy first reaches the goal. SB3 gets settings like ours."""
    task = PENDULUM | {"steps": 6000}
    row("race_pendulum", 5, task, algo="sac", xla=False)  # XLA compiles for longer than it saves
    task |= {"steps": 20_000, "cpu_limit": 120}
    sb3_row("race_pendulum_like_ours", 5, task | {"envs": 4}, learning_starts=300, **LIKE_OURS)


def race_lander() -> None:
    """Our times come from `lander`."""
    task = LANDER | {"steps": 500_000, "cpu_limit": 240, "envs": 4}
    sb3_row("race_lander", 2, task, learning_starts=4000, **LIKE_OURS)


def race_cheetah() -> None:
    """Our times come from `cheetah`."""
    task = CHEETAH | {"steps": 10**6, "cpu_limit": 210, "envs": 4, "check": 4000}
    sb3_row("race_cheetah", 2, task, learning_starts=5000, **LIKE_OURS | {"n_steps": 1})


def untuned() -> None:
    """Both libraries' defaults, on tasks that ours were not tuned on."""
    for name in ("Reacher-v5", "InvertedDoublePendulum-v5"):
        task = {"env_name": name, "steps": 5000, "episodes": 20}
        row(name, 3, task, algo="sac")
        sb3_row(name, 1, task)


if __name__ == "__main__":
    races = (race_pendulum, race_lander, race_cheetah)
    run_parts(pendulum, lander, cheetah, bits, fetch, speed, *races, untuned)
