"""Every use of a private part of Keras. It has no public way to do these things."""

from collections.abc import Callable, Iterator

import keras

from tf_agents_lite.data import Nest


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer`, and the layers inside it at any depth."""
    return list(layer._flatten_layers())


def layers_after(tensor: keras.KerasTensor) -> Iterator[keras.Layer]:
    """Yield the layers that a symbolic tensor flows through, nearest first."""
    queue = [tensor]
    seen = set()
    for current in queue:
        for node in current._keras_history.operation._outbound_nodes:
            if id(node) not in seen and any(x is current for x in node.input_tensors):
                seen.add(id(node))
                queue += node.outputs
                if isinstance(node.operation, keras.Layer):
                    yield node.operation


def has_graph(layer: object) -> bool:
    """Whether it is a Functional model, or a Sequential one."""
    return isinstance(layer, keras.Model) and isinstance(layer, keras.Function | keras.Sequential)


def run_graph(model: keras.Model, inputs: Nest, call: Callable[..., Nest]) -> Nest:
    """Compute a model that `has_graph`, with `call(layer, *args, **kwargs)` for each call."""
    if not isinstance(model, keras.Sequential):
        return model._run_through_graph(inputs, operation_fn=lambda each: each, call_fn=call)
    for layer in model.layers:
        inputs = call(layer, inputs)
    return inputs


def seed_generators(layer: keras.Layer) -> list[keras.random.SeedGenerator]:
    """Return those that `layer` itself holds."""
    return list(layer._seed_generators)


def own_state(layer: keras.Layer) -> list[keras.Variable]:
    """Return the weights that `layer` itself created as non-trainable."""
    return list(layer._non_trainable_variables)


def clear_losses(layer: keras.Layer) -> None:
    layer._clear_losses()


def rate_or_schedule(
    optimizer: keras.Optimizer,
) -> keras.Variable | keras.optimizers.schedules.LearningRateSchedule:
    """`optimizer.learning_rate` would give a schedule's present value instead."""
    return optimizer._learning_rate
