"""`cost_limit` for an on-policy algorithm."""

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.learning import GAESettings, NeuralSettings
from tf_agents_lite.data import ACTIVE_INFO, COST, Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.streams import stream_loss, with_stream
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.networks.normalizers import RewardNormalizer
from tf_agents_lite.training.constraint import Constraint


class CostStream(Constraint):
    """Costs are a further reward stream, whose weight is minus the multiplier."""

    _settings: GAESettings

    def __init__(self, settings: NeuralSettings, strategy: Strategy) -> None:
        super().__init__(settings, strategy)
        self.normalizer = RewardNormalizer(settings.gamma, settings.num_processes, strategy)

    def transform(self, rollout: Rollout) -> Rollout:
        settings, info = self._settings, rollout.info
        cost, _ = self.normalizer(info[COST], rollout.done, info.get(ACTIVE_INFO))
        weights = self.multiplier.combined(1.0, 0.0), self.multiplier.combined(0.0, 1.0)
        return with_stream(rollout, COST, cost, (settings.gamma, settings.gae_lambda), weights)

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        loss = stream_loss(COST, batch, outputs)
        weight = self._settings.value_loss_coef * self.multiplier.loss_weight
        return weight * loss, {"cost/value_loss": loss}
