"""Trains a study's trials, and confirms the best on fresh seeds."""

import dataclasses
import functools
import json
import statistics
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.backend.processes.worker import Worker
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import TuneSettings
from tf_agents_lite.config.fields import Given, Values
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError, RunError, say
from tf_agents_lite.experiment import planning
from tf_agents_lite.experiment.run_pool import RunPool, call
from tf_agents_lite.runs import outputs
from tf_agents_lite.tuning.search_space import shown
from tf_agents_lite.tuning.study import Study, Trial

_PRUNING_POINTS = (0.4, 0.7)  # shares of the budget; any earlier would favour quick starters


@dataclasses.dataclass
class Tuner:
    wanted: TuneSettings
    settings: Algorithm  # that the search begins from
    given: Mapping[str, Given]
    env: GivenEnv | None
    folder: Path
    study: Study
    pool: RunPool

    def run(self, kept: Values) -> Values:
        """Return what `tune.json` holds. `kept` are the user's settings, for `best.yaml`."""
        self._say(f"Tuning {self.settings.algo} in {self.folder}")
        self.pool.each([self._trial] * (self.wanted.trials - len(self.study.ended_trials())))
        trials = self.study.ended_trials()
        complete = [trial for trial in trials if trial["score"] is not None]
        if not complete:
            raise RunError(f"Every trial failed. The last: {trials[-1]['error']}")
        best = max(complete, key=lambda trial: trial["score"] or 0)
        resolved = vars(planning.make_plan(self._with(best["settings"]), self.env).settings)
        found = {name: value for name, value in best["settings"].items() if resolved[name] == value}
        self.write("best.yaml", yaml_files.dump(kept | found))
        result = {
            "directory": str(self.folder),
            "best_trial": best["number"],
            "best_settings": found,
            "confirmation": self._confirmation(best["number"], found),
            "trials": trials,
        }
        text = json.dumps(result, indent=2) + "\n"
        self.write("tune.json", text)
        return dict(json.loads(text))

    def write(self, name: str, text: str) -> None:
        with outputs.replacing(self.folder / name) as file:
            file.write(text.encode())

    def _trial(self) -> None:
        (trial, settings), seed = self.study.ask(), self.settings.seed
        score, error, outcome = None, None, "pruned"
        try:
            dataclasses.replace(self.settings, **settings).check_learns_within_budget()
            with self._run(f"trials/{trial.number}", seed, settings) as worker:
                if self._survives_pruning(trial, worker):
                    score = self._final_score(worker, seed)
                    outcome = f"{score:.4g}"
        except (InputError, RunError) as failure:
            error = str(failure)
            outcome = f"failed ({error.splitlines()[0]})"
        self.study.tell(trial, score, error)
        self._say(f"Trial {trial.number}: {outcome}, with {shown(settings)}")

    def _survives_pruning(self, trial: Trial, worker: Worker) -> bool:
        settings = self.settings
        for stage, share in enumerate(_PRUNING_POINTS if self.wanted.prune else ()):
            has_ended, score = call(worker, "learn_until", int(share * settings.max_timesteps))
            if has_ended:
                break
            if settings.plays_against_itself:  # training's returns say nothing of its strength
                score = call(worker, "score", settings.seed, self.wanted.num_episodes)
            if score is not None and self.study.is_hopeless(trial, stage, score):
                return False
        return True

    def _confirmation(self, number: int, found: Values) -> Values:
        """The best trial's score is partly luck, so both sides train again on other seeds."""
        first = self.settings.seed + 1
        seeds = [(first + x) % (MAX_SEED + 1) for x in range(self.wanted.confirmation_seeds)]
        sides = {"tuned": f"confirmation/trial{number}", "defaults": "confirmation/defaults"}

        def confirm(side: str, seed: int) -> None:
            place = f"{sides[side]}/seed{seed}"
            try:
                if (score := self.study.recall(place)) is None:
                    with self._run(place, seed, found if side == "tuned" else {}) as worker:
                        self.study.remember(place, score := self._final_score(worker, seed))
                self._say(f"Seed {seed}, {side}: {score:.4g}")
            except (InputError, RunError) as error:
                say(f"Seed {seed}, {side}: failed ({str(error).splitlines()[0]})")

        self.pool.each(functools.partial(confirm, side, seed) for seed in seeds for side in sides)
        result: Values = {"seeds": seeds}
        for side, place in sides.items():
            result[side] = scores = [self.study.recall(f"{place}/seed{seed}") for seed in seeds]
            known = [score for score in scores if score is not None]
            result[f"mean_{side}"] = statistics.mean(known) if known else None
        return result

    def _run(self, place: str, seed: int, settings: Values) -> AbstractContextManager[Worker]:
        own = {"save_dir": str(self.folder / place), "seed": seed, "resume": True}
        given = self._with(settings) | {name: Given(value) for name, value in own.items()}
        return self.pool.run("The run's process", given)

    def _final_score(self, worker: Worker, seed: int) -> float:
        call(worker, "finish")
        return float(call(worker, "score", seed, self.wanted.num_episodes))

    def _with(self, settings: Values) -> dict[str, Given]:
        """A searched setting is dropped where it cannot apply, like a preset's."""
        return {**self.given, **{k: Given(v, is_inherited=True) for k, v in settings.items()}}

    def _say(self, text: str) -> None:
        if not self.settings.quiet:
            say(text)
