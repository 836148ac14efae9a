"""Decides each column's type: by the user's word, or else the source's, or else by its cells."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tf_agents_lite.errors import InputError, listed, suggest
from tf_agents_lite.logs.columns import Column, checked_numbers, sizes_of, words_of
from tf_agents_lite.logs.labels import column_key, in_order, label
from tf_agents_lite.logs.numerals import EMPTY, pd
from tf_agents_lite.logs.table import Table

TYPES = ("number", "category", "ignore", "decimal_point", "decimal_comma")
FEW_ROWS = 50  # below this, ids cannot be told from chance
_FEW_VALUES = 12  # below this, numbers among text are categories
_MAX_PLACEHOLDERS = 3
_MOST_CHOICES = 50  # whole numbers of an action, beyond which they are amounts
_NARROWER = 0.6  # of an action's whole range, which fewer rows alone would seldom narrow so far
_MOST_NAMES = 1000  # of an action
_FAR = 20  # times the range of a column's other values
_SAMPLE_ROWS = 300  # in which times are looked for
_ID = r"(\b|_)(?i:id)$|[a-z]I[dD]$"
_CODE = r"\b(zip|(zip|post)?code|plz)$"
_YEAR = r"(?:19|20)\d\d"
_TIME_NAME = r"(?<!to )\b(date|datetime|timestamp|at)$"  # but not "spend to date"
_TIME_IN_DIGITS = "|".join(
    [
        rf"{_YEAR}(0[1-9]|1[0-2])([0-3]\d(\d\d){{0,3}})?",  # 202612, 20261201, 20261201143000
        r"[1-3]\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",  # 261201
        rf"[0-3]?\d[0-3]\d{_YEAR}",  # 01122026
        r"(1\d|2[01])\d{8}(\d{3}){0,3}",  # Unix time, in seconds down to nanoseconds
        r"4[4-7]\d{3}",  # a spreadsheet's count of days, in the 2020s
    ]
)
_DATE = "|".join(
    [
        rf"{_YEAR}(-W\d|\D\d\d?\D\d)",  # 2026-W49, 2026年12月1日
        rf"\d\d?\W*(\d\d?\W|[^\W\d]{{3,}}\W*){_YEAR}",  # 1.12.2026, 1 déc. 2026
        r"\d\d?/\d\d?/\d\d\b",
    ]
)
_HAS_YEAR = rf"\b{_YEAR}|^\w+[-/. ]\w+[-/., ]+\d\d\b"  # or pandas would take 18-24 for a date


def declared_types(table: Table, given: Mapping[str, str]) -> dict[str, str]:
    """Check the setting `column_types`, tell the table its decimal marks, and return it by key."""
    for name, kind in given.items():
        if kind not in TYPES:
            hint = suggest(str(kind), TYPES)
            raise InputError(f"column_types: {kind!r} is not one of {listed(TYPES)}.{hint}")
        table[name]  # which must be there
        if kind.startswith("decimal"):
            table.declared_marks[column_key(name)] = "," if kind == "decimal_comma" else "."
    return {column_key(name): kind for name, kind in given.items()}


def columns_of(
    table: Table, names: Iterable[str], types: Mapping[str, str], are_named: bool = False
) -> tuple[list[Column], list[str]]:
    """The columns that become features, and warnings of those that are ids or times, which are left
    out unless they `are_named`. Those are in the order given; others are sorted by name."""
    columns, warnings = [], []
    for name in names if are_named else sorted(names, key=column_key):
        kind = types.get(column_key(name))
        if kind == "ignore" or np.isnan(table.numerals(name).by_point).all():
            continue
        is_category = kind == "category" if kind else _is_category(table, name)
        if kind is None and (is_time(table, name) or _is_id(table, name, is_category)):
            fate = (
                "used, as you named it" if are_named else "left out, unless column_types names it"
            )
            warnings.append(
                f"{name} looks like an id or a time, which new rows will not share. It is {fate}."
            )
            if not are_named:
                continue
        columns.append(_categories(table, name) if is_category else _numbers(table, name))
        if (last := columns[-1]).low is not None:
            warnings.append(
                f"A few values of {name} lie far beyond {last.low:g} to {last.high:g}. They count "
                "as the nearest of those."
            )
    return columns, warnings


def action_column(table: Table, name: str, kind: str | None) -> Column:
    """Numbers are amounts, unless the log has so few that nothing is known of those between."""
    numbers = table.numerals(name).by_point
    distinct = pd.unique(numbers[~np.isnan(numbers)])
    most = _MOST_CHOICES if np.array_equal(distinct, distinct.round()) else _FEW_VALUES
    is_few = len(distinct) <= min(most, max(2, len(numbers) / 2))
    if not (kind == "category" if kind else is_few or _is_category(table, name)):
        column = _numbers(table, name)
        return column._replace(empty_cells=0, placeholders=None, low=None, high=None)
    is_empty, (codes, values) = table.is_empty(name), table.categories(name)
    filled = [values[code] for code in np.unique(codes[~is_empty])]
    if len(filled) > _MOST_NAMES:
        raise InputError(
            f"{name} has {len(filled):,} different names, and the limit is {_MOST_NAMES:,}. Merge "
            "the rare ones, or give each part of the action a column."
        )
    return Column(name, in_order([label(x) if isinstance(x, str) else x for x in filled]))


def with_ranges(actions: Sequence[Column], values: np.ndarray) -> list[Column]:
    """Note which of the `actions` keep to other ranges with each category of another, as a level
    does that is 0 while the mode is "idle". `values` are `[actions, N]`."""
    found = list(actions)
    for index, (column, own) in enumerate(zip(actions, values, strict=True)):
        least = _NARROWER * np.ptp(own)
        for leader, codes in zip(actions, values, strict=True):
            is_amount = column.categories is None or (leader.has_names and not column.has_names)
            if leader.categories is None or not is_amount:
                continue
            groups = (own[codes == code] for code in range(leader.width))
            known = (group if len(group) >= FEW_ROWS else own for group in groups)
            ranges = [[float(group.min()), float(group.max())] for group in known]
            if (narrowest := np.ptp(ranges, axis=1).min()) < least:
                found[index], least = column._replace(follows=leader.name, ranges=ranges), narrowest
    return found


def are_codes(numbers: np.ndarray, signals: Sequence[np.ndarray]) -> bool:
    """Whether whole `numbers` `[N]` name states, and are no amounts: they say something of the next
    row's or of other `signals` `[N]`, and two neighbours say nothing more alike than any two."""
    if not (np.isfinite(numbers).all() and np.array_equal(numbers, numbers.round())):
        return False
    _, groups, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    is_common, roughness = counts >= 10, []
    if is_common.sum() < max(2 * _FEW_VALUES, len(counts) / 2):
        return False
    following = np.roll(groups, -1)
    following = np.where(following == groups, groups.mean(), following)  # any state may stay
    for signal in (following, *signals):
        means = (np.bincount(groups, signal) / counts)[is_common]
        if means.var() > 3 * signal.var() * np.mean(1 / counts[is_common]) > 0:  # more than chance
            roughness.append(np.mean(np.diff(means) ** 2) / 2 / means.var())
    return bool(roughness) and bool(min(roughness) > 0.6)


def _categories(table: Table, name: str) -> Column:
    values = table.categories(name)[1]
    return Column(name, in_order([label(x) if isinstance(x, str) else x for x in values]))


def _numbers(table: Table, name: str) -> Column:
    column = Column(name, None, 0.0, 0, table.decimal_mark(name), unit=table.numerals(name).unit)
    column = column._replace(placeholders=_placeholders(table, name))
    numbers = checked_numbers(column, table)
    filled = numbers[~np.isnan(numbers)]
    low, high = _range_without_outliers(filled)
    filled = np.clip(filled, low, high)
    return column._replace(
        mean=float(filled.mean()),
        empty_cells=len(numbers) - len(filled),
        has_thousands=bool((abs(filled) >= 1000).any()),
        low=low,
        high=high,
        sizes=sizes_of(filled),
    )


def _placeholders(table: Table, name: str) -> list[str] | None:
    """The few words, such as "?" or "unknown", that stand among many different numbers."""
    numbers = table.numerals(name).by_point
    if len(pd.unique(numbers[np.isfinite(numbers)])) < _FEW_VALUES:
        return None
    cells = pd.unique(table[name][np.isinf(numbers)].astype(str))
    words = sorted(set(words_of(cells)))
    are_words = not any(re.search(r"\d|^[-+]?inf", word) for word in words)
    return words if are_words and 0 < len(words) <= _MAX_PLACEHOLDERS else None


def _range_without_outliers(numbers: np.ndarray) -> tuple[float, float] | tuple[None, None]:
    """If there are any, such as 999999. They would flatten the line that is fitted to the rest."""
    distinct = np.unique(numbers)
    trimmed = 1 + len(distinct) // 50
    core = distinct[trimmed:-trimmed]
    if len(core) < 2:
        return None, None
    near = numbers[abs(numbers - core[0]) <= _FAR * np.ptp(core)]
    is_rare = 0 < len(numbers) - len(near) <= len(numbers) / (1 if len(core) >= FEW_ROWS else 20)
    return (float(near.min()), float(near.max())) if is_rare else (None, None)


def _is_category(table: Table, name: str) -> bool:
    found, cells = table.numerals(name), pd.Series(table[name]).dropna()
    numbers = found.by_point[~np.isnan(found.by_point)]
    distinct, is_whole = len(pd.unique(numbers)), (np.floor(numbers) == numbers).all()
    is_text = np.isinf(numbers)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if is_text.mean() > 0.2 and not _placeholders(table, name):
        return True
    has_words = bool(found.unit) and not found.is_money
    if distinct < _FEW_VALUES and (is_text.any() or has_words):
        return True
    if has_words and is_whole and np.mean(found.has_other_unit) > 0.2:  # seats 12A and 14C
        return True
    if is_whole and (re.search(_CODE, column_key(name)) or re.search(_ID, name)):
        return True
    if cells.dtype.kind in "biufm":
        return False
    text = cells.astype("str").str.strip()
    if text.str.fullmatch(r"0\d+").any():
        return True
    if distinct < FEW_ROWS:  # codes such as 1E2 or 4K, and the versions 1.1 and 1.10
        spellings = pd.Series(text.unique()).loc[lambda x: ~x.str.lower().isin(EMPTY)]
        if spellings.str.fullmatch(r"\d+E\d+|\dK").all():
            return True
        are_versions = spellings.str.fullmatch(r"\d+\.(0|[1-9]\d*)").all()
        if are_versions and spellings.astype(float).duplicated().any():
            return True
    # Text that pandas would have read as numbers was declared text, unless it is all measurements.
    is_declared = table.delimiter is None and pd.api.types.infer_dtype(cells) == "string"
    is_plain = is_declared and text.str.fullmatch(r"-?\d*\.?\d*").all()
    return bool(is_plain and (is_whole or distinct < max(FEW_ROWS, len(numbers) / 10)))


def is_time(table: Table, name: str) -> bool:
    cells = pd.Series(table[name]).dropna()
    if cells.dtype.kind == "M":
        return True
    if re.search(_TIME_NAME, column_key(name)) and cells.nunique() > 2:
        # Small numbers are counts, as in "items looked at", unless they run along the log.
        numbers = pd.Series(table.numerals(name).by_point).dropna()
        if numbers.median() >= 10_000 or numbers.is_monotonic_increasing:
            return True
    sample = cells.iloc[:: len(cells) // _SAMPLE_ROWS + 1].tolist()
    words = {f"{x:.0f}" if isinstance(x, float) else label(x) for x in sample}
    text = pd.Series([word for word in words if word.lower() not in (*EMPTY, "0")], dtype="str")
    if text.str.fullmatch(r"\d*([.,]\d+)?|-.*").all():
        return len(text) > 0 and text.str.fullmatch(rf"({_TIME_IN_DIGITS})([.,]\d+)?").all()
    with_year = text.where(text.str.contains(_HAS_YEAR))
    dates = pd.to_datetime(with_year, errors="coerce", utc=True, format="mixed")
    return bool((dates.notna() | text.str.match(_DATE)).mean() > 0.8)


def _is_id(table: Table, name: str, is_category: bool) -> bool:
    numbers = table.numerals(name).by_point
    values = table.categories(name)[0] if is_category else numbers[~np.isnan(numbers)]
    distinct = len(pd.unique(values))
    if re.fullmatch(r"column 1|Unnamed: 0", name) and distinct == len(table.rows):
        return True  # the index of a DataFrame
    if distinct < FEW_ROWS or (np.floor(values) != values).any():
        return False
    is_declared = isinstance(table[name].dtype, pd.CategoricalDtype)
    if re.search(_ID, name) and not (is_declared or np.isinf(numbers).any()):
        return True
    is_numbered = np.ptp(values) < 2 * len(values) or re.search(
        r"\b(no|nr|number)$", column_key(name)
    )
    return bool(distinct > 0.9 * len(values) and is_numbered)
