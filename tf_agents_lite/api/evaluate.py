"""`evaluate` and `certify`: playing a run's policy."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.analysis.statistics import half_interval, interval_around
from tf_agents_lite.analysis.teachers import Teacher, named_function, teacher_from
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.config.commands import (
    CertifySettings,
    EvalSettings,
    PlaySettings,
    PolicySettings,
)
from tf_agents_lite.config.fields import Values, fields_of, parsed
from tf_agents_lite.config.logs import LogSettings
from tf_agents_lite.data import COST
from tf_agents_lite.envs.definition import EnvDefinition, GivenEnv
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.recording import check_can_show, recorded
from tf_agents_lite.errors import InputError, listed, notice, refuse_obstacles
from tf_agents_lite.experiment import loading
from tf_agents_lite.experiment.loading import CustomObjects, RunPath
from tf_agents_lite.experiment.reporting import facts_of
from tf_agents_lite.networks.architecture import SKILL, check_can_bound
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name, unused_name

# A rule takes those settings of playing that do not choose a policy, or where it computes.
_RULE_SETTINGS = {*fields_of(PlaySettings), "log_info"} - {"device", *fields_of(PolicySettings)}
_FILE_NAMES = {"trace": "trace.npz", "record": "video.mp4", "record_observations": "frames.mp4"}


@keyword_errors()
def evaluate(
    directory: RunPath | Bandit | Callable[..., object],
    *,
    env: GivenEnv | None = None,
    custom_objects: CustomObjects = None,
    **settings: object,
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


@keyword_errors()
def certify(
    directory: RunPath, *, env: GivenEnv | None = None, **settings: object
) -> dict[str, Any]:
    """Find which of a DQN's actions are robust, and return what `certify --json` prints.

    Args:
        directory: the folder of a run with Q-values.
        env: makes the environment, if it is not the run's own or has no id.
        **settings: the flags of the `certify` command. `epsilon` is required.
    """
    wanted, folder = parsed(CertifySettings, settings), RunFolder(directory)
    if wanted.epsilon is None:
        raise InputError("certify needs the size of the change, as in --epsilon=0.01.")
    saved = loading.read_policy(folder, wanted)
    if not saved.architecture.outputs.has_q_values:
        raise InputError(
            f"certify bounds Q-values, so it needs a run of dqn, not of {saved.settings['algo']}."
        )
    saved, env_def = loading.open_policy(folder, wanted, env)
    check_can_bound(saved.spec, saved.network, "certify")
    actor = loading.actor_of(saved, wanted, None, wanted.device)
    from tf_agents_lite.analysis.certification import certify_policy

    figures = certify_policy(actor, env_def, wanted, wanted.epsilon)
    return facts_of(saved, folder, wanted, env_def) | figures


def _evaluate_rule(rule: Callable[..., object], env: GivenEnv | None, settings: Values) -> Values:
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


def _across_seeds(folder: RunFolder, wanted: EvalSettings, play: Callable) -> Values:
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
    whole["action_mode"] = " or ".join(sorted({x["action_mode"] for x in each.values()}))
    whole["std_return"] = float(np.std([result["mean_return"] for result in each.values()]))
    whole["capped_episodes"] = sum(result["capped_episodes"] for result in each.values())
    # Each seed has its own of these.
    for name in ("stay_probability", "skills", "best_skill", "seats", "wins", "draws", "losses"):
        whole.pop(name, None)
    for key in first.get("info", ()):
        means, totals = (
            np.array([x["info"][key][part] for x in each.values()]) for part in ("mean", "total")
        )
        row = {"mean": float(means.mean()), "total": float(totals.mean())}
        whole["info"] = whole["info"] | {key: row | {"total_ci95": half_interval(totals)}}
    if "mean_cost" in first:
        whole["cost_interval"] = interval_around(whole["mean_cost"], whole["cost_ci95"])
    if "keeps_limit" in first:
        whole["keeps_limit"] = all(result["keeps_limit"] for result in each.values())
    return whole


def play_policy(
    folder: RunFolder,
    wanted: EvalSettings,
    env: GivenEnv | None,
    objects: CustomObjects,
    live: Checkpoint | None = None,
    like: EnvDefinition | None = None,
) -> Values:
    """Evaluate one run's policy: the `live` one, or else the one that `wanted` names.

    New copies repeat the requests of `like`, and add to its count of steps.
    """
    saved, env_def = loading.open_policy(folder, wanted, env, live)
    if like is not None:
        like.extra_steps.add(env_def.extra_steps.total)
        env_def = dataclasses.replace(env_def, requests=like.requests, extra_steps=like.extra_steps)
    opponent = wanted.opponent or ("random" if saved.settings.get("self_play") else "self")
    rival = _rival(opponent, wanted, env_def)
    if (limit := saved.settings.get("cost_limit")) is not None:
        wanted = dataclasses.replace(wanted, log_info=(*wanted.log_info, COST))
    files = _files(folder, wanted, env_def, saved)
    per_trial = saved.network.episodes_per_trial
    episodes = wanted.episodes(env_def.family.default_episodes, per_trial)
    if episodes % per_trial:
        notice(
            f"A trial has {per_trial} episodes, so the last one is cut short. "
            "For a fair score, make --num_episodes a multiple of that."
        )
    if wanted.is_watched:
        shown = (files.get("record"), files.get("record_observations"), wanted.render)
        check_can_show(env_def, *shown)
        env_def = recorded(env_def, episodes, *shown)
    actor = loading.actor_of(saved, wanted, objects, wanted.device)
    from tf_agents_lite.analysis import matches, scoring, skills

    result = facts_of(saved, folder, wanted, env_def)
    result["action_mode"] = "stochastic" if actor.stochastic else "deterministic"
    if saved.architecture.input_size(SKILL):
        result |= skills.score_skills(actor, saved, env_def, wanted, files)
    elif opponent != "self":
        as_actor = functools.partial(loading.actor_of, wanted=wanted, objects=objects)
        other = as_actor(rival, device=wanted.device) if isinstance(rival, Checkpoint) else rival
        name = opponent if isinstance(opponent, str) else getattr(opponent, "__name__", "function")
        result |= {"opponent": name} | matches.score_match(actor, other, env_def, wanted)
    else:
        result |= scoring.score(actor, env_def, wanted, files)
    if limit is not None and "mean_cost" in result:
        result |= {"cost_limit": limit, "keeps_limit": result["mean_cost"] <= limit}
    return result | {"files": {name: str(path) for name, path in files.items()}}


def _rival(
    opponent: str | Callable[..., object], wanted: EvalSettings, env_def: EnvDefinition
) -> Checkpoint | Teacher | None:
    """The run's policy or the function that `opponent` stands for, if it is one of those."""
    if wanted.opponent is not None:
        refuse_obstacles("opponent", {"two or more agents": len(env_def.spec.agents) < 2})
    if opponent != "self" and (wanted.trace or wanted.plot_memory):
        raise InputError("trace and plot_memory cannot apply: they need --opponent=self.")
    if opponent in ("random", "self"):
        return None
    if function := named_function(opponent):
        return teacher_from(function)
    try:
        return loading.in_every_seat(RunFolder(str(opponent)).read_policy("final"), env_def)
    except InputError as error:
        choices = "random, self, a run of this game, or module:function"
        raise InputError(f"opponent takes {choices}. {error}") from error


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
    network, family = saved.network, env_def.family
    has_skills = saved.architecture.input_size(SKILL)
    adapts = network.meta or network.episodes_per_trial > 1
    has_figure = has_skills or adapts or (family.figure and family.is_meta_task)
    if wanted.plot is not None:
        if not (has_figure or family.figure):
            needed = "a bandit, TwoStep-v0, a meta policy, or all of a DIAYN run's skills"
            raise InputError(f"plot cannot apply: it needs {needed}.")
        files["plot"] = Path(wanted.plot).expanduser()
    elif has_figure and os.access(folder.path, os.W_OK):
        files["plot"] = unused_name(folder.path / "eval" / f"{label}.png")
    if wanted.plot_memory is not None:
        obstacles = {
            "a policy with memory": network.memory == "none" and network.network != "posterior",
            "--skill": has_skills,
        }
        refuse_obstacles("plot_memory", obstacles)
        files["plot_memory"] = Path(wanted.plot_memory).expanduser()
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Each output needs a file of its own.")
    for name, path in files.items():
        if name not in _FILE_NAMES:
            check_plot_name(path, name)
        check_new_file(path)
    return files
