"""`load` and `evaluate`: reading a run's policy, and playing it."""

import dataclasses
import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.backend import runtime
from tf_agents_lite.config.commands import EvalSettings, PlaySettings, PolicySettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.envs.adapters.recording import check_can_show, recorded
from tf_agents_lite.envs.definition import EnvDefinition, Factory
from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.experiment.describing import facts_of
from tf_agents_lite.experiment.loading import (
    CustomObjects,
    RunPath,
    chosen_policy,
    env_for,
    fitted_spec,
    following_skill,
    named_objects,
)
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name, unused_name
from tf_agents_lite.spaces import EnvSpec, GraphSize

if TYPE_CHECKING:
    from tf_agents_lite.policies.policy import Policy

_FILE_NAMES = {"trace": "trace.npz", "record": "video.mp4", "record_observations": "frames.mp4"}


def load(
    directory: RunPath,
    checkpoint: str | int = "final",
    custom_objects: CustomObjects = None,
    *,
    arms: int | None = None,
    seed: int | None = None,
    column: int | None = None,
    skill: int | None = None,
    max_nodes: int | None = None,
    max_edges: int | None = None,
) -> "Policy":
    """Return a run's policy. It needs no environment, and imports nothing that the run names.

    Args:
        checkpoint: `final` (the latest), `best`, or the step of a checkpoint.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        arms: another number of arms, for an armwise network.
        seed: for the actions that `act` samples.
        column: which task's, of a progressive network; from 0, and by default the newest.
        skill: which to follow, of a DIAYN run's.
        max_nodes, max_edges: room for other Graphs than it was trained on.
    """
    wanted = parsed(PolicySettings, {"checkpoint": checkpoint, "column": column, "skill": skill})
    saved = following_skill(chosen_policy(RunFolder(directory), wanted), wanted.skill)
    spec = saved.spec
    if arms is not None:
        if saved.header["actor"]["settings"]["network"] != "armwise" or not 2 <= arms <= 1000:
            raise InputError("arms takes 2 to 1,000, and a policy trained with network=armwise.")
        kept = (spec.masked, spec.time_limit)
        spec = EnvSpec(spec.observation.space, spaces.Discrete(arms), *kept)
    if max_nodes is not None or max_edges is not None:
        room = parsed(PlaySettings, {"max_nodes": max_nodes, "max_edges": max_edges})
        spec = _with_room(spec, saved.network, room)
    runtime.load_tensorflow()
    from tf_agents_lite.policies.policy import Policy, load_actor

    return Policy(load_actor(saved, custom_objects, spec), seed)


def _with_room(own: EnvSpec, network: NetworkSettings, room: PlaySettings) -> EnvSpec:
    if own.graph_size is None:
        raise InputError("max_nodes and max_edges cannot apply: they need Graph observations.")
    size = GraphSize(room.max_nodes or own.graph_size.nodes, room.max_edges or own.graph_size.edges)
    actions: Any = own.action.space
    if room.max_nodes and network.pick_node and not network.meta:
        actions = spaces.Discrete(size.nodes, start=actions.start)
    return type(own)(own.observation.space, actions, own.masked, own.time_limit, size)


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
    for name in ("stay_probability", "skills", "best_skill"):  # each seed's own
        whole.pop(name, None)
    return whole


def _play(
    folder: RunFolder, wanted: EvalSettings, env: Factory | None, custom_objects: CustomObjects
) -> dict[str, Any]:
    saved = chosen_policy(folder, wanted)
    if wanted.skill is not None or wanted.render or any(getattr(wanted, x) for x in _FILE_NAMES):
        saved = following_skill(saved, wanted.skill)
    trained = saved.settings
    env_def = env_for(trained, wanted, env)
    own = saved.spec
    spec = fitted_spec(own, saved.network, env_def)
    if trained["meta"] and own.time_limit and (env_def.spec.time_limit or 0) > own.time_limit:
        notice(
            f"The policy was trained on {own.time_limit} steps; after them it acts as on the last."
        )
    files = _files(folder, wanted, env_def, saved.open_skills > 0)
    is_watched = wanted.render or "record" in files or "record_observations" in files
    episodes = wanted.num_episodes or trained["episodes_per_trial"] * (
        1 if is_watched else env_def.family.default_episodes
    )
    if episodes % trained["episodes_per_trial"]:
        notice(
            f"A trial has {trained['episodes_per_trial']} episodes, so the last one is cut short. "
            "For a fair score, make --num_episodes a multiple of that."
        )
    if is_watched:
        shown = (files.get("record"), files.get("record_observations"), wanted.render)
        check_can_show(env_def, *shown)
        env_def = recorded(env_def, episodes, *shown)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.scoring import score
    from tf_agents_lite.policies.policy import load_actor

    actor = load_actor(saved, named_objects(wanted, custom_objects), spec)
    facts = facts_of(saved, folder, wanted, env_def)
    facts["action_mode"] = "stochastic" if wanted.stochastic else "deterministic"
    if saved.open_skills:
        from tf_agents_lite.analysis.skills import score_skills

        return facts | score_skills(actor, saved, env_def, wanted, episodes, files)
    return facts | score(actor, env_def, wanted, episodes, is_watched, files)


def _files(
    folder: RunFolder, wanted: EvalSettings, env_def: EnvDefinition, has_skills: bool
) -> dict[str, Path]:
    """Where each output goes. Named files must be new; default ones are numbered."""
    files = {}
    label = re.sub(r"[^\w.-]+", "-", env_def.name)
    for name, default in _FILE_NAMES.items():
        value = getattr(wanted, name)
        if value is not None:
            is_default = value.lower() == "true"
            path = (
                unused_name(folder.path / "eval" / f"{label}_{default}")
                if is_default
                else Path(value)
            )
            files[name] = path.expanduser()
    if wanted.plot is not None:
        files["plot"] = Path(wanted.plot).expanduser()
        if not (env_def.family.figure or has_skills):
            raise InputError(
                "plot cannot apply: it needs a built-in bandit, TwoStep-v0, or all of a DIAYN "
                "run's skills."
            )
        check_plot_name(files["plot"], "plot")
    elif (env_def.family.figure or has_skills) and os.access(folder.path, os.W_OK):
        files["plot"] = unused_name(folder.path / "eval" / f"{label}.png")
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Each output needs a file of its own.")
    for path in files.values():
        check_new_file(path)
    return files
