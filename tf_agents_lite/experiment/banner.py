"""What the user is told as a run begins."""

from collections.abc import Mapping

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import counted, notice, say
from tf_agents_lite.experiment import headers
from tf_agents_lite.experiment.describing import describe_network
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.networks.reading import describe_reading
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder


def announce(
    plan: Plan, folder: RunFolder, checkpoint: Checkpoint | None, shaped: Mapping[str, str]
) -> None:
    """`shaped` names the leaves that the user's encoder takes in their own shapes."""
    settings, env_def, _ = plan
    rollout = settings.rollout_size
    source = "sequence" if settings.is_offline else "environment"
    if not settings.quiet:
        say(f"{settings.algo} on {env_def.name} ({settings.env_backend}), preset {settings.preset}")
        say(f"Reads: {describe_reading(env_def.spec, settings, shaped)}")
        say(f"Network: {describe_network(plan.saved_settings(), settings.head_spec, env_def)}")
        sizes = counted(rollout // settings.num_steps, source), counted(settings.num_steps, "step")
        budget = f"{counted(settings.total_updates, 'update')} of {' x '.join(sizes)}"
        is_shared = settings.support.asynchronous and plan.learners > 1
        by_whom = f", each by one of {plan.learners} workers" if is_shared else ""
        say(f"Budget: {budget}, seed {settings.seed}{by_whom}")
        resumed = f", resumed at step {checkpoint.header.step:,}" if checkpoint else ""
        say(f"Run: {folder.path}{resumed}")
    if checkpoint is not None:
        headers.mention_changes(checkpoint, settings)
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
    trial = settings.episodes_per_trial
    if trial > settings.num_steps:
        notice(
            f"num_steps={settings.num_steps} is shorter than a trial of {trial} episodes, so "
            "gradients cannot reach back across one. Raise it to a trial's steps."
        )
