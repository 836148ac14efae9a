"""Reads a table whose rows are the steps of episodes, and works out its spaces."""

import contextlib
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs import demonstrations, ordering
from tf_agents_lite.logs.columns import encode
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
from tf_agents_lite.logs.steps import Roles, is_next, observable_columns, roles_in, steps_of
from tf_agents_lite.logs.table import Table
from tf_agents_lite.spaces import Arrays, EnvSpec, Layout
from tf_agents_lite.spaces.columns import Column, Columns, Place, places_of


def open_table(source: object, names: EpisodeSettings) -> Table:
    """Either of two columns shows the header, so that a misspelt other one gets a suggestion."""
    with contextlib.suppress(InputError):
        return read_table(source, [(names.action_column or "action").partition(",")[0]])
    return read_table(source, [names.reward_column or "reward"])


def read_episodes(table: Table, names: EpisodeSettings, spec: EnvSpec | None = None) -> Episodes:
    """Read the steps, and leave `table` with a row for each of theirs, in their order.

    Args:
        spec: a policy's, into which the columns are read. By default it is worked out.
    """
    roles, types = roles_in(table, names), declared_types(table, names.column_types)
    episode, step, arrays, order, is_mixed, warnings = steps_of(table, names, roles)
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
    for name in observable_columns(table, roles):
        if column_key(name) not in map(column_key, read):
            with contextlib.suppress(InputError):  # it may hold anything
                for column in columns_of(table, [name], types)[0]:
                    values = np.nan_to_num(
                        encode([column], table)[0].values[0], nan=column.mean or 0
                    )
                    found[UNREAD + name] = values.astype(int) if column.categories else values
    return found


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
    observable, table_types = observable_columns(table, roles), set(types)
    for name in () if chosen else table.names:
        is_clock = name == order and len(table.categories(name)[1]) > 0.9 * len(table.rows)
        is_typed = column_key(name) in types.keys() - roles.keys
        if is_typed or (name in observable and not is_clock):
            chosen.append(name)
        elif is_next(table, name):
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
