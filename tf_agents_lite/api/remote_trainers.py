"""Trainers in worker processes, which `tune` drives a piece at a time."""

import contextlib
import functools
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypeVar

from tf_agents_lite.api.trainer import OneShotTrainer, Trainer
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.config.fields import Given
from tf_agents_lite.errors import RunError
from tf_agents_lite.training.progress import Progress

_RUNS_PER_WORKER = 10  # a worker saves each run TensorFlow's start, but keeps some of its memory

Item = TypeVar("Item")


class TrainerService:
    """Lives in a worker, and holds one `Trainer` at a time."""

    def __init__(self, objects: bytes) -> None:
        """`objects` makes the user's env and encoder, so that every run gets fresh copies."""
        self._objects = objects
        self._stack = contextlib.ExitStack()
        self._trainer: Trainer
        self._mean_return: float | None = None

    def open(self, given: Mapping[str, Given]) -> None:
        self.close()
        self._mean_return = None
        env, encoder = pickle.loads(self._objects)()
        self._trainer = self._stack.enter_context(OneShotTrainer(given, [self._note], env, encoder))

    def learn_until(self, steps: int, evaluation: Mapping[str, Any] | None) -> float | None:
        """Return the mean of that `evaluation` if one is given, or else of the last training
        episodes. None if there are none, or the run has ended."""
        if self._trainer.run is None and steps > self._trainer.timesteps:
            self._trainer.learn(steps - self._trainer.timesteps)
        if self._trainer.run:
            return None
        return self._mean_return if evaluation is None else self._score(evaluation)

    def finish(self, evaluation: Mapping[str, Any]) -> float:
        """Train to the end, and return the final policy's mean return."""
        self._trainer.learn()
        return self._score(evaluation)

    def close(self) -> None:
        self._stack.close()

    def _score(self, evaluation: Mapping[str, Any]) -> float:
        env, _ = pickle.loads(self._objects)()
        named = {} if env is None else {"env": env}
        return float(self._trainer.evaluate(**evaluation, **named)["mean_return"])

    def _note(self, progress: Progress) -> None:
        self._mean_return = progress.mean_return


class RemoteTrainers:
    """Runs jobs on threads. A job's calls go to the `TrainerService` of its thread's worker."""

    def __init__(self, count: int, startup: list[bytes], objects: bytes, log: Path) -> None:
        """Each worker runs the `startup` steps, and writes what it prints to `log`."""
        service = functools.partial(TrainerService, objects)
        self._startup = [pickled(functools.partial(_print_to, log)), *startup, pickled(service)]
        self._threads = ThreadPoolExecutor(count)
        self._workers: dict[int, tuple[Worker, int]] = {}  # by thread, each with its count of runs
        self._lock = threading.Lock()
        self._is_closed = False

    def each(self, job: Callable[[Item], object], items: Iterable[Item]) -> None:
        for future in as_completed([self._threads.submit(job, item) for item in items]):
            future.result()

    def open(self, given: Mapping[str, Given]) -> None:
        """Begin or continue a run."""
        thread = threading.get_ident()
        if thread in self._workers and self._workers[thread][1] == _RUNS_PER_WORKER:
            self._retire()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            worker, runs = self._workers.get(thread) or (Worker("The run's process"), 0)
            self._workers[thread] = (worker, runs + 1)
        if not runs:
            worker.start(self._startup)
            self._receive()
        self.call("open", given)

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the service. A worker that fails is replaced at the next `open`."""
        self._workers[threading.get_ident()][0].send(method, *arguments)
        return self._receive()

    def close(self) -> None:
        """Stop the workers. Jobs that are under way end with `CancelledError`."""
        with self._lock:
            self._is_closed = True
            workers = [worker for worker, _ in self._workers.values()]
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        close_all(workers)
        self._threads.shutdown()

    def _receive(self) -> Any:
        try:
            return self._workers[threading.get_ident()][0].receive()
        except RunError:
            if self._is_closed:
                raise CancelledError from None
            self._retire()
            raise

    def _retire(self) -> None:
        with self._lock:
            worker, _ = self._workers.pop(threading.get_ident())
        close_all([worker])


def _print_to(path: Path) -> None:
    with path.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
