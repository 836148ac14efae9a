"""Between Python's keywords and settings: objects become plain values, and errors name keywords."""

import contextlib
import inspect
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.backend import import_guard, runtime
from tf_agents_lite.config.fields import Values, fields_of
from tf_agents_lite.config.learning import KERAS_SCHEDULES, OPTIMIZERS
from tf_agents_lite.config.logs import Frame
from tf_agents_lite.errors import InputError, RunError, keeps_flags

_FLAG = re.compile(r"""(?<![^\s(])--([a-z_]+)(?:=('[^']*'|\S*[^\s,.)]))?""")


@contextlib.contextmanager
def keyword_errors() -> Iterator[None]:
    """Decorates the public functions. Whatever they import, it is no file of a run."""
    try:
        with import_guard.guarded():
            yield
    except BaseException as error:
        if not keeps_flags.get():
            if isinstance(error, InputError | RunError):
                error.args = (as_keywords(str(error)),)
            if hasattr(error, "__notes__"):
                error.__notes__ = list(map(as_keywords, error.__notes__))
        raise


def as_keywords(text: str) -> str:
    """`--resume` becomes `resume=True`, and `--algo=ppo` becomes `algo="ppo"`."""
    fields = (field for kind in ALGORITHMS.values() for field in fields_of(kind).values())
    switches = {field.name for field in fields if field.kind is bool}

    def keyword(flag: re.Match[str]) -> str:
        name, value = flag.groups()
        if value is not None:
            value = shlex.split(value)[0] if re.fullmatch("'.*'", value) else value
            return f"{name}={value}" if re.fullmatch(r"[\d.]+", value) else f'{name}="{value}"'
        if name in switches:
            return f"{name}=True"
        return f"{name[2:]}=False" if name.removeprefix("no") in switches else name

    def with_comma(flag: re.Match[str]) -> str:
        return keyword(flag) + ("," if text.startswith(" --", flag.end()) else "")

    return _FLAG.sub(with_comma, text)


def as_settings(keywords: Mapping[str, object]) -> Values:
    """Turn the classes and Keras objects among `train`'s keywords into plain settings."""
    values = dict(keywords)
    if "num_envs" in values:
        _set(values, "num_envs", num_processes=values.pop("num_envs"))
    values = with_plain_logs(values)
    if callable(values.get("encoder")):
        values["encoder"] = "custom"
    if isinstance(algo := values.get("algo"), type):
        values["algo"] = runtime.reference_to(algo)
    if hasattr(values.get("optimizer"), "apply_gradients"):
        _read_optimizer(values, values.pop("optimizer"))
    for name in ("learning_rate", "learning_rate_schedule"):
        if hasattr(values.get(name), "get_config"):
            _read_schedule(values, values.pop(name))
    return values


def with_plain_logs(keywords: Mapping[str, object]) -> Values:
    """Write a DataFrame as a word, and a list of action columns as the flag has it."""
    values = dict(keywords)
    for name in ("logged_data", "arm_features"):
        if not isinstance(values.get(name), str | os.PathLike | None):
            values[name] = Frame.of(values[name])
    if isinstance(columns := values.get("action_column"), list | tuple):
        values["action_column"] = ",".join(map(str, columns))
    return values


def _read_optimizer(values: Values, optimizer: Any) -> None:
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
    name = _name_of(type(optimizer), OPTIMIZERS)
    _set(values, "optimizer", optimizer=name, optimizer_kwargs=kwargs)
    if not callable(rate):
        rate = float(f"{config['learning_rate']:.7g}")  # it was kept as a float32
    default = inspect.signature(type(optimizer)).parameters.get("learning_rate")
    if "learning_rate" not in values or default is None or rate != default.default:
        _set(values, "optimizer", learning_rate=rate)


def _read_schedule(values: Values, schedule: Any) -> None:
    try:
        kind, kwargs = type(schedule), schedule.get_config()
    except NotImplementedError:
        kind, kwargs = schedule, {}
    name = _name_of(kind, KERAS_SCHEDULES)
    _set(values, "the schedule", learning_rate_schedule=name, schedule_kwargs=kwargs)


def _name_of(kind: type, stock: tuple[str, ...]) -> str:
    is_stock = kind.__module__.startswith("keras.") and kind.__name__.lower() in stock
    return kind.__name__.lower() if is_stock else runtime.reference_to(kind)


def _set(values: Values, source: str, **settings: object) -> None:
    for name in settings.keys() & values.keys():
        raise InputError(f"{name} is already given by {source}. Leave one of them out.")
    values |= settings
