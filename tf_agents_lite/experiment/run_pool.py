"""Worker processes that each train one run at a time, for `--seeds` and `tune`."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs.host.workers import registrations
from tf_agents_lite.errors import RunError
from tf_agents_lite.training.signals import Signals

_TICK_SECONDS = 0.2
_SECONDS_TO_SAVE = 60  # after which a run counts as hung
_MOST_RUNS = 50  # of one worker, since XLA keeps each graph that it has compiled


class RunPool:
    """Runs jobs on threads. A job gets a worker from `run`, and calls the trainer within it."""

    def __init__(
        self,
        size: int,
        make_trainer: Callable[[Mapping[str, Given]], object],
        given: Mapping[str, Given],
        runs_of_users_code: int = 1,
        log: Path | None = None,
    ) -> None:
        """A worker trains run after run, so that it starts and compiles once.

        Args:
            given: the settings that the runs share.
            runs_of_users_code: the most for one worker, since such code may keep state in globals.
            log: where what they print goes, if anywhere.
        """
        self._size, self._make_trainer = size, make_trainer
        self._runs_of_users_code = runs_of_users_code
        objects = runtime.given_objects(entry.value for entry in given.values())
        ids = registrations(peek(given, "env_name"))
        self._startup = [pickled(functools.partial(_print_to, log))] if log else []
        self._startup += [pickled(runtime.claim_process), ids, pickled(objects)]
        self._runs: dict[Worker, int] = {}  # how many each living worker has begun
        self._idle: list[Worker] = []
        self._lock = threading.Lock()
        self._is_stopping = False

    def each(
        self, jobs: Iterable[Callable[[], None]], tick: Callable[[], None] = lambda: None
    ) -> None:
        """Run `jobs`, calling `tick` meanwhile. A signal or an error in one stops them all."""
        with Signals() as signals, futures.ThreadPoolExecutor(self._size) as threads:
            pending = {threads.submit(job) for job in jobs}
            try:
                while pending:
                    done, pending = futures.wait(pending, _TICK_SECONDS)
                    for future in done:
                        future.result()
                    signals.check()
                    tick()
            finally:
                self._stop(pending)

    @contextlib.contextmanager
    def run(self, name: str, given: Mapping[str, Given]) -> Iterator[Worker]:
        """Begin or continue a run in a worker, which errors call `name`."""
        trainer = pickled(functools.partial(self._make_trainer, _as_one_of_many(given)))
        with self._lock:
            worker = self._idle.pop() if self._idle else Worker(name)
            runs = self._runs[worker] = self._runs.get(worker, 0) + 1
        worker.name, worker.progress, most_runs = name, None, self._runs_of_users_code
        try:
            worker.start([*self._startup, trainer] if runs == 1 else [trainer])
            worker.receive()
            yield worker
            most_runs = most_runs if call(worker, "runs_users_code") else _MOST_RUNS
            call(worker, "close")
        except RunError:
            most_runs = 0  # it may be broken, or dead
            if self._is_stopping:
                raise futures.CancelledError from None
            raise
        finally:
            if runs < most_runs:
                self._idle.append(worker)
            else:
                with self._lock:
                    del self._runs[worker]
                close_all([worker])

    def close(self) -> None:
        close_all(list(self._runs))

    def _stop(self, pending: set[futures.Future[None]]) -> None:
        """Let each run save. A worker that is still starting ignores signals, so they repeat."""
        self._is_stopping = bool(pending)
        for future in pending:
            future.cancel()
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while pending and time.monotonic() < deadline:
            with self._lock:
                for worker in self._runs:
                    worker.interrupt()
            pending = futures.wait(pending, _TICK_SECONDS).not_done
        if pending:
            self.close()


def call(worker: Worker, method: str, *arguments: object) -> Any:
    worker.send(method, *arguments)
    return worker.receive()


def _as_one_of_many(given: Mapping[str, Given]) -> dict[str, Given]:
    """Return the settings of a run that shares the terminal and the cores with others."""
    own = {**given, "quiet": Given(True)}
    is_asynchronous = find_algorithm(peek(given, "algo")).support.asynchronous
    if not is_asynchronous and peek(given, "num_workers") is None:
        own["num_workers"] = Given(1)  # the cores are taken, and their number changes no result
    return own


def _print_to(path: Path) -> None:
    with path.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
