"""A network for independent arms whose prior is known."""

import keras
from keras import ops

from tf_agents_lite.data import ARM_PULLS, ARM_REWARDS, Tensors
from tf_agents_lite.networks.allocation import AllocationNetwork
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import MLP, dense
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.ops.posterior import FEATURES, index_logits, posterior_of


def posterior_network(architecture: Architecture, custom: CustomEncoders) -> Network:
    """A run keeps the features of the `preprocessing_version` that it began with."""
    is_current = architecture.settings.preprocessing_version > 2
    return (AllocationNetwork if is_current else PosteriorNetwork)(architecture, custom)


class PosteriorNetwork(Network):
    """Dense layers, shared by all arms, turn each arm's posterior into an index.

    The posterior holds all that the past tells, so it needs no memory, and neither the order of
    the rewards nor their number in a step matters.
    """

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, has_critic = architecture.settings, not architecture.outputs.why_no_values
        self.mlp = MLP(settings)
        self.policy = dense(2, gain=0.01)
        self.critic = MLP(settings) if has_critic else None
        self.value = dense(1, gain=0.01) if has_critic else None
        self.carry_spec = {}
        self._create_weights()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        problem, pulls = self.architecture.problem, inputs[ARM_PULLS]
        assert problem is not None
        spent = ops.sum(pulls, 1, keepdims=True)
        posterior = posterior_of(problem, pulls, inputs[ARM_REWARDS], spent, ops)
        hidden = self.mlp(ops.reshape(posterior.features, (-1, FEATURES)), training=training)
        outputs = ops.reshape(self.policy(hidden), (-1, self.heads.size, 2))
        logits = index_logits(posterior, outputs, ops)
        if self.critic is None or self.value is None:
            return self._output(inputs, logits, None, {})
        value = self.value(self.critic(ops.mean(posterior.features, 1), training=training))
        left = ops.maximum(1 - spent / problem.pulls, 0.0)
        return self._output(inputs, logits, (value * left)[:, 0], {})

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.critic, self.value]

    def example_inputs(self) -> Tensors:
        return dict.fromkeys((ARM_PULLS, ARM_REWARDS), ops.zeros((1, self.heads.size)))
