"""Converts a TensorFlow function to an ONNX model with tf2onnx, and opens it in ONNX Runtime."""

import logging
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from tf_agents_lite.backend import private_api, runtime
from tf_agents_lite.backend.litert import NotConvertibleError
from tf_agents_lite.data import Tensors

OPSET = 17
_ERRORS_ONLY = 3  # of ONNX Runtime's levels of logging


def convert(function: Callable[..., Tensors], specs: Mapping[str, tf.TensorSpec]) -> bytes:
    """`function` takes the tensors of `specs` by name, and returns a dict. All are `[N, ...]`."""
    expressible = private_api.with_substitutes(function, _SUBSTITUTES)
    traced = tf.function(lambda inputs: expressible(**inputs), autograph=False)
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with runtime.silenced(), warnings.catch_warnings(action="ignore"):
            model, _ = tf2onnx.convert.from_function(
                traced, [dict(specs)], OPSET, custom_op_handlers={"SelectV2": (_where, [])}
            )
    except Exception as error:
        raise NotConvertibleError(error) from error
    finally:
        logger.setLevel(level)
    if lacking := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}:
        raise NotConvertibleError(f"it lacks {', '.join(sorted(lacking))}")
    _remove_seeds(model.graph)
    outputs = traced.get_concrete_function(dict(specs)).structured_outputs
    for side, tensors in ((model.graph.input, specs), (model.graph.output, outputs)):
        for value in side:  # tf2onnx names each batch axis otherwise, and loses some sizes
            shape = ["batch", *tensors[value.name].shape[1:]]
            kind = value.type.tensor_type.elem_type
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, shape))
    return bytes(model.SerializeToString())


def load(model: bytes) -> Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]:
    """Return a function from the model's inputs to its outputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise NotConvertibleError(error) from error
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _remove_seeds(graph: onnx.GraphProto) -> None:
    """tf2onnx writes "no seed" as the seed 0, with which every process would draw alike."""
    for node in graph.node:
        for attribute in [x for x in node.attribute if x.name == "seed"]:
            node.attribute.remove(attribute)


def _where(graph: object, node: tf2onnx.graph.Node, *_: object) -> tf2onnx.graph.Node:
    """tf2onnx would multiply by 0 and 1, and so let through a NaN or infinity not chosen."""
    node.type = "Where"
    return node


def _select(operation: tf.Operation) -> tf.Tensor:
    """ONNX Runtime selects no booleans."""
    condition, chosen, other = operation.inputs
    is_bool = chosen.dtype == tf.bool
    return (condition & chosen) | (~condition & other) if is_bool else operation.outputs[0]


def _one_hot(operation: tf.Operation) -> tf.Tensor:
    """ONNX counts a negative index from the end, where TensorFlow gives zeros."""
    indices, depth, on, off = operation.inputs
    axis, rank = operation.get_attr("axis"), len(indices.shape)
    shape = [1] * (rank + 1)
    shape[axis] = -1
    places = tf.reshape(tf.range(depth), shape)
    return tf.where(tf.expand_dims(tf.cast(indices, tf.int32), axis) == places, on, off)


def _bucketize(operation: tf.Operation) -> tf.Tensor:
    values = tf.cast(operation.inputs[0], tf.float32)[..., None]
    return tf.reduce_sum(tf.cast(values >= operation.get_attr("boundaries"), tf.int32), -1)


# Operations that ONNX lacks, or defines otherwise, in terms of those that it has.
_SUBSTITUTES: dict[str, Callable[[tf.Operation], tf.Tensor]] = {
    "Bucketize": _bucketize,
    "Erfc": lambda operation: 1 - tf.math.erf(operation.inputs[0]),
    "Expm1": lambda operation: tf.exp(operation.inputs[0]) - 1,
    "Log1p": lambda operation: tf.math.log(1 + operation.inputs[0]),
    "OneHot": _one_hot,
    "SelectV2": _select,
}
