"""Keras's optimizers and learning-rate schedules, from the settings that name them."""

from collections.abc import Mapping
from types import ModuleType

import keras

from tf_agents_lite.backend import runtime
from tf_agents_lite.config.learning import OptimizerSettings
from tf_agents_lite.errors import InputError

# Keras adds RMSprop's epsilon under the root, so 1e-10 stands for the usual 1e-5 outside it.
DEFAULTS = {"adam": {}, "rmsprop": {"rho": 0.99, "epsilon": 1e-10}}
_WRAPPERS = {
    "LossScaleOptimizer": "Networks compute in float32, so name the optimizer within it.",
    "MultiOptimizer": "The run makes its own weights, which its map cannot name. Pass one "
    "optimizer, with critic_learning_rate for a second rate.",
}


def check_kind(kind: type) -> None:
    """Refuse a class of optimizer that a run cannot use."""
    if not issubclass(kind, keras.Optimizer):
        raise InputError(f"optimizer: {kind.__module__}.{kind.__name__} is not of Keras 3.")
    if kind.__name__ in _WRAPPERS:
        raise InputError(f"optimizer: {kind.__name__} cannot apply. {_WRAPPERS[kind.__name__]}")


def make_optimizer(settings: OptimizerSettings) -> keras.Optimizer:
    """Return a new optimizer with a rate of 1, for the caller to set."""
    epsilon = {"epsilon": settings.adam_epsilon} if settings.optimizer == "adam" else {}
    config = DEFAULTS.get(settings.optimizer, {}) | epsilon | settings.optimizer_kwargs
    if settings.weight_decay is not None:
        config["weight_decay"] = settings.weight_decay
    config["learning_rate"] = 1.0
    return _created("optimizer", settings.optimizer, config, keras.optimizers, keras.Optimizer)


def make_schedule(settings: OptimizerSettings) -> keras.optimizers.schedules.LearningRateSchedule:
    module, name = keras.optimizers.schedules, settings.learning_rate_schedule
    config = settings.schedule_kwargs
    return _created("learning_rate_schedule", name, config, module, module.LearningRateSchedule)


def _created(
    setting: str, name: str, config: Mapping[str, object], module: ModuleType, base: type
) -> keras.Optimizer | keras.optimizers.schedules.LearningRateSchedule:
    stock = {key.lower(): value for key, value in vars(module).items()}
    kind = runtime.import_object(name) if ":" in name else stock.get(name)
    if isinstance(kind, base):  # passed from Python, and without a config
        return kind
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{setting}: {name} is not a Keras {base.__name__}.")
    if base is keras.Optimizer:
        check_kind(kind)
    try:
        return kind.from_config(dict(config))  # type: ignore[attr-defined]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{setting}: cannot make {name} from {config} ({error}).") from error
