"""`--seeds`: a run for each, in a process of its own."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.processes import main
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.config import cluster, trust, yaml_files
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.envs.host.workers import registrations
from tf_agents_lite.envs.registry import GRAPH_ENVS, bare_id
from tf_agents_lite.errors import InputError, RunError, listed, notice
from tf_agents_lite.experiment import planning, resources, resuming, transfer
from tf_agents_lite.runs import outputs
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.training.progress import Display, Progress
from tf_agents_lite.training.signals import Signals

MAX_SEEDS = 1000


def is_asked(given: Mapping[str, Given]) -> bool:
    """Whether the settings `given` name several seeds, or a folder of them."""
    save_dir = peek(given, "save_dir")
    holds_seeds = save_dir is not None and os.path.isfile(RunFolder(save_dir).seeds)
    return bool(peek(given, "seeds")) or (holds_seeds and "seed" not in given)


def train_all(
    given: Mapping[str, Given], train_one: Callable[..., Any], env: GivenEnv | None
) -> tuple[Path, dict[str, Any]]:
    """Return the folder, and under `seeds` each run's summary."""
    given, folder = _with_saved(given)
    algo, quiet = peek(given, "algo"), peek(given, "quiet")
    values = planning.typed_values(algo, given)
    seeds = _checked_seeds(given)
    steps = worker_startup(values)
    pickled(train_one)
    _check_origins(values, seeds, folder)
    at_once, is_new = _runs_at_once(given, env), folder is None or not folder.path.exists()
    if folder is None:
        label = bare_id(values.get("env_name")) or "env"
        folder = RunFolder.create(peek(given, "logs_dir"), algo, label)
    before = folder.seeds.read_bytes() if folder.seeds.exists() else None
    own = as_one_of_many(given)

    def start(seed: int, ready: SimpleQueue[Worker]) -> Worker:
        place = {"seed": Given(seed), "save_dir": Given(str(folder.path / f"seed{seed}"))}
        worker = Worker(f"Seed {seed}", ready)
        worker.start([*steps, pickled(functools.partial(_Job, train_one, own | place))])
        worker.send("run")
        return worker

    for run in [run for run in folder.seed_runs().values() if run.holds_run][:1]:
        # A new seed must match the others too.
        resuming.continued(run, None, {k: v for k, v in own.items() if k != "seed"}, True)
    values["seeds"] = sorted({*seeds, *peek(_saved(folder), "seeds")})
    with folder.locked():
        kept = {k: v for k, v in values.items() if k not in ("save_dir", "resume", "seed")}
        _save(folder, yaml_files.dump(kept).encode())
        try:
            summaries = _Pool(start).run(seeds, at_once, quiet)
        except InputError:
            _undo(folder, before, is_new)
            raise
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(_how_to_continue(folder, values))
            raise
    if failures := set(seeds) - summaries.keys():
        error = RunError(f"Of {len(seeds)} seeds, these failed: {listed(sorted(failures))}.")
        error.add_note(_how_to_continue(folder, values))
        raise error
    return folder.path, {"seeds": {seed: summaries[seed] for seed in seeds}}


def worker_startup(values: Mapping[str, Any]) -> list[bytes]:
    """Return the steps after which a worker finds the ids and classes that `values` name."""
    objects = pickled(runtime.given_objects(values.values()))
    return [pickled(runtime.claim_process), registrations(values.get("env_name")), objects]


def as_one_of_many(given: Mapping[str, Given]) -> dict[str, Given]:
    """Return the settings of a run that shares the terminal and the cores with others."""
    own = {name: value for name, value in given.items() if name != "seeds"} | {"quiet": Given(True)}
    is_asynchronous = find_algorithm(peek(given, "algo")).support.asynchronous
    if not is_asynchronous and peek(given, "num_workers") is None:
        own["num_workers"] = Given(1)  # the cores are taken, and their number changes no result
    return own


class _Job:
    """Trains one seed, in a worker process."""

    def __init__(self, train_one: Callable[..., Any], given: Mapping[str, Given]) -> None:
        self._train = functools.partial(train_one, given, [self._report])

    def run(self) -> dict[str, Any]:
        return dict(self._train().summary)

    def _report(self, progress: Progress) -> None:
        main.report_progress(
            (progress.timesteps, progress.budget, progress.mean_return, progress.rating)
        )


def _mean(figures: list[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) / len(known) if known else None


class _Pool:
    """Runs a worker for each seed, a few at a time. `start` starts one."""

    def __init__(self, start: Callable[[int, SimpleQueue[Worker]], Worker]) -> None:
        self._start = start
        self._ready: SimpleQueue[Worker] = SimpleQueue()
        self._running: dict[Worker, int] = {}
        self._workers: list[Worker] = []

    def run(self, seeds: tuple[int, ...], at_once: int, quiet: bool) -> dict[int, dict[str, Any]]:
        """Return the summaries of the seeds that succeeded. Failures are printed as they occur."""
        summaries: dict[int, dict[str, Any]] = {}
        waiting, display = list(seeds), None
        with Signals() as signals, contextlib.ExitStack() as stack:
            stack.callback(self._stop)
            while waiting or self._running:
                while waiting and len(self._running) < at_once:
                    self._workers.append(self._start(waiting[0], self._ready))
                    self._running[self._workers[-1]] = waiting.pop(0)
                signals.check()
                try:
                    summaries |= self._poll()
                except RunError as error:
                    notice(str(error))
                if reports := [worker.progress for worker in self._workers if worker.progress]:
                    budget, done = reports[0][1], len(self._workers) - len(self._running)
                    if display is None:
                        display = Display(0, budget * len(seeds), quiet)
                        stack.callback(display.close)
                    steps = done * budget + sum(x.progress[0] for x in self._running if x.progress)
                    mean, rating = (_mean([x[column] for x in reports]) for column in (2, 3))
                    display.show(steps, mean, None, f", {done} of {len(seeds)} seeds done", rating)
        return summaries

    def _poll(self) -> dict[int, dict[str, Any]]:
        """Wait briefly for a seed to finish, and return its summary or raise its error."""
        try:
            worker = self._ready.get(timeout=0.2)
        except Empty:
            return {}
        if worker not in self._running:  # it has finished, and is now exiting
            return {}
        seed = self._running.pop(worker)
        summary: dict[str, Any] | None = {}
        try:
            summary = worker.receive()
        finally:
            if summary is None:  # the reply to `start`
                self._running[worker] = seed
            else:
                worker.dismiss()
        return {seed: summary} if summary else {}

    def _stop(self) -> None:
        """Let each save first. One that is still starting ignores signals, so they are repeated."""
        while self._running:
            for worker in self._running:
                worker.interrupt()
            with contextlib.suppress(InputError, RunError):
                self._poll()
        close_all(self._workers)


def _with_saved(given: Mapping[str, Given]) -> tuple[dict[str, Given], RunFolder | None]:
    """Lay `given` over the command that began the folder."""
    save_dir, resume = peek(given, "save_dir"), peek(given, "resume")
    if save_dir is None:
        if resume:
            raise InputError("--resume needs --save_dir, the folder of the runs to continue.")
        return dict(given), None
    folder = RunFolder(save_dir)
    if folder.holds_run:
        raise InputError(f"{folder.path} holds a single run. Give --seeds another --save_dir.")
    if not (resume and os.path.isfile(folder.seeds)):
        folder.check_can_train(resume=False)
        return dict(given), folder
    saved = _saved(folder)
    trust.check_names_its_modules(saved, given)
    return saved | dict(given), folder


def _saved(folder: RunFolder) -> dict[str, Given]:
    return yaml_files.read_settings(folder.seeds, is_saved=True) if folder.seeds.exists() else {}


def _checked_seeds(given: Mapping[str, Given]) -> tuple[int, ...]:
    seeds: tuple[int, ...] = peek(given, "seeds")
    # A run's own config.yaml has a seed, which the flag may replace.
    if "seed" in given and not (given["seed"].where and not given["seeds"].where):
        raise InputError(f"{given['seeds'].where}Give either --seed or --seeds.")
    if len(set(seeds)) < len(seeds) or len(seeds) > MAX_SEEDS:
        raise InputError(f"seeds: name each only once, and at most {MAX_SEEDS:,}.")
    if cluster.current():
        raise InputError("seeds cannot apply: TF_CONFIG is set, and a cluster trains one run.")
    return seeds


def _check_origins(values: Mapping, seeds: tuple[int, ...], folder: RunFolder | None) -> None:
    """Refuse a missing `init_from` run before any seed starts, unless its seed has a checkpoint."""
    begun = folder.seed_runs() if folder else {}
    if origin := values.get("init_from") or values.get("progressive_from"):
        for seed in seeds:
            if seed not in begun or not begun[seed].has_checkpoint:
                transfer.run_for_seed(origin, seed)


def _runs_at_once(given: Mapping[str, Given], env: GivenEnv | None) -> int:
    """An in-graph environment counts as small: inspecting it would load TensorFlow here too."""
    algo, name = (peek(given, key) for key in ("algo", "env_name"))
    if bare_id(name) in GRAPH_ENVS and not find_algorithm(algo).support.asynchronous:
        return resources.runs_at_once(0)
    alone = {key: value for key, value in given.items() if key != "seeds"}
    plan = planning.make_plan(alone, env, has_checkpoint=True)
    return resources.runs_at_once(resources.memory_needed(plan.settings, plan.env_def))


def _save(folder: RunFolder, contents: bytes) -> None:
    with outputs.replacing(folder.seeds) as file:
        file.write(contents)


def _undo(folder: RunFolder, before: bytes | None, is_new: bool) -> None:
    """A refused command leaves the folder as it was."""
    if before is not None:
        _save(folder, before)
    elif not folder.seed_runs():
        for path in folder.path.iterdir():
            path.unlink()
        if is_new:
            folder.path.rmdir()


def _how_to_continue(folder: RunFolder, values: Mapping[str, Any]) -> str:
    return f"To continue the unfinished ones: {trust.resume_flags(folder.path, values)}"
