"""Traces a function, or finds the graph that an earlier run of the same kind traced."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import optree
import tensorflow as tf

from tf_agents_lite.backend import cache, private_api, runtime
from tf_agents_lite.backend.graphs import Graph, graph_of
from tf_agents_lite.data import Nest

FlatCall = Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]


class TraceKey:
    """Names all that decides the graphs of a run, or of a part of one.

    Two runs with one key make the same variables and compile the same functions, in the same
    order, so both are known by their positions. With a `name` of None, nothing is looked up.
    """

    def __init__(self, name: str | None = None, variables: list[tf.Variable] | None = None) -> None:
        self.name = name
        self._variables = [] if variables is None else variables
        self._functions = itertools.count()

    def part(self, *description: object) -> "TraceKey":
        """Return the key of a part that is built later. A None among them means it is unknown."""
        is_known = self.name is not None and None not in description
        name = cache.key_of(self.name, *description) if is_known else None
        return TraceKey(name, list(self._variables))

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """The variables and compiled functions that are made within belong to this key."""

        def create(make: Callable[..., tf.Variable], **arguments: object) -> tf.Variable:
            self._variables.append(make(**arguments))
            return self._variables[-1]

        token = _building.set(self)
        try:
            with tf.variable_creator_scope(create) if self.name else contextlib.nullcontext():
                yield
        finally:
            _building.reset(token)

    def positions(self, captures: Sequence[tf.Tensor]) -> list[int] | None:
        """Return None if a graph has captured anything but this key's variables."""
        places = {id(variable.handle): place for place, variable in enumerate(self._variables)}
        found = [places[id(capture)] for capture in captures if id(capture) in places]
        return found if len(found) == len(captures) else None

    def captures(self, positions: Sequence[int]) -> list[tf.Tensor]:
        return [self._variables[place].handle for place in positions]

    def entry(self, arguments: object) -> str | None:
        """Return the cache's key for this function, as traced for `arguments`."""
        variables = [(x.shape.as_list(), x.dtype.name) for x in self._variables]
        return self.name and cache.key_of(self.name, variables, arguments)


_building: ContextVar[TraceKey | None] = ContextVar("building", default=None)


def next_function() -> TraceKey:
    """Return the key of a function that is being prepared for compiling."""
    if (whole := _building.get()) is None or whole.name is None:
        return TraceKey()
    return TraceKey(cache.key_of(whole.name, next(whole._functions)), whole._variables)


class _Trace(NamedTuple):
    graph: Graph
    outputs: optree.PyTreeSpec
    variables: list[int]  # their positions


def traced(
    function: Callable[..., Nest],
    example: Nest,
    device: str,
    xla: bool,
    key: TraceKey | None = None,
) -> Callable[[Nest], Nest]:
    """Trace `function` for arguments like `example`. The result takes them as one tuple.

    It may not be called at all, so it must leave nothing behind but its result.
    """
    leaves, inputs = optree.tree_flatten(example)
    specs, key = [tf.TensorSpec(x.shape, x.dtype) for x in leaves], key or TraceKey()
    entry = key.entry((inputs, specs, device, xla, runtime.threads_in_use()))
    call = None
    if entry and isinstance(trace := cache.find(entry), _Trace):
        call, outputs = (
            _shared_call(trace.graph, key.captures(trace.variables), device),
            trace.outputs,
        )
    if call is None:
        concrete, outputs = _concrete(function, inputs, specs, xla)
        if (graph := graph_of(concrete)) is not None:
            call = _shared_call(graph, concrete.captured_inputs, device)
            if entry and (positions := key.positions(concrete.captured_inputs)) is not None:
                cache.keep(entry, _Trace(graph, outputs, positions))
        call = call or _own_call(concrete, device)
    return lambda args: outputs.unflatten(call(optree.tree_leaves(args)))


def _concrete(
    function: Callable[..., Nest], inputs: optree.PyTreeSpec, specs: list[tf.TensorSpec], xla: bool
) -> tuple[tf.types.experimental.ConcreteFunction, optree.PyTreeSpec]:
    """Return a function of flat lists, and the structure of its results."""
    outputs: list[optree.PyTreeSpec] = []

    def flat(*parts: tf.Tensor) -> list[tf.Tensor]:
        results, structure = optree.tree_flatten(function(*inputs.unflatten(parts)))
        outputs.append(structure)
        return results

    concrete = tf.function(flat, jit_compile=xla, autograph=False).get_concrete_function(*specs)
    return concrete, outputs[-1]


def _shared_call(graph: Graph, captures: list[tf.Tensor], device: str) -> FlatCall | None:
    def call_of(own: Graph) -> FlatCall | None:
        return private_api.call_by_name(own.name, own.functions, captures, own.outputs, device)

    call, has_run = call_of(graph), False

    def run(arrays: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        nonlocal call, has_run
        assert call is not None
        try:
            return call(arrays)
        except tf.errors.OpError:
            if has_run or not cache.discard_executables() or not graph.is_compiled_whole:
                raise
            call = call_of(graph.renamed()) or call  # XLA remembers a failure
            return call(arrays)
        finally:
            has_run = True

    return call and run


def _own_call(concrete: tf.types.experimental.ConcreteFunction, device: str) -> FlatCall:
    name, outputs = concrete.function_def.signature.name, len(concrete.outputs)
    direct = private_api.call_by_name(name, {}, concrete.captured_inputs, outputs, device)

    def run(arrays: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        if direct is not None:
            return direct(arrays)
        with tf.device(device):
            return concrete(*map(tf.convert_to_tensor, arrays))

    return run
