"""Plays the episodes of an evaluation, and scores a policy on them."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import chdir, closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow as tf

from tf_agents_lite.analysis import observers
from tf_agents_lite.analysis.infos import InfoSums
from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.backend.compute import Compute, device_for
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.bandits.baselines import rules_for
from tf_agents_lite.config.commands import EvalSettings, PlaySettings
from tf_agents_lite.config.fields import Values
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.data import CollectPolicy, Trajectory
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.definition import EPISODE_CAP, EnvDefinition
from tf_agents_lite.errors import counted, notice
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.training.collector import CollectorState
from tf_agents_lite.training.evaluation import Evaluator, Scores, shares

_NAMED_APART = ("return", "length", "regret", "suboptimal", "best_mean")  # of the episodes' totals
_HOST_ENVS = 10
_CELLS_AT_ONCE = 2_000_000  # tasks x pulls x arms
_MOST_DECISIONS = 500  # in one task, if the policy can split many pulls at once


def score(
    actor: Actor, env_def: EnvDefinition, wanted: EvalSettings, files: dict[str, Path]
) -> Values:
    """Return the figures that `eval` reports, and on a bandit those of the classical rules too.

    `files` has the paths of the outputs that are wanted, and gains those of the plots' numbers.
    """
    env_def = env_def.split(_MOST_DECISIONS if actor.settings.network == "posterior" else None)
    suite = EvaluationSuite(actor, env_def, wanted)
    per_trial, figure = actor.settings.episodes_per_trial, env_def.family.figure
    regrets: dict[str, observers.BanditCurves] = {}

    def regret_of(name: str) -> observers.BanditCurves | None:
        if figure == "regret":
            regrets[name] = observers.BanditCurves(
                per_trial, int(env_def.spec.choices[0].bounds[0])
            )
        return regrets.get(name)

    trace = observers.Trace(env_def.family.is_meta_task, per_trial) if "trace" in files else None
    stays = observers.StayCounts() if figure == "stays" else None
    rounds = env_def.round_steps if suite.settings.env_backend == "graph" else None
    adapts = "plot" in files and not figure
    adaptation = observers.AdaptationCurve(per_trial, rounds) if adapts else None
    memory = observers.MemorySample(per_trial) if "plot_memory" in files else None
    keep = observers.everything if trace or memory else observers.choices if figure else None
    info_keys = [observers.TASK] if memory else []
    if figure == "regret":
        info_keys = ["means", "pulls"] if env_def.decisions else ["means"]
    watching = [regret_of("agent"), trace, stays, adaptation, memory]
    scores = suite.play(ActorPolicy(actor, actor.stochastic, keep), watching, info_keys)
    result = suite.report(scores) | ({"decisions": env_def.decisions} if env_def.decisions else {})
    # The rules learn within a trial, so a user's bandit must have trials that go on, and end.
    has_trials = per_trial * scores.totals["length"].mean() > 1 and not scores.capped
    if wanted.baselines and not wanted.is_watched and (has_trials or env_def.family.is_meta_task):
        result["baselines"] = {
            name: figures_of(suite.play(rule, [regret_of(name)], is_numpy=True))
            for name, rule in rules_for(env_def, per_trial).items()
        } or None
    if trace:
        trace.save(files["trace"])
    if stays:
        result["stay_probability"] = stays.probabilities()
    if files.keys() & {"plot", "plot_memory"}:
        from tf_agents_lite.analysis import plots

        played = counted(math.ceil(suite.episodes / per_trial), "task")
        title = f"{env_def.name} {env_def.kwargs or ''}".strip() + f", {played}"
        if stays and "plot" in files:
            stay = stays.probabilities()
            files["plot_numbers"] = plots.draw_stay_probabilities(stay, files["plot"], title)
        elif adaptation:
            curve = (adaptation.curve(), adaptation.unit)
            files["plot_numbers"] = plots.draw_adaptation(*curve, files["plot"], title)
        elif "plot" in files:
            curves = {name: observer.curves() for name, observer in regrets.items()}
            files["plot_numbers"] = plots.draw_bandit(curves, files["plot"], title)
        if memory:
            shown = memory.components("best arm" if figure == "regret" else "task")
            files["plot_memory_numbers"] = plots.draw_memory(*shown, files["plot_memory"], title)
    return result


class EvaluationSuite:
    """The same episodes, for one policy after another."""

    def __init__(
        self, actor: Actor | None, env_def: EnvDefinition, wanted: PlaySettings, sides: int = 1
    ) -> None:
        """`actor` is None for a rule in Python. Each copy keeps to one of `sides`, such as a
        game's seats, which all get as many copies and episodes."""
        family = env_def.family
        self._per_trial = actor.settings.episodes_per_trial if actor else 1
        self._seed = derive_seed(wanted.seed, "evaluation")
        self._log_info = wanted.log_info if isinstance(wanted, EvalSettings) else ()
        convolves = actor is not None and actor.convolves
        device = device_for(wanted.device, suits_gpu=convolves)
        self._compute = Compute.choose(device, None, False, convolves, env_def.spec.has_many_agents)
        self.episodes = wanted.episodes(family.default_episodes, self._per_trial)
        self.episodes += 0 if wanted.is_watched else -self.episodes % sides
        trials = math.ceil(self.episodes / self._per_trial)
        if family.is_meta_task and actor and not env_def.requests:
            cells = (env_def.episode_steps or 1) * max(env_def.spec.mask_size, 1)
            rounds = math.ceil(trials / np.clip(_CELLS_AT_ONCE // cells, 1, 2000))
            backend, size = "graph", math.ceil(trials / rounds)
        elif wanted.is_watched:
            backend, size = "gymnasium", 1
        else:
            is_python = actor is None or env_def.requests
            backend = "gymnasium" if is_python else backend_for(env_def, family.eval_backend)
            size = min(trials, _HOST_ENVS)
        size += 0 if wanted.is_watched else -size % sides
        if backend == "gymnasium" and env_def.most_copies and not env_def.fixed_size:
            each = shares(self.episodes, self._per_trial, size).tolist()
            env_def, size = _fewer_copies(env_def, each, self._seed, env_def.most_copies, sides)
        if family.figure == "regret":  # for the share of the best arm's reward
            sums = (*env_def.episode_sums, "best_mean")
            family = dataclasses.replace(family, episode_sums=sums)
            env_def = dataclasses.replace(env_def, family=family)
        self.env_def, self.settings = env_def, EnvSettings(env_backend=backend, num_processes=size)

    def play(
        self,
        policy: CollectPolicy,
        watching: Sequence[observers.Observer | None] = (),
        info_keys: Sequence[str] = (),
        is_numpy: bool = False,  # which XLA cannot call
    ) -> Scores:
        compute = dataclasses.replace(self._compute, xla=False) if is_numpy else self._compute

        self._infos = InfoSums(self._log_info, self._per_trial)
        watching, info_keys = [*watching, self._infos], [*info_keys, *self._log_info]

        def watch(state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
            for observer in filter(None, watching):
                observer(state, steps, counts)

        parts = (self.env_def, self.settings, policy, self._seed, compute, info_keys)
        # An environment may change the working directory, and outputs are named relative to it.
        with chdir("."), tf.device(compute.device), closing(Evaluator(*parts)) as evaluator:
            cap = self.env_def.spec.time_limit or EPISODE_CAP
            scores = evaluator.play(self.episodes, self._per_trial, cap, watch)
        if scores.capped:
            notice(
                f"{scores.capped} episodes had not ended after {cap:,} steps, and were stopped "
                "there. Set a time limit with --max_episode_steps."
            )
        return scores

    def report(self, scores: Scores) -> Values:
        """What every evaluation reports, of the last play."""
        facts: Values = {"env_backend": self.settings.env_backend, "baselines": None, "files": {}}
        return figures_of(scores) | self._infos.figures() | facts


def figures_of(scores: Scores) -> Values:
    returns, best_totals = scores.totals["return"], scores.totals.get("best_mean")
    figures: Values = {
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


def _fewer_copies(
    env_def: EnvDefinition, episodes: Sequence[int], seed: int, most: int, sides: int
) -> tuple[EnvDefinition, int]:
    """Return a definition, and a number of copies up to `most`, that play what more would have.

    A score then does not depend on how many copies fit in memory. `episodes` is how many each of
    the full number would play, from `seed`.
    """
    full = len(episodes)
    # Only a divisor leaves each copy with the share of episodes that the evaluator gives it.
    sizes = [size for size in range(sides, most + 1, sides) if full % size == 0]
    size = max(sizes, default=sides)
    if size >= full:
        return env_def, full
    seeds = [derive_seed(seed, 0, number) for number in range(full)]
    turns = {
        seeds[number]: list(zip(seeds[number::size], episodes[number::size], strict=True))
        for number in range(size)
    }
    return dataclasses.replace(env_def, make=lambda: _Reseeded(env_def.make(), turns)), size


class _Reseeded(gym.Wrapper):
    """From its first seed, `turns` gives each seed to take in turn, and for how many episodes."""

    def __init__(self, env: gym.Env, turns: dict[int, list[tuple[int, int]]]) -> None:
        super().__init__(env)
        self._turns = turns
        self._seeds: list[int | None] = []  # of the resets to come

    def reset(self, *, seed: int | None = None, **options: Any) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seeds = []
            for each, episodes in self._turns[seed]:
                self._seeds += [each] + [None] * (episodes - 1)
        if self._seeds and (seed := self._seeds.pop(0)) is not None:
            return self.env.reset(seed=seed, **options)
        return self.env.reset(**options)
