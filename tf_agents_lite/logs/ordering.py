"""Puts the rows of a log in episodes and in order, and finds the gaps in them."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.guessing import is_time
from tf_agents_lite.logs.labels import Labels, column_key, in_order
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table

_COUNTER = r"(time ?)?step( (no|nr|number|index|idx|id))?"
_CLOCK = r"t|time|date|date ?time|time ?stamp"
_REGULAR = 0.8  # the share of equal intervals from which a longer one is a gap
_FEW_PAIRS = 200


def episode_numbers(table: Table, name: str) -> np.ndarray:
    """`[N]`, from 0, in the order of the episodes' names."""
    codes, values = table.categories(name)
    is_empty = np.array([value == "" for value in values])
    table.refuse(name, is_empty[codes], "Each row needs its episode.")
    return np.array(list(map(Labels(in_order(values)).find, values)))[codes]


def step_column(table: Table, free: Sequence[str], episode: np.ndarray) -> str | None:
    """The one of the `free` columns that says in which order an episode's rows came, if any."""
    for name in (x for x in free if re.fullmatch(_COUNTER, column_key(x))):
        return name
    for name in (x for x in free if re.fullmatch(_CLOCK, column_key(x))):
        if not np.isfinite(times := _times(table, name, episode)).all():
            continue
        if is_time(table, name):
            return name
        # A t may be a temperature, and a time one of day, which begins again at midnight.
        is_counter = column_key(name) == "t" and np.array_equal(times, times.round())
        order = np.lexsort((times, episode)) if is_counter else np.argsort(episode, kind="stable")
        intervals = _intervals(times[order], episode[order])
        if (
            _regularity(intervals) > 0.5
            and (intervals >= 0).all()
            and np.mean(intervals == 0) < 0.1
        ):
            return name
    return None


def put_in_order(table: Table, episode: np.ndarray, name: str | None) -> tuple[np.ndarray, ...]:
    """Sort `table` by episode, and by the column `name` if there is one.

    Returns each row's episode and step `[N]`. Steps skip where rows are missing.
    """
    times = np.arange(len(episode), dtype=float) if name is None else _times(table, name, episode)
    if name is not None:
        table.refuse(name, ~np.isfinite(times), "Each row needs its step's number or time.")
    order = np.lexsort((times, episode))
    table.keep(order)
    times, episode = times[order], episode[order]
    intervals, steps = _intervals(times, episode), np.ones(len(episode), int)
    is_within = np.append(False, np.diff(episode) == 0)
    is_counter = name and re.fullmatch(f"t|{_COUNTER}", column_key(name))
    if name and len(intervals) and (is_counter or _regularity(intervals) >= _REGULAR):
        need = "Its episode has another row for that step. Remove one, or tell the episodes apart."
        table.refuse(name, is_within & (np.diff(times, prepend=np.nan) == 0), need)
        steps[is_within] = np.round(intervals / np.quantile(intervals, 0.25))
    counted = np.cumsum(np.maximum(steps, 1))
    return episode, counted - counted[np.searchsorted(episode, episode)]


def refuse_shuffled(table: Table, episode: np.ndarray, values: np.ndarray) -> None:
    """For a log without a step column, whose episodes' rows lay among each other.

    Args:
        episode: `[N]`, in order.
        values: `[columns, N]`, of its features.
    """
    rows = np.flatnonzero(episode[:-2] == episode[2:])
    if len(rows) < _FEW_PAIRS:
        return
    for own in np.nan_to_num(values):
        for change in (np.abs, lambda x: x != 0):
            near, far = (change(own[rows + lag] - own[rows]) * 1.0 for lag in (1, 2))
            if abs((far - near).mean()) > 4 * (far - near).std() / np.sqrt(len(rows)):
                return
    raise InputError(
        f"The rows of {table.name} seem shuffled: its episodes are mixed, and a row is no more "
        "like the next of its episode than like a later one. Add a column named step."
    )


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


def _regularity(intervals: np.ndarray) -> float:
    """The share that lie within a quarter of the usual one."""
    usual = np.median(intervals) if len(intervals) else 0
    return float(np.mean(abs(intervals - usual) <= usual / 4)) if usual > 0 else 0.0
