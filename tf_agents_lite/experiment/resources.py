"""What a run needs of the machine: memory, threads and worker processes."""

import contextlib
import itertools
import math
import statistics
import time

import gymnasium as gym
import numpy as np

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.workers import pickled_spec
from tf_agents_lite.envs.registry import has_rules
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.spaces import GraphPart

_WIDE_LAYER = 256  # below this, handing work to other threads costs more than it saves
_ENCODED_WIDTH = 4096  # about the most features that an encoder gives
_ATTENTION_FLOATS = 20  # for each step that one attends to: the heads' scores and their gradients
_SLOW_STEP_SECONDS = 0.002  # of all environments; a round trip to workers costs a fraction of it


def has_large_network(settings: Algorithm, env_def: EnvDefinition | None) -> bool:
    """Whether its layers are large enough to gain from threads or a GPU."""
    network = settings.network_settings
    is_wide = max((network.memory_size, *network.hidden_sizes)) >= _WIDE_LAYER
    return is_wide or (env_def is not None and convolves(env_def.spec, network))


def start_tensorflow(settings: Algorithm, env_def: EnvDefinition | None) -> int:
    """Settle what TensorFlow fixes at its first operation: the threads that suit the network, where
    we may choose them, and the devices and cluster. Returns how many threads it has."""
    steps_on_threads = settings.env_backend == "envpool" or (env_def and env_def.family.is_atari)
    gains_from_threads = steps_on_threads or has_large_network(settings, env_def)
    wanted = settings.threads or (runtime.usable_cores() if gains_from_threads else 1)
    threads = runtime.use_threads(wanted, is_required=settings.threads is not None)
    if settings.support.distribute and (cluster.current() or settings.num_devices > 1):
        from tf_agents_lite.distributed.replicas import replicas_for

        replicas_for(settings.num_devices, settings.sync_timeout)
    return threads


def dismiss_cluster(settings: Algorithm, env_def: EnvDefinition) -> None:
    """As a cluster's chief, tell the other workers that there is nothing to train."""
    if cluster.current():
        start_tensorflow(settings, env_def)
        from tf_agents_lite.distributed import replicas, synchronous

        synchronous.dismiss(replicas.replicas_for(1, settings.sync_timeout), None)


def workers_for(env_def: EnvDefinition, settings: Algorithm) -> int:
    """One worker a core if a few timed steps are slow. Their number changes no result.

    A factory stays in this process, since it may share objects with its caller.
    """
    place = cluster.current()
    workers = min(runtime.usable_cores(), settings.num_processes // (place.workers if place else 1))
    # Where only some actions are allowed, random ones may harm.
    is_restricted = env_def.spec.masked or settings.network_settings.allowed_actions
    stays_here = env_def.vector.size or has_rules(env_def.name) or not env_def.is_registered
    if workers <= 1 or stays_here or is_restricted:
        return 1
    timed = min(25, 3 + settings.max_timesteps // 1000)
    try:
        pickled(env_def.make)
        if ":" not in (settings.env_name or ""):  # else each worker imports its module
            pickled_spec(gym.spec(env_def.name))
        is_slow = _step_seconds(env_def, timed) * settings.num_processes > _SLOW_STEP_SECONDS
    except Exception:  # training will meet the same fault, and name its step
        return 1
    return workers if is_slow else 1


def runs_at_once(settings: Algorithm, env_def: EnvDefinition) -> int:
    if settings.support.asynchronous:  # one run takes every core
        return 1
    return processes_at_once(memory_needed(settings, env_def))


def processes_at_once(needed: float) -> int:
    """Of those that each need so many bytes beside a process's own."""
    fitting = runtime.usable_memory() // (2 * runtime.PROCESS_BYTES + needed)
    return max(1, min(runtime.usable_cores(), int(fitting)))


def check_memory(settings: Algorithm, env_def: EnvDefinition) -> None:
    needed, usable = memory_needed(settings, env_def), runtime.usable_memory()
    _, _, kept, sizes = settings.memory_need(env_def, 0)
    if needed > usable:
        raise InputError(
            f"This {kept} and network need about {needed / 2**30:,.1f} GiB, but the process may "
            f"use {usable / 2**30:,.1f}. Lower {sizes} or the network's size."
        )


def _step_seconds(env_def: EnvDefinition, steps: int) -> float:
    seconds: list[float] = []
    with contextlib.chdir("."), contextlib.closing(env_def.make()) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        while len(seconds) < steps and sum(seconds) < 0.2:
            action, started = env.action_space.sample(), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            seconds.append(time.perf_counter() - started)
            env_def.extra_steps.add(1)
            if terminated or truncated:
                break
    return statistics.median(seconds)


def memory_needed(settings: Algorithm, env_def: EnvDefinition) -> float:
    """Return roughly the bytes of a rollout, gradients, weights and what the algorithm adds."""
    spec, steps, network = env_def.spec, settings.rollout_size, settings.network_settings
    stored = inputs = 0
    for leaf in spec.observation.leaves:
        item_bytes = 8 if leaf.is_categorical else np.dtype(leaf.dtype).itemsize  # as in a replay
        stored += network.frame_stack * leaf.size * item_bytes
        width = np.minimum(leaf.counts, 1024).sum() if leaf.is_categorical else leaf.size
        inputs += 0 if isinstance(leaf, GraphPart) else network.frame_stack * int(width)
    outputs = spec.mask_size + sum(leaf.size for leaf in spec.action.leaves)
    memory = 0 if network.memory == "none" else network.memory_size
    is_encoded = convolves(spec, network) or network.encoder not in ("auto", "flat")
    first = min(inputs, _ENCODED_WIDTH) if is_encoded else inputs
    widths = [first, *network.hidden_sizes, *([memory] * 8 if memory else []), outputs]
    weights = sum(map(math.prod, itertools.pairwise(widths)))
    # An armwise network keeps a carry for each arm; two plain torsos keep their gates as well.
    memory *= inputs * outputs if network.network == "armwise" else 4
    activations = 3 * inputs + 4 * (sum(network.hidden_sizes) + 2 * memory + outputs)
    window = network.memory_window or 0
    activations += _ATTENTION_FLOATS * window
    activations *= spec.mask_size if network.network == "posterior" else 1
    activations += 6 * sum(spec.graph_size or ()) * network.graph_width * network.graph_rounds
    activations *= len(spec.agents) or 1
    need = settings.memory_need(env_def, stored)
    kept = steps * (2 * stored + 12 * outputs + 100) + need.extra_bytes
    kept += 16 * settings.num_processes * window * network.memory_size  # a few copies of a cache
    return float(kept + 4 * (need.batch_size * activations + 12 * weights))
