"""The Lagrange multiplier of `cost_limit`, and the controller that steers it."""

import keras
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block

# The gains have no units: errors are relative, and time is a share of the budget.
_PROPORTIONAL, _INTEGRAL = 3.0, 50.0
_SMALL = 0.01  # the multiplier is this times (exp(output) - 1), so it can be 0
_HIGHEST = 9.2  # of the controller's output, for a multiplier of 100
_FIRST = 4.0  # of its integral once the limit binds, for a multiplier of about 0.5
_LEAST_WEIGHT = 1e-4


class Multiplier(Block):
    """The price of a cost in reward, where each is divided by its own typical return.

    It is steered as in PID-Lagrangian (Stooke et al. 2020), but on a logarithmic scale, so one set
    of gains finds a price of any size. It is exactly 0 for as long as costs stay under the aim.
    """

    def __init__(self) -> None:
        super().__init__()
        self.value, self.integral, self.has_bound = (
            keras.Variable(0.0, trainable=False) for _ in range(3)
        )

    @property
    def loss_weight(self) -> tf.Tensor:
        """For the cost's value loss. That value should shape the layers that it shares with the
        reward's only as far as its errors reach the policy."""
        return tf.clip_by_value(self.value**2, _LEAST_WEIGHT, 1.0)

    def steer(self, cost: tf.Tensor, aim: tf.Tensor, share: tf.Tensor) -> Tensors:
        """Move the price, and return scalars to log. All arguments are float32 scalars.

        Args:
            cost: a smoothed estimate of what an episode of the present policy costs.
            aim: what it should cost, in the same units.
            share: the part of the budget that has passed since the last call.
        """
        error = tf.math.divide_no_nan(cost - aim, tf.maximum(aim, cost / 3))  # from -1 to 3
        # At the first breach, the price jumps to a typical size. Climbing there takes time, in
        # which the policy could stop trying the actions that keep the limit.
        has_bound = tf.maximum(self.has_bound, tf.cast((error > 0) & (share > 0), tf.float32))
        integral = self.integral + _FIRST * (has_bound - self.has_bound) + _INTEGRAL * share * error
        self.has_bound.assign(has_bound)
        self.integral.assign(tf.clip_by_value(integral, 0.0, _HIGHEST))
        answer = _PROPORTIONAL * tf.where(error > 0, tf.math.log1p(error), error)
        output = tf.clip_by_value(self.integral + answer, 0.0, _HIGHEST)
        self.value.assign(_SMALL * tf.math.expm1(output))
        return {"cost/multiplier": self.value + 0}

    def combined(self, of_reward: tf.Tensor, of_cost: tf.Tensor) -> tf.Tensor:
        """The Lagrangian of two values or advantages, kept at their size as the price grows."""
        return (of_reward - self.value * of_cost) / (1 + self.value)
