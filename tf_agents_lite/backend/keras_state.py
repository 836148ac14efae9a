"""Keeps our results apart from the host program's Keras settings and random numbers."""

import contextlib
import random
import threading
from collections.abc import Iterator

import keras

_lock = threading.RLock()  # these settings are the whole process's


@contextlib.contextmanager
def keras_defaults() -> Iterator[None]:
    """For building and tracing networks: float32 and channels last, whatever the host has set."""
    config = keras.config
    with _lock:
        floatx, layout, policy = config.floatx(), config.image_data_format(), config.dtype_policy()
        config.set_floatx("float32")
        config.set_image_data_format("channels_last")
        config.set_dtype_policy("float32")
        try:
            yield
        finally:
            config.set_floatx(floatx)
            config.set_image_data_format(layout)
            config.set_dtype_policy(policy)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For creating weights. Keras seeds its initializers from Python's generator."""
    with keras_defaults():
        host_state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(host_state)
