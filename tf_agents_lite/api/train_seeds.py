"""`--seeds`: a run for each, in worker processes."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.api.pooled_trainer import PooledTrainer
from tf_agents_lite.backend.processes.worker import Worker, pickled
from tf_agents_lite.config import cluster, trust, yaml_files
from tf_agents_lite.config.fields import Given, Values
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.envs.registry import GRAPH_ENVS, bare_id
from tf_agents_lite.errors import InputError, RunError, listed, notice
from tf_agents_lite.experiment import planning, resources, resuming, transfer
from tf_agents_lite.experiment.run_pool import RunPool, call
from tf_agents_lite.runs import outputs
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.training.progress import Display

MAX_SEEDS = 1000


def is_asked(given: Mapping[str, Given]) -> bool:
    """Whether the settings `given` name several seeds, or a folder of them."""
    save_dir = peek(given, "save_dir")
    holds_seeds = save_dir is not None and os.path.isfile(RunFolder(save_dir).seeds)
    return bool(peek(given, "seeds")) or (holds_seeds and "seed" not in given)


def train_all(given: Mapping[str, Given], env: GivenEnv | None, encoder: object) -> Run:
    """The summary holds each run's own, under `seeds`."""
    given, folder = _with_saved(given)
    values = planning.typed_values(peek(given, "algo"), given)
    seeds = _checked_seeds(given)
    given = {name: entry for name, entry in given.items() if name not in ("seed", "seeds")}
    make_trainer = functools.partial(PooledTrainer, pickled(lambda: (env, encoder)))
    _check_origins(values, seeds, folder)
    pool = RunPool(_runs_at_once(given, env), make_trainer, given)
    is_new = folder is None or not folder.path.exists()
    if folder is None:
        label = bare_id(values.get("env_name")) or "env"
        folder = RunFolder.create(peek(given, "logs_dir"), peek(given, "algo"), label)
    for run in [run for run in folder.seed_runs().values() if run.holds_run][:1]:
        resuming.continued(run, None, given, True)  # a new seed must match the others too
    before = folder.seeds.read_bytes() if folder.seeds.exists() else None
    kept = {k: v for k, v in values.items() if k not in ("save_dir", "resume", "seed")}
    kept["seeds"] = sorted({*seeds, *peek(_saved(folder), "seeds")})
    with folder.locked(), contextlib.closing(pool):
        _save(folder, yaml_files.dump(kept).encode())
        try:
            return Run(folder.path, {"seeds": _train(pool, given, seeds, folder)})
        except InputError:
            _undo(folder, before, is_new)
            raise
        except (KeyboardInterrupt, RunError) as error:
            flags = trust.resume_flags(folder.path, values)
            error.add_note(f"To continue the unfinished ones: {flags}")
            raise


def _train(
    pool: RunPool, given: Mapping[str, Given], seeds: Sequence[int], folder: RunFolder
) -> dict[int, Values]:
    """Return each seed's summary. A failure is printed as it occurs, and the others go on."""
    summaries: dict[int, Values] = {}
    workers: dict[int, Worker] = {}
    reports: dict[int, tuple] = {}  # the latest of each seed
    failed: list[int] = []

    def train(seed: int) -> None:
        place = {"seed": Given(seed), "save_dir": Given(str(folder.path / f"seed{seed}"))}
        try:
            with pool.run(f"Seed {seed}", {**given, **place}) as worker:
                workers[seed] = worker
                summaries[seed] = call(worker, "finish")
                reports.update({seed: worker.progress} if worker.progress else {})
                del workers[seed]  # which goes on to another seed
        except RunError as error:
            failed.append(seed)
            notice(str(error))

    @functools.cache  # the budget is known only once a run has reported
    def display(budget: int) -> Display:
        bar = Display(0, budget * len(seeds), peek(given, "quiet"))
        return stack.enter_context(contextlib.closing(bar))

    def show_progress() -> None:
        reports.update({seed: x.progress for seed, x in list(workers.items()) if x.progress})
        if reports:
            _, budgets, returns, ratings = zip(*reports.values(), strict=True)
            ended = {*summaries, *failed}
            steps = len(ended) * budgets[0] + sum(reports[x][0] for x in reports.keys() - ended)
            done = [f"{len(ended)} of {len(seeds)} seeds done"]
            display(budgets[0]).show(steps, _mean(returns), None, done, _mean(ratings))

    with contextlib.ExitStack() as stack:
        pool.each([functools.partial(train, seed) for seed in seeds], show_progress)
    if failed:
        raise RunError(f"Of {len(seeds)} seeds, these failed: {listed(sorted(failed))}.")
    return {seed: summaries[seed] for seed in seeds}


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) / len(known) if known else None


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


def _check_origins(values: Values, seeds: Sequence[int], folder: RunFolder | None) -> None:
    """Refuse a missing `init_from` run before any seed starts, unless its seed has a checkpoint."""
    begun = folder.seed_runs() if folder else {}
    if origin := values.get("init_from") or values.get("progressive_from"):
        for seed in seeds:
            if seed not in begun or not begun[seed].has_checkpoint:
                transfer.run_for_seed(str(origin), seed)


def _runs_at_once(given: Mapping[str, Given], env: GivenEnv | None) -> int:
    """An in-graph environment counts as small: inspecting it would load TensorFlow here too."""
    algo, name = (peek(given, key) for key in ("algo", "env_name"))
    if bare_id(name) in GRAPH_ENVS and not find_algorithm(algo).support.asynchronous:
        return resources.processes_at_once(0)
    plan = planning.make_plan(given, env, has_checkpoint=True)
    return resources.runs_at_once(plan.settings, plan.env_def)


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
