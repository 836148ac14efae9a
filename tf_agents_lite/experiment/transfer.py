"""Builds a run's actor, and gives it what it takes over from the run that it builds on."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_agents_lite.analysis.skills import returns_by_skill
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.settings import BaseSettings, HeadSpec
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.multi_agent import actor_class
from tf_agents_lite.policies.policy import load_actor
from tf_agents_lite.runs.checkpoints import Checkpoint, is_per_worker

_EPISODES_PER_SKILL = 10
_AGENT = re.compile(r"/agent\d+")
_OF_THE_TASK = ("config", "wrappers", "step")


def actor_for(
    settings: BaseSettings,
    env_def: EnvDefinition,
    encoder: Any,
    origin: Checkpoint | None,
    checkpoint: Checkpoint | None,
) -> Actor:
    head_spec, previous = settings.head_spec, None
    if checkpoint is not None:  # its origin may be gone
        described = checkpoint.header["actor"]
        head_spec = HeadSpec(**described["readout"])
        previous = described["previous"] and Actor.from_description(described["previous"])
    elif origin is not None and settings.init_from is None:
        previous = load_actor(origin, None)
    elif origin is not None and not head_spec.skills and settings.network == "plain":
        before = HeadSpec(**origin.header["actor"]["readout"])
        skill = (
            before.skill
            if settings.skill is None
            else _chosen_skill(settings, env_def, origin, encoder)
        )
        head_spec = dataclasses.replace(head_spec, skills=before.skills, skill=skill)
    seed = derive_seed(settings.seed, "weights")
    kind = actor_class(env_def.spec)
    return kind(env_def.spec, settings, head_spec, seed, CustomEncoders(encoder), previous)


def earlier_tasks(
    settings: BaseSettings, origin: Checkpoint | None, checkpoint: Checkpoint | None
) -> list[Any]:
    """For the header: what playing each frozen column needs to know of its run."""
    if checkpoint is not None:
        return list(checkpoint.header["earlier"])
    if origin is None or settings.init_from:
        return []
    return [*origin.header["earlier"], {name: origin.header[name] for name in _OF_THE_TASK}]


def carry_over(
    origin: Checkpoint, settings: BaseSettings, actor: Actor, variables: Mapping[str, Any]
) -> None:
    """Copy each layer and normaliser that the origin has in the same place and shape."""
    before = origin.header["actor"]
    trained = origin.settings
    had_other_rewards = trained.get("intrinsic") == "diayn" and actor.head_spec.skill is not None
    unfit = {"network/value", "rewards/normalize/moments"} if had_other_rewards else set()
    if trained.get("normalize_rewards", False) != getattr(settings, "normalize_rewards", False):
        unfit.add("network/value")  # its units differ
    if before["readout"].get("q_values", False) != actor.head_spec.q_values:
        unfit |= {"network/policy", "network/value"}
    if origin.network.initial_log_std != settings.initial_log_std:  # the user asks for another
        unfit |= {name.rpartition("/")[0] for name in variables if name.endswith("/log_std")}
    layers: dict[str, dict[str, Any]] = {}
    for name, variable in variables.items():
        if (
            name.startswith(("network/", "rewards/"))
            and not is_per_worker(name)
            and not name.endswith("/epsilon")
        ):
            layers.setdefault(name.rpartition("/")[0], {})[name] = variable
    # A CNN's layers share a place, and its convolutions may fit where its last layer does not.
    for place in [
        x for x, weights in layers.items() if "/encoder/leaves/" in x and len(weights) > 2
    ]:
        for name, variable in layers.pop(place).items():
            layers.setdefault(f"{place}/{int(name.rpartition('/')[2].split('_')[0]) // 2}", {})[
                name
            ] = variable
    left, shapes = [], {name: array.shape for name, array in origin.arrays.items()}
    for place, weights in layers.items():
        if (
            place in unfit
            or _AGENT.sub("", place) in unfit
            or any(shapes.get(k) != tuple(v.shape) for k, v in weights.items())
        ):
            left.append(place.removeprefix("network/"))
            continue
        for name, variable in weights.items():
            variable.assign(origin.arrays[name])
    if len(left) == len(layers):
        raise InputError(f"init_from: no layer of {settings.init_from} fits this task and network.")
    kept_statistics = "network/preprocessor/moments/"
    if any(k.startswith(kept_statistics) for k in shapes) and not settings.normalize_observations:
        notice(f"{settings.init_from} normalised its observations, and this run does not.")
    if left:
        notice(f"Not carried over from {settings.init_from}, so starting anew: {listed(left)}.")


def _chosen_skill(
    settings: BaseSettings, env_def: EnvDefinition, origin: Checkpoint, encoder: Any
) -> int:
    if settings.skill != "best":
        return int(settings.skill or 0)
    own = origin.spec
    if own.action.outline(bounds=True) != env_def.spec.action.outline(bounds=True) or encoder:
        raise InputError(
            "skill=best needs the skills' own actions and a built-in encoder. Give a number."
        )
    spec = own.fitted_to(env_def.spec)
    seed = derive_seed(settings.seed, "skills")
    returns = returns_by_skill(load_actor(origin, None, spec), env_def, seed, _EPISODES_PER_SKILL)
    best = int(np.argmax(returns))
    tie = " (a tie)" * (returns.count(returns[best]) > 1)
    notice(
        f"Skill {best} is the best{tie}: {returns[best]:,.2f} over {_EPISODES_PER_SKILL} episodes."
    )
    return best
