"""The one training loop: advance the runner, log, evaluate, save, and decide when to stop."""

import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_agents_lite.envs.requests import Request
from tf_agents_lite.errors import notice
from tf_agents_lite.runs.checkpoints import Checkpoint, Header
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logger import Logger
from tf_agents_lite.runs.replay_files import ReplayWriter
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.clock import Clock, breakdown
from tf_agents_lite.training.periodic_evaluation import EvaluationState, PeriodicEvaluator
from tf_agents_lite.training.progress import Display, Progress
from tf_agents_lite.training.runner import BaseRunner, Results
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.stopping import stop_reason

Callback = Callable[[Progress], object]

_CALL_SECONDS = 0.5  # the most work that an interrupt throws away, unless one update takes longer
_SAVE_SECONDS = 30.0
_ENDLESS_STEPS = 10_000


class TrainingLoop:
    """After each call it holds a snapshot, so whatever ends the run, there is a state to save."""

    def __init__(
        self,
        runner: BaseRunner,
        folder: RunFolder,
        header: Header,
        checkpoint: Checkpoint | None,
        signals: Signals,
        callbacks: Sequence[Callback] = (),
        trainer: Any = None,
    ) -> None:
        """`runner` is started, or restored from `checkpoint`. Callbacks are given `trainer`."""
        settings, env_def = runner.learner.settings, runner.learner.env_def
        saved = checkpoint.header if checkpoint else header
        self.runner = runner
        self.header = header
        self._settings = settings
        self._folder = folder
        self._signals = signals
        self._callbacks = callbacks
        self._trainer = trainer
        self._total = settings.total_updates
        self._is_schedule_spent = self._is_finished = False
        self.logger = Logger(folder, env_def.episode_sums, saved.logger)
        self.evaluator = PeriodicEvaluator(
            env_def,
            settings,
            runner.actor,
            runner.compute,
            folder,
            EvaluationState(**saved.evaluation),
        )
        # With what the user has asked of the training environments.
        self.env_def = dataclasses.replace(env_def, requests=runner.restored_requests)
        # Those made before training began. A resume must not change what is left for checks.
        self.setup_steps = saved.setup_steps if checkpoint else env_def.extra_steps.total
        env_def.extra_steps.add(saved.extra_steps)
        if runner.compute.xla:
            runner.compute.while_compiling.append(lambda: self.evaluator.warm_up(self._total))
        self.final_evaluation: np.ndarray | None = None  # its returns, if `finish` ran one
        self._replay = None
        if runner.replay is not None and settings.save_replay:
            held = (runner.replay.buffer, runner.replay_rows, settings.keep_checkpoints)
            self._replay = ReplayWriter(folder.replay, *held, saved.step)
        if checkpoint is None:
            self.logger.board.text("settings", folder.config.read_text(encoding="utf-8"), 0)
        self._clock = Clock(saved.clock)
        self._saved_update, self._saved_seconds = saved.updates, self._clock.seconds
        self._update_seconds: float | None = None
        self._stopped_by: str | None = None
        self._unreported: dict[str, float] = {}  # metrics that the callbacks have yet to see
        self._is_mid_call = False  # the runner is ahead of the snapshot
        self._snapshot: tuple[Header, Callable[[], Arrays]]
        self._take_snapshot()

    @property
    def steps(self) -> int:
        return self.runner.updates * self.runner.rollout_size

    def run(self, steps: int | None = None) -> str | None:
        """Train for `steps` more, or to the end. Returns the limit that ended the run, if any."""
        self.rewind()
        size = self.runner.rollout_size
        until = min(self._total, self.runner.updates + math.ceil((steps or 2**62) / size))
        is_compiled = self._update_seconds is not None
        display = Display(self.steps, until * size, self._settings.quiet, is_compiled)
        try:
            with self._clock.running(), contextlib.closing(display):
                self._take_snapshot()  # the caller may have changed the environments
                while not (reason := self._stop_reason()) and self.runner.updates < until:
                    self._evaluate_if_due(is_last=False)
                    self._advance(until)
                    speed = self._speed() if self._clock.has_timed(self.steps) else None
                    mean_return = self.logger.episodes.mean("return")
                    display.show(self.steps, mean_return, speed, rating=self._rating())
        finally:
            with self._clock.running():
                self._save()
        return reason

    def finish(self, reason: str) -> dict[str, Any]:
        """Close the logs of a run that has ended, and return the figures for its summary."""
        figures, episodes = self._figures(reason), self.logger.episodes
        self._is_finished = True
        # What follows lies after the checkpoint, so a longer run can take it back.
        with self._clock.running():
            self.logger.finish(self.steps, self._speed())
            self._evaluate_if_due(is_last=True)
        self.logger.sync()
        figures |= {"episodes": episodes.count, "mean_return": episodes.mean("return")}
        figures["last_metrics"] = self.logger.last_point
        if self._settings.profile:
            with self._signals.allowed():
                figures["profile"] = breakdown(self._clock.state(), self.runner.profile())
        spent = self._clock.state()["evaluation"]
        return figures | {"evaluation_seconds": spent, "best_return": self.evaluator.best}

    def checkpoint(self) -> Checkpoint:
        """Return the last snapshot as it would be saved."""
        header, arrays = self._snapshot
        return Checkpoint(self._folder.path, header, arrays())

    def request(self, requests: Sequence[Request]) -> list[Any]:
        """Have each training environment answer its own request."""
        self.rewind()  # a later one could undo what is asked
        changes = self.runner.changes
        answers = self.runner.request(requests)
        if self.runner.changes > changes:
            self.env_def = self.env_def.with_requests(requests)
            self.evaluator.state.task_step = self.steps
            self._keep_change()
        return answers

    def request_of_evaluation(self, requests: Sequence[Request]) -> list[Any]:
        """Have each evaluation environment answer its own request."""
        self.rewind()
        before, answers = self.evaluator.env_def, self.evaluator.request(requests, self.steps)
        if self.evaluator.env_def is not before:
            self._keep_change()
        return answers

    def save_action_mode(self, stochastic: bool) -> None:
        """Have the last checkpoint say whether its policy is to sample its actions."""
        header, arrays = self._snapshot
        self.runner.actor.stochastic = stochastic
        if stochastic != header.stochastic:
            self._snapshot = (dataclasses.replace(header, stochastic=stochastic), arrays)
            self._save_again()

    def rewind(self, force: bool = False) -> None:
        """Put the runner back to the last snapshot, if a call was cut short or `force`."""
        if self._is_mid_call or force:
            self.runner.compute.wait()
            header, arrays = self._snapshot
            if problem := self.runner.restore(arrays(), header.updates):
                notice(
                    f"Training goes on from step {header.step:,}, but episodes restart: {problem}."
                )
            self._is_mid_call = False

    def close(self) -> None:
        with contextlib.closing(self.logger), contextlib.closing(self.evaluator):
            if self._replay is not None:
                self._replay.close()

    def _keep_change(self) -> None:
        """Have the snapshot, and any checkpoint of this step, hold a change of the environments."""
        if not self._is_finished:
            self._take_snapshot()
            if 0 < self._saved_update == self.runner.updates:
                self._save_again()

    def _save_again(self) -> None:
        header, arrays = self._snapshot
        header = dataclasses.replace(header, clock=self._clock.state())
        self._folder.save_checkpoint(header, arrays(), keep=sys.maxsize)

    def _advance(self, until: int) -> None:
        runner, settings, episodes = self.runner, self._settings, self.logger.episodes
        steps_before, updates_before, started = self.steps, runner.updates, self._clock.seconds
        if self._replay is not None:
            with self._clock.timing("checkpoint"):
                self._replay.make_room(runner.replay_rows)
        with contextlib.ExitStack() as stack:
            if self._update_seconds is None:
                stack.enter_context(self._clock.timing("compile", runner.rollout_size))
            else:
                stack.enter_context(self._clock.timing("learner"))
            self._signals.check()
            if runner.is_interruptible:
                stack.enter_context(self._signals.allowed())
            limit = None if settings.is_offline else settings.max_episodes
            left = (limit or 2**62) - episodes.count
            self._is_mid_call = True
            results = runner.advance(self._call_size(until), self._total, left)
        now = self._clock.seconds
        self._update_seconds = (now - started) / (runner.updates - updates_before)
        self._log(results, steps_before, (started, now))
        metrics = self.logger.write(self.steps, self._speed()) if self._is_logging_point() else None
        self._is_mid_call = False
        self._take_snapshot()
        if metrics is not None and self._callbacks:
            self._call_back(metrics)
            self._take_snapshot()  # with what they logged
        interval = settings.save_interval
        is_late = now - self._saved_seconds > _SAVE_SECONDS
        if runner.updates % interval == 0 if interval else is_late:
            self._save()

    def _call_back(self, metrics: dict[str, float]) -> None:
        episodes, metrics, self._unreported = self.logger.episodes, metrics | self._unreported, {}
        counts = (self.steps, self.runner.updates, episodes.count, self._clock.seconds)
        progress = Progress(*counts, episodes.mean("return"), metrics, trainer=self._trainer)
        progress.rating = self._rating()
        progress.budget = self._total * self.runner.rollout_size
        progress.write = functools.partial(self.logger.board.scalars, step=self.steps)
        with self._signals.allowed():
            for callback in self._callbacks:
                callback(progress)
        self._stopped_by = "callback" if progress.stop_requested else None

    def _log(self, results: Results, steps_before: int, seconds: tuple[float, float]) -> None:
        if self._settings.has_keras_schedule and steps_before:  # a warm-up may begin at 0
            self._mention_spent_schedule(results.metrics.get("schedules/learning_rate", ()))
        if self._settings.is_offline:  # those episodes were not the policy's
            return self.logger.add_metrics(results.metrics)
        self.logger.add(*results, steps_before, seconds)
        patience = _ENDLESS_STEPS * self._settings.num_processes
        if not self.logger.episodes.count and steps_before < patience <= self.steps:
            notice(
                f"No episode has ended in {_ENDLESS_STEPS:,} steps of each environment. If they "
                "never do, set a time limit with --max_episode_steps."
            )

    def _mention_spent_schedule(self, rates: Sequence[float]) -> None:
        is_early = self.runner.updates < 0.9 * self._total
        if is_early and len(rates) and rates[-1] == 0 and not self._is_schedule_spent:
            self._is_schedule_spent = True
            notice(
                f"The learning rate's schedule is at 0 by step {self.steps:,}, so nothing more is "
                "learned. It counts gradient steps: see optimizer/steps_per_update in TensorBoard."
            )

    def _call_size(self, until: int) -> int:
        """Calls end wherever the loop has something to do, so their size changes no result."""
        updates, settings = self.runner.updates, self._settings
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
        if self._settings.log_interval:
            return self._settings.log_interval
        wanted = max(1, min(self.runner.updates // 16, self._total // 64))
        return 1 << (wanted.bit_length() - 1)

    def _is_logging_point(self) -> bool:
        return self.runner.updates % self._log_interval() == 0

    def _stop_reason(self) -> str | None:
        episodes = self.logger.episodes
        # Looked at only where every run looks, however its calls were cut.
        is_judged = self._is_logging_point() and episodes.count >= 10
        mean_return = episodes.mean("return") if is_judged else None
        figures = (self.steps, episodes.count, self._clock.seconds, mean_return)
        return stop_reason(self._settings, *figures) or self._stopped_by

    def _evaluate_if_due(self, is_last: bool) -> None:
        updates, length = self.runner.updates, self.logger.episodes.mean("length")
        if not (is_last or self._settings.eval_interval or self._is_logging_point()):
            return
        if not self.evaluator.is_due(updates, self._total, length, is_last):
            return
        with self._clock.timing("evaluation"):
            with self._signals.allowed():
                if not self.evaluator.has_copies():
                    return
                training = self.logger.episodes.recent_returns()
                totals = self.evaluator.run(updates, self.steps, length, training)
            if totals is not None:
                self._log_evaluation(totals)
                self.final_evaluation = totals["return"] if is_last else None
            if not is_last:
                self._take_snapshot()

    def _log_evaluation(self, totals: Arrays) -> None:
        score = float(totals["return"].mean())
        if self._settings.is_offline:
            self.logger.add_played(totals, self.steps, self._clock.seconds)
        self.evaluator.keep_if_best(score, self.steps, self.header)
        self._unreported = {"eval/return": score}
        self.logger.board.scalars(self._unreported, self.steps)

    def _take_snapshot(self) -> None:
        rows = self.runner.replay_rows
        header = dataclasses.replace(
            self.header,
            step=self.steps,
            updates=self.runner.updates,
            stochastic=self.evaluator.state.stochastic,
            setup_steps=self.setup_steps,
            extra_steps=self.env_def.extra_steps.total,
            logger=self.logger.state(),
            evaluation=dataclasses.asdict(self.evaluator.state),
            replay=None if self._replay is None else (rows.start, rows.stop),
        )
        self._snapshot = (header, self.runner.snapshot())
        self.runner.actor.stochastic = header.stochastic

    def _save(self) -> None:
        header, arrays = self._snapshot
        if header.updates == self._saved_update:
            return
        self._saved_update = header.updates  # a failed attempt is not repeated on the way out
        with self._clock.timing("checkpoint"):
            self.logger.sync()
            header = dataclasses.replace(header, clock=self._clock.state())
            spare = self._replay.whole_step if self._replay else 0  # the disk may be full
            self._folder.save_checkpoint(header, arrays(), self._settings.keep_checkpoints, spare)
            if self._replay is not None:
                self._replay.save(header.replay_rows, header.step)
        self._saved_seconds = self._clock.seconds

    def _rating(self) -> float | None:
        if not self._settings.plays_against_itself:
            return None
        return self.logger.last_point.get("self_play/rating", 0.0)

    def _speed(self) -> float:
        return self._clock.steps_per_second(self.steps)

    def _figures(self, reason: str) -> dict[str, Any]:
        clock = self._clock.state()
        return {
            "stopped_by": reason,
            "timesteps": self.steps,
            "updates": self.runner.updates,
            "train_seconds": clock["seconds"],
            "compile_seconds": clock["compile"],
            "checkpoint_seconds": clock["checkpoint"],
            "steps_per_second": self._speed(),
            "litert": self.runner.uses_litert,
        }
