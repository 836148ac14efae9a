"""Assembles the parts that a plan names, and runs the loop in a run's folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.choice import method_for
from tf_agents_lite.algorithms.method import Method, NetworkMethod
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config import cluster
from tf_agents_lite.config.algorithms import A3CSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.distributed.asynchronous import ParameterServer
from tf_agents_lite.distributed.replicas import ReplicaStrategy, replicas_for
from tf_agents_lite.distributed.synchronous import SyncRunner
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.experiment import transfer
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.runs import replay_files
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logger import Logger
from tf_agents_lite.training.loop import Callback, TrainingLoop
from tf_agents_lite.training.periodic_evaluation import PeriodicEvaluator
from tf_agents_lite.training.runner import BaseRunner, Runner
from tf_agents_lite.training.signals import Signals


class Session:
    """Building and starting one touch no file, so what it refuses leaves nothing behind."""

    def __init__(
        self,
        settings: BaseSettings,
        env_def: EnvDefinition,
        origin: Checkpoint | None,
        encoder: Any,
        signals: Signals,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._earlier = transfer.earlier_tasks(settings, origin, checkpoint)
        self._settings = settings
        self._env_def = env_def
        if ":" in settings.encoder:
            encoder = runtime.import_object(settings.encoder)
        elif settings.encoder == "custom" and encoder is None:
            raise InputError("encoder=custom stands for a model passed from Python. Pass encoder=.")
        has_images = convolves(env_def.spec, settings.encoder)
        strategy = strategy_for(settings)
        self.compute = strategy.compute(
            Compute.choose(settings.device, settings.xla, settings.debug, has_images)
        )
        with tf.device(self.compute.device):
            with strategy.scope():
                self.actor = transfer.actor_for(settings, env_def, encoder, origin, checkpoint)
            method = method_for(self.actor, settings, strategy, env_def)
            if origin is not None and settings.init_from:
                transfer.carry_over(origin, settings, self.actor, method.variables())
                method.take_up_weights()
            self.learner = self._learner_for(method, strategy, signals)

    def _learner_for(self, method: Method, strategy: Strategy, signals: Signals) -> BaseRunner:
        if isinstance(self._settings, A3CSettings) and isinstance(method, NetworkMethod):
            return ParameterServer(self._env_def, method, self.compute)
        env = training_env(self._env_def, self._settings, strategy.shard)
        parts = (env, method, self.compute, self._env_def.episode_sums)
        try:
            return (
                SyncRunner(strategy, signals, *parts)
                if isinstance(strategy, ReplicaStrategy) and strategy.size > 1
                else Runner(*parts)
            )
        except BaseException:
            env.close()
            raise

    def start(self, folder: RunFolder | None, checkpoint: Checkpoint | None) -> None:
        learner = self.learner
        if folder is None or checkpoint is None:
            return learner.start()
        if problem := learner.restore(checkpoint.arrays, checkpoint.header["updates"]):
            notice(f"The learner resumes exactly, but episodes restart: {problem}.")
        if learner.replay is None:
            return
        is_saved = "replay" in checkpoint.header
        if not (
            is_saved
            and replay_files.load(folder.replay, learner.replay_rows, learner.replay.buffer)
        ):
            learner.forget_replay()
            cause = "is missing or damaged" if is_saved else "was not saved (--nosave_replay)"
            notice(f"This resume is inexact: the replay {cause}, so it warms up again.")

    def run(
        self,
        folder: RunFolder,
        checkpoint: Checkpoint | None,
        header: dict[str, Any],
        callbacks: Sequence[Callback],
        signals: Signals,
    ) -> dict[str, Any]:
        settings, env_def = self._settings, self._env_def
        state = checkpoint.header["logbook"] if checkpoint else None
        with (
            contextlib.closing(Logger(folder, env_def.episode_sums, state)) as logger,
            contextlib.closing(
                PeriodicEvaluator(env_def, settings, self.actor, self.compute, folder)
            ) as check,
            self._replay_writer(folder) as replay,
        ):
            if checkpoint is None:
                logger.board.text("settings", folder.config.read_text(encoding="utf-8"), 0)
            header = {**header, "actor": self.actor.describe(), "earlier": self._earlier}
            loop = TrainingLoop(
                settings, self.learner, check, folder, logger, header, callbacks, replay
            )
            return loop.run(checkpoint, signals)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.learner.close(error)

    def _replay_writer(self, folder: RunFolder) -> Any:
        replay, settings = self.learner.replay, self._settings
        if replay is None or not getattr(settings, "save_replay", False):
            return contextlib.nullcontext()
        rows, keep = self.learner.replay_rows, settings.keep_checkpoints
        return contextlib.closing(
            replay_files.ReplayWriter(folder.replay, replay.buffer, rows, keep)
        )


def strategy_for(settings: BaseSettings) -> Strategy:
    is_shared = cluster.current() or settings.num_devices > 1
    return replicas_for(settings.num_devices, settings.sync_timeout) if is_shared else SINGLE
