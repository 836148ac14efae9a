"""Lateral connections from frozen columns to a new one (Rusu et al. 2016)."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block, Join, dense


class Adapter(Block):
    """Scales each earlier column's output of one layer, and maps them all to that layer's width."""

    def __init__(self, columns: int, like: tf.Tensor, activation: str) -> None:
        super().__init__()
        self.scales = self.add_weight((columns,), "ones", name="scales")
        if like.shape.rank == 2:
            self.projection = dense(like.shape[1], 1.0, activation)
        else:
            self.projection = keras.layers.Conv2D(like.shape[-1], 1, activation="relu")

    def apply(self, earlier: Sequence[tf.Tensor]) -> tf.Tensor:
        scaled = [self.scales[i] * tf.stop_gradient(part) for i, part in enumerate(earlier)]
        return self.projection(tf.concat(scaled, -1))


class Laterals(Block):
    """One tower's adapters. The next layer reads an adapter's output beside its own column's,
    which is the paper's `W h + U f(V a h')`."""

    def __init__(self, activation: str) -> None:
        super().__init__()
        self._activation = activation
        self.adapters: dict[str, Adapter] = {}

    def join(self, earlier: Sequence[Tensors], own: Tensors) -> Join:
        """`earlier` are the frozen towers' outputs by site. This tower's are noted in `own`."""

        def joined(site: str, features: tf.Tensor) -> tf.Tensor:
            own[site] = features
            if not earlier:
                return features
            if site not in self.adapters:
                self.adapters[site] = Adapter(len(earlier), features, self._activation)
            return tf.concat([features, self.adapters[site].apply([x[site] for x in earlier])], -1)

        return joined
