"""Runs the real commands, and keeps each result, so that a script can be stopped and started again,
or started once on each core. Delete logs/benchmarks to measure afresh."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import psutil
import yaml

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime

ROOT = Path(__file__).parent.parent
RESULTS = Path(os.getenv("BENCHMARK_DIR", ROOT / "logs" / "benchmarks")).absolute()

RELEASE = "d87183e"

Result = dict[str, Any]


def train_command(folder: Path, settings: Mapping[str, Any]) -> list[str]:
    flags = [f"--{name}={value}" for name, value in settings.items()]
    return [sys.executable, str(ROOT / "main.py"), f"--save_dir={folder}", *flags]


def train(folder: Path, **settings: Any) -> Result:
    """The run's summary, with what the whole command cost."""
    shutil.rmtree(folder, ignore_errors=True)
    _, costs = measured(train_command(folder, settings))
    return {**json.loads((folder / "summary.json").read_text()), **costs}


def measured(command: Sequence[Any]) -> tuple[str, Result]:
    """A command's output, and the time and peak resident memory of it and its children."""
    started, spent, peak = time.perf_counter(), _seconds_of_children(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    costs = {"wall_seconds": time.perf_counter() - started, "megabytes": peak / 2**20}
    return process.communicate()[0], costs | {"cpu_seconds": _seconds_of_children() - spent}


def _seconds_of_children() -> float:
    return os.times().children_user + os.times().children_system


def peer_python(name: str, without_dependencies: Sequence[str] = ()) -> Path:
    """The interpreter of an environment in .peers/ that holds what peers/`name`.txt lists."""
    home = ROOT / ".peers" / name
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        install = [python, "-m", "pip", "install", "-q"]
        subprocess.run([*install, "-r", ROOT / "benchmarks" / "peers" / f"{name}.txt"], check=True)
        for package in without_dependencies:
            subprocess.run([*install, "--no-deps", package], check=True)
        (home / "installed").touch()
    return python


def released(commit: str = RELEASE) -> Path:
    """The source of the last release or another commit, from git, to run with this interpreter."""
    home = ROOT / ".peers" / commit
    if not home.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, home], check=True)
        subprocess.run(["git", "-C", home, "checkout", "--quiet", commit], check=True)
    return home


def once(name: str, measure: Callable[[Path], Result]) -> Result | None:
    """Measure in a folder of its own, unless that is done. None if another process is at it."""
    kept = RESULTS / f"{name}.json"
    kept.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(RESULTS / f"{name}.lock", timeout=0):
            if not kept.exists():
                kept.write_text(json.dumps(measure(RESULTS / name)))
            return dict(json.loads(kept.read_text()))
    except filelock.Timeout:
        return None


def trained_and_scored(name: str, scoring: Mapping[str, Any], **settings: Any) -> Result | None:
    """The final policy, on evaluation seed 0. Presets were tuned on seed 100, in both roles."""
    return once(
        name, lambda folder: train(folder, **settings) | {"eval": tal.evaluate(folder, **scoring)}
    )


def seeds_scored(
    name: str, seeds: int, episodes: int = 100, scoring: Any = None, **settings: Any
) -> list[Result]:
    """Runs in `name`/seed0 and so on, each with its score. For comparisons that time nothing, so
    they share this process's start-up."""

    def measure(seed: int, folder: Path) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        run = tal.train(save_dir=folder, seed=seed, quiet=True, eval_interval=0, **settings)
        played = {"env_name": yaml.safe_load((folder / "config.yaml").read_text())["env_name"]}
        return run.summary | {
            "eval": episodes
            and tal.evaluate(folder, num_episodes=episodes, **played | (scoring or {}))
        }

    runs = (once(f"{name}/seed{seed}", functools.partial(measure, seed)) for seed in range(seeds))
    return list(filter(None, runs))


def summed_up(name: str, runs: Sequence[Result]) -> list[str]:
    """Their scores, and the area under their training curves."""
    area = tal.compare(RESULTS / name)["groups"][0]["area"]
    return [", ".join(f"{run['eval']['mean_return']:.3g}" for run in runs), f"{area:.3g}"]


def drawn(name: str, **flags: Any) -> None:
    """Draw the runs under `name`, to `name`.png among the results."""
    for suffix in (".png", ".csv"):
        (RESULTS / name).with_suffix(suffix).unlink(missing_ok=True)
    tal.compare(RESULTS / name, output=(RESULTS / name).with_suffix(".png"), **flags)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all."""
    known = {part.__name__: part for part in parts}
    if not set(sys.argv[1:]) <= known.keys():
        sys.exit(f"Usage: python {sys.argv[0]} [{' '.join(known)}]")
    runtime.claim_process()  # so that runs in this process get the command's threads
    for name in sys.argv[1:] or known:
        known[name]()
