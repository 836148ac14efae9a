"""From what the user gave to settings that are complete, consistent and known to fit.

Everything that can be refused is refused here, before any work starts or any file is written.
"""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import presets, yaml_files
from tf_agents_lite.config.algorithms import ALGORITHMS, A2CSettings, A3CSettings
from tf_agents_lite.config.fields import Given, fields_of, parse_all
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.errors import OTHER_LIBRARIES, InputError, listed, suggest
from tf_agents_lite.experiment import origins, resources, validation
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.training.stopping import total_updates

NOT_SAVED = ("save_dir", "resume", "seeds")


class Plan(NamedTuple):
    settings: BaseSettings
    env_def: EnvDefinition
    origin: Checkpoint | None = None  # to build on, unless the run has a checkpoint of its own

    def saved_settings(self) -> dict[str, Any]:
        values = dataclasses.asdict(self.settings)
        return {name: value for name, value in values.items() if name not in NOT_SAVED}


def gather(flags: Mapping[str, Any]) -> dict[str, Given]:
    """Merge the `config` file under the other values."""
    given = {name: Given(value) for name, value in flags.items() if name != "config"}
    if flags.get("config") is None:
        return given
    from_file = yaml_files.read_settings(Path(flags["config"]).expanduser())
    return {name: Given(*entry) for name, entry in from_file.items()} | given


def peek(given: Mapping[str, Given], name: str) -> Any:
    """One of the common settings, before it is known what the others are."""
    field = fields_of(BaseSettings)[name]
    return field.parse(given[name]) if name in given else field.default


def settings_class_of(algo: str) -> type[BaseSettings]:
    if algo in ALGORITHMS:
        return ALGORITHMS[algo]
    runtime.load_tensorflow()
    from tf_agents_lite.algorithms.agent import Agent

    agent = runtime.import_object(algo)
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"algo: {algo} must be a subclass of tf_agents_lite.Agent.")
    if missing := sorted(agent.__abstractmethods__):
        raise InputError(f"algo: {algo} must define {listed(missing)}.")
    try:
        inspect.signature(agent.learn).bind("self", "batch", "progress", "update")
    except TypeError:
        raise InputError(f"algo: {algo}'s learn must take batch, progress and update.") from None
    if any(isinstance(x, dataclasses.Field) for x in vars(agent.settings_class).values()):
        raise InputError(f"algo: {algo}'s settings need @dataclasses.dataclass(frozen=True).")
    return agent.settings_class


def typed_values(algo: str, given: Mapping[str, Given]) -> dict[str, Any]:
    settings_class = settings_class_of(algo)
    for name in given.keys() - fields_of(settings_class).keys():
        if owners := [other for other, kind in ALGORITHMS.items() if name in fields_of(kind)]:
            hint = suggest(name, fields_of(settings_class)) * (name in OTHER_LIBRARIES)
            hint += "" if algo in ALGORITHMS else " Or declare it in the agent's settings_class."
            raise InputError(
                f"{given[name].where}{name} is a setting of {listed(owners)}, not of "
                f"{algo}. Leave it out.{hint}"
            )
    return parse_all(settings_class, given)


def make_plan(
    given: Mapping[str, Given], factory: Factory | None = None, has_checkpoint: bool = False
) -> Plan:
    """Later wins: the declared defaults, the algorithm's file, the preset, the origin's network,
    then `given`."""
    algo = peek(given, "algo")
    settings_class, chosen = settings_class_of(algo), typed_values(algo, given)
    settings = settings_class(**chosen)
    if registry.bare_id(settings.env_name) in registry.GRAPH_ENVS:
        resources.start_tensorflow(settings, None)  # looking at such a task starts TensorFlow
    env_def = _env_of(settings, factory)
    size = {"steps": env_def.spec.time_limit or 0, "arms": env_def.spec.mask_size}
    preset = presets.choose(algo, settings.preset, _names_for_presets(env_def), size)
    shipped = {**presets.defaults(algo), **preset.values(size)}
    if "learning_rate" in chosen:  # a rate that the user gives is meant for the critic too
        shipped.pop("critic_learning_rate", None)
    origin = None if has_checkpoint else origins.read_origin(settings)
    if origin is not None and env_def.family.has_screen_size:
        shipped["screen_size"] = origin.settings["screen_size"]

    def laid_over(lower: Mapping[str, Any]) -> BaseSettings:
        values = parse_all(settings_class, {name: Given(value) for name, value in lower.items()})
        return settings_class(**{**values, **chosen, "preset": preset.name})

    if env_def.family.has_screen_size:
        env_def = _env_of(laid_over(shipped), factory)  # with the screen's size settled
    settings = laid_over(shipped | origins.inherited(origin, env_def.spec))
    if settings.intrinsic_kind == "rnd" and settings.env_backend != "atari":
        env_def = env_def.family.with_exploration_counts(env_def)
    settings = _resolved(settings, env_def, chosen)
    settings = _without_inapplicable(settings, env_def, chosen, given)
    validation.check(settings, env_def)
    if origin is not None:
        origins.check_origin(origin, settings, env_def.spec)
    return Plan(settings, env_def, origin)


def _env_of(settings: BaseSettings, factory: Factory | None) -> EnvDefinition:
    limits = (
        settings.max_episode_steps,
        settings.screen_size,
        (settings.max_nodes, settings.max_edges),
    )
    return find_env(settings.env_name, settings.env_kwargs, factory, *limits)


def _names_for_presets(env_def: EnvDefinition) -> list[str]:
    spec = env_def.spec
    names = [env_def.name] * env_def.is_registered + [env_def.family.name]
    names += ["agents"] * bool(spec.agents)
    names += ["images"] * any(leaf.image_axes for leaf in spec.observation.leaves)
    return names + ["continuous"] * any(leaf.is_box for leaf in spec.action.leaves)


def _resolved(
    settings: BaseSettings, env_def: EnvDefinition, chosen: Mapping[str, Any]
) -> BaseSettings:
    """Fill in what is left to the environment and to the other settings."""
    backend = settings.env_backend
    if backend == "auto" and validation.has_workers(settings):
        backend = "gymnasium"
    backend = env_def.backend(backend)
    changes: dict[str, Any] = {"env_backend": backend}
    if room := env_def.spec.graph_size:
        changes |= {"max_nodes": room.nodes, "max_edges": room.edges}
    if isinstance(settings, A3CSettings):
        changes["num_workers"] = settings.num_workers or resources.learners_for(settings)
    elif settings.num_workers is None:
        is_host = backend == "gymnasium" and not settings.is_offline
        changes["num_workers"] = resources.workers_for(env_def, settings) if is_host else 1
    elif validation.has_workers(settings) and backend != "gymnasium":
        raise InputError("num_workers cannot apply: it needs --env_backend=gymnasium.")
    if settings.network == "armwise" and "network" not in chosen:
        if settings.memory == "none" or not settings.meta or settings.intrinsic_kind != "none":
            changes["network"] = "plain"
    has_towers = (
        changes.get("network", settings.network) == "plain" and not settings.head_spec.q_values
    )
    if settings.shared_network is None and has_towers:
        changes["shared_network"] = convolves(env_def.spec, settings.encoder)
    if isinstance(settings, A2CSettings) and settings.extrinsic_coef is None:
        changes["extrinsic_coef"] = {"rnd": 2.0, "icm": 1.0}.get(settings.intrinsic)
    if settings.is_offline and settings.eval_interval is None:  # its curve is made of these
        changes["eval_interval"] = max(1, total_updates(settings) // 5)
    if settings.whole_episodes and "num_steps" not in chosen:
        episode = env_def.spec.time_limit or settings.num_steps
        changes["num_steps"] = episode * (
            settings.episodes_per_trial if env_def.spec.time_limit else 1
        )
    if hasattr(settings, "num_minibatches") and "num_minibatches" not in chosen:
        changes["num_minibatches"] = min(
            settings.num_minibatches, validation.shuffled_units(settings)
        )
    return dataclasses.replace(settings, **changes)


def _without_inapplicable(
    settings: BaseSettings,
    env_def: EnvDefinition,
    chosen: Mapping[str, Any],
    given: Mapping[str, Given],
) -> BaseSettings:
    """Refuse the user's settings that cannot apply, and drop a preset's."""
    known, dropped = validation.conditions(settings, env_def), {}
    for name, field in fields_of(type(settings)).items():
        holds, needed = known[field.rules.needs] if field.rules.needs else (True, "")
        is_asked = name in chosen and not given[name].is_inherited
        if not holds and is_asked and chosen[name] != field.default:
            raise InputError(f"{given[name].where}{name} cannot apply: it needs {needed}.")
        if not holds:
            dropped[name] = field.default
    result = dataclasses.replace(settings, **dropped)  # which may be what others needed
    return result if result == settings else _without_inapplicable(result, env_def, chosen, given)
