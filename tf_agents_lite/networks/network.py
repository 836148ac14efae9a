"""The base class of the networks that policies act with."""

import abc
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend import keras_internals
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyStep, Tensors, Variables
from tf_agents_lite.networks.action_heads import ActionHeads
from tf_agents_lite.networks.architecture import (
    FEEDBACK,
    LAST_ACTION,
    STARTS,
    Architecture,
)
from tf_agents_lite.networks.blocks import Block, named_weights, read, sublayers
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.heads import FORBIDDEN_Q, GreedyHead, Head, policy_head
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.networks.reward_units import RewardInput
from tf_agents_lite.ops.shapes import concatenate, flatten, merge_time, split_time
from tf_agents_lite.spaces import MASK, Leaf

CONDITIONING = "conditioning"  # among prepared inputs: the architecture's one-hots, joined


class NetworkOutput(NamedTuple):
    """Each part is `[B, ...]`. From `Network.unroll`, all but the carry are `[T, B, ...]`."""

    parameters: Tensors  # of each head's distribution
    value: tf.Tensor  # zeros without a critic
    carry: Tensors  # the memory after the last step
    features: tf.Tensor | None = None  # the policy's, before its memory
    stream_values: Tensors = {}  # noqa: RUF012  # of any further reward streams, by name


class Network(Block, keras.Model, abc.ABC):
    """`network(inputs, carry, training=...)` takes one step, and `unroll` a sequence of them."""

    carry_spec: dict[str, tf.TensorSpec]  # of the memory's parts, without the batch axis

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__()
        self.architecture = architecture
        leaves, settings = architecture.spec.observation.leaves, architecture.settings
        self.heads = ActionHeads(architecture.spec, settings, self.new_head)
        self.preprocessor = Preprocessor(leaves, settings, custom.readings, custom.raw)
        self._value_scale = keras.Variable(1.0, trainable=False)
        measures_rewards = settings.preprocessing_version > 2
        self.reward_input = RewardInput() if measures_rewards and settings.meta else None
        # What the critic's output leaves out of a return, in the environment's reward.
        self.value_offset = keras.Variable(0.0, trainable=False) if measures_rewards else None
        self.previous: Callable[[], Any] = lambda: None  # hidden from Keras, which would train it

    def new_head(self, leaf: Leaf, settings: NetworkSettings) -> Head:
        """Return the distribution of one leaf of the action."""
        return policy_head(leaf, settings)

    def prepare(self, inputs: Tensors) -> Tensors:
        """Return the preprocessed observation `[B, ...]`, with any `CONDITIONING` `[B, F]`."""
        parts = []
        for name, (size, fixed) in self.architecture.conditioning.items():
            if fixed is None:
                parts.append(inputs[name])
            else:
                rows = flatten(inputs[self.preprocessor.leaves[0].name])[:, 0]
                parts.append(ops.one_hot(ops.zeros_like(rows, "int32") + fixed, size))
        return self.preprocessor(inputs) | ({CONDITIONING: concatenate(parts)} if parts else {})

    def reward_feature(self, reward: tf.Tensor) -> tf.Tensor:
        """Return the environment's `reward` `[B]` as a meta policy's input.

        Once rescaled, those within [-1, 1] stay as they are, and others grow as their logarithm.
        """
        reward = reward if self.reward_input is None else self.reward_input(reward)
        size = ops.maximum(ops.abs(reward), 1.0)
        return reward / size * (1 + ops.log(size))

    def q_values(self, step: PolicyStep) -> tf.Tensor | None:
        """Return each action's value `[B, actions]` in the reward's units, if it has such."""
        return None

    @property
    def value_scale(self) -> keras.Variable:
        """What one unit of the critic's output is in the environment's reward."""
        return self._value_scale

    def set_value_offset(self, offset: tf.Tensor) -> None:
        assert self.value_offset is not None  # only versions that have it remove an offset
        self.value_offset.assign(offset)

    def in_reward_units(self, values: tf.Tensor) -> tf.Tensor:
        """Turn the critic's outputs into returns of the environment's reward."""
        values = values * read(self.value_scale, values)
        return values if self.value_offset is None else values + read(self.value_offset, values)

    def statistics(self) -> list[keras.Variable]:
        """Return the weights that say what units its rewards and values have."""
        offset = [] if self.value_offset is None else [self.value_offset]
        of_input = [] if self.reward_input is None else self.reward_input.weights
        return [self.value_scale, *offset, *of_input]

    def saved_weights(self) -> Variables:
        """Return all that a saved policy holds, with the weights of any frozen columns."""
        own = named_weights(self, "network") | {"value_scale": self.value_scale}
        return own | named_weights(self.previous() and self.previous().saved_weights(), "previous")

    @abc.abstractmethod
    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        """Run over `inputs` `[length * B, ...]`, time-major, from the memory `carry` `[B, ...]`."""

    @abc.abstractmethod
    def critic_layers(self) -> Sequence[keras.Layer | None]:
        """Return the layers that only the critic uses, with None for any that it lacks."""

    def value_places(self) -> list[str]:
        """Name the layers whose outputs are in the units of values, as saved weights do."""
        return ["value"]

    def critic_weights(self) -> list[keras.Variable]:
        layers = filter(None, self.critic_layers())
        return [weight for layer in layers for weight in layer.trainable_weights]

    def state_value(self, step: PolicyStep) -> tf.Tensor:
        """Return the value `[B]` of the observation that an actor's `step` acted on."""
        return step.value

    def unroll(self, inputs: Tensors, carry: Tensors, training: bool = False) -> NetworkOutput:
        """Run over `inputs` `[T, B, ...]`, from the memory `carry` `[B, ...]`."""
        length = next(iter(inputs.values())).shape[0]
        output = self(merge_time(inputs), carry, training=training, length=length)
        return split_time(output._replace(carry={}), length)._replace(carry=output.carry)

    def update_statistics(
        self, inputs: Tensors, strategy: Strategy, is_real: tf.Tensor | None = None
    ) -> None:
        """Add `inputs` `[T, B, ...]` to the normalisers, or those steps that are real `[T, B]`."""
        self.preprocessor.update(inputs, strategy, is_real)

    def layer_state(self) -> list[keras.Variable]:
        """Return the weights that layers change by themselves in training mode."""
        ours = set(map(id, (*self.preprocessor.weights, *self.heads.weights, *self.statistics())))
        layers = (x for x in sublayers([self]) if x.trainable and not isinstance(x, RunningMoments))
        own = (weight for layer in layers for weight in keras_internals.own_state(layer))
        return [weight for weight in own if id(weight) not in ours]

    def random_layers(self) -> list[keras.Layer]:
        """Return the layers, such as `Dropout`, that draw random numbers in training mode."""
        return list(filter(keras_internals.seed_generators, sublayers([self])))

    def batch_norms(self) -> list[keras.Layer]:
        return [x for x in sublayers([self]) if isinstance(x, keras.layers.BatchNormalization)]

    def on_moving_statistics(self) -> contextlib.AbstractContextManager[None]:
        """Within this, batch normalisation in training mode moves its statistics and uses those."""
        return _with_calls(self.batch_norms(), _tracking)

    def update_layer_state(
        self, inputs: Tensors, carry: Tensors, steps: tf.Tensor, strategy: Strategy
    ) -> None:
        """Run once in training mode over `inputs` `[T, B, ...]`, for `steps` gradient steps that
        did not. Batch statistics move as far as they would have in all those steps."""
        if not self.layer_state():
            return
        norms = self.batch_norms()
        moving = [(x.momentum, w, w + 0) for x in norms for w in (x.moving_mean, x.moving_variance)]
        with _with_calls(self.random_layers(), _inferring):  # or noise would count as variance
            self.unroll(inputs, carry, training=True)
        for momentum, weight, before in moving:
            gain = (1 - momentum**steps) / max(1 - momentum, 1e-9)
            weight.assign(before + gain * strategy.mean(weight - before))

    def initial_carry(self, size: int) -> Tensors:
        return {k: tf.zeros((size, *x.shape), x.dtype) for k, x in self.carry_spec.items()}

    def example_inputs(self) -> Tensors:
        """Return inputs `[1, ...]` of the right shapes and types."""
        inputs = self.preprocessor.example_inputs() | {STARTS: tf.ones([1], tf.bool)}
        if self.architecture.settings.meta:
            inputs |= dict.fromkeys(FEEDBACK, tf.zeros([1]))
        if self.architecture.reads_last_action:
            inputs[LAST_ACTION] = tf.zeros([1, self.heads.feature_size])
        conditioning = self.architecture.conditioning.items()
        return inputs | {name: tf.zeros([1, x.size]) for name, x in conditioning}

    def get_config(self) -> dict[str, Any]:
        return self.architecture.to_json()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Network":
        architecture = Architecture.from_json(config)
        return cls(architecture, CustomEncoders(None, architecture.encoders, custom_objects))

    def _create_weights(self) -> None:
        self(self.example_inputs(), self.initial_carry(1))

    def _output(
        self, inputs: Tensors, logits: tf.Tensor, value: tf.Tensor | None, carry: Tensors
    ) -> NetworkOutput:
        value = ops.zeros_like(logits[:, 0]) if value is None else value
        return NetworkOutput(self.heads.parameters(logits, inputs.get(MASK)), value, carry)


class ActionValueNetwork(Network, abc.ABC):
    """Its parameters are Q-values, and the value of a state is the best allowed one."""

    def new_head(self, leaf: Leaf, settings: NetworkSettings) -> Head:
        return GreedyHead(leaf)

    def q_values(self, step: PolicyStep) -> tf.Tensor:
        q = step.parameters["action"]
        return ops.where(q > FORBIDDEN_Q, self.in_reward_units(q), -np.inf)

    def _q_output(self, inputs: Tensors, q: tf.Tensor, carry: Tensors) -> NetworkOutput:
        output = self._output(inputs, q, None, carry)
        return output._replace(value=ops.max(output.parameters["action"], -1))


def _inferring(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return call(*args, **kwargs | {"training": False})


def _tracking(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("training"):
        call(*args, **kwargs)
    return _inferring(call, *args, **kwargs)


@contextlib.contextmanager
def _with_calls(layers: Sequence[keras.Layer], wrapper: Callable[..., Any]) -> Iterator[None]:
    """Change what `training=True` means to these layers, since Keras can only pass it to all."""
    calls = [(x, x.call) for x in layers if "training" in inspect.signature(x.call).parameters]
    try:
        for layer, call in calls:
            layer.call = functools.partial(wrapper, call)
        yield
    finally:
        for layer, call in calls:
            layer.call = call
