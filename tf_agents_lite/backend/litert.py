"""Runs a small traced function through LiteRT, whose calls cost microseconds where TensorFlow's
cost hundreds. The network stays defined once: its weights become inputs of the converted graph."""

import contextlib
import functools
import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.backend import cache, private_api, runtime
from tf_agents_lite.backend.compute import Compute, Function
from tf_agents_lite.backend.graphs import graph_of
from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.backend.traces import TraceKey
from tf_agents_lite.data import Nest

_MAX_WEIGHTS = 200_000  # beyond this, TensorFlow's faster kernels make up for its overhead
_MAX_INPUT = 40_000  # and so they do for an input of more numbers, such as a transformer's caches


class NotConvertibleError(Exception):
    """The function uses an operation that the other runtime lacks."""

    def __init__(self, cause: object) -> None:
        super().__init__(str(cause).strip().partition("\n")[0][:200])


def suits(weights: Iterable[keras.Variable]) -> bool:
    """Whether a network of these weights is small enough to be quicker in LiteRT."""
    return sum(math.prod(weight.shape) for weight in weights) <= _MAX_WEIGHTS


def suits_inputs(example: Nest) -> bool:
    return all(np.size(part) <= _MAX_INPUT for part in optree.tree_leaves(example))


def without_overflow(function: Function) -> Function:
    """Return `function`, to be traced for LiteRT, whose own softplus never exceeds 88.7."""

    def softplus(operation: tf.Operation) -> tf.Tensor:
        (x,) = operation.inputs
        return tf.nn.relu(x) + tf.math.log1p(tf.exp(-tf.abs(x)))

    return private_api.with_substitutes(function, {"Softplus": softplus})


def interpreter(model: bytes, in_place: bool = True) -> Any:
    """By default LiteRT computes `in_place`, and so can overwrite a tensor through a reshaped view
    of it, although another operation has yet to read it. An export is checked in that way too."""
    if (found := private_api.litert_interpreter(model, in_place)) is None:
        raise NotConvertibleError("this TensorFlow has no LiteRT interpreter")
    return found


def convert(make_converter: Callable[[], tf.lite.TFLiteConverter]) -> bytes:
    """Run a `TFLiteConverter`, without its chatter."""
    with (
        keras_defaults(),
        runtime.silenced(),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            return bytes(make_converter().convert())
        except Exception as error:
            lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))))
            raise NotConvertibleError(f"it lacks {lacking}" if lacking else error) from error


class _Converted(NamedTuple):
    model: bytes
    outputs: optree.PyTreeSpec
    output_shapes: list[list[int]]  # of those that the graph computes
    sources: list[int]  # of each output: its position among the arguments, then those computed
    read_arguments: list[int]  # the positions of those that the graph uses


class LiteFunction:
    """Takes nests of arrays shaped like `example`. Call `refresh` when the weights change.

    Outputs may alias the inputs or each other, so copy one before changing it.
    """

    def __init__(
        self,
        function: Function,
        example: Nest,
        weights: Sequence[keras.Variable],
        key: TraceKey | None = None,
    ) -> None:
        self._weights = weights = [weight for weight in weights if weight.dtype == "float32"]
        arrays, inputs = optree.tree_flatten(example)
        shapes = [tuple(x.shape[::-1] if len(x.shape) == 2 else x.shape) for x in weights]
        specs = [tf.TensorSpec(x.shape, x.dtype) for x in arrays] + list(map(tf.TensorSpec, shapes))
        make = functools.partial(_converted, function, inputs, specs, weights)
        key = key or TraceKey()
        converted = cache.recall(entry, make) if (entry := key.entry((inputs, specs))) else make()
        with key.building():
            self._read = Compute(xla=False).compiled(self.flat_weights)
        self._model, self._structure = (
            interpreter(converted.model, in_place=False),
            converted.outputs,
        )
        self._model.allocate_tensors()
        slots = _slots(self._model.get_input_details(), [x.shape.as_list() for x in specs])
        self._leaves_of: Function = inputs.flatten_up_to
        # Handing an array over takes as long as a layer, so those that nothing reads are left out.
        self._input_slots = [(x, slots[x]) for x in converted.read_arguments if arrays[x].size]
        ends = itertools.accumulate(map(math.prod, shapes), initial=0)
        places = itertools.starmap(slice, itertools.pairwise(ends))
        self._weight_slots = list(zip(slots[len(arrays) :], places, shapes, strict=True))
        self._sources = converted.sources
        self._output_slots = _slots(self._model.get_output_details(), converted.output_shapes)
        self.refresh()

    def flat_weights(self) -> tf.Tensor:
        """As one vector, since each tensor handed back costs time."""
        return tf.concat([[], *(tf.reshape(_flipped(w), [-1]) for w in self._weights)], 0)

    def read_weights(self) -> np.ndarray:
        return self._read().numpy()

    def refresh(self, flat_weights: np.ndarray | None = None) -> None:
        vector = self.read_weights() if flat_weights is None else flat_weights
        for slot, place, shape in self._weight_slots:
            self._model.set_tensor(slot, vector[place].reshape(shape))

    def __call__(self, *args: Nest) -> Nest:
        model, arrays = self._model, self._leaves_of(args)
        for index, slot in self._input_slots:
            model.set_tensor(slot, arrays[index])
        model.invoke()
        arrays += map(model.get_tensor, self._output_slots)
        return self._structure.unflatten([arrays[index] for index in self._sources])


def _converted(
    function: Function,
    inputs: optree.PyTreeSpec,
    specs: list[tf.TensorSpec],
    weights: list[keras.Variable],
) -> _Converted:
    """`specs` are those of the leaves of `inputs`, then those of the flipped `weights`."""
    count, layouts = inputs.num_leaves, []

    def flat(*parts: tf.Tensor) -> list[tf.Tensor]:
        values = map(_flipped, parts[count:])
        with keras_defaults(), keras.StatelessScope(list(zip(weights, values, strict=True))):
            outputs, structure = optree.tree_flatten(function(*inputs.unflatten(parts[:count])))
        # An argument that is passed on, or a result that is given twice, is not fetched again.
        distinct = {id(x): x for x in (*parts[:count], *outputs)}
        places = {key: place for place, key in enumerate(distinct)}
        layouts.append((structure, [places[id(x)] for x in outputs]))
        return list(distinct.values())[count:]

    traced = tf.function(without_overflow(flat), autograph=False).get_concrete_function(*specs)
    if traced.variables:
        raise NotConvertibleError("it reads a variable that is not among its weights")

    def make() -> bytes:
        return convert(lambda: tf.lite.TFLiteConverter.from_concrete_functions([traced]))

    constants = [x.numpy().tobytes() for x in traced.captured_inputs]
    graph = graph_of(traced)
    model = cache.recall(cache.key_of("LiteRT", graph.name, *constants), make) if graph else make()
    read = [index for index in range(count) if traced.inputs[index].consumers()]
    structure, sources = layouts[-1]
    return _Converted(model, structure, [x.shape.as_list() for x in traced.outputs], sources, read)


def _flipped(weight: keras.Variable) -> tf.Tensor:
    """LiteRT wants its matrices transposed, and would otherwise do that at every call."""
    return tf.transpose(weight) if len(weight.shape) == 2 else tf.convert_to_tensor(weight)


def _slots(details: Sequence[dict], shapes: list[list[int]]) -> list[int]:
    """The converter keeps the function's order; a mismatch must not pass silently."""
    if [list(d["shape"]) for d in details] != shapes:
        raise NotConvertibleError("its signature changed in conversion")
    return [detail["index"] for detail in details]
