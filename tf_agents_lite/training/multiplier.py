"""The Lagrange multiplier of `cost_limit`, and the controller that steers it."""

import keras
import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block

# The gains have no units: errors are relative, and time is a share of the budget.
_PROPORTIONAL, _INTEGRAL = 1.0, 30.0
_SMALL = 0.05  # below this the multiplier moves by sums, and above it by factors
_HIGHEST = 7.6  # of the controller's output, for a multiplier of 100
_LEAST_WEIGHT = 0.01


class Multiplier(Block):
    """The price of a cost in reward, where each is divided by its own typical return.

    It is steered as in PID-Lagrangian (Stooke et al. 2020), but on a logarithmic scale, so one set
    of gains finds a price of any size. It is exactly 0 for as long as costs stay under the limit.
    """

    def __init__(self) -> None:
        super().__init__()
        self.value, self.integral = (
            keras.Variable(0.0, trainable=False, name=name) for name in ("value", "integral")
        )

    @property
    def loss_weight(self) -> tf.Tensor:
        """For the cost's value loss. While that value is not used, it should not shape the layers
        that it shares with the reward's."""
        return tf.clip_by_value(self.value, _LEAST_WEIGHT, 1.0)

    def steer(self, cost: tf.Tensor, aim: tf.Tensor, share: tf.Tensor) -> Tensors:
        """Move the price, and return scalars to log. All arguments are float32 scalars.

        Args:
            cost: a smoothed estimate of what an episode of the present policy costs.
            aim: what it should cost, in the same units.
            share: the part of the budget that has passed since the last call.
        """
        error = tf.math.divide_no_nan(cost - aim, tf.maximum(aim, cost / 3))  # from -1 to 3
        integral = self.integral + _INTEGRAL * share * error
        self.integral.assign(tf.clip_by_value(integral, 0.0, _HIGHEST))
        output = tf.clip_by_value(self.integral + _PROPORTIONAL * error, 0.0, _HIGHEST)
        self.value.assign(_SMALL * tf.math.expm1(output))
        return {"cost/multiplier": self.value + 0}

    def combined(self, of_reward: tf.Tensor, of_cost: tf.Tensor) -> tf.Tensor:
        """The Lagrangian of two values or advantages, kept at their size as the price grows."""
        return (of_reward - self.value * of_cost) / (1 + self.value)
