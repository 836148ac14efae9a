"""Assembles the parts that a plan names, and runs the loop in a run's folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite import runtime, transfer
from tf_agents_lite.agents.choice import method_for
from tf_agents_lite.agents.method import Method, NetworkMethod
from tf_agents_lite.config import cluster
from tf_agents_lite.config.algorithms import A3CSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.envs.task import Task
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.ops.team import ALONE, Team
from tf_agents_lite.runs import replay_files
from tf_agents_lite.runs.archive import Archive
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logbook import Logbook
from tf_agents_lite.scaling.asynchronous import Server
from tf_agents_lite.scaling.replicas import Replicas, replicas_for
from tf_agents_lite.scaling.synchronous import Member
from tf_agents_lite.training.learner import BaseLearner, Learner
from tf_agents_lite.training.loop import Callback, Loop
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.validation import Validation


class Session:
    """Building and starting one touch no file, so what it refuses leaves nothing behind."""

    def __init__(
        self,
        settings: BaseSettings,
        task: Task,
        origin: Archive | None,
        encoder: Any,
        signals: Signals,
        checkpoint: Archive | None = None,
    ) -> None:
        self._earlier = transfer.earlier_tasks(settings, origin, checkpoint)
        self._settings = settings
        self._task = task
        if ":" in settings.encoder:
            encoder = runtime.import_object(settings.encoder)
        elif settings.encoder == "custom" and encoder is None:
            raise InputError("encoder=custom stands for a model passed from Python. Pass encoder=.")
        has_images = convolves(task.interface, settings.encoder)
        team = team_for(settings)
        self.compute = team.compute(
            Compute.choose(settings.device, settings.xla, settings.debug, has_images)
        )
        with tf.device(self.compute.device):
            with team.scope():
                self.actor = transfer.actor_for(settings, task, encoder, origin, checkpoint)
            method = method_for(self.actor, settings, team, task)
            if origin is not None and settings.init_from:
                transfer.carry_over(origin, settings, self.actor, method.variables())
                method.take_up_weights()
            self.learner = self._learner_for(method, team, signals)

    def _learner_for(self, method: Method, team: Team, signals: Signals) -> BaseLearner:
        if isinstance(self._settings, A3CSettings) and isinstance(method, NetworkMethod):
            return Server(self._task, method, self.compute)
        env = training_env(self._task, self._settings, team.share)
        parts = (env, method, self.compute, self._task.episode_sums)
        try:
            return (
                Member(team, signals, *parts)
                if isinstance(team, Replicas) and team.size > 1
                else Learner(*parts)
            )
        except BaseException:
            env.close()
            raise

    def start(self, folder: RunFolder | None, checkpoint: Archive | None) -> None:
        learner = self.learner
        if folder is None or checkpoint is None:
            return learner.start()
        if problem := learner.restore(checkpoint.arrays, checkpoint.header["updates"]):
            notice(f"The learner resumes exactly, but episodes restart: {problem}.")
        if learner.replay is None:
            return
        is_saved = "replay" in checkpoint.header
        if not (
            is_saved and replay_files.load(folder.replay, learner.replay_rows, learner.replay.ring)
        ):
            learner.forget_replay()
            cause = "is missing or damaged" if is_saved else "was not saved (--nosave_replay)"
            notice(f"This resume is inexact: the replay {cause}, so it warms up again.")

    def run(
        self,
        folder: RunFolder,
        checkpoint: Archive | None,
        header: dict[str, Any],
        callbacks: Sequence[Callback],
        signals: Signals,
    ) -> dict[str, Any]:
        settings, task = self._settings, self._task
        state = checkpoint.header["logbook"] if checkpoint else None
        with (
            contextlib.closing(Logbook(folder, task.episode_sums, state)) as logbook,
            contextlib.closing(
                Validation(task, settings, self.actor, self.compute, folder)
            ) as check,
            self._replay_writer(folder) as replay,
        ):
            if checkpoint is None:
                logbook.board.text("settings", folder.config.read_text(encoding="utf-8"), 0)
            header = {**header, "actor": self.actor.describe(), "earlier": self._earlier}
            loop = Loop(settings, self.learner, check, folder, logbook, header, callbacks, replay)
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
        return contextlib.closing(replay_files.ReplayWriter(folder.replay, replay.ring, rows, keep))


def team_for(settings: BaseSettings) -> Team:
    is_shared = cluster.current() or settings.num_devices > 1
    return replicas_for(settings.num_devices, settings.sync_timeout) if is_shared else ALONE
