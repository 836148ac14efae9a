"""Assembles the runner that a plan describes. Nothing here writes a file."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.compute import Compute, device_for
from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config import cluster
from tf_agents_lite.distributed.replicas import ReplicaStrategy, replicas_for
from tf_agents_lite.distributed.synchronous import SyncRunner
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.experiment import transfer
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.experiment.resources import has_large_network
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs import replay_files
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.training.runner import BaseRunner
from tf_agents_lite.training.signals import Signals


def build_runner(
    plan: Plan, encoder: Any, signals: Signals, checkpoint: Checkpoint | None = None
) -> BaseRunner:
    """`encoder` is the user's model or function, if one was passed from Python."""
    settings, env_def, origin = plan
    encoder = _own_encoder(settings.encoder, encoder)
    strategy: Strategy = SINGLE
    if cluster.current() or settings.num_devices > 1:
        strategy = replicas_for(settings.num_devices, settings.sync_timeout)
    has_images = convolves(env_def.spec, settings)
    is_batched = settings.env_backend == "graph" or settings.num_devices > 1
    device = device_for(settings.device, is_batched or has_large_network(settings, env_def))
    traits = (has_images, env_def.spec.has_many_agents)
    compute = strategy.compute(Compute.choose(device, settings.xla, settings.debug, *traits))
    with tf.device(compute.device), _refusing_if_too_large(compute.device):
        with strategy.scope():
            actor = transfer.actor_for(plan, encoder, checkpoint)
        if origin is not None and settings.init_from:  # an agent may copy them as it is built
            transfer.copy_layers(origin, settings, actor, actor.weights)
        with seeded(derive_seed(settings.seed, "agent")):
            learner = settings.make_learner(actor, strategy, env_def)
        if origin is not None and settings.init_from:
            transfer.carry_over(origin, settings, actor, learner.variables())
            learner.weights_loaded()
        if isinstance(strategy, ReplicaStrategy) and strategy.size > 1:
            return SyncRunner(learner, compute, strategy, signals)
        runner: BaseRunner = runtime.import_object(settings.runner_class)(learner, compute)
        return runner


def custom_objects(plan: Plan, encoder: Any, checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the user's Keras classes that a finished run's encoder is made of."""
    encoder = _own_encoder(plan.settings.encoder, encoder)
    return transfer.actor_for(plan, encoder, checkpoint).custom.objects


def _own_encoder(setting: str, given: Any) -> Any:
    if setting == "custom" and given is None:
        raise InputError("encoder=custom stands for a model passed from Python. Pass encoder=.")
    return runtime.import_object(setting) if ":" in setting else given


@contextlib.contextmanager
def _refusing_if_too_large(device: str) -> Iterator[None]:
    """The plan's estimate knows only the host's memory, and a GPU usually has less."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(
            f"The network and any replay do not fit the memory of {device}. Make them smaller, or "
            "use --device=cpu."
        ) from error


def resume_runner(runner: BaseRunner, folder: RunFolder, checkpoint: Checkpoint) -> None:
    if problem := runner.restore(checkpoint.arrays, checkpoint.header.updates):
        notice(f"The learner resumes exactly, but episodes restart: {problem}.")
    if runner.replay is None:
        return
    is_saved = checkpoint.header.replay is not None
    if not (
        is_saved and replay_files.load(folder.replay, runner.replay_rows, runner.replay.buffer)
    ):
        runner.forget_replay()
        cause = "is missing or damaged" if is_saved else "was not saved (--nosave_replay)"
        notice(f"This resume is inexact: the replay {cause}, so it warms up again.")
