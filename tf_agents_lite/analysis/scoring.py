"""Scores a policy, and on a bandit the classical rules on the same tasks."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from contextlib import chdir, closing
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.analysis import observers
from tf_agents_lite.analysis.adaptation import TASK, AdaptationCurve, MemorySample
from tf_agents_lite.analysis.fewer_copies import with_fewer_copies
from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.backend.compute import Compute, device_for
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.bandits.baselines import rules_for
from tf_agents_lite.config.commands import EvalSettings, PlaySettings
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.data import CollectPolicy
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.definition import EPISODE_CAP, EnvDefinition
from tf_agents_lite.errors import counted, notice
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.evaluation import Evaluator, Scores, shares

_NAMED_APART = ("return", "length", "regret", "suboptimal", "best_mean")  # of the episodes' totals
_HOST_ENVS = 10
_CELLS_AT_ONCE = 2_000_000  # tasks x pulls x arms
_MOST_DECISIONS = 500  # in one task, if the policy can split many pulls at once


def score(
    actor: Actor, env_def: EnvDefinition, wanted: EvalSettings, episodes: int, files: Mapping
) -> dict[str, Any]:
    """Play `episodes` episodes of `env_def`, and return the figures that `eval` reports.

    `files` maps the outputs that are wanted (trace, plot, record, ...) to their paths.
    """
    env_def = env_def.split(_MOST_DECISIONS if actor.settings.network == "posterior" else None)
    is_watched = bool(wanted.render or wanted.record or wanted.record_observations)
    suite = EvaluationSuite(actor, env_def, wanted, episodes, is_watched)
    per_trial, figure = actor.settings.episodes_per_trial, env_def.family.figure
    trace = observers.Trace(env_def.family.is_meta_task, per_trial) if "trace" in files else None
    stays = observers.StayCounts() if figure == "stays" else None
    adaptation = None
    if "plot" in files and not figure:
        adaptation = AdaptationCurve(per_trial, env_def.round_steps if suite.in_graph else None)
    memory = MemorySample(per_trial) if "plot_memory" in files else None
    keep = observers.everything if trace or memory else observers.choices if figure else None
    policy = ActorPolicy(actor, actor.stochastic, keep)
    info_keys = [TASK] if memory and figure != "regret" else []
    result = suite.play("agent", policy, [trace, stays, adaptation, memory], info_keys)
    result |= {"env_backend": suite.settings.env_backend, "baselines": None}
    if env_def.decisions:
        result["decisions"] = env_def.decisions
    # The rules learn within a trial, so a user's bandit must have trials that go on, and end.
    has_trials = per_trial * result["mean_length"] > 1 and not result["capped_episodes"]
    if wanted.baselines and not is_watched and (has_trials or env_def.family.is_meta_task):
        rules = rules_for(env_def, per_trial).items()
        result["baselines"] = {name: suite.play(name, rule, []) for name, rule in rules} or None
    if trace:
        trace.save(files["trace"])
    if stays:
        result["stay_probability"] = stays.probabilities()
    files = dict(files)
    if files.keys() & {"plot", "plot_memory"}:
        from tf_agents_lite.analysis import plots

        played = counted(math.ceil(episodes / per_trial), "task")
        title = f"{env_def.name} {env_def.kwargs or ''}".strip() + f", {played}"
        if stays and "plot" in files:
            stay = result["stay_probability"]
            files["plot_numbers"] = plots.draw_stay_probabilities(stay, files["plot"], title)
        elif adaptation:
            curve = (adaptation.curve(), adaptation.unit)
            files["plot_numbers"] = plots.draw_adaptation(*curve, files["plot"], title)
        elif "plot" in files:
            files["plot_numbers"] = plots.draw_bandit(suite.curves, files["plot"], title)
        if memory:
            shown = (memory.components(), "best arm" if figure == "regret" else "task")
            files["plot_memory_numbers"] = plots.draw_memory(*shown, files["plot_memory"], title)
    return result | {"files": {name: str(path) for name, path in files.items()}}


@dataclasses.dataclass
class EvaluationSuite:
    """The same episodes, for one policy after another."""

    actor: Actor | None  # None for a hand-written rule, which is Python
    env_def: EnvDefinition
    wanted: PlaySettings
    episodes: int
    is_watched: bool  # shown or recorded, which takes a single environment
    multiple: int = 1  # of the number of copies, where each keeps to one seat or skill

    def __post_init__(self) -> None:
        env_def, is_watched = self.env_def, self.is_watched
        self._per_trial = self.actor.settings.episodes_per_trial if self.actor else 1
        convolves = self.actor is not None and self.actor.convolves
        self._seed = derive_seed(self.wanted.seed, "evaluation")
        device = device_for(self.wanted.device, suits_gpu=convolves)
        self._compute = Compute.choose(device, None, False, convolves, env_def.spec.has_many_agents)
        self.curves: dict[str, Arrays] = {}
        trials = math.ceil(self.episodes / self._per_trial)
        if env_def.family.is_meta_task and self.actor and not env_def.requests:
            cells = (env_def.episode_steps or 1) * env_def.spec.mask_size
            rounds = math.ceil(trials / np.clip(_CELLS_AT_ONCE // cells, 1, 2000))
            backend, size = "graph", math.ceil(trials / rounds)
        elif is_watched:
            backend, size = "gymnasium", 1
        else:
            is_python = self.actor is None or env_def.requests
            backend = (
                "gymnasium" if is_python else backend_for(env_def, env_def.family.eval_backend)
            )
            size = min(trials, _HOST_ENVS)
        if not is_watched:
            size += -size % self.multiple
        if backend == "gymnasium" and env_def.most_copies and not env_def.fixed_size:
            each = shares(self.episodes, self._per_trial, size).tolist()
            self.env_def, size = with_fewer_copies(
                env_def, each, self._seed, env_def.most_copies, self.multiple
            )
        self.settings = EnvSettings(env_backend=backend, num_processes=size)
        self.in_graph = backend == "graph"

    def play(
        self, name: str, policy: CollectPolicy, extra: Sequence[Any], info_keys: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Return the figures of `policy`, called `name`. `extra` are observers, or None."""
        return figures_of(self.scores(name, policy, extra, info_keys))

    def scores(
        self, name: str, policy: CollectPolicy, extra: Sequence[Any], info_keys: Sequence[str] = ()
    ) -> Scores:
        """Like `play`, but return each episode's totals."""
        env_def, is_agent, curves = self.env_def, name == "agent", None
        if env_def.family.figure == "regret":
            first_arm = int(env_def.spec.choices[0].bounds[0])
            curves = observers.BanditCurves(self._per_trial, first_arm)
            sums = (*env_def.episode_sums, "best_mean")
            family = dataclasses.replace(env_def.family, episode_sums=sums)
            env_def = dataclasses.replace(env_def, family=family)
        if curves and is_agent:
            info_keys = [*info_keys, "means", *(["pulls"] if env_def.decisions else [])]
        # The rules are NumPy, which XLA cannot call.
        compute = self._compute if is_agent else dataclasses.replace(self._compute, xla=False)

        def watch(*chunk: Any) -> None:
            for observer in filter(None, [curves, *extra]):
                observer(*chunk)

        parts = (env_def, self.settings, policy, self._seed, compute, info_keys)
        # An environment may change the working directory, and outputs are named relative to it.
        with chdir("."), tf.device(compute.device), closing(Evaluator(*parts)) as evaluator:
            cap = self.env_def.spec.time_limit or EPISODE_CAP
            scores = evaluator.play(self.episodes, self._per_trial, cap, watch)
        if scores.capped:
            notice(
                f"{scores.capped} episodes had not ended after {cap:,} steps, and were stopped "
                "there. Set a time limit with --max_episode_steps."
            )
        if curves:
            self.curves[name] = curves.curves()
        return scores


def figures_of(scores: Scores) -> dict[str, Any]:
    returns, best_totals = scores.totals["return"], scores.totals.get("best_mean")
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
    worst = math.ceil(len(returns) / 20)  # the worst 5% of the episodes
    for name, sign in {"return": -1, "regret": 1, "suboptimal_pulls": 1}.items():
        values = samples[name]
        tail = None if values is None else float(sign * np.sort(sign * values)[-worst:].mean())
        figures[f"mean_worst_{name}"] = tail
    return figures
