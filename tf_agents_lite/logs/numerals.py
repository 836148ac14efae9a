"""Numbers that are written as text, such as 1.234,5 or 25% or (12.50 EUR)."""

import re
from typing import NamedTuple

import numpy as np

from tf_agents_lite.errors import missing_extra

try:
    import pandas as pd
    import pyarrow
except ImportError as error:
    raise missing_extra("Reading logs", "logs") from error

EMPTY = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n")
_CURRENCY = re.compile(
    "[a-z]{0,3}[$£¥฿円\u20a0-\u20c0]|kr|zł|kč|rs|rp|aed|aud|brl|cad|chf|cny|czk|dkk|eur|gbp|hkd|"
    "huf|idr|inr|jpy|krw|mxn|nok|nzd|pln|rub|sek|sgd|thb|try|usd|zar"
)
_FACTORS = {"%": 0.01, "k": 1000.0}
_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SPACES = " \u00a0\u202f'\u2019"  # between thousands
_DIGITS = rf"(?:\B[.,])?\d(?:[\d.,{_SPACES}]*\d)?\.?(?:e[-+]?\d+)?"
_CELL = rf"^(?P<before>\D*?)(?P<digits>{_DIGITS})(?P<after>\D*)$"


class Numerals(NamedTuple):
    """A column's values `[N]`: NaN where a cell is empty, and infinite where it is no number.
    The two readings differ only in cells such as 1,234, which both decimal marks fit."""

    by_point: np.ndarray
    by_comma: np.ndarray
    marks: str = ""  # the decimal marks of the cells that only one fits
    unit: str = ""  # the commonest
    has_other_unit: np.ndarray | bool = False  # [N]

    @property
    def is_money(self) -> bool:
        return bool(_CURRENCY.fullmatch(self.unit))


def parse(text: pd.Series) -> Numerals:
    """Read text `[N]` that has no missing values."""
    try:
        plain = _floats(text.mask(text == ""))
        if not text.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").any():
            return Numerals(plain, plain, "." if text.str.contains(".", regex=False).any() else "")
    except ValueError:
        pass  # not all are plain numbers
    text = text.str.strip().str.lower().str.replace("\u2212", "-").replace(_BOOLEANS)
    parts = text.astype(pd.ArrowDtype(pyarrow.large_string())).str.extract(_CELL).fillna("")
    codes, surroundings = pd.factorize(parts["before"] + "0" + parts["after"])
    meanings = (_meaning(*x.split("0")) for x in surroundings)
    factors, units, is_label = map(np.array, zip(*meanings, strict=True))
    # "store 12" is a name, but "RM 12.50" is an amount.
    digits = parts["digits"].mask(is_label[codes] & ~parts["digits"].str.contains("[.,]"), "")
    point, comma = (factors[codes] * _reading(digits, mark) for mark in ".,")
    marks = "." if (np.isnan(comma) & ~np.isnan(point)).any() else ""
    marks += "," if (np.isnan(point) & ~np.isnan(comma)).any() else ""
    point, comma = np.where(np.isnan(point), comma, point), np.where(np.isnan(comma), point, comma)
    is_text = np.isnan(point) & ~text.isin(EMPTY).to_numpy()
    point[is_text] = comma[is_text] = np.inf

    # Zeros need no unit, and a currency may be written in only some of the cells.
    counts = np.bincount(codes, has_unit := np.isfinite(point) & (point != 0))
    if any(_CURRENCY.fullmatch(unit) for unit in units[counts > 0]):
        counts[units == ""], has_unit = 0, has_unit & (units != "")[codes]
    unit = pd.Series(counts).groupby(units).sum().idxmax()
    has_other_unit = has_unit & (units != unit)[codes]
    if (has_unit & (is_percent := abs(factors[codes]) == 0.01)).any():
        has_other_unit |= has_unit & ~is_percent & (abs(point) > 1)  # 20 beside 15%, but not 0.2
    return Numerals(point, comma, marks, unit, has_other_unit)


def _meaning(before: str, after: str) -> tuple[float, str, bool]:
    """The factor and the unit that the text around a number stands for, and whether that text
    begins with a word that is no currency."""
    is_negative = "-" in before or after == "-" or ("(" in before and ")" in after)
    prefix, suffix = (re.sub(r"[-+().,\s]", "", side) for side in (before, after))
    factor = (-1.0 if is_negative else 1.0) * _FACTORS.get(suffix, 1.0)
    unit = prefix + re.sub(r"(?<=..)s$|^[%k]$", "", suffix)  # 1 day, 2 days
    return factor, unit, bool(prefix) and not _CURRENCY.fullmatch(prefix)


def _reading(digits: pd.Series, mark: str) -> np.ndarray:
    """`[N]`: the values under one decimal mark, and NaN where it does not fit."""
    separator = f"[{_SPACES}{',' if mark == '.' else '.'}]"
    whole = rf"\d*|[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"
    fits = digits.str.fullmatch(rf"({whole})([{mark}]\d*)?(e[-+]?\d+)?") & (digits != "")
    return _floats(digits.where(fits).str.replace(separator, "", regex=True).str.replace(",", "."))


def _floats(text: pd.Series) -> np.ndarray:
    return np.asarray(text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))
