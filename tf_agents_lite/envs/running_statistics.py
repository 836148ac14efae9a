"""Finds wrappers that normalise by running statistics, as `NormalizeObservation` does.

Each new copy starts those anew, so a policy that is loaded later would be shown other numbers than
it trained on. The policy's caller owns the wrapper, so saving them could not prevent that.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from tf_agents_lite.envs.adapters import calls
from tf_agents_lite.envs.adapters.attributes import statistics_of
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.random_play import random_player
from tf_agents_lite.errors import InputError

_STEPS = 3


def check_keeps_no_statistics(env_def: EnvDefinition, allowed_actions: Sequence[int]) -> None:
    """Refuse a wrapper whose statistics move, and change what the same play gives."""
    if not env_def.wrappers_with_statistics:
        return
    outputs, statistics = [], []
    try:
        with random_player(env_def, (), allowed_actions) as player:
            for _ in range(2):
                if not env_def.is_batched:
                    statistics.append(player.group.on_first_copy(_all_statistics))
                player.reset(0)
                outputs.append([player.observation, *(player.step()[:3] for _ in range(_STEPS))])
    except Exception:  # training will meet the same fault, and name its step
        return
    if data_equivalence(outputs[0], outputs[1], exact=True):
        return
    for name in env_def.wrappers_with_statistics:
        if env_def.is_batched or _count_changes(*(each[name] for each in statistics)) > 1:
            raise InputError(
                f"{name} keeps running statistics, which every new copy starts anew, so the "
                "trained policy would not score as it trained. Remove it: observations and "
                "rewards are normalised by default, and those statistics are saved with the policy."
            )


def _all_statistics(env: Any) -> dict[str, dict[str, Any]]:
    return {type(x).__name__: copy.deepcopy(statistics_of(x)) for x in calls.layers_of(env)[:-1]}


def _count_changes(before: dict[str, Any], after: dict[str, Any]) -> int:
    return sum(not np.array_equal(before.get(name, ()), value) for name, value in after.items())
