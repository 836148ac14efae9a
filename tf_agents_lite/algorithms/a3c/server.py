"""A3C's runner. Each worker process computes gradients on its own environments and copy of the
weights. This process applies each as it comes, and answers with the new weights."""

import functools
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import NamedTuple

import keras
import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.algorithms.a2c.agent import A2CAgent
from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.compute import Compute, fused
from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard, Strategy
from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.workers import START_SECONDS, registrations
from tf_agents_lite.errors import RunError
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.runs.checkpoints import assign, is_per_worker
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.base_runner import NO_LIMIT, BaseRunner, Results, check_finite
from tf_agents_lite.training.drivers import as_arrays
from tf_agents_lite.training.runner import Runner


class _Contribution(NamedTuple):
    """What a worker found in one rollout. Each is a flat vector."""

    gradient: tf.Tensor
    sums: tf.Tensor  # to add to the normalisers'
    statistics: tf.Tensor


class ParameterServer(BaseRunner):
    def __init__(self, learner: OnPolicyLearner, compute: Compute) -> None:
        settings, self.learner = learner.settings, learner
        super().__init__(learner.actor, settings, learner.env_def, compute, learner.variables())
        self.capacity = max(1, min(self.capacity, learner.steps_per_call // self.rollout_size))
        self._shared = _Shared(learner)
        self._read = compute.compiled(self._shared.read)
        self._apply = compute.compiled(self._applied)
        self._ready: SimpleQueue[Worker] = SimpleQueue()
        self._dispatched_at: dict[Worker, float] = {}
        count = settings.num_workers or 1
        self._workers = [Worker(f"A3C's worker {index}", self._ready) for index in range(count)]
        try:
            steps = [
                pickled(runtime.claim_process),
                pickled(functools.partial(runtime.use_threads, settings.threads or 1, False)),
                registrations(settings.env_name),
                pickled(runtime.given_objects(vars(settings).values())),
            ]
            described, objects = self.actor.architecture.to_json(), self.actor.custom.objects
            recipe = (self.env_def, settings, described, objects)
            for index, worker in enumerate(self._workers):
                build = functools.partial(_Contributor, Shard(index, count), *recipe)
                worker.start([*steps, pickled(build)])
            for worker in self._workers:
                worker.receive(settings.env_timeout + START_SECONDS)
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        self._dispatched_at = {}
        arrays = as_arrays(self._read_variables())
        for worker in self._workers:
            worker.send("begin", arrays, self.updates)
        sums = [worker.receive(self.settings.env_timeout) for worker in self._workers]
        self._shared.set_sums(sums[0])  # with the first images
        self._values = self._read_variables()

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self._assign(arrays, updates)
        self.start()
        return "A3C keeps no worker's environments"

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        for worker in self._workers if not self._dispatched_at else ():
            self._give_work(worker, as_arrays(self._read()), total_updates)
        rows: list[Results] = []
        while len(rows) < count and episodes_left > 0:
            worker = self._next_ready()
            contribution, results, self.uses_litert = worker.receive()
            progress = np.float32(self.updates / total_updates)
            state, metrics = as_arrays(self._apply(contribution, progress))
            metrics = {name: value[None] for name, value in metrics.items()}
            check_finite(metrics, self.steps, self.rollout_size)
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

    def _applied(self, found: _Contribution, progress: tf.Tensor) -> tuple[Nest, Tensors]:
        metrics = fused(self.learner.updater.apply)(found.gradient, progress)
        self._shared.set_sums(self._shared.read()[1] + found.sums)
        _assign_flat(self._shared.statistics, found.statistics)
        return self._shared.read(), metrics

    def _give_work(self, worker: Worker, state: Nest, total_updates: int) -> None:
        worker.send("contribute", *state, self.updates, total_updates)
        self._dispatched_at[worker] = time.monotonic()

    def _next_ready(self) -> Worker:
        slowest = min(self._dispatched_at, key=self._dispatched_at.__getitem__)
        patience = self.settings.env_timeout
        try:
            while True:
                left = self._dispatched_at[slowest] + patience - time.monotonic()
                worker = self._ready.get(timeout=max(left, 0))
                if worker.has_reply:  # else it was read without waiting here
                    return worker
        except Empty:
            raise RunError(
                f"{slowest.name} gave no gradient for {patience:g} seconds. If it is only slow, "
                "raise --env_timeout."
            ) from None


class _Shared:
    """What all workers have in common, as two vectors: the weights, and the normalisers'
    sums, to which each worker's new samples can simply be added."""

    def __init__(self, learner: OnPolicyLearner) -> None:
        network = learner.network
        # Ranges and layers' statistics cannot be summed, so the latest worker's replace them.
        ranges = [weight for x in network.preprocessor.ranges.values() for weight in x.weights]
        offset = learner.offset.weights if learner.offset else ()
        self.statistics = [*network.statistics(), *network.layer_state(), *ranges, *offset]
        self._weights = [*network.trainable_weights, *self.statistics]
        self._moments = list(network.preprocessor.moments.values())
        if learner.normalizer is not None:
            self._moments.append(learner.normalizer.moments)

    def read(self) -> tuple[tf.Tensor, tf.Tensor]:
        sums = [tf.zeros([0], tf.float64), *(moments.sums() for moments in self._moments)]
        return _flat(self._weights), tf.concat(sums, 0)

    def write(self, weights: tf.Tensor, sums: tf.Tensor) -> None:
        _assign_flat(self._weights, weights)
        self.set_sums(sums)

    def set_sums(self, sums: tf.Tensor) -> None:
        for moments in self._moments:
            size = 3 * int(np.prod(moments.sample_shape))
            moments.set_sums(sums[:size])
            sums = sums[size:]


def _flat(weights: list[keras.Variable]) -> tf.Tensor:
    return tf.concat([tf.cast(tf.reshape(weight, [-1]), tf.float32) for weight in weights], 0)


def _assign_flat(weights: list[keras.Variable], vector: tf.Tensor) -> None:
    sizes = [int(np.prod(weight.shape)) for weight in weights]
    for weight, part in zip(weights, tf.split(vector, sizes), strict=True):
        weight.assign(tf.cast(tf.reshape(part, weight.shape), weight.dtype))


class _Contributor(Strategy):
    """A worker: an ordinary runner, whose gradient is kept for the server instead of applied."""

    def __init__(
        self,
        shard: Shard,
        env_def: EnvDefinition,
        settings: OnPolicyAlgorithm,
        described: dict[str, object],
        objects: dict[str, object],
    ) -> None:
        self.shard = shard
        architecture = Architecture.from_json(described)
        seed = derive_seed(settings.seed, shard.worker)
        with tf.device("/CPU:0"), seeded(seed):
            actor = SingleAgentActor(
                architecture, CustomEncoders(None, architecture.encoders, objects), seed
            )
            compute = Compute.choose(
                "cpu", settings.xla, settings.debug, actor.convolves, bfloat16=settings.bfloat16
            )
            learner = OnPolicyLearner(actor, settings, self, env_def, A2CAgent)
            self._gradient = tf.Variable(tf.zeros([learner.updater.size]))
            self._runner = Runner(learner, compute, capacity=1)
        self._variables, self._shared = learner.variables(), _Shared(learner)
        self._write = compute.compiled(self._shared.write)
        self._read = compute.compiled(
            lambda: (self._gradient + 0, self._shared.read()[1], _flat(self._shared.statistics))
        )

    def apply(self, step: object, gradient: tf.Tensor, progress: tf.Tensor) -> Tensors:
        self._gradient.assign(gradient)
        return {}

    def begin(self, arrays: Arrays, updates: int) -> np.ndarray:
        assign({k: v for k, v in self._variables.items() if not is_per_worker(k)}, arrays)
        finalize(self._runner.actor.networks)
        self._runner.updates = updates
        self._runner.start()
        return self._shared.read()[1].numpy()

    def contribute(
        self, weights: np.ndarray, sums: np.ndarray, update: int, total: int
    ) -> tuple[_Contribution, Results, bool]:
        self._write(weights, sums)
        self._runner.updates = update
        results = self._runner.advance(1, total, NO_LIMIT)
        gradient, new_sums, statistics = as_arrays(self._read())
        return (
            _Contribution(gradient, new_sums - sums, statistics),
            results,
            self._runner.uses_litert,
        )

    def close(self) -> None:
        self._runner.close()
