"""The run that a new one builds on, by `init_from` or `progressive_from`."""

import dataclasses
from typing import Any

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec

_OF_THE_ACTIONS = ("logit_scale", "allowed_actions", "box_policy", "initial_log_std")
_OF_EACH_COLUMN = (
    *_OF_THE_ACTIONS,
    "normalize_observations",
    "preprocessing_version",
    "shared_network",
    "standardize_pixels",
)


def read_origin(settings: Algorithm) -> Checkpoint | None:
    if settings.origin is None:
        return None
    return run_for_seed(settings.origin, settings.seed).read_policy(settings.checkpoint)


def run_for_seed(origin: str, seed: int) -> RunFolder:
    """Return the run itself or, in a folder of seeds, the run of the same seed."""
    folder = RunFolder(origin)
    if folder.seed_runs() and seed not in folder.seed_runs():
        raise InputError(
            f"{folder.path} has no seed{seed} to start from. Use its seeds, or name one."
        )
    return folder.seed_runs().get(seed, folder)


def inherited(origin: Checkpoint | None, settings: Algorithm, spec: EnvSpec) -> dict[str, Any]:
    """The origin's network, to stand in for the preset's where it suits this environment."""
    if origin is None:
        return {}
    if isinstance(spec, MultiAgentSpec) and len(spec.like_agents) == 1 and not origin.spec.agents:
        spec = spec.members[0]  # each agent starts from the lone one
    if not _sees_the_same(origin, spec):  # some of its layers may still fit
        return {"preprocessing_version": origin.network.preprocessing_version}
    values = dataclasses.asdict(origin.network)
    if origin.network.has_own_encoder:  # code, for the user to name again
        del values["encoder"]
    if origin.spec.action.outline(bounds=True) != spec.action.outline(bounds=True):
        values = {name: value for name, value in values.items() if name not in _OF_THE_ACTIONS}
    if origin.head_spec.q_values:
        del values["shared_network"]
    if origin.head_spec.q_values and settings.head_spec.q_values:  # which decides their units
        values["normalize_rewards"] = origin.settings["normalize_rewards"]
    return values


def check_origin(origin: Checkpoint, settings: Algorithm, spec: EnvSpec) -> None:
    if settings.init_from:
        _check_bounds(origin, settings, spec)
        return _check_skill(origin.head_spec.open_skills, settings, _sees_the_same(origin, spec))
    if not _sees_the_same(origin, spec):
        raise InputError(
            f"progressive_from: its columns read {origin.spec.observation.space}, but this "
            f"environment gives {spec.observation.space}. Only the actions may differ."
        )
    before = origin.network
    obstacles = {
        "--network=plain": before.network != "plain",
        "a built-in encoder": before.has_own_encoder,
        "a run whose critic values states, not actions": origin.head_spec.bounded_policy,
        "a run without skills": origin.head_spec.skills,
        "one agent, and no Graph observations": spec.agents or spec.graph_size,
        "a hidden layer to connect": not (
            before.hidden_sizes or before.memory != "none" or convolves(spec, before)
        ),
    }
    refuse_obstacles("progressive_from", obstacles)
    for name, value in dataclasses.asdict(before).items():
        if name not in _OF_EACH_COLUMN and getattr(settings, name) != value:
            raise InputError(f"{name} must stay {value!r}, as in the frozen columns. Leave it out.")


def paired_agents(origin: Checkpoint, spec: EnvSpec) -> list[tuple[EnvSpec, EnvSpec]]:
    """Each agent's spec in the origin, and now. Each of several can start from a lone one."""
    new = spec.members if isinstance(spec, MultiAgentSpec) else [spec]
    old = origin.spec
    return list(
        zip(old.members if isinstance(old, MultiAgentSpec) else [old] * len(new), new, strict=False)
    )


def _check_bounds(origin: Checkpoint, settings: Algorithm, spec: EnvSpec) -> None:
    """A policy's outputs are places within a Box's bounds, so others would change its actions."""
    for old, new in paired_agents(origin, spec):
        is_alike = old.observation.outline() == new.observation.outline()
        is_alike &= old.action.outline() == new.action.outline()
        if is_alike and old.action.outline(bounds=True) != new.action.outline(bounds=True):
            raise InputError(
                f"init_from: {settings.init_from} acts in {old.action.space}, but this environment "
                f"in {new.action.space}, so its actions would be rescaled. Give the environment "
                "the old bounds: with Gymnasium's RescaleAction to stretch the actions, or with "
                "TransformAction to keep them."
            )


def _check_skill(count: int, settings: Algorithm, sees_the_same: bool) -> None:
    needs_one = count and not settings.head_spec.skills
    if settings.skill is not None and not needs_one:
        raise InputError(
            "skill cannot apply: it needs a DIAYN run to start from, and a run without DIAYN."
        )
    if needs_one and settings.skill not in ("best", *map(str, range(count))):
        raise InputError(
            f"{settings.init_from} has skills. Add --skill=best, or one from 0 to {count - 1}."
        )
    if needs_one and not sees_the_same:
        raise InputError(
            "skill cannot apply: this environment's observations are not those of the skills."
        )


def _sees_the_same(origin: Checkpoint, spec: EnvSpec) -> bool:
    return origin.spec.observation.outline() == spec.observation.outline()
