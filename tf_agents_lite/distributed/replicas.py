"""A `Strategy` on top of tf.distribute's. Workers talk through its collectives alone."""

import contextlib
import dataclasses
import functools
import io
import json
import signal
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend import private_api
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.strategy import Gradient, Shard, Strategy
from tf_agents_lite.config import cluster
from tf_agents_lite.data import Batch
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.ops.minibatches import take
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.signals import handled_by

Message = tuple[dict[str, Any], Arrays]


class ReplicaStrategy(Strategy):
    def __init__(self, strategy: tf.distribute.Strategy, shard: Shard) -> None:
        self.shard = shard
        self.size = shard.workers
        self._strategy = strategy
        self._devices = strategy.num_replicas_in_sync // shard.workers  # of this worker
        self._gather = tf.function(
            self._gathered, [tf.TensorSpec([None], tf.int64)], autograph=False
        )

    def scope(self) -> contextlib.AbstractContextManager[None]:
        return self._strategy.scope()

    def compute(self, alone: Compute) -> Compute:
        fuses = (alone.xla or alone.fuses) and self._devices == 1
        return dataclasses.replace(alone, xla=False, fuses=fuses)

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        if self.size == 1:
            return values
        return self._strategy.reduce("MEAN", self._strategy.run(lambda: tf.identity(values)), None)

    def portion(self, batch: Batch) -> Batch:
        if self._devices == 1:
            return batch
        device = tf.distribute.get_replica_context().replica_id_in_sync_group % self._devices
        units = batch.weight.shape[1]
        chosen = tf.range(0, units, self._devices) + device
        return take(batch, tf.where(chosen < units, chosen, -1))

    def gradient(self, compute: Callable[[], Gradient]) -> Gradient:
        names: list[str] = []

        def joined() -> tf.Tensor:  # one reduction, in which all agree on the KL divergence too
            gradient, metrics = compute()
            names[:] = metrics
            return tf.concat([tf.stack(list(metrics.values())), gradient], 0)

        mean = self._strategy.reduce("MEAN", self._strategy.run(joined), None)
        return mean[len(names) :], dict(zip(names, tf.unstack(mean[: len(names)]), strict=True))

    def exchange(self, facts: Mapping[str, object], arrays: Arrays | None = None) -> list[Message]:
        """Give every worker these, as an NPZ file, and return what each one gave."""
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, facts=json.dumps(facts), **arrays or {})
        size = file.tell()
        words = np.frombuffer(file.getvalue() + bytes(-size % 8), np.int64)
        rest, messages = self._gather(np.concatenate([[size], words])).numpy(), []
        while len(rest):
            with np.load(io.BytesIO(rest[1:].tobytes()[: rest[0]]), allow_pickle=False) as contents:
                found = dict(contents)
            messages.append((json.loads(str(found.pop("facts"))), found))
            rest = rest[1 + -(-rest[0] // 8) :]
        return messages[:: self._devices]

    def leave(self) -> None:
        """Return once every worker has the last exchange, so that this process may end.

        An exchange can return here while our part is still on its way to the others. One more
        shows that it has arrived, and it does no harm if that one is cut off.
        """
        with contextlib.suppress(tf.errors.OpError):
            self.exchange({})

    def _gathered(self, words: tf.Tensor) -> tf.Tensor:
        return self._strategy.gather(self._strategy.run(lambda: tf.identity(words)), 0)


@functools.cache
def replicas_for(devices: int, timeout: float) -> ReplicaStrategy:
    """Join TF_CONFIG's cluster, or else take `devices` of this machine's."""
    place = cluster.current()
    try:
        if place is not None:
            return ReplicaStrategy(_joined(place, timeout), Shard(place.worker, place.workers))
        return ReplicaStrategy(tf.distribute.MirroredStrategy(_devices(devices)), Shard())
    except RunError:
        raise
    except RuntimeError as error:
        raise InputError(
            f"tf.distribute must be set up before TensorFlow's first operation ({error}). Start "
            "a new process, and compute nothing before training. Building a model or optimizer "
            "counts, so pass encoder as a function, and optimizer by its name."
        ) from error


def _devices(count: int) -> list[str]:
    gpus = len(tf.config.list_physical_devices("GPU"))
    if 0 < gpus < count:
        raise InputError(f"num_devices may be at most {gpus}, the number of GPUs here.")
    if not gpus:
        (cpu, *_) = tf.config.list_physical_devices("CPU")
        part = tf.config.LogicalDeviceConfiguration()
        tf.config.set_logical_device_configuration(cpu, [part] * count)
    return [f"/{'GPU' if gpus else 'CPU'}:{index}" for index in range(count)]


def _joined(place: cluster.Cluster, timeout: float) -> tf.distribute.Strategy:
    """While it waits, TensorFlow keeps Python from handling signals, and it takes SIGTERM for
    itself. So a signal just ends the process until then, and our handlers are put back."""
    if place.worker == 0:
        _wait_for(place.addresses[1:], timeout)
    jobs = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec().jobs
    private_api.limit_cluster_wait(f"/job:{min(jobs)}/replica:0/task:0", timeout)
    options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=timeout)
    try:
        with handled_by(signal.SIG_DFL):
            return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    except tf.errors.OpError as error:
        raise RunError(
            f"Could not join all of TF_CONFIG's workers within {timeout:g} seconds "
            f"({error.message.splitlines()[0][:150]}). Start the same command on each, with its "
            "port free, or raise --sync_timeout."
        ) from error


def _wait_for(addresses: list[str], timeout: float) -> None:
    """Until the others listen. Within TensorFlow, the chief would wait for them for ever."""
    deadline, missing = time.monotonic() + timeout, list(addresses)
    while missing:
        host, _, port = missing[0].rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), 1).close()
            missing.pop(0)
        except OSError:
            if time.monotonic() > deadline:
                raise RunError(
                    f"The worker at {missing[0]} did not come within {timeout:g} seconds. Start "
                    "the same command on each, or raise --sync_timeout."
                ) from None
            time.sleep(0.1)
