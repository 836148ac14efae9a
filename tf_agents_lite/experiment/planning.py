"""From what the user gave to settings that are complete, consistent and known to fit.

Everything that can be refused is refused here, before any work starts or any file is written.
"""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import spaces

from tf_agents_lite.algorithms.base import Algorithm, Trial
from tf_agents_lite.algorithms.registry import ALGORITHMS, built_in_parent, find_algorithm
from tf_agents_lite.config import cluster, presets, trust, yaml_files
from tf_agents_lite.config.fields import Given, Values, fields_of, parse_all
from tf_agents_lite.config.layers import Layers, peek
from tf_agents_lite.config.needs import Task
from tf_agents_lite.config.network import GATED_CELLS, NetworkSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.definition import EnvDefinition, GivenEnv
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.running_statistics import check_keeps_no_statistics
from tf_agents_lite.envs.random_play import RandomPlay, play_at_random
from tf_agents_lite.envs.simulators.football import is_football, view_of
from tf_agents_lite.errors import OTHER_LIBRARIES, InputError, listed, suggest
from tf_agents_lite.experiment import (
    resources,
    transfer,
    validation,
)
from tf_agents_lite.networks.architecture import DEFAULT_HORIZON
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.migrations import migrated_settings

NOT_SAVED = ("save_dir", "resume", "seeds")
_ENVIRONMENT = "the environment"  # as the source of a value
# Whoever gives one of these means a recurrent network.
_OF_RECURRENT_NETWORKS = {"memory", "memory_size", "episodes_per_trial", "intrinsic"}
_FEW_PULLS = 100
_MANY_COPIES = 16
_BUDGET_PER_STEP, _LEAST_STEPS = 32, 32  # of the random play that measures an environment


class Plan(NamedTuple):
    settings: Algorithm
    env_def: EnvDefinition
    origin: Checkpoint | None  # to build on, unless the run has a checkpoint of its own
    sources: Mapping[str, str]  # of the settings that are not at their declared defaults

    @property
    def learners(self) -> int:
        """How many processes learn."""
        place, settings = cluster.current(), self.settings
        return place.workers if place else (settings.num_workers or 1) // settings.env_workers

    def saved_settings(self) -> dict[str, Any]:
        values = dataclasses.asdict(self.settings)
        return {name: value for name, value in values.items() if name not in NOT_SAVED}


def gather(flags: Mapping[str, Any]) -> dict[str, Given]:
    """Lay the flags or keywords over their `config` file."""
    given = {name: Given(value) for name, value in flags.items() if name != "config"}
    for name, field in (x for kind in ALGORITHMS.values() for x in fields_of(kind).items()):
        if field.info.recorded and name in given:
            raise InputError(
                f"{name} is only recorded in a run's config.yaml. Give that as --config."
            )
    if flags.get("config") is None:
        return given
    return migrated_settings(yaml_files.read_settings(Path(flags["config"]).expanduser())) | given


def own_entries(algo: str, given: Mapping[str, Given]) -> dict[str, Given]:
    """Refuse another algorithm's setting, unless it says what this one's network does anyway."""
    kind = find_algorithm(algo)
    fields, network = fields_of(kind), vars(kind().network_settings)
    own = dict(given)
    for name in (name for name in given if name not in fields):
        if name in network and fields_of(NetworkSettings)[name].parse(given[name]) == network[name]:
            del own[name]
        elif owners := [other for other, x in ALGORITHMS.items() if name in fields_of(x)]:
            hint = suggest(name, fields) if name in OTHER_LIBRARIES else ""
            hint += "" if algo in ALGORITHMS else " Or declare it in the agent's settings_class."
            whose = f" It is a setting of {listed(owners)}." if len(owners) <= 4 else ""
            where = given[name].where
            raise InputError(f"{where}{name} cannot apply to {algo}.{whose} Leave it out.{hint}")
    return own


def typed_values(algo: str, given: Mapping[str, Given]) -> dict[str, Any]:
    return parse_all(find_algorithm(algo), own_entries(algo, given))


def first_layers(given: Mapping[str, Given]) -> Layers[Algorithm]:
    """Return the layers that need no environment."""
    algo = peek(given, "algo")
    layers = Layers(kind := find_algorithm(algo), own_entries(algo, given))
    name = built_in_parent(kind)
    layers.add_defaults(f"configs/{name}.yaml", presets.defaults(name))
    return layers


def make_plan(
    given: Mapping[str, Given], factory: GivenEnv | None = None, has_checkpoint: bool = False
) -> Plan:
    """Lay each layer of defaults over those before it, and under what was `given`."""
    layers = first_layers(given)
    settings = layers.settings
    logged_data = given["logged_data"].value if layers.given.get("logged_data") else None
    trust.note_given(vars(settings))
    if registry.bare_id(settings.env_name) in registry.GRAPH_ENVS:
        resources.start_tensorflow(settings, None)  # looking at such a task starts TensorFlow
    env_def = _env_of(settings, factory, logged_data)
    if env_def.fixed_size:
        copies = Given(env_def.fixed_size, is_inherited=True, source=_ENVIRONMENT)
        layers = first_layers({"num_processes": copies, **given})
    if not has_checkpoint:  # a run that has begun may go on
        check_keeps_no_statistics(env_def, settings.network_settings.allowed_actions)
    origin = None if has_checkpoint else transfer.read_origin(settings)
    profile = _profile_of(env_def, settings, layers.given, origin, has_checkpoint)
    kinds, size, implied, trial = profile
    preset = presets.choose(built_in_parent(type(settings)), settings.preset, kinds, size)

    layers.add_defaults(_ENVIRONMENT, implied)
    values = _with_fitting_kwargs(preset.values(size), env_def, origin)
    if layers.add_defaults(f"preset {preset.name}", values).env_kwargs != settings.env_kwargs:
        env_def = _env_of(layers.settings, factory, logged_data)
    if env_def.family.is_atari:
        inherited = {"screen_size": origin.settings["screen_size"]} if origin else {}
        screened = layers.add_defaults("the run that it builds on", inherited)
        env_def = _env_of(screened, factory, logged_data)
    inherited = transfer.inherited(origin, settings, env_def.spec)
    settings = layers.add_defaults("the run that it builds on", inherited)
    if preset.name == "meta":
        usual_copies, fixed = preset.settings.get("num_processes", 1), {*layers.given, *inherited}
        fitted = settings.meta_defaults(env_def.spec, trial, usual_copies, fixed)
        fitted = {name: value for name, value in fitted.items() if name not in inherited}
        settings = layers.add_defaults("the rule of --meta", fitted)
    if preset.is_general:
        changed = settings.budget_defaults(env_def.spec, layers.given)
        settings = layers.add_defaults("the budget", changed)
    env_def = _split(settings.adapted_env(env_def), settings)
    settings = layers.add_defaults(
        "other settings", settings.derived_defaults(env_def, layers.given)
    )
    layers.settle(_ENVIRONMENT, {"preset": preset.name} | _open_choices(settings, env_def))
    settings = layers.drop_inapplicable(task_of(settings, env_def))

    validation.check(settings, env_def)
    if origin is not None:
        transfer.check_origin(origin, settings, env_def.spec)
    return Plan(settings, env_def, origin, layers.sources)


def task_of(settings: Algorithm, env_def: EnvDefinition) -> Task:
    return Task(
        spec=env_def.spec,
        has_images=convolves(env_def.spec, settings.network_settings),
        has_arms=env_def.family.has_arms,
        is_atari=env_def.family.is_atari,
        stacks_frames=env_def.family.stacked_frames > 1,
    )


def _env_of(settings: Algorithm, factory: GivenEnv | None, logged_data: object) -> EnvDefinition:
    limits = (
        settings.max_episode_steps,
        settings.screen_size,
        (settings.max_nodes, settings.max_edges),
    )
    find = functools.partial(find_env, settings.env_name, settings.env_kwargs, factory, *limits)
    return settings.task(find, bool(settings.env_name) or factory is not None, logged_data)


def _with_fitting_kwargs(
    values: Values, env_def: EnvDefinition, origin: Checkpoint | None
) -> Values:
    """A preset's `env_kwargs` are football's, and give way to those of the run that is built on."""
    if not is_football(env_def.name):
        return {name: value for name, value in values.items() if name != "env_kwargs"}
    return values | ({"env_kwargs": view_of(origin.settings["env_kwargs"])} if origin else {})


def _split(env_def: EnvDefinition, settings: Algorithm) -> EnvDefinition:
    """A posterior network takes a bandit's task in one rollout, however many pulls it has."""
    if settings.env_backend not in ("auto", "graph") or settings.env_workers > 1:
        return env_def
    is_posterior = settings.network_settings.network == "posterior"
    return env_def.split(settings.num_steps if is_posterior else None)


def _open_choices(settings: Algorithm, env_def: EnvDefinition) -> Values:
    """Make the choices that every layer has left at "auto"."""
    backend = settings.env_backend
    if backend == "auto" and settings.env_workers > 1:
        backend = "gymnasium"
    backend = backend_for(env_def, backend)
    changes: Values = {"env_backend": backend}
    if size := env_def.spec.graph_size:
        changes |= {"max_nodes": size.nodes, "max_edges": size.edges}
    if settings.num_workers is None:
        is_host = backend == "gymnasium" and not settings.is_offline
        changes["num_workers"] = resources.workers_for(env_def, settings) if is_host else 1
    elif settings.env_workers > 1 and backend != "gymnasium":
        raise InputError("num_workers cannot apply: it needs --env_backend=gymnasium.")
    if settings.network_settings.shared_network is None:
        changes["shared_network"] = convolves(env_def.spec, settings.network_settings)
    return changes


class _Profile(NamedTuple):
    """What presets know of an environment."""

    kinds: list[str]  # its family, its id and others, for a preset's `envs`
    size: dict[str, int]  # for its `up_to`
    implied: Values  # settings that stand where the preset says nothing
    trial: Trial


def _profile_of(
    env_def: EnvDefinition,
    settings: Algorithm,
    given: Mapping[str, Any],
    origin: Checkpoint | None,
    is_resumed: bool,
) -> _Profile:
    """Describe the environment, for choosing a preset. A resumed run skips the random play."""
    network = settings.network_settings
    spec, images = env_def.spec, convolves(env_def.spec, network)
    seen = spec.observation.space
    may_adapt = settings.support.memory and settings.support.meta
    may_adapt &= not spec.agents and settings.preset != "none"
    may_adapt &= given.get("memory") != "none" and given.get("meta", True) and not is_resumed
    played, per_trial = RandomPlay(), network.episodes_per_trial
    if may_adapt and (env_def.reports_means or (network.meta and not spec.time_limit)):
        budget = max(_LEAST_STEPS, settings.max_timesteps // _BUDGET_PER_STEP)
        played = play_at_random(env_def, network.allowed_actions, per_trial, budget)
    length = spec.time_limit or played.longest or 0
    steps = length * per_trial
    has_several_pulls = steps > 1 or played.has_long_episode
    is_bandit = (
        may_adapt and env_def.reports_means and has_several_pulls and not played.is_contextual
    )
    # Where pulls change the means, arms are seldom alike, and the best pull now may cost later.
    is_judged_by_regret = is_bandit and not played.pulls_change_means
    is_meta = may_adapt and (network.meta or is_bandit) and not env_def.family.is_meta_task
    memory = given.get("memory", origin.network.memory if origin else "none")
    has_many_copies = given.get("num_processes", _MANY_COPIES) >= _MANY_COPIES
    kinds = {
        env_def.name: env_def.is_registered,
        "agents": spec.agents,
        "games": spec.takes_turns or settings.plays_against_itself,
        "images": images,
        "mujoco": env_def.traits.is_on_mujoco and isinstance(spec.action_space, spaces.Box),
        "continuous": spec.action.has_box,
        "memory": memory != "none" and has_many_copies and not spec.agents,
        "known prior": _wants_posterior(env_def, given, origin),
        "bandit": is_judged_by_regret and seen == spaces.Discrete(1),
    }
    # The presets of bandits and of the built-in tasks were tuned for a gated cell.
    has_other_memory = memory not in ("none", *GATED_CELLS)
    has_own_preset = images or (kinds["bandit"] and not has_other_memory)
    is_built_in = env_def.family.is_meta_task
    kinds["meta"] = has_other_memory if is_built_in else is_meta and not has_own_preset
    implied: Values = {}
    if is_meta:
        steps = steps or DEFAULT_HORIZON
        implied = {"meta": True, "memory": "lstm"}
        implied |= {} if spec.time_limit else {"meta_horizon": played.longest}
    if is_judged_by_regret and settings.preset in ("auto", "meta"):
        implied |= {"learning_signal": "regret"}
    size = {"steps": steps, "arms": spec.mask_size}
    size["numbers"] = sum(leaf.size for leaf in spec.observation.leaves)
    names = [env_def.family.name, *(name for name, applies in kinds.items() if applies)]
    trial = Trial(steps or DEFAULT_HORIZON, bool(spec.time_limit) or played.has_one_length)
    return _Profile(names, size, implied, trial)


def _wants_posterior(
    env_def: EnvDefinition, given: Mapping[str, Any], origin: Checkpoint | None
) -> bool:
    if (problem := env_def.problem) is None:
        return False
    if network := given.get("network") or (origin and origin.network.network):
        return bool(network == "posterior")
    # On the papers' short tasks, a recurrent network that is told no prior does as well.
    if problem.pulls <= _FEW_PULLS and problem.batch == 1 and env_def.kwargs.get("prior") is None:
        return False
    return not given.keys() & _OF_RECURRENT_NETWORKS and given.get("meta", True)
