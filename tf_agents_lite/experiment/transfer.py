"""Builds a run's actor, and gives it what it takes over from the run that it builds on."""

import dataclasses
import re
from typing import Any

import numpy as np

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.analysis.skills import returns_by_skill
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.data import Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, decimals, listed, notice
from tf_agents_lite.experiment.origins import paired_agents
from tf_agents_lite.experiment.planning import Plan
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.factory import load_actor, make_actor
from tf_agents_lite.runs.checkpoints import Checkpoint, assign, is_per_worker
from tf_agents_lite.spaces import under

_EPISODES_PER_SKILL = 10
_TWIN_VALUES = [f"network/critic/q_functions/{index}/value" for index in (0, 1)]
_KEPT_COUNT = 10_000
_AGENT = re.compile(r"/agent\d+")


def actor_for(plan: Plan, encoder: Any, checkpoint: Checkpoint | None) -> Actor:
    """Return a new actor, with the frozen columns of a `progressive_from` in place."""
    settings, env_def, origin = plan
    heads, previous = settings.head_spec, None
    if checkpoint is not None:  # its origin may be gone
        heads, previous = checkpoint.head_spec, checkpoint.header.architecture.previous
    elif origin is not None and settings.init_from is None:
        previous = origin.header.architecture
    elif origin is not None and not heads.skills and settings.network == "plain":
        skill = origin.head_spec.skill
        if settings.skill is not None:
            skill = _chosen_skill(settings, env_def, origin, encoder)
        heads = dataclasses.replace(heads, skills=origin.head_spec.skills, skill=skill)
    heads = dataclasses.replace(heads, state_size=env_def.spec.state_size)
    spec = dataclasses.replace(env_def.spec, state_size=0)  # acting needs none
    architecture = Architecture(
        spec, settings.network_settings, heads, previous=previous, problem=env_def.problem
    )
    resumed = checkpoint.header.architecture.encoders if checkpoint else None
    taken = origin.header.architecture.encoders if origin else None
    custom = CustomEncoders(encoder, architecture.encoders, resumed=resumed, origin=taken)
    actor = make_actor(architecture, custom, derive_seed(settings.seed, "weights"))
    if origin is not None and previous is not None:
        assign(under("previous", actor.weights), origin.arrays)
    return actor


def carry_over(origin: Checkpoint, settings: Algorithm, actor: Actor, variables: Variables) -> None:
    """Copy what fits, and say what does not."""
    left = copy_layers(origin, settings, actor, variables)
    if len(left) == len(_by_layer(variables)):
        raise InputError(
            f"init_from: no layer of {settings.init_from} fits this environment and network."
        )
    if origin.network.standardize_pixels != actor.settings.standardize_pixels:
        notice("standardize_pixels differs from the origin's, so its layers see another scale.")
    had_statistics = any(k.startswith("network/preprocessor/moments/") for k in origin.arrays)
    if had_statistics and not settings.normalize_observations:
        notice(f"{settings.init_from} normalised its observations, and this run does not.")
    if left:
        notice(f"Not carried over from {settings.init_from}, so starting anew: {listed(left)}.")


def copy_layers(
    origin: Checkpoint, settings: Algorithm, actor: Actor, variables: Variables
) -> list[str]:
    """Copy each layer and normaliser that the origin has in the same place and shape. Returns the
    places of the others."""
    trained = origin.settings
    had_other_rewards = origin.head_spec.open_skills and actor.head_spec.skill is not None
    values = {"network/value", *_TWIN_VALUES}
    unfit = {*values, "rewards/normalize/moments"} if had_other_rewards else set()
    if trained.get("normalize_rewards", False) != vars(settings).get("normalize_rewards", False):
        unfit |= values  # their units differ
    if origin.head_spec.q_values != actor.head_spec.q_values:
        unfit |= {"network/policy", "network/value"}
    unfit |= _of_other_actions(origin, actor, variables)
    if origin.network.initial_log_std != settings.initial_log_std:  # the user asks for another
        unfit |= {name.rpartition("/")[0] for name in variables if name.endswith("/log_std")}
    if origin.network.standardize_pixels != actor.settings.standardize_pixels:
        preprocessor = actor.networks[0].preprocessor
        unfit |= {f"network/preprocessor/moments/{name}" for name in preprocessor.ranges}
    layers, left, arrays = _by_layer(variables), [], origin.arrays
    if not origin.spec.agents:  # each of several agents can start from a lone one
        lone = {name: _AGENT.sub("", name) for name in variables}
        arrays = arrays | {name: arrays[other] for name, other in lone.items() if other in arrays}
    shapes = {name: array.shape for name, array in arrays.items()}
    for place, weights in layers.items():
        is_unfit = place in unfit or _AGENT.sub("", place) in unfit
        if is_unfit or any(shapes.get(name) != tuple(x.shape) for name, x in weights.items()):
            left.append(place.removeprefix("network/"))
        else:
            assign(weights, arrays)
    # Skills that keep to a few states leave narrow statistics, which must not outweigh the task's.
    for moments in actor.networks[0].preprocessor.moments.values() if had_other_rewards else ():
        moments.count.assign(min(float(moments.count), _KEPT_COUNT))
    finalize(actor.networks)
    return left


def _of_other_actions(origin: Checkpoint, actor: Actor, variables: Variables) -> set[str]:
    """The layers that give or read actions whose meaning has changed, even if their shape fits."""
    if actor.settings.network != "plain" or actor.settings.pick_node:  # one layer for all choices
        return set()
    networks = [
        f"network/agent{number}" if actor.spec.agents else "network"
        for number, (old, new) in enumerate(paired_agents(origin, actor.spec))
        if old.action.outline(bounds=True) != new.action.outline(bounds=True)
    ]
    parts = tuple(f"{x}/{part}/" for x in networks for part in ("policy", "heads", "critic"))
    return {place for place in _by_layer(variables) if f"{place}/".startswith(parts)}


def _by_layer(variables: Variables) -> dict[str, Variables]:
    """Group the variables that can carry over by the layer that they belong to."""
    layers: dict[str, Variables] = {}
    for name, variable in variables.items():
        is_learned = name.startswith(("network/", "rewards/")) and not name.endswith("/epsilon")
        if is_learned and not is_per_worker(name):
            layers.setdefault(name.rpartition("/")[0], {})[name] = variable
    # A CNN's layers share a place, and its convolutions may fit where its last layer does not.
    for place in [x for x in layers if "/encoder/leaves/" in x and len(layers[x]) > 2]:
        for index, (name, variable) in enumerate(layers.pop(place).items()):
            layers.setdefault(f"{place}/{index // 2}", {})[name] = variable
    return layers


def _chosen_skill(
    settings: Algorithm, env_def: EnvDefinition, origin: Checkpoint, encoder: Any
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
    tie = " (a tie)" if returns.count(returns[best]) > 1 else ""
    score = decimals(returns[best])
    notice(f"Skill {best} is the best{tie}: {score} over {_EPISODES_PER_SKILL} episodes.")
    return best
