"""Decides whether a request starts a run, continues one, or finds it finished."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from tf_agents_lite.config.fields import Given
from tf_agents_lite.envs.host.given import EnvSource
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.experiment import planning, resources, resuming
from tf_agents_lite.experiment.results import Run
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder


class Opening(NamedTuple):
    plan: planning.Plan
    folder: RunFolder | None  # None if no save_dir was given
    is_locked: bool = False  # only a folder that already holds a run is
    checkpoint: Checkpoint | None = None  # to resume from
    finished: Run | None = None  # if nothing is left to train


def open_run(
    given: Mapping[str, Given], env: EnvSource | None, lock: contextlib.ExitStack
) -> Opening:
    """Plan the run, or refuse it. Nothing is written. The lock of an existing run joins `lock`."""
    save_dir, resume = planning.peek(given, "save_dir"), planning.peek(given, "resume")
    if resume and save_dir is None:
        raise InputError("--resume needs --save_dir, the folder of the run to continue.")
    folder = None if save_dir is None else RunFolder(save_dir)
    if folder is not None:
        folder.check_can_train(resume)
    if folder is None or not folder.holds_run:
        return Opening(planning.make_plan(given, env), folder)

    lock.enter_context(folder.locked())
    checkpoint = folder.checkpoint_to_resume()
    given = resuming.continued(folder, checkpoint, given, env is not None)
    plan = planning.make_plan(given, env, checkpoint is not None)
    if summary := folder.summary():
        if resuming.is_finished(summary, plan.settings, resuming.saved_settings(folder)):
            notice(f"{folder.path} is finished. A larger budget would extend it.")
            resources.dismiss_cluster(plan.settings, plan.env_def)
            return Opening(plan, folder, is_locked=True, finished=Run(folder.path, summary))
        if checkpoint is None:
            raise InputError(f"{folder.path} has lost its checkpoints. Start a new run.")
    if checkpoint is not None:
        plan = resuming.fitted_plan(plan, checkpoint)
    return Opening(plan, folder, is_locked=True, checkpoint=checkpoint)
