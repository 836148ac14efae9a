"""What a finished run says about itself."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_agents_lite.experiment.describing import describe_network
from tf_agents_lite.experiment.planning import Plan

if TYPE_CHECKING:
    from tf_agents_lite.training.runner import BaseRunner


@dataclasses.dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A finished run. It can be passed wherever a run's folder is named.

    Attributes:
        directory: its folder.
        summary: what its `summary.json` holds.
    """

    directory: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.directory)


def run_facts(plan: Plan, runner: "BaseRunner", threads: int) -> dict[str, Any]:
    """Return the entries of summary.json that say what was trained, and how."""
    saved, compute = plan.saved_settings(), runner.compute
    names = ("algo", "env_backend", "preset", "seed", "network", "memory")
    return {
        "env_name": plan.env_def.name,
        **{name: saved[name] for name in names},
        "learning_signal": saved.get("learning_signal", "reward"),
        "description": describe_network(saved, plan.settings.head_spec, plan.env_def),
        "device": compute.device,
        "xla": compute.xla,
        "xla_around_convolutions": compute.fuses and runner.actor.convolves,
        "threads": threads,
        "num_workers": plan.settings.num_workers,
        "learners": plan.learners,
    }
