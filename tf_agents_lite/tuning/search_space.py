"""What `tune` searches: an algorithm's own space, or the user's, checked against the settings."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Field, FieldInfo, Given, Values, fields_of
from tf_agents_lite.errors import InputError, suggest
from tf_agents_lite.experiment import planning

MAX_CHOICES = 100
_REACH = 0.35  # of one move, as a share of a range

# With these, trials would solve different problems, and their scores could not be compared.
_THE_PROBLEM = ("algo", "seed", "env_name", "env_kwargs", "env_backend", "max_episode_steps")
_LOG = Field("log", bool, False, False, FieldInfo("Sample evenly in the logarithm."))
_FORMS = "a list such as [0.9, 0.99], or a range such as {low: 1e-4, high: 1e-2, log: true}"


class Range(NamedTuple):
    low: float  # both are ints for a setting that takes whole numbers
    high: float
    log: bool

    def around(self, value: object) -> "Range":
        """Return the part of it that is near `value`, or all of it if that is no number."""
        if not isinstance(value, int | float):
            return self
        center = min(max(value, self.low), self.high)
        if self.log:
            factor = (self.high / self.low) ** _REACH
            low, high = center / factor, center * factor
        else:
            reach = _REACH * (self.high - self.low)
            low, high = center - reach, center + reach
        if isinstance(self.low, int):
            low, high = math.floor(low), math.ceil(high)
        return Range(max(low, self.low), min(high, self.high), self.log)


SearchSpace = dict[str, Range | list[object]]


def read_search(search: Mapping[str, object] | str) -> dict[str, Given]:
    """Return the entries of the user's mapping, or of the file that `search` names."""
    if isinstance(search, Mapping):
        entries = {name: Given(value, "search: ") for name, value in search.items()}
    else:
        entries = yaml_files.read_settings(Path(search).expanduser())
    if not entries:
        raise InputError(f"search: {search} names no setting. Give each one {_FORMS}.")
    return entries


def names_code(search: object) -> bool:
    """Whether a saved search may lead to an import: it has a `module:Name`, or is another file."""
    if not isinstance(search, Mapping):
        return search is not None
    lists = [values for values in search.values() if isinstance(values, list)]
    return any(isinstance(value, str) and ":" in value for values in lists for value in values)


def declared_space(plan: planning.Plan, given: Mapping[str, Given]) -> SearchSpace:
    """Return the algorithm's space, less the settings that are `given` or cannot apply."""
    entries = {k: Given(v, "search_space: ") for k, v in plan.settings.search_space.items()}
    fixed = {*given, *_settled_by_network(plan)}
    space = _parsed({k: v for k, v in entries.items() if k not in fixed}, plan)
    space = {name: values for name, values in space.items() if not _unmet_need(name, space, plan)}
    if not space:
        raise InputError("Nothing is left to search. Leave out some flags, or give --search.")
    return space


def users_space(
    entries: Mapping[str, Given], plan: planning.Plan, given: Mapping[str, Given]
) -> SearchSpace:
    """Return the space of `read_search`'s entries. It may override a config file, but no flag."""
    space = _parsed(entries, plan)
    for name, entry in entries.items():
        if name in given and not given[name].where:
            raise InputError(f"{entry.where}{name} is also given as a flag. Leave one out.")
        if need := _unmet_need(name, space, plan):
            raise InputError(f"{entry.where}{name} cannot apply: it needs {need}.")
    return space


def contains(values: Range | list[object], value: object) -> bool:
    if isinstance(values, Range):
        return isinstance(value, int | float) and values.low <= value <= values.high
    return value in values


def neighbour(values: list[Any], value: Any, random: np.random.Generator) -> object:
    """Draw another of `values`. Among numbers, those next to `value` are the most likely."""
    are_numbers = all(isinstance(x, int | float) for x in (value, *values))
    if are_numbers and min(values) < value < max(values):
        nearest, second = sorted(values, key=lambda x: abs(x - value))[:2]
        if abs(nearest - value) <= abs(second - value) / 2:  # a move there would change little
            value = nearest
    others = [x for x in values if x != value] or values
    weights = np.ones(len(others))
    if are_numbers:
        order = sorted({value, *others})
        steps = np.array([order.index(x) - order.index(value) for x in others])
        weights = 1 / np.maximum(steps**2, 1)
    return others[random.choice(len(others), p=weights / weights.sum())]


def shown(settings: Values) -> str:
    """Return the settings on one line, with their numbers rounded."""
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )


def _settled_by_network(plan: planning.Plan) -> tuple[str, ...]:
    """A network that starts from trained weights must stay as it is."""
    network = plan.settings.network_settings
    if plan.settings.origin or network.network == "posterior":
        return ("hidden_sizes", "activation", "layer_norm", "initial_log_std")
    return () if network.hidden_sizes else ("activation",)


def _parsed(entries: Mapping[str, Given], plan: planning.Plan) -> SearchSpace:
    fields, space = fields_of(type(plan.settings)), SearchSpace()
    for name, entry in entries.items():
        if name not in fields:
            hint = suggest(str(name), fields)
            raise InputError(f"{entry.where}{plan.settings.algo} has no setting {name!r}.{hint}")
        if name in _THE_PROBLEM or not fields[name].info.learning:
            raise InputError(f"{entry.where}{name} must be the same in all trials. Use its flag.")
        if isinstance(entry.value, Mapping):
            space[name] = _range(fields[name], entry)
        elif isinstance(entry.value, list | tuple) and entry.value:
            space[name] = _choices(fields[name], entry)
        else:
            raise InputError(f"{entry.where}{name} needs {_FORMS}.")
    return dict(sorted(space.items()))


def _range(field: Field, entry: Given) -> Range:
    place = f"{entry.where}{field.name}"
    parts = {str(key).strip().lower(): value for key, value in entry.value.items()}
    if field.kind not in (int, float):
        raise InputError(f"{place} is not a number, so it needs a list of values.")
    if parts.keys() - {"log"} != {"low", "high"} or len(parts) < len(entry.value):
        raise InputError(f"{place}: a range has low, high and optionally log, as in 'low: 0.1'.")
    bound = field._replace(optional=False)
    low, high = (bound.parse(Given(parts[end], entry.where)) for end in ("low", "high"))
    log = _LOG.parse(Given(parts.get("log", False), f"{place}: "))
    if low >= high:
        raise InputError(f"{place}: low must be less than high.")
    if log and low <= 0:
        raise InputError(f"{place}: with log, low must be above 0.")
    return Range(low, high, log)


def _choices(field: Field, entry: Given) -> list[object]:
    place = f"{entry.where}{field.name}"
    if len(entry.value) > MAX_CHOICES:
        raise InputError(f"{place} may have at most {MAX_CHOICES} values. Use a range.")
    values = [field.parse(Given(value, entry.where)) for value in entry.value]
    if any(values.count(value) > 1 for value in values):
        raise InputError(f"{place} has a value twice. Keep one, and write 0.5 rather than 0,5.")
    return values


def _unmet_need(name: str, space: SearchSpace, plan: planning.Plan) -> str | None:
    """Say what it lacks, unless it applies now or under some value of another in `space`."""
    field = fields_of(type(plan.settings))[name]
    task = planning.task_of(plan.settings, plan.env_def)
    changes: list[dict] = [{}]
    for other, values in space.items():
        changes += [{other: x} for x in (values[:2] if isinstance(values, Range) else values)]
    variants = (dataclasses.replace(plan.settings, **change) for change in changes)
    needs = [field.unmet_need(settings, task) for settings in variants]
    return needs[0] if all(needs) else None
