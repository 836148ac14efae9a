"""Reads a table whose rows are the steps of episodes, and works out its spaces."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.data import COST
from tf_agents_lite.errors import InputError, counted, listed
from tf_agents_lite.logs import demonstrations, ordering
from tf_agents_lite.logs.columns import MAX_MAGNITUDE, encode
from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.logs.files import read_table
from tf_agents_lite.logs.guessing import action_column, are_codes, columns_of, declared_types
from tf_agents_lite.logs.labels import alike, column_key
from tf_agents_lite.logs.numerals import pyarrow
from tf_agents_lite.logs.table import Table
from tf_agents_lite.spaces import Arrays, EnvSpec, Layout
from tf_agents_lite.spaces.columns import Column, Columns, places_of

_EPISODE = r"(episode|trajectory) ?(id|index|idx|no|number)?"
_TERMINATED = ("(is )?terminated", "(is )?terminal", "(is )?done")
_TRUNCATED = r"(is )?(truncated|timeout)"
_OF_A_BANDIT = "propensity"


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


def open_table(source: object, names: EpisodeSettings, needs_rewards: bool = True) -> Table:
    first_action = (names.action_column or "action").partition(",")[0]
    return read_table(source, [names.reward_column or "reward" if needs_rewards else first_action])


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
    for name in (*roles.actions, *filter(None, roles[1:]), *filter(None, [names.step_column])):
        table[name]  # which must be there
    if len(table.rows) < 2:
        raise InputError(f"{table.name} needs at least 2 rows below its header.")
    free = [name for name in table.names if column_key(name) not in roles.keys]
    episode = _episodes(table, roles)
    # A line of units or a footer would be an episode of one row, with no action.
    is_stray = (np.bincount(episode)[episode] == 1) & table.is_empty(roles.actions[0])
    table.keep(~is_stray | is_stray.all())
    episode = episode[~is_stray | is_stray.all()]
    is_mixed = np.count_nonzero(np.diff(episode)) > 2 * episode.max() + 1
    order = names.step_column or ordering.step_column(table, free, episode)
    episode, step = ordering.put_in_order(table, episode, order)
    arrays, is_kept = _outcomes(table, roles, episode)
    table.keep(is_kept)
    episode, step = np.unique(episode[is_kept], return_inverse=True)[1], step[is_kept]

    warnings: list[str] = []
    if (columns := spec.columns if spec else None) is None:
        actions = [action_column(table, x, types.get(column_key(x))) for x in roles.actions]
        signals = [arrays["reward"], *np.nan_to_num(encode(actions, table)[0].values)]
        features, warnings = _features(table, names, roles, order, signals)
        columns = Columns(features, actions)
        warnings += [x for name, own in columns.categories.items() for x in alike(name, own)]
    elif len(roles.actions) != len(columns.actions):
        raise InputError(f"action_column must name {listed(x.name for x in columns.actions)}.")
    own = {column_key(name): name for name in roles.actions}
    # They may have other names in this log, or only be listed in another order.
    pairs = zip(columns.actions, roles.actions, strict=True)
    actions = [x._replace(name=own.get(column_key(x.name), name)) for x, name in pairs]
    (seen, notices), (taken, _) = encode(columns.features, table), encode(actions, table)
    if is_mixed and order is None:
        ordering.refuse_shuffled(table, episode, seen.values)
    for column, numbers in zip(columns.features, seen.values, strict=True):
        numbers[np.isnan(numbers) & (not column.empty_cells)] = column.mean or 0

    if spec is None or spec.columns:
        spec = spec or _spec_of(columns, taken.values[:, arrays["is_step"]])
        arrays |= columns.observation(list(seen.values), np)
        leaves = columns.action_leaves(spec.action)
        arrays |= {x.name: np.nan_to_num(own) for x, own in zip(leaves, taken.values, strict=True)}
    else:
        arrays |= _in_space(table, columns.features, seen.values, spec.observation, order)
        arrays |= _in_space(table, actions, np.nan_to_num(taken.values), spec.action)
    for leaf in (*spec.observation.leaves, *spec.action.leaves):
        arrays[leaf.name] = arrays[leaf.name].astype(leaf.dtype)
    readings = _readings(table, roles, order, columns, spec)
    pyarrow.default_memory_pool().release_unused()  # or it would keep what the text took
    if gaps := int(np.sum((np.diff(step) > 1) & (np.diff(episode) == 0))):
        warnings.append(f"By {order}, the episodes have {counted(gaps, 'gap')}. No step spans one.")
    checksum = demonstrations.checksum(arrays | {"step": step})
    warnings += notices.values()
    return Episodes(table.name, spec, arrays, episode, step, checksum, readings, warnings)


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
    terminated = _flags(table, roles.terminated)
    if roles.terminated:
        need = "But its episode goes on. If the rows are out of order, add a column named step."
        table.refuse(roles.terminated, terminated & ~is_last, need)
    has_action = np.ones(len(episode), bool)
    for name in roles.actions:
        is_empty = table.is_empty(name)
        table.refuse(name, is_empty & ~is_last, "Each row needs the action that was taken.")
        has_action &= ~is_empty
    streams = {k: x for k, x in (("reward", roles.reward), (COST, roles.cost)) if x}
    arrays = {"reward": np.zeros(len(episode))}
    arrays |= {stream: table.numbers(name) for stream, name in streams.items()}
    is_step = has_action & ~(is_last & ~terminated & np.isnan(arrays["reward"]))
    for stream, name in streams.items():
        need = "Each step needs a number there. Write 0 if nothing came of it."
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
    for name in () if chosen else table.names:
        key = column_key(name)
        earlier = re.sub(r"^next | next$", "", key)
        is_clock = name == order and len(table.categories(name)[1]) > 0.9 * len(table.rows)
        if key in types or not ((earlier != key and earlier in table) or is_clock):
            chosen += [] if key in (*roles.keys, _OF_A_BANDIT) else [name]
        elif not is_clock:
            warnings.append(
                f"{name} looks like what a step led to, which a policy cannot know. It is left "
                "out, unless column_types names it."
            )
    for name in chosen:
        if column_key(name) not in types and are_codes(table.numerals(name).by_point, signals):
            types[column_key(name)] = "category"
    columns, of_ids = columns_of(table, chosen, types, bool(names.feature_columns))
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


def _in_space(
    table: Table,
    columns: Sequence[Column],
    values: np.ndarray,
    layout: Layout,
    order: str | None = None,
) -> Arrays:
    """The leaves of an environment's space, given the columns' `values` `[columns, N]`."""
    names, size = [column.name for column in columns], sum(leaf.size for leaf in layout.leaves)
    places = places_of(names, layout) or places_of([x for x in names if x != order], layout)
    if len(places) < size:
        raise InputError(
            f"The policy has {layout.space}, which does not match the columns {listed(names)}. "
            "They must be named as a Dict's keys, or be as many as an array's numbers."
        )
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
        found[column.name] = f"an action: {always or kind}"
    meanings = ("the reward", "the episode", "flags an end", "flags a cut", "the cost")
    found |= {name: meaning for name, meaning in zip(roles[1:], meanings, strict=True) if name}
    if order is not None:
        found[order] = ", and ".join(filter(None, [found.get(order), "the order of the steps"]))
    by_key = {column_key(name): reading for name, reading in found.items()}
    return {name: by_key.get(column_key(name), "left out") for name in table.names}
