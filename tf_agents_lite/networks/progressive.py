"""Lateral connections from frozen columns to a new one (Rusu et al. 2016)."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, Hook, dense, read
from tf_agents_lite.ops.shapes import concatenate


class Adapter(Block):
    """Scales each earlier column's output of one layer, and maps them all to that layer's width."""

    def __init__(self, columns: int, like: tf.Tensor, activation: str) -> None:
        super().__init__()
        self.scales = self.add_weight((columns,), "ones", name="scales")
        if len(like.shape) == 2:
            self.projection = dense(like.shape[1], 1.0, activation)
        else:
            self.projection = keras.layers.Conv2D(like.shape[-1], 1, activation="relu")

    def call(self, earlier: Sequence[tf.Tensor]) -> tf.Tensor:
        scales = read(self.scales, earlier[0])
        scaled = [ops.stop_gradient(part) * scales[i] for i, part in enumerate(earlier)]
        return self.projection(concatenate(scaled))


class Laterals(Block):
    """One torso's adapters. The next layer reads an adapter's output beside its own column's,
    which is the paper's `W h + U f(V a h')`."""

    def __init__(self, activation: str) -> None:
        super().__init__()
        self._activation = activation
        self.adapters: dict[str, Adapter] = {}

    def hook(self, earlier: Sequence[Tensors], own: Tensors) -> Hook:
        """`earlier` are the frozen torsos' hidden outputs by name. This one's are put in `own`."""

        def connect(name: str, features: tf.Tensor) -> tf.Tensor:
            own[name] = features
            if not earlier:
                return features
            if name not in self.adapters:
                self.adapters[name] = Adapter(len(earlier), features, self._activation)
            lateral = self.adapters[name]([x[name] for x in earlier])
            return concatenate([ops.cast(features, lateral.dtype), lateral])

        return connect
