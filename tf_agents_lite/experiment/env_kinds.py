"""The names by which presets know an environment."""

from collections.abc import Mapping
from typing import Any

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint

# Whoever gives one of these means a recurrent network.
_OF_RECURRENT_NETWORKS = {"memory", "memory_size", "episodes_per_trial", "intrinsic"}
_SMALL_ARMS, _SMALL_PULLS = 5, 100


def kinds_of(
    env_def: EnvDefinition,
    settings: Algorithm,
    chosen: Mapping[str, Any],
    origin: Checkpoint | None,
) -> list[str]:
    """Return its family, its id and its other kinds. The user gave the settings `chosen`."""
    spec = env_def.spec
    kinds = {
        env_def.name: env_def.is_registered,
        "agents": spec.agents,
        "images": convolves(spec, settings),
        "continuous": any(leaf.is_box for leaf in spec.action.leaves),
        "known prior": _wants_posterior(env_def, chosen, origin),
    }
    return [env_def.family.name, *(name for name, applies in kinds.items() if applies)]


def _wants_posterior(
    env_def: EnvDefinition, chosen: Mapping[str, Any], origin: Checkpoint | None
) -> bool:
    if (problem := env_def.problem) is None:
        return False
    if network := chosen.get("network") or (origin and origin.network.network):
        return bool(network == "posterior")
    # On the papers' smallest tasks, a recurrent network that is told no prior does as well.
    is_small = env_def.spec.mask_size <= _SMALL_ARMS and problem.pulls <= _SMALL_PULLS
    if is_small and problem.batch == 1 and env_def.kwargs.get("prior") is None:
        return False
    return not chosen.keys() & _OF_RECURRENT_NETWORKS and chosen.get("meta", True)
