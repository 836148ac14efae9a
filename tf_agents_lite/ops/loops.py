"""Loops that compile, over nests of tensors."""

from collections.abc import Callable

import tensorflow as tf

from tf_agents_lite.data import Nest, Tensors


def scan(
    step: Callable[[Nest, tf.Tensor], tuple[Nest, Nest]],
    state: Nest,
    length: int,
    proceed: Callable[[Nest, tf.Tensor], tf.Tensor] | None = None,
) -> tuple[Nest, Nest]:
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

    def condition(index: tf.Tensor, state: Nest, buffers: Nest) -> tf.Tensor:
        return index < length if proceed is None else (index < length) & proceed(state, index)

    def body(index: tf.Tensor, state: Nest, buffers: list[Nest]) -> Nest:
        state, output = traced(state, index)
        parts = tf.nest.flatten(output)
        return index + 1, state, [b.write(index, p) for b, p in zip(buffers, parts, strict=True)]

    _, state, buffers = tf.while_loop(
        condition, body, (index, state, buffers), parallel_iterations=1
    )
    return state, tf.nest.pack_sequence_as(template, [buffer.stack() for buffer in buffers])


def total(step: Callable[[tf.Tensor], Tensors], count: tf.Tensor) -> Tensors:
    """Sum the scalars of `step(i)` for each `i` below the int64 `count`.

    If that is 0, a graph gives zeros, and eager execution an empty dict.
    """
    if tf.executing_eagerly():
        rows = [step(index) for index in tf.range(count)]
        return tf.nest.map_structure(lambda *parts: tf.add_n(parts), *rows) if rows else {}
    traced = tf.function(step, autograph=False).get_concrete_function(count)

    def body(index: tf.Tensor, sums: Tensors) -> tuple[tf.Tensor, Tensors]:
        return index + 1, tf.nest.map_structure(tf.add, sums, traced(index))

    start = (tf.zeros_like(count), dict.fromkeys(traced.structured_outputs, 0.0))
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]


def select(rows: tf.Tensor, chosen: Nest, otherwise: Nest) -> Nest:
    """Take `chosen` where `rows` is set, else `otherwise`; nests of `[*rows.shape, ...]`."""

    def where(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        ones = [1] * (right.shape.rank - len(rows.shape))
        return tf.where(tf.reshape(rows, [-1, *rows.shape[1:], *ones]), left, right)

    return tf.nest.map_structure(where, chosen, otherwise)
