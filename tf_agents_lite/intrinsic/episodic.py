"""A count-based bonus: an episode's first sight of an observation pays `1 / sqrt(n)`, where n
episodes have seen it. It trains no network."""

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.bonus import ExplorationBonus
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.intrinsic.visits import count_rarity, new_counts
from tf_agents_lite.networks.network import Network, NetworkOutput


class EpisodicBonus(ExplorationBonus):
    def __init__(self, network: Network, settings: IntrinsicSettings, strategy: Strategy) -> None:
        super().__init__(network, settings, strategy)
        self.counts = new_counts()

    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        return count_rarity(self.counts, rollout, self._strategy), {}

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        return tf.zeros([]), {}
