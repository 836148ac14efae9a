"""Turns a task and a backend into a batch of environments."""

from collections.abc import Sequence

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.config.settings import BaseSettings, EnvSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.builtin.splits import SplitVectorEnv, in_splits
from tf_agents_lite.envs.compiled.env import GraphVectorEnv
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.action_log import ActionLog
from tf_agents_lite.envs.host.env import HostVectorEnv
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.envs.host.local import group_maker, local_group, repeat_requests
from tf_agents_lite.envs.host.workers import WorkerGroup
from tf_agents_lite.envs.simulators.atari import NativeAtari
from tf_agents_lite.envs.simulators.pool import PoolGroup
from tf_agents_lite.envs.vector_env import VectorEnv


def make_vector_env(
    env_def: EnvDefinition,
    settings: EnvSettings,
    seed: int,
    info_keys: Sequence[str] = (),
    episodes_per_trial: int = 1,
    shard: Shard = Shard(),
) -> VectorEnv:
    size, spec = env_def.fixed_size or settings.num_processes // shard.workers, env_def.spec
    backend = env_def.backend(settings.env_backend)
    info_keys = list(dict.fromkeys([*env_def.learner_info, *info_keys]))
    if backend == "graph":
        rules = registry.build_rules(registry.GRAPH_ENVS[env_def.name], env_def.rule_kwargs)
        if env_def.decisions:
            rules = in_splits(rules, env_def.decisions)
            return SplitVectorEnv(rules, spec, size, seed, info_keys, shard)
        return GraphVectorEnv(rules, spec, size, seed, info_keys, shard)
    group: EnvGroup
    workers = min(settings.env_workers, size)
    if backend == "atari":
        group = NativeAtari(env_def, size, info_keys)
    elif backend == "envpool":
        group = PoolGroup(env_def, info_keys)
    elif workers > 1 and not env_def.vector_size:
        make_group = group_maker(env_def, info_keys, episodes_per_trial)
        group = WorkerGroup(make_group, size, workers, settings.env_timeout)
    else:
        group = local_group(env_def, size, info_keys, episodes_per_trial)
    repeat_requests(env_def, group, size)
    is_replayed = backend == "gymnasium" and not (env_def.is_batched or env_def.offers_own_state)
    action_log = ActionLog(settings.resume_replay_steps if is_replayed else 0)
    return HostVectorEnv(group, spec, size, seed, action_log, shard, env_def.extra_steps)


def training_env(env_def: EnvDefinition, settings: BaseSettings, shard: Shard) -> VectorEnv:
    seed = derive_seed(settings.seed, "training")
    return make_vector_env(
        env_def,
        settings,
        seed,
        settings.log_info,
        settings.network_settings.episodes_per_trial,
        shard,
    )
