"""The user's own Keras model as plain data, which is rebuilt without importing or running code."""

import functools
import inspect
import itertools
import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.blocks import sublayers

Config = dict[str, Any]

_TRUSTED_MODULES = {
    *(
        f"keras.{x}"
        for x in ("activations", "constraints", "initializers", "layers", "regularizers")
    ),
    "keras.ops",
    "keras.ops.nn",
    "keras.ops.numpy",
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
_OTHER_FLOATS = ("float16", "bfloat16", "float64", "mixed_float16", "mixed_bfloat16")
_MOVING_AXES = ("ExpandDims", "Moveaxis", "Permute", "Reshape", "Swapaxes", "Transpose")


def to_config(model: keras.Layer) -> Config:
    config: Config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    for entry in filter(_is_refused, _entries(config)):
        raise InputError(
            f"encoder uses {entry['class_name']}, which cannot be saved as data. "
            "Write it as a subclass of keras.layers.Layer."
        )
    used = objects_in(model, config)
    for entry in _entries(config):  # older releases of Keras save no function's module
        if entry.get("module") == "builtins" and (function := used.get(_name(entry))):
            is_operation = function is getattr(keras.ops, _name(entry), None)
            entry["module"] = "keras.ops" if is_operation else function.__module__
    return config


def in_float32(config: Config) -> Config:
    """Return a model's config as if it had been made under Keras's default types."""
    config = json.loads(json.dumps(config))
    for entry, options in _options(config):
        key = "name" if entry["class_name"] == "DTypePolicy" else "dtype"
        if options.get(key) in _OTHER_FLOATS:
            options[key] = "float32"
    return config


def reads_channels_first(config: Config) -> bool:
    """Whether a model takes the first axis of its input for channels."""
    for entry, options in _options(config):
        if entry["class_name"] in _MOVING_AXES:  # its author has put them there
            return False
        if options.get("data_format") == "channels_first" and entry["class_name"] != "Flatten":
            return True
    return False


def with_channels_last(config: Config) -> Config:
    config = json.loads(json.dumps(config))
    for entry, options in _options(config):
        if entry is not config:  # the shapes within change
            entry.pop("build_config", None)
        if "data_format" in options:
            options["data_format"] = "channels_last"
        if options.get("axis") in (1, [1]):
            options["axis"] = -1
    return config


def objects_in(model: keras.Layer, config: Config) -> dict[str, Any]:
    """Return the classes and functions in `model`, as the `custom_objects` that load it.

    Keras's classes are left out, or the layer `Add` would take the place of the operation `Add`.
    """
    found = {}
    for entry in itertools.filterfalse(_is_trusted, _entries(config)):
        module = sys.modules.get(entry.get("module") or "")
        found[_name(entry)] = getattr(module, _name(entry), None)
    for layer in sublayers([model]):
        for part in filter(callable, [layer, *keras.tree.flatten(list(vars(layer).values()))]):
            named = part if hasattr(part, "__name__") else type(part)
            if not (isinstance(named, type) and named.__module__.startswith("keras.")):
                found[named.__name__] = named
    return {name: part for name, part in found.items() if part is not None}


def from_config(config: Config, custom_objects: Mapping[str, Any]) -> keras.Layer:
    """Build a model from Keras's own classes and `custom_objects`, and from nothing else."""
    config, custom_objects = json.loads(json.dumps(config)), dict(custom_objects)
    for entry in list(_entries(config)):
        name, is_trusted = _name(entry), _is_trusted(entry)
        if function := _tensorflow_functions().get((str(entry.get("module")), name)):
            custom_objects[name] = function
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
        return keras.saving.deserialize_keras_object(config, custom_objects, safe_mode=True)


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


def _options(config: Config) -> Iterator[tuple[Config, Config]]:
    """Every serialised instance within a configuration, with its arguments."""
    return ((x, x["config"]) for x in _entries(config) if isinstance(x.get("config"), dict))


@functools.cache
def _tensorflow_functions() -> dict[tuple[str, str], Any]:
    """Those that may serve as activations, by the module and name that Keras saves."""
    members = (*vars(tf.nn).values(), *vars(tf.math).values())
    return {(x.__module__, x.__name__): x for x in members if inspect.isfunction(x)}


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
