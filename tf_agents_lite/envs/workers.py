"""A group of environments shared among worker processes.

Workers are fresh interpreters: forking after TensorFlow has run can hang, and multiprocessing's
spawn would run the user's script again. They talk to us over their standard pipes alone.
"""

import contextlib
import functools
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.group import HostStep, Trial
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.spaces import Arrays, Interface

_START_SECONDS = 60  # on top of the timeout, for a worker's imports


class WorkerGroup:
    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        interface: Interface,
        size: int,
        info_keys: Sequence[str],
        workers: int,
        timeout: float,
    ) -> None:
        self._timeout = timeout
        shares = [range(size * i // workers, size * (i + 1) // workers) for i in range(workers)]
        recipe = (sys.path, _registered_specs(), pickled_factory(make), interface.to_json())
        self._workers: list[_Worker] = []
        try:
            for numbers in shares:
                self._workers.append(_Worker(numbers))
            self._ask("start", lambda numbers: (*recipe, numbers, info_keys), _START_SECONDS)
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return dict(_join(self._ask("reset", lambda rows: (_share(seeds, rows),))))

    def step(self, actions: Arrays) -> HostStep:
        steps = self._ask("step", lambda rows: (_share(actions, rows),))
        return HostStep(*map(_join, zip(*steps, strict=True)))

    def own_states(self) -> list[Arrays | None]:
        return list(_join(self._ask("own_states", lambda _: ())))

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        steps = sum(len(trial.rewards) + trial.episodes for trial in trials)
        problems = self._ask(
            "rebuild",
            lambda rows: (_share(trials, rows), _share(expected, rows)),
            min(self._timeout * steps, 10**6),
        )
        return next(filter(None, problems), None)

    def close(self) -> None:
        for worker in self._workers:
            worker.dismiss()
        for worker in self._workers:
            worker.reap()

    def _ask(self, method: str, arguments: Callable[[range], Any], grace: float = 0) -> list[Any]:
        for worker in self._workers:
            worker.send((method, arguments(worker.numbers)))
        return [worker.receive(self._timeout + grace) for worker in self._workers]


class _Worker:
    def __init__(self, numbers: range) -> None:
        self.numbers = numbers
        self._name = f"The worker of environments {numbers[0]} to {numbers[-1]}"
        package_home = str(Path(__file__).parents[2])
        search_path = os.pathsep.join(filter(None, [package_home, os.getenv("PYTHONPATH")]))
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "tf_agents_lite.envs.worker_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": search_path},
            start_new_session=True,  # Ctrl-C is for us, who save first
        )
        self._replies: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, request: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a death
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def receive(self, timeout: float) -> Any:
        try:
            reply = self._replies.get(timeout=timeout)
        except Empty:
            raise RunError(
                f"{self._name} gave no answer for {timeout:g} seconds. If they are only slow, "
                "raise --env_timeout."
            ) from None
        if reply is None:
            self.reap()
            code = self._process.returncode
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise RunError(f"{self._name} {cause}.")
        succeeded, result = reply
        if not succeeded:
            raise RunError(f"{self._name} failed: {result}")
        return result

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def reap(self) -> None:
        if self._process.returncode is not None:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(3.5)
        self._process.kill()
        self._process.wait()
        if hasattr(os, "killpg"):  # whatever its environments started and left
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), self._process.stdout:
            while True:
                self._replies.put(pickle.load(self._process.stdout))
        self._replies.put(None)


def pickled_factory(make: Callable[[], Any]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(make))
    except Exception as error:
        raise InputError(
            f"The environment cannot be sent to worker processes ({error}). Create that object "
            "inside the factory, or use num_workers=1."
        ) from error


def _registered_specs() -> dict[str, bytes]:
    """Ids registered in this process, which a factory may ask `gym.make` for in a worker."""
    specs = {}
    for id, spec in gym.registry.items():
        entry: Any = spec.entry_point
        with contextlib.suppress(Exception):  # most ids are not needed; one that is will say so
            if isinstance(entry, str) and entry.startswith("__main__:"):
                entry = gym.envs.registration.load_env_creator(entry)
            if callable(entry):  # unpickling may import much, so it waits until the id is used
                entry = functools.partial(_call_pickled, cloudpickle.dumps(entry))
            specs[id] = cloudpickle.dumps(replace(spec, entry_point=entry))
    return specs


def _call_pickled(function: bytes, /, **kwargs: Any) -> Any:
    return pickle.loads(function)(**kwargs)


def _share(values: Any, rows: range) -> Any:
    if isinstance(values, dict):
        return {name: _share(array, rows) for name, array in values.items()}
    return values[rows.start : rows.stop]


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _join([part[name] for part in parts]) for name in parts[0]}
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts)
