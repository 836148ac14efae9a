"""The only gradient step."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.backend.compute import fused
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.networks.actor_critic import ActorCritic
from tf_agents_lite.ops.schedules import scheduled

Loss = Callable[[], tuple[tf.Tensor, Tensors]]


def make_optimizer(name: str) -> Any:
    """With a rate of 1, for the caller to scale."""
    if name == "adam":
        return keras.optimizers.Adam(1.0, epsilon=1e-5)
    # Keras adds epsilon under the root, so 1e-10 stands for the usual 1e-5 outside it.
    return keras.optimizers.RMSprop(1.0, rho=0.99, epsilon=1e-10)


class Updater:
    """The optimizer works on one flat vector: on a CPU, a few kernels for each weight would cost
    a small network more than its gradients do, and as much again to compile."""

    def __init__(
        self,
        network: ActorCritic,
        settings: BaseSettings,
        strategy: Strategy = SINGLE,
        others: Iterable[Any] = (),
    ) -> None:
        """`others` are layers that train along with the network."""
        self.strategy = strategy
        self._settings = settings
        self._critic = set(map(id, network.critic_weights()))
        self._weights: list[Any] = []
        self.include(network, *others)

    def include(self, *parts: Any) -> None:
        """Before training: have each step also train these built layers or Keras variables."""
        for part in parts:
            if not (isinstance(part, keras.Variable) or getattr(part, "trainable_weights", None)):
                raise InputError(f"include takes built layers and keras.Variable, not {part!r}.")
            self._weights += [part] if isinstance(part, keras.Variable) else part.trainable_weights
        self._sizes = [math.prod(weight.shape) for weight in self._weights]
        self.size = sum(self._sizes)
        self._change = keras.Variable("zeros", (self.size,))
        self._optimizer = make_optimizer(self._settings.optimizer)
        self._optimizer.build([self._change])

    def trains(self, variable: Any) -> bool:
        return any(weight is variable for weight in self._weights)

    @property
    def variables(self) -> dict[str, Any]:
        return {f"optimizer/{i}": variable for i, variable in enumerate(self._optimizer.variables)}

    def minimize(self, loss: Loss, progress: tf.Tensor) -> Tensors:
        """Take one step down `loss`, and return its metrics and the optimizer's."""
        gradient, metrics = self.strategy.gradient(lambda: self.gradient(loss))
        return metrics | self.strategy.apply(fused(self.apply), gradient, progress)

    def gradient(self, loss: Loss) -> tuple[tf.Tensor, Tensors]:
        """Return the flat gradient, and the loss's metrics."""
        with tf.GradientTape() as tape:
            result = loss()
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise RunError("loss must return the loss and a dict of scalars, as total_loss does.")
        value, metrics = result
        parts = tape.gradient(value, [w.value for w in self._weights], unconnected_gradients="zero")
        flat = tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
        return flat, metrics | {"losses/total": value}

    def apply(self, gradient: tf.Tensor, progress: tf.Tensor) -> Tensors:
        settings, norm = self._settings, tf.norm(gradient)
        if settings.max_grad_norm is not None:
            gradient *= settings.max_grad_norm / tf.maximum(norm, settings.max_grad_norm)
        rates = {
            f"schedules/{name}": scheduled(start, settings.learning_rate_schedule, progress)
            for name in ("learning_rate", "critic_learning_rate")
            if (start := getattr(settings, name, None)) is not None
        }
        actor_rate = rates["schedules/learning_rate"]
        critic_rate = rates.get("schedules/critic_learning_rate", actor_rate)
        self._change.assign(tf.zeros_like(gradient))
        self._optimizer.apply([gradient], [self._change])
        for weight, change in zip(self._weights, tf.split(self._change, self._sizes), strict=True):
            rate = critic_rate if id(weight) in self._critic else actor_rate
            weight.assign_add(rate * tf.reshape(change, weight.shape))
        return rates | {"optimizer/gradient_norm": norm}
