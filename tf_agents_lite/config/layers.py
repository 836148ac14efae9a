"""A run's settings as an ordered list of layers, in which each value knows where it came from."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from tf_agents_lite.config.fields import Given, fields_of, parse_all
from tf_agents_lite.config.learning import NeuralSettings
from tf_agents_lite.config.needs import Task
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.errors import InputError

DEFAULT = "default"  # the source of a value that no layer has

Settings = TypeVar("Settings", bound=BaseSettings)


class Layers(Generic[Settings]):
    """Later wins: the declared defaults, each `add_defaults`, what was given, and each `settle`.

    Attributes:
        given: the typed values that were given, less those that the user left to the product.
    """

    def __init__(self, kind: type[Settings], given: Mapping[str, Given]) -> None:
        self._kind, self._fields = kind, fields_of(kind)
        self.given = {
            name: value
            for name, value in parse_all(kind, given).items()
            if given[name].is_inherited or not self._fields[name].is_left_open(value)
        }
        self._given = {name: given[name]._replace(value=x) for name, x in self.given.items()}
        self._layers = [self._given]
        self._below_given = 0

    def add_defaults(self, source: str, values: Mapping[str, object]) -> Settings:
        """Lay `values` over the other defaults and under what was given. Return the settings."""
        self._layers.insert(self._below_given, self._layer(source, values))
        self._below_given += 1
        return self.settings

    def settle(self, source: str, values: Mapping[str, object]) -> Settings:
        """Lay over all else the `values` of choices that were left open. Return the settings."""
        now = vars(self.settings)
        self._layers.append(
            self._layer(source, {k: v for k, v in values.items() if now.get(k) != v})
        )
        return self.settings

    def drop_inapplicable(self, task: Task) -> Settings:
        """Return settings that lack a need to their defaults, or refuse them if they were given."""
        settings = self.settings
        for name, field in self._fields.items():
            if vars(settings)[name] != field.default and (need := field.unmet_need(settings, task)):
                if name in self._given and not self._given[name].is_inherited:
                    where = self._given[name].where
                    raise InputError(f"{where}{name} cannot apply: it needs {need}.")
                self.settle(DEFAULT, {name: field.default})
                return self.drop_inapplicable(task)  # since others may have needed it
        return settings

    @property
    def settings(self) -> Settings:
        return self._kind(**{name: entry.value for name, entry in self._merged().items()})

    @property
    def sources(self) -> dict[str, str]:
        """Where each value came from, unless it is the declared default."""
        return {name: x.source for name, x in self._merged().items() if x.source != DEFAULT}

    def _merged(self) -> dict[str, Given]:
        return {name: entry for layer in self._layers for name, entry in layer.items()}

    def _layer(self, source: str, values: Mapping[str, object]) -> dict[str, Given]:
        """Parse `values`, but for those that this algorithm lacks, as another run's may be."""
        own = {name: Given(value) for name, value in values.items() if name in self._fields}
        return {name: Given(x, source=source) for name, x in parse_all(self._kind, own).items()}


def peek(given: Mapping[str, Given], name: str) -> Any:
    """Return one of the common settings, before it is known what the others are."""
    field = fields_of(NeuralSettings)[name]
    return field.parse(given[name]) if name in given else field.default
