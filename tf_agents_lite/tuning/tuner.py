"""Races each trial against the best settings so far, and confirms the winner on fresh seeds."""

import contextlib
import dataclasses
import functools
import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.backend.processes.worker import Worker
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import TuneSettings
from tf_agents_lite.config.fields import Given, Values
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError, RunError, counted, say
from tf_agents_lite.experiment import planning
from tf_agents_lite.experiment.run_pool import RunPool, call
from tf_agents_lite.ops.means import Mean
from tf_agents_lite.runs import outputs
from tf_agents_lite.runs.verdict import rank
from tf_agents_lite.tuning.search_space import shown
from tf_agents_lite.tuning.start import Start, with_trial
from tf_agents_lite.tuning.study import EndedTrial, Study, Trial

_PRUNING_POINTS = (0.4, 0.7)  # shares of the budget; any earlier would favour quick starters
_RACING_SEEDS = (0, 1000, 2000)  # added to the user's; confirmation takes those that follow it


class Score(NamedTuple):
    """Of one run's final policy, or the mean of several."""

    mean_return: float
    cost: float | None  # under a `cost_limit`

    @classmethod
    def mean(cls, scores: Sequence["Score | None"]) -> "Score | None":
        """None stands for a run that failed, and is left out."""
        if not (known := [score for score in scores if score is not None]):
            return None
        costs = [score.cost for score in known if score.cost is not None]
        mean_return = statistics.mean(score.mean_return for score in known)
        return cls(mean_return, statistics.mean(costs) if costs else None)


@dataclasses.dataclass
class Tuner:
    wanted: TuneSettings
    settings: Algorithm  # the defaults
    given: Mapping[str, Given]
    env: GivenEnv | None
    folder: Path
    study: Study
    pool: RunPool
    start: Start
    _defaults: Score | None = None  # on the racing seeds

    def run(self, kept: Values) -> Values:
        """Return what `tune.json` holds. `kept` are the user's settings, for `best.yaml`."""
        each = f"{counted(self.wanted.trials, 'trial')} of 1 to {len(_RACING_SEEDS)} runs"
        self._say(f"Tuning {self.settings.algo} in {self.folder}: the defaults, then {each}.")
        (defaults,) = self._train_on(self._seeds(_RACING_SEEDS), {"defaults": {}})
        self._defaults = Score.mean(defaults)
        if self._defaults:
            self._say(
                f"Defaults: {self._shown(self._defaults)}, with {shown(self._default_values())}"
            )
        self.pool.each([self._trial] * (self.wanted.trials - len(self.study.ended_trials())))
        trials = self.study.ended_trials()
        if all(trial["state"] == "failed" for trial in trials):
            raise RunError(f"Every trial failed. The last: {trials[-1]['error']}")
        winner = self._winner()
        complete = [trial for trial in trials if trial["score"] is not None]
        best = winner or max(complete, key=lambda x: self._rank(_score_of(x)), default=None)
        found = self._applying(winner["settings"]) if winner else {}
        confirmation, has_won = self._confirmation(winner, found)
        self.write("best.yaml", yaml_files.dump(kept | (found if has_won else {})))
        result = {
            "directory": str(self.folder),
            "beat_defaults": has_won,
            "best_trial": best and best["number"],
            "best_settings": found if has_won else self._applying(self._default_values()),
            "defaults": [score and score.mean_return for score in defaults],
            "cost_limit": self.settings.max_cost,
            "confirmation": confirmation,
            "trials": trials,
        }
        text = json.dumps(result, indent=2) + "\n"
        self.write("tune.json", text)
        return dict(json.loads(text))

    def write(self, name: str, text: str) -> None:
        with outputs.replacing(self.folder / name) as file:
            file.write(text.encode())

    def _winner(self) -> EndedTrial | None:
        """Return the best trial that has run on every racing seed, if it beats the defaults."""
        raced = [x for x in self.study.ended_trials() if len(x["scores"]) == len(_RACING_SEEDS)]
        best = max(raced, key=lambda trial: self._rank(_score_of(trial)), default=None)
        return best if best and self._rank(_score_of(best)) > self._rank(self._defaults) else None

    def _trial(self) -> None:
        leader = self._winner()
        start = leader["settings"] if leader else self.start.searched
        trial, settings = self.study.ask(start)
        try:
            scores = self._race(trial, self.start.held | settings)
        except (InputError, RunError) as failure:
            self.study.fail(trial, str(failure))
            outcome = f"failed ({str(failure).splitlines()[0]})"
        else:
            mean = Score.mean(scores)
            self.study.tell(trial, [score.mean_return for score in scores], mean and mean.cost)
            outcome = f"{self._shown(mean)} on {counted(len(scores), 'seed')}" if mean else "pruned"
        changes = {name: x for name, x in settings.items() if name not in start or start[name] != x}
        origin = f"trial {leader['number']}" if leader else "the defaults"
        self._say(f"Trial {trial.number}: {outcome}. It is {origin} with {shown(changes)}")

    def _race(self, trial: Trial, settings: Values) -> list[Score]:
        """Train on one seed after another, for as long as it is ahead of the best so far."""
        scores: list[Score] = []
        for seed in self._seeds(_RACING_SEEDS):
            place = f"trials/{trial.number}" + (f"_seed{seed}" if scores else "")
            with self._run(place, seed, settings) as worker:
                if not scores and not self._survives_pruning(trial, worker):
                    break
                scores.append(self._final_score(worker, seed))
            to_beat = _score_of(leader) if (leader := self._winner()) else self._defaults
            if self._rank(Score.mean(scores)) <= self._rank(to_beat):
                break
        return scores

    def _survives_pruning(self, trial: Trial, worker: Worker) -> bool:
        settings = self.settings
        # Under a limit, a high return may only show that it is being broken.
        prunes = self.wanted.prune and settings.max_cost is None
        for stage, share in enumerate(_PRUNING_POINTS if prunes else ()):
            has_ended, score = call(worker, "learn_until", int(share * settings.max_timesteps))
            if has_ended:
                break
            if settings.plays_against_itself:  # training's returns say nothing of its strength
                score, _ = call(worker, "score", settings.seed, self.wanted.num_episodes)
            if score is not None and self.study.is_hopeless(trial, stage, score):
                return False
        return True

    def _confirmation(self, winner: EndedTrial | None, found: Values) -> tuple[Values, bool]:
        """The winner's score is partly luck, so both sides train again on other seeds."""
        seeds = self._seeds(range(1, self.wanted.confirmation_seeds + 1) if winner else ())
        trial = f"confirmation/trial{winner and winner['number']}"
        sides = self._train_on(seeds, {trial: found, "confirmation/defaults": {}})
        result: Values = {"seeds": seeds}
        for side, scores in zip(("tuned", "defaults"), sides, strict=True):
            result[side] = [score and score.mean_return for score in scores]
            result[f"mean_{side}"], result[f"cost_{side}"] = Score.mean(scores) or (None, None)
        return result, self._is_confirmed(*sides) if seeds else winner is not None

    def _is_confirmed(self, tuned: list[Score | None], defaults: list[Score | None]) -> bool:
        """Whether it never failed, and is ahead by more than a standard error."""
        if not (all(tuned) and any(defaults)):
            return all(tuned)
        ours, theirs = (self._rank(Score.mean(scores)) for scores in (tuned, defaults))
        if not (ours[0] and theirs[0]):  # one of them breaks the limit
            return ours > theirs
        pairs = [(x, y) for x, y in zip(tuned, defaults, strict=True) if x and y]
        gain = Mean.of(np.array([x.mean_return - y.mean_return for x, y in pairs]))
        return gain.value > gain.error

    def _train_on(self, seeds: list[int], sides: Mapping[str, Values]) -> list[list[Score | None]]:
        """Return each side's scores, by seed. `sides` holds their settings, by their folders."""
        scores: dict[tuple[str, int], Score] = {}

        def train(side: str, seed: int) -> None:
            place, study = f"{side}/seed{seed}", self.study
            try:
                if (known := study.recall(place)) is None:
                    with self._run(place, seed, sides[side]) as worker:
                        known, cost = self._final_score(worker, seed)
                    study.remember(f"{place}/cost", cost)
                    study.remember(place, known)
                scores[side, seed] = Score(known, study.recall(f"{place}/cost"))
                self._say(f"{place}: {self._shown(scores[side, seed])}")
            except (InputError, RunError) as error:
                say(f"{place}: failed ({str(error).splitlines()[0]})")

        self.pool.each(functools.partial(train, side, seed) for seed in seeds for side in sides)
        return [[scores.get((side, seed)) for seed in seeds] for side in sides]

    def _run(
        self, place: str, seed: int, settings: Values
    ) -> contextlib.AbstractContextManager[Worker]:
        dataclasses.replace(self.settings, **settings).check_learns_within_budget()  # type: ignore[arg-type]
        own = {"save_dir": str(self.folder / place), "seed": seed, "resume": True}
        given = with_trial(self.given, settings) | {name: Given(x) for name, x in own.items()}
        return self.pool.run("The run's process", given)

    def _final_score(self, worker: Worker, seed: int) -> Score:
        call(worker, "finish")
        return Score(*call(worker, "score", seed, self.wanted.num_episodes))

    def _applying(self, searched: Values) -> Values:
        """Return the settings that repeat a trial, less those that it dropped."""
        settings = self.start.held | searched
        resolved = vars(planning.make_plan(with_trial(self.given, settings), self.env).settings)
        return {name: value for name, value in settings.items() if resolved[name] == value}

    def _default_values(self) -> Values:
        return {name: vars(self.settings)[name] for name in self.study.space}

    def _seeds(self, offsets: Sequence[int]) -> list[int]:
        return [(self.settings.seed + offset) % (MAX_SEED + 1) for offset in offsets]

    def _rank(self, score: Score | None) -> tuple[bool, float]:
        return (False, -np.inf) if score is None else rank(*score, self.settings.max_cost)

    def _shown(self, score: Score) -> str:
        over = "" if self._rank(score)[0] else f", over the limit of {self.settings.max_cost:g}"
        cost = "" if score.cost is None else f" at a cost of {score.cost:.4g}{over}"
        return f"{score.mean_return:.4g}{cost}"

    def _say(self, text: str) -> None:
        if not self.settings.quiet:
            say(text)


def _score_of(trial: EndedTrial) -> Score | None:
    return None if trial["score"] is None else Score(trial["score"], trial["cost"])
