"""What a run takes over from the one that it builds on, by `init_from` or `progressive_from`."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.config.fields import Values
from tf_agents_lite.config.settings import Origin
from tf_agents_lite.data import Variables
from tf_agents_lite.errors import InputError, listed, notice, refuse_obstacles
from tf_agents_lite.experiment.skills import check_skill
from tf_agents_lite.networks.architecture import ActorCritic, QValues, TwinCritics
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint, assign, is_per_worker
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec
from tf_agents_lite.spaces.columns import Matching

if TYPE_CHECKING:
    from tf_agents_lite.policies.actor import Actor

_OF_THE_ACTIONS = ("logit_scale", "allowed_actions", "box_policy", "initial_log_std")
_OF_EACH_COLUMN = (
    *_OF_THE_ACTIONS,
    "normalize_observations",
    "preprocessing_version",
    "shared_network",
    "standardize_pixels",
)
_KEPT_COUNT = 10_000
_LITTLE_NOISE: Values = {"initial_target_entropy": -3.5}  # so its target holds from the start
_AGENT = re.compile(r"/agent\d+")


def read_origin(settings: Algorithm) -> Checkpoint | None:
    if (wanted := settings.origin) is None:
        return None
    return run_for_seed(wanted.run, settings.seed).read_policy(wanted.checkpoint)


def run_for_seed(origin: str, seed: int) -> RunFolder:
    """Return the run itself or, in a folder of seeds, the run of the same seed."""
    folder = RunFolder(origin)
    if folder.seed_runs() and seed not in folder.seed_runs():
        raise InputError(
            f"{folder.path} has no seed{seed} to start from. Use its seeds, or name one."
        )
    return folder.seed_runs().get(seed, folder)


def inherited(origin: Checkpoint | None, settings: Algorithm, spec: EnvSpec) -> Values:
    """The origin's network, to stand in for the preset's where it suits this environment."""
    if origin is None:
        return {}
    is_residual = is_frozen(origin, settings, spec) and isinstance(settings.outputs, TwinCritics)
    if is_residual and not isinstance(origin.architecture.outputs, TwinCritics):
        network = origin.network  # the new layers are SAC's own, and read what these do
        kept = ("frame_stack", "memory", "memory_window")
        return {name: getattr(network, name) for name in kept} | _LITTLE_NOISE
    if isinstance(spec, MultiAgentSpec) and len(spec.like_agents) == 1 and not origin.spec.agents:
        spec = spec.members[0]  # each agent starts from the lone one
    if not _sees_the_same(origin, spec):  # some of its layers may still fit
        return {"preprocessing_version": origin.network.preprocessing_version}
    values = dataclasses.asdict(origin.network)
    if origin.network.has_own_encoder:  # code, for the user to name again
        del values["encoder"]
    if origin.spec.action.outline(bounds=True) != spec.action.outline(bounds=True):
        values = {name: value for name, value in values.items() if name not in _OF_THE_ACTIONS}
    if values["shared_network"] is None:  # it had no critic beside a policy
        del values["shared_network"]
    if origin.architecture.outputs.has_q_values and settings.outputs.has_q_values:
        values["normalize_rewards"] = origin.settings.get("normalize_rewards", True)  # their units
    return values | (_LITTLE_NOISE if is_residual else {})


def is_frozen(origin: Checkpoint, settings: Algorithm, spec: EnvSpec) -> bool:
    """Whether the origin's network becomes a fixed part of the new one.

    SAC and TD3 build so on a policy that was learned offline, and on one that has been built so.
    """
    if settings.origin is None or settings.origin.is_progressive:
        return settings.origin is not None
    before = origin.architecture
    was_offline = ALGORITHMS.get(origin.settings["algo"], Algorithm).is_offline
    is_residual = before.previous is not None and isinstance(before.outputs, TwinCritics)
    is_alike = (
        _sees_the_same(origin, spec) and before.spec.action.outline() == spec.action.outline()
    )
    is_plain = before.settings.network == "plain" and not (
        before.settings.meta or settings.conditioning
    )
    is_able = isinstance(settings.outputs, TwinCritics) and is_plain
    return (
        is_able and (was_offline or is_residual) and (is_alike or before.spec.columns is not None)
    )


def _check_frozen(origin: Checkpoint, settings: Algorithm, spec: EnvSpec) -> None:
    if columns := origin.spec.columns:
        for text in Matching.of(columns, spec.observation, spec.action).notices():
            notice(text)
    before, now = origin.network, settings.network_settings
    if now.frame_stack != before.frame_stack:
        raise InputError(
            f"frame_stack must stay {before.frame_stack}, as in init_from. Leave it out."
        )
    if before.memory_window and (now.memory_window or 0) < before.memory_window:
        raise InputError(
            f"The policy of init_from attends to {before.memory_window} steps, so this run needs "
            "--memory=transformer with as long a memory_window. Leave both out."
        )
    if now.memory == "none" != before.memory:
        raise InputError("The policy of init_from has a memory, so this run needs one too.")


def check_origin(origin: Checkpoint, settings: Algorithm, spec: EnvSpec) -> None:
    if (wanted := settings.origin) and not wanted.is_progressive:
        if is_frozen(origin, settings, spec):
            _check_frozen(origin, settings, spec)
        else:
            _check_columns(origin, wanted.run, spec)
            _check_bounds(origin, wanted.run, spec)
        return check_skill(origin, wanted.skill, settings, _sees_the_same(origin, spec))
    if not _sees_the_same(origin, spec):
        raise InputError(
            f"progressive_from: its columns read {origin.spec.observation.space}, but this "
            f"environment gives {spec.observation.space}. Only the actions may differ."
        )
    before = origin.network
    obstacles = {
        "--network=plain": before.network != "plain",
        "a built-in encoder": before.has_own_encoder,
        "a run whose critic values states, not actions": not isinstance(
            origin.architecture.outputs, ActorCritic | QValues
        ),
        "a run without skills": origin.architecture.conditioning,
        "one agent, and no Graph observations": spec.agents or spec.graph_size,
        "a hidden layer to connect": not (
            before.hidden_sizes or before.memory != "none" or convolves(spec, before)
        ),
    }
    refuse_obstacles("progressive_from", obstacles)
    for name, value in dataclasses.asdict(before).items():
        if name not in _OF_EACH_COLUMN and vars(settings.network_settings)[name] != value:
            raise InputError(f"{name} must stay {value!r}, as in the frozen columns. Leave it out.")


def _paired_agents(origin: Checkpoint, spec: EnvSpec) -> list[tuple[EnvSpec, EnvSpec]]:
    """Each agent's spec in the origin, and now. Each of several can start from a lone one."""
    new = spec.members if isinstance(spec, MultiAgentSpec) else [spec]
    old = origin.spec
    return list(
        zip(old.members if isinstance(old, MultiAgentSpec) else [old] * len(new), new, strict=False)
    )


def _check_columns(origin: Checkpoint, run: str, spec: EnvSpec) -> None:
    """Weights stand for a table's columns and categories by their places."""
    if (old := origin.spec.columns) is None:
        return
    if spec.columns is None:
        raise InputError(
            f"init_from: {run} reads a log's columns. To go on in an environment, use --algo=sac."
        )
    outlines = [
        [(x.name, x.categories, x.width) for side in own for x in side]
        for own in (old, spec.columns)
    ]
    is_same = origin.spec.action.outline(bounds=True) == spec.action.outline(bounds=True)
    if outlines[0] != outlines[1] or not is_same:
        raise InputError(
            f"init_from: this log has other columns, categories or ranges of actions than that of "
            f"{run}. Join the two logs, and learn from them afresh."
        )


def _check_bounds(origin: Checkpoint, run: str, spec: EnvSpec) -> None:
    """A policy's outputs are places within a Box's bounds, so others would change its actions."""
    for old, new in _paired_agents(origin, spec):
        is_alike = old.observation.outline() == new.observation.outline()
        is_alike &= old.action.outline() == new.action.outline()
        if is_alike and old.action.outline(bounds=True) != new.action.outline(bounds=True):
            raise InputError(
                f"init_from: {run} acts in {old.action.space}, but this environment "
                f"in {new.action.space}, so its actions would be rescaled. Give the environment "
                "the old bounds: with Gymnasium's RescaleAction to stretch the actions, or with "
                "TransformAction to keep them."
            )


def _sees_the_same(origin: Checkpoint, spec: EnvSpec) -> bool:
    return origin.spec.observation.outline() == spec.observation.outline()


def carry_over(origin: Checkpoint, wanted: Origin, actor: Actor, variables: Variables) -> None:
    """Copy what fits, and say what does not."""
    left = copy_layers(origin, wanted, actor, variables)
    if actor.architecture.previous is not None:  # all of it is there, frozen
        return
    if len(left) == len(_by_layer(variables)):
        raise InputError(f"init_from: no layer of {wanted.run} fits this environment and network.")
    if origin.network.standardize_pixels != actor.settings.standardize_pixels:
        notice("standardize_pixels differs from the origin's, so its layers see another scale.")
    had_statistics = any(k.startswith("network/preprocessor/moments/") for k in origin.arrays)
    if had_statistics and not actor.settings.normalize_observations:
        notice(f"{wanted.run} normalised its observations, and this run does not.")
    if left:
        notice(f"Not carried over from {wanted.run}, so starting anew: {listed(left)}.")


def copy_layers(
    origin: Checkpoint, wanted: Origin, actor: Actor, variables: Variables
) -> list[str]:
    """Copy each layer and normaliser that the origin has in the same place and shape. Returns the
    places of the others."""
    is_residual = actor.architecture.previous is not None
    if is_residual and not isinstance(origin.architecture.outputs, TwinCritics):
        return []
    had_other_rewards = wanted.skill is not None
    values = {f"network/{place}" for place in actor.networks[0].value_places()}
    unfit = {*values, "rewards/normalize/moments"} if had_other_rewards else set()
    if origin.settings.get("normalize_rewards", True) != wanted.normalize_rewards:
        unfit |= values  # their units differ
    if origin.architecture.outputs.has_q_values != actor.architecture.outputs.has_q_values:
        unfit |= {"network/policy", "network/value"}
    unfit |= {"network/policy"} if is_residual else set()  # what it adds begins at 0
    unfit |= _of_other_actions(origin, actor, variables)
    if (
        origin.network.initial_log_std != actor.settings.initial_log_std
    ):  # the user asks for another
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
    actor.finalize()
    return left


def _of_other_actions(origin: Checkpoint, actor: Actor, variables: Variables) -> set[str]:
    """The layers that give or read actions whose meaning has changed, even if their shape fits."""
    if actor.settings.network != "plain" or actor.settings.pick_node:  # one layer for all choices
        return set()
    networks = [
        f"network/agent{number}" if actor.spec.agents else "network"
        for number, (old, new) in enumerate(_paired_agents(origin, actor.spec))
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
