"""The two ways in which the collector's loop runs: inside the graph, or in Python over NumPy."""

import contextlib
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
from tf_agents_lite.ops.flags import any_set
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.spaces import Arrays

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
        """Prepare a tensor function that the collection loop calls now and then."""
        return function

    def brief_part(self, function: Function) -> Function:
        """Like `part`, for a function that is too quick to need interrupting."""
        return function

    def update(self, function: Function) -> Function:
        """Like `part`, for the learner's update."""
        return function

    def latest(self, result: tf.Tensor) -> tf.Tensor:
        """Given the result of the last update, return that of the last one that has ended."""
        return result

    def per_step(self, function: Function, weights: Sequence[keras.Variable]) -> Function:
        """Prepare a tensor function of `weights` that it calls at every step."""
        return function

    def refresh(self) -> None:
        """Take notice of weights that anything else has changed."""

    def state(self) -> Arrays:
        """Return what a snapshot must hold of the driver itself."""
        return {}

    def restore(self, arrays: Arrays) -> None:
        """Restore the driver's state from a snapshot's arrays."""

    def uniform(self, stream: Stream, index: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
        return stream.uniform(index, shape)

    def if_any(self, flags: tf.Tensor, compute: Callable[[], State], otherwise: State) -> State:
        return tf.cond(tf.reduce_any(flags), compute, lambda: otherwise)

    def int64(self, number: tf.Tensor) -> tf.Tensor:
        return tf.cast(number, tf.int64)

    def episode_sums(
        self, start: Tensors, gains: Tensors, done: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        """Add `gains` `[T, N]` to the float64 sums `start` `[N]`, which begin anew after `done`.

        Returns the next rollout's `start`, and the sums `[T, N]` after each step.
        """

        def step(before: Tensors, t: tf.Tensor) -> tuple[Tensors, Tensors]:
            sums = {k: x + tf.cast(tf.gather(gains[k], t), tf.float64) for k, x in before.items()}
            ends = tf.gather(done, t)
            return {k: tf.where(ends, tf.zeros_like(x), x) for k, x in sums.items()}, sums

        return loops.scan(step, start, done.shape[0])

    def native(self, nest: State) -> State:
        return tf.nest.map_structure(tf.convert_to_tensor, nest)


class HostDriver:
    """For all others: the whole runs in the caller's thread, and each part is compiled."""

    vector: Function = staticmethod(np.array)
    at: Function = staticmethod(operator.getitem)
    int64: Function = int

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._lite: litert.LiteFunction | None = None  # the one `per_step` function
        self._packer = ArrayPacker()

    @property
    def uses_litert(self) -> bool:
        return self._lite is not None

    def whole(self, function: Function) -> Function:
        return function

    def part(self, function: Function) -> Function:
        return _giving_arrays(self._compute.interruptible(function))

    def brief_part(self, function: Function) -> Function:
        return _giving_arrays(self._compute.compiled(function))

    def update(self, function: Function) -> Function:
        if self._compute.eager:  # its arguments may then differ in structure from call to call
            return self.part(function)
        learn = self._compute.interruptible(self._giving_weights(function))

        def run(*args: Nest) -> Nest:
            result, weights = as_arrays(learn(*self._pack(args)))
            if self._lite is not None:
                self._lite.refresh(*weights)
            return result

        return run

    def latest(self, result: np.ndarray) -> np.ndarray:
        return result

    def per_step(self, function: Function, weights: Sequence[keras.Variable]) -> Function:
        prepared: list[Function] = []
        key, in_tensorflow = traces.next_function(), self.brief_part(function)

        def run(*args: Nest) -> Nest:
            if not prepared:
                self._lite = self._in_litert(function, args, weights, key)
                self.refresh()
                prepared.append(self._lite or in_tensorflow)
            return prepared[0](*args)

        return run

    def refresh(self) -> None:
        if self._lite is not None:
            self._lite.refresh()

    def state(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays) -> None:
        return None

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
        return state, _stacked(rows)

    def uniform(self, stream: Stream, index: int, shape: Sequence[int]) -> np.ndarray:
        return stream.uniform_array(int(index), shape)

    def if_any(self, flags: np.ndarray, compute: Callable[[], State], otherwise: State) -> State:
        return compute() if any_set(flags) else otherwise

    def episode_sums(self, start: Arrays, gains: Arrays, done: np.ndarray) -> tuple[Arrays, Arrays]:
        terms = np.array([gains[name] for name in start], np.float64)
        terms[:, 0] += list(start.values())
        sums, stops = terms.cumsum(1), [len(done)] * done.shape[1]
        for t, row in np.argwhere(done)[::-1].tolist() if any_set(done) else ():
            episode, stops[row] = np.s_[:, t + 1 : stops[row], row], t + 1
            sums[episode] = terms[episode].cumsum(1)
        carried = np.where(done[-1], 0.0, sums[:, -1])
        return dict(zip(start, carried, strict=True)), dict(zip(start, sums, strict=True))

    def native(self, nest: State) -> State:
        return nest

    def _pack(self, args: Nest) -> tuple[Nest, Nest]:
        # A cached graph is found by its arguments, so they must tell whether it gives weights.
        return self._packer.pack(args), [()] * self.uses_litert

    def _giving_weights(self, function: Function) -> Function:
        """Wrap `function` to take packed arguments, and also return any weights for LiteRT."""

        def run(packed: Nest, _: Nest) -> tuple[Nest, list[tf.Tensor]]:
            result = function(*self._packer.unpack(packed))
            return result, [] if self._lite is None else [self._lite.flat_weights()]

        return run

    def _in_litert(
        self, function: Function, example: Nest, weights: Sequence[keras.Variable], key: TraceKey
    ) -> litert.LiteFunction | None:
        if self._compute.litert and litert.suits(weights) and litert.suits_inputs(example):
            with contextlib.suppress(litert.NotConvertibleError):  # TensorFlow computes the same
                return litert.LiteFunction(function, example, weights, key)
        return None


Driver = GraphDriver | HostDriver


def driver_for(in_graph: bool, compute: Compute) -> Driver:
    return GraphDriver(compute) if in_graph else HostDriver(compute)


def as_arrays(nest: Nest) -> Nest:
    return optree.tree_map(lambda part: part.numpy() if isinstance(part, tf.Tensor) else part, nest)


def _stacked(rows: Sequence[Nest]) -> Nest:
    """Join like nests into one of `[len(rows), ...]`. Flattening each would take twice as long."""
    first = rows[0]
    if isinstance(first, dict):
        return {name: _stacked([row[name] for row in rows]) for name in first}
    if isinstance(first, tuple | list):
        parts = map(_stacked, zip(*rows, strict=True))
        return getattr(first, "_make", type(first))(parts)  # a named tuple has `_make`
    return None if first is None else np.array(rows)


def _giving_arrays(function: Function) -> Function:
    return lambda *args: as_arrays(function(*args))
