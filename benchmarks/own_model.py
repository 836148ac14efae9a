"""The built-in network's dense layers, as a user would write them."""

import keras


def encoder(shape: tuple[int, ...]) -> keras.Model:
    hidden = [keras.layers.Dense(64, activation="tanh") for _ in range(2)]
    return keras.Sequential([keras.Input(shape), *hidden])
