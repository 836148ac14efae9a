"""An actor is a network with all that surrounds it when it acts: frame stack, meta inputs, memory.

Training, evaluation, `Policy.act` and exports all go through `Actor.step`.
"""

import abc
import hashlib

import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import PolicyInput, PolicyStep, Tensors, Variables
from tf_agents_lite.networks import architecture as keys
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders, UnfitEncoderError
from tf_agents_lite.networks.factory import make_network
from tf_agents_lite.networks.memory import without_caches
from tf_agents_lite.networks.network import Network
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.ops.shapes import flatten


class Actor(abc.ABC):
    """Of one agent or several. Its state is a flat dict of `[N, ...]` tensors, zero at first."""

    networks: list[Network]
    weights: Variables
    noise_size: int  # uniform random numbers that it consumes to sample an action
    stochastic = False  # whether it samples its actions, where the user does not say

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        self.architecture = architecture
        self.custom = custom
        self.spec = architecture.spec
        self.settings = architecture.settings
        self.convolves = convolves(self.spec, self.settings)

    @abc.abstractmethod
    def initial_state(self, size: int) -> Tensors: ...

    @abc.abstractmethod
    def step(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor | None = None
    ) -> PolicyStep:
        """Sample an action with `noise` `[N, noise_size]`, or without it take the likeliest."""

    @abc.abstractmethod
    def probabilities(self, step: PolicyStep) -> Tensors:
        """Return those of each discrete leaf of the action, `[N, choices]`."""

    @abc.abstractmethod
    def value(self, step: PolicyStep) -> tf.Tensor:
        """Return `[N]`, or `[N, agents]`, in the units of the environment's reward."""

    @abc.abstractmethod
    def carry(self, state: Tensors) -> Tensors:
        """Return the part of `state` that is recurrent memory."""

    @abc.abstractmethod
    def initialize_statistics(self, policy_input: PolicyInput, strategy: Strategy) -> None:
        """Begin the statistics of observations, or the first update would see raw units."""

    def memory(self, state: Tensors) -> Tensors:
        """Return what `state` holds of the past, for those who study it."""
        return without_caches(self.carry(state))

    def blank_input(self, size: int) -> PolicyInput:
        observed = self.spec.observed.items()
        observation = {name: tf.zeros((size, *shape), dtype) for name, (shape, dtype) in observed}
        return PolicyInput(observation, tf.zeros([size]), tf.ones([size], tf.bool))

    def finalize(self) -> None:
        """Call after assigning weights, since some layers compute from cached copies."""
        finalize(self.networks)

    def checksum(self) -> str:
        """Return a hash of the weights, to tell at a glance whether two processes hold the same."""
        digest = hashlib.sha256()
        for _, weight in sorted(self.weights.items()):
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()[:16]


class SingleAgentActor(Actor):
    def __init__(self, architecture: Architecture, custom: CustomEncoders, seed: int = 0) -> None:
        super().__init__(architecture, custom)
        leaves = self.spec.observation.leaves
        try:
            self.network = make_network(architecture, custom, seed)
        except UnfitEncoderError as error:
            custom.use_own_shapes(leaves, self.settings, error)
            self.network = make_network(architecture, custom, seed)
        if custom.raw != self.network.preprocessor.raw:  # known only once its encoder is built
            self.network = make_network(architecture, custom, seed)
        self.networks = [self.network]
        self.weights = self.network.saved_weights()
        self.noise_size = self.network.heads.noise_size
        self._stacked = [leaf.name for leaf in leaves if self.settings.frame_stack > 1]

    def initial_state(self, size: int) -> Tensors:
        state = self._first_memory(size)
        for name in self._stacked:
            shape, dtype = self.spec.observed[name]
            state[f"frames_{name}"] = tf.zeros((size, self.settings.frame_stack, *shape), dtype)
        if self.architecture.reads_last_action:
            state[keys.LAST_ACTION] = tf.zeros([size, self.network.heads.feature_size])
        if state:  # `step` counts within the episode, and is 0 only before the first
            state |= dict.fromkeys(("step", "episode"), tf.zeros([size], tf.int32))
        return state

    def step(
        self,
        state: Tensors,
        policy_input: PolicyInput,
        noise: tf.Tensor | None = None,
        sample: Tensors | None = None,
    ) -> PolicyStep:
        """If `sample` is given, it is the action taken."""
        state, inputs = self._network_inputs(state, policy_input)
        output, heads = self.network(inputs, self.carry(state)), self.network.heads
        sample = sample or heads.choose(output.parameters, noise)
        state = state | output.carry
        if self.architecture.reads_last_action:
            state[keys.LAST_ACTION] = heads.features(sample)
        computed = (output.parameters, output.value, inputs, output.features)
        action = heads.to_env(sample)
        return PolicyStep(state, action, sample, *computed, stream_values=output.stream_values)

    def probabilities(self, step: PolicyStep) -> Tensors:
        return self.network.heads.probabilities(step.parameters)

    def value(self, step: PolicyStep) -> tf.Tensor:
        return self.network.in_reward_units(self.network.state_value(step))

    def carry(self, state: Tensors) -> Tensors:
        return {name: state[name] for name in self.network.carry_spec}

    def initialize_statistics(self, policy_input: PolicyInput, strategy: Strategy) -> None:
        _, inputs = self._network_inputs(self.initial_state(len(policy_input.reward)), policy_input)
        inputs = {name: part[None] for name, part in inputs.items()}
        self.network.preprocessor.initialize(inputs, strategy)

    def starts_trial(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        """`[N]`: whether memory is cleared before this input."""
        starts = policy_input.episode_start
        if self.settings.episodes_per_trial > 1:
            starts &= self.in_last_episode(state)
        return ops.equal(state["step"], 0) | starts

    def in_last_episode(self, state: Tensors) -> tf.Tensor:
        """`[N]`: whether the end of this episode is the end of the trial."""
        return state["episode"] >= self.settings.episodes_per_trial - 1

    def _first_memory(self, size: int) -> Tensors:
        return self.network.initial_carry(size)

    def _network_inputs(self, state: Tensors, policy_input: PolicyInput) -> tuple[Tensors, Tensors]:
        """Advance the counters and the frame stack. Returns the state and the network's inputs."""
        inputs = dict(policy_input.observation)
        if not state:
            return state, inputs
        starts = inputs[keys.STARTS] = self.starts_trial(state, policy_input)
        new_episode = policy_input.episode_start | starts
        step = ops.where(new_episode, 0, state["step"])
        episode = ops.where(starts, 0, state["episode"] + ops.cast(new_episode, "int32"))
        state = {**state, "step": step + 1, "episode": episode}
        for name in self._stacked:
            key = f"frames_{name}"
            inputs[name] = state[key] = _pushed(state[key], inputs[name], new_episode)
        if self.architecture.reads_last_action:
            inputs[keys.LAST_ACTION] = ops.where(starts[:, None], 0.0, state[keys.LAST_ACTION])
        if self.settings.meta:
            horizon = self.settings.meta_horizon or self.spec.time_limit or keys.DEFAULT_HORIZON
            within = ops.cast(ops.minimum(step, horizon - 1), "float32") / horizon
            passed = ops.cast(episode, "float32") + within
            inputs[keys.TIME] = passed / self.settings.episodes_per_trial
            inputs[keys.NEW_EPISODE] = ops.cast(new_episode, "float32")
            reward = self.network.reward_feature(policy_input.reward)
            inputs[keys.LAST_REWARD] = ops.where(starts, 0.0, reward)
        return state, inputs


def _pushed(frames: tf.Tensor, newest: tf.Tensor, restart: tf.Tensor) -> tf.Tensor:
    """Shift `newest` `[N, ...]` into `frames` `[N, K, ...]`. At a restart, it fills them all."""
    # Flat and not in bytes, which is all that LiteRT can select.
    kind = "int32" if frames.dtype == "uint8" else frames.dtype
    old, new = (ops.cast(flatten(part), kind) for part in (frames, newest))
    shifted = ops.concatenate([old[:, new.shape[1] :], new], 1)
    stack = ops.where(restart[:, None], ops.tile(new, [1, frames.shape[1]]), shifted)
    return ops.reshape(ops.cast(stack, frames.dtype), (-1, *frames.shape[1:]))
