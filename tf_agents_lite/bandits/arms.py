"""A bandit's arms: their names, and which of them may be chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.bandits.arguments import checked_number
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.indexes import is_default
from tf_agents_lite.logs.labels import Labels, Name, label


class Arms:
    """Every arm that a bandit has had. An arm keeps its index when others come and go."""

    def __init__(self, arms: int | Sequence[Any] | None, in_play: ArrayLike | None = None) -> None:
        """`arms` is how many there are, or their names."""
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
        given = np.atleast_1d(arms)
        if given.ndim > 1:
            raise InputError("arms must be a flat list, with one entry for each pull.")
        if self._are_indices and given.dtype.kind in "iu":
            if ((given >= 0) & (given < len(self))).all():
                return given.astype(int)
        names = given.tolist()
        index_of = {name: self.find(name) for name in dict.fromkeys(names)}
        for name, index in index_of.items():
            if index is None:
                known = listed(map(repr, self.names[:20]))
                raise InputError(f"There is no arm {name!r}. The first arms are {known}.")
        return np.array([index_of[name] for name in names], int)

    def listed(self, cells: Any, is_strict: bool = True) -> np.ndarray:
        """`[rows, arms]`, of cells as in a log's column of available arms, or `[arms]` of one text.
        Unless it `is_strict`, a name that is no arm of this bandit is passed over."""
        from tf_agents_lite.logs.lists import listed_names  # which needs pandas
        from tf_agents_lite.logs.table import Table

        table = Table(
            [("available", iter([cells] if isinstance(cells, str) else cells))], "request"
        )
        flags, names = listed_names(table, "available", self.names)
        mask = np.zeros((len(flags), len(self)), bool)
        for name, own in zip(names, flags.T, strict=True):
            if is_strict or self.find(name) is not None:
                mask[:, self.indices([name])[0]] |= own
        return mask[0] if isinstance(cells, str) else mask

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
        # Gymnasium's masks are int8. Other 0s and 1s name the first two arms, unless they repeat.
        is_mask = given.dtype in (bool, np.int8) or len(np.unique(given)) < given.size
        if given.ndim == 1 and not (are_flags and is_mask):
            return np.isin(np.arange(len(self)), self.indices(given))
        if not are_flags or given.ndim > 2 or given.shape[-1] != len(self):
            raise InputError(f"available must be {shapes}, not of the shape {given.shape}.")
        return given.astype(bool)


def lists_arms(available: Any, arms: Arms) -> bool:
    """Whether it is like a log's column of available arms: `a|b`, or lists of names."""
    if isinstance(available, Mapping) or hasattr(available, "columns"):
        return False
    if getattr(available, "dtype", np.dtype(object)).kind not in "OU" or not np.iterable(available):
        return False
    for cell in [available] if isinstance(available, str) else available:
        if isinstance(cell, str):
            if arms.find(cell) is None and set(cell) & set("|;, ["):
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
