"""From raw observations to features, by the kind of each leaf."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.networks.blocks import Block, Join, dense, flatten, merge_time, unjoined
from tf_agents_lite.networks.choice import encoder_for
from tf_agents_lite.ops.compute import fused
from tf_agents_lite.ops.moments import RunningMoments
from tf_agents_lite.ops.team import ALONE, Team
from tf_agents_lite.rollout import Tensors
from tf_agents_lite.spaces import Leaf

MAX_ONE_HOT = 1024  # larger categorical leaves are embedded
EMBEDDING_SIZE = 64
MAX_SYMBOLS = 16
CLIP = 10.0

CustomEncoder = Callable[[str, tuple[int, ...]], Any]  # from a name and a shape to a Keras model

# (filters, kernel, stride) of each convolution, and the width of the dense layer after them.
_CNNS = {
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
    "small": ([(16, 4, 4), (32, 4, 2), (32, 3, 1)], 256),
}


class Preprocessor(Block):
    """The fixed part of encoding, with the running statistics that actor and critic share."""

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

    def update(self, inputs: Tensors, team: Team = ALONE, images_only: bool = False) -> None:
        """Add `[T, B, ...]` to the statistics."""
        for leaf in self._leaves:
            if leaf.name not in self.moments:
                continue
            values = merge_time(inputs[leaf.name])
            if self._is_image(leaf):
                mean = team.mean(fused(_mean_image)(values))
                self.moments[leaf.name].update_mean(
                    self._channels_last(leaf, mean)[0], values.shape[0] * team.size
                )
            elif not images_only:
                self.moments[leaf.name].update(values, team)

    def _prepare(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        if leaf.is_categorical:
            return self._categories(leaf, values)
        if self._is_image(leaf):
            return fused(lambda raw: self._image(leaf, self._channels_last(leaf, raw)))(values)
        values = tf.cast(values, tf.float32)
        if leaf.name in self.moments:
            moments = self.moments[leaf.name]
            values = tf.clip_by_value((values - moments.center) / moments.spread, -CLIP, CLIP)
        elif leaf.dtype is np.uint8:
            values /= max(leaf.bounds[1].max(), 1)
        return flatten(values)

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
            return leaf.shape
        height, width = (leaf.shape[axis] for axis in leaf.image_axes)
        return height, width, self._frames * leaf.size // (height * width)

    def _channels_last(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """Fold every axis but batch, height and width into the channels."""
        rank = values.shape.rank
        spatial = [axis + rank - len(leaf.shape) for axis in leaf.image_axes or ()]
        order = [0, *spatial, *(axis for axis in range(1, rank) if axis not in spatial)]
        return tf.reshape(tf.transpose(values, order), [-1, *self._shape(leaf)])


class Encoder(Block):
    """The learned part: a network for each image, and an embedding for each large category."""

    def __init__(
        self, leaves: list[Leaf], prepared: Tensors, kind: str, custom: CustomEncoder
    ) -> None:
        super().__init__()
        self._names = tuple(leaf.name for leaf in leaves)
        self.leaves: dict[str, Any] = {}
        for leaf in leaves:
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
        features = tf.concat([self._encoded(name, prepared[name], join) for name in self._names], 1)
        return features if self.joined is None else flatten(self.joined(features))

    def _encoded(self, name: str, values: tf.Tensor, join: Join) -> tf.Tensor:
        if name not in self.leaves:
            return values
        if not isinstance(self.leaves[name], CNN):
            return join(name, flatten(self.leaves[name](values)))
        for index, layer in enumerate(self.leaves[name].layers):
            is_last = layer is self.leaves[name].layers[-1]
            values = join(f"{name}{index}", layer(flatten(values) if is_last else values))
        return values


def _mean_image(images: tf.Tensor) -> tf.Tensor:
    """`[B, ...]` to `[1, ...]`."""
    return tf.reduce_mean(tf.cast(images, tf.float32), 0, keepdims=True)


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
