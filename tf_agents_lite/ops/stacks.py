"""Stacks nests of the same structure, so that a function is traced once for all of them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import optree
import tensorflow as tf

from tf_agents_lite.backend.compute import fused
from tf_agents_lite.data import Nest
from tf_agents_lite.ops import loops


def stack(nests: Sequence[Nest]) -> Nest:
    """K nests of `[...]` to one of `[K, ...]`."""
    return optree.tree_map(lambda *parts: tf.stack(parts), *nests)


def unstack(rows: Nest) -> list[Nest]:
    """A nest of `[K, ...]` to K of `[...]`."""
    parts, structure = optree.tree_flatten(rows)
    return [structure.unflatten(row) for row in zip(*map(tf.unstack, parts), strict=True)]


def gather(rows: Nest, index: tf.Tensor) -> Nest:
    return optree.tree_map(lambda part: tf.gather(part, index), rows)


def map_rows(function: Callable[[Nest], Nest], rows: Nest, xla: bool) -> Nest:
    """Apply `function` to each row of a nest of `[K, ...]` in turn, and stack its results.

    With `xla`, the loop is marked `fused`.
    """
    inputs, input_structure = optree.tree_flatten(rows)
    structures: list[Any] = []

    def loop(parts: list[tf.Tensor]) -> Nest:
        def step(_: Nest, index: tf.Tensor) -> tuple[Nest, Nest]:
            row = input_structure.unflatten(gather(parts, index))
            results, structure = optree.tree_flatten(function(row))
            structures.append(structure)
            return (), [tf.convert_to_tensor(part) for part in results]

        return loops.scan(step, (), parts[0].shape[0])[1]

    outputs = (fused(loop) if xla else loop)(inputs)
    return structures[-1].unflatten(outputs)


class StackedVariables:
    """The values of K like lists of variables, for code that was built on the first list.

    Call `assign` at the end: until then, only `values` is up to date.
    """

    def __init__(self, variables: Sequence[Sequence[keras.Variable]]) -> None:
        self._variables = variables
        self.values = stack([[tf.convert_to_tensor(x) for x in own] for own in variables])

    def map_rows(self, function: Callable[[Nest], Nest], rows: Nest, xla: bool) -> Nest:
        """Like `map_rows`. The first list holds each one's values during its turn."""
        first = self._variables[0]

        def turn(row: Nest) -> Nest:
            _assign(first, row[0])
            result = function(row[1])
            return [tf.convert_to_tensor(variable) for variable in first], result

        self.values, results = map_rows(turn, (self.values, rows), xla)
        return results

    def assign(self) -> None:
        for variables, values in zip(self._variables, unstack(self.values), strict=True):
            _assign(variables, values)


def _assign(variables: Sequence[keras.Variable], values: Sequence[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
