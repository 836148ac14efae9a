"""Opens copies of an environment in this process, for training and probes alike."""

import functools
from collections.abc import Callable, Sequence

from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.group import EnvGroup, GymnasiumGroup
from tf_agents_lite.envs.host.regret import MEANS
from tf_agents_lite.envs.host.vector_group import VectorGroup


def local_group(
    env_def: EnvDefinition, size: int, info_keys: Sequence[str], episodes_per_trial: int = 1
) -> EnvGroup:
    """A vector that steps its own copies has its own `size`."""
    if env_def.is_batched:
        return VectorGroup(env_def, info_keys)
    return group_maker(env_def, info_keys, episodes_per_trial)(range(size))


def group_maker(
    env_def: EnvDefinition, info_keys: Sequence[str], episodes_per_trial: int
) -> Callable[[range], GymnasiumGroup]:
    """Return a function of the copies' numbers, which can be sent to a worker."""
    return functools.partial(
        GymnasiumGroup,
        env_def.make,
        env_def.spec,
        info_keys=info_keys,
        per_arm_keys=[MEANS] if "arms" in env_def.family.conditions else [],
        episodes_per_trial=episodes_per_trial,
    )


def repeat_requests(env_def: EnvDefinition, group: EnvGroup, size: int) -> None:
    """Do to new copies what has been done to others."""
    for requests in env_def.requests:
        group.request([requests[row % len(requests)] for row in range(size)])
