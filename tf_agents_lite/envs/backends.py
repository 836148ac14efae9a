"""Which backend runs an environment, and the group of copies that it opens. Loads no TensorFlow."""

import functools
from collections.abc import Sequence

from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import MEANS, EnvDefinition
from tf_agents_lite.envs.host.group import EnvGroup, GymnasiumGroup
from tf_agents_lite.envs.host.vector_group import VectorGroup
from tf_agents_lite.envs.host.workers import WorkerGroup
from tf_agents_lite.envs.simulators import atari, pool
from tf_agents_lite.errors import InputError

_OBSTACLES = {"graph": registry.obstacle, "atari": atari.obstacle, "envpool": pool.obstacle}
_IN_THIS_PROCESS = EnvSettings(env_backend="gymnasium", num_workers=1)


def backend_for(env_def: EnvDefinition, wanted: str) -> str:
    """Resolve the setting `env_backend`, or refuse a backend that cannot run `env_def`."""
    automatic = ("graph", "atari", env_def.family.best_backend, "gymnasium")
    for name in automatic if wanted == "auto" else (wanted,):
        if name == "gymnasium" or (obstacle := _OBSTACLES[name](env_def)) is None:
            return name
    raise InputError(f"env_backend={wanted} cannot run {env_def.name}: {obstacle} Use auto.")


def open_group(
    env_def: EnvDefinition,
    size: int,
    info_keys: Sequence[str],
    settings: EnvSettings = _IN_THIS_PROCESS,
    episodes_per_trial: int = 1,
) -> EnvGroup:
    """Return `size` new copies, with `env_def.requests` applied.

    A vector that steps its own copies has its own size.
    """
    backend, workers = backend_for(env_def, settings.env_backend), min(settings.env_workers, size)
    make_group = functools.partial(  # given the copies' numbers, here or in a worker
        GymnasiumGroup,
        env_def.make,
        env_def.spec,
        info_keys=info_keys,
        per_arm_keys=[MEANS] if env_def.family.has_arms else [],
        episodes_per_trial=episodes_per_trial,
    )
    group: EnvGroup
    if backend == "atari":
        group = atari.NativeAtari(env_def, size, info_keys)
    elif backend == "envpool":
        group = pool.PoolGroup(env_def, info_keys)
    elif env_def.vector.is_batched:
        group = VectorGroup(env_def, info_keys)
    elif workers > 1 and not env_def.vector.size:
        group = WorkerGroup(make_group, size, workers, settings.env_timeout)
    else:
        group = make_group(range(size))
    try:
        for requests in env_def.requests:
            group.request([requests[row % len(requests)] for row in range(size)])
    except BaseException:
        group.close()
        raise
    return group
