"""Loops that compile, over nests of tensors."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def scan(
    step: Callable[[Any, tf.Tensor], tuple[Any, Any]],
    state: Any,
    length: int,
    proceed: Callable[[Any, tf.Tensor], tf.Tensor] | None = None,
) -> tuple[Any, Any]:
    """Run `state, output = step(state, i)` up to `length` times, while `proceed(state, i)`.

    Returns the last state and the outputs as `[length, ...]`; rows never reached are undefined.
    """
    index = tf.constant(0)
    if tf.executing_eagerly():
        rows = []
        while index < length and (proceed is None or proceed(state, index)):
            state, output = step(state, index)
            rows.append(output)
            index += 1
        return state, tf.nest.map_structure(lambda *parts: tf.stack(parts), *rows)

    traced = tf.function(step, autograph=False).get_concrete_function(state, index)
    template = traced.structured_outputs[1]
    buffers = [
        tf.TensorArray(part.dtype, length, element_shape=part.shape)
        for part in tf.nest.flatten(template)
    ]

    def condition(index: tf.Tensor, state: Any, buffers: Any) -> tf.Tensor:
        return index < length if proceed is None else (index < length) & proceed(state, index)

    def body(index: tf.Tensor, state: Any, buffers: list[Any]) -> Any:
        state, output = traced(state, index)
        parts = tf.nest.flatten(output)
        return index + 1, state, [b.write(index, p) for b, p in zip(buffers, parts, strict=True)]

    _, state, buffers = tf.while_loop(
        condition, body, (index, state, buffers), parallel_iterations=1
    )
    return state, tf.nest.pack_sequence_as(template, [buffer.stack() for buffer in buffers])


def total(step: Callable[[tf.Tensor], Any], count: tf.Tensor, zeros: Any) -> Any:
    """Add `step(i)` to `zeros`, a nest like its result, for each `i` below the int64 `count`."""

    def body(index: tf.Tensor, sums: Any) -> Any:
        return index + 1, tf.nest.map_structure(tf.add, sums, step(index))

    start = (tf.zeros_like(count), zeros)
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]


def select(rows: tf.Tensor, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` where `rows` is set, else `otherwise`; nests of `[*rows.shape, ...]`."""

    def where(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.where(
            tf.reshape(rows, [-1, *rows.shape[1:], *[1] * (right.shape.rank - len(rows.shape))]),
            left,
            right,
        )

    return tf.nest.map_structure(where, chosen, otherwise)


def clear(rows: tf.Tensor, nest: Any) -> Any:
    """Zero the `rows` `[N]` of a nest of `[N, ...]`."""
    return select(rows, tf.nest.map_structure(tf.zeros_like, nest), nest)
