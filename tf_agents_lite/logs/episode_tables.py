"""Reads a table whose rows are the steps of episodes, and works out its spaces."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.data import COST
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs import demonstrations, ordering
from tf_agents_lite.logs.columns import MAX_MAGNITUDE, encode
from tf_agents_lite.logs.episodes import UNREAD, Episodes
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.guessing import (
    action_column,
    are_codes,
    columns_of,
    declared_types,
    with_ranges,
)
from tf_agents_lite.logs.labels import alike, column_key
from tf_agents_lite.logs.numerals import pyarrow
from tf_agents_lite.logs.table import Table
from tf_agents_lite.spaces import Arrays, EnvSpec, Layout
from tf_agents_lite.spaces.columns import Column, Columns, Place, places_of

_EPISODE = r"(episode|trajectory) ?(id|index|idx|no|number)?"
_TERMINATED = ("(is )?terminated", "(is )?terminals?|terminations", "(is )?dones?")
_TRUNCATED = r"(is )?(truncated|truncations|timeouts?)"


class Roles(NamedTuple):
    """The names of the columns that are not the observation's. None where a log has none."""

    actions: list[str]
    reward: str | None
    episode: str | None
    terminated: str | None
    truncated: str | None
    cost: str | None

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in (*self.actions, *self[1:]) if name]


def open_table(source: object, names: EpisodeSettings) -> Table:
    """Either of two columns shows the header, so that a misspelt other one gets a suggestion."""
    with contextlib.suppress(InputError):
        return read_table(source, [(names.action_column or "action").partition(",")[0]])
    return read_table(source, [names.reward_column or "reward"])


def holds_episodes(table: Table, names: EpisodeSettings) -> bool:
    """Whether its rows are steps, where they might also be the pulls of a bandit."""
    roles = roles_in(table, names)
    if roles.episode is None:
        return not (_flags(table, roles.terminated) | (roles.terminated is None)).all()
    return len(table.categories(roles.episode)[1]) < len(table.rows)


def roles_in(table: Table, names: EpisodeSettings) -> Roles:
    """The columns that `names` gives, and otherwise those with the usual names."""
    actions = table.rejoined([x.strip() for x in (names.action_column or "action").split(",")])
    given = (names.reward_column, names.episode_column, names.terminated_column, names.cost_column)
    named = filter(None, (*actions, *given, *names.feature_columns, *names.column_types))
    taken = set(map(column_key, named))

    def usual(*patterns: str) -> str | None:
        free = [name for name in table.names if column_key(name) not in taken]
        return next((x for p in patterns for x in free if re.fullmatch(p, column_key(x))), None)

    roles = Roles(
        actions,
        names.reward_column or ("reward" if "reward" in table else None),
        names.episode_column or usual(_EPISODE),
        names.terminated_column or usual(*_TERMINATED),
        usual(_TRUNCATED),
        names.cost_column or usual(COST),
    )
    if len(set(roles.keys)) < len(roles.keys):
        raise InputError(
            "A column can be only one of action, reward, episode, terminated and cost."
        )
    return roles


def read_episodes(table: Table, names: EpisodeSettings, spec: EnvSpec | None = None) -> Episodes:
    """Read the steps, and leave `table` with a row for each of theirs, in their order.

    Args:
        spec: a policy's, into which the columns are read. By default it is worked out.
    """
    roles, types = roles_in(table, names), declared_types(table, names.column_types)
    episode, step, arrays, order, is_mixed, warnings = _steps(table, names, roles)
    if (columns := spec.columns if spec else None) is None:
        actions = [action_column(table, x, types.get(column_key(x))) for x in roles.actions]
        values = np.nan_to_num(encode(actions, table)[0].values)
        actions = with_ranges(actions, values[:, arrays["is_step"]])
        signals = [arrays["reward"], *values]
        features, of_features = _features(table, names, roles, order, signals)
        columns = Columns(features, actions)
        warnings += of_features
        warnings += [x for name, own in columns.categories.items() for x in alike(name, own)]
    actions = _actions_as_named(columns.actions, roles.actions)
    (seen, notices), (taken, _) = encode(columns.features, table), encode(actions, table)
    if order is None and ordering.seem_shuffled(episode, seen.values):
        doubt = f"The rows of {table.name} seem shuffled: none says anything of the next."
        if is_mixed:
            raise InputError(f"{doubt} Add a column named step.")
        warnings.append(f"{doubt} If they are, add a column named step.")
    for column, numbers in zip(columns.features, seen.values, strict=True):
        numbers[np.isnan(numbers) & (not column.empty_cells)] = column.mean or 0

    read = [column.name for column in columns.features]
    if spec is None or spec.columns:
        spec = spec or _spec_of(columns, taken.values[:, arrays["is_step"]])
        arrays |= columns.observation(list(seen.values), np)
        leaves = columns.action_leaves(spec.action)
        arrays |= {x.name: np.nan_to_num(own) for x, own in zip(leaves, taken.values, strict=True)}
    else:
        read = list(_places(columns.features, spec.observation, order))
        arrays |= _in_space(table, columns.features, seen.values, spec.observation, order)
        arrays |= _in_space(table, actions, np.nan_to_num(taken.values), spec.action)
    for leaf in (*spec.observation.leaves, *spec.action.leaves):
        arrays[leaf.name] = arrays[leaf.name].astype(leaf.dtype)
    checksum = demonstrations.checksum(arrays | {"step": step})
    arrays |= _unread(table, names, roles, [*read, order or ""])
    readings = _readings(table, roles, order, columns, spec)
    pyarrow.default_memory_pool().release_unused()  # or it would keep what the text took
    described = readings, [*warnings, *notices.values()], bool(roles.terminated or roles.truncated)
    return Episodes(table.name, spec, arrays, episode, step, checksum, *described)


class _Steps(NamedTuple):
    """What is known of a table's N rows before its observations and actions are read."""

    episode: np.ndarray
    step: np.ndarray
    outcomes: Arrays
    order: str | None  # the column by which they were sorted
    were_mixed: bool  # the episodes lay among each other
    warnings: list[str]


def _steps(table: Table, names: EpisodeSettings, roles: Roles) -> _Steps:
    """Put the rows in order, and drop those that are of no use."""
    for name in (*roles.actions, *filter(None, roles[1:]), *filter(None, [names.step_column])):
        table[name]  # which must be there
    if len(table.rows) < 2:
        raise InputError(f"{table.name} needs at least 2 rows below its header.")
    episode = _episodes(table, roles)
    # A line of units or a footer would be an episode of one row, with no action.
    is_stray = (np.bincount(episode)[episode] == 1) & table.is_empty(roles.actions[0])
    table.keep(is_kept := ~is_stray | is_stray.all())
    episode = episode[is_kept]
    were_mixed = bool(np.count_nonzero(np.diff(episode)) > 2 * episode.max() + 1)
    explained = {*roles.keys, *map(column_key, names.column_types)}
    free = [name for name in table.names if column_key(name) not in explained]
    order = names.step_column or ordering.step_column(table, free, episode)
    episode, step, warnings = ordering.put_in_order(table, episode, order)
    outcomes, is_kept = _outcomes(table, roles, episode)
    table.keep(is_kept)
    episode = np.unique(episode[is_kept], return_inverse=True)[1]
    return _Steps(episode, step[is_kept], outcomes, order, were_mixed, warnings)


def _actions_as_named(known: list[Column], names: list[str]) -> list[Column]:
    """A policy's actions may have other names in this log, or be listed in another order."""
    if len(names) != len(known):
        raise InputError(f"action_column must name {listed(x.name for x in known)}.")
    by_key = {column_key(name): name for name in names}
    pairs = zip(known, names, strict=True)
    return [x._replace(name=by_key.get(column_key(x.name), name)) for x, name in pairs]


def _unread(table: Table, names: EpisodeSettings, roles: Roles, read: list[str]) -> Arrays:
    """The columns that could have been observed and are not, less those of the type ignore."""
    found, types = {}, declared_types(table, names.column_types)
    for name in _observable(table, roles):
        if column_key(name) not in map(column_key, read):
            with contextlib.suppress(InputError):  # it may hold anything
                for column in columns_of(table, [name], types)[0]:
                    values = np.nan_to_num(
                        encode([column], table)[0].values[0], nan=column.mean or 0
                    )
                    found[UNREAD + name] = values.astype(int) if column.categories else values
    return found


def _observable(table: Table, roles: Roles) -> list[str]:
    """The columns with no other role, less those that say how a step turned out."""
    outcomes = "|".join([*_TERMINATED, _TRUNCATED, "propensity"])
    keys = {name: column_key(name) for name in table.names if column_key(name) not in roles.keys}
    return [x for x, key in keys.items() if not (re.fullmatch(outcomes, key) or _is_next(table, x))]


def _is_next(table: Table, name: str) -> bool:
    """Whether it is named as next_air is, beside air."""
    earlier = re.sub(r"^next | next$", "", column_key(name))
    return earlier != column_key(name) and earlier in table


def _episodes(table: Table, roles: Roles) -> np.ndarray:
    if roles.episode is not None:
        return ordering.episode_numbers(table, roles.episode)
    if not (roles.terminated or roles.truncated):
        raise InputError(
            f"{table.name} has no column 'episode'. Name the one that tells episodes apart, such "
            "as a day or a customer, as episode_column. If each row stands alone, use --algo=lints."
        )
    ends = _flags(table, roles.terminated) | _flags(table, roles.truncated)
    return np.asarray(np.cumsum(ends) - ends)


def _flags(table: Table, name: str | None) -> np.ndarray:
    if name is None:
        return np.zeros(len(table.rows), bool)
    numbers = np.nan_to_num(table.numbers(name))
    table.refuse(name, ~np.isin(numbers, (0, 1)), "It must be true or false, or 1 or 0.")
    return np.asarray(numbers == 1)


def _outcomes(table: Table, roles: Roles, episode: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """Return what came of each row that is of use, and flags `[N]` of those rows.

    An episode's last row may lack its action or its reward. It is then where the episode ended.
    """
    is_last = np.diff(episode, append=-1) != 0
    has_action = np.ones(len(episode), bool)
    for name in roles.actions:
        is_empty = table.is_empty(name)
        table.refuse(name, is_empty & ~is_last, "Each row needs the action that was taken.")
        has_action &= ~is_empty
    for name in filter(None, (roles.terminated, roles.truncated)):
        need = "But its episode goes on. Tell the episodes apart, or add a column named step."
        table.refuse(name, _flags(table, name) & ~is_last & np.roll(has_action, -1), need)
    terminated = _flags(table, roles.terminated)
    if column_key(roles.terminated).endswith(
        ("done", "dones")
    ):  # which may stand for either ending
        terminated &= ~_flags(table, roles.truncated)
    terminated[1:] |= (terminated & ~is_last)[:-1]
    streams = {k: x for k, x in (("reward", roles.reward), (COST, roles.cost)) if x}
    arrays = {"reward": np.zeros(len(episode))}
    arrays |= {stream: table.numbers(name) for stream, name in streams.items()}
    is_step = has_action & ~(is_last & ~terminated & np.isnan(arrays["reward"]))
    for stream, name in streams.items():
        need = (
            "Each step needs a number there. Write 0 if nothing came of it. If it was not "
            "measured, remove the row: a step or time column then shows the gap."
        )
        table.refuse(name, is_step & ~(abs(arrays[stream]) <= MAX_MAGNITUDE), need)
    is_first = np.append(True, is_last[:-1])
    endings = np.flatnonzero(~is_step & ~is_first)
    for stream, values in arrays.items():  # what is paid on arriving belongs to the step before
        values = np.nan_to_num(values, posinf=0).astype(np.float32)
        values[endings - 1] += values[endings]
        arrays[stream] = values * is_step
    is_kept = is_step | ~(terminated | is_first)
    terminated[endings - 1] = terminated[endings]
    if not is_kept.any():
        raise InputError(f"{table.name} has no row with both an action and a reward.")
    arrays |= {"terminated": terminated, "is_step": is_step}
    return {name: array[is_kept] for name, array in arrays.items()}, is_kept


def _features(
    table: Table, names: EpisodeSettings, roles: Roles, order: str | None, signals: list[np.ndarray]
) -> tuple[list[Column], list[str]]:
    """The observation's columns, in the table's order or as they were named, and warnings.

    `signals` are the rewards and the actions, each `[N]`.
    """
    types, warnings = declared_types(table, names.column_types), []
    chosen = table.rejoined(names.feature_columns)
    if clash := [name for name in chosen if column_key(name) in roles.keys]:
        raise InputError(f"feature_columns: {clash[0]} has another role, so it cannot be observed.")
    observable, table_types = _observable(table, roles), set(types)
    for name in () if chosen else table.names:
        is_clock = name == order and len(table.categories(name)[1]) > 0.9 * len(table.rows)
        is_typed = column_key(name) in types.keys() - roles.keys
        if is_typed or (name in observable and not is_clock):
            chosen.append(name)
        elif _is_next(table, name):
            warnings.append(
                f"{name} looks like what a step led to, which a policy cannot know. It is left "
                "out, unless column_types names it."
            )
    for name in chosen:
        if column_key(name) not in types and are_codes(table.numerals(name).by_point, signals):
            types[column_key(name)] = "category"
    columns, of_ids = columns_of(table, chosen, types, bool(names.feature_columns))
    for column in [] if names.feature_columns else list(columns):
        if column.categories and column_key(column.name) not in table_types:
            is_constant, is_rare = column.width == 1, table.is_empty(column.name).mean() > 0.95
            if is_constant or is_rare:
                columns.remove(column)
                why = "never changes" if is_constant else "is nearly always empty"
                warnings.append(
                    f"{column.name} {why}. It is left out, unless column_types names it."
                )
    if not columns:
        raise InputError(f"{table.name} has no column left to observe. Name its feature_columns.")
    warnings += [text for text in of_ids if not text.startswith(f"{order} looks like")]
    return sorted(columns, key=lambda column: chosen.index(column.name)), warnings


def _spec_of(columns: Columns, actions: np.ndarray) -> EnvSpec:
    """A policy is to stay within the `actions` `[columns, steps]` that were logged."""
    parts: dict[str, spaces.Space] = {}
    for column, own in zip(columns.actions, actions, strict=True):
        if column.categories is not None:
            parts[column.name] = spaces.Discrete(column.width)
        else:
            is_whole = np.array_equal(own, own.round()) and np.ptp(own) < 2**24
            parts[column.name] = spaces.Box(
                own.min(), own.max(), (), np.int64 if is_whole and np.ptp(own) > 12 else np.float32
            )
    action_space = spaces.Dict(parts) if len(parts) > 1 else parts.popitem()[1]
    return EnvSpec(columns.observation_space, action_space, columns=columns)


def _places(columns: Sequence[Column], layout: Layout, order: str | None) -> dict[str, Place]:
    names, size = [column.name for column in columns], sum(leaf.size for leaf in layout.leaves)
    places = places_of(names, layout) or places_of([x for x in names if x != order], layout)
    if len(places) < size:
        raise InputError(
            f"The policy has {layout.space}, which does not match the columns {listed(names)}. "
            "They must be named as a Dict's keys, or be as many as an array's numbers."
        )
    return places


def _in_space(
    table: Table,
    columns: Sequence[Column],
    values: np.ndarray,
    layout: Layout,
    order: str | None = None,
) -> Arrays:
    """The leaves of an environment's space, given the columns' `values` `[columns, N]`."""
    places = _places(columns, layout, order)
    flat = {leaf.name: np.zeros((values.shape[1], leaf.size)) for leaf in layout.leaves}
    for column, own in zip(columns, values, strict=True):
        if column.name in places:
            leaf, index = places[column.name]
            need = f"The policy takes numbers there, those of {leaf.space}."
            table.refuse(column.name, column.has_names, need)
            own = column.encoded(own.astype(int), np) if column.categories else own
            flat[leaf.name][:, index] = np.nan_to_num(own, nan=column.mean or 0)
    return {leaf.name: flat[leaf.name].reshape(-1, *leaf.shape) for leaf in layout.leaves}


def _readings(
    table: Table, roles: Roles, order: str | None, columns: Columns, spec: EnvSpec
) -> dict[str, str]:
    """How each column was read."""
    found = {column.name: column.describe() for column in columns.features}
    leaves = columns.action_leaves(spec.action) if spec.columns else []
    for column, leaf in zip(columns.actions, leaves, strict=False):
        numbers = "whole numbers" if leaf.space.dtype.kind == "i" else "numbers"
        low, high = leaf.bounds
        kind = f"{numbers} from {low:.6g} to {high:.6g}" if leaf.is_box else column.describe()
        always = (
            f"always {column.categories[0]!r}" if column.width == 1 and column.categories else ""
        )
        within = f", within the range that was logged for each {column.follows}"
        found[column.name] = f"an action: {always or kind}{within if column.follows else ''}"
    meanings = ("the reward", "the episode", "flags an end", "flags a cut", "the cost")
    found |= {name: meaning for name, meaning in zip(roles[1:], meanings, strict=True) if name}
    if order is None and roles.episode:
        found[roles.episode] = "the episode, whose steps are in the order of their rows"
    if order is not None:
        found[order] = ", and ".join(filter(None, [found.get(order), "the order of the steps"]))
    by_key = {column_key(name): reading for name, reading in found.items()}
    return {name: by_key.get(column_key(name), "left out") for name in table.names}
