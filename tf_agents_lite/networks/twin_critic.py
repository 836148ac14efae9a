"""The network of SAC and TD3: a policy, and two critics of an observation and an action."""

import dataclasses
import math

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyStep, Tensors
from tf_agents_lite.networks.architecture import Architecture, TwinCritics
from tf_agents_lite.networks.blocks import Block, dense, sublayers
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import Encoder
from tf_agents_lite.networks.heads import DeterministicHead, Head, SquashedGaussianHead
from tf_agents_lite.networks.network import CONDITIONING, Network, NetworkOutput
from tf_agents_lite.networks.normalizers import Damping
from tf_agents_lite.networks.torso import FeedbackProducts, Torso
from tf_agents_lite.ops.shapes import concatenate, merge_time
from tf_agents_lite.spaces import Leaf

MEMORY = "memory"  # among the inputs: the recurrent core's output, if it is known already
_INTERACTION = 8  # how much sooner the choices' joint effects are learned than without it


class QFunction(Block):
    """Dense layers with batch normalisation and weights of unit norm (Palenicek et al. 2025).

    Discrete choices scale the last layer's features, by one factor for each component. So the value
    is linear in each component's indicators, and given independent probabilities in their place,
    it is the exact expectation. With one component, this is a dueling head.
    """

    def __init__(self, settings: NetworkSettings, choices: Tensors, has_cost: bool) -> None:
        """`choices` are examples of the action's discrete leaves, `[1, components, choices]`."""
        super().__init__()
        sizes = settings.hidden_sizes
        self.dense = [dense(size, gain=1.0) for size in sizes]
        # Above 0 at first, or where the observation never varies, no gradient would pass a ReLU.
        options = {"momentum": 0.9, "beta_initializer": keras.initializers.Constant(0.1)}
        is_normalized = settings.critic_version > 1
        self.norms = [keras.layers.BatchNormalization(**options) for _ in sizes if is_normalized]
        self.value, self.effects = _new_head(choices, sizes)
        self.cost_value = None
        if has_cost:
            self.cost_value, self.cost_effects = _new_head(choices, sizes)
        self.activation = keras.activations.get(settings.activation)

    def call(
        self,
        features: tf.Tensor,
        choices: list[tf.Tensor],
        training: bool,
        replayed: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """`features` `[B, F]` and `choices`, in the order of their names, to `[B]`.

        With a value of the costs, it is `[B, 2]`, and that comes second. Given `replayed` features
        `[B, F]`, each layer is normalised by their statistics.
        """
        for index, layer in enumerate(self.dense):
            features = layer(features)
            if not self.norms:
                features *= ops.rsqrt(ops.mean(ops.square(features), -1, keepdims=True) + 1e-6)
            elif replayed is None:
                features = self.norms[index](features, training=training)
            else:
                replayed = layer(replayed)
                features = _normalized(features, self.norms[index], like=replayed)
                replayed = self.activation(_normalized(replayed, self.norms[index], like=replayed))
            features = self.activation(features)
        value = _head(self.value, self.effects, features, choices)
        if self.cost_value is None:
            return value
        return ops.stack([value, _head(self.cost_value, self.cost_effects, features, choices)], 1)

    def normalize_weights(self) -> None:
        """Normalisation hides their size, but as they grew, each step would change them less."""
        for layer in self.dense if self.norms else ():
            layer.kernel.assign(tf.math.l2_normalize(layer.kernel, 0))


def _normalized(features: tf.Tensor, norm: keras.Layer, like: tf.Tensor) -> tf.Tensor:
    """Apply a batch normalisation to `features` `[B, F]` with the statistics of another batch.

    No row of a batch is over `sqrt(B - 1)` standard deviations from its mean, so these are held to
    that too. Otherwise an unusual row gets a target that the critic cannot reach, and it diverges.
    """
    mean, variance = ops.moments(like, axes=[0])
    limit = math.sqrt(like.shape[0] - 1)
    standardized = (features - mean) * ops.rsqrt(variance + norm.epsilon)
    return ops.clip(standardized, -limit, limit) * norm.gamma + norm.beta


def _new_head(
    choices: Tensors, sizes: tuple[int, ...]
) -> tuple[keras.Layer, dict[str, keras.Layer]]:
    small = keras.initializers.RandomNormal
    return dense(1, gain=0.1), {
        name: keras.layers.EinsumDense(
            "bkc,kch->bkh", (x.shape[1], sizes[-1]), kernel_initializer=small(stddev=0.01)
        )
        for name, x in choices.items()
    }


def _head(
    last: keras.Layer, layers: dict[str, keras.Layer], features: tf.Tensor, choices: list[tf.Tensor]
) -> tf.Tensor:
    """The value `[B]` by a `last` layer, with the effects of the `choices` by their `layers`."""
    value = last(features)[:, 0]
    if not choices:
        return value
    pairs = zip(sorted(layers), choices, strict=True)
    effects = ops.concatenate([layers[name](choice) for name, choice in pairs], 1)
    gain = _INTERACTION / effects.shape[1]
    return value + ops.sum(features * (ops.prod(1 + gain * effects, 1) - 1), -1) / gain


class TwinCritic(Block):
    """Two Q-functions on one encoder. They take actions in the form of `for_critic`."""

    def __init__(
        self, encoder: Encoder, settings: NetworkSettings, action: Tensors, has_cost: bool = False
    ) -> None:
        super().__init__()
        self._encoder = encoder  # saved under the network's name for it
        choices = {name: part for name, part in action.items() if len(part.shape) == 3}
        self._boxes, self._choices = sorted(action.keys() - choices.keys()), sorted(choices)
        self.q_functions = [QFunction(settings, choices, has_cost) for _ in range(2)]

    def call(
        self,
        prepared: Tensors,
        action: Tensors,
        replayed: tuple[Tensors, Tensors] | None = None,
        training: bool = False,
    ) -> list[tf.Tensor]:
        """Return both values `[B]` of `action`, given the network's `prepare`d inputs.

        A target gives the `replayed` inputs and action whose values it is for, and is normalised
        by their statistics, as those values are. Its own would hide how much better than the
        replay's the policy's actions are, and moving ones would lack the batch's noise.
        """
        features = self._features(prepared, action, training)
        like = None if replayed is None else self._features(*replayed, training=False)
        choices = [action[name] for name in self._choices]
        return [q(features, choices, training=training, replayed=like) for q in self.q_functions]

    def _features(self, prepared: Tensors, action: Tensors, training: bool) -> tf.Tensor:
        """The first layer's input, `[B, F]`."""
        parts = [self._encoder(prepared, training=training), *(action[x] for x in self._boxes)]
        parts += [prepared[CONDITIONING]] if CONDITIONING in prepared else []
        return concatenate(parts)


class TwinCriticNetwork(Network):
    """Calling it runs the policy alone. With `shared_network`, the policy reads through the
    critic's encoder, which only the critic's loss trains (Yarats et al. 2019). So it is with a
    memory, whose output the policy and the critics read beside the observation."""

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, preprocessor = architecture.settings, self.preprocessor
        prepared = preprocessor(preprocessor.example_inputs())
        self.dampings = {
            name: Damping(prepared[name].shape[1])
            for name in preprocessor.standardized_vectors()
            if settings.critic_version > 1 and not settings.has_own_encoder
        }
        encoder = Encoder(self.preprocessor, settings, custom)
        feedforward = dataclasses.replace(settings, memory="none", memory_norm=False, meta_clock=0)
        self.torsos = {"actor": Torso("actor", encoder, feedforward)}
        self.policy = dense(self.heads.size, gain=0.01)
        self.critic_encoder = self.memory = None
        if not settings.shared_network:
            self.critic_encoder = encoder = Encoder(self.preprocessor, settings, custom)
        if settings.memory != "none":
            shallow = dataclasses.replace(settings, hidden_sizes=(settings.memory_size,))
            own_encoder = Encoder(self.preprocessor, settings, custom)
            products = None
            if settings.meta_products:
                products = FeedbackProducts(self.preprocessor, settings, self.heads.size, MEMORY)
            self.memory = Torso(MEMORY, own_encoder, shallow, products)
        self.carry_spec = self.memory.carry_spec if self.memory else {}
        inputs = self.example_inputs()
        output = self(inputs, self.initial_carry(1))
        action = self.heads.for_critic(self.heads.choose(output.parameters, None))
        assert isinstance(architecture.outputs, TwinCritics)
        self.critic = TwinCritic(encoder, settings, action, architecture.outputs.cost_value)
        self.critic(self.prepare(inputs | {MEMORY: output.features}), action)
        self.normalize_weights()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        """The output's `features` are the memory's."""
        remembered, carry = inputs.get(MEMORY), carry or {}
        if self.memory and remembered is None:
            remembered, carry = self.remember(inputs, carry, length, training)
        prepared = self.prepare(inputs | {MEMORY: remembered})
        hidden, _ = self.torsos["actor"](prepared, {}, {}, [], length=length, training=training)
        output = self._output(inputs, self.policy(hidden["top"]), None, carry)
        return output._replace(features=remembered)

    def remember(
        self, inputs: Tensors, carry: Tensors, length: int, training: bool = False
    ) -> tuple[tf.Tensor, Tensors]:
        """Return the memory's outputs `[length * B, units]`, and its last carry."""
        assert self.memory is not None
        prepared = self._damped(super().prepare(inputs))
        hidden, carry = self.memory(prepared, inputs, carry, [], length=length, training=training)
        return hidden["top"], carry

    def prepare(self, inputs: Tensors) -> Tensors:
        prepared = self._damped(super().prepare(inputs))
        if self.memory:
            others = [prepared[CONDITIONING]] if CONDITIONING in prepared else []
            prepared[CONDITIONING] = concatenate([*others, inputs[MEMORY]])
        return prepared

    def update_statistics(
        self, inputs: Tensors, strategy: Strategy, is_real: tf.Tensor | None = None
    ) -> None:
        super().update_statistics(inputs, strategy, is_real)
        for name, damping in self.dampings.items():
            damping.update(self.preprocessor(merge_time(inputs))[name])

    def new_head(self, leaf: Leaf, settings: NetworkSettings) -> Head:
        if not leaf.is_box:
            return super().new_head(leaf, settings)
        if self.architecture.outputs == TwinCritics(is_deterministic=True):
            return DeterministicHead(leaf, settings, spreads=1)
        return SquashedGaussianHead(leaf, settings)

    def state_value(self, step: PolicyStep) -> tf.Tensor:
        """The lower of the two values of the policy's likeliest action."""
        action = self.heads.for_critic(self.heads.choose(step.parameters, None))
        prepared = self.prepare(step.inputs | {MEMORY: step.features})
        lower = ops.minimum(*self.critic(prepared, action))
        return lower[:, 0] if len(lower.shape) == 2 else lower

    def value_places(self) -> list[str]:
        last = ["value", *(f"effects/{name}" for name in self.critic.q_functions[0].effects)]
        return [f"critic/q_functions/{index}/{place}" for index in (0, 1) for place in last]

    def normalize_weights(self) -> None:
        for q_function in self.critic.q_functions:
            q_function.normalize_weights()

    def batch_norms(self) -> list[keras.Layer]:
        """Not the Q-functions' own, which do use a batch's statistics."""
        own = sublayers(self.critic.q_functions)
        return [layer for layer in super().batch_norms() if layer not in own]

    def policy_layers(self) -> list[keras.Layer]:
        """Return the layers that the policy's loss trains."""
        torso = self.torsos["actor"]
        layers = [torso.mlp if self.critic_encoder is None else torso, self.policy]
        return [layer for layer in layers if layer.trainable_weights]

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.critic_encoder, *self.critic.q_functions]

    def _damped(self, prepared: Tensors) -> Tensors:
        return prepared | {name: damp(prepared[name]) for name, damp in self.dampings.items()}
