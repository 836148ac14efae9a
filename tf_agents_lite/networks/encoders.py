"""The learned part of encoding: networks for images and graphs, embeddings for large categories."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, Join, dense, flatten, unjoined
from tf_agents_lite.networks.choice import encoder_for
from tf_agents_lite.networks.message_passing import MessagePassing, pooled
from tf_agents_lite.spaces import GraphPart, Leaf

EMBEDDING_SIZE = 64
NODES, PRESENT = "nodes", "present"  # sites: a graph's `[B, N, width]`, and which exist `[B, N]`

CustomEncoder = Callable[[str, tuple[int, ...]], Any]  # from a name and a shape to a Keras model

# (filters, kernel, stride) of each convolution, and the width of the dense layer after them.
_CNNS = {
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
    "small": ([(16, 4, 4), (32, 4, 2), (32, 3, 1)], 256),
}


class Encoder(Block):
    def __init__(
        self,
        leaves: list[Leaf],
        prepared: Tensors,
        settings: NetworkSettings,
        custom: CustomEncoder,
    ) -> None:
        super().__init__()
        kind = "custom" if settings.has_own_encoder else settings.encoder
        parts = [leaf for leaf in leaves if isinstance(leaf, GraphPart)]
        # By the name of its nodes, which stand for a graph: the names of all its parts.
        self._graphs = {
            nodes.name: {x.part: x.name for x in parts if x.path == nodes.path}
            for nodes in parts
            if nodes.part == "nodes"
        }
        self._names = tuple(x.name for x in leaves if x not in parts or x.name in self._graphs)
        self.leaves: dict[str, Any] = {
            name: MessagePassing(settings.graph_width, settings.graph_rounds)
            for name in self._graphs
        }
        for leaf in (leaf for leaf in leaves if leaf not in parts):
            shape, choice = tuple(prepared[leaf.name].shape[1:]), encoder_for(leaf, kind)
            if prepared[leaf.name].dtype == tf.int32:
                rows = int(leaf.counts.sum()) * shape[0] // len(leaf.counts)
                self.leaves[leaf.name] = keras.layers.Embedding(rows, EMBEDDING_SIZE)
            elif choice != "flat":
                is_own = choice == "custom"
                self.leaves[leaf.name] = custom(leaf.name, shape) if is_own else CNN(choice, shape)
        self.joined = None
        if kind == "custom" and not any(leaf.image_axes for leaf in leaves):
            self.joined = custom("joined", tuple(self.apply(prepared).shape[1:]))

    def apply(self, prepared: Tensors, join: Join = unjoined) -> tf.Tensor:
        """The `Preprocessor`'s output to `[B, F]`."""
        features = tf.concat([self._encoded(name, prepared, join) for name in self._names], 1)
        return features if self.joined is None else flatten(self.joined(features))

    def _encoded(self, name: str, prepared: Tensors, join: Join) -> tf.Tensor:
        values = prepared[name]
        if name not in self.leaves:
            return values
        if name in self._graphs:
            graph = {part: prepared[own] for part, own in self._graphs[name].items()}
            nodes = self.leaves[name].apply(values, graph.get("edges"), graph["edge_links"])
            present = tf.range(nodes.shape[1]) < graph["node_count"][:, None]
            return pooled(join(NODES, nodes), join(PRESENT, present))
        if not isinstance(self.leaves[name], CNN):
            return join(name, flatten(self.leaves[name](values)))
        for index, layer in enumerate(self.leaves[name].layers):
            is_last = layer is self.leaves[name].layers[-1]
            values = join(f"{name}{index}", layer(flatten(values) if is_last else values))
        return values


class CNN(keras.layers.Layer):
    """Holds convolutions and a dense layer, whose input widths are settled by their first use."""

    def __init__(self, kind: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        stride = 1 if min(shape[:2]) <= 12 else 2
        convolutions, width = _CNNS.get(kind, ([(16, 1, 1), (32, 3, stride)], 128))
        padding = "same" if kind == "grid" and (stride > 1 or min(shape[:2]) < 5) else "valid"
        self.layers = [
            keras.layers.Conv2D(
                *sizes,
                padding=padding,
                activation="relu",
                kernel_initializer=keras.initializers.Orthogonal(math.sqrt(2)),
            )
            for sizes in convolutions
        ] + [dense(width, activation="relu")]
