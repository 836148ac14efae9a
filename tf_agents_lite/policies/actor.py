"""A network with all that surrounds it when it acts: frame stack, meta inputs and memory.

Training, evaluation, `Policy.act` and exports all go through `Actor.decide`.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.settings import HeadSpec, NetworkSettings
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.networks import inputs as keys
from tf_agents_lite.networks.actor_critic import ActorCritic
from tf_agents_lite.networks.armwise import ArmwiseNetwork
from tf_agents_lite.networks.blocks import flatten, named_weights, seeded
from tf_agents_lite.networks.choice import convolves
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.plain import PlainNetwork, QNetwork
from tf_agents_lite.ops.loops import clear, select
from tf_agents_lite.spaces import EnvSpec, spec_from_json, spec_to_json

PREVIOUS = "previous"  # before the names of the frozen columns' weights
DEFAULT_HORIZON = 1000  # the scale of the time input where episodes have no limit


class PolicyStep(NamedTuple):
    """Each part is `[N, ...]`."""

    state: Tensors
    action: Tensors  # for the environment
    sample: Tensors  # for the learner
    parameters: Tensors
    value: tf.Tensor
    inputs: Tensors
    intrinsic_value: tf.Tensor | None


class Actor:
    """Its state is a flat dict of `[N, ...]` tensors, all zero before the first step."""

    def __init__(
        self,
        spec: EnvSpec,
        settings: NetworkSettings,
        head_spec: HeadSpec = HeadSpec(),
        seed: int = 0,
        custom: CustomEncoders | None = None,
        previous: "Actor | None" = None,
    ) -> None:
        """`previous` is the actor of the task before, in a progressive network."""
        self.previous = previous
        self.spec = spec
        self.settings = settings
        self.head_spec = head_spec
        self.has_critic = head_spec.has_critic
        self.custom = custom or CustomEncoders()
        self.horizon = spec.time_limit or DEFAULT_HORIZON
        self.convolves = convolves(spec, settings.encoder)
        self._create(seed)

    def _create(self, seed: int) -> None:
        leaves = self.spec.observation.leaves
        self._stacked = [leaf.name for leaf in leaves if self.settings.frame_stack > 1]
        with seeded(seed):
            self.network = self._build()
            self.step(self.initial_state(1), self.blank_input(1), None)  # creates the weights
        # What one unit of the critic's output is in the task's reward.
        self.value_scale = keras.Variable(1.0, trainable=False)
        self.weights = named_weights(self.network, "network") | {"value_scale": self.value_scale}
        self.weights |= named_weights(self.previous and self.previous.weights, PREVIOUS)
        self.noise_size: int = self.network.heads.noise_size

    def initial_state(self, size: int) -> Tensors:
        specs = {name: (shape, tf.float32) for name, shape in self.network.carry_shapes.items()}
        for name in self._stacked:
            shape, dtype = self.spec.observed[name]
            specs[f"frames_{name}"] = ((self.settings.frame_stack, *shape), dtype)
        if self.settings.meta:
            specs[keys.LAST_ACTION] = ((self.network.heads.size,), tf.float32)
        if self.head_spec.skills and self.head_spec.skill is None:
            specs[keys.SKILL] = ((), tf.int32)
        if specs:  # `step` counts within the episode and is 0 only before the first
            specs |= dict.fromkeys(("step", "episode"), ((), tf.int32))
        return {name: tf.zeros((size, *shape), dtype) for name, (shape, dtype) in specs.items()}

    def blank_input(self, size: int) -> PolicyInput:
        observed = self.spec.observed.items()
        observation = {name: tf.zeros((size, *shape), dtype) for name, (shape, dtype) in observed}
        return PolicyInput(observation, tf.zeros([size]), tf.ones([size], tf.bool))

    def example_inputs(self) -> Tensors:
        """The network's, `[1, 1, ...]`."""
        inputs = self.step(self.initial_state(1), self.blank_input(1), None).inputs
        return {name: part[None] for name, part in inputs.items()}

    def step(
        self,
        state: Tensors,
        policy_input: PolicyInput,
        noise: tf.Tensor | None,
        sample: Tensors | None = None,
    ) -> PolicyStep:
        """Take `sample`, or draw one with `noise` `[N, heads.noise_size]`, or take the mode."""
        state, inputs = self._perceive(state, policy_input)
        inputs |= self.skill_inputs(state, next(iter(inputs.values())))
        sequence = {name: tf.expand_dims(part, 0) for name, part in inputs.items()}
        outputs = self.network.unroll(sequence, self.carry(state))
        heads = self.network.heads
        parameters = {name: value[0] for name, value in outputs.parameters.items()}
        sample = sample or heads.choose(parameters, noise)
        state = {**state, **outputs.carry}
        if self.settings.meta:
            state[keys.LAST_ACTION] = heads.features(sample)
        intrinsic_value = None if outputs.intrinsic_value is None else outputs.intrinsic_value[0]
        return PolicyStep(
            state,
            heads.to_env(sample),
            sample,
            parameters,
            outputs.value[0],
            inputs,
            intrinsic_value,
        )

    def probabilities(self, policy_step: PolicyStep) -> Tensors:
        return self.network.heads.probabilities(policy_step.parameters)

    def value(self, policy_step: PolicyStep) -> tf.Tensor:
        """In the units of the task's reward."""
        return policy_step.value * self.value_scale

    def learn_backgrounds(
        self, state: Tensors, policy_input: PolicyInput, strategy: Strategy
    ) -> None:
        """Begin the running means of images, or the first update would see them uncentred."""
        inputs = {k: v[None] for k, v in self.step(state, policy_input, None).inputs.items()}
        self.network.preprocessor.update(inputs, strategy, images_only=True)

    def skill_inputs(self, state: Tensors, rows: tf.Tensor) -> Tensors:
        """For as many as `rows` has: the skill in the state, or the one that it always follows."""
        if not self.head_spec.skills:
            return {}
        skill = (
            state[keys.SKILL]
            if self.head_spec.skill is None
            else tf.fill(tf.shape(rows)[:1], self.head_spec.skill)
        )
        return {keys.SKILL: tf.one_hot(skill, self.head_spec.skills)}

    def starts_trial(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        """`[N]`: whether memory is cleared before this percept."""
        return tf.equal(state["step"], 0) | (
            policy_input.episode_start & self.in_last_episode(state)
        )

    def carry(self, state: Tensors) -> Tensors:
        return {name: state[name] for name in self.network.carry_shapes}

    def in_last_episode(self, state: Tensors) -> Any:
        """`[N]`: whether the end of this episode is the end of the trial."""
        episodes = self.settings.episodes_per_trial
        return state["episode"] >= episodes - 1 if episodes > 1 else True

    def checksum(self) -> str:
        """Of all the weights, to tell at a glance whether two processes hold the same."""
        digest = hashlib.sha256()
        for _, weight in sorted(self.weights.items()):
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """What `from_description` needs, as JSON."""
        names = (field.name for field in dataclasses.fields(NetworkSettings))
        return {
            "interface": spec_to_json(self.spec),
            "settings": {name: getattr(self.settings, name) for name in names},
            "readout": dataclasses.asdict(self.head_spec),
            "encoders": self.custom.configs,
            PREVIOUS: self.previous and self.previous.describe(),
        }

    @classmethod
    def from_description(
        cls,
        description: Mapping[str, Any],
        custom_objects: Mapping[str, Any] | None = None,
        spec: EnvSpec | None = None,
    ) -> "Actor":
        return cls(
            spec or spec_from_json(description["interface"]),
            parsed(NetworkSettings, description["settings"]),
            HeadSpec(**description["readout"]),
            custom=CustomEncoders(None, description["encoders"], custom_objects),
            previous=description[PREVIOUS] and cls.from_description(description[PREVIOUS]),
        )

    def _build(self) -> ActorCritic:
        if self.settings.network == "armwise":
            return ArmwiseNetwork(self.spec, self.settings, self.head_spec)
        stack = (self.settings.frame_stack,) * bool(self._stacked)
        example = {
            leaf.name: tf.constant(np.zeros((1, 1, *stack, *leaf.shape), leaf.dtype))
            for leaf in self.spec.observation.leaves
        }
        kind = QNetwork if self.head_spec.q_values else PlainNetwork
        previous = self.previous and self.previous.network
        return kind(self.spec, self.settings, self.head_spec, example, self.custom, previous)

    def _perceive(self, state: Tensors, policy_input: PolicyInput) -> tuple[Tensors, Tensors]:
        """Advance the counters and the frame stack, and make the network's inputs."""
        inputs = dict(policy_input.observation)
        if not state:
            return state, inputs
        starts = self.starts_trial(state, policy_input)
        new_episode = policy_input.episode_start | starts
        step = tf.where(new_episode, 0, state["step"])
        episode = tf.where(starts, 0, state["episode"] + tf.cast(new_episode, tf.int32))
        state = {**state, "step": step + 1, "episode": episode}
        inputs[keys.STARTS] = starts
        for name in self._stacked:
            key = f"frames_{name}"
            inputs[name] = state[key] = _pushed(state[key], inputs[name], new_episode)
        if self.settings.meta:
            within = tf.cast(tf.minimum(step, self.horizon - 1), tf.float32) / self.horizon
            passed = tf.cast(episode, tf.float32) + within
            inputs[keys.TIME] = passed / self.settings.episodes_per_trial
            inputs[keys.NEW_EPISODE] = tf.cast(new_episode, tf.float32)
            inputs[keys.LAST_ACTION] = clear(starts, state[keys.LAST_ACTION])
            inputs[keys.LAST_REWARD] = clear(starts, _compress(policy_input.reward))
        return state, inputs


def _pushed(frames: tf.Tensor, newest: tf.Tensor, restart: tf.Tensor) -> tf.Tensor:
    """Shift `newest` `[N, ...]` into `frames` `[N, K, ...]`; at a restart, it fills them all."""
    # Flat and not in bytes, which is all that LiteRT can select.
    kind = tf.int32 if frames.dtype == tf.uint8 else frames.dtype
    old, new = (tf.cast(flatten(part), kind) for part in (frames, newest))
    shifted = tf.concat([old[:, new.shape[1] :], new], 1)
    stack = select(restart, tf.tile(new, [1, frames.shape[1]]), shifted)
    return tf.reshape(tf.cast(stack, frames.dtype), [-1, *frames.shape[1:]])


def _compress(reward: tf.Tensor) -> tf.Tensor:
    """Keep rewards within [-1, 1] as they are, and let larger ones grow as their logarithm."""
    size = tf.maximum(tf.abs(reward), 1.0)
    return reward / size * (1 + tf.math.log(size))
