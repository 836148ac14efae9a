"""A count-based bonus: an episode's first sight of an observation pays `1 / sqrt(n)`, where n
episodes have seen it. It trains no network."""

import keras
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.bonus import ExplorationBonus
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.intrinsic.visits import CODE, FIRST_VISIT
from tf_agents_lite.networks.network import Network, NetworkOutput

_BUCKETS = 2**18


class EpisodicBonus(ExplorationBonus):
    def __init__(self, network: Network, settings: IntrinsicSettings, strategy: Strategy) -> None:
        super().__init__(network, settings, strategy)
        self.counts = keras.Variable("zeros", [_BUCKETS], trainable=False)

    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        buckets = rollout.extras[CODE] % _BUCKETS
        visits = tf.math.unsorted_segment_sum(rollout.extras[FIRST_VISIT], buckets, _BUCKETS)
        self.counts.assign_add(self._strategy.size * self._strategy.mean(visits))
        return tf.math.rsqrt(tf.maximum(tf.gather(self.counts, buckets), 1.0)), {}

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        return tf.zeros([]), {}
