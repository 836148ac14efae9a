"""Interval bounds on Q-values: each layer maps a box of inputs to a box around its outputs."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.actor_critic import dueling_q
from tf_agents_lite.networks.network import CONDITIONING, Network
from tf_agents_lite.ops.shapes import flatten

Box = tuple[tf.Tensor, tf.Tensor]  # the lower and the upper corner
Function = Callable[..., tf.Tensor]

_SILU_LOWEST_AT = -1.2784645


def q_bounds(network: Network, inputs: Tensors, epsilon: tf.Tensor) -> Box:
    """Bound a network's Q-values `[B, actions]`, before masks, over all inputs whose Box leaves
    are within `epsilon` of those of `inputs` `[B, ...]`."""
    torso, leaves = network.torsos["actor"], network.preprocessor.leaves

    def prepared(shift: tf.Tensor) -> Tensors:  # every step of preparing a Box is non-decreasing
        moved = {x.name: tf.cast(inputs[x.name], tf.float32) + shift for x in leaves if x.is_box}
        return network.prepare(inputs | moved)

    lower, upper = prepared(-epsilon), prepared(epsilon)
    parts = [
        _encoded(torso.encoder.leaves.get(leaf.name), (lower[leaf.name], upper[leaf.name]))
        for leaf in leaves
    ]
    parts += [(lower[CONDITIONING],) * 2] if CONDITIONING in lower else []
    box = tf.concat([part[0] for part in parts], 1), tf.concat([part[1] for part in parts], 1)
    for layer in torso.mlp.dense:
        box = _activated(torso.mlp.activation, _affine(tf.matmul, layer.kernel, layer.bias, box))
    kernel, bias = network.policy.kernel, network.policy.bias
    if network.value is not None:  # as one linear map, which is tighter than its three terms
        kernel = dueling_q(network.value.kernel[:, 0], kernel)
        bias = dueling_q(network.value.bias[0], bias)
    return _affine(tf.matmul, kernel, bias, box)


def _encoded(encoder: keras.Layer | None, box: Box) -> Box:
    if encoder is None:
        return box
    if isinstance(encoder, keras.layers.Embedding):
        return (flatten(encoder(box[0])),) * 2
    *convolutions, last = encoder.layers
    for layer in convolutions:
        box = _activated(
            layer.activation, _affine(layer.convolution_op, layer.kernel, layer.bias, box)
        )
    flat = flatten(box[0]), flatten(box[1])
    return _activated(last.activation, _affine(tf.matmul, last.kernel, last.bias, flat))


def _affine(linear: Function, kernel: tf.Tensor, bias: tf.Tensor, box: Box) -> Box:
    lower, upper = box
    center = linear((upper + lower) / 2, tf.convert_to_tensor(kernel)) + bias
    radius = linear((upper - lower) / 2, tf.abs(kernel))
    return center - radius, center + radius


def _activated(activation: Function, box: Box) -> Box:
    lower, upper = box
    if activation is not keras.activations.silu:  # the others never decrease
        return activation(lower), activation(upper)
    lowest = activation(tf.minimum(tf.maximum(lower, _SILU_LOWEST_AT), upper))
    return lowest, tf.maximum(activation(lower), activation(upper))
