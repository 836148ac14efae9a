"""The two ways in which the collector's loop runs: inside the graph, or in Python over NumPy."""

import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import keras
import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.backend import litert, traces
from tf_agents_lite.backend.compute import Compute, Function
from tf_agents_lite.backend.packing import ArrayPacker
from tf_agents_lite.backend.traces import TraceKey
from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream

State = TypeVar("State")


class GraphDriver:
    """For in-graph environments: the parts stay plain functions, and the whole is compiled."""

    scan = staticmethod(loops.scan)
    at = staticmethod(tf.gather)
    vector = staticmethod(tf.stack)
    uses_litert = False

    def __init__(self, compute: Compute) -> None:
        self._compute = compute

    def whole(self, function: Function) -> Function:
        """Prepare a function that steps environments."""
        return self._compute.interruptible(function)

    def part(self, function: Function) -> Function:
        """Prepare a tensor function that such a whole calls now and then."""
        return function

    def brief_part(self, function: Function) -> Function:
        """Prepare such a part that is too quick to need interrupting."""
        return function

    def update(self, function: Function) -> Function:
        """Prepare such a part that changes the weights."""
        return function

    def beside(self, function: Function) -> Function:
        """Prepare such a part that may run while environments step, if the policy cannot notice.

        Call the result before they step, and what that returns afterwards, for the part's result.
        """
        return lambda *args: lambda: function(*args)

    def per_step(self, function: Function, weights: Sequence[keras.Variable]) -> Function:
        """Prepare a tensor function of `weights` that it calls at every step."""
        return function

    def refresh(self) -> None:
        """Take notice of weights that anything else has changed."""

    def uniform(self, stream: Stream, index: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
        return stream.uniform(index, shape)

    def if_any(self, flags: tf.Tensor, compute: Callable[[], State], otherwise: State) -> State:
        return tf.cond(tf.reduce_any(flags), compute, lambda: otherwise)

    def int64(self, number: tf.Tensor) -> tf.Tensor:
        return tf.cast(number, tf.int64)

    def add(self, total: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """`total` is float64, and `values` are any numbers."""
        return total + tf.cast(values, tf.float64)

    def cleared(self, flags: tf.Tensor, totals: Tensors) -> Tensors:
        """Return `totals` `[N]`, with 0 where `flags` `[N]` are set."""
        return {name: tf.where(flags, tf.zeros_like(x), x) for name, x in totals.items()}

    def native(self, nest: State) -> State:
        return tf.nest.map_structure(tf.convert_to_tensor, nest)


class HostDriver:
    """For all others: the whole runs in the caller's thread, and each part is compiled."""

    vector: Function = staticmethod(np.array)
    add: Function = staticmethod(operator.add)
    at: Function = staticmethod(operator.getitem)
    int64: Function = int

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._lite: list[litert.LiteFunction] = []

    @property
    def uses_litert(self) -> bool:
        return bool(self._lite)

    def whole(self, function: Function) -> Function:
        return function

    def part(self, function: Function) -> Function:
        return _giving_arrays(self._compute.interruptible(function))

    def brief_part(self, function: Function) -> Function:
        return _giving_arrays(self._compute.compiled(function))

    def update(self, function: Function) -> Function:
        if self._compute.eager:  # its arguments may then differ in structure from call to call
            return self.part(function)
        packer = ArrayPacker()
        part = self.part(
            lambda packed, _: (
                function(*packer.unpack(packed)),
                [x.flat_weights() for x in self._lite],
            )
        )

        def run(*args: Nest) -> Nest:
            # A cached graph is found by its arguments, so they must tell how many weights it gives.
            result, weights = part(packer.pack(args), [()] * len(self._lite))
            for lite, vector in zip(self._lite, weights, strict=True):
                lite.refresh(vector)
            return result

        return run

    def beside(self, function: Function) -> Function:
        part = self.brief_part(function)

        def begin(*args: Nest) -> Function:
            if self.uses_litert:  # which acts with its own copy of the weights
                return self._compute.in_background(part, *args).result
            return lambda: self._compute.in_background(part, *args).result()

        return begin

    def per_step(self, function: Function, weights: Sequence[keras.Variable]) -> Function:
        prepared: list[Function] = []
        key, in_tensorflow = traces.next_function(), self.brief_part(function)

        def run(*args: Nest) -> Nest:
            if not prepared:
                prepared.append(self._in_litert(function, args, weights, key) or in_tensorflow)
            return prepared[0](*args)

        return run

    def refresh(self) -> None:
        for function in self._lite:
            function.refresh()

    @staticmethod
    def scan(
        step: Callable[[State, int], tuple[State, Nest]],
        state: State,
        length: int,
        proceed: Callable[[State, int], bool] | None = None,
    ) -> tuple[State, Nest]:
        rows: list[Nest] = []
        while len(rows) < length and (proceed is None or proceed(state, len(rows))):
            state, output = step(state, len(rows))
            rows.append(output)
        structure = optree.tree_structure(rows[0])
        columns = zip(*map(structure.flatten_up_to, rows), strict=True)
        return state, structure.unflatten(map(np.array, columns))

    def uniform(self, stream: Stream, index: int, shape: Sequence[int]) -> np.ndarray:
        return stream.uniform_array(int(index), shape)

    def if_any(self, flags: np.ndarray, compute: Callable[[], State], otherwise: State) -> State:
        return compute() if np.count_nonzero(flags) else otherwise

    def cleared(self, flags: np.ndarray, totals: Tensors) -> Tensors:
        if not np.count_nonzero(flags):
            return totals
        return {name: np.where(flags, 0.0, total) for name, total in totals.items()}

    def native(self, nest: State) -> State:
        return nest

    def _in_litert(
        self, function: Function, example: Nest, weights: Sequence[keras.Variable], key: TraceKey
    ) -> Function | None:
        if self._compute.litert and litert.suits(weights) and litert.suits_inputs(example):
            try:
                self._lite.append(litert.LiteFunction(function, example, weights, key))
                return self._lite[-1]
            except litert.NotConvertibleError:
                pass  # TensorFlow computes the same, more slowly
        return None


Driver = GraphDriver | HostDriver


def driver_for(in_graph: bool, compute: Compute) -> Driver:
    return GraphDriver(compute) if in_graph else HostDriver(compute)


def as_arrays(nest: Nest) -> Nest:
    return optree.tree_map(lambda part: part.numpy() if isinstance(part, tf.Tensor) else part, nest)


def _giving_arrays(function: Function) -> Function:
    return lambda *args: as_arrays(function(*args))
