"""`train` and `evaluate` with `logged_data`, where a log takes the place of an environment."""

import os
import time
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.contextual import ContextualBandit
from tf_agents_lite.algorithms.registry import ALGORITHMS, find_algorithm
from tf_agents_lite.api.keywords import with_plain_logs
from tf_agents_lite.api.logged_episodes import judge_function, judge_run, report
from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits import evaluation
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.bandits.logs import Log, Names, read_log
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import ActingSettings, EvalSettings
from tf_agents_lite.config.fields import Given, fields_of, parsed
from tf_agents_lite.config.layers import peek
from tf_agents_lite.config.logs import EpisodeSettings, LogSettings, source_of
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.errors import InputError, counted, listed, say
from tf_agents_lite.experiment import loading, planning
from tf_agents_lite.experiment.loading import CustomObjects, RunPath
from tf_agents_lite.logs import episode_tables
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.items import Items, item_table, items_of
from tf_agents_lite.logs.overlap import Hashes
from tf_agents_lite.logs.steps import holds_episodes
from tf_agents_lite.logs.table import Table
from tf_agents_lite.networks.architecture import RewardModel
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name, unused_name
from tf_agents_lite.runs.results import Run

_TRAINING = ("algo", "exploration", "min_probability", "seed", "quiet", "logs_dir")
_NETWORK = ("encoder", "hidden_sizes", "activation")  # of neural_linear
_TABLES = ("logged_data", "arm_features")
_ROW_HASHES = "row_hashes.npz"  # in the run's folder


def train_from_log(given: Mapping[str, Given], encoder: object) -> Run:
    """Learn from all of a log's rows at once. `encoder` is the user's, if it came from Python."""
    started, sources = time.perf_counter(), _sources(given)
    algo = peek(given, "algo")
    if not issubclass(kind := find_algorithm(algo), ContextualBandit):
        able = [name for name, other in ALGORITHMS.items() if issubclass(other, ContextualBandit)]
        raise InputError(
            f"{algo} cannot learn from logged_data. For a log of episodes, use --algo=iql, or bc "
            f"to imitate it. If each row stands alone, use one of the bandits {listed(able)}."
        )
    chosen = planning.typed_values(algo, given)
    _refuse_others(chosen, {*_TRAINING, *_NETWORK, *fields_of(LogSettings), "save_dir"}, kind)
    settings = kind(**chosen)
    encoder = _encoder(settings.network_settings, kind().network_settings, encoder)
    folder = None if settings.save_dir is None else RunFolder(settings.save_dir)
    if folder is not None:
        _check_can_train(folder)

    names = _names(settings)
    log, items = _read_with_items(sources, names)
    if len(log.arms) < 2:
        raise InputError(f"{names.action} is {log.arms[0]!r} in every row. A bandit needs 2 arms.")
    options = {x: getattr(settings, x) for x in ("exploration", "min_probability", "seed")}
    options |= {"features": log.context.shape[1], "encoder": encoder, "arm_features": items}
    bandit = Bandit(kind.rule, log.arms, **options)
    _announce(settings, log)
    evaluation.teach(campaign := bandit.campaign, log)
    campaign.seen.add(log.sketches())
    campaign.contexts.columns = list(log.context.columns)
    campaign.contexts.available_column = log.available_column

    log_name = Path(settings.logged_data or "").stem
    folder = folder or RunFolder.create(settings.logs_dir, algo, log_name)
    summary = {
        "algo": algo,
        "logged_data": settings.logged_data,
        "rows": log.table_rows,
        "arms": log.arms,
        "logged_mean": log.mean_reward,
        "columns": log.readings,
        "warnings": log.warnings,
        "train_seconds": time.perf_counter() - started,
    }
    with folder.locked():
        _check_can_train(folder)  # another job may have been quicker
        kept = (*_TRAINING, *_NETWORK, *fields_of(LogSettings))
        folder.begin(yaml_files.dump({k: v for k, v in vars(settings).items() if k in kept}), 0)
        header = {"names": names._replace(features=()), "reward_unit": log.reward_unit}
        checkpoints.write_arrays(folder.path / _ROW_HASHES, header, log.hashes()._asdict())
        folder.save_summary(summary)
        bandit.save(folder.bandit)  # last, since it is what marks the run as whole
    return Run(folder.path, summary)


def evaluate_on_log(
    judged: RunPath | Bandit | Callable[..., object],
    keywords: Mapping[str, object],
    objects: CustomObjects,
) -> dict[str, Any]:
    """Estimate what a run's policy, a live bandit or a function would have earned on a log."""
    keywords = with_plain_logs(keywords)
    sources = _sources({name: Given(value) for name, value in keywords.items()})
    wanted, source = parsed(EvalSettings, keywords), sources["logged_data"]
    folder = None if isinstance(judged, Bandit) or callable(judged) else RunFolder(judged)
    name = getattr(judged, "__name__", "bandit") if folder is None else str(folder.path)
    if callable(judged):
        sources["logged_data"] = table = episode_tables.open_table(source, wanted)
        if holds_episodes(table, wanted):
            _refuse_others(vars(wanted), {"plot", *fields_of(EpisodeSettings)}, EvalSettings)
            plot, found = _plot_path(None, wanted), judge_function(judged, table, wanted)
            return report(found, name, wanted, plot)
    elif folder is not None and not _holds_bandit(folder):
        taken = {"plot", *fields_of(EpisodeSettings), *fields_of(ActingSettings)}
        _refuse_others(vars(wanted), taken, EvalSettings)
        plot = _plot_path(folder, wanted, "verdict.png")
        return report(judge_run(folder, source, wanted, objects), name, wanted, plot)
    _refuse_others(vars(wanted), {"plot", "encoder", *fields_of(LogSettings)}, EvalSettings)
    if folder is None and wanted.arm_features:
        raise InputError("arm_features cannot apply: it adds arms to a run. Use add_arm.")
    plot = _plot_path(folder, wanted)
    objects = loading.named_objects(wanted, objects)
    if callable(judged):
        names = _names(wanted)
        table = read_table(sources["logged_data"], [names.action, names.reward])
        log, policy = evaluation.function_policy(judged, read_log(table, names), table)
    else:
        bandit = judged if isinstance(judged, Bandit) else Bandit(judged, custom_objects=objects)
        log, policy = _log_and_policy(bandit, sources, wanted)
    result = evaluation.estimate_value(log, policy)
    for text in result["warnings"]:
        say(f"Warning: {text}")

    files = {}
    if plot is not None:
        from tf_agents_lite.analysis.plots import draw_estimates

        title = f"{Path(name).name} on {Path(wanted.logged_data or '').name}"
        estimates = {estimator: result[estimator] for estimator in evaluation.ESTIMATORS}
        numbers = draw_estimates(estimates, result["logged_mean"], plot, title)
        files = {"plot": str(plot), "numbers": str(numbers)}
    return {"run": name, "logged_data": wanted.logged_data, **result, "files": files}


def _encoder(network: NetworkSettings, usual: NetworkSettings, given: object) -> object:
    """Return what makes the rule's encoder, or None for its usual one. `given` came from Python."""
    layers = (network.hidden_sizes, network.activation)
    has_usual_layers = layers == (usual.hidden_sizes, usual.activation)
    if network.encoder == "auto":
        if has_usual_layers:
            return None
        if not network.hidden_sizes:
            raise InputError("neural_linear needs either hidden_sizes or an encoder of your own.")
        runtime.load_tensorflow()
        from tf_agents_lite.networks.linear_head import dense_encoder

        return lambda shape: dense_encoder(shape, *layers)
    if not has_usual_layers:
        raise InputError("hidden_sizes and activation cannot apply to an encoder of your own.")
    if ":" in network.encoder:
        return runtime.import_object(network.encoder)
    if given is None:
        raise InputError("encoder must be a Keras model, or the module:Name of one.")
    return given


def _read_with_items(sources: Mapping[str, object], names: Names) -> tuple[Log, Items | None]:
    """The log to learn from, with every arm of the table of arm features, if there is one."""
    if "arm_features" not in sources:
        return read_log(sources["logged_data"], names), None
    table = item_table(sources["arm_features"])
    own_types = {name: kind for name, kind in names.types.items() if name not in table}
    usual = Names(types=names.types)  # a column may be in both
    log = read_log(sources["logged_data"], names._replace(types=own_types), usual=usual)
    items = items_of(table, log.arms, names.action, names.types)
    log = log.with_arms(items.names)
    log.readings.update({f"{x.name}, of the arms": x.describe() for x in items.columns})
    joined = tuple(f"{name} follows from the action" for name in table.names)  # as is expected
    warnings = [text for text in log.warnings if not text.startswith(joined)] + items.warnings
    return log._replace(warnings=warnings), items.of_arms(log.arms)._replace(warnings=[])


def _log_and_policy(
    bandit: Bandit, sources: Mapping[str, object], wanted: EvalSettings
) -> tuple[Log, evaluation.Policy]:
    """The log as the bandit reads it, and a policy that was trained on none of its rows."""
    campaign, usual, trained, unit = bandit.campaign, Names(), None, ""
    columns, features = campaign.contexts.columns, campaign.contexts.features
    if campaign.folder and (path := campaign.folder.path / _ROW_HASHES).exists():
        header, arrays = checkpoints.read_arrays(path)
        usual, trained = Names(*header["names"]), Hashes(**arrays)
        unit = header["reward_unit"]
    names = _names(wanted, usual)
    if wanted.feature_columns and columns is not None:
        raise InputError("feature_columns cannot apply: it reads those that it learned from.")
    if "arm_features" in sources:
        _add_new_arms(bandit, item_table(sources["arm_features"]), names.action)
    log = read_log(sources["logged_data"], names, bandit.arms, columns, usual)
    if unit and log.reward_unit not in ("", unit):
        log.warnings.append(f"The rewards are in {log.reward_unit}, and in training in {unit}.")
    if features and columns is None:  # it takes them by position
        log = log._replace(context=log.context.select(names.features or log.known_before))
    if features and features != log.context.shape[1]:
        raise InputError(
            f"The bandit takes {features} features, and the log has {log.context.shape[1]}. "
            "Name its context's numbers in order, as feature_columns."
        )

    return evaluation.unflattered(campaign, log, trained)


def _add_new_arms(bandit: Bandit, table: Table, action_column: str) -> None:
    if not (columns := bandit.campaign.arm_columns):
        raise InputError("arm_features cannot apply: the run was trained without them.")
    items = items_of(table, (), action_column, {}, columns)
    for name, features in zip(items.names, items.features, strict=True):
        if bandit.campaign.arms.find(name) is None:
            bandit.campaign.add_arm(name, features)


def _check_can_train(folder: RunFolder) -> None:
    """A run from a log that failed before it wrote its bandit holds nothing worth keeping."""
    is_unfinished = folder.holds_run and not folder.has_checkpoint
    was_from_log = is_unfinished and yaml_files.parse(folder.config.read_text("utf-8"))
    folder.check_can_train(resume=bool(was_from_log and was_from_log.get("logged_data")))


def _sources(given: Mapping[str, Given]) -> dict[str, object]:
    """The files or DataFrames, by setting."""
    return {
        x: source_of(given[x].value) for x in _TABLES if x in given and given[x].value is not None
    }


def _holds_bandit(folder: RunFolder) -> bool:
    if folder.path.is_file() or folder.bandit.exists():
        return True
    saved = folder.read_policy("final")
    return isinstance(saved.architecture.outputs, RewardModel) or saved.network.network != "plain"


def _refuse_others(values: Mapping[str, object], taken: Container[str], kind: type) -> None:
    for name, field in fields_of(kind).items():
        if name not in taken and values.get(name, field.default) != field.default:
            need = "a log of episodes" if name in fields_of(EpisodeSettings) else "a bandit's log"
            if name not in (*fields_of(EpisodeSettings), *fields_of(LogSettings)):
                need = "an environment, not logged_data"
            raise InputError(f"{name} cannot apply: it needs {need}.")


def _names(settings: LogSettings, usual: Names | None = None) -> Names:
    usual = usual or Names()
    return Names(
        settings.action_column or usual.action,
        settings.reward_column or usual.reward,
        settings.propensity_column,
        settings.feature_columns,
        settings.count_column,
        settings.available_column,
        settings.column_types,
    )


def _announce(settings: ContextualBandit, log: Log) -> None:
    if not settings.quiet:
        say(f"{settings.algo} on {counted(log.table_rows, 'row')} of {settings.logged_data}")
        width = max(map(len, log.readings))
        for name, reading in log.readings.items():
            say(f"  {name:<{width}}  {reading}")
    for text in log.warnings:
        say(f"Warning: {text}")


def _plot_path(
    folder: RunFolder | None, wanted: EvalSettings, default: str = "estimates.png"
) -> Path | None:
    if wanted.plot is None:
        if folder is None or not os.access(folder.path, os.W_OK):
            return None
        return unused_name(folder.path / "eval" / default)
    path = Path(wanted.plot).expanduser()
    check_plot_name(path, "plot")
    check_new_file(path)
    return path
