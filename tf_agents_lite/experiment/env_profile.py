"""What presets know of an environment: its kinds and its size."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from gymnasium import spaces

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.config.fields import fields_of
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.random_play import RandomPlay, play_at_random
from tf_agents_lite.networks.architecture import DEFAULT_HORIZON
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint

# Whoever gives one of these means a recurrent network.
_OF_RECURRENT_NETWORKS = {"memory", "memory_size", "episodes_per_trial", "intrinsic"}
_FEW_PULLS = 100
_MANY_COPIES = 16
_BUDGET_PER_STEP, _LEAST_STEPS = 32, 32  # of the random play that measures an environment


class Profile(NamedTuple):
    kinds: list[str]  # its family, its id and others, for a preset's `envs`
    size: dict[str, int]  # for its `up_to`
    implied: dict[str, Any]  # settings that stand where the preset says nothing


def profile_of(
    env_def: EnvDefinition,
    settings: Algorithm,
    chosen: Mapping[str, Any],
    origin: Checkpoint | None,
    is_resumed: bool,
) -> Profile:
    """The user gave the settings `chosen`. A resumed run has all of its own, and needs no play."""
    spec, images = env_def.spec, convolves(env_def.spec, settings)
    seen = spec.observation.space
    may_adapt = settings.support.memory and not spec.agents and settings.preset != "none"
    may_adapt &= chosen.get("memory") != "none" and chosen.get("meta", True) and not is_resumed
    played, per_trial = RandomPlay(), settings.episodes_per_trial
    if may_adapt and (env_def.reports_means or (settings.meta and not spec.time_limit)):
        budget = max(_LEAST_STEPS, settings.max_timesteps // _BUDGET_PER_STEP)
        played = play_at_random(env_def, settings.allowed_actions, per_trial, budget)
    length = spec.time_limit or played.longest or 0
    steps = length * per_trial
    has_several_pulls = steps > 1 or played.has_long_episode
    is_bandit = (
        may_adapt and env_def.reports_means and has_several_pulls and not played.is_contextual
    )
    # Where pulls change the means, arms are seldom alike, and the best pull now may cost later.
    is_judged_by_regret = is_bandit and not played.pulls_change_means
    is_meta = may_adapt and (settings.meta or is_bandit) and not env_def.family.is_meta_task
    memory = chosen.get("memory", origin.network.memory if origin else "none")
    has_many_copies = chosen.get("num_processes", _MANY_COPIES) >= _MANY_COPIES
    kinds = {
        env_def.name: env_def.is_registered,
        "agents": spec.agents,
        "games": spec.takes_turns or settings.plays_against_itself,
        "images": images,
        "continuous": any(leaf.is_box for leaf in spec.action.leaves),
        "memory": memory != "none" and has_many_copies and not spec.agents,
        "known prior": _wants_posterior(env_def, chosen, origin),
        "bandit": is_judged_by_regret and seen == spaces.Discrete(1),
    }
    kinds["meta"] = is_meta and not (images or kinds["bandit"])
    implied: dict[str, Any] = {}
    if is_meta:
        steps = steps or DEFAULT_HORIZON
        implied = {"meta": True, "memory": "lstm"}
        implied |= {} if spec.time_limit else {"meta_horizon": played.longest}
    if is_judged_by_regret and settings.preset in ("auto", "meta"):
        implied |= {"learning_signal": "regret"}
    size = {"steps": steps, "arms": spec.mask_size, "envs": chosen.get("num_processes", 0)}
    size["numbers"] = sum(leaf.size for leaf in spec.observation.leaves)
    size["states"] = int(seen.n) if isinstance(seen, spaces.Discrete) else sys.maxsize
    return Profile(
        [env_def.family.name, *(name for name, applies in kinds.items() if applies)],
        size,
        {name: value for name, value in implied.items() if name in fields_of(type(settings))},
    )


def _wants_posterior(
    env_def: EnvDefinition, chosen: Mapping[str, Any], origin: Checkpoint | None
) -> bool:
    if (problem := env_def.problem) is None:
        return False
    if network := chosen.get("network") or (origin and origin.network.network):
        return bool(network == "posterior")
    # On the papers' short tasks, a recurrent network that is told no prior does as well.
    if problem.pulls <= _FEW_PULLS and problem.batch == 1 and env_def.kwargs.get("prior") is None:
        return False
    return not chosen.keys() & _OF_RECURRENT_NETWORKS and chosen.get("meta", True)
