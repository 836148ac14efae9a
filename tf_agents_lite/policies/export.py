"""One step of a policy over flat, named tensors: as a Keras model, a SavedModel or LiteRT."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend import litert
from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.networks.heads import FORBIDDEN_Q
from tf_agents_lite.policies.actor import Actor, SingleAgentActor
from tf_agents_lite.runs.outputs import move_whole
from tf_agents_lite.spaces import TURN

RECORDED = "recorded_"  # before the names of an action's leaves


def serve(actor: Actor, inputs: Tensors, noise: tf.Tensor | None = None) -> Tensors:
    """Take one step, from the tensors that `input_specs` names. All are `[N, ...]`.

    If `inputs` also hold a `RECORDED` action, that one is taken, and its likelihood is given.
    """
    state = {k.removeprefix("state_"): v for k, v in inputs.items() if k.startswith("state_")}
    others = ("state_", "reward", "episode_start", RECORDED)
    observation = {name: part for name, part in inputs.items() if not name.startswith(others)}
    policy_input = PolicyInput(observation, inputs.get("reward"), inputs.get("episode_start"))
    recorded = {k.removeprefix(RECORDED): v for k, v in inputs.items() if k.startswith(RECORDED)}
    outputs = {}
    if recorded and isinstance(actor, SingleAgentActor):
        heads = actor.network.heads
        step = actor.step(state, policy_input, sample=heads.from_env(recorded))
        outputs["log_likelihood"] = heads.log_likelihood(step.parameters, step.sample)
    else:
        step = actor.step(state, policy_input, noise)
    outputs |= step.action | {f"next_state_{name}": part for name, part in step.state.items()}
    outputs |= {f"{name}_probabilities": part for name, part in actor.probabilities(step).items()}
    if actor.head_spec.q_values:
        q = step.parameters["action"]
        in_reward_units = actor.networks[0].in_reward_units(q)
        outputs["q_values"] = ops.where(q > FORBIDDEN_Q, in_reward_units, -np.inf)
    if actor.head_spec.has_values:
        outputs["value"] = actor.value(step)
    return outputs


def input_specs(actor: Actor) -> dict[str, tf.TensorSpec]:
    blank, state = actor.blank_input(1), actor.initial_state(1)
    examples = blank.observation | {f"state_{name}": part for name, part in state.items()}
    if state:
        examples["episode_start"] = blank.episode_start
    else:  # whose turn it is matters only to memory
        examples.pop(TURN, None)
    if actor.settings.meta:
        examples["reward"] = blank.reward
    return {k: tf.TensorSpec([None, *v.shape[1:]], v.dtype, k) for k, v in examples.items()}


def _export_specs(actor: Actor) -> dict[str, tf.TensorSpec]:
    names = actor.spec.observation.export_names()
    specs = {names.get(name, name): spec for name, spec in input_specs(actor).items()}
    return {name: tf.TensorSpec.from_spec(spec, name) for name, spec in specs.items()}


def _serve_export(actor: Actor, inputs: Tensors) -> Tensors:
    """`serve`, with observations and actions under their names in exports."""
    own = {public: name for name, public in actor.spec.observation.export_names().items()}
    names = actor.spec.action.export_names()
    names |= {f"{name}_probabilities": f"{public}_probabilities" for name, public in names.items()}
    outputs = serve(actor, {own.get(name, name): part for name, part in inputs.items()})
    return {names.get(name, name): part for name, part in outputs.items()}


@keras_defaults()
def functional_model(actor: Actor) -> keras.Model:
    """Return `serve` as a Functional model of stock layers and operations, and the user's own."""
    if actor.spec.graph_size:
        raise InputError(
            "A Keras model cannot hold the network of a Graph. Export it with --format=saved_model."
        )
    specs = _export_specs(actor)
    inputs = {
        k: keras.Input(tuple(x.shape[1:]), dtype=x.dtype.name, name=k) for k, x in specs.items()
    }
    is_plain = list(inputs) == ["observation"]
    return keras.Model(
        inputs["observation"] if is_plain else inputs, _serve_export(actor, inputs), name="policy"
    )


@keras_defaults()
def write_export(actor: Actor, format: str, output: Path) -> dict[str, Any]:
    """Write the policy whole or not at all, and return its signature."""
    specs = _export_specs(actor)
    function = tf.function(lambda **inputs: _serve_export(actor, inputs), autograph=False)
    signature = function.get_concrete_function(**specs)
    model = functional_model(actor) if format == "keras" else None
    # TensorFlow reads brackets in a path as a pattern, so it writes to a folder that has none.
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "policy.keras" if model else "saved_model")
        if model:
            _save_keras(model, written, actor)
        else:
            _save_module(_module(actor), written, signature)
        if format == "litert":
            flatbuffer, written = _to_litert(written), Path(scratch, "policy.tflite")
            written.write_bytes(flatbuffer)
        move_whole(written, output)
    return {"inputs": _described(specs), "outputs": _described(signature.structured_outputs)}


def _module(actor: Actor) -> tf.Module:
    """Keras's `TFSMLayer` calls an attribute with one argument: an array, or a dict of them."""
    module, specs = tf.Module(), _export_specs(actor)
    module.weights = [weight.value for weight in actor.weights.values()]

    def call(inputs: Tensors | tf.Tensor) -> Tensors:
        named = inputs if isinstance(inputs, dict) else dict.fromkeys(specs, inputs)
        return _serve_export(actor, named)

    module.serve = module.serving_default = tf.function(call, autograph=False)
    for form in (specs, *specs.values()) if len(specs) == 1 else (specs,):
        module.serve.get_concrete_function(form)
    return module


def _save_module(module: tf.Module, path: Path, signature: Any) -> None:
    try:
        tf.saved_model.save(module, str(path), {"serving_default": signature})
    except tf.errors.OpError as error:
        raise OSError(f"Cannot write {path}: {error.message}") from error


def _save_keras(model: keras.Model, path: Path, actor: Actor) -> None:
    model.save(path)
    try:
        keras.saving.load_model(path, actor.custom.objects)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Keras could not open this policy again ({str(error).splitlines()[-1]}). Have each "
            "layer of yours pass **kwargs on to super().__init__, or use --format=saved_model."
        ) from error


def _to_litert(saved_model: Path) -> bytes:
    try:
        return litert.convert(lambda: tf.lite.TFLiteConverter.from_saved_model(str(saved_model)))
    except litert.NotConvertibleError as error:
        raise RunError(
            f"LiteRT cannot express this network ({error}). Use --format=saved_model."
        ) from error


def _described(tensors: Tensors) -> dict[str, Any]:
    parts = sorted(tensors.items())
    return {name: {"shape": [None, *x.shape[1:]], "dtype": x.dtype.name} for name, x in parts}
