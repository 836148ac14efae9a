"""Refuses an environment, or a way of sharing the work, that an algorithm cannot take."""

from pathlib import Path

from gymnasium import spaces

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.algorithms.registry import supporting
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.recording import check_can_show
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.experiment import resources


def check(settings: Algorithm, env_def: EnvDefinition) -> None:
    """Refuse settings that cannot work."""
    _check_support(settings, env_def)
    _check_given_copies(settings, env_def)
    _check_sharing(settings)
    settings.check_settings(env_def)
    is_split = env_def.decisions and settings.network_settings.network == "posterior"
    if env_def.problem and not env_def.problem.has_prior and not is_split:
        raise InputError(
            f"{env_def.name} needs network=posterior and the graph backend, which can split its "
            "batches. Start from --config=configs/bandit.yaml."
        )
    resources.check_memory(settings, env_def)
    if settings.env_workers > 1 or settings.support.asynchronous:
        pickled(env_def.make)
    if settings.eval_clips != "none":
        check_can_show(env_def, Path(f"clip.{settings.eval_clips}"), None, window=False)


def _check_support(settings: Algorithm, env_def: EnvDefinition) -> None:
    algo, support, spec = settings.algo, settings.support, env_def.spec
    if support.agents == "several" and not spec.has_homogeneous_agents:
        raise InputError(
            f"{algo} needs several agents with the same spaces, which {env_def.name} does not "
            f"have. Use {supporting(lambda x: x.agents == 'any')}."
        )
    if spec.agents and support.agents == "one":
        raise InputError(
            f"{env_def.name} has several agents, which {algo} cannot train. "
            f"Use {supporting(lambda x: x.agents != 'one')}."
        )
    if spec.takes_turns:
        least = 4 * len(spec.agents)  # an agent's last move in each rollout is not learned from
        obstacles = {
            "an algorithm other than reinforce": settings.whole_episodes,
            f"a num_steps of {least} or more": settings.num_steps < least,
        }
        for needed in (name for name, is_missing in obstacles.items() if is_missing):
            raise InputError(f"The agents of {env_def.name} take turns, which needs {needed}.")
    one_agent = {"an environment with one agent": spec.agents}
    if settings.num_devices > 1 or cluster.current():
        refuse_obstacles("TF_CONFIG" if cluster.current() else "num_devices", one_agent)
    fits = {
        "discrete": isinstance(spec.action.space, spaces.Discrete),
        "box": all(leaf.is_box for leaf in spec.action.leaves),
    }
    if not fits.get(support.actions, True):
        raise InputError(
            f"{algo} needs {support.actions.title()} actions, but {env_def.name} has "
            f"{spec.action.space}. Use --algo=ppo, or --algo=sac if steps are slow or few."
        )


def _check_given_copies(settings: Algorithm, env_def: EnvDefinition) -> None:
    """An instance or a VectorEnv has its own number of copies, in this process."""
    if env_def.fixed_size is None:
        return
    what = "this VectorEnv" if env_def.vector.size else "one environment"
    fix = "pass a function that makes a new environment each time"
    if settings.num_processes != env_def.fixed_size:
        raise InputError(
            f"env is {what}, so it needs num_processes={env_def.fixed_size}. Or {fix}."
        )
    if (settings.num_workers or 1) > 1 or settings.support.asynchronous or cluster.current():
        raise InputError(f"env is {what}, which workers cannot share. Instead, {fix}.")
    if env_def.vector.resets_in_a_step and settings.network_settings.episodes_per_trial > 1:
        raise InputError(
            f"episodes_per_trial cannot apply: this VectorEnv's resets take a step. Instead, {fix}."
        )


def _check_sharing(settings: Algorithm) -> None:
    """Workers and devices must each get an equal part of the work."""
    place, parts = cluster.current(), settings.num_devices
    if (settings.num_workers or 1) > settings.num_processes:
        raise InputError(f"num_workers may be at most num_processes, {settings.num_processes}.")
    if place is not None:
        if not settings.support.distribute:
            raise InputError(
                f"TF_CONFIG is set, but {settings.algo} cannot train on a cluster. Unset it, or "
                f"use {supporting(lambda x: x.distribute)}."
            )
        if settings.num_devices > 1:
            raise InputError(
                "num_devices cannot apply: a cluster's worker uses all its visible GPUs."
            )
        parts = place.workers
    if parts > 1 and settings.xla:
        raise InputError("xla cannot apply: it does not compile tf.distribute's reductions.")
    if parts > 1 and settings.device != "auto":
        raise InputError(
            "device cannot apply: tf.distribute takes the visible GPUs, or else the CPU."
        )
    if settings.support.asynchronous:
        parts = settings.num_workers or 1
    if settings.num_processes % parts:
        raise InputError(
            f"num_processes is {settings.num_processes}, but must be a multiple of {parts}, the "
            "number of workers or devices that share them."
        )
