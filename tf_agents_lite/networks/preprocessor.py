"""The fixed part of encoding: scaling and one-hot codes, by the kind of each leaf."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import fused
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, flatten, merge_time
from tf_agents_lite.networks.choice import encoder_for
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.spaces import GraphPart, Leaf

MAX_ONE_HOT = 1024  # larger categorical leaves are embedded
MAX_SYMBOLS = 16
CLIP = 10.0


class Preprocessor(Block):
    """Holds the running statistics that actor and critic share."""

    def __init__(self, leaves: list[Leaf], settings: NetworkSettings) -> None:
        super().__init__()
        self._leaves = tuple(leaves)
        self._frames = settings.frame_stack
        self._encoders = {leaf.name: encoder_for(leaf, settings.encoder) for leaf in leaves}
        self.moments = {
            leaf.name: RunningMoments(self._shape(leaf))
            for leaf in leaves
            if leaf.is_box and settings.normalize_observations
        }

    def apply(self, inputs: Tensors) -> Tensors:
        """`[T, B, ...]` to `[T * B, ...]`: vectors, channels-last images, or indices to embed."""
        return {
            leaf.name: self._prepare(leaf, merge_time(inputs[leaf.name])) for leaf in self._leaves
        }

    def update(
        self,
        inputs: Tensors,
        strategy: Strategy = SINGLE,
        images_only: bool = False,
        is_real: Any = None,
    ) -> None:
        """Add `[T, B, ...]` to the statistics, or those of its steps that are real `[T, B]`."""
        for leaf in self._leaves:
            if leaf.name not in self.moments:
                continue
            if self._is_image(leaf):
                self._update_image(leaf, merge_time(inputs[leaf.name]), strategy, is_real)
            elif not images_only:
                # An absent agent's graph is empty, so it is all padding.
                real = self._real_rows(leaf, inputs) if isinstance(leaf, GraphPart) else is_real
                self.moments[leaf.name].update(inputs[leaf.name], strategy, real)

    def _update_image(
        self, leaf: Leaf, images: tf.Tensor, strategy: Strategy, is_real: Any
    ) -> None:
        count = images.shape[0] * strategy.size
        if is_real is None:
            mean = strategy.mean(fused(_mean_image)(images))
        else:
            weight = tf.cast(tf.reshape(is_real, [1, -1]), tf.float32)
            count = tf.cast(tf.reduce_sum(weight), tf.float64)
            shares = weight / tf.maximum(tf.reduce_sum(weight), 1)
            mean = tf.tensordot(shares, tf.cast(images, tf.float32), 1)
        self.moments[leaf.name].update_mean(self._channels_last(leaf, mean)[0], count)

    def _real_rows(self, leaf: GraphPart, inputs: Tensors) -> tf.Tensor:
        """`[T, B, rows]`: which of a graph's nodes or edges are not padding."""
        parts = [x for x in self._leaves if isinstance(x, GraphPart) and x.path == leaf.path]
        graph = {x.part: inputs[x.name] for x in parts}
        if leaf.part == "nodes":
            return tf.range(leaf.shape[0]) < graph["node_count"][..., None]
        return graph["edge_links"][..., 0] >= 0

    def _prepare(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        if isinstance(leaf, GraphPart):
            return self._graph_part(leaf, values)
        if leaf.is_categorical:
            return self._categories(leaf, values)
        if self._is_image(leaf):
            return fused(lambda raw: self._image(leaf, self._channels_last(leaf, raw)))(values)
        return flatten(self._scaled(leaf, values))

    def _graph_part(self, leaf: GraphPart, values: tf.Tensor) -> tf.Tensor:
        """Nodes and edges become `[B, rows, F]`; the links and the count stay as they are."""
        if not leaf.is_features:
            return values
        if leaf.is_categorical:
            return tf.one_hot(values - int(leaf.bounds[0][0]), leaf.counts[0])
        return tf.reshape(
            self._scaled(leaf, values), [-1, leaf.shape[0], math.prod(leaf.shape[1:])]
        )

    def _scaled(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        values = tf.cast(values, tf.float32)
        if leaf.name in self.moments:
            moments = self.moments[leaf.name]
            values = tf.clip_by_value((values - moments.center) / moments.spread, -CLIP, CLIP)
        elif leaf.dtype is np.uint8:
            values /= max(leaf.bounds[1].max(), 1)
        return values

    def _categories(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        index = flatten(values - leaf.bounds[0].astype(np.int32))
        counts = np.tile(leaf.counts, self._frames)
        if counts.max() > MAX_ONE_HOT:
            return index + (np.cumsum(counts) - counts).astype(np.int32)
        one_hot = flatten(tf.one_hot(index, counts.max()))
        used = np.flatnonzero(np.arange(counts.max()) < counts[:, None])
        return one_hot if len(used) == one_hot.shape[1] else tf.gather(one_hot, used, axis=1)

    def _image(self, leaf: Leaf, raw: tf.Tensor) -> tf.Tensor:
        low, high = float(leaf.bounds[0].min()), float(leaf.bounds[1].max())
        if not 0 < high - low < 1e6:
            low, high = 0.0, 1.0 if leaf.space.dtype.kind == "f" else float(MAX_SYMBOLS)
        values = tf.cast(raw, tf.float32)
        if leaf.name in self.moments:  # without its background, what moves can be made larger
            gain = 8 if self._encoders[leaf.name] != "grid" else 1
            scaled = (values - self.moments[leaf.name].center) * (gain / (high - low))
        else:
            scaled = (values - low) / (high - low)
        if self._encoders[leaf.name] != "grid" or leaf.space.dtype.kind == "f" or high - low < 2:
            return scaled
        # Small integers on a small grid are usually symbols, whose order means nothing.
        symbols = tf.one_hot(tf.cast(values - low, tf.int32), min(int(high - low) + 1, MAX_SYMBOLS))
        height, width, channels, depth = symbols.shape[1:]
        return tf.concat([scaled, tf.reshape(symbols, [-1, height, width, channels * depth])], -1)

    def _is_image(self, leaf: Leaf) -> bool:
        return self._encoders[leaf.name] != "flat"

    def _shape(self, leaf: Leaf) -> tuple[int, ...]:
        if not self._is_image(leaf) or leaf.image_axes is None:
            return leaf.shape[isinstance(leaf, GraphPart) :]
        height, width = (leaf.shape[axis] for axis in leaf.image_axes)
        return height, width, self._frames * leaf.size // (height * width)

    def _channels_last(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """Fold every axis but batch, height and width into the channels."""
        rank = values.shape.rank
        spatial = [axis + rank - len(leaf.shape) for axis in leaf.image_axes or ()]
        order = [0, *spatial, *(axis for axis in range(1, rank) if axis not in spatial)]
        return tf.reshape(tf.transpose(values, order), [-1, *self._shape(leaf)])


def _mean_image(images: tf.Tensor) -> tf.Tensor:
    """`[B, ...]` to `[1, ...]`."""
    return tf.reduce_mean(tf.cast(images, tf.float32), 0, keepdims=True)
