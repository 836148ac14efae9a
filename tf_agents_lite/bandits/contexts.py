"""How what a caller gives as a context becomes a rule's features."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.bandits.arguments import Arms, finite_numbers
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.logs.columns import Column, Rows, encode
from tf_agents_lite.logs.labels import column_key, index_of, paired
from tf_agents_lite.spaces import EnvSpec, Leaf


class Request(NamedTuple):
    """A checked context."""

    rows: Rows  # `[N, features]`
    is_single: bool  # it is one row, given by itself
    columns: list[Column] | None = None  # by which it was read
    mask: np.ndarray | None = None  # `[N, arms]`, if only some arms are available

    def check_rows(self, pulls: int) -> None:
        if pulls != len(self.rows):
            raise InputError(f"There are {pulls:,} arms for {len(self.rows):,} rows of context.")


class Contexts:
    """Reads named columns by name, arrays by position, and observations by their space."""

    def __init__(self, features: int | None) -> None:
        self.features = features  # None if the rule takes no context
        self.columns: list[Column] | None = None  # a log's, or those of the first named update
        self.spec: EnvSpec | None = None  # of the environment that the rule learned in
        self.available_column: str | None = None  # a log's, which a request may have too
        self._noticed: set[str] = set()

    def read(self, context: object) -> Request:
        if context is None and not self.features:
            return Request(np.zeros((1, 0)), True)
        if self.features is None:
            raise InputError("This bandit takes no context. For one that does, choose lints.")
        if context is None:
            raise InputError("This bandit needs a context, as in context=rows.")
        if self.spec and self.spec.observation.leaves[0].path and isinstance(context, Mapping):
            return _observations(self.spec, context)
        names = _column_names(context)
        is_named = names != list(range(len(names)))  # pandas numbers the columns that have no name
        if self.columns is not None and (is_named or not _are_positional(self.columns)):
            return self._by_name(context, names, self.columns)
        if is_named:
            if len(names) != self.features:
                raise InputError(f"context must have {self.features} columns, not {len(names)}.")
            return self._by_name(context, names, [Column(str(name)) for name in names])
        rows = finite_numbers("context", context)
        if rows.ndim not in (1, 2) or rows.shape[-1] != self.features:
            raise InputError(
                f"context must have the shape (rows, {self.features}), not {rows.shape}."
            )
        return Request(np.atleast_2d(rows).copy(), rows.ndim == 1)

    def request(self, context: Any, available: Any, arms: Arms) -> Request:
        """`read`, with a mask of the arms that both the context and `available` allow."""
        request = self.read(context)
        masks = [] if request.mask is None else [arms.mask(request.mask)]
        names = _column_names(context) if self.available_column else []
        for name in filter(self._lists_arms, names):
            cells = [context[name]] if request.is_single else context[name]
            (cells,) = paired(index_of(context), {str(name): cells})
            masks.append(arms.listed(cells, is_strict=False))
        if available is not None:
            is_column = self._lists_arms(getattr(available, "name", "")) or arms.are_listed_in(
                available
            )
            if is_column or index_of(available) is not None:
                (available,) = paired(index_of(context), {"available": available})
            masks.append((arms.listed if is_column else arms.mask)(available))
        if not masks and self.spec and self.spec.masked:
            raise InputError(
                "This bandit learned under an action_mask. Give the mask as available=, or the "
                "whole observation with its action_mask as context=."
            )
        if not masks:
            return request
        if context is None and masks[0].ndim == 2:
            request = Request(np.zeros((len(masks[0]), 0)), is_single=False)
        rows = len(request.rows)
        if masks[-1].ndim == 2 and len(masks[-1]) != rows:
            raise InputError(f"available has {len(masks[-1]):,} rows, and context {rows:,}.")
        allowed = np.broadcast_to(functools.reduce(np.logical_and, masks), (rows, len(arms)))
        return request._replace(mask=allowed)

    def aligned(self, rows: Rows, columns: list[Column] | None) -> Rows:
        """Rows that were read by `columns`. Another writer may have named them in another order."""
        if self.columns is None or columns is None or columns == self.columns:
            return rows
        return self.read(dict(zip((x.name for x in columns), rows[:].T, strict=True))).rows

    def _lists_arms(self, name: object) -> bool:
        return bool(self.available_column) and column_key(name) == column_key(self.available_column)

    def _by_name(self, context: Any, names: list[object], columns: list[Column]) -> Request:
        from tf_agents_lite.logs.table import as_table  # which needs pandas

        cells = context
        if names and index_of(context) is None:
            cells = {name: context[name] for name in names if not self._lists_arms(name)} or context
        table = as_table(cells, "context")
        rows, notices = encode(columns, table)
        for name in notices.keys() - self._noticed:
            notice(notices[name])
            self._noticed.add(name)
        return Request(rows, table.is_single, columns)


def _column_names(context: object) -> list[object]:
    """Of a dict, a pandas or Polars frame, a pandas row, an Arrow table or a structured array."""
    if hasattr(context, "keys"):
        return list(context.keys())
    if isinstance(context, np.ndarray | np.void):
        return list(context.dtype.names or [])
    return list(getattr(context, "column_names", None) or getattr(context, "columns", []))


def _are_positional(columns: list[Column]) -> bool:
    """Whether the columns are a live bandit's, so that its caller knows their order."""
    return all(column.categories is None and column.mean is None for column in columns)


def _observations(spec: EnvSpec, seen: Mapping[str, object]) -> Request:
    """One Dict observation, or a batch."""
    leaves = spec.observation.leaves
    try:
        values = [finite_numbers(leaf.label, leaf.pick(seen)) for leaf in leaves]
        for leaf, own in zip(leaves, values, strict=True):
            if leaf.is_categorical and not np.array_equal(own, own.round().clip(*leaf.bounds)):
                raise ValueError(f"{leaf.label} is outside its space")
        rows = flattened(leaves, values)
        mask = spec.mask_of(seen, seen)
        if mask is not None:
            mask = spec.flat_mask(np.asarray(mask), (len(rows),))
    except (LookupError, ValueError) as error:
        raise InputError(
            f"context must be an observation from {spec.observation_space}, or a batch of them "
            f"({error})."
        ) from error
    return Request(rows, values[0].ndim == len(leaves[0].shape), mask=mask)


def flattened(leaves: Sequence[Leaf], values: Sequence[np.ndarray]) -> np.ndarray:
    """`[N, D]`: numbers as they are and categories one-hot, as in `LinearHeadNetwork.context`."""
    parts = []
    for leaf, own in zip(leaves, values, strict=True):
        own = own.reshape(-1, leaf.size)
        if leaf.is_categorical:
            choices = (own - leaf.bounds[0].ravel()).T
            parts += [x[:, None] == np.arange(n) for x, n in zip(choices, leaf.counts, strict=True)]
        else:
            parts.append(own)
    return np.hstack(parts, dtype=float)
