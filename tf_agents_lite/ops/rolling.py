"""Turns a user's Python loop over minibatches into one of the graph. Tracing would otherwise repeat
its body for each, and XLA compile every copy."""

import contextlib
import functools
import types
from collections.abc import Callable

import tensorflow as tf

from tf_agents_lite.backend import private_api
from tf_agents_lite.data import Nest
from tf_agents_lite.ops.minibatches import Minibatches


def rolled(method: Callable[..., Nest]) -> Callable[..., Nest]:
    """Return the bound `method`, with its loops over `Minibatches` converted by AutoGraph."""
    code = method.__code__ if isinstance(method, types.MethodType) else None
    is_ours = method.__module__.startswith("tf_agents_lite.")
    if is_ours or code is None or "minibatches" not in code.co_names or tf.executing_eagerly():
        return method

    def call(*args: Nest) -> Nest:
        # It fails if the source is missing, or the loop hands tensors on through a Python list.
        with contextlib.suppress(Exception):
            _teach_autograph()
            converted = tf.autograph.to_graph(method.__func__, recursive=False)  # type: ignore[attr-defined]
            alone = functools.partial(converted, method.__self__, *args)  # type: ignore[attr-defined]
            return tf.function(alone, autograph=False).get_concrete_function()()
        return method(*args)

    return call


@functools.cache
def _teach_autograph() -> None:
    private_api.loop_by_index(Minibatches)
