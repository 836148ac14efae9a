"""An environment whose `info` holds each step's cost."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tf_agents_lite.data import COST
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.infos import WHOLE_INFO, info_from_text
from tf_agents_lite.envs.random_play import random_player
from tf_agents_lite.errors import InputError, RunError, suggest


def with_costs(env_def: EnvDefinition) -> EnvDefinition:
    """Return it with its costs checked at every step, and totalled over each episode."""
    sums = (*env_def.family.episode_sums, COST)
    return replace(env_def, family=replace(env_def.family, episode_sums=sums))


def check_reports_cost(env_def: EnvDefinition, allowed_actions: Sequence[int]) -> None:
    """Refuse an environment whose first step has no usable cost, before a run is begun."""
    if env_def.is_shared:  # it may be a real system, which a random action could harm
        return
    with random_player(env_def, [WHOLE_INFO, COST], allowed_actions) as player:
        player.reset(0)
        try:
            info = player.step().info
        except RunError as error:  # such as a cost that is no number
            raise InputError(f"At a first step: {error}") from error
    keys = list(info_from_text(info[WHOLE_INFO][0]))
    if COST in keys and not 0 <= (cost := info[COST][0]) < math.inf:
        raise InputError(
            f"cost_limit needs an info['cost'] that is finite and not negative, but {env_def.name} "
            f"gives {cost:g}."
        )
    if COST not in keys:
        raise InputError(
            f"cost_limit needs info['cost'] at every step, but {env_def.name} gives none. Return "
            f"each step's cost there, and 0 if it has none.{suggest(COST, map(str, keys))}"
        )
