"""The gradient step."""

import math
from collections.abc import Callable, Iterable, Sequence

import keras
import tensorflow as tf

from tf_agents_lite.backend import keras_internals
from tf_agents_lite.backend.compute import fused
from tf_agents_lite.backend.strategy import SINGLE, Gradient, Strategy
from tf_agents_lite.config.learning import OptimizerSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.ops.schedules import scheduled
from tf_agents_lite.training.optimizers import DEFAULTS, make_optimizer, make_schedule

Loss = Callable[[], tuple[tf.Tensor, Tensors]]


def checked_extra_loss(result: object) -> tuple[tf.Tensor, Tensors]:
    """Return what a user's `extra_loss` gave, if it is a scalar and a dict."""
    match result:
        case (loss, dict() as metrics) if tf.convert_to_tensor(loss).shape.rank == 0:
            return loss, metrics
    raise InputError(
        "extra_loss must return one number and a dict of those to log, as in "
        "`return tf.reduce_mean(losses), {}`."
    )


class Updater:
    """Trains some layers on a loss, to which it adds the layers' own `losses`, as `fit` does.

    A plain Adam or RMSprop is applied to one flat vector that stands for all the weights: on a CPU,
    a few kernels for each weight cost a small network more than its gradients do. Any other
    optimizer, weight decay and constraints need it applied to the weights themselves.
    """

    def __init__(
        self,
        settings: OptimizerSettings,
        parts: Iterable[keras.Layer | keras.Variable],
        strategy: Strategy = SINGLE,
        learning_rate: float | None = None,
    ) -> None:
        """`learning_rate` takes the place of the settings' own, and of a Keras schedule."""
        self.strategy = strategy
        self.is_in_step = False  # a loss is being computed for its gradient
        self._settings = settings
        self._own_rates = {} if learning_rate is None else {"learning_rate": learning_rate}
        follows_keras = settings.has_keras_schedule and learning_rate is None
        self._schedule = make_schedule(settings) if follows_keras else None
        self._decay = "constant" if settings.has_keras_schedule else settings.learning_rate_schedule
        self._critic: set[int] = set()
        self._layers: list[keras.Layer] = []
        self._weights: list[keras.Variable] = []
        self.include(*parts)

    def include(self, *parts: keras.Layer | keras.Variable) -> None:
        """Before training: have each step also train these built layers or Keras variables."""
        for part in parts:
            if not (isinstance(part, keras.Variable) or getattr(part, "trainable_weights", None)):
                raise InputError(f"include takes built layers and keras.Variable, not {part!r}.")
            self._weights += [part] if isinstance(part, keras.Variable) else part.trainable_weights
        self._layers += [part for part in parts if isinstance(part, keras.Layer)]
        self._sizes = [math.prod(weight.shape) for weight in self._weights]
        self.size = sum(self._sizes)
        is_plain = self._settings.optimizer in DEFAULTS and not self._settings.has_optimizer_options
        self._is_flat = is_plain and not any(weight.constraint for weight in self._weights)
        if self._is_flat:
            self._groups = {"flat": [keras.Variable("zeros", (self.size,))]}
        else:  # an optimizer for each rate
            self._groups = {}
            for weight in self._weights:
                self._groups.setdefault(self._rate_of(weight), []).append(weight)
        self.restart()

    def restart(self) -> None:
        """Before training, and after assigning weights: some optimizers begin with a copy."""
        self._optimizers = {name: make_optimizer(self._settings) for name in self._groups}
        for name, optimizer in self._optimizers.items():
            optimizer.build(self._groups[name])

    def set_critic(self, weights: Sequence[keras.Variable], learning_rate: float | None) -> None:
        """Before training: give these of its weights a rate of their own, if there is one."""
        if learning_rate is not None:
            self._critic = set(map(id, weights))
            self._own_rates["critic_learning_rate"] = learning_rate
            self.include()

    def trains(self, variable: keras.Variable) -> bool:
        return any(weight is variable for weight in self._weights)

    @property
    def saved_variables(self) -> list[keras.Variable]:
        return [variable for each in self._optimizers.values() for variable in each.variables]

    def minimize(self, loss: Loss, progress: tf.Tensor) -> Tensors:
        """Take one gradient step, and return the loss's metrics with the optimizer's.

        Args:
            loss: returns the scalar to minimise, and a dict of scalars to log.
            progress: runs from 0 to 1 over the budget, for the learning rate's decay.
        """
        gradient, metrics = self.strategy.gradient(lambda: self.gradient(loss))
        return metrics | self.strategy.apply(fused(self.apply), gradient, progress)

    def gradient(self, loss: Loss) -> Gradient:
        for layer in self._layers:
            keras_internals.clear_losses(layer)  # those of a call in another graph
        self.is_in_step = True
        with tf.GradientTape() as tape:
            result, self.is_in_step = loss(), False
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise RunError(
                    "loss must return the loss and a dict of scalars, as total_loss does."
                )
            value, metrics = result
            if penalties := [term for layer in self._layers for term in layer.losses]:
                penalty = tf.add_n([tf.reduce_sum(tf.cast(x, tf.float32)) for x in penalties])
                value, metrics = value + penalty, metrics | {"losses/regularization": penalty}
        parts = tape.gradient(value, [w.value for w in self._weights], unconnected_gradients="zero")
        flat = tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
        return flat, metrics | {"losses/total": value}

    def apply(self, gradient: tf.Tensor, progress: tf.Tensor) -> Tensors:
        """Clip the flat `gradient`, and have the optimizer step along it."""
        settings, norm = self._settings, tf.norm(gradient)
        if settings.max_grad_norm is not None:
            gradient *= settings.max_grad_norm / tf.maximum(norm, settings.max_grad_norm)
        rates = {"learning_rate": settings.learning_rate} | self._own_rates
        rates = {name: self._decayed(rate, progress) for name, rate in rates.items()}
        if self._is_flat:
            (change,) = self._groups["flat"]
            change.assign(tf.zeros_like(gradient))
            self._optimizers["flat"].apply([gradient], [change])
            for weight, part in zip(self._weights, self._unflattened(change), strict=True):
                weight.assign_add(rates[self._rate_of(weight)] * part)
        else:
            parts = dict(zip(map(id, self._weights), self._unflattened(gradient), strict=True))
            for name, weights in self._groups.items():
                optimizer = self._optimizers[name]
                optimizer.learning_rate = rates[name]
                # It divides by its `loss_scale_factor`, as if the loss had been scaled.
                optimizer.apply([optimizer.scale_loss(parts[id(x)]) for x in weights], weights)
        return {f"schedules/{k}": v for k, v in rates.items()} | {"optimizer/gradient_norm": norm}

    def _rate_of(self, weight: keras.Variable) -> str:
        return "critic_learning_rate" if id(weight) in self._critic else "learning_rate"

    def _decayed(self, rate: float, progress: tf.Tensor) -> tf.Tensor:
        if self._schedule is None:
            return scheduled(rate, self._decay, progress)
        steps = next(iter(self._optimizers.values())).iterations
        return tf.cast(self._schedule(tf.convert_to_tensor(steps)), tf.float32)

    def _unflattened(self, vector: tf.Tensor) -> list[tf.Tensor]:
        pairs = zip(self._weights, tf.split(vector, self._sizes), strict=True)
        return [tf.reshape(part, weight.shape) for weight, part in pairs]
