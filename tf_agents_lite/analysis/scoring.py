"""Scores a policy, and on the built-in bandits the classical rules on the same tasks."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.analysis import watchers
from tf_agents_lite.analysis.rules import rules_for
from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.config.commands import EvalSettings, PlaySettings
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.task import EPISODE_CAP, Task
from tf_agents_lite.errors import notice
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.rollout import Player
from tf_agents_lite.seeds import derive_seed
from tf_agents_lite.training.evaluation import Evaluator, Performer, Scores

_NAMED_APART = ("return", "length", "regret", "suboptimal")  # of the episodes' totals
_HOST_ENVS = 10
_CELLS_AT_ONCE = 2_000_000  # tasks x pulls x arms


def score(
    actor: Actor,
    task: Task,
    wanted: EvalSettings,
    episodes: int,
    is_watched: bool,
    files: Mapping[str, Path],
) -> dict[str, Any]:
    match = Match(actor, task, wanted, episodes, is_watched)
    per_trial = actor.settings.episodes_per_trial
    trace = watchers.Trace(task.is_meta_task, per_trial) if "trace" in files else None
    stays = watchers.StayCounts() if task.figure == "stays" else None
    keep = watchers.everything if trace else watchers.choices if task.is_meta_task else None
    result = match.play("agent", Performer(actor, wanted.stochastic, keep), [trace, stays])
    result |= {"env_backend": match.settings.env_backend, "baselines": None}
    if task.is_meta_task and wanted.baselines:
        rules = rules_for(registry.build_rules(registry.GRAPH_ENVS[task.name], task.rule_kwargs))
        result["baselines"] = {name: match.play(name, rule, []) for name, rule in rules.items()}
    if trace:
        trace.save(files["trace"])
    if stays:
        result["stay_probability"] = stays.probabilities()
    if "plot" in files:
        from tf_agents_lite.analysis import plots

        title = f"{task.name} {task.kwargs or ''}".strip() + f", {episodes:,} tasks"
        if stays:
            table = plots.draw_stay_probabilities(result["stay_probability"], files["plot"], title)
        else:
            table = plots.draw_bandit(match.curves, files["plot"], title)
        files = {**files, "plot_numbers": table}
    return result | {"files": {name: str(path) for name, path in files.items()}}


class Match:
    """The same episodes, for one player after another."""

    def __init__(
        self, actor: Actor, task: Task, wanted: PlaySettings, episodes: int, is_watched: bool
    ) -> None:
        self._task = task
        self._episodes = episodes
        self._per_trial = actor.settings.episodes_per_trial
        self._seed = derive_seed(wanted.seed, "evaluation")
        self._compute = Compute.choose(wanted.device, None, False, actor.convolves)
        self.curves: dict[str, Any] = {}
        trials = math.ceil(episodes / self._per_trial)
        if task.is_meta_task:
            cells = (task.interface.time_limit or 1) * task.interface.mask_size
            rounds = math.ceil(trials / np.clip(_CELLS_AT_ONCE // cells, 1, 2000))
            backend, size = "graph", math.ceil(trials / rounds)
        elif is_watched:
            backend, size = "gymnasium", 1
        else:
            backend = task.backend("auto") if task.family == "atari" else "gymnasium"
            size = min(trials, _HOST_ENVS)
        self.settings = EnvSettings(env_backend=backend, num_processes=size)

    def play(self, name: str, player: Player, watching: Sequence[Any]) -> dict[str, Any]:
        is_agent, curves = name == "agent", None
        info_keys: tuple[str, ...] = ()
        if self._task.family == "bandit":
            curves = watchers.BanditCurves()
            info_keys = ("best_mean", "means") if is_agent else ("best_mean",)
        # The rules are NumPy, which XLA cannot call.
        compute = self._compute if is_agent else dataclasses.replace(self._compute, xla=False)

        def watch(*chunk: Any) -> None:
            for watcher in filter(None, [curves, *watching]):
                watcher(*chunk)

        evaluator = Evaluator(self._task, self.settings, player, self._seed, compute, info_keys)
        with contextlib.closing(evaluator):
            cap = self._task.interface.time_limit or EPISODE_CAP
            scores = evaluator.play(self._episodes, self._per_trial, cap, watch)
        if scores.capped:
            notice(
                f"{scores.capped} episodes had not ended after {cap:,} steps, and were stopped "
                "there. Set a time limit with --max_episode_steps."
            )
        if curves:
            self.curves[name] = curves.curves()
        return _figures(scores, np.concatenate(curves.best_totals) if curves else None)


def _figures(scores: Scores, best_totals: np.ndarray | None) -> dict[str, Any]:
    returns = scores.totals["return"]
    figures: dict[str, Any] = {
        "episodes": len(returns),
        "capped_episodes": scores.capped,
        "std_return": float(returns.std()),
        "mean_length": float(scores.totals["length"].mean()),
    }
    share = None
    if best_totals is not None and best_totals.sum() > 0:
        # A ratio of means; these terms have that mean and, to first order, its variance.
        ratio = returns.sum() / best_totals.sum()
        share = ratio + (returns - ratio * best_totals) / best_totals.mean()
    samples = {
        "return": returns,
        "share_of_best": share,
        "regret": scores.totals.get("regret"),
        "suboptimal_pulls": scores.totals.get("suboptimal"),
    }
    samples |= {name: scores.totals[name] for name in scores.totals if name not in _NAMED_APART}
    for name, values in samples.items():
        figures[f"mean_{name}"] = None if values is None else float(values.mean())
        figures[f"{name}_ci95"] = None if values is None else half_interval(values, scores.trials)
    return figures
