"""A policy as one function of flat, named tensors, written as SavedModel or LiteRT."""

import os
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend import litert
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.errors import RunError
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.policy import serve


def write_export(actor: Actor, format: str, output: Path) -> dict[str, Any]:
    """Write it whole or not at all, and return the signature."""
    function = _signature(actor)
    module = tf.Module()
    module.weights = [weight.value for weight in actor.weights.values()]
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.absolute().parent) as scratch:
        written = Path(scratch, "saved_model")
        tf.saved_model.save(module, str(written), {"serving_default": function})
        if format == "litert":
            flatbuffer, written = _to_litert(written), Path(scratch, "policy.tflite")
            written.write_bytes(flatbuffer)
        os.rename(written, output)
    sides = {
        "inputs": function.structured_input_signature[1],
        "outputs": function.structured_outputs,
    }
    return {
        side: {
            name: {"shape": [None, *part.shape[1:]], "dtype": part.dtype.name}
            for name, part in sorted(parts.items())
        }
        for side, parts in sides.items()
    }


def _signature(actor: Actor) -> Any:
    blank, state = actor.blank_input(1), actor.initial_state(1)
    examples = blank.observation | {f"state_{name}": part for name, part in state.items()}
    if state:
        examples["episode_start"] = blank.episode_start
    if actor.settings.meta:
        examples["reward"] = blank.reward

    def act(**inputs: tf.Tensor) -> Tensors:
        observation = {name: inputs[name] for name in blank.observation}
        policy_input = PolicyInput(observation, inputs.get("reward"), inputs.get("episode_start"))
        results = serve(
            actor, {name: inputs[f"state_{name}"] for name in state}, policy_input, None
        )
        outputs = dict(results["action"])
        outputs |= {f"{name}_probabilities": p for name, p in results["probabilities"].items()}
        outputs |= {f"next_state_{name}": part for name, part in results["state"].items()}
        outputs |= {"q_values": results["q_values"]} if actor.head_spec.q_values else {}
        return outputs | ({"value": results["value"]} if actor.has_critic else {})

    specs = {k: tf.TensorSpec([None, *v.shape[1:]], v.dtype, k) for k, v in examples.items()}
    return tf.function(act, autograph=False).get_concrete_function(**specs)


def _to_litert(saved_model: Path) -> bytes:
    try:
        return litert.convert(lambda: tf.lite.TFLiteConverter.from_saved_model(str(saved_model)))
    except litert.NotConvertibleError as error:
        raise RunError(
            f"LiteRT cannot express this network ({error}). Use --format=saved_model."
        ) from error
