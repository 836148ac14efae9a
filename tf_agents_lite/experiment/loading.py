"""Opens a saved policy, and an environment that it can play, for every command that reads a run."""

import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import (
    ActingSettings,
    EvalSettings,
    PlaySettings,
    PolicySettings,
)
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.config.trust import check_needs_no_import, check_runs_nothing_unasked
from tf_agents_lite.envs.definition import EnvDefinition, GivenEnv
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.matched import for_columns
from tf_agents_lite.envs.registry import bare_id
from tf_agents_lite.envs.simulators.football import is_football, view_of
from tf_agents_lite.errors import InputError, counted, listed, notice
from tf_agents_lite.experiment.resuming import shown_env
from tf_agents_lite.experiment.skills import following_skill
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.verdict import mention_limit
from tf_agents_lite.spaces import EnvSpec, GraphSize, MultiAgentSpec
from tf_agents_lite.spaces.multi_agent import by_agent

if TYPE_CHECKING:
    from tf_agents_lite.policies.actor import Actor

RunPath = str | os.PathLike[str]
CustomObjects = Mapping[str, object] | None


def open_policy(
    folder: RunFolder, wanted: PlaySettings, env: GivenEnv | None, live: Checkpoint | None = None
) -> tuple[Checkpoint, EnvDefinition]:
    """Return the environment to play, and fitted to it the `live` policy or else the one wanted."""
    saved = _chosen(folder, live or _with_shown_env(folder, wanted), wanted)
    env_def = env_for(saved.settings, wanted, env)
    env_def = for_columns(env_def, saved.spec) if saved.spec.columns else env_def
    horizon = saved.spec.time_limit
    if saved.network.meta and horizon and (env_def.spec.time_limit or 0) > horizon:
        notice(f"The policy was trained on {horizon} steps; after them it acts as on the last.")
    return with_spec(saved, fitted_spec(saved.spec, saved.network, env_def)), env_def


def read_policy(folder: RunFolder, wanted: PolicySettings) -> Checkpoint:
    """Return the policy that is wanted, for use without an environment."""
    saved = folder.read_policy(wanted.checkpoint)
    mention_limit(saved, folder, wanted.stochastic if isinstance(wanted, ActingSettings) else None)
    return _chosen(folder, saved, wanted)


def actor_of(
    saved: Checkpoint, wanted: PolicySettings, objects: CustomObjects, device: str = "cpu"
) -> "Actor":
    """Build the policy. This loads TensorFlow, so refuse all that can be refused before."""
    runtime.load_tensorflow()
    from tf_agents_lite.policies.factory import load_actor

    return load_actor(saved, named_objects(wanted, objects), device=device)


def with_spec(saved: Checkpoint, spec: EnvSpec) -> Checkpoint:
    return saved.with_architecture(dataclasses.replace(saved.architecture, spec=spec))


def in_every_seat(saved: Checkpoint, env_def: EnvDefinition) -> Checkpoint:
    """Return the policy for all of a game's seats, even if it was trained as a lone agent."""
    team, network = env_def.spec, saved.network
    own = saved.architecture
    is_lone = not (saved.spec.agents or network.meta or own.previous or own.conditioning)
    if not (is_lone and isinstance(team, MultiAgentSpec) and len(team.like_agents) == 1):
        return with_spec(saved, fitted_spec(saved.spec, network, env_def))
    fitted_spec(saved.spec, network, dataclasses.replace(env_def, spec=team.members[0]))
    shared = dataclasses.replace(network, share_parameters=True)
    encoders = {f"agent0/{name}": config for name, config in own.encoders.items()}
    architecture = dataclasses.replace(own, spec=team, settings=shared, encoders=encoders)
    return saved.with_architecture(architecture)._replace(arrays=by_agent({0: saved.arrays}))


def _chosen(folder: RunFolder, saved: Checkpoint, wanted: PolicySettings) -> Checkpoint:
    saved = _column(folder, saved, wanted)
    if isinstance(wanted, ActingSettings) and wanted.stochastic is not None:
        header = dataclasses.replace(saved.header, stochastic=wanted.stochastic)
        saved = saved._replace(header=header)
    can_play_all = isinstance(wanted, EvalSettings) and not (wanted.is_watched or wanted.trace)
    return saved if can_play_all and wanted.skill is None else following_skill(saved, wanted.skill)


def _column(folder: RunFolder, saved: Checkpoint, wanted: PolicySettings) -> Checkpoint:
    """Of a progressive network's columns: the one asked for, or else the newest of those that were
    trained on the environment named, or else the newest."""
    columns = saved.columns()
    if wanted.column is not None:
        if wanted.column >= len(columns):
            raise InputError(
                f"column: {folder.path} has {counted(len(columns), 'column')}, numbered from 0."
            )
        return columns[wanted.column]
    if not isinstance(wanted, PlaySettings) or wanted.env_name is None:
        return columns[-1]
    same = [x for x in columns if bare_id(x.settings["env_name"]) == bare_id(wanted.env_name)]
    exact = [x for x in same if x.settings["env_kwargs"] == wanted.env_kwargs]
    alike = [
        x for x in same if x.settings["env_kwargs"] | wanted.env_kwargs == x.settings["env_kwargs"]
    ]
    return (exact or alike or same or columns)[-1]


def _with_shown_env(folder: RunFolder, wanted: PolicySettings) -> Checkpoint:
    saved = folder.read_policy(wanted.checkpoint)
    trained, shown = saved.settings, shown_env(folder, saved)
    played = ("env_name", "env_kwargs", "max_episode_steps")
    changed = {name: shown[name] for name in played if shown[name] != trained[name]}
    if not changed:
        return saved
    if "env_name" in changed:  # a module that only the checkpoint names is refused like any other
        check_needs_no_import({"env_name": trained["env_name"]})
    notice(f"config.yaml and the checkpoint differ in {listed(changed)}. Using config.yaml's.")
    config = yaml_files.dump(trained | changed)
    return saved._replace(header=dataclasses.replace(saved.header, config=config))


def fitted_spec(own: EnvSpec, network: NetworkSettings, env_def: EnvDefinition) -> EnvSpec:
    """Return the spec with which a policy trained on `own` can play `env_def`."""
    other = env_def.spec
    if own.agents != other.agents:
        counts = [counted(len(side.agents) or 1, "agent") for side in (own, other)]
        raise InputError(
            f"The policy is for {counts[0]}, but {env_def.name} has {counts[1]}, or others."
        )
    # These score each choice by itself, so their number may change.
    is_free = network.network != "plain" or (network.pick_node and not network.meta)
    is_free &= isinstance(other.action.space, spaces.Discrete)
    for side in ("observation",) if is_free else ("observation", "action"):
        mine, theirs = getattr(own, side), getattr(other, side)
        if mine.outline(side == "action") != theirs.outline(side == "action"):
            raise InputError(
                f"The policy's {side} space is {mine.space}, but {env_def.name} has {theirs.space}."
            )
    return own.fitted_to(other)


def env_for(
    trained: Mapping[str, Any], wanted: PlaySettings, factory: GivenEnv | None
) -> EnvDefinition:
    own_name = trained["env_name"]
    name, kwargs, limit = wanted.env_name, wanted.env_kwargs, wanted.max_episode_steps
    if name is None and factory is None:
        if own_name is None and (trained.get("logged_data") or trained.get("demonstrations")):
            raise InputError(
                "Give a log to judge it by, as --logged_data, or an --env_name to play."
            )
        if own_name is None:
            raise InputError(
                "This run was given its environment from Python. Pass env= to tal.evaluate, or "
                "name one with --env_name."
            )
        check_needs_no_import({"env_name": own_name})
        name = own_name
    if bare_id(name) == bare_id(own_name):
        own = {key: value for key, value in trained["env_kwargs"].items() if key not in kwargs}
        check_runs_nothing_unasked({"env_kwargs": own})
        kwargs, limit = {**trained["env_kwargs"], **kwargs}, limit or trained["max_episode_steps"]
    elif is_football(name) and is_football(own_name):
        kwargs = view_of(trained["env_kwargs"]) | kwargs
    if kwargs.get("render_mode") == "human":
        kwargs = {key: value for key, value in kwargs.items() if key != "render_mode"}
    nodes = trained["max_nodes"]
    least = GraphSize(nodes, trained["max_edges"]) if nodes else None
    if least is None and (wanted.max_nodes or wanted.max_edges):
        raise InputError("max_nodes and max_edges cannot apply: they need Graph observations.")
    limits = (wanted.max_nodes if least else 0, wanted.max_edges)
    env_def = find_env(name, kwargs, factory, limit, trained["screen_size"], limits, least)
    if trained["env_backend"] != "graph" or env_def.twin is None:  # twins are small
        env_def = dataclasses.replace(env_def, most_copies=trained["num_processes"])
    # A policy trained through Gymnasium's preprocessing is played through it too.
    keeps_adapter = trained["env_backend"] == "gymnasium"
    return dataclasses.replace(env_def, allows_native=False) if keeps_adapter else env_def


def named_objects(wanted: PolicySettings, custom_objects: CustomObjects) -> dict[str, object]:
    """The caller's custom objects, and all that the module of `--encoder` defines."""
    name = (wanted.encoder or "").partition(":")[0]
    defined = vars(runtime.import_module(name)) if name else {}
    usable = {
        key: value
        for key, value in defined.items()
        if hasattr(value, "from_config") or getattr(value, "__module__", "") == name
    }
    return {**usable, **(custom_objects or {})}
