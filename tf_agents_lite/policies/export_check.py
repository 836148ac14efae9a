"""Compares a loaded export with the policy that it was made from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import Arrays, Layout, Leaf

Step = Callable[[Arrays], Mapping[str, Any]]  # from an export's inputs to its outputs

_ROWS, _STEPS = 16, 3
_TOLERANCE = 1e-3  # of an output's largest value
_REACH = 10.0  # how far a Box is probed on a side that has no bound
_WIDEST = 1e6  # beyond this, a bound stands for none


def compare(
    exported: Step, policy: Step, specs: Mapping[str, tf.TensorSpec], observation: Layout
) -> None:
    """Take a few steps on random inputs, passing the state on, and raise if an output differs."""
    random, names = np.random.default_rng(0), observation.export_names()
    leaves = {names[leaf.name]: leaf for leaf in observation.leaves}
    state: Arrays = {}
    for _ in range(_STEPS):
        inputs = {k: _probe(random, spec, leaves.get(k)) for k, spec in specs.items()} | state
        expected = {name: np.asarray(part) for name, part in policy(inputs).items()}
        found = exported(inputs)
        for name, part in expected.items():
            if not _agree(np.asarray(found[name]), part):
                raise RunError(
                    f"Once converted, this network gives another {name} than the policy does, so "
                    "nothing was written. Use --format=saved_model."
                )
        state = {name: expected[f"next_{name}"] for name in specs if name.startswith("state_")}


def _probe(random: np.random.Generator, spec: tf.TensorSpec, leaf: Leaf | None) -> np.ndarray:
    shape, dtype = (_ROWS, *spec.shape[1:]), spec.dtype.as_numpy_dtype
    if spec.name.startswith("state_"):
        return np.zeros(shape, dtype)
    if leaf is None:  # a mask, a flag or the reward
        return random.integers(2, size=shape).astype(dtype)
    low, high = leaf.bounds
    center = np.clip(0, low, high)
    low = np.maximum(low, center - np.where(center - low < _WIDEST, _WIDEST, _REACH))
    high = np.minimum(high, center + np.where(high - center < _WIDEST, _WIDEST, _REACH))
    values = random.uniform(low, high, shape)
    return (values if leaf.space.dtype.kind == "f" else values.round()).astype(dtype)


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """One row may differ, since rounding decides between two actions that nearly tie."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    is_same = found == expected
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.01)
        is_same = np.isclose(found, expected, 0, _TOLERANCE * scale, equal_nan=True)
    return int(is_same.reshape(_ROWS, -1).all(1).sum()) >= _ROWS - 1
