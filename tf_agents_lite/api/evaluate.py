"""`load` and `evaluate`: reading a run's policy, and playing it."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.analysis.teachers import teacher_from
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.config.commands import EvalSettings, PlaySettings, PolicySettings
from tf_agents_lite.config.fields import fields_of, parsed
from tf_agents_lite.config.logs import LogSettings
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.envs.definition import EnvDefinition, GivenEnv
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.recording import check_can_show, recorded
from tf_agents_lite.errors import InputError, listed, notice, refuse_obstacles
from tf_agents_lite.experiment import loading
from tf_agents_lite.experiment.loading import CustomObjects, RunPath
from tf_agents_lite.experiment.reporting import facts_of
from tf_agents_lite.experiment.skills import following_skill
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name, unused_name
from tf_agents_lite.spaces import EnvSpec, GraphSize

if TYPE_CHECKING:
    from tf_agents_lite.policies.policy import Policy

_RULE_SETTINGS = {
    "num_episodes",
    "seed",
    "env_name",
    "env_kwargs",
    "max_episode_steps",
    "max_nodes",
    "max_edges",
}
_FILE_NAMES = {"trace": "trace.npz", "record": "video.mp4", "record_observations": "frames.mp4"}


@keyword_errors()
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
        directory: the run's folder.
        checkpoint: `final` (the latest), `best`, or the step of a checkpoint.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        arms: another number of arms, for an armwise or posterior network.
        seed: for the actions that `act` samples.
        column: which column of a progressive network; from 0, and by default the newest.
        skill: which of a DIAYN run's skills to follow.
        max_nodes, max_edges: the padded size of Graphs, if it is to differ from training's.
    """
    wanted = parsed(PolicySettings, {"checkpoint": checkpoint, "column": column, "skill": skill})
    saved = loading.chosen_policy(RunFolder(directory), wanted)
    saved = following_skill(saved, wanted.skill)
    spec = saved.spec
    if arms is not None:
        if saved.network.network == "plain" or not 2 <= arms <= 1000:
            raise InputError("arms takes 2 to 1,000, and an armwise or posterior network.")
        spec = dataclasses.replace(spec, action_space=spaces.Discrete(arms))
    if max_nodes is not None or max_edges is not None:
        limits = parsed(PlaySettings, {"max_nodes": max_nodes, "max_edges": max_edges})
        spec = _with_graph_size(spec, saved.network, limits)
    runtime.load_tensorflow()
    from tf_agents_lite.policies.factory import load_actor
    from tf_agents_lite.policies.policy import Policy

    return Policy(load_actor(saved, custom_objects, spec), seed)


def _with_graph_size(own: EnvSpec, network: NetworkSettings, limits: PlaySettings) -> EnvSpec:
    if own.graph_size is None:
        raise InputError("max_nodes and max_edges cannot apply: they need Graph observations.")
    nodes, edges = own.graph_size
    size = GraphSize(limits.max_nodes or nodes, limits.max_edges or edges)
    actions: Any = own.action.space
    picks_one = network.pick_node and isinstance(actions, spaces.Discrete)
    if limits.max_nodes and picks_one and not network.meta:
        actions = spaces.Discrete(size.nodes, start=actions.start)
    return dataclasses.replace(own, action_space=actions, graph_size=size)


@keyword_errors()
def evaluate(
    directory: RunPath | Bandit | Callable[..., Any],
    *,
    env: GivenEnv | None = None,
    custom_objects: CustomObjects = None,
    **settings: Any,
) -> dict[str, Any]:
    """Play a run's policy, and return what `eval --json` prints.

    Args:
        directory: the run's folder, or a folder of seeds. Or a hand-written rule to score on the
            same episodes: a function of `(observation)` or `(env, observation)`, and of
            `action_mask` too if it has such a parameter. With `logged_data`, a run, a `Bandit`, or
            a function from a row of the log to an arm or to a dict of probabilities.
        env: as for `train`, if it is not the run's own or has no id.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        **settings: the flags of the `eval` command, such as `num_episodes`.
    """
    if settings.get("logged_data") is not None and env is None:
        from tf_agents_lite.api.logged import evaluate_on_log

        return evaluate_on_log(directory, settings, custom_objects)
    if callable(directory):
        return _evaluate_rule(directory, env, settings)
    if isinstance(directory, Bandit):
        raise InputError("A Bandit is judged by a log: give logged_data, and no env.")
    folder = RunFolder(directory)
    wanted = parsed(EvalSettings, settings)
    for name in filter(functools.partial(getattr, wanted), fields_of(LogSettings)):
        raise InputError(f"{name} cannot apply: it needs a log in place of an environment.")
    play = functools.partial(play_policy, env=env, objects=custom_objects)
    return _across_seeds(folder, wanted, play) if folder.seed_runs() else play(folder, wanted)


def _evaluate_rule(
    rule: Callable[..., Any], env: GivenEnv | None, settings: dict[str, Any]
) -> dict[str, Any]:
    wanted = parsed(EvalSettings, settings)
    for name in sorted(settings.keys() - _RULE_SETTINGS):
        raise InputError(f"{name} cannot apply: it needs a run, not a function.")
    limits = (wanted.max_nodes, wanted.max_edges)
    env_def = find_env(
        wanted.env_name, wanted.env_kwargs, env, wanted.max_episode_steps, graph_limits=limits
    )
    refuse_obstacles("A rule", {"single environments, not a VectorEnv": env_def.vector.size})
    teacher = teacher_from(rule)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.rules import score_rule

    return {"env_name": env_def.name, "seed": wanted.seed} | score_rule(teacher, env_def, wanted)


def _across_seeds(folder: RunFolder, wanted: EvalSettings, play: Callable) -> dict[str, Any]:
    """Every seed's run on the same episodes. Means and intervals are across the runs."""
    for name in ("plot", "plot_memory", "render", *_FILE_NAMES):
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
    for name in [key[5:] for key in first if key.startswith("mean_") and first[key] is not None]:
        values = np.array([result[f"mean_{name}"] for result in each.values()])
        whole[f"mean_{name}"] = float(values.mean())
        if f"{name}_ci95" in first:
            whole[f"{name}_ci95"] = half_interval(values)
    whole["std_return"] = float(np.std([result["mean_return"] for result in each.values()]))
    whole["capped_episodes"] = sum(result["capped_episodes"] for result in each.values())
    # Each seed has its own of these.
    for name in ("stay_probability", "skills", "best_skill", "seats", "wins", "draws", "losses"):
        whole.pop(name, None)
    return whole


def play_policy(
    folder: RunFolder,
    wanted: EvalSettings,
    env: GivenEnv | None,
    objects: CustomObjects,
    live: Checkpoint | None = None,
    like: EnvDefinition | None = None,
) -> dict[str, Any]:
    """Evaluate one run's policy: the `live` one, or else the one that `wanted` names.

    The copies get the requests that those of `like` have had, and their steps count with its.
    """
    saved = loading.chosen_policy(folder, wanted, live)
    if wanted.skill is not None or wanted.render or any(getattr(wanted, x) for x in _FILE_NAMES):
        saved = following_skill(saved, wanted.skill)
    env_def = loading.env_for(saved.settings, wanted, env)
    if like is not None:
        like.extra_steps.add(env_def.extra_steps.total)
        env_def = dataclasses.replace(env_def, requests=like.requests, extra_steps=like.extra_steps)
    spec, horizon = loading.fitted_spec(saved.spec, saved.network, env_def), saved.spec.time_limit
    if saved.network.meta and horizon and (env_def.spec.time_limit or 0) > horizon:
        notice(f"The policy was trained on {horizon} steps; after them it acts as on the last.")
    opponent = wanted.opponent or ("random" if saved.settings.get("self_play") else "self")
    rival = _saved_opponent(opponent, wanted, env_def)
    files = _files(folder, wanted, env_def, saved)
    is_watched = wanted.render or "record" in files or "record_observations" in files
    per_trial = saved.network.episodes_per_trial
    trials = 1 if is_watched else env_def.family.default_episodes
    episodes = wanted.num_episodes or per_trial * trials
    if episodes % per_trial:
        notice(
            f"A trial has {per_trial} episodes, so the last one is cut short. "
            "For a fair score, make --num_episodes a multiple of that."
        )
    if is_watched:
        shown = (files.get("record"), files.get("record_observations"), wanted.render)
        check_can_show(env_def, *shown)
        env_def = recorded(env_def, episodes, *shown)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.scoring import score
    from tf_agents_lite.policies.factory import load_actor

    objects = loading.named_objects(wanted, objects)
    actor = load_actor(saved, objects, spec, wanted.device)
    facts = facts_of(saved, folder, wanted, env_def)
    if wanted.stochastic is not None:
        actor.stochastic = wanted.stochastic
    facts["action_mode"] = "stochastic" if actor.stochastic else "deterministic"
    if saved.architecture.input_size(SKILL):
        from tf_agents_lite.analysis.skills import score_skills

        return facts | score_skills(actor, saved, env_def, wanted, episodes, files)
    if opponent != "self":
        from tf_agents_lite.analysis.matches import score_match

        other = load_actor(rival[0], objects, rival[1], wanted.device) if rival else None
        facts["opponent"] = opponent
        return facts | score_match(actor, other, env_def, wanted, episodes, files)
    return facts | score(actor, env_def, wanted, episodes, files)


def _saved_opponent(
    opponent: str, wanted: EvalSettings, env_def: EnvDefinition
) -> tuple[Checkpoint, EnvSpec] | None:
    """The policy of the run that `opponent` names, if it names one, and the spec to fit it to."""
    if wanted.opponent is not None:
        refuse_obstacles("opponent", {"two or more agents": len(env_def.spec.agents) < 2})
    if opponent != "self" and (wanted.trace or wanted.plot_memory):
        raise InputError("trace and plot_memory cannot apply: they need --opponent=self.")
    if opponent in ("random", "self"):
        return None
    try:
        saved = RunFolder(opponent).read_policy("final")
        return saved, loading.fitted_spec(saved.spec, saved.network, env_def)
    except InputError as error:
        raise InputError(f"opponent takes random, self, or a run of this game. {error}") from error


def _files(
    folder: RunFolder, wanted: EvalSettings, env_def: EnvDefinition, saved: Checkpoint
) -> dict[str, Path]:
    """Where each output goes. Named files must be new; default ones are numbered."""
    files = {}
    label = re.sub(r"[^\w.-]+", "-", env_def.name)
    for name, default in _FILE_NAMES.items():
        if (value := getattr(wanted, name)) is not None:
            numbered = unused_name(folder.path / "eval" / f"{label}_{default}")
            files[name] = numbered if value.lower() == "true" else Path(value).expanduser()
    network, family, has_skills = (
        saved.network,
        env_def.family,
        saved.architecture.input_size(SKILL),
    )
    adapts = network.meta or network.episodes_per_trial > 1
    has_figure = has_skills or adapts or (family.figure and family.is_meta_task)
    if wanted.plot is not None:
        if not (has_figure or family.figure):
            needed = "a bandit, TwoStep-v0, a meta policy, or all of a DIAYN run's skills"
            raise InputError(f"plot cannot apply: it needs {needed}.")
        files["plot"] = Path(wanted.plot).expanduser()
        check_plot_name(files["plot"], "plot")
    elif has_figure and os.access(folder.path, os.W_OK):
        files["plot"] = unused_name(folder.path / "eval" / f"{label}.png")
    if wanted.plot_memory is not None:
        obstacles = {
            "a policy with memory": network.memory == "none" and network.network != "posterior",
            "--skill": has_skills,
        }
        refuse_obstacles("plot_memory", obstacles)
        files["plot_memory"] = Path(wanted.plot_memory).expanduser()
        check_plot_name(files["plot_memory"], "plot_memory")
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Each output needs a file of its own.")
    for path in files.values():
        check_new_file(path)
    return files
