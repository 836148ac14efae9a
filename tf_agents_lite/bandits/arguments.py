"""Checks the numbers and the arms that a caller passes to `Bandit`."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.bandits.rule import MAX_ARMS
from tf_agents_lite.config.fields import parsed, setting
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.columns import MAX_MAGNITUDE
from tf_agents_lite.logs.labels import Labels, Name, is_default, label

_MOST_AT_ONCE = 10**8  # pulls

GivenArms = int | Sequence[Name] | None  # how many there are, or their names


@dataclasses.dataclass(frozen=True)
class Limits:
    """The limits of `Bandit`'s numeric keywords."""

    arms: int = setting(2, "", low=2, high=MAX_ARMS)
    count: int = setting(0, "", low=0, high=_MOST_AT_ONCE)
    features: int = setting(0, "", low=0)
    horizon: int = setting(1, "", low=1)
    exploration: float = setting(0, "", low=0, high=1000)
    epsilon: float = setting(0, "", low=0, high=1)
    min_probability: float = setting(0, "", low=0)
    seed: int | None = setting(None, "", low=0, high=MAX_SEED)


def checked_number(name: str, value: object) -> Any:
    if name == "count" and isinstance(value, int) and 1 < value <= _MOST_AT_ONCE:
        return value  # it is checked at every choice, and parsing takes longer than one
    return getattr(parsed(Limits, {name: value}), name)


def finite_numbers(name: str, values: object) -> np.ndarray:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers ({error}).") from error
    if not (is_fine := abs(numbers) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"{name} must be finite numbers, at most {MAX_MAGNITUDE:g} in size, and not "
            f"{numbers[~is_fine][0]}."
        )
    return numbers


def checked_counts(given: object, totals: np.ndarray) -> np.ndarray:
    """`[N]`: how many pulls each of the `totals` `[N]` is the sum of."""
    counts = np.array(finite_numbers("counts", given), ndmin=1)
    if counts.shape != totals.shape:
        raise InputError(f"There are {len(totals):,} rewards for {counts.size:,} counts.")
    if (is_wrong := counts != np.abs(np.rint(counts))).any():
        raise InputError(f"counts must be whole numbers of pulls, not {counts[is_wrong][0]:g}.")
    if totals[counts == 0].any():
        raise InputError("A count of 0 has a reward. If that is for an earlier pull, use credit.")
    return counts


class Arms:
    """Every arm that a bandit has had. An arm keeps its index when others come and go."""

    def __init__(self, arms: GivenArms, in_play: ArrayLike | None = None) -> None:
        if isinstance(arms, str) or not np.iterable(arms):
            arms = range(checked_number("arms", arms))
        self.names: list[Name] = [x.item() if isinstance(x, np.generic) else x for x in arms]
        checked_number("arms", len(self))
        are_plain = all(isinstance(name, Name) for name in self.names)
        if not are_plain or len(set(map(label, self.names))) < len(self):
            raise InputError("The arms' names must be texts or numbers, all different.")
        self.in_play = np.ones(len(self), bool) if in_play is None else np.array(in_play, bool)
        self.find = Labels(self.names).find
        has_texts = any(isinstance(name, str) for name in self.names)
        self.array = np.array(self.names, object if has_texts else None)
        self._are_indices = self.names == list(range(len(self)))

    def __len__(self) -> int:
        return len(self.names)

    def next_number(self) -> int:
        numbers = [name for name in self.names if isinstance(name, int)]
        if len(numbers) < len(self):
            raise InputError("The arms have names, so add_arm needs one for the new arm.")
        return max(numbers) + 1

    def indices(self, arms: ArrayLike) -> np.ndarray:
        """`[N]`, of one name or of N."""
        try:
            given = np.atleast_1d(arms)
            if self._are_indices and given.ndim == 1 and given.dtype.kind in "iu":
                if ((given >= 0) & (given < len(self))).all():
                    return given.astype(int)
            names = given.tolist()
            index_of = {name: self.find(name) for name in dict.fromkeys(names)}
        except (TypeError, ValueError):  # of entries that are lists or dicts
            raise InputError("arms must be a flat list, with one entry for each pull.") from None
        for name, index in index_of.items():
            if index is None:
                known = listed(map(repr, self.names[:20]))
                raise InputError(f"There is no arm {name!r}. The first arms are {known}.")
        return np.array([index_of[name] for name in names], int)

    def in_order(self, indices: np.ndarray, rows: object, name: str, values: Any) -> object:
        """`values` for the arms `indices` `[N]`. A Series may be indexed by their names,
        unless its index is that of the other columns, `rows`."""
        if not hasattr(values, "iloc") or len(values) > len(self) or values.index.equals(rows):
            return values
        labels, wanted = values.index, indices.tolist()
        own = list(map(self.find, labels))
        are_texts, is_complete = labels.dtype.kind == "O", Counter(own) == Counter(wanted)
        if None in own or own == wanted or not (are_texts or is_complete):
            return values
        if (are_texts or labels.name) and is_complete and labels.is_unique:
            return values.iloc[list(map(own.index, wanted))]
        if is_default(labels):
            return values
        raise InputError(
            f"The index of {name} names other arms than arms does, or in another order. To go by "
            "it, give it as arms. To go by position, use .to_numpy()."
        )

    def listed(self, cells: Iterable[object], is_strict: bool = True) -> np.ndarray:
        """`[rows, arms]`, of cells as in a log's column of available arms, or `[arms]` of one text.
        Unless it `is_strict`, a name that is no arm of this bandit is passed over."""
        from tf_agents_lite.logs.table import Table  # which needs pandas

        table = Table([("available", iter([cells] if isinstance(cells, str) else cells))], "")
        flags, names = table.lists("available", self.names)
        if is_strict:
            self.indices(np.array(names, object))
        return flags[0 if isinstance(cells, str) else slice(None), : len(self)]

    def mask(self, available: Any) -> np.ndarray:
        """`[arms]` or `[rows, arms]`, of some arms' names, a mask, or one mask for each row."""
        if _has_flags_by_name(available, len(self)):
            names, values = zip(*available.items(), strict=True)
            given = np.transpose(np.broadcast_arrays(*values))
            if given.ndim > 2 or not np.isin(given, (0, 1)).all():
                raise InputError("available must give each arm that it names True or False.")
            flags = np.zeros((*given.shape[:-1], len(self)), bool)
            flags[..., self.indices(np.array(names, object))] = given
            return flags
        shapes = f"a list of arms, or a mask of the shape ({len(self)},) or (rows, {len(self)})"
        try:
            given = np.atleast_1d(list(available) if isinstance(available, set) else available)
        except ValueError as error:
            raise InputError(f"available must be {shapes}.") from error
        are_flags = given.dtype.kind in "biuf" and np.isin(given, (0, 1)).all()
        # Gymnasium's masks are int8. Other 0s and 1s name two arms, unless they repeat.
        is_mask = given.dtype in (bool, np.int8) or len(np.unique(given)) < given.size
        if are_flags and not is_mask and given.shape == (len(self),):
            is_mask = None in (self.find(0), self.find(1))
            if not is_mask and not isinstance(available, set):
                raise InputError(
                    f"available={given.tolist()} could be a mask or a list of arms. Give a mask as "
                    "True and False, or the arms as a set."
                )
        if given.ndim == 1 and not (are_flags and is_mask):
            return np.isin(np.arange(len(self)), self.indices(given))
        if not are_flags or given.ndim > 2 or given.shape[-1] != len(self):
            raise InputError(f"available must be {shapes}, not of the shape {given.shape}.")
        return given.astype(bool)

    def are_listed_in(self, available: Any) -> bool:
        """Whether it is like a log's column of available arms: `a|b`, or lists of names."""
        if isinstance(available, Mapping) or hasattr(available, "columns"):
            return False
        if getattr(available, "dtype", np.dtype(object)).kind not in "OU" or not np.iterable(
            available
        ):
            return False
        for cell in [available] if isinstance(available, str) else available:
            if isinstance(cell, str):
                if self.find(cell) is None and set(cell) & set("|;, ["):
                    return True
            elif np.iterable(cell) and any(name not in (0, 1) for name in cell):
                return True
        return False


def _has_flags_by_name(available: Any, arms: int) -> bool:
    """Whether it is a dict, or a DataFrame or Series whose labels are more than positions."""
    if not hasattr(available, "iloc"):
        return isinstance(available, Mapping) and len(available) > 0
    labels = available.keys()
    if len(labels) == arms and is_default(labels):
        return False
    if available.ndim == 2:
        return True
    are_flags = available.isin([0, 1]).all()
    return bool(are_flags and (available.dtype.kind == "b" or labels.dtype.kind == "O"))
