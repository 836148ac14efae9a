"""A3C (Mnih et al. 2016): each worker process computes gradients on its own environments and copy
of the weights. This process applies each as it comes, and answers with the new weights."""

import functools
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.method import NetworkMethod
from tf_agents_lite.algorithms.on_policy import OnPolicy
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.compute import Compute, fused
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.backend.strategy import Shard, Strategy
from tf_agents_lite.config.algorithms import A3CSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.envs.adapters.workers import START_SECONDS, registrations
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.errors import RunError
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.runs.checkpoints import assign, is_per_worker
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.drivers import as_arrays
from tf_agents_lite.training.runner import BaseRunner, Results, Runner, check_finite


class ParameterServer(BaseRunner):
    _method: NetworkMethod

    def __init__(self, env_def: EnvDefinition, method: NetworkMethod, compute: Compute) -> None:
        super().__init__(method)
        settings = self._settings
        self._shared = _Shared(method)
        self._read = compute.compiled(self._shared.read)
        self._apply = compute.compiled(self._applied)
        self._ready: SimpleQueue[Worker] = SimpleQueue()
        self._answered: dict[Worker, float] = {}  # when each was last given work
        self._workers = [
            Worker(f"A3C's worker {index}", self._ready) for index in range(settings.num_workers)
        ]
        try:
            steps = [pickled(runtime.claim_process), registrations(settings.env_name)]
            threads = pickled(functools.partial(runtime.use_threads, settings.threads or 1, False))
            recipe = (env_def, settings, self.actor.describe(), self.actor.custom.objects)
            for index, worker in enumerate(self._workers):
                build = functools.partial(_Contributor, Shard(index, len(self._workers)), *recipe)
                worker.start([steps[0], threads, steps[1], pickled(build)])
            self._from_all(settings.env_timeout + START_SECONDS)
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        arrays = as_arrays(self._read_variables())
        for worker in self._workers:
            worker.send("begin", arrays, self.updates)
        first_sums = self._from_all(self._settings.env_timeout)[0]
        self._shared.set_sums(first_sums)  # with the first images
        self._values = self._read_variables()

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        assign(self._variables, arrays)
        self.updates = updates
        self.start()
        return "A3C keeps no worker's environments"

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        for worker in self._workers if not self._answered else ():
            self._give_work(worker, as_arrays(self._read()), total_updates)
        rows: list[Results] = []
        while len(rows) < count and episodes_left > 0:
            worker = self._next_ready()
            *contribution, results, self.uses_litert = worker.receive()
            state, metrics = as_arrays(
                self._apply(*contribution, np.float32(self.updates / total_updates))
            )
            metrics = {name: value[None] for name, value in metrics.items()}
            check_finite(metrics, self.updates * self.rollout_size, self.rollout_size)
            self.updates += 1
            self._give_work(worker, state, total_updates)
            rows.append(results._replace(metrics=results.metrics | metrics))
            episodes_left -= int(results.done.sum())
        self._values = self._read_variables()
        return optree.tree_map(lambda *parts: np.concatenate(parts), *rows)  # type: ignore[arg-type,return-value]

    def snapshot(self) -> Callable[[], Arrays]:
        return functools.partial(as_arrays, self._values)

    def profile(self) -> dict[str, float]:
        return {"workers": 1.0}

    def close(self, error: BaseException | None = None) -> None:
        close_all(self._workers)

    def _applied(self, gradient: Any, new_sums: Any, value_scale: Any, progress: Any) -> Any:
        metrics = fused(self._method.updater.apply)(gradient, progress)
        self._shared.set_sums(self._shared.read()[1] + new_sums)
        self.actor.value_scale.assign(value_scale)
        return self._shared.read(), metrics

    def _give_work(self, worker: Worker, state: Any, total_updates: int) -> None:
        worker.send("contribute", *state, self.updates, total_updates)
        self._answered[worker] = time.monotonic()

    def _next_ready(self) -> Worker:
        slowest = min(self._answered, key=self._answered.__getitem__)
        patience = self._settings.env_timeout
        try:
            left = self._answered[slowest] + patience - time.monotonic()
            return self._ready.get(timeout=max(left, 0))
        except Empty:
            raise RunError(
                f"{slowest.name} gave no gradient for {patience:g} seconds. If it is only slow, "
                "raise --env_timeout."
            ) from None

    def _from_all(self, timeout: float) -> list[Any]:
        replies = [worker.receive(timeout) for worker in self._workers]
        for _ in replies:
            self._ready.get()
        return replies


class _Shared:
    """What all workers have in common, as two vectors: the trained weights, and the normalisers'
    sums, to which each worker's new samples can simply be added."""

    def __init__(self, method: NetworkMethod) -> None:
        self._weights = method.actor.network.trainable_weights
        self._moments: list[RunningMoments] = method.moments()

    def read(self) -> tuple[tf.Tensor, tf.Tensor]:
        sums = [tf.zeros([0], tf.float64), *(moments.sums() for moments in self._moments)]
        return tf.concat([tf.reshape(w, [-1]) for w in self._weights], 0), tf.concat(sums, 0)

    def write(self, weights: tf.Tensor, sums: tf.Tensor) -> None:
        sizes = [int(np.prod(weight.shape)) for weight in self._weights]
        for weight, part in zip(self._weights, tf.split(weights, sizes), strict=True):
            weight.assign(tf.reshape(part, weight.shape))
        self.set_sums(sums)

    def set_sums(self, sums: Any) -> None:
        for moments in self._moments:
            size = 3 * int(np.prod(moments.sample_shape))
            moments.set_sums(sums[:size])
            sums = sums[size:]


class _Contributor(Strategy):
    """A worker: an ordinary learner, whose gradient is kept for the server instead of applied."""

    def __init__(
        self,
        shard: Shard,
        env_def: EnvDefinition,
        settings: A3CSettings,
        description: Any,
        objects: Any,
    ) -> None:
        self.shard = shard
        actor = Actor.from_description(description, objects)
        compute = Compute.choose("cpu", settings.xla, settings.debug, actor.convolves)
        with tf.device(compute.device):
            method = OnPolicy(actor, settings, self, A2C)
            self._gradient = tf.Variable(tf.zeros([method.updater.size]))
            self._learner = Runner(
                training_env(env_def, settings, shard), method, compute, env_def.episode_sums, 1
            )
        self._variables, self._shared = method.variables(), _Shared(method)
        self._write = compute.compiled(self._shared.write)
        self._read = compute.compiled(
            lambda: (self._gradient + 0, self._shared.read()[1], actor.value_scale + 0)
        )

    def apply(self, step: Any, gradient: tf.Tensor, progress: tf.Tensor) -> Tensors:
        self._gradient.assign(gradient)
        return {}

    def begin(self, arrays: Arrays, updates: int) -> Any:
        assign({k: v for k, v in self._variables.items() if not is_per_worker(k)}, arrays)
        self._learner.updates = updates
        self._learner.start()
        return self._shared.read()[1].numpy()

    def contribute(self, weights: np.ndarray, sums: np.ndarray, update: int, total: int) -> Any:
        self._write(weights, sums)
        self._learner.updates = update
        results = self._learner.advance(1, total, 2**62)
        gradient, new_sums, value_scale = as_arrays(self._read())
        return gradient, new_sums - sums, value_scale, results, self._learner.uses_litert

    def close(self) -> None:
        self._learner.close()
