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
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.errors import InputError, listed, notice
from tf_agents_lite.networks import own_models, serialization
from tf_agents_lite.networks.blocks import finalize, sublayers
from tf_agents_lite.networks.preprocessor import INDEX, SHAPED, Preprocessor
from tf_agents_lite.spaces import GraphPart, Leaf

# Beside the models' configs. A config does not keep which parts of a nested model are frozen.
_READINGS, _RAW, _TRAINABLE = "readings", "raw", "/trainable"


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
        origin: Mapping[str, Any] | None = None,
    ) -> None:
        """What is made from `factory` is recorded in `configs`, and must compute what the configs
        of a `resumed` run do. `origin` are those of a run whose weights it will be given."""
        self._trained = resumed or origin or {}
        self._mentioned: set[str] = set()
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

    @property
    def raw(self) -> frozenset[str]:
        """For the `Preprocessor`: the leaves that the encoder scales itself."""
        return frozenset(self.configs.get(self._prefix + _RAW, ()))

    def create(self, name: str, example: Nest, leaves: Sequence[Leaf] = ()) -> keras.Layer:
        """Return a built model that takes inputs like `example` `[1, ...]`, made of `leaves`."""
        name = self._prefix + name
        if self._factory is None:
            model = serialization.from_config(self.configs[name], self.objects)
            model(example)
            own_models.set_trainable(model, self.configs.get(name + _TRAINABLE, ()))
        else:
            model = self._new_model(name, example)
            self.configs[name] = serialization.to_config(model)
            self.configs[name + _TRAINABLE] = [x.trainable for x in own_models.freezable(model)]
            self._record_raw(model, leaves)
        self.objects |= serialization.objects_in(model, self.configs[name])
        if self._factory is not None:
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
        inputs = own_models.keyed_inputs(model) or {(): getattr(model, "input", None)}
        known = {_keys(leaf): leaf for leaf in leaves}
        if unknown := [path for path in inputs if path not in known]:
            keys = listed(repr("/".join(path)) for path in known if path) if any(known) else "none"
            problem = f"encoder's input {'/'.join(unknown[0])!r} matches no key of the observation"
            raise InputError(f"{problem}, whose keys are: {keys}.") if unknown[0] else error
        self.configs[self._prefix + _READINGS] = {
            known[path].name: INDEX if "int" in getattr(tensor, "dtype", "") else SHAPED
            for path, tensor in inputs.items()
        }

    def _new_model(self, name: str, example: Nest) -> keras.Layer:
        given = model = None
        try:
            with warnings.catch_warnings(action="ignore"):
                if isinstance(self._factory, keras.Layer):
                    given = self._factory
                    with keras.saving.custom_object_scope(serialization.objects_in(given, {})):
                        model = keras.models.clone_model(given, recursive=True)
                else:
                    given = model = self._factory(_shapes(example))
                if own_models.keyed_inputs(model) and not isinstance(example, dict):
                    raise TypeError("its inputs have names")
                config = serialization.to_config(model)
                wanted = self._wanted_config(name, config, example)
                if wanted != config:
                    objects = serialization.objects_in(model, config)
                    model = serialization.from_config(wanted, objects)
                model(example)
                unfit = 0 if model is given else own_models.copy_weights(given, model)
        except InputError:
            raise
        except Exception as cause:
            error = UnfitEncoderError(
                "encoder must be a Keras model, or a function from a shape to one, that takes "
                f"inputs of shape {_shapes(example)} and has a get_config. "
                f"{type(cause).__name__}: {cause}"
            )
            error.model = model
            raise error from cause
        if unfit:
            self._mention("Your encoder now reads channels last, so some weights start anew.")
        finalize([model])
        return own_models.with_shared_layers_inlined(model, example)

    def _wanted_config(
        self, name: str, config: serialization.Config, example: Nest
    ) -> serialization.Config:
        """Return `config` in float32 and for channels last, unless the resumed run's was not."""
        parts = [x for x in keras.tree.flatten(example) if len(x.shape) > 2]
        # In a leaf's own shape, the channels are taken to be at the shorter end.
        has_channels_last = not self.readings or any(x.shape[1] > x.shape[-1] for x in parts)

        def adjusted(config: serialization.Config) -> serialization.Config:
            if has_channels_last and serialization.reads_channels_first(config):
                config = serialization.with_channels_last(config)
            return serialization.in_float32(config)

        trained = self._resumed.get(name)
        return config if trained and adjusted(trained) != trained else adjusted(config)

    def _record_raw(self, model: keras.Layer, leaves: Sequence[Leaf]) -> None:
        if self._trained:  # the weights that it will get have settled this
            names = {*self._trained.get(self._prefix + _RAW, self._trained.get(_RAW, ()))}
        else:
            boxes = [x for x in leaves if x.is_box and not isinstance(x, GraphPart)]
            names = {x.name for x in boxes if own_models.scales_itself(model, _keys(x))}
            if names:
                self._mention("Your encoder scales its own inputs, so they reach it raw.")
        if names:
            self.configs[self._prefix + _RAW] = sorted(self.raw | names)

    def _mention(self, text: str) -> None:
        """Once, although the actor and the critic each have a copy."""
        if text not in self._mentioned:
            self._mentioned.add(text)
            notice(text)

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
        except Exception:  # as with weights of other shapes, which are refused later by name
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
        *parents, key = _keys(leaf)
        place = nest
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = values[leaf.name]
    return nest


def _keys(leaf: Leaf) -> tuple[str, ...]:
    return tuple(map(str, leaf.path))


def _shapes(example: Nest) -> Nest:
    return tf.nest.map_structure(lambda part: tuple(part.shape[1:]), example)
