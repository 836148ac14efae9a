"""The usual networks: torsos under a policy's heads, or under Q-values."""

import abc

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import COST, INTRINSIC, Tensors
from tf_agents_lite.networks.architecture import (
    LAST_ACTION,
    ActorCritic,
    Architecture,
    QValues,
)
from tf_agents_lite.networks.blocks import dense, read
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import NODES, PRESENT, Encoder
from tf_agents_lite.networks.message_passing import NodeScorer
from tf_agents_lite.networks.network import ActionValueNetwork, Network, NetworkOutput
from tf_agents_lite.networks.normalizers import IGNORED, RunningMoments
from tf_agents_lite.networks.preprocessor import CLIP
from tf_agents_lite.networks.torso import FeedbackProducts, Torso
from tf_agents_lite.ops.shapes import flatten
from tf_agents_lite.spaces import STATE

_PREVIOUS = "previous_"  # before the names of a frozen column's carry

Column = dict[str, Tensors]  # hidden outputs `[T * B, ...]`, by torso and then by layer


class ColumnNetwork(Network, abc.ABC):
    """A torso for each of `roles`, which can draw on a progressive network's frozen columns."""

    def __init__(
        self, architecture: Architecture, custom: CustomEncoders, roles: tuple[str, ...]
    ) -> None:
        super().__init__(architecture, custom)
        settings, size = architecture.settings, self.heads.size

        def torso(role: str) -> Torso:
            products = None
            if settings.meta_products:
                products = FeedbackProducts(self.preprocessor, settings, size, role)
            return Torso(role, Encoder(self.preprocessor, settings, custom), settings, products)

        self.torsos = {role: torso(role) for role in roles}
        self.carry_spec = {k: v for x in self.torsos.values() for k, v in x.carry_spec.items()}
        if (before := architecture.previous) is not None:
            kind = QNetwork if isinstance(before.outputs, QValues) else ActorCriticNetwork
            with seeded(0):
                previous = kind(before, CustomEncoders())
            self.previous = lambda: previous
            self.carry_spec |= {_PREVIOUS + k: v for k, v in previous.carry_spec.items()}

    def columns(
        self, inputs: Tensors, carry: Tensors, training: bool, length: int
    ) -> tuple[list[Column], Tensors]:
        """Run the torsos of every column, oldest first. Also returns the carry of them all."""
        columns, last = self._frozen_columns(inputs, carry, length)
        prepared, own = self.prepare(inputs), {}
        for role in sorted(self.torsos):
            earlier = [column.get(role, column["actor"]) for column in columns]
            torso = self.torsos[role]
            own[role], part = torso(
                prepared, inputs, carry, earlier, length=length, training=training
            )
            last |= part
        return [*columns, own], last

    def _frozen_columns(
        self, inputs: Tensors, carry: Tensors, length: int
    ) -> tuple[list[Column], Tensors]:
        if (previous := self.previous()) is None:
            return [], {}
        inputs = dict(inputs)
        if LAST_ACTION in inputs and previous.heads.size != self.heads.size:  # not its actions
            blank = ops.zeros_like(inputs[LAST_ACTION][:, :1])
            inputs[LAST_ACTION] = ops.tile(blank, [1, previous.heads.size])
        carry = {name: carry[_PREVIOUS + name] for name in previous.carry_spec}
        columns, last = previous.columns(inputs, carry, False, length)
        return columns, {_PREVIOUS + name: part for name, part in last.items()}


class ActorCriticNetwork(ColumnNetwork):
    """One torso under both heads, or one for each."""

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        settings, outputs = architecture.settings, architecture.outputs
        assert isinstance(outputs, ActorCritic)
        is_separate = outputs.has_critic and not settings.shared_network
        super().__init__(architecture, custom, ("actor", "critic") if is_separate else ("actor",))
        if settings.pick_node:
            self.policy = NodeScorer(settings.graph_width, architecture.spec.choices[0])
        else:
            self.policy = dense(self.heads.size, 0.01)
        self.value = dense(1, gain=outputs.value_gain) if outputs.has_critic else None
        self.second_value = dense(1, gain=0.01) if outputs.intrinsic_value else None
        self.cost_value = dense(1, gain=0.01) if outputs.cost_value else None
        self.state_moments = None
        if outputs.state_size:
            self.state_moments = RunningMoments((outputs.state_size,), IGNORED)
        self._create_weights()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        (*_, column), carry = self.columns(inputs, carry or {}, training, length)
        actor, critic = column["actor"], column.get("critic", column["actor"])
        if isinstance(self.policy, NodeScorer):
            logits = self.policy(actor[NODES], actor[PRESENT], actor["top"])
        else:
            logits = self.policy(actor["top"])
        value = self.value and self.value(critic["top"])[:, 0]
        heads = {INTRINSIC: self.second_value, COST: self.cost_value}
        streams = {name: head(critic["top"])[:, 0] for name, head in heads.items() if head}
        output = self._output(inputs, logits, value, carry)
        return output._replace(stream_values=streams, features=actor["features"])

    def prepare(self, inputs: Tensors) -> Tensors:
        return super().prepare(inputs) | self._global_state(inputs)

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.torsos.get("critic"), self.value, self.second_value, self.cost_value]

    def update_statistics(
        self, inputs: Tensors, strategy: Strategy, is_real: tf.Tensor | None = None
    ) -> None:
        super().update_statistics(inputs, strategy, is_real)
        if self.state_moments is not None:
            self.state_moments.update(inputs[STATE], strategy, is_real)

    def _global_state(self, inputs: Tensors) -> Tensors:
        """The standardised `STATE`, for a central critic. Outside training, zeros stand in."""
        if (moments := self.state_moments) is None:
            return {}
        if STATE not in inputs:
            rows = flatten(inputs[self.preprocessor.leaves[0].name])[:, :1]
            return {STATE: ops.tile(ops.zeros_like(rows, "float32"), [1, *moments.sample_shape])}
        center, spread = (read(x, inputs[STATE]) for x in (moments.center, moments.spread))
        return {STATE: ops.clip((inputs[STATE] - center) / spread, -CLIP, CLIP)}


class QNetwork(ColumnNetwork, ActionValueNetwork):
    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom, ("actor",))
        assert isinstance(architecture.outputs, QValues)
        self.policy = dense(self.heads.size, 0.01)
        self.value = dense(1, gain=1.0) if architecture.outputs.dueling else None
        self._create_weights()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        (*_, column), carry = self.columns(inputs, carry or {}, training, length)
        features = column["actor"]["top"]
        q = self.policy(features)
        if self.value is not None:
            q = dueling_q(self.value(features)[:, 0], q)
        return self._q_output(inputs, q, carry)

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.value]


def dueling_q(value: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """`V + A - mean(A)`, of `value` `[...]` and `advantages` `[..., actions]`."""
    return ops.expand_dims(value, -1) + advantages - ops.mean(advantages, -1, keepdims=True)
