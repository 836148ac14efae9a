"""What a checkpoint records of how it was made, and what has changed since."""

import os
import platform
import sys
from importlib import metadata
from typing import Any

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.errors import notice
from tf_agents_lite.experiment import planning
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.runs.checkpoints import Checkpoint, Header

_PACKAGES = (
    "tf_agents_lite",
    "tensorflow",
    "keras",
    "tensorflow-probability",
    "gymnasium",
    "ale-py",
    "numpy",
)


def new_header(
    plan: planning.Plan, architecture: Architecture, checkpoint: Checkpoint | None
) -> Header:
    """Return what every checkpoint and saved policy of the run begins with."""
    earlier = checkpoint.header.earlier if checkpoint else ()
    if plan.origin is not None and architecture.previous is not None:
        frozen = plan.origin.header
        earlier = [*frozen.earlier, {k: getattr(frozen, k) for k in ("config", "wrappers", "step")}]
    config, wrappers = yaml_files.dump(plan.saved_settings()), plan.env_def.wrappers
    facts: dict[str, Any] = {"workers": plan.learners, "machine": machine(), "versions": versions()}
    return Header(
        config,
        architecture,
        wrappers,
        earlier=earlier,
        total_updates=plan.settings.total_updates,
        **facts,
    )


def mention_changes(checkpoint: Checkpoint, settings: BaseSettings) -> None:
    header = checkpoint.header
    if header.total_updates != settings.total_updates:
        verb = "extended" if settings.total_updates > header.total_updates else "cut"
        schedules = "the schedules are re-stretched over it"
        if settings.has_keras_schedule:
            schedules = "your learning rate's schedule goes on as it was written"
        notice(f"The budget is {verb} to {settings.max_timesteps:,} steps, and {schedules}.")
    before, now = {**header.machine, **header.versions}, machine() | versions()
    for name in ("threads", "xla", "device", "debug"):  # each may round sums another way
        before[name], now[name] = checkpoint.settings[name], getattr(settings, name)
    if changed := [f"{k} {before.get(k)} to {v}" for k, v in now.items() if before.get(k) != v]:
        notice(f"Changed since the checkpoint: {', '.join(changed)}. Results may differ slightly.")


def machine() -> dict[str, Any]:
    cores = {"cores": runtime.usable_cores(), "installed cores": os.cpu_count()}
    return {"system": platform.system(), "processor": platform.machine(), **cores}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        module = sys.modules.get(package.replace("-", "_"))
        found[package] = getattr(module, "__version__", None) or metadata.version(package)
    return found
