"""The settings that are plain numbers. A graph reads them from variables, so that it serves any
values, and they can change as it trains."""

import copy
from collections.abc import Mapping
from typing import Generic, TypeVar

import tensorflow as tf

from tf_agents_lite.config.fields import variable_settings
from tf_agents_lite.config.settings import BaseSettings

Settings = TypeVar("Settings", bound=BaseSettings)

_ALWAYS = ("critic_learning_rate",)  # only an `Updater` reads it, which keeps what it is given


class Hyperparameters(Generic[Settings]):
    def __init__(self, settings: Settings, as_variables: bool) -> None:
        """Without `as_variables` they stay Python's numbers, which the user's own code expects."""
        names = [x for x in variable_settings(settings) if as_variables or x in _ALWAYS]
        self._variables = {x: tf.Variable(float(getattr(settings, x)), False) for x in names}
        self.for_learner = copy.copy(settings)
        vars(self.for_learner).update(self._variables)

    def assign(self, values: Mapping[str, float]) -> bool:
        """Return whether graphs hold any of them as a constant, and so must be traced again."""
        for name, value in values.items():
            if name in self._variables:
                self._variables[name].assign(value)
            else:
                vars(self.for_learner)[name] = value
        return not values.keys() <= self._variables.keys()
