"""`train`: plan a run, carry it out in its folder, test it and sum it up."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tf_agents_lite import planning, resources, resuming
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.task import Factory, Task
from tf_agents_lite.errors import InputError, counted, notice, say
from tf_agents_lite.evaluate_run import describe_network, evaluate, fitted_interface, task_for
from tf_agents_lite.planning import Plan
from tf_agents_lite.runs.archive import Archive
from tf_agents_lite.runs.folder import RunFolder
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
            plan = planning.make_plan(given, env)
            if folder is not None and is_continued:
                summary, before = folder.summary(), resuming.saved_settings(folder)
                if summary is not None and resuming.is_finished(summary, plan.settings, before):
                    notice(f"{folder.path} is finished. A larger budget would extend it.")
                    return Run(folder.path, summary)
                if summary is not None and checkpoint is None:
                    raise InputError(f"{folder.path} has lost its checkpoints. Start a new run.")
            _check_fits(plan, checkpoint)
            threads = resources.size_threads(plan.settings, plan.task)
            from tf_agents_lite.training.session import Session

            session = Session(*plan, encoder)
            stack.callback(session.close)
            session.start(folder, checkpoint)
        folder = folder or RunFolder.create(
            plan.settings.logs_dir, plan.settings.algo, plan.task.name
        )
        if not is_continued:
            stack.enter_context(folder.locked())
            folder.check_can_train(resume=False)  # another job may have been quicker
        folder.begin(plan.saved_settings(), checkpoint.header["step"] if checkpoint else 0)
        _announce(plan, folder, checkpoint)
        header = _header(plan)
        try:
            figures = session.run(folder, checkpoint, header, callbacks, signals)
        except BaseException as error:
            flags = shlex.quote(str(folder.path)) + resuming.module_flags(plan.saved_settings())
            error.add_note(f"To continue from its last checkpoint: --resume --save_dir={flags}")
            raise
        summary = (
            _facts(plan, session.compute, threads) | figures | {"versions": header["versions"]}
        )
        with signals.allowed():
            return _conclude(plan.settings, folder, summary, session.actor)


def _check_fits(plan: Plan, checkpoint: Archive | None) -> None:
    settings, interface = plan.settings, plan.task.interface
    if settings.test_env is not None:
        wanted = EvalSettings(env_name=settings.test_env, env_kwargs=settings.test_env_kwargs)
        test = task_for(plan.saved_settings(), wanted, None)
        fitted_interface(interface, settings.network, test)
    if checkpoint and checkpoint.header["actor"]["interface"] != interface.to_json():
        raise InputError("The environment's spaces or time limit are not those of the saved run.")


def _header(plan: Plan) -> dict[str, Any]:
    """What every checkpoint and policy file of the run says about itself."""
    return {
        "config": yaml_files.dump(plan.saved_settings()),  # JSON would turn number keys into text
        "wrappers": plan.task.wrappers,
        "total_updates": total_updates(plan.settings),
        "machine": resuming.machine(),
        "versions": resuming.versions(),
    }


def _facts(plan: Plan, compute: Any, threads: int) -> dict[str, Any]:
    names = ("algo", "env_backend", "preset", "seed", "network", "memory")
    return {
        "env_name": plan.task.name,
        **{name: getattr(plan.settings, name) for name in names},
        "learning_signal": getattr(plan.settings, "learning_signal", "reward"),
        "description": describe_network(plan.saved_settings(), plan.task.family == "bandit"),
        "device": compute.device,
        "xla": compute.xla,
        "xla_around_convolutions": compute.fuses,
        "threads": threads,
        "num_workers": plan.settings.num_workers,
    }


def _announce(plan: Plan, folder: RunFolder, checkpoint: Archive | None) -> None:
    settings, task = plan
    rollout = settings.rollout_size
    if not settings.quiet:
        say(f"{settings.algo} on {task.name} ({settings.env_backend}), preset {settings.preset}")
        say(f"Network: {describe_network(plan.saved_settings(), task.family == 'bandit')}")
        say(
            f"Budget: {counted(total_updates(settings), 'update')} of "
            f"{counted(settings.num_processes, 'environment')} x "
            f"{counted(settings.num_steps, 'step')}, seed {settings.seed}"
        )
        resumed = f", resumed at step {checkpoint.header['step']:,}" if checkpoint else ""
        say(f"Run: {folder.path}{resumed}")
    if checkpoint is not None:
        resuming.mention_changes(checkpoint, settings)
    if settings.max_timesteps < rollout:
        notice(f"max_timesteps is below one rollout, so the run takes {rollout:,} steps.")
    if total_updates(settings) * rollout < getattr(settings, "warmup_steps", 0):
        notice("The budget ends within warmup_steps, so nothing will be learned.")
    _mention_task(settings, task)


def _mention_task(settings: BaseSettings, task: Task) -> None:
    for part in task.interface.observation.unsupported:
        notice(f"{part} cannot be encoded, and is left out.")
    for name, value in task.kwargs.items():
        if yaml_files.unquoted(value) != value:
            notice(
                f"env_kwargs: {name} is passed as text, {value!r}. For numbers, drop the quotes."
            )
    limit = task.interface.time_limit
    trial = settings.episodes_per_trial
    if trial > settings.num_steps:
        notice(
            f"num_steps={settings.num_steps} is shorter than a trial of {trial} episodes, so "
            "gradients cannot reach back across one. Raise it to a trial's steps."
        )
    if settings.whole_episodes and (limit is None or limit > settings.num_steps):
        notice(
            f"Only episodes that end within num_steps={settings.num_steps} are learned from. "
            "If they can be longer, raise it or set --max_episode_steps."
        )


def _conclude(
    settings: BaseSettings, folder: RunFolder, summary: dict[str, Any], actor: Any
) -> Run:
    from tf_agents_lite.analysis.plots import draw_learning_curves

    draw_learning_curves(
        folder.episodes, folder.curves, f"{settings.algo} on {summary['env_name']}"
    )
    if settings.test_env is not None:
        summary["test"] = evaluate(
            folder.path,
            env_name=settings.test_env,
            env_kwargs=settings.test_env_kwargs,
            device=settings.device,
            custom_objects=actor.custom.objects,
        )
    folder.save_summary(summary)  # last: it marks the run as finished
    return Run(folder.path, summary)
