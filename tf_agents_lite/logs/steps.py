"""Finds the steps in a table: each column's role, the order of the rows, and how episodes end."""

import re
from typing import NamedTuple

import numpy as np

from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.data import COST
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs import ordering
from tf_agents_lite.logs.columns import MAX_MAGNITUDE
from tf_agents_lite.logs.labels import column_key
from tf_agents_lite.logs.table import Table
from tf_agents_lite.spaces import Arrays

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


def holds_episodes(table: Table, names: EpisodeSettings) -> bool:
    """Whether its rows are steps, where they might also be the pulls of a bandit."""
    roles = roles_in(table, names)
    if roles.episode is None:
        return not (_flags(table, roles.terminated) | (roles.terminated is None)).all()
    return len(table.categories(roles.episode)[1]) < len(table.rows)


def observable_columns(table: Table, roles: Roles) -> list[str]:
    """The columns with no other role, less those that say how a step turned out."""
    outcomes = "|".join([*_TERMINATED, _TRUNCATED, "propensity"])
    keys = {name: column_key(name) for name in table.names if column_key(name) not in roles.keys}
    return [x for x, key in keys.items() if not (re.fullmatch(outcomes, key) or is_next(table, x))]


def is_next(table: Table, name: str) -> bool:
    """Whether it is named as next_air is, beside air."""
    earlier = re.sub(r"^next | next$", "", column_key(name))
    return earlier != column_key(name) and earlier in table


class Steps(NamedTuple):
    """What is known of a table's N rows before its observations and actions are read."""

    episode: np.ndarray
    step: np.ndarray
    outcomes: Arrays
    order: str | None  # the column by which they were sorted
    were_mixed: bool  # the episodes lay among each other
    warnings: list[str]


def steps_of(table: Table, names: EpisodeSettings, roles: Roles) -> Steps:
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
    return Steps(episode, step[is_kept], outcomes, order, were_mixed, warnings)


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
