"""Says when two runs trace the same graphs: when they differ only in their seeds, their folders and
their hyperparameters, and no code or file of the user's has a say."""

import functools
import os
import pickle
import sys
from pathlib import Path

import gymnasium as gym
import keras
import numpy as np
import optree
import psutil
import tensorflow as tf
import tensorflow_probability as tfp

from tf_agents_lite.backend import cache, runtime
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.traces import TraceKey
from tf_agents_lite.config.fields import variable_settings
from tf_agents_lite.envs.registry import has_users_rules
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces.saving import spec_to_json

_NOT_TRACED = ("seed", "save_dir", "logs_dir", "resume", "quiet")


def trace_key(plan: Plan, compute: Compute, checkpoint: Checkpoint | None) -> TraceKey:
    """Return the key of a run whose hyperparameters are variables. It is empty if anything of the
    user's may shape its graphs."""
    settings, env_def = plan.settings, plan.env_def
    left_out = (*_NOT_TRACED, *variable_settings(settings))
    values = {name: x for name, x in vars(settings).items() if name not in left_out}
    texts = [x for name, x in values.items() if isinstance(x, str) and name != "env_name"]
    has_own_rules = has_users_rules(env_def.name)
    is_ours = runtime.runs_only_installed_code() and env_def.source is None and not has_own_rules
    if not is_ours or any(x == "custom" or ":" in x or os.path.exists(x) for x in texts):
        return TraceKey()
    if settings.origin or settings.is_offline or (code := _code()) is None:
        return TraceKey()
    architecture = checkpoint.architecture.to_json() if checkpoint else None
    task = (
        spec_to_json(env_def.spec),
        env_def.decisions,
        env_def.learner_info,
        env_def.round_steps,
    )
    problem = pickle.dumps((env_def.problem, env_def.twin))
    return TraceKey(cache.key_of(code, values, architecture, task, problem, compute))


@functools.cache
def _code() -> str | None:
    """Hash the package and its libraries. None if a file may have changed since its import."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    sources = [path.read_bytes() for path in files]
    if max(path.stat().st_mtime for path in files) > psutil.Process().create_time() - 1:
        return None
    versions = [library.__version__ for library in (gym, keras, np, optree, tf, tfp)]
    return cache.key_of(sys.version, versions, keras.config.epsilon(), *sources)
