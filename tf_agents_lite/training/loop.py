"""The one training loop: advance the runner, log, evaluate, save, and decide when to stop."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf_agents_lite.data import COST
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.errors import InputError, decimals, notice
from tf_agents_lite.runs.checkpoints import Checkpoint, Header
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logger import Logger
from tf_agents_lite.training.base_runner import NO_LIMIT, BaseRunner, Results
from tf_agents_lite.training.clock import Clock
from tf_agents_lite.training.periodic_evaluation import EvaluationState, PeriodicEvaluator
from tf_agents_lite.training.progress import Display, Progress
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.snapshots import Snapshots
from tf_agents_lite.training.stopping import stop_reason

_CALL_SECONDS = 0.5  # the most work that an interrupt throws away, unless one update takes longer
_ENDLESS_STEPS = 10_000


class TrainingLoop:
    def __init__(
        self,
        runner: BaseRunner,
        folder: RunFolder,
        header: Header,
        checkpoint: Checkpoint | None,
        signals: Signals,
        callbacks: Sequence[Callable[[Progress], object]] = (),
        trainer: object = None,
    ) -> None:
        """`runner` is started, or restored from `checkpoint`. Callbacks are given `trainer`."""
        settings, env_def = runner.settings, runner.env_def
        saved = checkpoint.header if checkpoint else header
        self.runner, self.settings, self.header = runner, settings, header
        self._folder, self._signals = folder, signals
        self._callbacks, self._trainer = callbacks, trainer
        self._total = settings.total_updates
        self._is_schedule_spent = self._is_finished = self._is_advancing = False
        self.logger = Logger(folder, env_def.episode_sums, saved.logger)
        self.evaluator = PeriodicEvaluator(runner, folder, EvaluationState(**saved.evaluation))
        # With what the user has asked of the training environments.
        self.env_def = dataclasses.replace(env_def, requests=runner.restored_requests)
        # Those made before training began. A resume must not change what is left for checks.
        self.setup_steps = saved.setup_steps if checkpoint else env_def.extra_steps.total
        env_def.extra_steps.add(saved.extra_steps)
        if runner.compute.xla:
            runner.compute.while_compiling.append(self.evaluator.warm_up)
        self.final_evaluation: np.ndarray | None = None  # its returns, if `finish` ran one
        if checkpoint is None:
            self.logger.board.text("settings", folder.config.read_text(encoding="utf-8"), 0)
        self._clock = Clock(saved.clock)
        self._update_seconds: float | None = None  # None until the first call has compiled
        self._stopped_by: str | None = None
        self._unreported: dict[str, float] = {}  # metrics that the callbacks have yet to see
        self._snapshots = Snapshots(runner, folder, self._clock)
        self._take_snapshot()

    @property
    def steps(self) -> int:
        return self.runner.steps

    def run(self, steps: int | None = None) -> str | None:
        """Train for `steps` more, or to the end. Returns the limit that ended the run, if any."""
        self.rewind()
        size = self.runner.rollout_size
        until = min(self._total, self.runner.updates + math.ceil((steps or NO_LIMIT) / size))
        is_compiled = self._update_seconds is not None
        display = Display(self.steps, until * size, self.settings.quiet, is_compiled)
        try:
            with self._clock.running(), contextlib.closing(display):
                self._take_snapshot()  # the caller may have changed the environments
                while not (reason := self._stop_reason()) and self.runner.updates < until:
                    self._evaluate_if_due(is_last=False)
                    self._advance(until)
                    speed = self._speed() if self._clock.has_timed(self.steps) else None
                    mean_return = self.logger.episodes.mean("return")
                    cost = self._mean_cost()
                    more = [] if cost is None else [f"cost {decimals(cost)}"]
                    display.show(self.steps, mean_return, speed, more, self._rating())
        finally:
            with self._clock.running():
                self._snapshots.save(self.logger.episodes.sync)
        return reason

    def finish(self, reason: str) -> dict[str, Any]:
        """Close the logs of a run that has ended, and return the figures for its summary."""
        seconds, speed, episodes = self._clock.state(), self._speed(), self.logger.episodes
        self._is_finished = True
        # What follows lies after the checkpoint, so a longer run can take it back.
        with self._clock.running():
            self.logger.finish(self.steps, speed)
            self._evaluate_if_due(is_last=True)
        episodes.sync()
        figures = {
            "stopped_by": reason,
            "timesteps": self.steps,
            "updates": self.runner.updates,
            "train_seconds": seconds["seconds"],
            "compile_seconds": seconds["compile"],
            "checkpoint_seconds": seconds["checkpoint"],
            "evaluation_seconds": self._clock.state()["evaluation"],
            "steps_per_second": speed,
            "litert": self.runner.uses_litert,
            "episodes": episodes.count,
            "mean_return": episodes.mean("return"),
            "best_return": self.evaluator.best,
            "last_metrics": self.logger.last_point,
        }
        if self.settings.profile:
            with self._signals.allowed():
                figures["profile"] = self._clock.breakdown(self.runner.profile())
        return figures

    def rewind(self, force: bool = False) -> None:
        """Restore the last snapshot, if an interrupt left the runner beyond it or if `force`."""
        if self._is_advancing:
            raise InputError(
                "A Trainer cannot be changed from within an environment's step. Use a callback."
            )
        self._snapshots.rewind(force)

    def checkpoint(self) -> Checkpoint:
        """Return the last snapshot as it would be saved."""
        return Checkpoint(self._folder.path, self._snapshots.header, self._snapshots.arrays())

    def request(self, requests: Sequence[Request]) -> list[object]:
        """Have each training environment answer its own request."""
        self.rewind()  # now, since rewinding later would undo the requests
        changes = self.runner.changes
        answers = self.runner.request(requests)
        if self.runner.changes > changes:
            self.env_def = self.env_def.with_requests(requests)
            self.evaluator.state.task_step = self.steps
            self._keep_change()
        return answers

    def request_of_evaluation(self, requests: Sequence[Request]) -> list[object]:
        """Have each evaluation environment answer its own request."""
        self.rewind()
        before, answers = self.evaluator.env_def, self.evaluator.request(requests)
        if self.evaluator.env_def is not before:
            self._keep_change()
        return answers

    def change_settings(self, values: Mapping[str, float]) -> None:
        self.rewind()
        self.runner.change_settings(values)
        self.header = dataclasses.replace(self.header, changed={**self.header.changed, **values})
        self._keep_change()

    def save_action_mode(self, stochastic: bool, cost: Sequence[float] | None = None) -> None:
        """Have the last checkpoint say whether its policy is to sample its actions, and what an
        episode then costs."""
        self.runner.actor.stochastic, snapshots = stochastic, self._snapshots
        header = snapshots.header
        if (stochastic, cost) != (header.stochastic, header.cost):
            snapshots.header = dataclasses.replace(header, stochastic=stochastic, cost=cost)
            snapshots.write()

    def close(self) -> None:
        with contextlib.closing(self.logger), contextlib.closing(self.evaluator):
            self._snapshots.close()

    def _keep_change(self) -> None:
        """Have the snapshot, and any checkpoint of this step, hold a change that the user made."""
        if not self._is_finished:
            self._take_snapshot()
            if self.steps and self._snapshots.is_saved:
                self._snapshots.write()

    def _advance(self, until: int) -> None:
        runner, settings, clock = self.runner, self.settings, self._clock
        steps_before, updates_before, started = self.steps, runner.updates, clock.seconds
        limit = None if settings.is_offline else settings.max_episodes
        episodes_left = (limit or NO_LIMIT) - self.logger.episodes.count
        self._snapshots.make_room()
        self._signals.check()
        with (
            clock.timing("compile", runner.rollout_size)
            if self._update_seconds is None
            else clock.timing("learner"),
            self._signals.allowed() if runner.is_interruptible else contextlib.nullcontext(),
        ):
            try:
                self._snapshots.is_behind = self._is_advancing = True
                results = runner.advance(self._call_size(until), self._total, episodes_left)
            finally:
                self._is_advancing = False
        now = clock.seconds
        self._update_seconds = (now - started) / (runner.updates - updates_before)
        self._log(results, steps_before, (started, now))
        metrics = self.logger.write(self.steps, self._speed()) if self._is_logging_point() else None
        self._take_snapshot()
        if metrics is not None and self._callbacks:
            self._call_back(metrics)
            self._take_snapshot()  # with what they logged
        if self._snapshots.is_due:
            self._snapshots.save(self.logger.episodes.sync)

    def _call_back(self, metrics: dict[str, float]) -> None:
        progress = Progress(
            timesteps=self.steps,
            updates=self.runner.updates,
            episodes=self.logger.episodes.count,
            seconds=self._clock.seconds,
            mean_return=self.logger.episodes.mean("return"),
            metrics=metrics | self._unreported,
            budget=self._total * self.runner.rollout_size,
            trainer=self._trainer,
            rating=self._rating(),
            write=functools.partial(self.logger.board.scalars, step=self.steps),
        )
        self._unreported = {}
        with self._signals.allowed():
            for callback in self._callbacks:
                callback(progress)
        self._stopped_by = "callback" if progress.stop_requested else None

    def _log(self, results: Results, steps_before: int, seconds: tuple[float, float]) -> None:
        if self.settings.has_keras_schedule and steps_before:  # a warm-up may begin at 0
            self._mention_spent_schedule(results.metrics.get("schedules/learning_rate", ()))
        if self.settings.is_offline:  # those episodes were not the policy's
            return self.logger.add_metrics(results.metrics)
        self.logger.add(*results, steps_before, seconds)
        patience = _ENDLESS_STEPS * self.settings.num_processes
        if not self.logger.episodes.count and steps_before < patience <= self.steps:
            notice(
                f"No episode has ended in {_ENDLESS_STEPS:,} steps of each environment. If they "
                "never do, set a time limit with --max_episode_steps."
            )

    def _mention_spent_schedule(self, rates: np.ndarray | Sequence[float]) -> None:
        is_early = self.runner.updates < 0.9 * self._total
        if is_early and len(rates) and rates[-1] == 0 and not self._is_schedule_spent:
            self._is_schedule_spent = True
            notice(
                f"The learning rate's schedule is at 0 by step {self.steps:,}, so nothing more is "
                "learned. It counts gradient steps: see optimizer/steps_per_update in TensorBoard."
            )

    def _call_size(self, until: int) -> int:
        """Calls end wherever the loop has something to do, so their size changes no result."""
        updates, settings = self.runner.updates, self.settings
        if self._update_seconds is None:
            return 1
        intervals = (self._log_interval(), settings.save_interval, settings.eval_interval)
        seconds = min(_CALL_SECONDS, (settings.max_seconds or math.inf) - self._clock.seconds)
        return min(
            max(1, int(seconds / self._update_seconds)),
            self.runner.capacity,
            until - updates,
            *(interval - updates % interval for interval in intervals if interval),
        )

    def _log_interval(self) -> int:
        """Grows with the run, so that one cut short by another limit has a useful curve too."""
        wanted = max(1, min(self.runner.updates // 16, self._total // 64))
        return self.settings.log_interval or 1 << (wanted.bit_length() - 1)

    def _is_logging_point(self) -> bool:
        return self.runner.updates % self._log_interval() == 0

    def _stop_reason(self) -> str | None:
        episodes = self.logger.episodes
        # Looked at only where every run looks, however its calls were cut.
        is_judged = self._is_logging_point() and episodes.count >= 10
        is_judged &= (self._mean_cost() or 0) <= (self.settings.max_cost or 0)
        mean_return = episodes.mean("return") if is_judged else None
        figures = (self.steps, episodes.count, self._clock.seconds, mean_return)
        return stop_reason(self.settings, *figures) or self._stopped_by

    def _evaluate_if_due(self, is_last: bool) -> None:
        episodes, length = self.logger.episodes, self.logger.episodes.mean("length")
        may_be_due = is_last or self.settings.eval_interval or self._is_logging_point()
        if not (may_be_due and self.evaluator.is_due(self.runner.updates, length, is_last)):
            return
        with self._clock.timing("evaluation"):
            with self._signals.allowed():
                totals = self.evaluator.run(length, episodes.recent())
            if totals is not None:
                score, ones = float(totals["return"].mean()), np.ones(len(totals["return"]))
                if self.settings.is_offline:  # it plays no others, so these are the run's own
                    episodes.add(self.steps * ones, self._clock.seconds * ones, totals)
                if not is_last or self.settings.max_cost is None:  # else more play will judge it
                    self.evaluator.keep_if_best(score, self.header)
                shown = [name for name in ("return", COST) if name in totals]
                self._unreported = {f"eval/{name}": float(totals[name].mean()) for name in shown}
                self.logger.board.scalars(self._unreported, self.steps)
                self.final_evaluation = totals["return"] if is_last else None
            if not is_last:
                self._take_snapshot()

    def _take_snapshot(self) -> None:
        header = dataclasses.replace(
            self.header,
            stochastic=self.evaluator.state.stochastic,
            setup_steps=self.setup_steps,
            extra_steps=self.env_def.extra_steps.total,
            logger=self.logger.state(),
            evaluation=dataclasses.asdict(self.evaluator.state),
        )
        self._snapshots.take(header)
        self.runner.actor.stochastic = header.stochastic

    def _mean_cost(self) -> float | None:
        return None if self.settings.max_cost is None else self.logger.episodes.mean(COST)

    def _rating(self) -> float | None:
        if not self.settings.plays_against_itself:
            return None
        return self.logger.last_point.get("self_play/rating", 0.0)

    def _speed(self) -> float:
        return self._clock.steps_per_second(self.steps)
