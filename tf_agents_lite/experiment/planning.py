"""From what the user gave to settings that are complete, consistent and known to fit.

Everything that can be refused is refused here, before any work starts or any file is written.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.algorithms.registry import ALGORITHMS, find_algorithm
from tf_agents_lite.config import cluster, env_arguments, presets, yaml_files
from tf_agents_lite.config.fields import Given, fields_of, parse_all
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import EnvDefinition, GivenEnv
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.running_statistics import check_keeps_no_statistics
from tf_agents_lite.errors import OTHER_LIBRARIES, InputError, listed, suggest
from tf_agents_lite.experiment import (
    env_profile,
    origins,
    resources,
    short_runs,
    validation,
)
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.migrations import implied_settings

NOT_SAVED = ("save_dir", "resume", "seeds")


class Plan(NamedTuple):
    settings: Algorithm
    env_def: EnvDefinition
    origin: Checkpoint | None = None  # to build on, unless the run has a checkpoint of its own

    @property
    def learners(self) -> int:
        """How many processes learn."""
        place, settings = cluster.current(), self.settings
        return place.workers if place else (settings.num_workers or 1) // settings.env_workers

    def saved_settings(self) -> dict[str, Any]:
        values = dataclasses.asdict(self.settings)
        return {name: value for name, value in values.items() if name not in NOT_SAVED}


def gather(flags: Mapping[str, Any]) -> dict[str, Given]:
    """Merge the `config` file under the other values."""
    given = {name: Given(value) for name, value in flags.items() if name != "config"}
    if flags.get("config") is None:
        return given
    from_file = yaml_files.read_settings(Path(flags["config"]).expanduser())
    return with_implied(from_file) | given


def with_implied(from_file: Mapping[str, Given]) -> dict[str, Given]:
    """Complete an older run's config.yaml, so that it goes on meaning what it did."""
    implied = implied_settings({name: x.value for name, x in from_file.items()}).items()
    return {**from_file, **{name: Given(value, is_inherited=True) for name, value in implied}}


def peek(given: Mapping[str, Given], name: str) -> Any:
    """One of the common settings, before it is known what the others are."""
    field = fields_of(BaseSettings)[name]
    return field.parse(given[name]) if name in given else field.default


def typed_values(algo: str, given: Mapping[str, Given]) -> dict[str, Any]:
    settings_class = find_algorithm(algo)
    for name in given.keys() - fields_of(settings_class).keys():
        if owners := [other for other, kind in ALGORITHMS.items() if name in fields_of(kind)]:
            hint = suggest(name, fields_of(settings_class)) if name in OTHER_LIBRARIES else ""
            hint += "" if algo in ALGORITHMS else " Or declare it in the agent's settings_class."
            raise InputError(
                f"{given[name].where}{name} is a setting of {listed(owners)}, not of "
                f"{algo}. Leave it out.{hint}"
            )
    return parse_all(settings_class, given)


def make_plan(
    given: Mapping[str, Given], factory: GivenEnv | None = None, has_checkpoint: bool = False
) -> Plan:
    """Later wins: the declared defaults, the algorithm's file, the preset, what a small budget
    changes, the origin's network, then `given`."""
    algo = peek(given, "algo")
    settings_class, chosen = find_algorithm(algo), typed_values(algo, given)
    if chosen.get("logged_data"):
        raise InputError("logged_data cannot apply: only train learns from a log, all at once.")
    settings = settings_class(**chosen)
    for name in env_arguments.SETTINGS:
        env_arguments.note_given(getattr(settings, name))
    if registry.bare_id(settings.env_name) in registry.GRAPH_ENVS:
        resources.start_tensorflow(settings, None)  # looking at such a task starts TensorFlow
    env_def = _env_of(settings, factory)
    if env_def.fixed_size:
        chosen = {"num_processes": env_def.fixed_size} | chosen
    if not has_checkpoint:  # a run that has begun may go on
        check_keeps_no_statistics(env_def, settings.allowed_actions)
    origin = None if has_checkpoint else origins.read_origin(settings)
    kinds, size, implied = env_profile.profile_of(env_def, settings, chosen, origin, has_checkpoint)
    preset = presets.choose(algo, settings.preset, kinds, size)
    shipped = {**presets.defaults(algo), **implied, **preset.values(size)}
    if chosen.get("batch_norm") or chosen.get("hidden_sizes") == ():  # which rule it out
        shipped.pop("layer_norm", None)
    if "learning_rate" in chosen:  # a rate that the user gives is meant for the critic too
        shipped.pop("critic_learning_rate", None)
    if origin is not None and env_def.family.has_screen_size:
        shipped["screen_size"] = origin.settings["screen_size"]

    def laid_over(lower: Mapping[str, Any]) -> Algorithm:
        values = parse_all(settings_class, {name: Given(value) for name, value in lower.items()})
        return settings_class(**{**values, **chosen, "preset": preset.name})

    if env_def.family.has_screen_size:
        env_def = _env_of(laid_over(shipped), factory)  # with the screen's size settled
    settings = laid_over(shipped | origins.inherited(origin, settings, env_def.spec))
    if preset.is_general:
        settings = dataclasses.replace(
            settings, **short_runs.fitted(settings, env_def.spec, chosen)
        )
    env_def = _split(settings.adapted_env(env_def), settings)
    settings = _resolved(settings, env_def, chosen)
    settings = _without_inapplicable(settings, env_def, chosen, given)
    validation.check(settings, env_def)
    if origin is not None:
        origins.check_origin(origin, settings, env_def.spec)
    return Plan(settings, env_def, origin)


def _env_of(settings: Algorithm, factory: GivenEnv | None) -> EnvDefinition:
    limits = (
        settings.max_episode_steps,
        settings.screen_size,
        (settings.max_nodes, settings.max_edges),
    )
    return find_env(settings.env_name, settings.env_kwargs, factory, *limits)


def _split(env_def: EnvDefinition, settings: Algorithm) -> EnvDefinition:
    """A posterior network takes a bandit's task in one rollout, however many pulls it has."""
    if settings.env_backend not in ("auto", "graph") or settings.env_workers > 1:
        return env_def
    return env_def.split(settings.num_steps if settings.network == "posterior" else None)


def _resolved(settings: Algorithm, env_def: EnvDefinition, chosen: Mapping[str, Any]) -> Algorithm:
    """Fill in what is left to the environment and to the other settings."""
    settings = dataclasses.replace(settings, **settings.resolve_defaults(env_def, chosen))
    backend = settings.env_backend
    if backend == "auto" and settings.env_workers > 1:
        backend = "gymnasium"
    backend = env_def.backend(backend)
    changes: dict[str, Any] = {"env_backend": backend}
    if size := env_def.spec.graph_size:
        changes |= {"max_nodes": size.nodes, "max_edges": size.edges}
    if settings.num_workers is None:
        is_host = backend == "gymnasium" and not settings.is_offline
        changes["num_workers"] = resources.workers_for(env_def, settings) if is_host else 1
    elif settings.env_workers > 1 and backend != "gymnasium":
        raise InputError("num_workers cannot apply: it needs --env_backend=gymnasium.")
    network, has_memory = settings.network, settings.memory != "none" and settings.meta
    if "network" not in chosen and network == "armwise" and not has_memory:  # a preset's needs it
        network = changes["network"] = "plain"
    if settings.shared_network is None and network == "plain" and not settings.head_spec.q_values:
        changes["shared_network"] = convolves(env_def.spec, settings)
    return dataclasses.replace(settings, **changes)


def _without_inapplicable(
    settings: Algorithm,
    env_def: EnvDefinition,
    chosen: Mapping[str, Any],
    given: Mapping[str, Given],
) -> Algorithm:
    """Refuse the user's settings that cannot apply, and drop a preset's."""
    known, dropped = validation.conditions(settings, env_def), {}
    for name, field in fields_of(type(settings)).items():
        holds, needed = known[field.rules.needs] if field.rules.needs else (True, "")
        is_asked = name in given and not given[name].is_inherited
        if not holds and is_asked and chosen[name] != field.default:
            raise InputError(f"{given[name].where}{name} cannot apply: it needs {needed}.")
        if not holds:
            dropped[name] = field.default
    result = dataclasses.replace(settings, **dropped)  # which may be what others needed
    return result if result == settings else _without_inapplicable(result, env_def, chosen, given)
