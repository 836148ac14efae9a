"""Writes a policy in the formats that run without this package, and checks what it wrote."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend import litert
from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.data import Tensors
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.ops.random import open_uniform
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.export import (
    export_specs,
    exported_columns,
    exported_observation,
    exported_step,
    functional_model,
)
from tf_agents_lite.runs.outputs import move_whole
from tf_agents_lite.spaces import Arrays, Layout, Leaf
from tf_agents_lite.spaces.columns import Column

Step = Callable[[Arrays], Mapping[str, Any]]  # from an export's inputs to its outputs

_ROWS, _STEPS = 16, 3
_TOLERANCE = 1e-3  # of an output's largest value
_REACH = 10.0  # how far a Box is probed on a side that has no bound
_WIDEST = 1e6  # beyond this, a bound stands for none


class Export(NamedTuple):
    """What is written. `noise` is as for `exported_step`."""

    actor: Actor
    noise: np.ndarray | None = None

    def step(self, /, **inputs: tf.Tensor) -> Tensors:
        return exported_step(self.actor, inputs, self.noise)

    def traced(self) -> Any:
        step = tf.function(self.step, autograph=False)
        return step.get_concrete_function(**export_specs(self.actor))


@keras_defaults()
def write_export(actor: Actor, format: str, output: Path) -> dict[str, Any]:
    """Write the policy, whole and checked or not at all, and return its signature."""
    write, specs = _WRITERS[format], export_specs(actor)
    # Draws cannot be compared, so a policy that samples is checked by a copy with fixed noise.
    noise = open_uniform(np.random.default_rng(0), (1, actor.noise_size))
    checked = Export(actor, noise if actor.stochastic else None)
    reference = checked.traced()
    # TensorFlow reads brackets in a path as a pattern, so it writes to a folder that has none.
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, f"policy.{format}")
        _compare(
            write(checked, written),
            _with_arrays(reference),
            specs,
            exported_observation(actor.spec),
        )
        if actor.stochastic:
            written = written.with_stem("sampling")
            write(Export(actor), written)
        move_whole(written, output)
    sides = {"inputs": specs, "outputs": reference.structured_outputs}
    return {side: _described(x, exported_columns(actor.spec)) for side, x in sides.items()}


def _write_saved_model(export: Export, path: Path) -> Step:
    """Keras's `TFSMLayer` calls an attribute with one argument: an array, or a dict of them."""
    module, specs = tf.Module(), export_specs(export.actor)

    def call(inputs: Tensors | tf.Tensor) -> Tensors:
        return export.step(**inputs if isinstance(inputs, dict) else dict.fromkeys(specs, inputs))

    module.serve = module.serving_default = tf.function(call, autograph=False)
    for form in (specs, *specs.values()) if len(specs) == 1 else (specs,):
        module.serve.get_concrete_function(form)
    _save_module(module, export.actor, export.traced(), path)
    return _with_arrays(tf.saved_model.load(str(path)).signatures["serving_default"])


def _write_litert(export: Export, path: Path) -> Step:
    step = tf.function(litert.without_overflow(export.step), autograph=False)
    signature = step.get_concrete_function(**export_specs(export.actor))
    folder = path.with_suffix("")
    _save_module(tf.Module(), export.actor, signature, folder)
    try:
        model = litert.convert(lambda: tf.lite.TFLiteConverter.from_saved_model(str(folder)))
        path.write_bytes(model)
        run = litert.interpreter(model).get_signature_runner()
    except litert.NotConvertibleError as error:
        raise RunError(
            f"LiteRT cannot express this network ({error}). Use --format=saved_model."
        ) from error
    return lambda inputs: run(**inputs)


def _write_keras(export: Export, path: Path) -> Step:
    functional_model(export.actor, export.noise).save(path)
    try:
        model = keras.saving.load_model(path, export.actor.custom.objects)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Keras could not open this policy again ({str(error).splitlines()[-1]}). Have each "
            "layer of yours pass **kwargs on to super().__init__, or use --format=saved_model."
        ) from error
    return lambda inputs: model(inputs if isinstance(model.input, dict) else inputs["observation"])


def _write_onnx(export: Export, path: Path) -> Step:
    import onnx  # which is in an extra

    from tf_agents_lite.backend import onnx_models

    try:
        model = onnx_models.convert(export.step, export_specs(export.actor))
        columns = exported_columns(export.actor.spec)
        names = {k: json.dumps(x.categories) for k, x in columns.items() if x.has_names}
        names |= {"columns": json.dumps({k: x.name for k, x in columns.items()})} if columns else {}
        proto = onnx.load_from_string(model)
        onnx.helper.set_model_props(proto, names)  # so that the file can be served by itself
        path.write_bytes(model := proto.SerializeToString())
        return onnx_models.load(model)
    except onnx_models.NotConvertibleError as error:
        raise RunError(
            f"ONNX cannot express this network ({error}). Use --format=saved_model."
        ) from error


# Each writes a file, and returns the step that it holds once loaded again.
_WRITERS: dict[str, Callable[[Export, Path], Step]] = {
    "saved_model": _write_saved_model,
    "litert": _write_litert,
    "keras": _write_keras,
    "onnx": _write_onnx,
}


def _save_module(module: tf.Module, actor: Actor, signature: Any, path: Path) -> None:
    module.weights = [weight.value for weight in actor.weights.values()]
    try:
        tf.saved_model.save(module, str(path), {"serving_default": signature})
    except tf.errors.OpError as error:
        raise OSError(f"Cannot write {path}: {error.message}") from error


def _with_arrays(function: Callable[..., Tensors]) -> Step:
    return lambda inputs: function(**{name: tf.constant(part) for name, part in inputs.items()})


def _described(tensors: Tensors, columns: Mapping[str, Column]) -> dict[str, Any]:
    described: dict[str, dict[str, object]] = {}
    for name, x in sorted(tensors.items()):
        described[name] = {"shape": [None, *x.shape[1:]], "dtype": x.dtype.name}
        if column := columns.get(name):
            described[name]["column"] = column.name
            described[name] |= {"names": column.categories} if column.has_names else {}
    return described


def _compare(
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
