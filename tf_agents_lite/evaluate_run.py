"""`load` and `evaluate`: reading a run's policy, and playing it."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite import runtime
from tf_agents_lite.config.commands import EvalSettings, PlaySettings, PolicySettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.envs.recording import check_can_show, recorded
from tf_agents_lite.envs.task import Factory, Task, find_task
from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.resuming import check_needs_no_import
from tf_agents_lite.runs.archive import Archive
from tf_agents_lite.runs.folder import RunFolder, check_new_file, check_plot_name, unused
from tf_agents_lite.spaces import Interface

if TYPE_CHECKING:
    from tf_agents_lite.runs.policy import Policy

RunPath = str | os.PathLike[str]
CustomObjects = Mapping[str, Any] | None

_DEFAULT_EPISODES = {"atari": 10, "bandit": 2000, "meta_mdp": 2000}
_FILE_NAMES = {"trace": "trace.npz", "record": "video.mp4", "record_observations": "frames.mp4"}


def load(
    directory: RunPath,
    checkpoint: str | int = "final",
    custom_objects: CustomObjects = None,
    *,
    arms: int | None = None,
    seed: int | None = None,
) -> "Policy":
    """Return a run's policy. It needs no environment, and imports nothing that the run names.

    Args:
        checkpoint: `final` (the latest), `best`, or the step of a checkpoint.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        arms: another number of arms, for an armwise network.
        seed: for the actions that `act` samples.
    """
    saved = RunFolder(directory).read_policy(checkpoint)
    interface = Interface.from_json(saved.header["actor"]["interface"])
    if arms is not None:
        if saved.header["actor"]["settings"]["network"] != "armwise" or not 2 <= arms <= 1000:
            raise InputError("arms takes 2 to 1,000, and a policy trained with network=armwise.")
        kept = (interface.masked, interface.time_limit)
        interface = Interface(interface.observation.space, spaces.Discrete(arms), *kept)
    runtime.load_tensorflow()
    from tf_agents_lite.runs.policy import Policy, load_actor

    return Policy(load_actor(saved, custom_objects, interface), seed)


def evaluate(
    directory: RunPath,
    *,
    env: Factory | None = None,
    custom_objects: CustomObjects = None,
    **settings: Any,
) -> dict[str, Any]:
    """Play a run's policy, and return what `eval --json` prints. Keywords are `eval`'s flags."""
    wanted = parsed(EvalSettings, settings)
    folder = RunFolder(directory)
    play = functools.partial(_play, env=env, custom_objects=custom_objects)
    return _across_seeds(folder, wanted, play) if folder.seed_runs() else play(folder, wanted)


def _across_seeds(folder: RunFolder, wanted: EvalSettings, play: Any) -> dict[str, Any]:
    """Every seed's run on the same episodes. Means and intervals are across the runs."""
    from tf_agents_lite.analysis.statistics import half_interval

    for name in ("plot", "render", *_FILE_NAMES):
        if getattr(wanted, name):
            raise InputError(f"{name} needs one run. Name a seed's folder, within {folder.path}.")
    runs = {seed: run for seed, run in folder.seed_runs().items() if run.has_checkpoint}
    if unfinished := [seed for seed, run in folder.seed_runs().items() if not run.summary()]:
        notice(f"These seeds are unfinished: {listed(unfinished)}.")
    if not runs:
        raise InputError(f"{folder.path} has no checkpoint yet. Let it train a little longer.")
    for run in runs.values():
        run.read_policy(wanted.checkpoint)  # refuse before any of them plays
    each = {}
    for seed, run in runs.items():
        each[seed] = play(run, wanted)
        wanted = dataclasses.replace(wanted, baselines=False)  # they would score the same again
    first = next(iter(each.values()))
    whole = {**first, "run": str(folder.path), "files": {}, "seeds": each}
    for name in [
        name[5:] for name in first if name.startswith("mean_") and first[name] is not None
    ]:
        values = np.array([result[f"mean_{name}"] for result in each.values()])
        whole[f"mean_{name}"] = float(values.mean())
        if f"{name}_ci95" in first:
            whole[f"{name}_ci95"] = half_interval(values)
    whole["std_return"] = float(np.std([result["mean_return"] for result in each.values()]))
    whole["capped_episodes"] = sum(result["capped_episodes"] for result in each.values())
    whole.pop("stay_probability", None)
    return whole


def _play(
    folder: RunFolder, wanted: EvalSettings, env: Factory | None, custom_objects: CustomObjects
) -> dict[str, Any]:
    saved = folder.read_policy(wanted.checkpoint)
    trained = saved.settings
    task = task_for(trained, wanted, env)
    own = Interface.from_json(saved.header["actor"]["interface"])
    interface = fitted_interface(own, trained["network"], task)
    if trained["meta"] and own.time_limit and (task.interface.time_limit or 0) > own.time_limit:
        notice(
            f"The policy was trained on {own.time_limit} steps; after them it acts as on the last."
        )
    files = _files(folder, wanted, task)
    is_watched = wanted.render or "record" in files or "record_observations" in files
    episodes = wanted.num_episodes or trained["episodes_per_trial"] * (
        1 if is_watched else default_episodes(task)
    )
    if episodes % trained["episodes_per_trial"]:
        notice(
            f"A trial has {trained['episodes_per_trial']} episodes, so the last one is cut short. "
            "For a fair score, make --num_episodes a multiple of that."
        )
    if is_watched:
        shown = (files.get("record"), files.get("record_observations"), wanted.render)
        check_can_show(task, *shown)
        task = recorded(task, episodes, *shown)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.scoring import score
    from tf_agents_lite.runs.policy import load_actor

    actor = load_actor(saved, named_objects(wanted, custom_objects), interface)
    facts = facts_of(saved, folder, wanted, task)
    facts["action_mode"] = "stochastic" if wanted.stochastic else "deterministic"
    return facts | score(actor, task, wanted, episodes, is_watched, files)


def default_episodes(task: Task) -> int:
    return _DEFAULT_EPISODES.get(task.family or "", 100)


def facts_of(saved: Archive, folder: RunFolder, wanted: PlaySettings, task: Task) -> dict[str, Any]:
    """Which policy played, and where."""
    is_best = saved.path.name == "best.npz"
    return {
        "run": str(folder.path),
        "checkpoint": "best" if is_best else wanted.checkpoint.lower().replace("best", "final"),
        "step": saved.header["step"],
        "env_name": task.name,
        "env_kwargs": dict(task.kwargs),
        "seed": wanted.seed,
        "network": saved.settings["network"],
        "learning_signal": saved.settings.get("learning_signal", "reward"),
        "description": describe_network(saved.settings, task.family == "bandit"),
    }


def named_objects(wanted: PolicySettings, custom_objects: CustomObjects) -> dict[str, Any]:
    """The caller's custom objects, and all that the module of `--encoder` defines."""
    name = (wanted.encoder or "").partition(":")[0]
    defined = vars(runtime.import_module(name)) if name else {}
    usable = {
        key: value
        for key, value in defined.items()
        if hasattr(value, "from_config") or getattr(value, "__module__", "") == name
    }
    return {**usable, **(custom_objects or {})}


def fitted_interface(own: Interface, network: str, task: Task) -> Interface:
    """The interface with which a policy trained on `own` can play `task`."""
    other = task.interface
    is_armwise = network == "armwise" and isinstance(other.action.space, spaces.Discrete)
    for side in ("observation",) if is_armwise else ("observation", "action"):
        mine, theirs = getattr(own, side), getattr(other, side)
        if _outline(mine, side) != _outline(theirs, side):
            raise InputError(
                f"The policy's {side} space is {mine.space}, but {task.name} has {theirs.space}."
            )
    return Interface(own.observation.space, other.action.space, other.masked, own.time_limit)


def describe_network(settings: Mapping[str, Any], is_bandit: bool) -> str:
    sizes = "-".join(map(str, settings["hidden_sizes"]))
    parts = [f"{settings['encoder']} encoder"] * (settings["encoder"] != "auto")
    if settings["network"] == "plain" and sizes:
        parts.append(f"dense {sizes}")
    if settings["memory"] != "none":
        shared = " shared by all arms" * (settings["network"] == "armwise")
        parts.append(f"{settings['memory'].upper()} {settings['memory_size']}{shared}")
    parts += ["meta inputs"] * settings["meta"]
    parts += [f"{'dueling ' * settings['dueling']}Q-values"] if "dueling" in settings else []
    text = f"{settings['network']} ({', '.join(parts)})" if parts else settings["network"]
    if settings.get("learning_signal") == "regret":
        return f"{text}; the simulator's arm means shaped learning (expected regret)"
    return f"{text}; learning used sampled rewards alone" if is_bandit else text


def _outline(layout: Any, side: str) -> list[Any]:
    """What must agree for the same network to apply; an observation's bounds need not."""
    return [
        (leaf.path, type(leaf.space), leaf.shape)
        + (
            tuple(bound.tolist() for bound in leaf.bounds)
            if side == "action" or not leaf.is_box
            else ()
        )
        for leaf in layout.leaves
    ]


def task_for(trained: Mapping[str, Any], wanted: PlaySettings, factory: Factory | None) -> Task:
    own_name = trained["env_name"]
    name, kwargs, limit = wanted.env_name, wanted.env_kwargs, wanted.max_episode_steps
    if name is None and factory is None:
        if own_name is None:
            raise InputError(
                "This run was given its environment from Python. Pass env= to tal.evaluate, or "
                "name one with --env_name."
            )
        check_needs_no_import({"env_name": own_name})
        name = own_name
    if (name or "").rpartition(":")[2] == (own_name or "").rpartition(":")[2]:
        kwargs, limit = {**trained["env_kwargs"], **kwargs}, limit or trained["max_episode_steps"]
    if kwargs.get("render_mode") == "human":
        kwargs = {key: value for key, value in kwargs.items() if key != "render_mode"}
    task = find_task(name, kwargs, factory, limit, trained["screen_size"])
    # A policy trained through Gymnasium's preprocessing is played through it too.
    keeps_adapter = task.family == "atari" and trained["env_backend"] == "gymnasium"
    return dataclasses.replace(task, allows_native=False) if keeps_adapter else task


def _files(folder: RunFolder, wanted: EvalSettings, task: Task) -> dict[str, Path]:
    """Where each output goes. Named files must be new; default ones are numbered."""
    files = {}
    label = re.sub(r"[^\w.-]+", "-", task.name)
    for name, default in _FILE_NAMES.items():
        value = getattr(wanted, name)
        if value is not None:
            is_default = value.lower() == "true"
            path = (
                unused(folder.path / "eval" / f"{label}_{default}") if is_default else Path(value)
            )
            files[name] = path.expanduser()
    if wanted.plot is not None:
        files["plot"] = Path(wanted.plot).expanduser()
        if task.figure is None:
            raise InputError("plot cannot apply: it needs a built-in bandit or TwoStep-v0.")
        check_plot_name(files["plot"], "plot")
    elif task.figure and os.access(folder.path, os.W_OK):
        files["plot"] = unused(folder.path / "eval" / f"{label}.png")
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Each output needs a file of its own.")
    for path in files.values():
        check_new_file(path)
    return files
