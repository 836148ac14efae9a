"""What twin critics value: the reward alone, or with `cost_limit` the costs beside it."""

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy import ReplayAlgorithm
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import COST, Tensors, Trajectory, Transitions
from tf_agents_lite.networks.normalizers import ReturnScale
from tf_agents_lite.training.constraint import Constraint

_LEAST_COST_WEIGHT = 0.1  # in the critics' loss, once the limit has bound


class Objective:
    """The return. A critic's `values` are `[B]`."""

    def __init__(self) -> None:
        self.state: dict[str, object] = {}  # for checkpoints

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """Return what the policy raises, `[B]`."""
        return values

    def of_reward(self, values: tf.Tensor) -> tf.Tensor:
        return values

    def squared(self, errors: tf.Tensor) -> tf.Tensor:
        """Return the loss `[B]` of errors in a critic's values."""
        return tf.square(errors)

    def target(
        self, batch: Transitions, first: tf.Tensor, second: tf.Tensor, bonus: tf.Tensor
    ) -> tf.Tensor:
        """Bootstrap from the lower of two critics' values of the next steps, and a `bonus`."""
        return batch.reward + batch.discount * (tf.minimum(first, second) + bonus)

    def observe(
        self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor, is_warm: tf.Tensor
    ) -> Tensors:
        """Take the rollout of update number `update` of `total`, and return scalars to log."""
        return {}


class Lagrangian(Objective):
    """The return less the priced costs. A critic's `values` are `[B, 2]`, and the cost's second."""

    def __init__(self, settings: ReplayAlgorithm, strategy: Strategy) -> None:
        self._constraint, self._scale = Constraint(settings, strategy), ReturnScale(settings.gamma)
        self._multiplier = self._constraint.multiplier
        self._unit = tf.Variable(1.0, trainable=False)  # of the cost's value
        self.state = {"constraint": self._constraint, "scale": self._scale, "unit": self._unit}

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        return self._multiplier.combined(values[:, 0], values[:, 1])

    def of_reward(self, values: tf.Tensor) -> tf.Tensor:
        return values[:, 0]

    def squared(self, errors: tf.Tensor) -> tf.Tensor:
        # On features that only the reward shapes, a value that bootstraps off-policy can diverge.
        least = _LEAST_COST_WEIGHT * self._multiplier.has_bound
        weight = tf.maximum(self._multiplier.loss_weight, least)
        return tf.square(errors[:, 0]) + weight * tf.square(errors[:, 1])

    def target(
        self, batch: Transitions, first: tf.Tensor, second: tf.Tensor, bonus: tf.Tensor
    ) -> tf.Tensor:
        """Both values come from one critic, as they would if the price were part of the reward."""
        lower = tf.where((self(first) <= self(second))[:, None], first, second)
        of_reward = batch.reward + batch.discount * (lower[:, 0] + bonus)
        return tf.stack([of_reward, batch.cost / self._unit + batch.discount * lower[:, 1]], 1)

    def observe(
        self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor, is_warm: tf.Tensor
    ) -> Tensors:
        steps = (trajectory.info[COST], trajectory.terminated, trajectory.is_real)
        self._unit.assign(self._scale.update(*steps))
        return self._constraint.observe(trajectory, update, total, is_warm)
