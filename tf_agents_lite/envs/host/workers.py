"""A group of environments shared among worker processes."""

import contextlib
import functools
import importlib
import pickle
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.host.group import EnvGroup, GymnasiumGroup
from tf_agents_lite.envs.host.trials import CopyState, Trial
from tf_agents_lite.envs.requests import Request, T
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import Arrays

START_SECONDS = 60  # on top of the timeout, for a worker's imports


class WorkerGroup(EnvGroup):
    """An `EnvGroup` of `size` environments, split evenly among `workers` processes."""

    def __init__(
        self,
        make_group: Callable[[range], GymnasiumGroup],
        size: int,
        workers: int,
        timeout: float,
    ) -> None:
        self._timeout = timeout
        self._rows = [range(size * i // workers, size * (i + 1) // workers) for i in range(workers)]
        known = registrations()
        self._workers: list[Worker] = []
        try:
            for numbers in self._rows:
                name = f"The worker of environments {numbers[0]} to {numbers[-1]}"
                self._workers.append(Worker(name))
            for worker, numbers in zip(self._workers, self._rows, strict=True):
                worker.start([known, pickled(functools.partial(make_group, numbers))])
            for worker in self._workers:
                worker.receive(timeout + START_SECONDS)
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return _join(self._ask("reset", seeds))

    def step(self, actions: Arrays) -> TimeStep:
        return TimeStep(*map(_join, zip(*self._ask("step", actions), strict=True)))

    def request(self, requests: Sequence[Request]) -> list[object]:
        return _join(self._ask("request", requests))

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        worker = self._workers[0]
        worker.discard_replies(self._timeout)
        worker.send("on_first_copy", function, *args)
        return worker.receive(self._timeout)

    def states(self) -> list[CopyState]:
        return _join(self._ask("states"))

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        steps = sum(2 * trial.state.steps + 1 for trial in trials)
        problems = self._ask("rebuild", trials, expected, grace=min(self._timeout * steps, 10**6))
        return next(filter(None, problems), None)

    def close(self) -> None:
        close_all(self._workers)

    def _ask(self, method: str, *batches: Arrays | Sequence[object], grace: float = 0) -> list[Any]:
        """Call `method` in every worker, with that worker's rows of each of `batches`."""
        for worker, rows in zip(self._workers, self._rows, strict=True):
            worker.discard_replies(self._timeout)
            worker.send(method, *(_slice(batch, rows) for batch in batches))
        return [worker.receive(self._timeout + grace) for worker in self._workers]


def registrations(env_name: str | None = None) -> bytes:
    """A step for `Worker.start`, after which the worker knows the ids that this process does."""
    own = filter(registry.has_users_rules, registry.GRAPH_ENVS)
    rules = {id: pickled(registry.GRAPH_ENVS[id]) for id in own if id == env_name}  # type: ignore[arg-type]
    module = (env_name or "").rpartition(":")[0]
    return pickled(functools.partial(_register, module, _registered_specs(), rules))


def _register(module: str, specs: dict[str, bytes], rules: dict[str, bytes]) -> None:
    warnings.filterwarnings("ignore", ".*Overriding environment")  # its module may follow it here
    if module:
        importlib.import_module(module)
    for id in specs.keys() - gym.registry.keys():
        with contextlib.suppress(Exception):
            gym.registry[id] = pickle.loads(specs[id])
    for id, kind in rules.items():
        registry.register_graph_env(id, pickle.loads(kind), gym.registry[id].max_episode_steps)


def _registered_specs() -> dict[str, bytes]:
    """Ids registered in this process, which a factory may ask `gym.make` for in a worker."""
    specs = {}
    for id, spec in gym.registry.items():
        try:
            specs[id] = pickled_spec(spec)
        except Exception as error:  # most ids are not needed, so it is refused only when used
            refusal = functools.partial(_refuse, f"{id} cannot be sent to workers ({error})")
            specs[id] = cloudpickle.dumps(GymSpec(id, refusal))
    return specs


def pickled_spec(spec: GymSpec) -> bytes:
    """Raises an error if the id's class or arguments cannot be sent to another process."""
    entry: Any = spec.entry_point
    if isinstance(entry, str) and entry.startswith("__main__:"):
        entry = gym.envs.registration.load_env_creator(entry)
    if callable(entry):  # unpickling may import much, so it waits until the id is used
        entry = functools.partial(_call_pickled, cloudpickle.dumps(entry))
    return cloudpickle.dumps(replace(spec, entry_point=entry))


def _refuse(cause: str, /, **kwargs: object) -> NoReturn:
    raise InputError(f"{cause}. Name its module, as in module:Id, or keep to one process.")


def _call_pickled(function: bytes, /, **kwargs: object) -> gym.Env:
    return pickle.loads(function)(**kwargs)


def _slice(values: Arrays | Sequence[object], rows: range) -> object:
    if isinstance(values, dict):
        return {name: array[rows.start : rows.stop] for name, array in values.items()}
    return values[rows.start : rows.stop]


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _join([part[name] for part in parts]) for name in parts[0]}
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts)
