"""Turns a task and a backend into a batch of environments."""

from collections.abc import Sequence

import gymnasium as gym

from tf_agents_lite.config.algorithms import BCSettings
from tf_agents_lite.config.settings import BaseSettings, EnvSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.atari import NativeAtari
from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.envs.graph import GraphBatch
from tf_agents_lite.envs.group import Group, GymnasiumGroup
from tf_agents_lite.envs.host import HostBatch
from tf_agents_lite.envs.journal import Journal
from tf_agents_lite.envs.replayed import DemonstrationBatch
from tf_agents_lite.envs.task import Task
from tf_agents_lite.envs.workers import WorkerGroup
from tf_agents_lite.ops.team import Share
from tf_agents_lite.seeds import derive_seed


def make_batch(
    task: Task,
    settings: EnvSettings,
    seed: int,
    info_keys: Sequence[str] = (),
    episodes_per_trial: int = 1,
    share: Share = Share(),
) -> BatchedEnv:
    size, interface = settings.num_processes // share.workers, task.interface
    backend = task.backend(settings.env_backend)
    info_keys = list(dict.fromkeys([*task.learner_info, *info_keys]))
    if backend == "graph":
        rules = registry.build_rules(registry.GRAPH_ENVS[task.name], task.rule_kwargs)
        return GraphBatch(rules, interface, size, seed, info_keys, share)
    group: Group
    workers = min(settings.env_workers, size)
    if backend == "atari":
        kwargs = {**gym.spec(task.name).kwargs, **task.kwargs}
        group = NativeAtari(kwargs, task.screen_size, size, info_keys)
    elif workers > 1:
        group = WorkerGroup(task.make, interface, size, info_keys, workers, settings.env_timeout)
    else:
        group = GymnasiumGroup(task.make, interface, range(size), info_keys)
    is_replayed = backend != "atari" and not task.offers_own_state
    journal = Journal(settings.resume_replay_steps * is_replayed, episodes_per_trial)
    return HostBatch(group, interface, size, seed, journal, task.offers_own_state, share)


def training_env(task: Task, settings: BaseSettings, share: Share) -> BatchedEnv:
    if isinstance(settings, BCSettings):
        return DemonstrationBatch(task.interface, settings)
    seed = derive_seed(settings.seed, "training")
    return make_batch(task, settings, seed, settings.log_info, settings.episodes_per_trial, share)
