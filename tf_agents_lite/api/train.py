"""`train`: plan a run, carry it out in its folder, test it and sum it up."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_agents_lite.api import train_seeds
from tf_agents_lite.api.evaluate import evaluate
from tf_agents_lite.config import cluster, yaml_files
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import Factory
from tf_agents_lite.errors import InputError, counted, notice, say
from tf_agents_lite.experiment import planning, resources, resuming
from tf_agents_lite.experiment.banner import announce
from tf_agents_lite.experiment.describing import describe_network
from tf_agents_lite.experiment.loading import env_for, fitted_spec
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import spec_to_json
from tf_agents_lite.training.progress import Progress
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.stopping import total_updates


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run."""

    directory: Path
    summary: dict[str, Any]  # as in summary.json


def train(
    *,
    env: Factory | None = None,
    callbacks: Sequence[Callable[[Progress], Any]] = (),
    **settings: Any,
) -> Run:
    """Train one run. The keywords are the command line's flags.

    Args:
        env: makes one Gymnasium environment each time it is called; in place of `env_name`.
        callbacks: each is called with a `Progress` at every logging point.
        **settings: also `config`, a YAML file; `encoder` may be a Keras model, or a function
            from an input shape to one.

    On SIGINT or SIGTERM it saves, frees its workers and raises `KeyboardInterrupt`.
    """
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions, each taking a Progress.")
    encoder = settings["encoder"] if callable(settings.get("encoder")) else None
    given = planning.gather(settings if encoder is None else {**settings, "encoder": "custom"})
    if train_seeds.is_asked(given):
        if callbacks:
            raise InputError("callbacks cannot apply: each of the seeds has a process of its own.")
        return Run(
            *train_seeds.train_all(given, functools.partial(_train, env=env, encoder=encoder), env)
        )
    if (place := cluster.current()) and place.worker:
        return _follow(given, env, encoder, place.worker)
    return _train(given, callbacks, env, encoder)


def _train(
    given: Mapping[str, Given], callbacks: Sequence[Any], env: Factory | None, encoder: Any
) -> Run:
    save_dir, resume = planning.peek(given, "save_dir"), planning.peek(given, "resume")
    if resume and save_dir is None:
        raise InputError("--resume needs --save_dir, the folder of the run to continue.")
    with Signals() as signals, contextlib.ExitStack() as stack:
        folder = None if save_dir is None else RunFolder(save_dir)
        checkpoint = None
        with signals.allowed():
            if folder is not None:
                folder.check_can_train(resume)
            is_continued = folder is not None and folder.holds_run
            if folder is not None and is_continued:
                stack.enter_context(folder.locked())
                checkpoint = folder.checkpoint_to_resume()
                given = resuming.continued(folder, checkpoint, given, env is not None)
            plan = planning.make_plan(given, env, checkpoint is not None)
            if folder is not None and is_continued:
                summary, before = folder.summary(), resuming.saved_settings(folder)
                if summary is not None and resuming.is_finished(summary, plan.settings, before):
                    notice(f"{folder.path} is finished. A larger budget would extend it.")
                    _dismiss_cluster(plan)
                    return Run(folder.path, summary)
                if summary is not None and checkpoint is None:
                    raise InputError(f"{folder.path} has lost its checkpoints. Start a new run.")
            _check_fits(plan, checkpoint)
            threads = resources.start_tensorflow(plan.settings, plan.env_def)
            from tf_agents_lite.experiment.building import Session

            working = stack.enter_context(contextlib.ExitStack())
            session = working.enter_context(Session(*plan, encoder, signals, checkpoint))
            session.start(folder, checkpoint)
        folder = folder or RunFolder.create(
            plan.settings.logs_dir, plan.settings.algo, plan.env_def.name
        )
        if not is_continued:
            stack.enter_context(folder.locked())
            folder.check_can_train(resume=False)  # another job may have been quicker
        folder.begin(plan.saved_settings(), checkpoint.header["step"] if checkpoint else 0)
        announce(plan, folder, checkpoint)
        header = _header(plan)
        try:
            figures = session.run(folder, checkpoint, header, callbacks, signals)
        except BaseException as error:
            flags = resuming.resume_flags(folder, plan.saved_settings())
            where = ", add to every worker's command" * bool(cluster.current())
            error.add_note(f"To continue from its last checkpoint{where}: {flags}")
            raise
        working.close()  # workers need not wait for the plot and the test
        summary = (
            _facts(plan, session.compute, threads) | figures | {"versions": header["versions"]}
        )
        with signals.allowed():
            return _conclude(plan.settings, folder, summary, session.actor)


def _follow(given: Mapping[str, Given], env: Factory | None, encoder: Any, worker: int) -> Run:
    """As a cluster's worker other than the chief, which touches no file."""
    with Signals() as signals:
        with signals.allowed():
            plan = planning.make_plan(given, env)
            resources.start_tensorflow(plan.settings, plan.env_def)
            from tf_agents_lite.experiment.building import Session

            session: Any = Session(*plan, encoder, signals)
        with session:
            if not plan.settings.quiet:
                say(f"Worker {worker} has joined. The chief shows the progress.")
            steps = session.learner.follow()
    weights = session.actor.checksum()
    return Run(
        Path(plan.settings.save_dir or ""),
        {"worker": worker, "timesteps": steps, "weights": weights},
    )


def _dismiss_cluster(plan: Plan) -> None:
    if cluster.current():
        resources.start_tensorflow(plan.settings, plan.env_def)
        from tf_agents_lite.distributed.replicas import replicas_for
        from tf_agents_lite.distributed.synchronous import dismiss

        dismiss(replicas_for(1, plan.settings.sync_timeout), None)


def _check_fits(plan: Plan, checkpoint: Checkpoint | None) -> None:
    settings, spec = plan.settings, plan.env_def.spec
    if settings.test_env is not None:
        wanted = EvalSettings(env_name=settings.test_env, env_kwargs=settings.test_env_kwargs)
        test = env_for(plan.saved_settings(), wanted, None)
        fitted_spec(spec, settings, test)
    if checkpoint and checkpoint.header["actor"]["interface"] != spec_to_json(spec):
        raise InputError("The environment's spaces or time limit are not those of the saved run.")
    before = checkpoint.header.get("workers", 1) if checkpoint else _workers(settings)
    if before != _workers(settings):
        raise InputError(
            f"The run was trained by {counted(before, 'worker')}, and cannot go on with "
            f"{_workers(settings)}. Resume it as it was, or start from it with --init_from."
        )


def _workers(settings: BaseSettings) -> int:
    """How many processes learn."""
    place = cluster.current()
    return place.workers if place else (settings.num_workers or 1) // settings.env_workers


def _header(plan: Plan) -> dict[str, Any]:
    """What every checkpoint and policy file of the run says about itself."""
    return {
        "config": yaml_files.dump(plan.saved_settings()),  # JSON would turn number keys into text
        "wrappers": plan.env_def.wrappers,
        "total_updates": total_updates(plan.settings),
        "workers": _workers(plan.settings),
        "machine": resuming.machine(),
        "versions": resuming.versions(),
    }


def _facts(plan: Plan, compute: Any, threads: int) -> dict[str, Any]:
    names = ("algo", "env_backend", "preset", "seed", "network", "memory")
    return {
        "env_name": plan.env_def.name,
        **{name: getattr(plan.settings, name) for name in names},
        "learning_signal": getattr(plan.settings, "learning_signal", "reward"),
        "description": describe_network(
            plan.saved_settings(), "arms" in plan.env_def.family.conditions
        ),
        "device": compute.device,
        "xla": compute.xla,
        "xla_around_convolutions": compute.fuses,
        "threads": threads,
        "num_workers": plan.settings.num_workers,
        "learners": _workers(plan.settings),
    }


def _conclude(
    settings: BaseSettings, folder: RunFolder, summary: dict[str, Any], actor: Any
) -> Run:
    from tf_agents_lite.analysis.plots import draw_learning_curves

    draw_learning_curves(
        folder.episodes,
        folder.path / f"curves.{settings.curves_format}",
        f"{settings.algo} on {summary['env_name']}",
    )
    summary["weights"] = actor.checksum()
    if settings.test_env is not None:
        summary["test"] = evaluate(
            folder.path,
            env_name=settings.test_env,
            env_kwargs=settings.test_env_kwargs,
            device=settings.device,
            column=len(folder.read_policy("final").header["earlier"]),
            custom_objects=actor.custom.objects,
        )
    folder.save_summary(summary)  # last: it marks the run as finished
    return Run(folder.path, summary)
