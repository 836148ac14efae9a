"""Assembles the parts that a plan names, and runs the loop in a run's folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite import runtime
from tf_agents_lite.agents.choice import method_for
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.factory import make_batch
from tf_agents_lite.envs.task import Task
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.ops.team import ALONE
from tf_agents_lite.runs import replay_files
from tf_agents_lite.runs.archive import Archive
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logbook import Logbook
from tf_agents_lite.seeds import derive_seed
from tf_agents_lite.training.learner import Learner
from tf_agents_lite.training.loop import Callback, Loop
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.validation import Validation


class Session:
    """Building and starting one touch no file, so what it refuses leaves nothing behind."""

    def __init__(self, settings: BaseSettings, task: Task, encoder: Any) -> None:
        self._settings = settings
        self._task = task
        if ":" in settings.encoder:
            encoder = runtime.import_object(settings.encoder)
        elif settings.encoder == "custom" and encoder is None:
            raise InputError("encoder=custom stands for a model passed from Python. Pass encoder=.")
        has_images = convolves(task.interface, settings.encoder)
        self.compute = Compute.choose(settings.device, settings.xla, settings.debug, has_images)
        with tf.device(self.compute.device):
            seed = derive_seed(settings.seed, "weights")
            self.actor = Actor(
                task.interface, settings, settings.readout, seed, CustomEncoders(encoder)
            )
            seed = derive_seed(settings.seed, "training")
            self._env = make_batch(
                task, settings, seed, settings.log_info, settings.episodes_per_trial
            )
            try:
                method = method_for(self.actor, settings, ALONE, task)
                self._learner = Learner(self._env, method, self.compute, task.episode_sums)
            except BaseException:
                self.close()
                raise

    def start(self, folder: RunFolder | None, checkpoint: Archive | None) -> None:
        learner = self._learner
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
            header = {**header, "actor": self.actor.describe()}
            loop = Loop(settings, self._learner, check, folder, logbook, header, callbacks, replay)
            return loop.run(checkpoint, signals)

    def close(self) -> None:
        self._env.close()

    def _replay_writer(self, folder: RunFolder) -> Any:
        replay, settings = self._learner.replay, self._settings
        if replay is None or not getattr(settings, "save_replay", False):
            return contextlib.nullcontext()
        rows, keep = self._learner.replay_rows, settings.keep_checkpoints
        return contextlib.closing(replay_files.ReplayWriter(folder.replay, replay.ring, rows, keep))
