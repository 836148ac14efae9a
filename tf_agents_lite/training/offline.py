"""Runs updates that need no collector, since they learn from recorded episodes."""

import abc
import time
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.learning import NeuralSettings
from tf_agents_lite.data import Tensors, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.episodes import CHECKSUM, TRAINED_ON, Episodes
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.base_runner import BaseRunner, Results, check_finite
from tf_agents_lite.training.drivers import as_arrays

_STATE = "log/state/"  # in a checkpoint, before the names of the learner's state


class LogLearner(abc.ABC):
    """The part of an offline algorithm that runs in TensorFlow."""

    review_interval = 0  # updates between two calls of `review`, if it has any

    def __init__(
        self,
        actor: SingleAgentActor,
        settings: NeuralSettings,
        strategy: Strategy,
        env_def: EnvDefinition,
        episodes: Episodes,
        is_held_out: np.ndarray,
    ) -> None:
        """`is_held_out` `[E]` flags the episodes that it must not learn from."""
        self.actor, self.settings, self.strategy, self.env_def = actor, settings, strategy, env_def
        self.episodes, self.is_held_out = episodes, is_held_out

    @abc.abstractmethod
    def start(self) -> None:
        """Take any statistics that the first update needs."""

    @abc.abstractmethod
    def update(
        self, state: Tensors, update: tf.Tensor, total: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        """Make update number `update` of `total`, both int64. This is traced into a graph.

        Returns the state for the next one, and scalars to log.
        """

    @abc.abstractmethod
    def variables(self) -> Variables:
        """Return what a checkpoint holds, by name."""

    @abc.abstractmethod
    def weights_loaded(self) -> None:
        """Called once the actor has been given another run's weights."""

    def initial_state(self) -> Tensors:
        return {}

    def review(self, share: float) -> Tensors:
        """Do work in Python, after another `share` of the budget. Return scalars to log."""
        return {}


class OfflineRunner(BaseRunner):
    def __init__(self, learner: LogLearner, compute: Compute) -> None:
        variables = learner.variables()
        super().__init__(learner.actor, learner.settings, learner.env_def, compute, variables)
        self.learner = learner
        self._state = learner.initial_state()
        self._run = compute.interruptible(self._run_updates)
        self._seconds: list[float] = []  # that an update took, in each call
        episodes = learner.episodes
        self._facts = {CHECKSUM: episodes.checksum}
        self._facts[TRAINED_ON] = episodes.hashes()[~learner.is_held_out]

    def start(self) -> None:
        with tf.device(self.compute.device):
            self.learner.start()
        self._values = self._read_variables()

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        interval, started = self.learner.review_interval, time.perf_counter()
        count = min(count, interval - self.updates % interval) if interval else count
        limits = np.array([self.updates, count, total_updates], np.int64)
        self._state, self._values, rows = self._run(self._state, limits)
        metrics = {name: column[:count] for name, column in as_arrays(rows).items()}
        check_finite(metrics, self.steps, self.rollout_size)
        self._seconds.append((time.perf_counter() - started) / count)
        self.updates += count
        if interval and self.updates % interval == 0:
            reviewed = self.learner.review(interval / total_updates)
            metrics |= {name: np.array([value]) for name, value in reviewed.items()}
            self._values = self._read_variables()
        return Results(metrics, np.zeros((count, 0, 0), bool), {}, {})

    def snapshot(self) -> Callable[[], Arrays]:
        held = self._values | {_STATE + name: part for name, part in self._state.items()}
        return lambda: as_arrays(held) | self._facts

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self._assign(arrays, updates)
        self._values, self._state = self._read_variables(), self.learner.initial_state()
        if not np.array_equal(arrays[CHECKSUM], self._facts[CHECKSUM]):
            return "the demonstrations have changed"
        self._state = {name: tf.constant(arrays[_STATE + name]) for name in self._state}
        return None

    def profile(self) -> dict[str, float]:
        return {"environment": 0.0, "acting": 0.0, "update": float(np.median(self._seconds))}

    def request(self, requests: Sequence[Request]) -> list[object]:
        raise InputError(f"{self.settings.algo} trains on no environment. Use eval_envs.")

    def close(self, error: BaseException | None = None) -> None:
        return None

    def _run_updates(self, state: Tensors, limits: tf.Tensor) -> tuple[Tensors, Tensors, Tensors]:
        """Return the learner's state, the variables, and each update's metrics."""
        first, count, total = tf.unstack(limits)

        def one(state: Tensors, index: tf.Tensor) -> tuple[Tensors, Tensors]:
            return self.learner.update(state, first + tf.cast(index, tf.int64), total)

        state, metrics = scan(one, state, self.capacity, lambda _, i: tf.cast(i, tf.int64) < count)
        return state, self._read_variables(), metrics


class Rows:
    """Arrays `[N, ...]` on the device, from which compiled code gathers."""

    def __init__(self, arrays: Arrays) -> None:
        self._dtypes = {name: tf.as_dtype(array.dtype) for name, array in arrays.items()}
        self._columns = {  # int32 variables lack GPU kernels
            name: tf.Variable(np.int64(x) if x.dtype == np.int32 else x, trainable=False)
            for name, x in arrays.items()
        }

    def __call__(self, name: str, rows: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._columns[name].sparse_read(rows), self._dtypes[name])
