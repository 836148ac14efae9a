"""The one training loop: advance the learner, log, evaluate, save, and decide when to stop."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.errors import notice
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logger import Logger
from tf_agents_lite.runs.replay_files import ReplayWriter
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.clock import Clock, breakdown
from tf_agents_lite.training.periodic_evaluation import EvaluationSchedule, PeriodicEvaluator
from tf_agents_lite.training.progress import Display, Progress
from tf_agents_lite.training.runner import BaseRunner, Results
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.stopping import stop_reason, total_updates

Callback = Callable[[Progress], Any]

_CALL_SECONDS = 0.5  # the most work that an interrupt throws away, unless one update takes longer
_SAVE_SECONDS = 30.0
_ENDLESS_STEPS = 10_000


class TrainingLoop:
    """After each call it holds a snapshot, so whatever ends the run, there is a state to save."""

    def __init__(
        self,
        settings: BaseSettings,
        learner: BaseRunner,
        validation: PeriodicEvaluator,
        folder: RunFolder,
        logger: Logger,
        header: dict[str, Any],
        callbacks: Sequence[Callback],
        replay: ReplayWriter | None,
    ) -> None:
        self._settings = settings
        self._learner = learner
        self._validation = validation
        self._folder = folder
        self._logger = logger
        self._header = header
        self._callbacks = callbacks
        self._replay = replay
        self._total = total_updates(settings)
        self._clock = Clock()
        self._snapshot: tuple[dict[str, Any], Callable[[], Arrays]] | None = None
        self._saved_update, self._saved_seconds = 0, 0.0
        self._update_seconds: float | None = None
        self._stopped_by: str | None = None

    @property
    def steps(self) -> int:
        return self._learner.updates * self._learner.rollout_size

    def run(self, checkpoint: Checkpoint | None, signals: Signals) -> dict[str, Any]:
        """Train to the end, and return the figures for the summary."""
        self._begin(checkpoint)
        display = Display(
            self.steps, self._total * self._learner.rollout_size, self._settings.quiet
        )
        try:
            self._take_snapshot()
            while not (reason := self._stop_reason()):
                if self._is_boundary():
                    self._evaluate_if_due(signals, is_last=False)
                self._advance(signals)
                speed = self._speed() if self._clock.has_timed(self.steps) else None
                display.show(self.steps, self._logger.episodes.mean("return"), speed)
        finally:
            display.close()
            self._save()
        figures = self._figures(reason)
        # What follows lies after the checkpoint, so a longer run can take it back.
        self._logger.finish(self.steps, self._speed())
        self._evaluate_if_due(signals, is_last=True)
        self._logger.sync()
        episodes = self._logger.episodes
        figures |= {"episodes": episodes.count, "mean_return": episodes.mean("return")}
        figures["last_metrics"] = self._logger.last_point
        if self._settings.profile:
            with signals.allowed():
                figures["profile"] = breakdown(self._clock.state(), self._learner.profile())
        spent = self._clock.state()["evaluation"]
        return figures | {"evaluation_seconds": spent, "best_return": self._validation.best}

    def _begin(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            return
        header = checkpoint.header
        self._validation.state = EvaluationSchedule(**header["validation"])
        self._clock = Clock(header["clock"])
        self._saved_update, self._saved_seconds = header["updates"], self._clock.seconds

    def _advance(self, signals: Signals) -> None:
        learner, settings, episodes = self._learner, self._settings, self._logger.episodes
        steps_before, updates_before, started = self.steps, learner.updates, self._clock.seconds
        if self._replay is not None:
            with self._clock.timing("checkpoint"):
                self._replay.make_room(learner.replay_rows)
        with contextlib.ExitStack() as stack:
            if self._update_seconds is None:
                stack.enter_context(self._clock.timing("compile", learner.rollout_size))
            else:
                stack.enter_context(self._clock.timing("learner"))
            signals.check()
            if learner.is_interruptible:
                stack.enter_context(signals.allowed())
            limit = None if settings.is_offline else settings.max_episodes
            left = (limit or 2**62) - episodes.count
            results = learner.advance(self._call_size(), self._total, left)
        now = self._clock.seconds
        self._update_seconds = (now - started) / (learner.updates - updates_before)
        self._log(results, steps_before, (started, now))
        metrics = (
            self._logger.write(self.steps, self._speed()) if self._is_logging_point() else None
        )
        self._take_snapshot()
        if metrics is not None:
            figures = (self.steps, learner.updates, episodes.count, now, episodes.mean("return"))
            progress = Progress(*figures, metrics, budget=self._total * learner.rollout_size)
            with signals.allowed():
                for callback in self._callbacks:
                    callback(progress)
            self._stopped_by = "callback" if progress.stop_requested else None
        interval = settings.save_interval
        if (
            learner.updates % interval == 0
            if interval
            else now - self._saved_seconds > _SAVE_SECONDS
        ):
            self._save()

    def _log(self, results: Results, steps_before: int, seconds: tuple[float, float]) -> None:
        if self._settings.is_offline:  # those episodes were not the policy's
            return self._logger.add_metrics(results.metrics)
        self._logger.add(*results, steps_before, seconds)
        patience = _ENDLESS_STEPS * self._settings.num_processes
        if not self._logger.episodes.count and steps_before < patience <= self.steps:
            notice(
                f"No episode has ended in {_ENDLESS_STEPS:,} steps of each environment. If they "
                "never do, set a time limit with --max_episode_steps."
            )

    def _call_size(self) -> int:
        """Calls end wherever the loop has something to do, so their size changes no result."""
        updates, settings = self._learner.updates, self._settings
        if self._update_seconds is None:
            return 1
        intervals = filter(
            None, (self._log_interval(), settings.save_interval, settings.eval_interval)
        )
        seconds = min(_CALL_SECONDS, (settings.max_seconds or math.inf) - self._clock.seconds)
        return min(
            max(1, int(seconds / self._update_seconds)),
            self._learner.capacity,
            self._total - updates,
            *(interval - updates % interval for interval in intervals),
        )

    def _log_interval(self) -> int:
        """Grows with the run, so that one cut short by another limit has a useful curve too."""
        if self._settings.log_interval:
            return self._settings.log_interval
        wanted = max(1, min(self._learner.updates // 16, self._total // 64))
        return 1 << (wanted.bit_length() - 1)

    def _is_logging_point(self) -> bool:
        return self._learner.updates % self._log_interval() == 0

    def _is_boundary(self) -> bool:
        return bool(self._settings.eval_interval) or self._is_logging_point()

    def _stop_reason(self) -> str | None:
        episodes = self._logger.episodes
        # Looked at only where every run looks, however its calls were cut.
        is_judged = self._is_logging_point() and episodes.count >= 10
        mean_return = episodes.mean("return") if is_judged else None
        figures = (self.steps, episodes.count, self._clock.seconds, mean_return)
        return stop_reason(self._settings, *figures) or self._stopped_by

    def _evaluate_if_due(self, signals: Signals, is_last: bool) -> None:
        updates, length = self._learner.updates, self._logger.episodes.mean("length")
        if not self._validation.is_due(updates, self._total, length, is_last):
            return
        with self._clock.timing("evaluation"):
            with signals.allowed():
                totals = self._validation.run(updates, self.steps, length)
            score = float(totals["return"].mean())
            if self._settings.is_offline:
                self._logger.add_played(totals, self.steps, self._clock.seconds)
            self._validation.keep_if_best(score, self.steps, self._header)
            self._logger.board.scalars({"eval/return": score}, self.steps)
            if not is_last:
                self._take_snapshot()

    def _take_snapshot(self) -> None:
        header: dict[str, Any] = {
            "step": self.steps,
            "updates": self._learner.updates,
            "logbook": self._logger.state(),
            "validation": dataclasses.asdict(self._validation.state),
        }
        if self._replay is not None:
            header["replay"] = [self._learner.replay_rows.start, self._learner.replay_rows.stop]
        self._snapshot = (header, self._learner.snapshot())

    def _save(self) -> None:
        if self._snapshot is None or self._snapshot[0]["updates"] == self._saved_update:
            return
        header, arrays = self._snapshot
        self._saved_update = header["updates"]  # a failed attempt is not repeated on the way out
        with self._clock.timing("checkpoint"):
            self._logger.sync()
            header = {**self._header, **header, "clock": self._clock.state()}
            self._folder.save_checkpoint(header, arrays(), self._settings.keep_checkpoints)
            if self._replay is not None:
                self._replay.save(range(*header["replay"]))
        self._saved_seconds = self._clock.seconds

    def _speed(self) -> float:
        return self._clock.steps_per_second(self.steps)

    def _figures(self, reason: str) -> dict[str, Any]:
        clock = self._clock.state()
        return {
            "stopped_by": reason,
            "timesteps": self.steps,
            "updates": self._learner.updates,
            "train_seconds": clock["seconds"],
            "compile_seconds": clock["compile"],
            "checkpoint_seconds": clock["checkpoint"],
            "steps_per_second": self._speed(),
            "litert": self._learner.uses_litert,
        }
