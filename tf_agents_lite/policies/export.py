"""One step of a policy over flat, named tensors: as `act` runs it, and as exports hold it."""

import functools
import math

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.blocks import is_symbolic
from tf_agents_lite.ops.shapes import flatten
from tf_agents_lite.policies.actor import Actor, SingleAgentActor
from tf_agents_lite.spaces import TURN, EnvSpec, Layout
from tf_agents_lite.spaces.columns import Column

_LEAST_NOISE = 2.0**-24  # samplers take the logarithm of noise, and of that logarithm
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
    if (q_values := actor.networks[0].q_values(step)) is not None:
        outputs["q_values"] = q_values
    if not actor.architecture.outputs.why_no_values:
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


def exported_observation(spec: EnvSpec) -> Layout:
    """A policy that learned from a table has an input for each of its columns."""
    return spec.columns.row if spec.columns else spec.observation


def exported_columns(spec: EnvSpec) -> dict[str, Column]:
    """The column of a table that each input or output stands for."""
    if not (columns := spec.columns):
        return {}
    names = columns.row.export_names() | spec.action.export_names()
    leaves = [*columns.row.leaves, *columns.action_leaves(spec.action)]
    pairs = zip([*columns.features, *columns.actions], leaves, strict=True)
    return {names[leaf.name]: column for column, leaf in pairs}


def export_specs(actor: Actor) -> dict[str, tf.TensorSpec]:
    specs = input_specs(actor)
    if columns := actor.spec.columns:
        specs = {name: spec for name, spec in specs.items() if name not in actor.spec.observed}
        specs |= {leaf.name: tf.TensorSpec([None], leaf.space.dtype) for leaf in columns.row.leaves}
    names = exported_observation(actor.spec).export_names()
    specs = {names.get(name, name): spec for name, spec in specs.items()}
    return {name: tf.TensorSpec.from_spec(spec, name) for name, spec in specs.items()}


def exported_step(actor: Actor, inputs: Tensors, noise: np.ndarray | None = None) -> Tensors:
    """`serve`, with observations and actions under their names in exports.

    An actor that samples draws its own noise, unless `noise` `[1, noise_size]` stands in for it.
    """
    own = {public: name for name, public in exported_observation(actor.spec).export_names().items()}
    names = actor.spec.action.export_names()
    names |= {f"{name}_probabilities": f"{public}_probabilities" for name, public in names.items()}
    zeros = ops.zeros_like(flatten(next(iter(inputs.values())))[:, :1], "float32")  # [N, 1]
    if actor.stochastic:
        noise = _uniform(ops.tile(zeros, [1, actor.noise_size])) if noise is None else zeros + noise
    inputs = {own.get(name, name): part for name, part in inputs.items()}
    if columns := actor.spec.columns:
        pairs = zip(columns.features, columns.row.leaves, strict=True)
        inputs |= columns.observation(
            [x.decoded(inputs.pop(leaf.name), ops) for x, leaf in pairs], ops
        )
    outputs = serve(actor, inputs, noise)
    if columns:
        pairs = zip(columns.actions, columns.action_leaves(actor.spec.action), strict=True)
        outputs |= {leaf.name: x.encoded(outputs[leaf.name], ops) for x, leaf in pairs}
    outputs["input_is_finite"] = _is_finite(inputs, zeros)
    return {names.get(name, name): part for name, part in outputs.items()}


@keras_defaults()
def functional_model(actor: Actor, noise: np.ndarray | None = None) -> keras.Model:
    """Return `exported_step` as a model of stock layers and operations, and the user's own."""
    if actor.spec.graph_size:
        raise InputError(
            "A Keras model cannot hold the network of a Graph. Export it with --format=saved_model."
        )
    specs = export_specs(actor)
    inputs = {
        k: keras.Input(tuple(x.shape[1:]), dtype=x.dtype.name, name=k) for k, x in specs.items()
    }
    outputs, is_plain = exported_step(actor, inputs, noise), list(inputs) == ["observation"]
    return keras.Model(inputs["observation"] if is_plain else inputs, outputs, name="policy")


def _uniform(zeros: tf.Tensor) -> tf.Tensor:
    """Noise within (0, 1) in the shape of `zeros`, which differs in each process that loads it."""
    if is_symbolic(zeros):  # Keras has no layer for uniform noise
        normal = keras.layers.GaussianNoise(1.0)(zeros, training=True)
        uniform = (1 + ops.erf(normal / math.sqrt(2))) / 2
    else:  # `tf.random.uniform` would store any seed that the exporting program has set
        uniform = tf.raw_ops.RandomUniform(shape=tf.shape(zeros), dtype=tf.float32)
    return ops.clip(uniform, _LEAST_NOISE, 1 - _LEAST_NOISE)


def _is_finite(inputs: Tensors, zeros: tf.Tensor) -> tf.Tensor:
    """`[N]`: whether a row has no NaN or infinity, where `act` would raise. `zeros` is `[N, 1]`."""
    floats = [flatten(x) for x in inputs.values() if x.dtype == "float32"] or [zeros]
    # A comparison, which every format has, and which is false for NaN.
    each = [ops.all(ops.abs(x) <= float(np.finfo(np.float32).max), 1) for x in floats]
    return functools.reduce(ops.logical_and, each)
