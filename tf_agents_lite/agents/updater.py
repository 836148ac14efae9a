"""The only gradient step."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.config.settings import Settings
from tf_agents_lite.networks.actor_critic import ActorCritic
from tf_agents_lite.ops.schedules import scheduled
from tf_agents_lite.rollout import Tensors

Loss = Callable[[], tuple[tf.Tensor, Tensors]]

GRADIENT_NORM = "optimizer/gradient_norm"


def make_optimizer(name: str) -> Any:
    if name == "adam":
        return keras.optimizers.Adam(epsilon=1e-5)
    # Keras adds epsilon under the root, so 1e-10 stands for the usual 1e-5 outside it.
    return keras.optimizers.RMSprop(rho=0.99, epsilon=1e-10)


class Updater:
    def __init__(self, network: ActorCritic, settings: Settings) -> None:
        self._settings = settings
        self._weights = network.trainable_weights
        has_own_rate = settings.critic_learning_rate is not None
        critic = {id(weight) for weight in network.critic_weights() if has_own_rate}
        self._groups = {}
        for name in ("learning_rate", "critic_learning_rate")[: 1 + has_own_rate]:
            is_critic = name != "learning_rate"
            places = [i for i, w in enumerate(self._weights) if (id(w) in critic) == is_critic]
            optimizer = make_optimizer(settings.optimizer)
            optimizer.build([self._weights[place] for place in places])
            self._groups[name] = (optimizer, places)

    @property
    def variables(self) -> dict[str, Any]:
        return {
            f"optimizer/{name}/{index}": variable
            for name, (optimizer, _) in self._groups.items()
            for index, variable in enumerate(optimizer.variables)
        }

    def minimize(self, loss: Loss, progress: tf.Tensor) -> Tensors:
        """Take one step down `loss`, and return its metrics and the optimizer's."""
        gradients, metrics = self.gradients(loss)
        return metrics | self.apply(gradients, progress)

    def gradients(self, loss: Loss) -> tuple[list[tf.Tensor], Tensors]:
        with tf.GradientTape() as tape:
            value, metrics = loss()
        found = tape.gradient(value, self._weights, unconnected_gradients="zero")
        return [tf.convert_to_tensor(part) for part in found], metrics | {"losses/total": value}

    def apply(self, gradients: list[tf.Tensor], progress: tf.Tensor) -> Tensors:
        norm = tf.linalg.global_norm(gradients)
        if self._settings.max_grad_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._settings.max_grad_norm, norm)
        metrics = {GRADIENT_NORM: norm}
        for name, (optimizer, places) in self._groups.items():
            start, schedule = getattr(self._settings, name), self._settings.learning_rate_schedule
            optimizer.learning_rate = metrics[f"schedules/{name}"] = scheduled(
                start, schedule, progress
            )
            optimizer.apply([gradients[i] for i in places], [self._weights[i] for i in places])
        return metrics
