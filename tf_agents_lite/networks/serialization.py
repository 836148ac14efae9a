"""The user's own Keras model as plain data, which is rebuilt without importing or running code."""

import inspect
import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import keras

from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.blocks import sublayers

Config = dict[str, Any]

_TRUSTED_MODULES = {
    *(
        f"keras.{x}"
        for x in ("activations", "constraints", "initializers", "layers", "regularizers")
    ),
    "keras.src.ops.nn",
    "keras.src.ops.numpy",
}
_TRUSTED_CLASSES = {
    ("keras", "DTypePolicy"),
    ("keras", "Sequential"),
    ("keras.src.models.functional", "Functional"),
    *(
        (None, f"__{x}__")
        for x in ("keras_tensor", "tensor", "tuple", "slice", "ellipsis", "numpy")
    ),
}
_TRUSTED_OPERATIONS = ("keras.src.ops.", "keras.src.activations.", "keras.src.applications.")
# These run code or read files that their configuration names.
_REFUSED = ("Lambda", "TFSMLayer", "Torch", "Jax", "Flax", "Lookup", "TextVectorization")


def to_config(model: keras.Layer) -> Config:
    config: Config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    for entry in filter(_is_refused, _entries(config)):
        raise InputError(
            f"encoder uses {entry['class_name']}, which cannot be saved as data. "
            "Write it as a subclass of keras.layers.Layer."
        )
    return config


def objects_in(model: keras.Layer, config: Config) -> dict[str, Any]:
    """Return the classes and functions in `model`, as the `custom_objects` that load it."""
    found = {}
    for entry in _entries(config):
        module = sys.modules.get(entry.get("module") or "")
        found[_name(entry)] = getattr(module, _name(entry), None)
    for layer in sublayers([model]):
        for part in filter(callable, [layer, *keras.tree.flatten(list(vars(layer).values()))]):
            named = part if hasattr(part, "__name__") else type(part)
            found[named.__name__] = named
    return {name: part for name, part in found.items() if part is not None}


def from_config(config: Config, custom_objects: Mapping[str, Any]) -> keras.Layer:
    """Build a model from Keras's own classes and `custom_objects`, and from nothing else."""
    config = json.loads(json.dumps(config))
    for entry in list(_entries(config)):
        name, is_trusted = _name(entry), _is_trusted(entry)
        if _is_refused(entry) or not (is_trusted or name in custom_objects):
            raise InputError(
                f"The policy's encoder uses {name}, and loading imports nothing by itself. "
                f"Pass custom_objects={{{name!r}: {name}}}, or name its module again with "
                "--encoder=module:Name."
            )
        if is_trusted:
            if entry.get("registered_name") != name:
                entry["registered_name"] = None
        elif entry["class_name"] == "function":
            entry.update(module=None, registered_name=name, config=name)
        else:
            own = _accepted(custom_objects[name], entry["config"])
            entry.update(module=None, registered_name=name, class_name=name, config=own)
    with warnings.catch_warnings(action="ignore"):  # the user saw them when making the model
        return keras.saving.deserialize_keras_object(config, dict(custom_objects), safe_mode=True)


def _accepted(kind: type, config: Config) -> Config:
    """Leave out what Keras adds to every layer's config, if this `__init__` does not take it."""
    taken = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        return config
    return {
        k: v for k, v in config.items() if k in taken or k not in ("name", "trainable", "dtype")
    }


def _entries(config: object) -> Iterator[Config]:
    """Every serialised object within a configuration."""
    if isinstance(config, dict) and "class_name" in config:
        yield config
    if isinstance(config, dict | list):
        for item in config.values() if isinstance(config, dict) else config:
            yield from _entries(item)


def _name(entry: Config) -> str:
    is_function = entry["class_name"] == "function"
    return str(entry["config"] if is_function else entry["class_name"]).split(">")[-1]


def _is_trusted(entry: Config) -> bool:
    module, name = entry.get("module"), _name(entry)
    if str(module).startswith(_TRUSTED_OPERATIONS):
        kind = getattr(sys.modules.get(str(module)), name, None)
        if isinstance(kind, type) and issubclass(kind, keras.Operation):
            return True
    return module in _TRUSTED_MODULES or (module, name) in _TRUSTED_CLASSES


def _is_refused(entry: Config) -> bool:
    name, is_keras = str(entry["class_name"]), str(entry.get("module")).startswith("keras")
    return name == "__lambda__" or (is_keras and any(part in name for part in _REFUSED))
