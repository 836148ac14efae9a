"""Assembles the runner that a plan describes. Nothing here writes a file."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.factory import make_learner
from tf_agents_lite.algorithms.registry import ALGORITHMS, entry_of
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
from tf_agents_lite.experiment.skills import inherited_skill
from tf_agents_lite.experiment.trace_keys import trace_key
from tf_agents_lite.networks.architecture import ActorCritic, Architecture
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.factory import make_actor
from tf_agents_lite.runs import replay_files
from tf_agents_lite.runs.checkpoints import Checkpoint, assign
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import under
from tf_agents_lite.training.base_runner import BaseRunner
from tf_agents_lite.training.hyperparameters import Hyperparameters
from tf_agents_lite.training.learner import Learner
from tf_agents_lite.training.signals import Signals


def build_runner(
    plan: Plan, encoder: object, signals: Signals, checkpoint: Checkpoint | None = None
) -> BaseRunner:
    """`encoder` is the user's model or function, if one was passed from Python."""
    settings, env_def = plan.settings, plan.env_def
    strategy: Strategy = SINGLE
    if cluster.current() or settings.num_devices > 1:
        strategy = replicas_for(settings.num_devices, settings.sync_timeout)
    has_images = convolves(env_def.spec, settings.network_settings)
    is_batched = settings.env_backend == "graph" or settings.num_devices > 1
    device = device_for(settings.device, is_batched or has_large_network(settings, env_def))
    bfloat16 = settings.bfloat16 and not settings.network_settings.has_own_encoder
    traits = (has_images, env_def.spec.has_many_agents, bfloat16)
    compute = strategy.compute(Compute.choose(device, settings.xla, settings.debug, *traits))
    is_alone = strategy is SINGLE and not settings.support.asynchronous
    as_variables = is_alone and settings.algo in ALGORITHMS and not compute.eager
    if as_variables:
        compute = dataclasses.replace(compute, key=trace_key(plan, compute, checkpoint))
    with compute.building(compute.key), _refusing_if_too_large(compute.device):
        numbers = Hyperparameters(settings, as_variables) if is_alone else None
        learner = _learner_for(
            plan._replace(settings=numbers.for_learner if numbers else settings),
            encoder,
            checkpoint,
            strategy,
        )
        if isinstance(strategy, ReplicaStrategy) and strategy.size > 1:
            return SyncRunner(learner, compute, strategy, signals)
        runner: BaseRunner = runtime.import_object(entry_of(settings.algo).runner)(learner, compute)
    runner.settings, runner.hyperparameters = settings, numbers
    return runner


def custom_objects(plan: Plan, encoder: object, checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the user's Keras classes that a finished run's encoder is made of."""
    return _actor_for(plan, encoder, checkpoint).custom.objects


def _learner_for(
    plan: Plan, encoder: object, checkpoint: Checkpoint | None, strategy: Strategy
) -> Learner:
    settings, origin = plan.settings, plan.origin
    with strategy.scope():
        actor = _actor_for(plan, encoder, checkpoint)
    wanted = settings.origin
    warm_start = (
        (origin, wanted, actor) if origin and wanted and not wanted.is_progressive else None
    )
    if warm_start:  # an agent may copy the weights as it is built
        transfer.copy_layers(*warm_start, actor.weights)
    with seeded(derive_seed(settings.seed, "agent")):
        learner = make_learner(actor, settings, strategy, plan.env_def)
    if warm_start:
        transfer.carry_over(*warm_start, learner.variables())
        learner.weights_loaded()
    return learner


def _actor_for(plan: Plan, encoder: object, checkpoint: Checkpoint | None) -> Actor:
    """Return a new actor, with the frozen columns of a `progressive_from` in place."""
    origin, encoder = plan.origin, _own_encoder(plan.settings.network_settings.encoder, encoder)
    # A resumed run has its own, since its origin may be gone.
    architecture = checkpoint.architecture if checkpoint else _new_architecture(plan, bool(encoder))
    spec = dataclasses.replace(plan.env_def.spec, state_size=0)  # acting needs none
    architecture = dataclasses.replace(architecture, spec=spec, encoders={})
    resumed, taken = (x.architecture.encoders if x else None for x in (checkpoint, origin))
    custom = CustomEncoders(encoder, architecture.encoders, resumed=resumed, origin=taken)
    actor = make_actor(architecture, custom, derive_seed(plan.settings.seed, "weights"))
    if origin is not None and architecture.previous is not None:
        assign(under("previous", actor.weights), origin.arrays)
    return actor


def _new_architecture(plan: Plan, has_encoder: bool) -> Architecture:
    settings, env_def, origin = plan.settings, plan.env_def, plan.origin
    network, outputs, conditioning = (
        settings.network_settings,
        settings.outputs,
        settings.conditioning,
    )
    if isinstance(outputs, ActorCritic):
        outputs = dataclasses.replace(outputs, state_size=env_def.spec.state_size)
    previous = None
    if origin and (wanted := settings.origin):
        if transfer.is_frozen(origin, settings, env_def.spec):
            previous = origin.architecture
        elif not conditioning and network.network == "plain":
            conditioning = inherited_skill(
                origin, wanted.skill, settings.seed, env_def, has_encoder
            )
    return Architecture(
        env_def.spec, network, outputs, conditioning, previous=previous, problem=env_def.problem
    )


def _own_encoder(setting: str, given: object) -> object:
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
