"""Turns the classes and Keras objects among `train`'s keywords into plain settings."""

import inspect
from collections.abc import Mapping
from typing import Any

from tf_agents_lite.backend import runtime
from tf_agents_lite.config.settings import KERAS_SCHEDULES, OPTIMIZERS
from tf_agents_lite.errors import InputError


def as_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(keywords)
    if "num_envs" in values:
        _set(values, "num_envs", num_processes=values.pop("num_envs"))
    if callable(values.get("encoder")):
        values["encoder"] = "custom"
    if isinstance(values.get("algo"), type):
        values["algo"] = runtime.reference_to(values["algo"])
    if hasattr(values.get("optimizer"), "apply_gradients"):
        _read_optimizer(values, values.pop("optimizer"))
    for name in ("learning_rate", "learning_rate_schedule"):
        if hasattr(values.get(name), "get_config"):
            _read_schedule(values, values.pop(name))
    return values


def _read_optimizer(values: dict[str, Any], optimizer: Any) -> None:
    """The run makes its own from the config, so the caller's is left as it is."""
    import keras

    from tf_agents_lite.backend.keras_internals import rate_or_schedule
    from tf_agents_lite.training.optimizers import check_kind

    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer  # in float32, scaling the loss changes nothing
    check_kind(optimizer if isinstance(optimizer, type) else type(optimizer))
    if isinstance(optimizer, type):
        optimizer = optimizer()
    if optimizer.built:
        raise InputError("optimizer is already built for other weights. Pass a new one.")
    config, rate = optimizer.get_config(), rate_or_schedule(optimizer)
    if hasattr(optimizer, "_exclude_from_weight_decay"):
        raise InputError("optimizer: exclude_from_weight_decay cannot be kept. Use regularizers.")
    if config.get("use_ema") and not config.get("ema_overwrite_frequency"):
        raise InputError("optimizer: use_ema cannot apply without an ema_overwrite_frequency.")
    kwargs = {k: v for k, v in config.items() if k not in ("name", "learning_rate")}
    _set(
        values,
        "optimizer",
        optimizer=_name_of(type(optimizer), OPTIMIZERS),
        optimizer_kwargs=kwargs,
    )
    if not callable(rate):
        rate = float(f"{config['learning_rate']:.7g}")  # it was kept as a float32
    default = inspect.signature(type(optimizer)).parameters.get("learning_rate")
    if "learning_rate" not in values or default is None or rate != default.default:
        _set(values, "optimizer", learning_rate=rate)


def _read_schedule(values: dict[str, Any], schedule: Any) -> None:
    try:
        kind, kwargs = type(schedule), schedule.get_config()
    except NotImplementedError:
        kind, kwargs = schedule, {}
    name = _name_of(kind, KERAS_SCHEDULES)
    _set(values, "the schedule", learning_rate_schedule=name, schedule_kwargs=kwargs)


def _name_of(kind: Any, stock: tuple[str, ...]) -> str:
    is_stock = kind.__module__.startswith("keras.") and kind.__name__.lower() in stock
    return kind.__name__.lower() if is_stock else runtime.reference_to(kind)


def _set(values: dict[str, Any], source: str, **settings: Any) -> None:
    for name in settings.keys() & values.keys():
        raise InputError(f"{name} is already given by {source}. Leave one of them out.")
    values |= settings
