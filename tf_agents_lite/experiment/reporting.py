"""What a run says of itself: in its banner, its checkpoints, its summary and its evaluations."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING, Any

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import counted, notice, say
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.networks.architecture import SKILL, ActorCritic, Architecture, OneHot, QValues
from tf_agents_lite.networks.reading import describe_reading
from tf_agents_lite.runs.checkpoints import Checkpoint, Header
from tf_agents_lite.runs.folder import RunFolder

if TYPE_CHECKING:
    from tf_agents_lite.backend.compute import Compute
    from tf_agents_lite.training.base_runner import BaseRunner

_PACKAGES = (
    "tf_agents_lite",
    "tensorflow",
    "keras",
    "tensorflow-probability",
    "gymnasium",
    "ale-py",
    "numpy",
)


def announce(
    plan: Plan, folder: RunFolder, checkpoint: Checkpoint | None, runner: BaseRunner
) -> None:
    """Show the banner, and any notes on the settings and the environment."""
    settings, env_def, actor = plan.settings, plan.env_def, runner.actor
    rollout = settings.rollout_size
    source = "sequence" if settings.is_offline else "environment"
    if not settings.quiet:
        backend = f" ({settings.env_backend})" if env_def.can_be_made else ""
        say(f"{settings.algo} on {env_def.name}{backend}, preset {settings.preset}")
        for line in settings.describe_task(env_def):
            say(line)
        shaped = actor.networks[0].preprocessor.readings
        say(f"Reads: {describe_reading(env_def.spec, actor.settings, shaped)}")
        say(f"Network: {_describe_network(vars(settings), actor.architecture, env_def)}")
        sizes = counted(rollout // settings.num_steps, source), counted(settings.num_steps, "step")
        budget = f"{counted(settings.total_updates, 'update')} of {' x '.join(sizes)}"
        is_shared = settings.support.asynchronous and plan.learners > 1
        by_whom = f", each by one of {plan.learners} workers" if is_shared else ""
        say(f"Budget: {budget}, seed {settings.seed}{by_whom}")
        resumed = f", resumed at step {checkpoint.header.step:,}" if checkpoint else ""
        say(f"Run: {folder.path}{resumed}")
    if checkpoint is not None:
        _mention_changes(checkpoint, settings, runner.compute)
    if settings.max_timesteps < rollout:
        notice(f"max_timesteps is below one rollout, so the run takes {rollout:,} steps.")
    for text in settings.startup_notices(env_def):
        notice(text)
    _mention_env(settings, env_def)


def _mention_env(settings: BaseSettings, env_def: EnvDefinition) -> None:
    for text in env_def.cautions:
        notice(text)
    for part in env_def.spec.observation.unsupported:
        notice(f"{part} cannot be encoded, and is left out.")
    for name, value in env_def.kwargs.items():
        if yaml_files.unquoted(value) != value:
            notice(
                f"env_kwargs: {name} is passed as text, {value!r}. For numbers, drop the quotes."
            )
    trial = settings.network_settings.episodes_per_trial
    if trial > settings.num_steps:
        notice(
            f"num_steps={settings.num_steps} is shorter than a trial of {trial} episodes, so "
            "gradients cannot reach back across one. Raise it to a trial's steps."
        )


def new_header(plan: Plan, runner: BaseRunner, checkpoint: Checkpoint | None) -> Header:
    """Return what every checkpoint and saved policy of the run begins with."""
    architecture = runner.actor.architecture
    earlier = checkpoint.header.earlier if checkpoint else ()
    if plan.origin is not None and architecture.previous is not None:
        frozen = plan.origin.header
        earlier = [*frozen.earlier, {k: getattr(frozen, k) for k in ("config", "wrappers", "step")}]
    config, wrappers = yaml_files.dump(plan.saved_settings()), plan.env_def.wrappers
    return Header(
        config,
        architecture,
        wrappers,
        earlier=earlier,
        sources=plan.sources,
        total_updates=plan.settings.total_updates,
        workers=plan.learners,
        machine=_machine(runner.compute),
        versions=_versions(),
    )


def _mention_changes(checkpoint: Checkpoint, settings: BaseSettings, compute: Compute) -> None:
    header = checkpoint.header
    if header.total_updates != settings.total_updates:
        verb = "extended" if settings.total_updates > header.total_updates else "cut"
        schedules = "the schedules are re-stretched over it"
        if settings.has_keras_schedule:
            schedules = "your learning rate's schedule goes on as it was written"
        notice(f"The budget is {verb} to {settings.max_timesteps:,} steps, and {schedules}.")
    before, now = {**header.machine, **header.versions}, _machine(compute) | _versions()
    for name in ("threads", "xla", "device", "debug"):  # each may round sums another way
        before[name], now[name] = checkpoint.settings[name], vars(settings)[name]
    if changed := [f"{k} {before.get(k)} to {v}" for k, v in now.items() if before.get(k) != v]:
        notice(f"Changed since the checkpoint: {', '.join(changed)}. Results may differ slightly.")


def _machine(compute: Compute) -> dict[str, object]:
    cores = {"cores": runtime.usable_cores(), "installed cores": os.cpu_count()}
    kind = {"system": platform.system(), "processor": platform.machine()}
    return kind | cores | {"convolutions": "bfloat16" if compute.bfloat16 else "float32"}


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        module = sys.modules.get(package.replace("-", "_"))
        found[package] = getattr(module, "__version__", None) or metadata.version(package)
    return found


def run_facts(plan: Plan, runner: BaseRunner, threads: int) -> dict[str, Any]:
    """Return the entries of summary.json that say what was trained, and how."""
    saved, compute = plan.saved_settings(), runner.compute
    network = runner.actor.settings
    return {
        "env_name": plan.env_def.name,
        **{name: saved[name] for name in ("algo", "env_backend", "preset", "seed")},
        "network": network.network,
        "memory": network.memory,
        "learning_signal": saved.get("learning_signal", "reward"),
        "description": _describe_network(saved, runner.actor.architecture, plan.env_def),
        "device": compute.device,
        "xla": compute.xla,
        "xla_around_convolutions": compute.fuses and runner.actor.convolves,
        "bfloat16": compute.bfloat16,
        "threads": threads,
        "num_workers": plan.settings.num_workers,
        "learners": plan.learners,
    }


def facts_of(
    saved: Checkpoint, folder: RunFolder, wanted: PlaySettings, env_def: EnvDefinition
) -> dict[str, Any]:
    """Which policy played, and where."""
    is_best = saved.path.name == "best.npz"
    return {
        "run": str(folder.path),
        "checkpoint": "best" if is_best else wanted.checkpoint.lower().replace("best", "final"),
        "step": saved.header.step,
        "env_name": env_def.name,
        "env_kwargs": dict(env_def.kwargs),
        "seed": wanted.seed,
        "column": len(saved.header.earlier),
        "columns": len(saved.header.earlier) + 1 + saved.later_columns,
        "skill": saved.architecture.conditioning.get(SKILL, OneHot(0)).fixed,
        "network": saved.network.network,
        "learning_signal": saved.settings.get("learning_signal", "reward"),
        "description": _describe_network(saved.settings, saved.architecture, env_def),
    }


def _describe_network(
    settings: Mapping[str, Any], architecture: Architecture, env_def: EnvDefinition
) -> str:
    """Sum up a run's network in a line. `settings` are the run's, whichever algorithm's it is."""
    network, outputs = architecture.settings, architecture.outputs
    sizes, kind = "-".join(map(str, network.hidden_sizes)), network.network
    shared = "" if kind == "plain" else " shared by all arms"
    memory = network.memory if network.memory == "transformer" else network.memory.upper()
    intrinsic = settings.get("intrinsic", "none")
    features = {
        f"{network.encoder} encoder": network.encoder != "auto",
        f"dense {sizes}{shared}": sizes and kind != "armwise",
        f"{memory} {network.memory_size}{shared}": network.memory != "none",
        f"window of {network.memory_window} steps": network.memory_window,
        "meta inputs": network.meta and kind != "posterior",
        "dueling Q-values"
        if outputs == QValues(dueling=True)
        else "Q-values": outputs.has_q_values,
        "message passing": architecture.spec.graph_size,
        "shared by the agents": network.share_parameters,
        "central critic": isinstance(outputs, ActorCritic) and outputs.state_size,
        "on frozen columns": architecture.previous,
        f"{intrinsic} reward": intrinsic != "none",
    }
    parts = ", ".join(name for name, is_present in features.items() if is_present)
    text = f"{kind} ({parts})" if parts else kind
    if settings.get("learning_signal") == "regret":
        return f"{text}; the simulator's arm means shaped learning (expected regret)"
    has_arms = env_def.family.has_arms
    return f"{text}; learning used sampled rewards alone" if has_arms else text
