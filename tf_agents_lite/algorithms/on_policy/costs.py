"""`cost_limit` for an on-policy algorithm."""

import keras
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.learning import GAESettings, NeuralSettings
from tf_agents_lite.data import ACTIVE_INFO, COST, Batch, Rollout, Tensors
from tf_agents_lite.intrinsic.streams import stream_loss, with_stream
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.networks.normalizers import RewardNormalizer
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.training.constraint import Constraint

# A price makes a policy narrow on the first safe thing that it finds, such as standing still. So
# once the limit has bound, this is added to `entropy_coef`. It falls to 0 over part of the run.
_ENTROPY_COEF, _EXPLORING_SHARE = 0.02, 0.6
_NORMALIZING_SHARE = 0.5
_AVERAGED_SHARE = 0.25  # of the budget, at its end. The cost takes about that long to swing
_ENTROPY = "cost_entropy_coef"  # in a rollout's `extras`


class CostStream(Constraint):
    """Costs are a further reward stream, whose weight is minus the multiplier."""

    _settings: GAESettings

    def __init__(self, network: Network, settings: NeuralSettings, strategy: Strategy) -> None:
        super().__init__(settings, strategy)
        self._entropy = network.heads.entropy
        self.normalizer = RewardNormalizer(settings.gamma, settings.num_processes, strategy)
        self._trained = [weight.value for weight in network.trainable_weights]
        self.averages = [
            keras.Variable("zeros", x.shape, x.dtype.name, trainable=False) for x in self._trained
        ]

    def transform(self, rollout: Rollout, progress: tf.Tensor) -> Rollout:
        settings, info = self._settings, rollout.info
        cost, _ = self.normalizer(info[COST], rollout.done, info.get(ACTIVE_INFO))
        weights = self.multiplier.combined(1.0, 0.0), self.multiplier.combined(0.0, 1.0)
        bonus = (
            _ENTROPY_COEF * self.multiplier.has_bound * tf.nn.relu(1 - progress / _EXPLORING_SHARE)
        )
        rollout = rollout._replace(extras=rollout.extras | {_ENTROPY: tf.fill(cost.shape, bonus)})
        return with_stream(rollout, COST, cost, (settings.gamma, settings.gae_lambda), weights)

    def holds_statistics(self, progress: tf.Tensor) -> tf.Tensor:
        """Whether the observations' normalisers must stand still.

        As they move, so does the policy. Late in a run, its falling rate could not undo that, and
        the cost would drift past the limit at any price.
        """
        return (self.multiplier.has_bound > 0) & (progress >= _NORMALIZING_SHARE)

    def average_weights(self, update: tf.Tensor, total: tf.Tensor) -> None:
        """Follow the mean of the last updates' weights, and end the run with it.

        The controller holds the cost to its aim over time, while each policy swings about that.
        """
        averaged = tf.math.ceil(_AVERAGED_SHARE * tf.cast(total, tf.float32))
        count = tf.maximum(averaged - tf.cast(total - 1 - update, tf.float32), 1.0)
        is_end = (self.multiplier.has_bound > 0) & (update == total - 1)
        for average, weight in zip(self.averages, self._trained, strict=True):
            average.assign_add((weight - average) / count)
            weight.assign(tf.where(is_end, average, weight))

    def loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        loss = stream_loss(COST, batch, outputs)
        weight = self._settings.value_loss_coef * self.multiplier.loss_weight
        bonus = batch.extras[_ENTROPY] * self._entropy(outputs.parameters)
        return weight * loss - weighted_mean(bonus, batch.weight), {"cost/value_loss": loss}
