"""Decides whether a request starts a run, continues one, or finds it finished."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Given, fields_of
from tf_agents_lite.config.layers import DEFAULT, peek
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.config.trust import check_names_its_modules
from tf_agents_lite.envs.host.given import EnvSource
from tf_agents_lite.envs.registry import bare_id
from tf_agents_lite.errors import InputError, counted, notice
from tf_agents_lite.experiment import planning, resources
from tf_agents_lite.runs import migrations
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.spaces import spec_to_json
from tf_agents_lite.training.stopping import LIMITS, stop_reason

_ENV_SETTINGS = ("env_name", "env_kwargs", "max_episode_steps", "test_env", "test_env_kwargs")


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
    save_dir, resume = peek(given, "save_dir"), peek(given, "resume")
    if resume and save_dir is None:
        raise InputError("--resume needs --save_dir, the folder of the run to continue.")
    folder = None if save_dir is None else RunFolder(save_dir)
    if folder is not None:
        folder.check_can_train(resume)
    if folder is None or not folder.holds_run:
        return Opening(planning.make_plan(given, env), folder)

    lock.enter_context(folder.locked())
    checkpoint = folder.checkpoint_to_resume()
    given = continued(folder, checkpoint, given, env is not None)
    plan = planning.make_plan(given, env, checkpoint is not None)
    if summary := folder.summary():
        if _is_finished(summary, plan.settings, saved_settings(folder)):
            steps = f"after {summary['timesteps']:,} steps"
            notice(f"{folder.path} is finished, {steps}. A larger total budget would extend it.")
            resources.dismiss_cluster(plan.settings, plan.env_def)
            return Opening(plan, folder, is_locked=True, finished=Run(folder.path, summary))
        if checkpoint is None:
            raise InputError(f"{folder.path} has lost its checkpoints. Start a new run.")
    if checkpoint is not None:
        plan = fitted_plan(plan, checkpoint)
    return Opening(plan, folder, is_locked=True, checkpoint=checkpoint)


def saved_settings(folder: RunFolder) -> dict[str, Given]:
    entries = migrations.migrated_settings(yaml_files.read_settings(folder.config, is_saved=True))
    return {name: entry._replace(is_inherited=True) for name, entry in entries.items()}


def shown_env(folder: RunFolder, checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the environment's settings as config.yaml has them, since users can read that."""
    saved = migrations.as_trained(saved_settings(folder), _trained_settings(checkpoint))
    return {name: peek(saved, name) for name in _ENV_SETTINGS}


def _trained_settings(checkpoint: Checkpoint) -> dict[str, Given]:
    return {name: Given(value, is_inherited=True) for name, value in checkpoint.settings.items()}


def continued(
    folder: RunFolder, checkpoint: Checkpoint | None, given: Mapping[str, Given], has_factory: bool
) -> dict[str, Given]:
    """Return the run's own settings under the given ones, which may not change what it learns."""
    saved = trained = {
        k: v for k, v in saved_settings(folder).items() if k not in planning.NOT_SAVED
    }
    if checkpoint is not None:  # config.yaml may have been edited since
        trained = _trained_settings(checkpoint)
    asked = {k: v for k, v in given.items() if not _leaves_a_choice_made(k, given)}
    # What config.yaml leaves out of these is unset, and not taken unseen from the checkpoint.
    unset = {name: Given(None, f"{folder.config}: ", is_inherited=True) for name in _ENV_SETTINGS}
    sources = checkpoint.header.sources if checkpoint else {}
    own = trained | unset | saved
    merged = {k: v._replace(source=sources.get(k, DEFAULT)) for k, v in own.items()} | asked
    check_names_its_modules(merged, given)
    merged = migrations.as_trained(merged, trained)
    is_from_env = not find_algorithm(peek(merged, "algo")).is_offline
    if peek(trained, "env_name") is None and not has_factory and is_from_env:
        raise InputError("This run was given its environment from Python. Pass env= again.")
    algo = peek(merged, "algo")
    if algo != peek(trained, "algo"):
        raise _contradiction(folder, "algo", peek(trained, "algo"), merged["algo"], algo)
    before = planning.typed_values(algo, trained)
    fields = fields_of(find_algorithm(algo))
    for name, value in planning.typed_values(algo, merged).items():
        old = before.get(name, fields[name].default)
        is_fixed = fields[name].info.learning and not fields[name].info.movable
        if is_fixed and _comparable(name, value) != _comparable(name, old):
            raise _contradiction(folder, name, old, merged[name], value)
    return merged


def _is_finished(
    summary: Mapping[str, Any], settings: BaseSettings, before: Mapping[str, Given]
) -> bool:
    """Whether the run has ended, and `settings` ask for no more than those `before` did."""
    if all(vars(settings)[name] == peek(before, name) for name in LIMITS):
        return True
    figures = (summary[name] for name in ("timesteps", "episodes", "train_seconds", "mean_return"))
    return stop_reason(settings, *figures) is not None


def fitted_plan(plan: planning.Plan, checkpoint: Checkpoint) -> planning.Plan:
    """Return `plan` as it continues `checkpoint`, or refuse it."""
    env_def = migrations.env_as_trained(plan.env_def, checkpoint.spec, checkpoint.arrays)
    plan = plan._replace(env_def=env_def)
    plan.settings.check_resume(checkpoint.settings, checkpoint.arrays, plan.env_def)
    if spec_to_json(checkpoint.spec) != spec_to_json(plan.env_def.spec):
        raise InputError("The environment's spaces or time limit are not those of the saved run.")
    if (before := checkpoint.header.workers) != plan.learners:
        raise InputError(
            f"The run was trained by {counted(before, 'worker')}, and cannot go on with "
            f"{plan.learners}. Resume it as it was, or start from it with --init_from."
        )
    return plan


def _comparable(name: str, value: object) -> object:
    if name == "env_name" and value:
        return bare_id(str(value))
    return str(value).lower() if name == "preset" else value


def _leaves_a_choice_made(name: str, given: Mapping[str, Given]) -> bool:
    """Whether this is an "auto" for something that the run chose for good as it began."""
    field = fields_of(NetworkSettings).get(name) or fields_of(BaseSettings).get(name)
    return bool(field and field.info.learning and field.is_left_open(field.parse(given[name])))


def _contradiction(
    folder: RunFolder, name: str, old: object, source: Given, new: object
) -> InputError:
    return InputError(
        f"{source.where}{name} is {old!r} in {folder.path}, and cannot become {new!r} on "
        "resuming. Leave it as it was, or start a new run."
    )
