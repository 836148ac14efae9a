"""The learned part of encoding: networks for images and graphs, embeddings for large categories."""

import math

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.compute import convolves_in_bfloat16
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, Hook, dense, no_hook
from tf_agents_lite.networks.custom import CustomEncoders, nested
from tf_agents_lite.networks.message_passing import MessagePassing, pooled
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.ops.shapes import concatenate, flatten
from tf_agents_lite.spaces import GraphPart

EMBEDDING_SIZE = 64
NODES, PRESENT = "nodes", "present"  # a graph's features `[B, N, width]`, and which exist `[B, N]`

# (filters, kernel, stride) of each convolution, and the width of the dense layer after them.
_CNNS = {
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
    "small": ([(16, 4, 4), (32, 4, 2), (32, 3, 1)], 256),
}


class Encoder(Block):
    """Encodes each leaf of the observation, and joins the results.

    The user's own model reads the leaves that it has inputs for, each in its own shape; or else
    each image; or else all the leaves joined.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        settings: NetworkSettings,
        custom: CustomEncoders,
        allow_bfloat16: bool = True,
    ) -> None:
        """Without `allow_bfloat16`, it stays in float32 even where the run does not."""
        super().__init__()
        self._allow_bfloat16 = allow_bfloat16
        prepared = preprocessor(preprocessor.example_inputs())
        self._shaped = tuple(x for x in preprocessor.leaves if x.name in preprocessor.readings)
        leaves = [leaf for leaf in preprocessor.leaves if leaf not in self._shaped]
        parts = [leaf for leaf in leaves if isinstance(leaf, GraphPart)]
        # By the name of its nodes, which stand for a graph: the names of all its parts.
        self._graphs = {
            nodes.name: {x.part: x.name for x in parts if x.path == nodes.path}
            for nodes in parts
            if nodes.part == "nodes"
        }
        self._names = tuple(x.name for x in leaves if x not in parts or x.name in self._graphs)
        self.leaves = {
            name: MessagePassing(settings.graph_width, settings.graph_rounds)
            for name in self._graphs
        }
        self.norms: dict[str, keras.Layer] = {}
        for leaf in (leaf for leaf in leaves if leaf not in parts):
            example = prepared[leaf.name]
            kind = preprocessor.kinds[leaf.name]
            if example.dtype == tf.int32:
                rows = int(leaf.counts.sum()) * example.shape[1] // len(leaf.counts)
                self.leaves[leaf.name] = keras.layers.Embedding(rows, EMBEDDING_SIZE)
            elif kind == "custom":
                self.leaves[leaf.name] = custom.create(leaf.name, example, [leaf])
            elif kind != "flat":
                self.leaves[leaf.name] = cnn = CNN(kind, example.shape[1:])
                for index in range(len(cnn.layers) - 1 if settings.batch_norm else 0):
                    self.norms[f"{leaf.name}{index}"] = keras.layers.BatchNormalization()
        self.shaped = self.joined = None
        if self._shaped:
            self.shaped = custom.create("shaped", nested(self._shaped, prepared), self._shaped)
        elif settings.has_own_encoder and "custom" not in preprocessor.kinds.values():
            self.joined = custom.create("joined", self(prepared), leaves)

    def call(self, prepared: Tensors, hook: Hook = no_hook, training: bool = False) -> tf.Tensor:
        """The `Preprocessor`'s output to `[B, F]`."""
        parts = [self._encoded(name, prepared, hook, training) for name in self._names]
        if self.shaped is not None:
            parts.append(flatten(self.shaped(nested(self._shaped, prepared), training=training)))
        features = concatenate(parts)
        return (
            features if self.joined is None else flatten(self.joined(features, training=training))
        )

    def _encoded(self, name: str, prepared: Tensors, hook: Hook, training: bool) -> tf.Tensor:
        values, encoder = prepared[name], self.leaves.get(name)
        if encoder is None:
            return values
        if name in self._graphs:
            graph = {part: prepared[own] for part, own in self._graphs[name].items()}
            nodes = encoder(values, graph.get("edges"), graph["edge_links"])
            present = tf.range(nodes.shape[1]) < graph["node_count"][:, None]
            return pooled(hook(NODES, nodes), hook(PRESENT, present))
        if not isinstance(encoder, CNN):
            return hook(name, flatten(encoder(values, training=training)))
        is_rounded = self._allow_bfloat16 and convolves_in_bfloat16()
        for index, layer in enumerate(encoder.layers):
            values = flatten(values) if layer is encoder.layers[-1] else values
            values = _in_bfloat16(layer, values) if is_rounded else layer(values)
            if norm := self.norms.get(f"{name}{index}"):
                values = norm(values, training=training)
            values = hook(f"{name}{index}", values)
        return ops.cast(values, "float32")


class CNN(keras.layers.Layer):
    """Holds convolutions and a dense layer, whose input widths are settled by their first use."""

    def __init__(self, kind: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        stride = 1 if min(shape[:2]) <= 12 else 2
        convolutions, width = _CNNS.get(kind, ([(16, 1, 1), (32, 3, stride)], 128))
        padding = "same" if kind == "grid" and (stride > 1 or min(shape[:2]) < 5) else "valid"
        self.layers = []
        for sizes in convolutions:
            initializer = keras.initializers.Orthogonal(math.sqrt(2))
            options = {"padding": padding, "activation": "relu", "kernel_initializer": initializer}
            self.layers.append(keras.layers.Conv2D(*sizes, **options))
        self.layers.append(dense(width, activation="relu"))


def _in_bfloat16(layer: keras.layers.Conv2D | keras.layers.Dense, values: tf.Tensor) -> tf.Tensor:
    """Keras's own mixed precision is fixed when a layer is made, so exports would have it too."""
    values, kernel, bias = (tf.cast(x, tf.bfloat16) for x in (values, layer.kernel, layer.bias))
    product = layer.convolution_op if isinstance(layer, keras.layers.Conv2D) else tf.matmul
    return layer.activation(tf.nn.bias_add(product(values, kernel), bias))
