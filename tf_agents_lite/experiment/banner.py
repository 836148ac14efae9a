"""What the user is told as a run begins."""

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import counted, notice, say
from tf_agents_lite.experiment import resuming
from tf_agents_lite.experiment.describing import describe_network
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.training.stopping import total_updates


def announce(plan: Plan, folder: RunFolder, checkpoint: Checkpoint | None) -> None:
    settings, env_def, _ = plan
    rollout = settings.rollout_size
    source = "sequence" if settings.is_offline else "environment"
    learners = settings.num_steps * settings.num_processes // rollout
    if not settings.quiet:
        say(f"{settings.algo} on {env_def.name} ({settings.env_backend}), preset {settings.preset}")
        has_arms = "arms" in env_def.family.conditions
        say(f"Network: {describe_network(plan.saved_settings(), has_arms)}")
        say(
            f"Budget: {counted(total_updates(settings), 'update')} of "
            f"{counted(rollout // settings.num_steps, source)} x "
            f"{counted(settings.num_steps, 'step')}, seed {settings.seed}"
            + f", each by one of {learners} workers"
            * (learners > 1)
        )
        resumed = f", resumed at step {checkpoint.header['step']:,}" if checkpoint else ""
        say(f"Run: {folder.path}{resumed}")
    if checkpoint is not None:
        resuming.mention_changes(checkpoint, settings)
    if settings.max_timesteps < rollout:
        notice(f"max_timesteps is below one rollout, so the run takes {rollout:,} steps.")
    if total_updates(settings) * rollout < getattr(settings, "warmup_steps", 0):
        notice("The budget ends within warmup_steps, so nothing will be learned.")
    _mention_env(settings, env_def)


def _mention_env(settings: BaseSettings, env_def: EnvDefinition) -> None:
    for part in env_def.spec.observation.unsupported:
        notice(f"{part} cannot be encoded, and is left out.")
    for name, value in env_def.kwargs.items():
        if yaml_files.unquoted(value) != value:
            notice(
                f"env_kwargs: {name} is passed as text, {value!r}. For numbers, drop the quotes."
            )
    limit = env_def.spec.time_limit
    trial = settings.episodes_per_trial
    if trial > settings.num_steps:
        notice(
            f"num_steps={settings.num_steps} is shorter than a trial of {trial} episodes, so "
            "gradients cannot reach back across one. Raise it to a trial's steps."
        )
    if settings.whole_episodes and (limit is None or limit > settings.num_steps):
        notice(
            f"Only episodes that end within num_steps={settings.num_steps} are learned from. "
            "If they can be longer, raise it or set --max_episode_steps."
        )
