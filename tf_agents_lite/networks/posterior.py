"""The networks of `network=posterior`, for independent arms."""

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    ARM_SQUARES,
    HORIZON,
    NEXT_PULLS,
    STAKES,
    Tensors,
)
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.networks.blocks import MLP, dense
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.ops import allocation, posterior
from tf_agents_lite.ops.allocation import FEATURES, Beliefs, Outlook
from tf_agents_lite.spaces import MASK


def posterior_network(architecture: Architecture, custom: CustomEncoders) -> Network:
    """A run keeps the features of the `preprocessing_version` that it began with."""
    is_current = architecture.settings.preprocessing_version > 2
    return (AllocationNetwork if is_current else PosteriorNetwork)(architecture, custom)


class _SharedByArms(Network):
    """Dense layers, shared by all arms, turn what is believed of each arm into its logit.

    The arms' totals hold all that the past tells, so it needs no memory.
    """

    value_outputs: int

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, has_critic = architecture.settings, not architecture.outputs.why_no_values
        self.mlp = MLP(settings)
        self.policy = dense(2, gain=0.01)
        self.critic = MLP(settings) if has_critic else None
        self.value = dense(self.value_outputs, gain=0.01) if has_critic else None
        self.carry_spec = {}
        self._create_weights()

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.critic, self.value]

    def example_inputs(self) -> Tensors:
        return dict.fromkeys((ARM_PULLS, ARM_REWARDS, ARM_SQUARES), tf.zeros((1, self.heads.size)))


class AllocationNetwork(_SharedByArms):
    """The shipped policy's network. Where there is a prior, it starts with the shipped weights."""

    value_outputs = 2

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        if architecture.problem and architecture.problem.has_prior:
            self._start_from_shipped_policy()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        problem, pulls = self.architecture.problem, inputs[ARM_PULLS]
        assert problem is not None
        spent = ops.sum(pulls, 1, keepdims=True)
        ones = ops.ones_like(spent)
        horizon = inputs.get(HORIZON, ones * (problem.pulls if problem.has_prior else 0))
        batch = inputs[NEXT_PULLS][:, None] if NEXT_PULLS in inputs else ones * problem.batch
        mask = ops.cast(inputs[MASK], "float32") if MASK in inputs else ops.ones_like(pulls)
        outlook = Outlook(spent, horizon, ops.maximum(batch, 1.0))
        standing = allocation.standing_of(self._beliefs(inputs, outlook), outlook, mask, ops)
        features = standing.features
        hidden = self.mlp(ops.reshape(features, (-1, FEATURES)), training=training)
        outputs = ops.reshape(self.policy(hidden), (-1, self.heads.size, 2))
        logits = allocation.logits_of(standing, outputs, ops)
        if self.critic is None or self.value is None:
            return self._output(inputs, logits, None, {})

        # The critic is also told what only the simulator knows, which the logits never see.
        unknown = [ops.zeros_like(pulls), 0 * ones, ops.maximum(1 - spent / problem.pulls, 0.0)]
        told = inputs[STAKES] if STAKES in inputs else ops.concatenate(unknown, 1)
        stakes, lost, left = told[:, :-2], told[:, -2:-1], told[:, -1:]
        least = ops.min(ops.where(mask > 0, stakes, 1e30), 1, keepdims=True)
        groups = [mask, standing.leads, ops.where(stakes > least, 0.0, mask)]
        weights = ops.stack(groups, 1)  # all arms, the leaders and the best
        weights = weights / ops.sum(weights, 2, keepdims=True)
        at_stake = ops.sum(weights[:, :2] * stakes[:, None], 2)
        seen = [
            ops.reshape(ops.matmul(weights, features), (-1, 3 * FEATURES)),
            ops.log(0.1 + ops.maximum(ops.concatenate([at_stake, lost, left], 1), 0.0)),
        ]
        value = self.value(self.critic(ops.concatenate(seen, 1), training=training))
        value = (
            value[:, 0] * ops.sqrt(left[:, 0]) - ops.sigmoid(3 * value[:, 1] - 2) * at_stake[:, 1]
        )
        return self._output(inputs, logits, value, {})

    def _start_from_shipped_policy(self) -> None:
        """Unless the user has asked for other layers."""
        settings, shipped = self.architecture.settings, allocation.shipped_layers()
        sizes = [layer.shape[1] for layer in shipped[:-1]]
        is_plain = settings.activation == "tanh" and not self.mlp.norms
        if is_plain and list(settings.hidden_sizes) == sizes:
            for layer, weights in zip([*self.mlp.dense, self.policy], shipped, strict=True):
                layer.set_weights([weights[:-1], weights[-1]])

    def _beliefs(self, inputs: Tensors, outlook: Outlook) -> Beliefs:
        problem, pulls, rewards = self.architecture.problem, inputs[ARM_PULLS], inputs[ARM_REWARDS]
        if problem and problem.has_prior:
            return allocation.beliefs_with_prior(problem, pulls, rewards, ops)
        means = rewards / ops.maximum(pulls, 1.0)
        scatter = ops.maximum(inputs[ARM_SQUARES] - rewards * means, 0.0)
        # Measured from the highest, equal means stay exactly equal through all the sums.
        means = means - ops.max(ops.where(pulls > 0, means, -1e30), 1, keepdims=True)
        means = ops.where(pulls > 0, means, 0.0)
        noise = allocation.noise_of(pulls, means, scatter, ops.maximum(pulls - 1, 0.0), ops)
        return allocation.beliefs_without_prior(pulls, means, noise, outlook, ops)


class PosteriorNetwork(_SharedByArms):
    """That of `preprocessing_version` 1 and 2, which needs a prior."""

    value_outputs = 1

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        problem, pulls = self.architecture.problem, inputs[ARM_PULLS]
        assert problem is not None
        spent = ops.sum(pulls, 1, keepdims=True)
        beliefs = posterior.posterior_of(problem, pulls, inputs[ARM_REWARDS], spent, ops)
        hidden = self.mlp(
            ops.reshape(beliefs.features, (-1, posterior.FEATURES)), training=training
        )
        outputs = ops.reshape(self.policy(hidden), (-1, self.heads.size, 2))
        logits = posterior.index_logits(beliefs, outputs, ops)
        if self.critic is None or self.value is None:
            return self._output(inputs, logits, None, {})
        value = self.value(self.critic(ops.mean(beliefs.features, 1), training=training))
        left = ops.maximum(1 - spent / problem.pulls, 0.0)
        return self._output(inputs, logits, (value * left)[:, 0], {})
