"""A lagging copy of a network, for targets."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


class TargetNetwork:
    """Call it as you would the network. Only trainable weights lag; statistics are shared."""

    def __init__(self, network: keras.Layer, parts: Sequence[keras.Layer] = ()) -> None:
        """If `parts` of the network are given, only their weights lag."""
        self._network = network
        self._trained = [x for part in parts or [network] for x in part.trainable_weights]
        self.saved_variables = [tf.Variable(x.value, trainable=False) for x in self._trained]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values = map(tf.convert_to_tensor, self.saved_variables)
        with keras.StatelessScope(list(zip(self._trained, values, strict=True))):
            return self._network(*args, **kwargs)

    def update(self, tau: float, times: tf.Tensor | float = 1.0) -> None:
        """Move `tau` of the way to the trained weights, `times` over."""
        kept = (1 - tau) ** times
        for lagging, trained in zip(self.saved_variables, self._trained, strict=True):
            lagging.assign(trained + kept * (lagging - trained))
