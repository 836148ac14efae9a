"""The fixed part of encoding: scaling and one-hot codes, by the kind of each leaf."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.compute import fused
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, read
from tf_agents_lite.networks.normalizers import IGNORED, RunningMoments, RunningRange
from tf_agents_lite.networks.reading import MAX_ONE_HOT, encoder_for, image_axes
from tf_agents_lite.ops.shapes import flatten, merge_time
from tf_agents_lite.spaces import GraphPart, Leaf

MAX_SYMBOLS = 16
CLIP = 10.0
_PIXEL_SPREAD = 0.5  # of a standardised pixel
_LEAST_PIXEL_SPREAD = 1 / 64  # of its channel's range, so that faint noise is not magnified
# How the user's own encoder may ask for a leaf: as floats in its own shape, or as integers.
SHAPED, INDEX = "shaped", "index"


class Preprocessor(Block):
    """Holds the running statistics that actor and critic share."""

    def __init__(
        self,
        leaves: Sequence[Leaf],
        settings: NetworkSettings,
        readings: Mapping[str, str] | None = None,
        raw: frozenset[str] = frozenset(),
    ) -> None:
        """`readings` maps the names of leaves that keep their shape to `SHAPED` or `INDEX`.
        Those named in `raw` are not scaled."""
        super().__init__()
        self.leaves = tuple(leaves)
        self.readings = dict(readings or {})
        self.raw = raw
        self._frames = settings.frame_stack
        self._standardizes_pixels = settings.standardize_pixels
        self._measures_units = settings.preprocessing_version > 1
        encoder = "auto" if readings else settings.encoder
        self.kinds = {x.name: encoder_for(x, settings, encoder) for x in leaves} | self.readings
        constant_spread = IGNORED if self._measures_units else None
        self.moments = {
            leaf.name: RunningMoments(self._shape(leaf), constant_spread)
            for leaf in leaves
            if leaf.is_box and settings.normalize_observations and self.kinds[leaf.name] != INDEX
            if leaf.name not in raw
        }
        self.ranges = {
            leaf.name: RunningRange(self._shape(leaf)[-1], leaf.bounds)
            for leaf in leaves
            if self._measures_units and leaf.name in self.moments and self._is_image(leaf)
        }

    def call(self, inputs: Tensors) -> Tensors:
        """Raw leaves `[B, ...]` to vectors, channels-last images, or indices to embed."""
        return {leaf.name: self._prepare(leaf, inputs[leaf.name]) for leaf in self.leaves}

    def standardized_vectors(self) -> list[str]:
        """Name the leaves that it turns into standardised vectors."""
        leaves = (x for x in self.leaves if x.name in self.moments and not isinstance(x, GraphPart))
        return [leaf.name for leaf in leaves if self.kinds[leaf.name] == "flat"]

    def example_inputs(self) -> Tensors:
        """Return raw leaves `[1, ...]` of the right shapes and types."""
        rows = (1, self._frames) if self._frames > 1 else (1,)
        return {
            leaf.name: tf.constant(np.broadcast_to(leaf.blank, (*rows, *leaf.shape)), leaf.dtype)
            for leaf in self.leaves
        }

    def initialize(self, inputs: Tensors, strategy: Strategy) -> None:
        """Take a first measure of `[1, B, ...]`, or the first update would see raw units."""
        for leaf in (leaf for leaf in self.leaves if leaf.name in self.moments):
            moments = self.moments[leaf.name]
            if self._is_image(leaf):
                self._update_leaf(leaf, inputs, strategy, None)
            elif self._measures_units and moments.count.numpy() == 0:
                self._update_leaf(leaf, inputs, strategy, None)
                moments.make_provisional()

    def update(
        self, inputs: Tensors, strategy: Strategy = SINGLE, is_real: tf.Tensor | None = None
    ) -> None:
        """Add `[T, B, ...]` to the statistics, or those of its steps that are real `[T, B]`."""
        for leaf in (leaf for leaf in self.leaves if leaf.name in self.moments):
            self._update_leaf(leaf, inputs, strategy, is_real)

    def _update_leaf(
        self, leaf: Leaf, inputs: Tensors, strategy: Strategy, is_real: tf.Tensor | None
    ) -> None:
        if self._is_image(leaf):
            self._update_image(leaf, merge_time(inputs[leaf.name]), strategy, is_real)
        else:
            # An absent agent's graph is empty, so it is all padding.
            real = self._real_rows(leaf, inputs) if isinstance(leaf, GraphPart) else is_real
            self.moments[leaf.name].update(inputs[leaf.name], strategy, real)

    def _update_image(
        self, leaf: Leaf, images: tf.Tensor, strategy: Strategy, is_real: tf.Tensor | None
    ) -> None:
        count, shares = images.shape[0] * strategy.size, None
        if is_real is not None:
            weight = tf.cast(tf.reshape(is_real, [1, -1]), tf.float32)
            count = tf.cast(tf.reduce_sum(weight), tf.float64)
            shares = weight / tf.maximum(tf.reduce_sum(weight), 1)
        mean = strategy.mean(fused(_mean_image)(images, shares))
        moments, center = self.moments[leaf.name], self._channels_last(leaf, mean)[0]
        if self._standardizes_pixels:
            variance = strategy.mean(fused(_variance_image)(images, mean, shares))
            moments.merge(center, self._channels_last(leaf, variance)[0], count)
        else:
            moments.update_mean(center, count)
        if leaf.name in self.ranges:
            extremes = self._channels_last(leaf, fused(_extreme_images)(images))
            self.ranges[leaf.name].update(extremes, strategy)

    def _real_rows(self, leaf: GraphPart, inputs: Tensors) -> tf.Tensor:
        """`[T, B, rows]`: which of a graph's nodes or edges are not padding."""
        parts = [x for x in self.leaves if isinstance(x, GraphPart) and x.path == leaf.path]
        graph = {x.part: inputs[x.name] for x in parts}
        if leaf.part == "nodes":
            return tf.range(leaf.shape[0]) < graph["node_count"][..., None]
        return graph["edge_links"][..., 0] >= 0

    def _prepare(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        if isinstance(leaf, GraphPart):
            return self._graph_part(leaf, values)
        if leaf.name in self.readings:
            return self._in_own_shape(leaf, values)
        if leaf.is_categorical:
            return self._categories(leaf, values)
        if self._is_image(leaf):
            return fused(lambda raw: self._image(leaf, self._channels_last(leaf, raw)))(values)
        return flatten(self._scaled(leaf, values))

    def _in_own_shape(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        if leaf.is_categorical:
            index = values - leaf.bounds[0].astype(np.int32)
            is_index = self.readings[leaf.name] == INDEX
            return index if is_index else ops.one_hot(index, int(leaf.counts.max()))
        if leaf.name in self.moments:
            return self._scaled(leaf, values)
        return ops.cast(values, "int32" if self.readings[leaf.name] == INDEX else "float32")

    def _graph_part(self, leaf: GraphPart, values: tf.Tensor) -> tf.Tensor:
        """Nodes and edges become `[B, rows, F]`; the links and the count stay as they are."""
        if not leaf.is_features:
            return values
        if leaf.is_categorical:
            return tf.one_hot(values - int(leaf.bounds[0][0]), leaf.counts[0])
        shape = [-1, leaf.shape[0], math.prod(leaf.shape[1:])]
        return tf.reshape(self._scaled(leaf, values), shape)

    def _scaled(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        values = ops.cast(values, "float32")
        if leaf.name in self.raw:
            return values
        if moments := self.moments.get(leaf.name):
            centered = values - read(moments.center, values)
            return ops.clip(centered / read(moments.spread, values), -CLIP, CLIP)
        return values / float(max(leaf.bounds[1].max(), 1)) if leaf.dtype is np.uint8 else values

    def _categories(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        index = flatten(values - leaf.bounds[0].astype(np.int32))
        counts = np.tile(leaf.counts, self._frames)
        if counts.max() > MAX_ONE_HOT:
            return index + (np.cumsum(counts) - counts).astype(np.int32)
        one_hot = flatten(ops.one_hot(index, int(counts.max())))
        used = np.flatnonzero(np.arange(counts.max()) < counts[:, None])
        return one_hot if len(used) == one_hot.shape[1] else ops.take(one_hot, used, axis=1)

    def _image(self, leaf: Leaf, raw: tf.Tensor) -> tf.Tensor:
        if leaf.name in self.raw:
            return ops.cast(raw, "float32")
        low, high = float(leaf.bounds[0].min()), float(leaf.bounds[1].max())
        if not 0 < high - low < 1e6:
            low, high = 0.0, 1.0 if leaf.space.dtype.kind == "f" else float(MAX_SYMBOLS)
        values, is_grid = ops.cast(raw, "float32"), self.kinds[leaf.name] == "grid"
        gain = 1 if is_grid else 8  # without its background, what moves can be made larger
        if leaf.name in self.ranges:
            centered = values - read(self.moments[leaf.name].center, values)
            width = read(self.ranges[leaf.name].width, values)
            factor = gain / width
            if self._standardizes_pixels:
                spread = read(self.moments[leaf.name].spread, values)
                factor = _PIXEL_SPREAD / ops.maximum(spread, _LEAST_PIXEL_SPREAD * width)
            scaled = ops.clip(centered * factor, -CLIP, CLIP)
        elif moments := self.moments.get(leaf.name):
            scaled = (values - read(moments.center, values)) * (gain / (high - low))
        else:
            scaled = (values - low) / (high - low)
        if not is_grid or leaf.space.dtype.kind == "f" or high - low < 2:
            return scaled
        # Small integers on a small grid are usually symbols, whose order means nothing.
        symbols = ops.one_hot(
            ops.cast(values - low, "int32"), min(int(high - low) + 1, MAX_SYMBOLS)
        )
        height, width, channels, depth = symbols.shape[1:]
        symbols = ops.reshape(symbols, (-1, height, width, channels * depth))
        return ops.concatenate([scaled, symbols], -1)

    def _is_image(self, leaf: Leaf) -> bool:
        return self.kinds[leaf.name] not in ("flat", SHAPED, INDEX)

    def _shape(self, leaf: Leaf) -> tuple[int, ...]:
        """The shape of a leaf's statistics."""
        if not self._is_image(leaf):
            return leaf.shape[1:] if isinstance(leaf, GraphPart) else leaf.shape
        height, width = (leaf.shape[axis] for axis in image_axes(leaf) or ())
        return height, width, self._frames * leaf.size // (height * width)

    def _channels_last(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """Fold every axis but batch, height and width into the channels."""
        rank = len(values.shape)
        spatial = [axis + rank - len(leaf.shape) for axis in image_axes(leaf) or ()]
        order = [0, *spatial, *(axis for axis in range(1, rank) if axis not in spatial)]
        return ops.reshape(ops.transpose(values, order), (-1, *self._shape(leaf)))


def _extreme_images(images: tf.Tensor) -> tf.Tensor:
    """`[B, ...]` to `[2, ...]`: the lowest and the highest value of each pixel."""
    return tf.cast(tf.stack([tf.reduce_min(images, 0), tf.reduce_max(images, 0)]), tf.float32)


def _mean_image(images: tf.Tensor, shares: tf.Tensor | None) -> tf.Tensor:
    """`[B, ...]` to `[1, ...]`, weighted by `shares` `[1, B]` if there are any."""
    images = tf.cast(images, tf.float32)
    return tf.reduce_mean(images, 0, True) if shares is None else tf.tensordot(shares, images, 1)


def _variance_image(images: tf.Tensor, mean: tf.Tensor, shares: tf.Tensor | None) -> tf.Tensor:
    """Likewise, about `mean` `[1, ...]`."""
    return _mean_image(tf.square(tf.cast(images, tf.float32) - mean), shares)
