"""Backpropagation through time, in two forms that tests hold equal to Keras's own.

With few sequences, a step's cost is in reading the weights, so `recur` leaves in the loop only what
must be there. With very many, as when every arm is one, it is in moving the intermediates, so
`unroll` stores none and recomputes each step.
"""

from collections.abc import Callable

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Nest
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.ops.shapes import merge_time, split_time

Parts = list[tf.Tensor]
Update = Callable[[tf.Tensor, Parts, int], Parts]  # see `Cell.update`
Step = Callable[[Parts, Parts, Parts], tuple[Parts, Parts]]


def recur(
    matrix: tf.Tensor, update: Update, carry: Parts, inputs: tf.Tensor, keep: tf.Tensor
) -> tuple[Parts, tf.Tensor]:
    """Run a `Cell`, given as its `matrix` and `update`, over `inputs` `[T * B, F]`.

    The carry `[B, units]` is first cleared wherever `keep` `[T, B, 1]` is 0. Returns the last carry
    and the outputs `[T, B, units]`.
    """
    length, width = keep.shape[0], inputs.shape[1]

    @tf.custom_gradient
    def run(recurrent: tf.Tensor, projected: tf.Tensor, *first: tf.Tensor) -> tuple[Parts, Nest]:
        def forward(before: Parts, t: tf.Tensor) -> Nest:
            kept = [part * tf.gather(keep, t) for part in before]
            gates = tf.gather(projected, t) + kept[0] @ recurrent
            after = update(gates, kept, 1)
            return after, ([gates, *kept], after[0])

        last, (stored, outputs) = scan(forward, list(first), length)

        def gradient(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> Parts:
            transposed = tf.transpose(recurrent)

            def backward(d_after: Parts, steps_back: tf.Tensor) -> Nest:
                t = length - 1 - steps_back
                sources = _at(stored, t)
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    after = update(sources[0], sources[1:], 1)
                d_after = [d_after[0] + tf.gather(d_outputs, t), *d_after[1:]]
                d_gates, *d_kept = tape.gradient(after, sources, d_after, "zero")
                d_kept[0] += d_gates @ transposed
                return [part * tf.gather(keep, t) for part in d_kept], d_gates

            d_first, d_gates = scan(backward, list(d_last), length)
            d_gates = d_gates[::-1]
            d_recurrent = tf.matmul(merge_time(stored[1]), merge_time(d_gates), transpose_a=True)
            return [d_recurrent, d_gates, *d_first]

        return [outputs, *last], gradient

    projected = split_time(inputs @ matrix[:width] + matrix[-1], length)
    outputs, *last = run(matrix[width:-1], projected, *carry)
    return last, outputs


def unroll(step: Step, weights: Parts, carry: Parts, inputs: Parts) -> tuple[Parts, Parts]:
    """Run `carry, outputs = step(weights, carry, inputs[t])` over float inputs `[T, ...]`.

    Returns the last carry and the outputs `[T, ...]`. `step` may use no variable but `weights`.
    """
    length = inputs[0].shape[0]
    if length == 1:
        carry, outputs = step(weights, carry, [sequence[0] for sequence in inputs])
        return carry, [ops.expand_dims(output, 0) for output in outputs]

    @tf.custom_gradient
    def run(*flat: tf.Tensor) -> tuple[Parts, Nest]:
        weights_, first, inputs_ = tf.nest.pack_sequence_as([weights, carry, inputs], list(flat))

        def forward(before: Parts, t: tf.Tensor) -> Nest:
            after, outputs = step(weights_, before, _at(inputs_, t))
            return after, (before, outputs)

        last, (carries, outputs) = scan(forward, first, length)

        def gradient(*upstream: tf.Tensor) -> Parts:
            def backward(totals: Nest, steps_back: tf.Tensor) -> Nest:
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


def _at(sequences: Parts, t: tf.Tensor) -> Parts:
    return [tf.gather(sequence, t) for sequence in sequences]
