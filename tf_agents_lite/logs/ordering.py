"""Puts the rows of a log in episodes and in order, and finds the gaps in them."""

import re
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.errors import InputError, counted
from tf_agents_lite.logs.guessing import is_time
from tf_agents_lite.logs.labels import Labels, column_key, in_order
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table

_COUNTER = r"(time ?)?step( (no|nr|number|index|idx|id))?"
_CLOCK = r"t|time|date|date ?time|time ?stamp"
_OF_TIME = r"t|time|tick|second|minute|hour|day|week|month|period"
_REGULAR = 0.9  # the share of intervals that are whole steps, from which a longer one is a gap
_FEW_PAIRS, _FEW_FALLS = 200, 20


def episode_numbers(table: Table, name: str) -> np.ndarray:
    """`[N]`, from 0, in the order of the episodes' names."""
    codes, values = table.categories(name)
    is_empty = np.array([value == "" for value in values])
    table.refuse(name, is_empty[codes], "Each row needs its episode.")
    # A no-break space, say, must not split an episode.
    values = [unicodedata.normalize("NFKC", x) if isinstance(x, str) else x for x in values]
    return np.array(list(map(Labels(in_order(values)).find, values)))[codes]


def step_column(table: Table, free: Sequence[str], episode: np.ndarray) -> str | None:
    """The one of the `free` columns that says in which order an episode's rows came, if any."""
    for name in (x for x in free if re.fullmatch(_COUNTER, column_key(x))):
        return name
    clocks = [name for name in free if re.fullmatch(_CLOCK, column_key(name))]
    in_file = np.argsort(episode, kind="stable")
    times = [name for name in clocks if is_time(table, name)] or [
        name for name in free if is_time(table, name)
    ]
    # A date of birth, say, stays the same within an episode.
    times = [
        x
        for x in times
        if np.nan_to_num(_intervals(_times(table, x, episode)[in_file], episode[in_file])).any()
    ]
    if len(times) == 1 or (times and times[0] in clocks):
        return times[0]
    for name in (x for x in free if re.fullmatch(_OF_TIME, column_key(x))):
        own = _times(table, name, episode)
        # A t may be a temperature, and a time one of day, which begins again at midnight.
        is_counter = column_key(name) == "t" and np.array_equal(own, own.round())
        order = np.lexsort((own, episode)) if is_counter else in_file
        intervals = _intervals(own[order], episode[order])
        if name in clocks and (intervals >= 0).all() and _step_size(intervals):
            return name
        if len(intervals) >= _FEW_FALLS and np.mean(intervals < 0) > 0.9:
            raise InputError(
                f"{name} falls from row to row. If the newest row comes first, give "
                f'step_column="{name}". If not, give column_types="{{{name}: number}}".'
            )
    return None


def put_in_order(
    table: Table, episode: np.ndarray, name: str | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Sort `table` by episode, and by the column `name` if there is one.

    Returns each row's episode and step `[N]`, and warnings. Steps skip where rows are missing.
    """
    times = np.arange(len(episode), dtype=float) if name is None else _times(table, name, episode)
    if name is not None:
        table.refuse(name, ~np.isfinite(times), "Each row needs its step's number or time.")
    order = np.lexsort((times, episode))
    table.keep(order)
    times, episode, warnings = times[order], episode[order], []
    intervals, steps = _intervals(times, episode), np.ones(len(episode), int)
    if name is not None and len(intervals):
        is_within, size = np.append(False, np.diff(episode) == 0), _step_size(intervals)
        if size or re.fullmatch(_COUNTER, column_key(name)):
            need = "Its episode has another row for that step. Remove one, or tell episodes apart."
            table.refuse(name, is_within & (np.diff(times, prepend=np.nan) == 0), need)
            steps[is_within] = np.maximum(np.round(intervals / (size or intervals.min())), 1)
        else:
            warnings.append(f"{name} is not evenly spaced, so each row counts as the next step.")
    if gaps := int(np.sum(steps > 1)):
        warnings.append(f"By {name}, the episodes have {counted(gaps, 'gap')}. No step spans one.")
    so_far = np.cumsum(steps)
    return episode, so_far - so_far[np.searchsorted(episode, episode)], warnings


def seem_shuffled(episode: np.ndarray, values: np.ndarray) -> bool:
    """Whether a row is no more like the next of its episode than like a later one.

    Args:
        episode: `[N]`, in order.
        values: `[columns, N]`, of its features.
    """
    rows = np.flatnonzero(episode[:-2] == episode[2:])
    if len(rows) < _FEW_PAIRS:
        return False
    for own in np.nan_to_num(values):
        # States that are numbered at random are never alike, but some pairs of them recur.
        codes = pd.factorize(own)[0]
        pairs = (codes[rows] * len(codes) + codes[rows + lag] for lag in (1, 2))
        recurring, by_chance = (np.sum(pd.Series(x).value_counts() ** 2) for x in pairs)
        if recurring > 1.2 * by_chance:
            return False
        for change in (np.abs, lambda x: x != 0):
            near, far = (change(own[rows + lag] - own[rows]) * 1.0 for lag in (1, 2))
            if abs((far - near).mean()) > 4 * (far - near).std() / np.sqrt(len(rows)):
                return False
    return True


def _times(table: Table, name: str, episode: np.ndarray) -> np.ndarray:
    """`[N]`: numbers, or dates as seconds. They are not finite where a cell is neither."""
    cells = pd.Series(table[name])
    if cells.dtype.kind != "M" and np.isfinite(table.numerals(name).by_point).mean() > 0.5:
        return table.numbers(name)
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on the formats that it infers
        readings = [
            pd.to_datetime(cells, errors="coerce", utc=True, **options)
            for options in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True})
        ]
    seconds = [(x - x.min()).dt.total_seconds().to_numpy(float) for x in readings]

    def fit(times: np.ndarray) -> tuple[float, float]:
        """Whether 01/02 is in January shows in how many cells parse, and how close they lie."""
        spans = pd.Series(times).groupby(episode).agg(["min", "max"])
        return np.isfinite(times).mean(), -(spans["max"] - spans["min"]).sum()

    return max(seconds, key=fit)


def _intervals(times: np.ndarray, episode: np.ndarray) -> np.ndarray:
    return np.asarray(np.diff(times)[np.diff(episode) == 0])


def _step_size(intervals: np.ndarray) -> float | None:
    """The usual interval, if many are about that and nearly all are whole multiples of it."""
    if not len(intervals) or not (size := float(np.quantile(intervals, 0.15))) > 0:
        return None
    size = float(np.median(intervals[intervals < 1.5 * size]))
    steps = np.round(intervals / size)
    is_whole = abs(intervals / size - steps) <= 0.2
    return size if is_whole.mean() >= _REGULAR and np.mean(steps == 1) >= 0.4 else None
