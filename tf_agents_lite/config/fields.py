"""How a setting is declared, and how text or a Python value becomes its typed value."""

import dataclasses
import functools
import inspect
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.needs import Need, Task
from tf_agents_lite.config.yaml_files import Given
from tf_agents_lite.errors import InputError, suggest

MAX_LIST_LENGTH = 10_000

_NUMBER_OR_WORD = ("checkpoint", "skill")

Values = dict[str, object]  # of settings, by their names
Parsed = typing.TypeVar("Parsed")


@dataclasses.dataclass(frozen=True)
class FieldInfo:
    help: str
    low: float | None = None
    high: float | None = None
    above: float | None = None
    choices: tuple[str, ...] = ()
    importable: bool = False  # `module:Name` is accepted beside the choices
    callable: bool = False  # from Python, a function is accepted in place of text
    any_case: bool = False  # a name, which is read in lower case although it has no choices
    unset: str = "none"  # the word for no value: "auto" where one is then chosen
    needs: Sequence[Need] = ()
    main: bool = False  # --help shows it, and not only --helpfull
    # Traced code gets it as a variable, so it may only meet tensors, and `Trainer.set` takes it.
    variable: bool = False
    recorded: bool = False  # a run's config.yaml holds it, but it is no flag or keyword
    learning: bool = True  # changes what is learned, so a resumed run must keep it
    movable: bool = False  # a file that may move before a resume; see `Algorithm.check_resume`


def setting(default: Any, help: str, **info: Any) -> Any:
    """Declare a dataclass field that is at once a flag, a config key and a keyword.

    Args:
        default: its value when none is given.
        help: what `--help` says of it.
        **info: limits on its values: `low`, `high`, `above` and `choices`.
    """
    metadata = {"info": FieldInfo(help, **info)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Field(NamedTuple):
    name: str
    kind: Any
    optional: bool
    default: Any
    info: FieldInfo

    def parse(self, given: Given) -> Any:
        try:
            return self._parse(given.value)
        except ValueError as error:
            raise InputError(f"{given.where}{self.name}: {error}") from None

    def unmet_need(self, settings: object, task: Task) -> str | None:
        """Say what it needs and lacks, if anything."""
        return next((need.what for need in self.info.needs if not need.holds(settings, task)), None)

    def is_left_open(self, value: object) -> bool:
        """Whether `value` is the "auto" that leaves the choice to the product."""
        return self.info.unset == "auto" and value == self.default

    def _parse(self, value: Any) -> Any:
        container: Any = typing.get_origin(self.kind)
        unset = ("",) if self.kind is str else ("", "null", self.info.unset)
        if value is None or (isinstance(value, str) and value.strip().lower() in unset):
            if self.optional:
                return None
            if container in (tuple, dict):
                return container()
            raise ValueError("needs a value.")
        if container is dict:
            return _mapping(value)
        if container is tuple:
            item_kind = typing.get_args(self.kind)[0]
            return tuple(self._scalar(item, item_kind) for item in _items(value))
        return self._scalar(value, self.kind)

    def _scalar(self, value: Any, kind: type) -> Any:
        if kind is bool:
            return _boolean(value)
        if kind is str:
            return value if self.info.callable and callable(value) else self._text(value)
        number, info = _number(value, kind), self.info
        if info.above is not None and number <= info.above:
            raise ValueError(f"must be above {info.above:g}, not {value}.")
        if info.low is not None and number < info.low:
            raise ValueError(f"must be at least {info.low:,}, not {value}.")
        if info.high is not None and number > info.high:
            raise ValueError(f"must be at most {info.high:,}, not {value}.")
        return number

    def _text(self, value: Any) -> str:
        if self.name in _NUMBER_OR_WORD and isinstance(value, numbers.Integral):
            return str(value)
        if not isinstance(value, str | os.PathLike) or "\0" in str(value):
            free = "text, a path or a function" if self.info.callable else "text"
            wanted = f"one of {', '.join(self.info.choices)}" if self.info.choices else free
            raise ValueError(f"must be {wanted}, not {value!r}.")
        text, choices = os.fspath(value), self.info.choices
        if self.info.importable and ":" in text:
            return str(text)
        if not choices:
            return str(text.strip().lower() if self.info.any_case else text)
        if text.strip().lower() not in choices:
            allowed = ", ".join((*choices, "module:Name") if self.info.importable else choices)
            raise ValueError(f"{text!r} is not one of {allowed}.{suggest(text, choices)}")
        return str(text.strip().lower())


def fields_of(settings_class: type) -> dict[str, Field]:
    return dict(_fields_of(settings_class))


@functools.lru_cache(64)  # reading type hints is slow, and a run asks many times
def _fields_of(settings_class: type) -> dict[str, Field]:
    hints = typing.get_type_hints(settings_class)
    found = {}
    for field in dataclasses.fields(settings_class):
        kind = hints[field.name]
        optional = typing.get_origin(kind) in (types.UnionType, typing.Union)
        default = {} if field.default is dataclasses.MISSING else field.default
        info = field.metadata.get("info", FieldInfo(""))
        kind = typing.get_args(kind)[0] if optional else kind
        found[field.name] = Field(field.name, kind, optional, default, info)
    return found


def declared_by_user(kind: type) -> list[Field]:
    outside = (x for x in kind.__mro__ if not x.__module__.startswith("tf_agents_lite."))
    names = {name for owner in outside for name in inspect.get_annotations(owner)}
    return [field for name, field in fields_of(kind).items() if name in names]


def variable_settings(settings: Any) -> list[str]:
    """Name those that are declared as `variable`, and have a number."""
    infos = {x.name: x.metadata.get("info") for x in dataclasses.fields(settings)}
    declared = [name for name, info in infos.items() if info and info.variable]
    return [name for name in declared if getattr(settings, name) is not None]


def parse_all(settings_class: type, given: Mapping[str, Given]) -> dict[str, Any]:
    """Return the typed values, refusing a name that `settings_class` does not have."""
    fields = fields_of(settings_class)
    for name, value in given.items():
        if name not in fields:
            raise InputError(f"{value.where}unknown setting {name!r}.{suggest(name, fields)}")
    return {name: fields[name].parse(value) for name, value in given.items()}


def parsed(settings_class: type[Parsed], values: Mapping[str, Any]) -> Parsed:
    """A command's settings, from its keywords."""
    return settings_class(**parse_all(settings_class, {k: Given(v) for k, v in values.items()}))


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"must be true or false, not {value!r}.")
    return word in ("true", "yes", "on", "1")


def _number(value: Any, kind: type) -> float:
    text = str(value).strip()
    if re.fullmatch(r"[-+]?[\d.]*,[\d,.eE+-]+", text):
        raise ValueError(f"{text!r} has a comma. Write 0.5 for a fraction, 1_000 for a thousand.")
    if not isinstance(value, str | numbers.Real) or not yaml_files.NUMBER.fullmatch(text):
        raise ValueError(f"must be a number, not {value!r}.")
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is too large.")
    if kind is float:
        return float(text)
    exact = Decimal(text)
    if exact != exact.to_integral_value():
        raise ValueError(f"must be a whole number, not {text}.")
    return int(exact)


def _items(value: Any) -> Sequence[Any]:
    if isinstance(value, str):
        value = [item.strip() for item in value.strip("[]() ").split(",") if item.strip()]
    elif isinstance(value, numbers.Real):
        value = [value]
    elif isinstance(value, Mapping) or not hasattr(value, "__len__"):
        raise ValueError(f"must be a list, not {value!r}.")
    if len(value) > MAX_LIST_LENGTH:
        raise ValueError(f"may have at most {MAX_LIST_LENGTH:,} items.")
    return list(value)


def _mapping(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        value = yaml_files.parse(value)
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError('must be a mapping, such as "{arms: 5, pulls: 100}".')
    for key in value:
        if ":" in key or "=" in key:
            raise ValueError(f'write "name: value", with a space after the colon, not {key!r}.')
    return dict(yaml_files.plain_data(value))
