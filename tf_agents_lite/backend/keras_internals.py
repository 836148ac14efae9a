"""Every use of a private part of Keras. It has no public way to do these things."""

from typing import Any

import keras


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer`, and the layers inside it at any depth."""
    return list(layer._flatten_layers())


def seed_generators(layer: keras.Layer) -> list[keras.random.SeedGenerator]:
    """Return those that `layer` itself holds."""
    return list(layer._seed_generators)


def own_state(layer: keras.Layer) -> list[keras.Variable]:
    """Return the weights that `layer` itself created as non-trainable."""
    return list(layer._non_trainable_variables)


def clear_losses(layer: keras.Layer) -> None:
    layer._clear_losses()


def rate_or_schedule(optimizer: keras.Optimizer) -> Any:
    """`optimizer.learning_rate` would give a schedule's present value instead."""
    return optimizer._learning_rate
