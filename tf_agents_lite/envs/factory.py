"""Turns a task and a backend into a batch of environments."""

from collections.abc import Sequence

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.config.settings import BaseSettings, EnvSettings
from tf_agents_lite.data import COST
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.backends import backend_for, open_group
from tf_agents_lite.envs.builtin.splits import SplitVectorEnv, in_splits
from tf_agents_lite.envs.compiled.env import GraphVectorEnv
from tf_agents_lite.envs.compiled.multi_agent import MultiAgentVectorEnv
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.env import HostVectorEnv
from tf_agents_lite.envs.host.trials import ActionLog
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
    backend = backend_for(env_def, settings.env_backend)
    info_keys = list(dict.fromkeys([*env_def.learner_info, *info_keys]))
    has_cost = COST in env_def.episode_sums
    if backend == "graph":
        rules = registry.rules_of(env_def)
        if env_def.decisions:
            rules = in_splits(rules, env_def.decisions)
            return SplitVectorEnv(rules, spec, size, seed, info_keys, shard)
        kind = MultiAgentVectorEnv if spec.agents else GraphVectorEnv
        return kind(rules, spec, size, seed, info_keys, shard, has_cost)
    group = open_group(env_def, size, info_keys, settings, episodes_per_trial)
    is_replayed = not (group.owner or env_def.traits.offers_own_state)
    action_log = ActionLog(settings.resume_replay_steps if is_replayed else 0)
    return HostVectorEnv(group, spec, size, seed, action_log, shard, env_def.extra_steps, has_cost)


def training_env(env_def: EnvDefinition, settings: BaseSettings, shard: Shard) -> VectorEnv:
    seed, trial = (
        derive_seed(settings.seed, "training"),
        settings.network_settings.episodes_per_trial,
    )
    return make_vector_env(env_def, settings, seed, settings.log_info, trial, shard)
