"""Traced graphs that belong to no run, so that equal ones are compiled once.

TensorFlow numbers each trace and each layer as it is made, and compiles by those names. Here a
function is named by a hash of its operations, and a run passes its own variables to it.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import NameAttrList
from tensorflow.core.framework.function_pb2 import FunctionDef

from tf_agents_lite.backend import cache, private_api, runtime

# Operations whose only state is the variables that they are given. The kernels of others, such as
# a seeded `tf.random.uniform` or a `py_function`, must not pass from one run to the next.
_PASSING_STATE = ("If", "While", "Case", "StatefulPartitionedCall", "VariableShape", "Assert")
_LABELS = ("_class", "_gradient_op_type", "_user_specified_name", "_original_func_name")


class Graph(NamedTuple):
    name: str
    functions: Mapping[str, bytes]  # its `FunctionDef` and those that it calls, callees first
    outputs: int

    @property
    def is_compiled_whole(self) -> bool:
        """If so, a failure to compile it leaves its variables as they were."""
        attributes = FunctionDef.FromString(self.functions[self.name]).attr
        return "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b

    def renamed(self) -> "Graph":
        """Return the same graph, as one that has to be compiled anew."""
        function = FunctionDef.FromString(self.functions[self.name])
        name = function.signature.name = f"graph_{cache.key_of(self.name)}"
        callees = {key: data for key, data in self.functions.items() if key != self.name}
        return Graph(name, callees | {name: function.SerializeToString()}, self.outputs)


def graph_of(concrete: tf.types.experimental.ConcreteFunction) -> Graph | None:
    """Return None if it has state of its own. Its inputs are the arguments, then the captures."""
    library = {x.signature.name: x for x in concrete.graph.as_graph_def().library.function}
    top = FunctionDef()
    top.CopyFrom(concrete.function_def)
    library[top.signature.name] = top
    kinds = {node.op for function in library.values() for node in function.node_def}
    if any(map(_keeps_state, kinds)):
        return None
    threads = runtime.threads_in_use()
    names: dict[str, str] = {}
    functions: dict[str, bytes] = {}

    def renamed(old: str) -> str:
        if old not in names:
            function = library[old]
            for callee in _callees(function):
                callee.name = renamed(callee.name)
            _number_nodes(function)
            function.signature.name = ""
            # XLA divides its work by the number of threads.
            digest = cache.key_of(function.SerializeToString(deterministic=True), threads)
            names[old] = function.signature.name = f"graph_{digest}"
            functions[names[old]] = function.SerializeToString(deterministic=True)
        return names[old]

    return Graph(renamed(top.signature.name), functions, len(concrete.outputs))


@functools.cache
def _keeps_state(kind: str) -> bool:
    if "PyFunc" in kind:  # it names a function that lives only as long as its own graph
        return True
    is_of_variables = kind.endswith("VariableOp") or kind.startswith("Resource")
    return not is_of_variables and kind not in _PASSING_STATE and private_api.may_be_stateful(kind)


def _callees(function: FunctionDef) -> Iterator[NameAttrList]:
    for node in function.node_def:
        for name in sorted(node.attr):
            value = node.attr[name]
            yield from [value.func] if value.HasField("func") else value.list.func


def _number_nodes(function: FunctionDef) -> None:
    """Name its arguments and nodes by their positions, and sort what has no order."""
    signature = function.signature
    names = {x.name: f"input_{i}" for i, x in enumerate(signature.input_arg)}
    names |= {x.name: f"{x.op}_{i}" for i, x in enumerate(function.node_def)}

    def renamed(tensor: str) -> str:
        node, colon, output = tensor.partition(":")
        return names[node] + colon + output

    for argument in signature.input_arg:
        argument.name = names[argument.name]
    for node in function.node_def:
        data = [renamed(x) for x in node.input if not x.startswith("^")]
        control = sorted("^" + names[x[1:]] for x in node.input if x.startswith("^"))
        node.name, node.input[:] = names[node.name], data + control
        node.ClearField("experimental_debug_info")
    for holder in (function, *function.node_def, *function.arg_attr.values()):
        for label in _LABELS:
            if label in holder.attr:
                del holder.attr[label]
    results = [renamed(function.ret[x.name]) for x in signature.output_arg]
    effects = sorted(names[node] for node in function.control_ret.values())
    function.ClearField("ret")
    function.ClearField("control_ret")
    for index, (output, tensor) in enumerate(zip(signature.output_arg, results, strict=True)):
        output.name = f"output_{index}"
        function.ret[output.name] = tensor
    signature.control_output[:] = effects
    function.control_ret.update({node: node for node in effects})
