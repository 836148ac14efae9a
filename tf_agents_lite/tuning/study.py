"""The record of a search, kept by Optuna in a journal file. Only this module imports Optuna."""

import json
import os
import statistics
from pathlib import Path
from typing import Any, TypedDict

import filelock
import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, Trial, TrialState

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.fields import Values
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.tuning.search_space import Range, SearchSpace, neighbour

_CHANGES = 3  # how many settings a trial changes
_RANDOM_TRIALS = 6  # before the sampler begins to model the scores
_UNPRUNED_TRIALS = 3  # that must finish before any is pruned
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class EndedTrial(TypedDict):
    number: int
    state: str
    score: float | None  # the mean of `scores`
    scores: list[float]  # on each seed that it was given
    cost: float | None  # likewise a mean, under a `cost_limit`
    settings: dict[str, Any]
    error: str | None


class Study:
    """Used by the threads of one process. Trials that an earlier one left unfinished run again,
    and so do those that failed, since the cause may have been a full disk or a lack of memory."""

    def __init__(self, path: Path, space: SearchSpace, seed: int, command: Values) -> None:
        """`command` holds the settings that a continued study must be given again."""
        self.space, self._seed = space, seed
        self._study = study = _opened(path)
        _check_same(study, {**command, "search": space}, path.parent)
        # Another seed at each start, or a continued study would draw its first trials again.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=derive_seed(seed, "search", len(study.trials)) % 2**32,
        )
        for trial in self._unrepeated_trials():
            is_running, kept = trial.state == TrialState.RUNNING, trial.user_attrs.get("kept", {})
            if (is_running or _has_failed(trial)) and {*trial.params, *kept} == space.keys():
                study.enqueue_trial(trial.params, {"repeats": trial.number, "kept": kept})
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)

    def ask(self, start: Values) -> tuple[Trial, dict[str, Any]]:
        """Begin a trial, and return it with its settings.

        They are those of `start`, with a few moved nearby, and any that it lacks drawn. Among a
        few dozen noisy scores, drawing them all would seldom even match good defaults.
        """
        trial = self._study.ask()
        is_repeat = "repeats" in trial.user_attrs
        kept = dict(trial.user_attrs["kept"] if is_repeat else start)
        for name in (name for name in self.space if name not in kept):
            _draw(trial, name, self.space[name])
        random = np.random.default_rng(derive_seed(self._seed, "changes", trial.number))
        moves = 0 if is_repeat else max(0, _CHANGES - len(trial.params))
        for name in random.permutation(sorted(kept)).tolist()[:moves]:
            if isinstance(values := self.space[name], Range):
                _draw(trial, name, values.around(kept.pop(name)))
            else:
                kept[name] = neighbour(values, kept[name], random)
        trial.set_user_attr("kept", kept)
        return trial, self._settings(trial)

    def is_hopeless(self, trial: Trial, stage: int, mean_return: float) -> bool:
        """Whether it is behind the median of the complete trials at this stage."""
        trial.report(mean_return, stage)
        complete = self._study.get_trials(states=[TrialState.COMPLETE])
        # Optuna's MedianPruner judges a trial by its best stage, and so keeps one that collapsed.
        others = [x.intermediate_values[stage] for x in complete if stage in x.intermediate_values]
        return len(others) >= _UNPRUNED_TRIALS and mean_return < statistics.median(others)

    def tell(self, trial: Trial, scores: list[float], cost: float | None) -> None:
        """End a trial. Without scores, it was pruned."""
        if not scores:
            self._study.tell(trial, state=TrialState.PRUNED)
            return
        trial.set_user_attr("scores", scores)
        trial.set_user_attr("cost", cost)
        self._study.tell(trial, statistics.mean(scores))

    def fail(self, trial: Trial, error: str) -> None:
        trial.set_user_attr("error", error)
        self._study.tell(trial, state=TrialState.FAIL)

    def ended_trials(self) -> list[EndedTrial]:
        """Return a row for each, less those that were interrupted or run again."""
        return [
            {
                "number": trial.number,
                "state": _STATES[trial.state],
                "score": trial.value if trial.state == TrialState.COMPLETE else None,
                "scores": trial.user_attrs.get("scores", []),
                "cost": trial.user_attrs.get("cost"),
                "settings": self._settings(trial),
                "error": trial.user_attrs.get("error"),
            }
            for trial in self._unrepeated_trials()
            if trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or _has_failed(trial)
        ]

    def recall(self, name: str) -> float | None:
        """Return a score that `remember` was given, by this process or an earlier one."""
        return self._study.user_attrs.get(name)

    def remember(self, name: str, score: float | None) -> None:
        self._study.set_user_attr(name, score)

    def _unrepeated_trials(self) -> list[FrozenTrial]:
        trials = self._study.get_trials()
        repeated = {trial.user_attrs.get("repeats") for trial in trials}
        return [trial for trial in trials if trial.number not in repeated]

    def _settings(self, trial: Trial | FrozenTrial) -> dict[str, Any]:
        settings, params, kept = {}, trial.params, trial.user_attrs.get("kept", {})
        for name, values in self.space.items():
            if name in kept:  # the journal holds a tuple as a list
                settings[name] = tuple(kept[name]) if isinstance(kept[name], list) else kept[name]
            elif isinstance(values, Range):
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


def _draw(trial: Trial, name: str, values: Range | list[object]) -> None:
    if not isinstance(values, Range):
        trial.suggest_categorical(name, list(map(_label, values)))
    elif isinstance(values.low, int):
        trial.suggest_int(name, values.low, int(values.high), log=values.log)
    else:
        trial.suggest_float(name, values.low, values.high, log=values.log)


def _label(value: object) -> Any:
    """Optuna keeps only scalars."""
    return json.dumps(value) if isinstance(value, tuple | dict) else value
