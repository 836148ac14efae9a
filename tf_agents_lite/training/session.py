"""Assembles the parts that a plan names, and runs the loop in a run's folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_agents_lite import runtime
from tf_agents_lite.agents.a2c import A2C
from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.ppo import PPO
from tf_agents_lite.agents.reinforce import Reinforce
from tf_agents_lite.config.settings import Settings
from tf_agents_lite.envs.factory import make_batch
from tf_agents_lite.envs.task import Task
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.runs.archive import Archive
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.logbook import Logbook
from tf_agents_lite.seeds import derive_seed
from tf_agents_lite.training.learner import Learner
from tf_agents_lite.training.loop import Callback, Loop
from tf_agents_lite.training.signals import Signals
from tf_agents_lite.training.validation import Validation

AGENTS: dict[str, type[Agent]] = {"a2c": A2C, "ppo": PPO, "reinforce": Reinforce}


class Session:
    """Building and starting one touch no file, so what it refuses leaves nothing behind."""

    def __init__(self, settings: Settings, task: Task, encoder: Any) -> None:
        self._settings = settings
        self._task = task
        if ":" in settings.encoder:
            encoder = runtime.import_object(settings.encoder)
        elif settings.encoder == "custom" and encoder is None:
            raise InputError("encoder=custom stands for a model passed from Python. Pass encoder=.")
        has_images = convolves(task.interface, settings.encoder)
        self.compute = Compute.choose(settings.device, settings.xla, settings.debug, has_images)
        agent_class = AGENTS.get(settings.algo) or runtime.import_object(settings.algo)
        with tf.device(self.compute.device):
            seed = derive_seed(settings.seed, "weights")
            self.actor = Actor(
                task.interface, settings, settings.has_critic, seed, CustomEncoders(encoder)
            )
            seed = derive_seed(settings.seed, "training")
            self._env = make_batch(
                task, settings, seed, settings.log_info, settings.episodes_per_trial
            )
            try:
                self._learner = Learner(
                    self._env, self.actor, agent_class, settings, self.compute, task.episode_sums
                )
            except BaseException:
                self.close()
                raise

    def start(self, checkpoint: Archive | None) -> None:
        if checkpoint is None:
            self._learner.start()
        elif problem := self._learner.restore(checkpoint.arrays, checkpoint.header["updates"]):
            notice(f"The learner resumes exactly, but episodes restart: {problem}.")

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
        ):
            if checkpoint is None:
                logbook.board.text("settings", folder.config.read_text(encoding="utf-8"), 0)
            header = {**header, "actor": self.actor.describe()}
            loop = Loop(settings, self._learner, check, folder, logbook, header, callbacks)
            return loop.run(checkpoint, signals)

    def close(self) -> None:
        self._env.close()
