"""Copies and adjusts the user's own Keras models. Their originals stay as they are."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import keras

from tf_agents_lite.backend import keras_internals
from tf_agents_lite.data import Nest
from tf_agents_lite.networks.blocks import sublayers

_SCALING = (keras.layers.Normalization, keras.layers.Rescaling, keras.layers.Discretization)


def keyed_inputs(model: keras.Layer | None) -> dict[tuple[str, ...], keras.KerasTensor]:
    """The inputs of a Functional model that has a dict or list of them, by their keys or names."""
    inputs = getattr(model, "input", None)
    if isinstance(inputs, list) and len(inputs) > 1:
        inputs = {tensor.name: tensor for tensor in inputs}
    return dict(keras.tree.flatten_with_path(inputs)) if isinstance(inputs, dict) else {}


def freezable(model: keras.Layer) -> list[keras.Layer | keras.Variable]:
    """Outer layers come first, since setting their `trainable` sets that of all within them."""
    layers = (x for x in sublayers([model]) if not isinstance(x, keras.layers.InputLayer))
    return [*layers, *model.weights]


def set_trainable(model: keras.Layer, flags: Iterable[bool]) -> None:
    for part, flag in zip(freezable(model), flags, strict=False):  # flags may be absent
        part.trainable = flag


def copy_weights(source: keras.Layer, target: keras.Layer) -> int:
    """Copy those that have the same shape in both, and return how many do not."""
    target.trainable = source.trainable
    if not source.built:  # it may still hold layers that are, such as an adapted one
        pairs = zip(_children(source), _children(target), strict=True)
        return sum(copy_weights(*pair) for pair in pairs)
    weights = list(zip(source.weights, target.weights, strict=True))
    fitting = [(old, new) for old, new in weights if old.shape == new.shape]
    for old, new in fitting:
        new.assign(old.numpy())
    set_trainable(target, [part.trainable for part in freezable(source)])
    return len(weights) - len(fitting)


def scales_itself(model: keras.Layer, path: tuple[str, ...]) -> bool:
    """Whether the input at `path` meets a layer that scales or bins it before any that learns."""
    tensor = keyed_inputs(model).get(path)
    reached = [model] if tensor is None else keras_internals.layers_after(tensor)
    layers = (inner for layer in reached for inner in _innermost(layer))
    first = next((x for x in layers if isinstance(x, _SCALING) or x.weights), None)
    return isinstance(first, _SCALING)


def with_shared_layers_inlined(model: keras.Layer, example: Nest) -> keras.Layer:
    """Keras can save a layer that is used twice only if both uses are in one Functional model."""
    uses = collections.Counter(id(layer) for layer in _innermost(model) if layer.weights)
    if max(uses.values(), default=1) == 1 or not keras_internals.has_graph(model):
        return model

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        has_options = any(value is not None for value in kwargs.values())
        is_nested = keras_internals.has_graph(layer) and not has_options
        if is_nested and any(uses[id(inner)] > 1 for inner in _innermost(layer)):
            return keras_internals.run_graph(layer, args[0], call)
        return layer(*args, **kwargs)

    for number, layer in enumerate(sublayers(_children(model))):  # one model needs distinct names
        if not isinstance(layer, keras.layers.InputLayer):
            layer.name = f"{layer.name}_{number}"
    inputs = keras.tree.map_structure(
        lambda x: keras.Input(tuple(x.shape[1:]), dtype=x.dtype, name=getattr(x, "name", None)),
        model.input if keyed_inputs(model) else example,
    )
    return keras.Model(inputs, call(model, inputs))


def _children(layer: keras.Layer) -> list[keras.Layer]:
    return layer.layers if isinstance(layer, keras.Model) else []


def _innermost(layer: keras.Layer) -> Iterator[keras.Layer]:
    """The layers that are no models, in order, and once for each model that holds them."""
    for child in _children(layer):
        yield from _innermost(child)
    if not _children(layer):
        yield layer
