"""The network of SAC and TD3: a policy, and two critics of an observation and an action."""

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyStep, Tensors
from tf_agents_lite.networks.architecture import Architecture, TwinCritics
from tf_agents_lite.networks.blocks import Block, dense
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import Encoder
from tf_agents_lite.networks.heads import DeterministicHead, Head, SquashedGaussianHead
from tf_agents_lite.networks.network import CONDITIONING, Network, NetworkOutput
from tf_agents_lite.networks.torso import Torso
from tf_agents_lite.ops.shapes import concatenate
from tf_agents_lite.spaces import Leaf


class QFunction(Block):
    """Dense layers whose outputs are scaled to a root mean square of 1 before each activation.

    That bounds the value of actions that were never tried, and allows a high learning rate.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.dense = [dense(size, gain=1.0) for size in settings.hidden_sizes]
        self.value = dense(1, gain=0.1)
        self.activation = keras.activations.get(settings.activation)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """`[B, F]` to `[B]`."""
        for layer in self.dense:
            features = layer(features)
            mean_square = ops.mean(ops.square(features), -1, keepdims=True)
            features = self.activation(features * ops.rsqrt(mean_square + 1e-6))
        return self.value(features)[:, 0]


class TwinCritic(Block):
    """Two Q-functions on one encoder."""

    def __init__(self, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__()
        self._encoder = encoder  # saved under the network's name for it
        self.q_functions = [QFunction(settings), QFunction(settings)]

    def call(self, prepared: Tensors, action: Tensors, training: bool = False) -> list[tf.Tensor]:
        """Return both values `[B]` of a sampled `action`, given the network's `prepare`d inputs."""
        parts = [action[name] for name in sorted(action)]
        parts += [prepared[CONDITIONING]] if CONDITIONING in prepared else []
        features = concatenate([self._encoder(prepared, training=training), *parts])
        return [q_function(features) for q_function in self.q_functions]


class TwinCriticNetwork(Network):
    """Calling it runs the policy alone. With `shared_network`, the policy reads through the
    critic's encoder, which only the critic's loss trains (Yarats et al. 2019)."""

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings = architecture.settings
        encoder = Encoder(self.preprocessor, settings, custom)
        self.torsos = {"actor": Torso("actor", encoder, settings)}
        self.policy = dense(self.heads.size, gain=0.01)
        self.critic_encoder = None
        if not settings.shared_network:
            self.critic_encoder = encoder = Encoder(self.preprocessor, settings, custom)
        self.critic = TwinCritic(encoder, settings)
        self.carry_spec = {}
        inputs = self.example_inputs()
        self.critic(self.prepare(inputs), self.heads.choose(self(inputs).parameters, None))

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        prepared = self.prepare(inputs)
        hidden, _ = self.torsos["actor"](prepared, inputs, {}, [], length=length, training=training)
        return self._output(inputs, self.policy(hidden["top"]), None, {})

    def new_head(self, leaf: Leaf, settings: NetworkSettings) -> Head:
        if self.architecture.outputs == TwinCritics(is_deterministic=True):
            return DeterministicHead(leaf, settings, spreads=1)
        return SquashedGaussianHead(leaf, settings)

    def state_value(self, step: PolicyStep) -> tf.Tensor:
        """The lower of the two values of the policy's likeliest action."""
        action = self.heads.choose(step.parameters, None)
        return ops.minimum(*self.critic(self.prepare(step.inputs), action))

    def policy_layers(self) -> list[keras.Layer]:
        """Return the layers that the policy's loss trains."""
        torso = self.torsos["actor"]
        layers = [torso.mlp if self.critic_encoder is None else torso, self.policy]
        return [layer for layer in layers if layer.trainable_weights]

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.critic_encoder, *self.critic.q_functions]
