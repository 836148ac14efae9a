"""Turns a user's Python loop over minibatches into one of the graph. Tracing would otherwise repeat
its body for each, and XLA compile every copy."""

import ast
import contextlib
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend import private_api
from tf_agents_lite.data import Nest
from tf_agents_lite.ops.minibatches import Minibatches

_TENSOR_MODULES = ("tf", "keras", "ops")
_READING_METHODS = ("items", "keys", "values", "_replace")


def rolled(method: Any) -> Callable[..., Nest]:
    """Return the bound `method`, with its loops over `Minibatches` converted by AutoGraph."""
    if method.__module__.startswith("tf_agents_lite.") or tf.executing_eagerly():
        return method

    def call(*args: Nest) -> Nest:
        with contextlib.suppress(Exception):  # as where the source is missing
            source = textwrap.dedent(inspect.getsource(method))
            loops = [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.For)]
            nodes = [node for loop in loops for line in loop.body for node in ast.walk(line)]
            if loops and "minibatches" in source and not any(map(_may_change_python, nodes)):
                _teach_autograph()
                converted = tf.autograph.to_graph(method.__func__, recursive=False)
                alone = functools.partial(converted, method.__self__, *args)
                return tf.function(alone, autograph=False).get_concrete_function()()
        return method(*args)

    return call


def _may_change_python(node: ast.AST) -> bool:
    """A loop of the graph runs its Python once, so `next(x)` or `x.append(y)` would go wrong."""
    if isinstance(node, ast.Call):
        parts = ast.unparse(node.func).split(".")
        is_own_method = len(parts) == 2 and parts[0] == "self"
        return not (is_own_method or parts[0] in _TENSOR_MODULES or parts[-1] in _READING_METHODS)
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


@functools.cache
def _teach_autograph() -> None:
    private_api.loop_by_index(Minibatches)
