"""The user's own Keras model as an encoder."""

import contextlib
import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.networks import serialization
from tf_agents_lite.networks.blocks import finalize, sublayers
from tf_agents_lite.networks.preprocessor import INDEX, SHAPED, Preprocessor
from tf_agents_lite.spaces import GraphPart, Leaf

# Beside the models' configs. A config does not keep which parts of a nested model are frozen.
_READINGS, _TRAINABLE = "readings", "/trainable"


class UnfitEncoderError(InputError):
    """The encoder does not take the input that it was given. It may take another."""

    model: keras.Layer | None = None


class CustomEncoders:
    """Makes encoders from the user's model or function, or rebuilds them from their configs."""

    def __init__(
        self,
        factory: Any = None,
        configs: dict[str, Any] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
        resumed: Mapping[str, Any] | None = None,
    ) -> None:
        """What is made from `factory` is recorded in `configs`, and must compute what the configs
        of a `resumed` run do."""
        self._resumed = resumed or {}
        self.configs = {} if configs is None else configs
        self.objects = dict(custom_objects or {})  # the classes and functions in the models
        self._factory = factory
        self._prefix = ""

    def within(self, prefix: str) -> "CustomEncoders":
        """Return the same encoders, for a network whose names must differ from another's."""
        view = copy.copy(self)
        view._prefix = prefix
        return view

    @property
    def readings(self) -> dict[str, str]:
        """For the `Preprocessor`: the leaves that the encoder takes in their own shapes."""
        return dict(self.configs.get(self._prefix + _READINGS, {}))

    def create(self, name: str, example: Nest) -> keras.Layer:
        """Return a built model that takes inputs like `example` `[1, ...]`."""
        name = self._prefix + name
        if self._factory is None:
            model = serialization.from_config(self.configs[name], self.objects)
            model(example)
            _set_trainable(model, self.configs.get(name + _TRAINABLE, ()))
        else:
            model = self._new_model(example)
            self.configs[name] = serialization.to_config(model)
            self.configs[name + _TRAINABLE] = [part.trainable for part in _freezable(model)]
            self.objects |= serialization.objects_in(model, self.configs[name])
            self._check_loads(model, self.configs[name], example)
            if name in self._resumed:
                self._check_unchanged(model, self._resumed[name], example)
        model.name = f"encoder_{keras.backend.get_uid('encoder')}"  # copies would share a name
        return model

    def use_own_shapes(
        self, leaves: Sequence[Leaf], settings: NetworkSettings, error: UnfitEncoderError
    ) -> None:
        """After `error`, have the encoder read leaves in their own shapes, or else raise it."""
        leaves, model = [x for x in leaves if not isinstance(x, GraphPart)], error.model
        if model is None and leaves:  # the function may want a shape for each leaf
            preprocessor = Preprocessor(leaves, settings, {leaf.name: SHAPED for leaf in leaves})
            example = nested(leaves, preprocessor(preprocessor.example_inputs()))
            with contextlib.suppress(Exception), seeded(0):
                model = self._factory(_shapes(example))
        inputs = _keyed_inputs(model) or {(): getattr(model, "input", None)}
        known = {tuple(map(str, leaf.path)): leaf for leaf in leaves}
        if unknown := [path for path in inputs if path not in known]:
            keys = listed(repr("/".join(path)) for path in known if path) if any(known) else "none"
            problem = f"encoder's input {'/'.join(unknown[0])!r} matches no key of the observation"
            raise InputError(f"{problem}, whose keys are: {keys}.") if unknown[0] else error
        self.configs[self._prefix + _READINGS] = {
            known[path].name: INDEX if "int" in getattr(tensor, "dtype", "") else SHAPED
            for path, tensor in inputs.items()
        }

    def _new_model(self, example: Nest) -> keras.Layer:
        model, is_instance = None, isinstance(self._factory, keras.Layer)
        try:
            with warnings.catch_warnings(action="ignore"):
                # The caller's own model is left as it is.
                model = (
                    keras.models.clone_model(self._factory)
                    if is_instance
                    else self._factory(_shapes(example))
                )
                if _keyed_inputs(model) and not isinstance(example, dict):
                    raise TypeError("its inputs have names")
                model(example)
                model.get_config()
        except Exception as cause:
            error = UnfitEncoderError(
                "encoder must be a Keras model, or a function from a shape to one, that takes "
                f"inputs of shape {_shapes(example)} and has a get_config. "
                f"{type(cause).__name__}: {cause}"
            )
            error.model = model
            raise error from cause
        if is_instance:
            _copy_weights(self._factory, model)
        finalize([model])
        return model

    def _check_loads(self, model: keras.Layer, config: serialization.Config, example: Nest) -> None:
        try:
            if self._differs_from(config, model, example):
                raise ValueError("it computes something else once loaded")
        except Exception as error:
            own = {
                type(x).__name__
                for x in sublayers([model])
                if not x.__module__.startswith("keras.")
            }
            raise InputError(
                f"encoder could be trained, but not loaded again ({str(error).splitlines()[-1]}). "
                f"In {listed(sorted(own) or ['its layers'])}, have get_config return every "
                "argument of __init__ as plain data, and pass **kwargs on to super().__init__."
            ) from error

    def _check_unchanged(
        self, model: keras.Layer, trained: serialization.Config, example: Nest
    ) -> None:
        try:
            is_changed = self._differs_from(trained, model, example)
        except Exception:  # older runs were not checked to load; other shapes are refused later
            return
        if is_changed:
            raise InputError(
                "encoder is not the one that this run was trained with. Pass that one, or start a "
                "new run with init_from."
            )

    def _differs_from(
        self, config: serialization.Config, model: keras.Layer, example: Nest
    ) -> bool:
        """Whether `config`, loaded as a finished run's would be, computes something else."""
        probe = keras.tree.map_structure(lambda x: x + 0.5 if x.dtype.is_floating else x, example)
        with seeded(0):
            twin = serialization.from_config(config, self.objects)
            twin(example)
        twin.set_weights(model.get_weights())
        finalize([twin])
        first, again, loaded = (each(probe) for each in (model, model, twin))
        return np.array_equal(first, again) and not np.allclose(first, loaded, 1e-4, equal_nan=True)


def nested(leaves: Sequence[Leaf], values: Tensors) -> Nest:
    """Arrange the leaves' values in dicts that are keyed like the observation."""
    if not leaves[0].path:
        return values[leaves[0].name]
    nest: dict[str, Nest] = {}
    for leaf in leaves:
        *parents, key = map(str, leaf.path)
        place = nest
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = values[leaf.name]
    return nest


def _shapes(example: Nest) -> Nest:
    return tf.nest.map_structure(lambda part: tuple(part.shape[1:]), example)


def _keyed_inputs(model: keras.Layer | None) -> dict[tuple[str, ...], keras.KerasTensor]:
    """The inputs of a Functional model that has a dict or list of them, by their keys or names."""
    inputs = getattr(model, "input", None)
    if isinstance(inputs, list) and len(inputs) > 1:
        inputs = {tensor.name: tensor for tensor in inputs}
    return dict(keras.tree.flatten_with_path(inputs)) if isinstance(inputs, dict) else {}


def _freezable(model: keras.Layer) -> list[keras.Layer | keras.Variable]:
    """Outer layers come first, since setting their `trainable` sets that of all within them."""
    layers = (x for x in sublayers([model]) if not isinstance(x, keras.layers.InputLayer))
    return [*layers, *model.weights]


def _set_trainable(model: keras.Layer, flags: Sequence[bool]) -> None:
    for part, flag in zip(_freezable(model), flags, strict=False):  # older runs have no flags
        part.trainable = flag


def _copy_weights(source: keras.Layer, target: keras.Layer) -> None:
    """A model that is not built may still hold layers that are, such as an adapted one."""
    target.trainable = source.trainable
    if source.built:
        target.set_weights(source.get_weights())
        _set_trainable(target, [part.trainable for part in _freezable(source)])
    elif isinstance(source, keras.Model):
        for pair in zip(source.layers, target.layers, strict=True):
            _copy_weights(*pair)
