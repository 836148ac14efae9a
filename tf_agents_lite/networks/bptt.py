"""Backpropagation through time, in two forms that tests hold equal to Keras's own.

With few sequences, a step's cost is in reading the weights, so `recur` leaves in the loop only what
must be there. With very many, as when every arm is one, it is in moving the intermediates, so
`unroll` stores none and recomputes each step.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.blocks import merge_time, split_time
from tf_agents_lite.networks.memory import Cell, Parts
from tf_agents_lite.ops.loops import scan

Step = Callable[[Parts, Parts, Parts], tuple[Parts, Parts]]


def recur(cell: Cell, carry: Parts, inputs: tf.Tensor, keep: tf.Tensor) -> tuple[Parts, tf.Tensor]:
    """Run `cell` over `inputs` `[T, B, F]` from a carry of `[B, units]`, which is first cleared
    wherever `keep` `[T, B]` is 0. Returns the last carry and the outputs `[T, B, units]`."""
    (length, _, width), matrix, keep = inputs.shape, cell.matrix(), keep[..., None]
    if length == 1:
        kept = [part * keep[0] for part in carry]
        joined = tf.concat([inputs[0], kept[0], tf.ones_like(keep[0])], 1)
        carry = cell.update(joined @ matrix, kept, 1)
        return carry, carry[0][None]

    @tf.custom_gradient
    def run(recurrent: tf.Tensor, projected: tf.Tensor, *first: tf.Tensor) -> tuple[Parts, Any]:
        def forward(before: Parts, t: tf.Tensor) -> Any:
            kept = [part * tf.gather(keep, t) for part in before]
            gates = tf.gather(projected, t) + kept[0] @ recurrent
            after = cell.update(gates, kept, 1)
            return after, ([gates, *kept], after[0])

        last, (stored, outputs) = scan(forward, list(first), length)

        def gradient(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> Parts:
            transposed = tf.transpose(recurrent)

            def backward(d_after: Parts, steps_back: tf.Tensor) -> Any:
                t = length - 1 - steps_back
                sources = _at(stored, t)
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    after = cell.update(sources[0], sources[1:], 1)
                d_after = [d_after[0] + tf.gather(d_outputs, t), *d_after[1:]]
                d_gates, *d_kept = tape.gradient(after, sources, d_after, "zero")
                d_kept[0] += d_gates @ transposed
                return [part * tf.gather(keep, t) for part in d_kept], d_gates

            d_first, d_gates = scan(backward, list(d_last), length)
            d_gates = d_gates[::-1]
            d_recurrent = tf.matmul(merge_time(stored[1]), merge_time(d_gates), transpose_a=True)
            return [d_recurrent, d_gates, *d_first]

        return [outputs, *last], gradient

    projected = split_time(merge_time(inputs) @ matrix[:width] + matrix[-1], length)
    outputs, *last = run(matrix[width:-1], projected, *carry)
    return last, outputs


def unroll(step: Step, weights: list[Any], carry: Parts, inputs: Parts) -> tuple[Parts, Parts]:
    """Run `carry, outputs = step(weights, carry, inputs[t])` over float inputs `[T, ...]`.

    Returns the last carry and the outputs `[T, ...]`. `step` may use no variable but `weights`.
    """
    length = inputs[0].shape[0]
    weights = [tf.convert_to_tensor(weight) for weight in weights]
    if length == 1:
        carry, outputs = step(weights, carry, _at(inputs, 0))
        return carry, [output[None] for output in outputs]

    @tf.custom_gradient
    def run(*flat: tf.Tensor) -> tuple[Parts, Any]:
        weights_, first, inputs_ = tf.nest.pack_sequence_as([weights, carry, inputs], list(flat))

        def forward(before: Parts, t: tf.Tensor) -> Any:
            after, outputs = step(weights_, before, _at(inputs_, t))
            return after, (before, outputs)

        last, (carries, outputs) = scan(forward, first, length)

        def gradient(*upstream: tf.Tensor) -> Parts:
            def backward(totals: Any, steps_back: tf.Tensor) -> Any:
                (d_weights, d_carry), t = totals, length - 1 - steps_back
                sources = [weights_, _at(carries, t), _at(inputs_, t)]
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    after, results = step(*sources)
                d_results = d_carry + _at(list(upstream[len(last) :]), t)
                found = tape.gradient(after + results, sources, d_results, "zero")
                return (tf.nest.map_structure(tf.add, d_weights, found[0]), found[1]), found[2]

            start = ([tf.zeros_like(weight) for weight in weights_], list(upstream[: len(last)]))
            (d_weights, d_first), d_inputs = scan(backward, start, length)
            return [*d_weights, *d_first, *(part[::-1] for part in d_inputs)]

        return last + outputs, gradient

    results = list(run(*weights, *carry, *inputs))
    return results[: len(carry)], results[len(carry) :]


def _at(sequences: Parts, t: Any) -> Parts:
    return [tf.gather(sequence, t) for sequence in sequences]
