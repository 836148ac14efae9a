"""`Trainer`: a run that is trained a piece at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tf_agents_lite.api.env_handle import EnvHandle
from tf_agents_lite.api.evaluate import play_policy
from tf_agents_lite.api.export import load
from tf_agents_lite.api.keywords import as_settings, keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.config import cluster, trust, yaml_files
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.fields import Given, Values, fields_of, parsed
from tf_agents_lite.config.layers import peek
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.envs.host.given import EnvSource
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.experiment import changes, loading, planning, reporting, resources, resuming
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.training.progress import Progress
from tf_agents_lite.training.signals import Signals

if TYPE_CHECKING:
    from tf_agents_lite.policies.policy import Policy
    from tf_agents_lite.training.loop import TrainingLoop

Callbacks = Sequence[Callable[[Progress], object]]


class Trainer:
    """Trains one run in as many calls of `learn` as you like. Use it in `with`, or `close` it.

    Args:
        env: in place of `env_name`: an environment of Gymnasium or PettingZoo, a `VectorEnv`, or a
            function that makes one. Only a function gives copies to train and evaluate in.
        callbacks: each is called with a `Progress` at every logging point.
        **settings: the keywords of `train`.

    Attributes:
        run: the `Run`, once the budget or another limit has been reached; until then, None.
    """

    run: Run | None = None
    _loop: TrainingLoop | None = None  # None if the run was finished before
    _policy: Policy | None = None
    _is_closed = _is_learning = _has_ended = _frees_envs = False
    _plan: planning.Plan
    _signals: Signals
    _lock: contextlib.ExitStack
    _working: contextlib.ExitStack  # holds the runner and the loop

    @keyword_errors()
    def __init__(
        self, *, env: GivenEnv | None = None, callbacks: Callbacks = (), **settings: object
    ) -> None:
        given, encoder = read_keywords(settings, callbacks)
        if peek(given, "seeds") or ((place := cluster.current()) and place.worker):
            raise InputError(
                "A Trainer is one run in one process. For seeds or a cluster, use train."
            )
        self._open(given, callbacks, env, encoder)

    @property
    def directory(self) -> Path:
        """The run's folder."""
        return self._folder.path

    @property
    def timesteps(self) -> int:
        """The steps trained on so far, across resumes."""
        return int(self.run.summary["timesteps"]) if self.run else self._live.steps

    @property
    def policy(self) -> Policy:
        """The policy in training, whose weights follow each call of `learn`."""
        from tf_agents_lite.policies.policy import Policy

        if self._loop is None:
            self._policy = self._policy or load(self.directory, custom_objects=self._objects())
            return self._policy
        if not (self._is_closed or self._is_learning):
            self._loop.rewind()  # after an interrupt, to what the checkpoint holds
        runner = self._loop.runner
        self._policy = self._policy or Policy(runner.actor, None, runner.compute.wait_for_queued)
        return self._policy

    @property
    def envs(self) -> EnvHandle:
        """The training environments. A resume restores the numbers and plain words set through it,
        and a notice names any other value."""
        return EnvHandle(self._plan.settings.num_processes, lambda x: self._live.request(x))

    @property
    def eval_envs(self) -> EnvHandle:
        """The evaluation environments. What is done to them holds for `evaluate` too."""
        size = self._live.evaluator.copies().env.size
        return EnvHandle(size, lambda x: self._live.request_of_evaluation(x))

    @keyword_errors()
    def learn(self, timesteps: float | None = None) -> None:
        """Train, and save a checkpoint. An interrupt loses at most the last half second.

        Args:
            timesteps: how many more, rounded up to whole rollouts. By default, all that are left.
        """
        if self.run is not None and not self._is_closed:
            if timesteps is not None:
                notice(
                    f"The run has ended, by {self.run.summary['stopped_by']}. Nothing is trained."
                )
            return
        loop, settings = self._live, self._plan.settings
        if self._is_learning:
            raise InputError("learn cannot be called from a callback.")
        steps = None if timesteps is None else _TIMESTEPS.parse(Given(timesteps))
        if steps and steps > (left := settings.total_updates * settings.rollout_size - loop.steps):
            notice(f"Only {left:,} steps of the budget are left. Raise max_timesteps for more.")
        with self._signals, self._learning():
            if reason := loop.run(steps):
                self._has_ended = True
                self.run = self._conclude(loop.finish(reason))

    @keyword_errors()
    def set(self, **settings: float) -> None:
        """Change settings that are plain numbers, from the next update on. A resume keeps them.

        Args:
            **settings: such as `learning_rate` or `entropy_coef`. A schedule still scales them.
        """
        if self.run is not None and not self._is_closed:
            notice(f"The run has ended, by {self.run.summary['stopped_by']}. Nothing is changed.")
            return
        loop = self._live
        loop.change_settings(changes.checked(self._plan, settings, loop.header.changed))

    @keyword_errors()
    def evaluate(
        self,
        *,
        env: GivenEnv | None = None,
        custom_objects: loading.CustomObjects = None,
        **settings: object,
    ) -> dict[str, Any]:
        """Play the present policy, and return what `evaluate` does. Training is not affected.

        Args:
            env, custom_objects: as for `evaluate`.
            **settings: the other keywords of `evaluate`, such as `num_episodes`.
        """
        if settings.get("logged_data") is not None:
            raise InputError(
                "To judge it by a log, call evaluate(trainer.directory, logged_data=...)."
            )
        objects = {**self._objects(), **(custom_objects or {})}
        is_own_env = env is None and not settings.get("env_name")
        if is_own_env:
            env, settings = self._env, settings | {"env_name": self._plan.settings.env_name}
        wanted, loop = parsed(EvalSettings, settings), self._loop
        if loop is None:
            return play_policy(self._folder, wanted, env, objects)
        live = loop.checkpoint() if wanted.checkpoint == "final" else None
        like = loop.evaluator.env_def if is_own_env else None
        try:
            return play_policy(self._folder, wanted, env, objects, live, like)
        finally:
            is_over = self._is_closed or self._has_ended
            if self._plan.env_def.is_shared and not is_over:
                loop.rewind(force=True)  # it played on training's own copy, so restore that

    def close(self) -> None:
        """Free the environments and the folder. An unfinished run can be resumed later."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._is_closed = True
        try:
            self._working.__exit__(*error)
        finally:
            self._lock.close()

    @property
    def _live(self) -> TrainingLoop:
        if self._loop is None:
            raise InputError("This run is finished. A larger max_timesteps would extend it.")
        if self._is_closed:
            raise InputError(
                "This Trainer is closed. Make another with resume=True and its save_dir."
            )
        return self._loop

    def _objects(self) -> Mapping[str, object]:
        """The user's own Keras classes, by name."""
        if self._loop is not None:
            return self._loop.runner.actor.custom.objects
        if self._encoder is None and ":" not in self._plan.settings.network_settings.encoder:
            return {}
        runtime.load_tensorflow()
        from tf_agents_lite.experiment import building

        checkpoint = self._folder.read_policy("final")
        plan = resuming.fitted_plan(self._plan, checkpoint)
        return building.custom_objects(plan, self._encoder, checkpoint)

    def _open(
        self,
        given: Mapping[str, Given],
        callbacks: Callbacks,
        env: GivenEnv | None,
        encoder: object,
    ) -> None:
        runtime.free_earlier_runs()
        self._env = None if env is None else EnvSource(env)
        self._encoder = encoder
        self._signals = Signals()
        self._lock, self._working = contextlib.ExitStack(), contextlib.ExitStack()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            with self._signals:
                with self._signals.allowed():
                    opening = resuming.open_run(given, self._env, self._lock)
                self._plan, self.run = opening.plan, opening.finished
                if self.run is None:
                    self._start(opening, callbacks)
                else:
                    self._folder = RunFolder(self.run.directory)
            on_failure.pop_all()

    def _start(self, opening: resuming.Opening, callbacks: Callbacks) -> None:
        """No file is written until the runner stands, so a refusal leaves nothing behind."""
        plan, folder, checkpoint = opening.plan, opening.folder, opening.checkpoint
        settings, directory = plan.settings, Path.cwd()
        with self._signals.allowed():
            if settings.test_env is not None:  # refuse now one that the policy could not play
                wanted = EvalSettings(
                    env_name=settings.test_env, env_kwargs=settings.test_env_kwargs
                )
                test = loading.env_for(plan.saved_settings(), wanted, None)
                loading.fitted_spec(plan.env_def.spec, settings.network_settings, test)
            self._threads = resources.start_tensorflow(settings, plan.env_def)
            from tf_agents_lite.experiment import building
            from tf_agents_lite.training.loop import TrainingLoop

            changed = changes.remembered(plan, checkpoint)
            present = plan._replace(settings=dataclasses.replace(settings, **changed))
            runner = self._working.enter_context(
                building.build_runner(present, self._encoder, self._signals, checkpoint)
            )
            if folder is None or checkpoint is None:
                runner.start()
            else:
                building.resume_runner(runner, folder, checkpoint)
        with contextlib.chdir(directory):  # which the environments may have left
            folder = folder or RunFolder.create(settings.logs_dir, settings.algo, plan.env_def.name)
        self._folder = folder
        if not opening.is_locked:
            self._lock.enter_context(folder.locked())
            folder.check_can_train(resume=False)  # another job may have been quicker
        config = yaml_files.dump(plan.saved_settings(), plan.sources)
        folder.begin(config, checkpoint.header.step if checkpoint else 0)
        reporting.announce(plan, folder, checkpoint, runner)
        header = reporting.new_header(plan, runner, checkpoint)
        header = dataclasses.replace(header, changed=changed)
        self._loop = TrainingLoop(
            runner, folder, header, checkpoint, self._signals, callbacks, self
        )
        self._working.callback(self._loop.close)
        if runner.compute.xla:
            runner.compute.while_compiling.append(functools.partial(_import_plots, self._signals))

    @contextlib.contextmanager
    def _learning(self) -> Iterator[None]:
        self._is_learning = True
        try:
            yield
        except BaseException as error:
            flags = trust.resume_flags(self._folder.path, self._plan.saved_settings())
            where = ", add to every worker's command" if cluster.current() else ""
            error.add_note(f"To continue from its last checkpoint{where}: {flags}")
            raise
        finally:
            self._is_learning = False

    def _conclude(self, figures: dict[str, Any]) -> Run:
        from tf_agents_lite.analysis.assessment import assess
        from tf_agents_lite.analysis.plots import draw_learning_curves

        settings, folder, runner = self._plan.settings, self._folder, self._live.runner
        header = self._live.header
        summary = reporting.run_facts(self._plan, runner, self._threads) | figures
        summary |= {"versions": header.versions, "weights": runner.actor.checksum()}
        summary |= {"changed_settings": dict(header.changed)} if header.changed else {}
        if self._frees_envs:
            self._working.close()
        with self._signals.allowed():
            curves = folder.path / f"curves.{settings.curves_format}"
            draw_learning_curves(
                folder.episodes,
                curves,
                f"{settings.algo} on {summary['env_name']}",
                settings.max_cost,
            )
            summary |= assess(self._live, folder, summary["train_seconds"], summary["stopped_by"])
            if settings.test_env is not None:
                summary["test"] = self.evaluate(
                    env_name=settings.test_env,
                    env_kwargs=settings.test_env_kwargs,
                    device=settings.device,
                    column=len(header.earlier),
                )
            trained = 0 if settings.is_offline else summary["timesteps"]
            summary["env_steps"] = trained + self._plan.env_def.extra_steps.total
            folder.save_summary(summary)  # last: it marks the run as finished
        return Run(folder.path, summary)


def _import_plots(signals: Signals) -> None:
    """The end of a run needs Matplotlib, which is slow to import, and broken if half imported."""
    with signals.deferred():
        importlib.import_module("tf_agents_lite.analysis.plots")


_TIMESTEPS = fields_of(BaseSettings)["max_timesteps"]._replace(name="timesteps")


class OneShotTrainer(Trainer):
    """A `Trainer` of what `read_keywords` returned, which frees its environments as the run ends,
    so that workers need not wait for the plot and the test."""

    _frees_envs = True

    def __init__(
        self,
        given: Mapping[str, Given],
        callbacks: Callbacks,
        env: GivenEnv | None,
        encoder: object,
    ) -> None:
        self._open(given, callbacks, env, encoder)


def read_keywords(settings: Values, callbacks: Callbacks) -> tuple[dict[str, Given], object]:
    """Return the settings as given, and the encoder if it is a model or a function."""
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions, each taking a Progress.")
    encoder = settings["encoder"] if callable(settings.get("encoder")) else None
    return planning.gather(as_settings(settings)), encoder
