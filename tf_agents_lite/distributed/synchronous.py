"""Runners on several machines, in step. The chief alone runs the loop and makes every decision;
the others do each thing that its runner does."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.config.fields import fields_of
from tf_agents_lite.data import Trajectory
from tf_agents_lite.distributed.replicas import Message, ReplicaStrategy
from tf_agents_lite.errors import InputError, RunError, listed
from tf_agents_lite.runs.checkpoints import is_per_worker
from tf_agents_lite.spaces import Arrays, under
from tf_agents_lite.training.base_runner import Results
from tf_agents_lite.training.collector import CollectorState
from tf_agents_lite.training.learner import Learner
from tf_agents_lite.training.runner import Runner
from tf_agents_lite.training.signals import Interrupted, Signals

_ALSO_SHARED = ("max_timesteps", "log_info", "debug")  # they shape what is reduced


class _FailedElsewhereError(Exception):
    """The report after the call will say what happened."""


class SyncRunner(Runner):
    is_interruptible = False  # the others would be left waiting

    def __init__(
        self, learner: Learner, compute: Compute, strategy: ReplicaStrategy, signals: Signals
    ) -> None:
        super().__init__(learner, compute)
        self._strategy = strategy
        self._signals = signals
        self._others: Arrays = {}  # the state of their own that the other workers last reported
        self._is_lost = False
        self._to_compare = self._shared_settings()  # with the first order
        self._mean = self._driver.part(strategy.mean)

    def start(self) -> None:
        self._together("start")

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        reports = self._together("restore", updates, arrays=arrays)
        return next(filter(None, (facts["restarted"] for facts, _ in reports)), None)

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        reports = [
            arrays for _, arrays in self._together("advance", count, total_updates, episodes_left)
        ]
        joined = {
            name: np.concatenate([report[name] for report in reports], -1)
            for name in reports[0]
            if name.startswith(("done", "totals/", "info/"))
        }
        metrics = under("metrics", reports[0])
        return Results(metrics, joined["done"], under("totals", joined), under("info", joined))

    def snapshot(self) -> Callable[[], Arrays]:
        own, others = super().snapshot(), self._others
        return lambda: own() | others

    def follow(self) -> int:
        """Do as the chief does until it stops, and return the steps of the run."""
        while True:
            order, arrays = self._chief_s_order({})
            if order["call"] == "stop":
                break
            self._carry_out(order, arrays)
        self._strategy.leave()
        if order["signal"]:
            raise Interrupted(order["signal"])
        if order["problem"]:
            raise RunError(f"The chief stopped the run: {order['problem']}")
        return self.steps

    def close(self, error: BaseException | None = None) -> None:
        super().close()
        if self._strategy.shard.worker == 0 and not self._is_lost:
            dismiss(self._strategy, error)

    def _together(self, call: str, *arguments: int, arrays: Arrays | None = None) -> list[Message]:
        order = {"call": call, "arguments": arguments}
        reports = self._carry_out(*self._chief_s_order(order, arrays))
        for index, (facts, _) in enumerate(reports):
            if facts["problem"]:
                raise RunError(f"Worker {index}: {facts['problem']}")
        self._others = {
            f"workers/{index}/{name}": array
            for index, (_, arrays) in enumerate(reports)
            for name, array in under("own", arrays).items()
        }
        for facts, _ in reports:
            self._signals.hold(facts["signal"])
        return reports

    def _chief_s_order(self, own: Mapping[str, object], arrays: Arrays | None = None) -> Message:
        """With the first, all compare their settings, and all refuse if any differ."""
        settings, self._to_compare = self._to_compare, {}
        with self._watching():
            messages = self._strategy.exchange({**own, "settings": settings}, arrays)
        wanted = messages[0][0].get("settings", {})
        for index, (facts, _) in enumerate(messages):
            if differing := [k for k in wanted if facts["settings"].get(k) != wanted[k]]:
                self._is_lost = True
                self._strategy.leave()
                raise InputError(
                    f"Worker {index} and the chief differ in {listed(differing[:5])}. "
                    "Run the same command on each."
                )
        return messages[0]

    def _carry_out(self, order: dict[str, Any], arrays: Arrays) -> list[Message]:
        """Make the call, and return every worker's report of it."""
        facts: dict[str, object] = {"problem": None}
        found: Arrays = {}
        with self._watching():
            try:
                if order["call"] == "advance":
                    found = _flat(super().advance(*order["arguments"]))
                elif order["call"] == "restore":
                    own = under(f"workers/{self._strategy.shard.worker}", arrays)
                    facts["restarted"] = super().restore(arrays | own, *order["arguments"])
                else:
                    super().start()
                if self._strategy.shard.worker:
                    state = super().snapshot()()
                    found |= {f"own/{k}": v for k, v in state.items() if is_per_worker(k)}
            except _FailedElsewhereError:
                pass
            except tf.errors.OpError:
                raise
            except Exception as error:
                kind = "" if isinstance(error, RunError) else f"{type(error).__name__}: "
                facts["problem"] = f"{kind}{error}"
            return self._strategy.exchange(facts | {"signal": self._signals.received}, found)

    def _collect(
        self, before: CollectorState, update: tf.Tensor
    ) -> tuple[CollectorState, Trajectory]:
        if self.env.in_graph:  # its faults are data, and are reduced with the metrics
            return super()._collect(before, update)
        try:
            collected = super()._collect(before, update)
        except Exception:
            self._mean(np.float32(1))
            raise
        if self._mean(np.float32(0)):
            raise _FailedElsewhereError
        return collected

    def _shared_settings(self) -> dict[str, str]:
        fields, values = fields_of(type(self.settings)), dataclasses.asdict(self.settings)
        names = (k for k, field in fields.items() if field.info.learning or k in _ALSO_SHARED)
        return {name: str(values[name]) for name in names}

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if "ollective" not in error.message:
                raise
            self._is_lost = True
            raise RunError(
                f"Another worker has died, or gave no answer for {self.settings.sync_timeout:g} "
                "seconds (--sync_timeout). To continue, add --resume to every worker's command."
            ) from error


def dismiss(strategy: ReplicaStrategy, error: BaseException | None) -> None:
    """As the chief, tell the others that the run is over, and why."""
    is_signal = isinstance(error, KeyboardInterrupt)
    signal = getattr(error, "exit_status", 130) - 128 if is_signal else None
    order = {"call": "stop", "signal": signal, "problem": error and str(error)}
    with contextlib.suppress(tf.errors.OpError):  # they are gone already
        strategy.exchange(order)
        strategy.leave()


def _flat(results: Results) -> Arrays:
    groups = {"metrics": results.metrics, "totals": results.totals, "info": results.info}
    parts = {f"{group}/{k}": v for group, arrays in groups.items() for k, v in arrays.items()}
    return parts | {"done": results.done}
