"""What a run needs of the machine: memory, threads and worker processes."""

import contextlib
import itertools
import math
import statistics
import time

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster
from tf_agents_lite.config.algorithms import A3CSettings, DQNSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.spaces import GraphPart

_WIDE_LAYER = 256  # below this, handing work to other threads costs more than it saves
_PROCESS_BYTES = 2**30  # of one that runs TensorFlow
_SLOW_STEP_SECONDS = 0.002  # of all environments; a round trip to workers costs a fraction of it


def start_tensorflow(settings: BaseSettings, env_def: EnvDefinition | None) -> int:
    """Settle what TensorFlow fixes at its first operation: the threads that suit the network, where
    we may choose them, and the devices and cluster. Returns how many threads it has."""
    is_wide = max((settings.memory_size, *settings.hidden_sizes)) >= _WIDE_LAYER
    is_large = is_wide or (
        env_def is not None
        and (env_def.family.uses_threads or convolves(env_def.spec, settings.encoder))
    )
    wanted = settings.threads or (runtime.usable_cores() if is_large else 1)
    threads = runtime.use_threads(wanted, is_required=settings.threads is not None)
    if settings.is_synchronous and (cluster.current() or settings.num_devices > 1):
        from tf_agents_lite.distributed.replicas import replicas_for

        replicas_for(settings.num_devices, settings.sync_timeout)
    return threads


def learners_for(settings: BaseSettings) -> int:
    """For A3C: the most, up to one a core, among which the environments divide evenly."""
    counts = range(1, max(2, runtime.usable_cores()) + 1)
    return max(count for count in counts if settings.num_processes % count == 0)


def workers_for(env_def: EnvDefinition, settings: BaseSettings) -> int:
    """One worker a core if a few timed steps are slow. Their number changes no result.

    A factory stays in this process, since it may share objects with its caller.
    """
    place = cluster.current()
    workers = min(runtime.usable_cores(), settings.num_processes // (place.workers if place else 1))
    is_restricted = env_def.spec.masked or settings.allowed_actions  # random actions may harm
    if workers <= 1 or not env_def.is_registered or is_restricted or env_def.has_graph_rules:
        return 1
    try:
        pickled(env_def.make)
        is_slow = _step_seconds(env_def) * settings.num_processes > _SLOW_STEP_SECONDS
    except Exception:  # training will meet the same fault, and name its step
        return 1
    return workers if is_slow else 1


def runs_at_once(needed: float) -> int:
    """Of those that each need so many bytes beside a process's own."""
    fitting = runtime.usable_memory() // (2 * _PROCESS_BYTES + needed)
    return max(1, min(runtime.usable_cores(), int(fitting)))


def check_memory(settings: BaseSettings, env_def: EnvDefinition) -> None:
    needed, usable = memory_needed(settings, env_def), runtime.usable_memory()
    kept, sizes = "rollout", "num_processes, num_steps"
    if isinstance(settings, A3CSettings):
        sizes = f"num_workers, {sizes}"
    if isinstance(settings, DQNSettings):
        kept, sizes = "replay", "replay_size, batch_size"
    if needed > usable:
        raise InputError(
            f"This {kept} and network need about {needed / 2**30:,.1f} GiB, but the process may "
            f"use {usable / 2**30:,.1f}. Lower {sizes} or the network's size."
        )


def _step_seconds(env_def: EnvDefinition) -> float:
    seconds: list[float] = []
    with contextlib.closing(env_def.make()) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        while len(seconds) < 25 and sum(seconds) < 0.2:
            action, started = env.action_space.sample(), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            seconds.append(time.perf_counter() - started)
            if terminated or truncated:
                break
    return statistics.median(seconds)


def memory_needed(settings: BaseSettings, env_def: EnvDefinition) -> float:
    """Roughly the bytes of a rollout, gradients, weights with their slots, and A3C's workers."""
    spec, steps = env_def.spec, settings.rollout_size
    stored = inputs = 0
    for leaf in spec.observation.leaves:
        stored += settings.frame_stack * leaf.size * np.dtype(leaf.dtype).itemsize
        width = np.minimum(leaf.counts, 1024).sum() if leaf.is_categorical else leaf.size
        inputs += 0 if isinstance(leaf, GraphPart) else settings.frame_stack * int(width)
    outputs = spec.mask_size + sum(leaf.size for leaf in spec.action.leaves)
    memory = settings.memory_size * (settings.memory != "none")
    widths = [min(inputs, 4096), *settings.hidden_sizes, *[memory] * 8 * bool(memory), outputs]
    weights = sum(map(math.prod, itertools.pairwise(widths)))
    # An armwise network keeps a carry for each arm; two plain towers keep their gates as well.
    memory *= inputs * outputs if settings.network == "armwise" else 4
    activations = 3 * inputs + 4 * (sum(settings.hidden_sizes) + 2 * memory + outputs)
    activations += 6 * sum(spec.graph_size or ()) * settings.graph_width * settings.graph_rounds
    activations *= len(spec.agents) or 1
    per_gradient = steps / getattr(settings, "num_minibatches", 1)
    shuffles = getattr(settings, "num_epochs", 0) * steps
    kept: float = steps * (2 * stored + 12 * outputs + 100)
    if isinstance(settings, DQNSettings):
        frame = stored / settings.frame_stack / env_def.family.stacked_frames + spec.mask_size
        kept += sum(settings.replay_rows) * (frame + 20 + 12 * settings.prioritized_replay)
        per_gradient = 3 * settings.batch_size
    kept += _PROCESS_BYTES * (settings.num_workers or 0) * isinstance(settings, A3CSettings)
    return float(kept + 4 * (per_gradient * activations + 3 * shuffles + 12 * weights))
