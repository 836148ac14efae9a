"""From what the user gave to settings that are complete, consistent and known to fit.

Everything that can be refused is refused here, before any work starts or any file is written.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import spaces

from tf_agents_lite import resources, runtime
from tf_agents_lite.config import presets, yaml_files
from tf_agents_lite.config.fields import Given, fields_of, parse_all
from tf_agents_lite.config.settings import ALGORITHMS, Settings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.recording import check_can_show
from tf_agents_lite.envs.task import Factory, Task, find_task
from tf_agents_lite.envs.workers import pickled_factory
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.choice import convolves

NOT_SAVED = ("save_dir", "resume")


class Plan(NamedTuple):
    settings: Settings
    task: Task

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
    field = fields_of(Settings)[name]
    return field.parse(given[name]) if name in given else field.default


def settings_class_of(algo: str) -> type[Settings]:
    if algo in ALGORITHMS:
        return ALGORITHMS[algo]
    runtime.load_tensorflow()
    from tf_agents_lite.agents.base import Agent

    agent = runtime.import_object(algo)
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"algo: {algo} must be a subclass of tf_agents_lite.Agent.")
    return agent.settings_class


def typed_values(algo: str, given: Mapping[str, Given]) -> dict[str, Any]:
    settings_class = settings_class_of(algo)
    for name in given.keys() - fields_of(settings_class).keys():
        if owners := [other for other, kind in ALGORITHMS.items() if name in fields_of(kind)]:
            raise InputError(
                f"{given[name].where}{name} is a setting of {' and '.join(owners)}, not of "
                f"{algo}. Leave it out."
            )
    return parse_all(settings_class, given)


def make_plan(given: Mapping[str, Given], factory: Factory | None = None) -> Plan:
    """Later wins: the declared defaults, the algorithm's file, the preset, then `given`."""
    algo = peek(given, "algo")
    settings_class, chosen = settings_class_of(algo), typed_values(algo, given)
    settings = settings_class(**chosen)
    if (settings.env_name or "").rpartition(":")[2] in registry.GRAPH_ENVS:
        resources.size_threads(settings, None)  # looking at such a task starts TensorFlow
    task = _task_of(settings, factory)
    size = {"steps": task.interface.time_limit or 0, "arms": task.interface.mask_size}
    preset = presets.choose(algo, settings.preset, _names_for_presets(task), size)
    shipped = {**presets.defaults(algo), **preset.values(size)}
    if "learning_rate" in chosen:  # a rate that the user gives is meant for the critic too
        shipped.pop("critic_learning_rate", None)
    values = parse_all(settings_class, {name: Given(value) for name, value in shipped.items()})
    settings = settings_class(**{**values, **chosen, "preset": preset.name})
    if task.family == "atari":
        task = _task_of(settings, factory)  # the preset may set the screen's size
    settings = _resolved(settings, task, chosen)
    settings = _without_inapplicable(settings, task, chosen, given)
    _check_network(settings, task)
    _check_rollout(settings, task)
    if _has_workers(settings):
        pickled_factory(task.make)
    if settings.eval_clips != "none":
        check_can_show(task, Path(f"clip.{settings.eval_clips}"), None, window=False)
    return Plan(settings, task)


def conditions(settings: Settings, task: Task) -> dict[str, tuple[bool, str]]:
    """What a setting may declare that it `needs`: whether that holds, and what it is."""
    actions, is_plain = task.interface.action, settings.network == "plain"
    return {
        "arms": (task.family == "bandit", "one of the built-in bandits"),
        "atari": (task.family == "atari", "an Atari game"),
        "box_actions": (any(leaf.is_box for leaf in actions.leaves), "Box actions"),
        "critic": (settings.has_critic, "a critic, which --nobaseline removes"),
        "discrete_actions": (bool(task.interface.choices), "discrete actions"),
        "evaluation": (settings.eval_interval != 0, "an eval_interval other than 0"),
        "gymnasium": (settings.env_backend == "gymnasium", "--env_backend=gymnasium"),
        "memory": (settings.memory != "none", "--memory=lstm or gru"),
        "plain": (is_plain, "--network=plain"),
        "single_discrete": (isinstance(actions.space, spaces.Discrete), "Discrete actions"),
        "stackable": (
            is_plain and task.family != "atari",
            "--network=plain, and an environment other than Atari, which stacks its own",
        ),
        "test_env": (settings.test_env is not None, "--test_env"),
        "workers": (_has_workers(settings), "--num_workers of 2 or more"),
    }


def _has_workers(settings: Settings) -> bool:
    return (settings.num_workers or 1) > 1


def _task_of(settings: Settings, factory: Factory | None) -> Task:
    limits = (settings.max_episode_steps, settings.screen_size)
    return find_task(settings.env_name, settings.env_kwargs, factory, *limits)


def _names_for_presets(task: Task) -> list[str]:
    interface = task.interface
    names = [task.name] * task.is_registered + [task.family or ""]
    names += ["images"] * any(leaf.image_axes for leaf in interface.observation.leaves)
    return names + ["continuous"] * any(leaf.is_box for leaf in interface.action.leaves)


def _resolved(settings: Settings, task: Task, chosen: Mapping[str, Any]) -> Settings:
    """Fill in what is left to the environment and to the other settings."""
    backend = settings.env_backend
    if backend == "auto" and _has_workers(settings):
        backend = "gymnasium"
    backend = task.backend(backend)
    changes: dict[str, Any] = {"env_backend": backend}
    if settings.num_workers is None:
        is_host = backend == "gymnasium"
        changes["num_workers"] = resources.workers_for(task, settings) if is_host else 1
    elif _has_workers(settings) and backend != "gymnasium":
        raise InputError("num_workers cannot apply: it needs --env_backend=gymnasium.")
    if settings.network == "armwise" and "network" not in chosen:
        if settings.memory == "none" or not settings.meta:
            changes["network"] = "plain"
    if settings.shared_network is None and changes.get("network", settings.network) == "plain":
        changes["shared_network"] = convolves(task.interface, settings.encoder)
    if settings.whole_episodes and "num_steps" not in chosen:
        episode = task.interface.time_limit or settings.num_steps
        changes["num_steps"] = episode * (
            settings.episodes_per_trial if task.interface.time_limit else 1
        )
    if hasattr(settings, "num_minibatches") and "num_minibatches" not in chosen:
        changes["num_minibatches"] = min(settings.num_minibatches, _units(settings))
    return dataclasses.replace(settings, **changes)


def _without_inapplicable(
    settings: Settings, task: Task, chosen: Mapping[str, Any], given: Mapping[str, Given]
) -> Settings:
    """Refuse the user's settings that cannot apply, and drop a preset's."""
    known, dropped = conditions(settings, task), {}
    for name, field in fields_of(type(settings)).items():
        holds, needed = known[field.rules.needs] if field.rules.needs else (True, "")
        is_asked = name in chosen and not given[name].is_inherited
        if not holds and is_asked and chosen[name] != field.default:
            raise InputError(f"{given[name].where}{name} cannot apply: it needs {needed}.")
        if not holds:
            dropped[name] = field.default
    return dataclasses.replace(settings, **dropped)


def _check_network(settings: Settings, task: Task) -> None:
    observation, action = task.interface.observation, task.interface.action
    if len(settings.hidden_sizes) > 32:
        raise InputError("hidden_sizes may have at most 32 layers.")
    if settings.layer_norm and not settings.hidden_sizes:
        raise InputError("layer_norm cannot apply: it needs hidden_sizes.")
    if settings.encoder in ("nature", "small", "grid"):
        if not convolves(task.interface, settings.encoder):
            raise InputError(
                f"encoder={settings.encoder} cannot apply: it needs image observations."
            )
    if settings.network == "armwise":
        is_tabular = all(isinstance(side.space, spaces.Discrete) for side in (observation, action))
        if not (is_tabular and settings.meta and settings.memory != "none"):
            raise InputError(
                "network=armwise needs --meta, --memory, and Discrete observations and actions."
            )
    if strays := [a for a in settings.allowed_actions if not action.space.contains(a)]:
        raise InputError(f"allowed_actions: {strays[0]} is not in {action.space}.")
    for leaf in action.leaves if settings.box_policy == "angular" else ():
        low, high = leaf.bounds
        has_room = leaf.size > 1 and low.max() <= -1 and high.min() >= 1
        if leaf.is_box and not (has_room and leaf.space.dtype.kind == "f"):
            raise InputError(
                f"box_policy=angular gives unit vectors, so {leaf.label} needs two or more float "
                "components, each reaching from -1 to 1."
            )


def _units(settings: Settings) -> int:
    """How many pieces a rollout can be shuffled in."""
    return settings.num_processes * (settings.num_steps if settings.memory == "none" else 1)


def _check_rollout(settings: Settings, task: Task) -> None:
    if getattr(settings, "num_minibatches", 1) > _units(settings):
        unit = "steps" if settings.memory == "none" else "sequences (one per environment)"
        raise InputError(f"num_minibatches may be at most a rollout's {_units(settings)} {unit}.")
    if (settings.num_workers or 1) > settings.num_processes:
        raise InputError(f"num_workers may be at most num_processes, {settings.num_processes}.")
    resources.check_memory(settings, task)
