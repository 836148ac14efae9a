"""A lagging copy of a network, for targets."""

import keras
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.actor_critic import ActorCritic, Outputs


class TargetNetwork:
    """Only the trained weights lag. The normalisers are the network's own."""

    def __init__(self, network: ActorCritic, interval: int, tau: float) -> None:
        self._network = network
        self._interval = interval
        self._tau = tau
        self._trained = network.trainable_weights
        self.weights = [tf.Variable(weight.value, trainable=False) for weight in self._trained]

    def unroll(self, inputs: Tensors) -> Outputs:
        values = map(tf.convert_to_tensor, self.weights)
        with keras.StatelessScope(list(zip(self._trained, values, strict=True))):
            return self._network.unroll(inputs, {})

    def follow(self, steps_before: tf.Tensor, steps_after: tf.Tensor) -> None:
        """Move `tau` of the way, once for each multiple of the interval that the steps passed."""
        moves = steps_after // self._interval - steps_before // self._interval
        kept = (1 - self._tau) ** tf.cast(moves, tf.float32)
        tf.cond(moves > 0, lambda: self.move(kept), lambda: None)

    def move(self, kept: tf.Tensor | float) -> None:
        for lagging, trained in zip(self.weights, self._trained, strict=True):
            lagging.assign(trained + kept * (lagging - trained))
