"""The record of a search, kept by Optuna in a journal file. Only this module imports Optuna."""

import json
import os
import statistics
from pathlib import Path
from typing import Any, TypedDict

import filelock
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, Trial, TrialState

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.fields import Values
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.tuning.search_space import Range, SearchSpace

_RANDOM_TRIALS = 6  # before the sampler begins to model the scores
_UNPRUNED_TRIALS = 3  # that must finish before any is pruned
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class EndedTrial(TypedDict):
    number: int
    state: str
    score: float | None
    settings: dict[str, Any]
    error: str | None


class Study:
    """Used by the threads of one process. Trials that an earlier one left unfinished run again,
    and so do those that failed, since the cause may have been a full disk or a lack of memory."""

    def __init__(self, path: Path, space: SearchSpace, seed: int, command: Values) -> None:
        """`command` holds the settings that a continued study must be given again."""
        self._space = space
        self._distributions = {name: _distribution(values) for name, values in space.items()}
        self._study = study = _opened(path)
        _check_same(study, {**command, "search": space}, path.parent)
        # Another seed at each start, or a continued study would draw its first trials again.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=derive_seed(seed, "search", len(study.trials)) % 2**32,
        )
        for trial in self._unrepeated_trials():
            is_running = trial.state == TrialState.RUNNING
            if (is_running or _has_failed(trial)) and trial.params.keys() == space.keys():
                study.enqueue_trial(trial.params, {"repeats": trial.number})
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)

    def ask(self) -> tuple[Trial, dict[str, Any]]:
        """Begin a trial, and return it with its settings."""
        trial = self._study.ask(self._distributions)
        return trial, self._settings(trial.params)

    def is_hopeless(self, trial: Trial, stage: int, mean_return: float) -> bool:
        """Whether it is behind the median of the complete trials at this stage."""
        trial.report(mean_return, stage)
        complete = self._study.get_trials(states=[TrialState.COMPLETE])
        # Optuna's MedianPruner judges a trial by its best stage, and so keeps one that collapsed.
        others = [x.intermediate_values[stage] for x in complete if stage in x.intermediate_values]
        return len(others) >= _UNPRUNED_TRIALS and mean_return < statistics.median(others)

    def tell(self, trial: Trial, score: float | None = None, error: str | None = None) -> None:
        """End a trial. With neither a score nor an error, it was pruned."""
        if error is not None:
            trial.set_user_attr("error", error)
        state = TrialState.PRUNED if error is None else TrialState.FAIL
        self._study.tell(trial, score, state if score is None else TrialState.COMPLETE)

    def ended_trials(self) -> list[EndedTrial]:
        """Return a row for each, less those that were interrupted or run again."""
        return [
            {
                "number": trial.number,
                "state": _STATES[trial.state],
                "score": trial.value if trial.state == TrialState.COMPLETE else None,
                "settings": self._settings(trial.params),
                "error": trial.user_attrs.get("error"),
            }
            for trial in self._unrepeated_trials()
            if trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or _has_failed(trial)
        ]

    def recall(self, name: str) -> float | None:
        """Return a score that `remember` was given, by this process or an earlier one."""
        return self._study.user_attrs.get(name)

    def remember(self, name: str, score: float) -> None:
        self._study.set_user_attr(name, score)

    def _unrepeated_trials(self) -> list[FrozenTrial]:
        trials = self._study.get_trials()
        repeated = {trial.user_attrs.get("repeats") for trial in trials}
        return [trial for trial in trials if trial.number not in repeated]

    def _settings(self, params: Values) -> dict[str, Any]:
        settings = {}
        for name, values in self._space.items():
            if isinstance(values, Range):
                settings[name] = params[name]
            else:
                settings[name] = values[list(map(_label, values)).index(params[name])]
        return settings


def _has_failed(trial: FrozenTrial) -> bool:
    """An interrupted trial has the same state, but no error."""
    return trial.state == TrialState.FAIL and "error" in trial.user_attrs


def _opened(path: Path) -> optuna.Study:
    if path.exists():  # a full disk can leave half a line, which the next would be joined to
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    # Optuna's own lock outlives a killed process, and needs symbolic links.
    lock: Any = filelock.FileLock(path.with_suffix(".lock"))
    verbosity = optuna.logging.get_verbosity()
    try:
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the study
        return optuna.create_study(
            storage=optuna.storages.JournalStorage(JournalFileBackend(str(path), lock)),
            study_name="tune",
            direction="maximize",
            load_if_exists=True,
        )
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Choose another --save_dir.") from error
    finally:
        optuna.logging.set_verbosity(verbosity)


def _check_same(study: optuna.Study, command: Values, folder: Path) -> None:
    now = json.loads(json.dumps(command))
    if "command" not in study.user_attrs:
        study.set_user_attr("command", now)
    before = study.user_attrs["command"]
    if changed := [name for name in sorted(now | before) if now.get(name) != before.get(name)]:
        was = listed(f"{name}={json.dumps(before.get(name))}" for name in changed)
        raise InputError(
            f"{folder} holds a study that was begun with {was}. Give the same again, or choose "
            "another --save_dir."
        )


def _distribution(values: Range | list[object]) -> optuna.distributions.BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(list(map(_label, values)))
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _label(value: object) -> Any:
    """Optuna keeps only scalars."""
    return json.dumps(value) if isinstance(value, tuple | dict) else value
