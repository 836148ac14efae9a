"""`train` and `evaluate` with `logged_data`, where a log takes the place of an environment."""

import dataclasses
import os
import time
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.contextual import ContextualBandit
from tf_agents_lite.algorithms.registry import ALGORITHMS, find_algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.bandits.evaluation import ESTIMATORS, Policy, estimate_value, held_out
from tf_agents_lite.bandits.logs import Log, Names, read_log
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.fields import Given, fields_of, parsed
from tf_agents_lite.config.logs import LogSettings
from tf_agents_lite.errors import InputError, counted, listed, say
from tf_agents_lite.experiment import loading, planning
from tf_agents_lite.experiment.loading import CustomObjects
from tf_agents_lite.experiment.results import Run
from tf_agents_lite.logs.overlap import Hashes
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name, unused_name

_TRAINING = ("algo", "exploration", "min_probability", "encoder", "seed", "quiet", "logs_dir")
_ROW_HASHES = "row_hashes.npz"  # in the run's folder


def train_from_log(given: Mapping[str, Given], encoder: Any) -> Run:
    """Learn from all of a log's rows at once. `encoder` is the user's, if it came from Python."""
    started, (source, given) = time.perf_counter(), _with_source(given)
    algo = planning.peek(given, "algo")
    if not issubclass(kind := find_algorithm(algo), ContextualBandit):
        able = [name for name, other in ALGORITHMS.items() if issubclass(other, ContextualBandit)]
        raise InputError(
            f"logged_data is a setting of {listed(able)}, which are bandits: each row must stand "
            "alone. If it does, give one of them as algo. To imitate episodes, use demonstrations."
        )
    chosen = planning.typed_values(algo, given)
    _refuse_others(chosen, {*_TRAINING, "save_dir"}, kind)
    settings = kind(**chosen)
    if ":" in settings.encoder:
        encoder = runtime.import_object(settings.encoder)
    elif settings.encoder != "auto" and encoder is None:
        raise InputError("encoder must be a Keras model, or the module:Name of one.")
    folder = None if settings.save_dir is None else RunFolder(settings.save_dir)
    if folder is not None:
        _check_can_train(folder)

    names = _names(settings, Names())
    log = read_log(source, names)
    if len(log.arms) < 2:
        raise InputError(f"{names.action} is {log.arms[0]!r} in every row. A bandit needs 2 arms.")
    options = {x: getattr(settings, x) for x in ("exploration", "min_probability", "seed")}
    bandit = Bandit(kind.rule, log.arms, features=log.context.shape[1], encoder=encoder, **options)
    _announce(settings, log)
    _teach(bandit, log)

    log_name = Path(settings.logged_data or "").stem
    folder = folder or RunFolder.create(settings.logs_dir, algo, log_name)
    summary = {
        "algo": algo,
        "logged_data": settings.logged_data,
        "rows": len(log.rewards),
        "arms": log.arms,
        "logged_mean": float(log.rewards.mean()),
        "columns": log.readings,
        "warnings": log.warnings,
        "train_seconds": time.perf_counter() - started,
    }
    with folder.locked():
        _check_can_train(folder)  # another job may have been quicker
        folder.begin({x: getattr(settings, x) for x in (*_TRAINING, *fields_of(LogSettings))}, 0)
        header = {"names": names[:3], "types": names.types}
        checkpoints.write_arrays(folder.path / _ROW_HASHES, header, log.hashes()._asdict())
        folder.save_summary(summary)
        bandit.save(folder.bandit)  # last, since it is what marks the run as whole
    return Run(folder.path, summary)


def evaluate_on_log(
    folder: RunFolder, keywords: Mapping[str, Any], objects: CustomObjects
) -> dict[str, Any]:
    """Estimate what a run's bandit would have earned on a log's rows."""
    source, given = _with_source({name: Given(value) for name, value in keywords.items()})
    wanted = parsed(EvalSettings, {name: entry.value for name, entry in given.items()})
    _refuse_others(dataclasses.asdict(wanted), {"plot", "encoder"}, EvalSettings)
    plot = _plot_path(folder, wanted)
    objects = loading.named_objects(wanted, objects)
    bandit, names, trained = Bandit(folder.path, custom_objects=objects), Names(), None
    if (folder.path / _ROW_HASHES).exists():
        header, arrays = checkpoints.read_arrays(folder.path / _ROW_HASHES)
        names = Names(*header["names"])._replace(types=header.get("types", {}))
        trained = Hashes(arrays["rows"], arrays.get("pulls"))
    if wanted.feature_columns and bandit.columns is not None:
        raise InputError("feature_columns cannot apply: the run reads those that it learned from.")
    log = read_log(source, _names(wanted, names), bandit.arms, bandit.columns)
    if (features := bandit.rule.options.get("features")) != log.context.shape[1]:
        raise InputError(
            f"The run takes {features or 'no'} features, and the log has {log.context.shape[1]}. "
            "Name its observation's numbers in order, as feature_columns."
        )

    def learn(part: Log) -> Policy:
        options: dict[str, Any] = bandit.rule.options | {"min_probability": bandit.min_probability}
        fresh = Bandit(bandit.state()[0]["rule"], log.arms, custom_objects=objects, **options)
        _teach(fresh, part)
        return _policy_of(fresh)

    policy = _policy_of(bandit)
    if trained is not None:
        log, policy = held_out(log, policy, trained, learn)
    result = estimate_value(log, policy)
    for text in result["warnings"]:
        say(f"Warning: {text}")
    files = {}
    if plot is not None:
        from tf_agents_lite.analysis.plots import draw_estimates

        title = f"{folder.path.name} on {Path(wanted.logged_data or '').name}"
        estimates = {name: result[name] for name in ESTIMATORS}
        numbers = draw_estimates(estimates, result["logged_mean"], plot, title)
        files = {"plot": str(plot), "numbers": str(numbers)}
    return {"run": str(folder.path), "logged_data": wanted.logged_data, **result, "files": files}


def _teach(bandit: Bandit, log: Log) -> None:
    rule: Any = bandit.rule
    rule.update(log.context, log.actions, log.rewards, weights=log.weights())
    bandit.columns = list(log.context.columns)


def _policy_of(bandit: Bandit) -> Policy:
    return lambda log, rows: bandit.split(log.context[rows])


def _check_can_train(folder: RunFolder) -> None:
    """A run from a log that failed before it wrote its bandit holds nothing worth keeping."""
    is_unfinished = folder.holds_run and not folder.has_checkpoint
    was_from_log = is_unfinished and yaml_files.parse(folder.config.read_text("utf-8"))
    folder.check_can_train(resume=bool(was_from_log and was_from_log.get("logged_data")))


def _with_source(given: Mapping[str, Given]) -> tuple[Any, dict[str, Given]]:
    """The file or the DataFrame, and the settings with a name in place of a DataFrame."""
    source = given["logged_data"].value
    if isinstance(source, str | os.PathLike):
        return source, dict(given)
    return source, {**given, "logged_data": Given("DataFrame")}


def _refuse_others(values: Mapping[str, Any], taken: Container[str], kind: type) -> None:
    for name, field in fields_of(kind).items():
        is_taken = name in taken or name in fields_of(LogSettings)
        if not is_taken and values.get(name, field.default) != field.default:
            raise InputError(f"{name} cannot apply: it needs an environment, not logged_data.")


def _names(settings: LogSettings, usual: Names) -> Names:
    return Names(
        settings.action_column or usual.action,
        settings.reward_column or usual.reward,
        settings.propensity_column,
        settings.feature_columns,
        usual.propensity or "propensity",
        settings.column_types,
        usual.types,
    )


def _announce(settings: ContextualBandit, log: Log) -> None:
    if not settings.quiet:
        say(f"{settings.algo} on {counted(len(log.rewards), 'row')} of {settings.logged_data}")
        width = max(map(len, log.readings))
        for name, reading in log.readings.items():
            say(f"  {name:<{width}}  {reading}")
    for text in log.warnings:
        say(f"Warning: {text}")


def _plot_path(folder: RunFolder, wanted: EvalSettings) -> Path | None:
    if wanted.plot is None:
        default = folder.path / "eval" / "estimates.png"
        return unused_name(default) if os.access(folder.path, os.W_OK) else None
    path = Path(wanted.plot).expanduser()
    check_plot_name(path, "plot")
    check_new_file(path)
    return path
