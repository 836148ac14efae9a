"""`tune`: search for better settings, and confirm them on fresh seeds."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_agents_lite.api import train_seeds
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.api.remote_trainers import RemoteTrainers
from tf_agents_lite.api.trainer import read_keywords
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster, trust, yaml_files
from tf_agents_lite.config.commands import TuneSettings
from tf_agents_lite.config.fields import Given, fields_of, parsed
from tf_agents_lite.config.layers import peek
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError, RunError, missing_extra, refuse_obstacles, say
from tf_agents_lite.experiment import planning, resources
from tf_agents_lite.runs import outputs
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.tuning import search_space

if TYPE_CHECKING:
    from tf_agents_lite.tuning.study import Study

_JOURNAL, _COMMAND = "study.jsonl", "study.yaml"
_WRITTEN = ("study.*", "trials*", "trials/*", "confirmation*", "confirmation/*", "confirmation/*/*")
_PRUNING_POINTS = (0.4, 0.7)  # shares of the budget; any earlier would favour quick starters
_NOT_KEPT = ("save_dir", "logs_dir", "resume", "quiet", "seed")  # in best.yaml


@keyword_errors()
def tune(
    *, env: GivenEnv | None = None, search: Mapping[str, Any] | str | None = None, **settings: Any
) -> dict[str, Any]:
    """Search for better settings, write them to `best.yaml`, and return what `--json` prints.

    The same call again continues a study that was interrupted, and so does `resume=True`.

    Args:
        env: as for `train`. Each run gets a copy of it, and of an `encoder` object.
        search: a search file, or a mapping of the same form. By default, the algorithm's space.
        **settings: the flags of the `tune` command, such as `trials`, and the keywords of `train`.
    """
    own = {name: settings.pop(name) for name in fields_of(TuneSettings) if name in settings}
    given, encoder = read_keywords(settings, ())
    own, given = _with_saved(own if search is None else own | {"search": search}, given)
    mapping = own.pop("search") if isinstance(own.get("search"), Mapping) else None
    wanted = parsed(TuneSettings, own)
    search = wanted.search or mapping
    entries = None if search is None else search_space.read_search(search)
    if importlib.util.find_spec("optuna") is None:
        raise missing_extra("tune", "tune")
    obstacles = {
        "no --seeds, as it has --confirmation_seeds": peek(given, "seeds"),
        "one machine, but TF_CONFIG is set": cluster.current(),
    }
    refuse_obstacles("tune", obstacles)
    objects = pickled(lambda: (env, encoder))
    plan = planning.make_plan(given, env)
    if entries is None:
        space = search_space.declared_space(plan, given)
    else:
        space = search_space.users_space(entries, plan, given)
    if "warmup_steps" not in space:  # else each trial answers for its own
        plan.settings.check_learns_within_budget()
    from tf_agents_lite.tuning.study import Study, quietly

    folder, seed = _folder(plan), plan.settings.seed
    values = planning.typed_values(plan.settings.algo, given)
    kept = {name: value for name, value in values.items() if name not in _NOT_KEPT}
    command = kept | {"seed": seed, "num_episodes": wanted.num_episodes}
    at_once = wanted.parallel_trials or _runs_at_once(plan)
    log = (folder.path / "trials.log").absolute()
    trainers = RemoteTrainers(at_once, train_seeds.worker_startup(values), objects, log)
    with folder.locked(), quietly(), contextlib.closing(trainers):
        study = Study(folder.path / _JOURNAL, space, seed, command)
        saved = dataclasses.asdict(wanted) | command
        saved["search"] = entries and {name: entry.value for name, entry in entries.items()}
        _write(folder.path / _COMMAND, yaml_files.dump(saved))
        try:
            return _Tuner(wanted, plan, given, env, folder, study, trainers).run(kept)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"To continue: tune {trust.resume_flags(folder.path, values)}")
            raise


def _with_saved(
    own: dict[str, Any], given: dict[str, Given]
) -> tuple[dict[str, Any], dict[str, Given]]:
    """With `resume`, lay tune's `own` settings and train's over those that the study saved."""
    save_dir = peek(given, "save_dir")
    if not (save_dir and peek(given, "resume")):
        return own, given
    path = RunFolder(save_dir).path / _COMMAND
    saved = yaml_files.read_settings(path, is_saved=True) if path.exists() else {}
    saved_own = {name: saved.pop(name).value for name in fields_of(TuneSettings) if name in saved}
    trust.check_names_its_modules(saved, given)
    if "search" not in own and search_space.names_code(saved_own.get("search")):
        raise InputError("The study's search names code from outside. Give --search again.")
    return saved_own | own, saved | given


def _folder(plan: planning.Plan) -> RunFolder:
    settings = plan.settings
    if settings.save_dir is None:
        if settings.resume:
            raise InputError("--resume needs --save_dir, the folder of the study to continue.")
        return RunFolder.create(settings.logs_dir, f"tune_{settings.algo}", plan.env_def.name)
    folder = RunFolder(settings.save_dir)
    if folder.holds_run or folder.seed_runs():
        raise InputError(f"{folder.path} holds a run, not a study. Choose another --save_dir.")
    if not (folder.path / _JOURNAL).exists():
        folder.check_can_train(resume=False)
    outputs.refuse_links(path for pattern in _WRITTEN for path in folder.path.glob(pattern))
    return folder


def _runs_at_once(plan: planning.Plan) -> int:
    if plan.settings.support.asynchronous:  # one run takes every core
        return 1
    return resources.runs_at_once(resources.memory_needed(plan.settings, plan.env_def))


@dataclasses.dataclass
class _Tuner:
    wanted: TuneSettings
    plan: planning.Plan  # of the settings that the search begins from
    given: Mapping[str, Given]
    env: GivenEnv | None
    folder: RunFolder
    study: Study
    trainers: RemoteTrainers

    def run(self, kept: Mapping[str, Any]) -> dict[str, Any]:
        """`kept` are the user's settings that `best.yaml` repeats."""
        self._say(f"Tuning {self.plan.settings.algo} in {self.folder.path}")
        self.trainers.each(self._trial, range(self.wanted.trials - len(self.study.ended_trials())))
        trials = self.study.ended_trials()
        complete = [trial for trial in trials if trial["score"] is not None]
        if not complete:
            raise RunError(f"Every trial failed. The last: {trials[-1]['error']}")
        best = max(complete, key=lambda trial: trial["score"])
        found = self._applicable(best["settings"])
        _write(self.folder.path / "best.yaml", yaml_files.dump({**kept, **found}))
        result = {
            "directory": str(self.folder.path),
            "best_trial": best["number"],
            "best_settings": found,
            "confirmation": self._confirmation(best["number"], found),
            "trials": trials,
        }
        text = json.dumps(result, indent=2) + "\n"
        _write(self.folder.path / "tune.json", text)
        return dict(json.loads(text))

    def _trial(self, _: int) -> None:
        (trial, settings), seed = self.study.ask(), self.plan.settings.seed
        score, error, outcome = None, None, "pruned"
        try:
            dataclasses.replace(self.plan.settings, **settings).check_learns_within_budget()
            self._open(f"trials/{trial.number}", seed, settings)
            if self._survives_pruning(trial):
                score = self._finish(seed)
                outcome = f"{score:.4g}"
        except (InputError, RunError) as failure:
            error = str(failure)
            outcome = f"failed ({error.splitlines()[0]})"
        self.study.tell(trial, score, error)
        self._say(f"Trial {trial.number}: {outcome}, with {shown(settings)}")

    def _survives_pruning(self, trial: Any) -> bool:
        settings = self.plan.settings
        # Training's returns against itself say nothing of its strength, so it is evaluated.
        evaluation = self._evaluation(settings.seed) if settings.plays_against_itself else None
        for stage, share in enumerate(_PRUNING_POINTS if self.wanted.prune else ()):
            steps = int(share * settings.max_timesteps)
            mean_return = self.trainers.call("learn_until", steps, evaluation)
            if mean_return is not None and self.study.is_hopeless(trial, stage, mean_return):
                return False
        return True

    def _confirmation(self, number: int, found: Mapping[str, Any]) -> dict[str, Any]:
        """The best trial's score is partly luck, so both sides train again on other seeds."""
        first = self.plan.settings.seed + 1
        seeds = [(first + x) % (MAX_SEED + 1) for x in range(self.wanted.confirmation_seeds)]
        sides = {"tuned": (f"trial{number}", found), "defaults": ("defaults", {})}

        def confirm(job: tuple[str, int]) -> None:
            side, seed = job
            name, settings = sides[side]
            place = f"confirmation/{name}/seed{seed}"
            try:
                if (score := self.study.recall(place)) is None:
                    self._open(place, seed, settings)
                    self.study.remember(place, score := self._finish(seed))
                self._say(f"Seed {seed}, {side}: {score:.4g}")
            except (InputError, RunError) as error:
                say(f"Seed {seed}, {side}: failed ({str(error).splitlines()[0]})")

        self.trainers.each(confirm, [(side, seed) for seed in seeds for side in sides])
        result: dict[str, Any] = {"seeds": seeds}
        for side, (name, _) in sides.items():
            scores = [self.study.recall(f"confirmation/{name}/seed{seed}") for seed in seeds]
            known = [score for score in scores if score is not None]
            result[side] = scores
            result[f"mean_{side}"] = statistics.mean(known) if known else None
        return result

    def _open(self, place: str, seed: int, settings: Mapping[str, Any]) -> None:
        own = {"save_dir": str(self.folder.path / place), "seed": seed, "resume": True}
        given = self._with(settings) | {name: Given(value) for name, value in own.items()}
        self.trainers.open(train_seeds.as_one_of_many(given))

    def _finish(self, seed: int) -> float:
        return float(self.trainers.call("finish", self._evaluation(seed)))

    def _evaluation(self, seed: int) -> dict[str, Any]:
        return {"seed": seed, "num_episodes": self.wanted.num_episodes, "baselines": False}

    def _with(self, settings: Mapping[str, Any]) -> dict[str, Given]:
        """A searched setting is dropped where it cannot apply, like a preset's."""
        return {**self.given, **{k: Given(v, is_inherited=True) for k, v in settings.items()}}

    def _applicable(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        resolved = planning.make_plan(self._with(settings), self.env).settings
        return {name: value for name, value in settings.items() if getattr(resolved, name) == value}

    def _say(self, text: str) -> None:
        if not self.plan.settings.quiet:
            say(text)


def _write(path: Path, text: str) -> None:
    with outputs.replacing(path) as file:
        file.write(text.encode())


def shown(settings: Mapping[str, Any]) -> str:
    """Return the settings on one line, with their numbers rounded."""
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )
