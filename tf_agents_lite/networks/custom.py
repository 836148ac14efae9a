"""The user's own Keras model as an encoder, saved as data and rebuilt without importing."""

import copy
import json
from collections.abc import Mapping
from typing import Any

import keras

from tf_agents_lite.errors import InputError

_TRUSTED_MODULES = {
    "keras.activations",
    "keras.constraints",
    "keras.initializers",
    "keras.layers",
    "keras.regularizers",
    "keras.src.ops.nn",
    "keras.src.ops.numpy",
}
_TRUSTED_CLASSES = {
    ("keras", "DTypePolicy"),
    ("keras", "Sequential"),
    ("keras.src.models.functional", "Functional"),
    *((None, f"__{name}__") for name in ("keras_tensor", "tuple", "slice", "ellipsis", "numpy")),
}
# These run code or read files that their configuration names.
_REFUSED = ("Lambda", "TFSMLayer", "Torch", "Jax", "Flax", "Lookup", "TextVectorization")


class CustomEncoders:
    """Builds encoders from a factory and notes their architecture, or rebuilds them from it."""

    def __init__(
        self,
        factory: Any = None,
        configs: Mapping[str, Any] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> None:
        self.configs = dict(configs or {})
        self.objects: dict[str, Any] = {}  # the classes and functions in the factory's models
        self._factory = factory
        self._prefix = ""
        self._custom_objects = dict(custom_objects or {})

    def within(self, prefix: str) -> "CustomEncoders":
        """The same encoders, for a network whose names must be kept apart from another's."""
        view = copy.copy(self)
        view._prefix = prefix
        return view

    def __call__(self, name: str, shape: tuple[int, ...]) -> Any:
        name = self._prefix + name
        if self._factory is None:
            return self._rebuild(self.configs[name], shape)
        try:
            model = self._fresh(shape)
            model(keras.ops.zeros((1, *shape)))
            config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
        except Exception as error:
            raise InputError(
                f"encoder must be a Keras model, or a function from a shape to one, that takes "
                f"inputs of shape {shape} and has a get_config. {type(error).__name__}: {error}"
            ) from error
        for entry in _entries(config):
            if _is_refused(entry):
                raise InputError(
                    f"encoder uses {entry['class_name']}, which cannot be saved as data. "
                    "Write it as a subclass of keras.layers.Layer."
                )
        self.configs[name] = config
        for layer in model._flatten_layers():
            for part in (layer, *filter(callable, vars(layer).values())):
                named = part if hasattr(part, "__name__") else type(part)
                self.objects[named.__name__] = named
        return model

    def _fresh(self, shape: tuple[int, ...]) -> Any:
        if not isinstance(self._factory, keras.layers.Layer):
            return self._factory(shape)
        clone = keras.models.clone_model(self._factory)  # the caller's own is left as it is
        if self._factory.built:
            clone(keras.ops.zeros((1, *shape)))
            clone.set_weights(self._factory.get_weights())
        return clone

    def _rebuild(self, config: Any, shape: tuple[int, ...]) -> Any:
        config = json.loads(json.dumps(config))
        for entry in _entries(config):
            is_function = entry["class_name"] == "function"
            name = str(entry["config"] if is_function else entry["class_name"]).split(">")[-1]
            module = entry.get("module")
            is_trusted = module in _TRUSTED_MODULES or (module, name) in _TRUSTED_CLASSES
            if name in self._custom_objects and not (is_trusted or _is_refused(entry)):
                entry.update(module=None, registered_name=name)
                entry["config" if is_function else "class_name"] = name
            elif not is_trusted or _is_refused(entry):
                raise InputError(
                    f"The policy's encoder uses {name}, and loading imports nothing by itself. "
                    f"Pass custom_objects={{{name!r}: {name}}}, or name its module again with "
                    "--encoder=module:Name."
                )
            elif entry.get("registered_name") not in (None, name):
                entry["registered_name"] = None
        model = keras.saving.deserialize_keras_object(config, self._custom_objects, safe_mode=True)
        model(keras.ops.zeros((1, *shape)))
        return model


def _entries(config: Any) -> list[dict[str, Any]]:
    """Every serialised object within a configuration."""
    if isinstance(config, list):
        return [entry for item in config for entry in _entries(item)]
    if not isinstance(config, dict):
        return []
    return [config] * ("class_name" in config) + _entries(list(config.values()))


def _is_refused(entry: Mapping[str, Any]) -> bool:
    name, is_keras = str(entry["class_name"]), str(entry.get("module")).startswith("keras")
    return name == "__lambda__" or (is_keras and any(part in name for part in _REFUSED))
