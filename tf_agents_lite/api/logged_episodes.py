"""`evaluate` on a log of episodes: the verdict on a run's policy, or on a function."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.analysis import verdict
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.fields import Values, fields_of
from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.errors import InputError, counted, listed, notice, refuse_obstacles
from tf_agents_lite.experiment import loading
from tf_agents_lite.experiment.loading import CustomObjects
from tf_agents_lite.logs import demonstrations, episode_tables
from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.logs.labels import Labels, column_key
from tf_agents_lite.logs.steps import roles_in
from tf_agents_lite.logs.table import Table
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.lineage import trained_on
from tf_agents_lite.spaces import Arrays

_ROW = "row"  # among a log's arrays: the index in its table
_OWN_COLUMNS = ("episode_column", "step_column", "terminated_column", "cost_column")


def judge_run(
    folder: RunFolder, source: object, wanted: EvalSettings, objects: CustomObjects
) -> verdict.Verdict:
    saved = loading.read_policy(folder, wanted)
    obstacles = {
        "a policy of one agent": saved.spec.agents,
        "--network=plain": saved.network.network != "plain",
        "--skill": saved.architecture.input_size(SKILL),
    }
    refuse_obstacles("A log of episodes", obstacles)
    if demonstrations.are_demonstrations(source):
        arrays = demonstrations.read_demonstrations(str(source), saved.spec)
        log = Episodes.of_demonstrations(str(source), saved.spec, arrays)
    else:
        refuse_obstacles("A table", {"a policy without action masks": saved.spec.masked})
        if wanted.feature_columns and saved.spec.columns:
            raise InputError("feature_columns cannot apply: it reads those that it learned from.")
        names = _names(wanted, saved, None)
        table = episode_tables.open_table(source, names)
        log = episode_tables.read_episodes(table, _names(wanted, saved, table), saved.spec)
    for text in log.warnings:
        notice(text)
    if seen := int(np.sum(is_seen := verdict.recognised(log, trained_on(folder)))):
        notice(f"The policy learned from {counted(seen, 'episode')} here, which cannot judge it.")
    actor = loading.actor_of(saved, wanted, objects)
    from tf_agents_lite.policies.on_log import ActionsOnLog

    return verdict.judge(log, ActionsOnLog(actor), ~is_seen)


def judge_function(
    function: Callable[..., Any], table: Table, wanted: EvalSettings
) -> verdict.Verdict:
    """The function is given each row as a dict, episode by episode and in order."""
    log = episode_tables.read_episodes(table, wanted)
    for text in log.warnings:
        notice(text)
    columns = log.spec.columns
    assert columns
    taken, features = roles_in(table, wanted).keys, {x.name: x for x in columns.features}
    cells = {}
    for name in (name for name in table.names if column_key(name) not in taken):
        if name in features and features[name].categories is None:
            numbers = table.numbers(name)
            cells[name] = (
                numbers.astype(int) if np.array_equal(numbers, numbers.round()) else numbers
            )
        else:
            codes, values = table.categories(name)
            cells[name] = np.array(values, object)[codes]

    def act(part: Episodes) -> Arrays:
        rows = zip(*(own[part.arrays[_ROW]].tolist() for own in cells.values()), strict=True)
        return _actions([function(dict(zip(cells, row, strict=True))) for row in rows], part)

    log = dataclasses.replace(log, arrays=log.arrays | {_ROW: np.arange(len(log.episode))})
    return verdict.judge(log, act, np.ones(log.count, bool))


def report(found: verdict.Verdict, name: str, wanted: EvalSettings, plot: Path | None) -> Values:
    title = f"{Path(name).name} on {Path(wanted.logged_data or '').name}"
    files = verdict.draw(found, plot, title) if plot else {}
    return {"run": name, "logged_data": wanted.logged_data, **found.summary, "files": files}


def _actions(answers: list[Any], log: Episodes) -> Arrays:
    """A choice that the log never made gets an index that no row has."""
    assert log.spec.columns
    columns, chosen = log.spec.columns.actions, {}
    leaves = log.spec.columns.action_leaves(log.spec.action)

    def part(answer: Any, index: int) -> Any:
        if isinstance(answer, Mapping):
            return answer[columns[index].name]
        return answer if len(columns) == 1 and np.ndim(answer) == 0 else answer[index]

    for index, (column, leaf) in enumerate(zip(columns, leaves, strict=True)):
        try:
            own = [part(answer, index) for answer in answers]
            if column.categories is None:
                chosen[leaf.name] = np.array(own, float).reshape(len(own))
                if not np.isfinite(chosen[leaf.name]).all():
                    raise ValueError
            else:
                found = {x: Labels(column.categories).find(x) for x in set(own)}
                if strays := [repr(x) for x, place in found.items() if place is None]:
                    notice(f"The log never has {listed(strays[:3])} as its {column.name}.")
                chosen[leaf.name] = np.array([-1 if found[x] is None else found[x] for x in own])
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"The function must give each row a dict of {listed(x.name for x in columns)}, "
                f"with a name or a finite number for each. It gave such as {answers[0]!r}."
            ) from None
    return chosen


def _names(wanted: EvalSettings, saved: Checkpoint, table: Table | None) -> EpisodeSettings:
    """The columns that were asked for, or else the run's own, where the `table` has them."""
    trained, names = saved.settings, {x: vars(wanted)[x] for x in fields_of(EpisodeSettings)}
    for name in ("action_column", "reward_column"):
        names[name] = names[name] or trained.get(name)
    if table is not None:
        for name in _OWN_COLUMNS:
            names[name] = names[name] or (
                own if (own := trained.get(name) or "") in table else None
            )
        types = trained.get("column_types", {})
        names["column_types"] = {k: x for k, x in types.items() if k in table} | wanted.column_types
    return EpisodeSettings(**names)
