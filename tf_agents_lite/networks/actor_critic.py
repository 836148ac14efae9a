"""The usual network: encoder, dense layers and memory, under a policy's heads or Q-values."""

import keras
import numpy as np
import optree
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.data import Tensors, named_parts
from tf_agents_lite.networks.architecture import (
    AGENT,
    FEEDBACK,
    LAST_ACTION,
    SKILL,
    STARTS,
    TIME,
    Architecture,
)
from tf_agents_lite.networks.blocks import MLP, Block, dense, read
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.encoders import NODES, PRESENT, Encoder
from tf_agents_lite.networks.memory import MEMORIES
from tf_agents_lite.networks.message_passing import NodeScorer
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.networks.normalizers import IGNORED, RunningMoments
from tf_agents_lite.networks.preprocessor import CLIP
from tf_agents_lite.networks.products import FeedbackProducts
from tf_agents_lite.networks.progressive import Laterals
from tf_agents_lite.ops.shapes import concatenate, flatten
from tf_agents_lite.spaces import STATE

_PREVIOUS = "previous_"  # before the names of a frozen column's carry

Column = dict[str, Tensors]  # hidden outputs `[T * B, ...]`, by torso and then by layer


class Torso(Block):
    """Encoder, dense layers, then memory."""

    def __init__(
        self,
        role: str,
        encoder: Encoder,
        settings: NetworkSettings,
        products: FeedbackProducts | None = None,
    ) -> None:
        super().__init__()
        self._role = role
        self._products = products
        self._frequencies = np.pi * np.arange(1, settings.meta_clock + 1, dtype=np.float32)[None]
        self.encoder = encoder
        self.mlp = MLP(settings)
        self.laterals = Laterals(settings.activation)
        has_memory = settings.memory != "none"
        self.cell = MEMORIES[settings.memory](settings.memory_size) if has_memory else None
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5) if settings.memory_norm else None

    @property
    def carry_spec(self) -> dict[str, tf.TensorSpec]:
        return self._cell_spec() | (self._products.carry_spec if self._products else {})

    def call(
        self,
        prepared: Tensors,
        inputs: Tensors,
        carry: Tensors,
        earlier: list[Tensors],
        length: int,
        training: bool = False,
    ) -> tuple[Tensors, Tensors]:
        """Return its hidden outputs by name, and its part of the carry.

        `features` is the output before the memory, and `top` is what the heads read. `earlier` are
        the hidden outputs of a progressive network's frozen torsos.
        """
        hidden: Tensors = {}
        hook = self.laterals.hook(earlier, hidden)
        parts = [self.encoder(prepared, hook=hook, training=training)]
        parts += [flatten(inputs[name]) for name in (*FEEDBACK, SKILL, AGENT) if name in inputs]
        if self._role == "critic" and STATE in prepared:
            parts.append(prepared[STATE])
        if self._frequencies.size:
            parts.append(ops.cos(inputs[TIME][:, None] * self._frequencies))
        products, last = (
            self._products(prepared, inputs, carry, length) if self._products else ([], {})
        )
        hidden["top"] = hidden["features"] = self.mlp(
            concatenate(parts + products), hook=hook, training=training
        )
        if self.cell is None:
            return hidden, {}
        structure = optree.tree_structure(self.cell.state_spec())
        state = structure.unflatten([carry[name] for name in self._cell_spec()])
        outputs, state = self.cell(hidden["features"], state, inputs[STARTS], length=length)
        hidden["top"] = hook("memory", self.norm(outputs) if self.norm else outputs)
        return hidden, named_parts(state, self._role, "_") | last

    def _cell_spec(self) -> dict[str, tf.TensorSpec]:
        return named_parts(self.cell.state_spec(), self._role, "_") if self.cell else {}


class ActorCriticNetwork(Network):
    """One torso under both heads, or one for each. With `head_spec.q_values`, the policy's
    parameters are Q-values, and the value of a state is the best allowed one."""

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, heads, before = (
            architecture.settings,
            architecture.head_spec,
            architecture.previous,
        )
        is_separate = heads.has_critic and not (settings.shared_network or heads.q_values)
        size = self.heads.size

        def torso(role: str) -> Torso:
            has_products = settings.meta_products
            products = FeedbackProducts(self.preprocessor, size, role) if has_products else None
            return Torso(role, Encoder(self.preprocessor, settings, custom), settings, products)

        self.torsos = {x: torso(x) for x in (("actor", "critic") if is_separate else ("actor",))}
        if settings.pick_node:
            self.policy = NodeScorer(settings.graph_width, architecture.spec.choices[0])
        else:
            self.policy = dense(size, 0.01)
        has_value = heads.dueling if heads.q_values else heads.has_critic
        self.value = dense(1, gain=heads.value_gain) if has_value else None
        self.second_value = dense(1, gain=0.01) if heads.intrinsic_value else None
        self.state_moments = None
        if heads.state_size:
            self.state_moments = RunningMoments((heads.state_size,), IGNORED)
        self.carry_spec = {k: v for x in self.torsos.values() for k, v in x.carry_spec.items()}
        with seeded(0):
            previous = ActorCriticNetwork(before, CustomEncoders()) if before else None
        self.previous = lambda: previous
        if previous is not None:
            self.carry_spec |= {_PREVIOUS + k: v for k, v in previous.carry_spec.items()}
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
        value, intrinsic_value = (
            head and head(critic["top"])[:, 0] for head in (self.value, self.second_value)
        )
        if not self.architecture.head_spec.q_values:
            output = self._output(inputs, logits, value, carry)
            return output._replace(intrinsic_value=intrinsic_value, features=actor["features"])
        q = logits if value is None else dueling_q(value, logits)
        output = self._output(inputs, q, value, carry)
        return output._replace(value=ops.max(output.parameters["action"], -1))

    def columns(
        self, inputs: Tensors, carry: Tensors, training: bool, length: int
    ) -> tuple[list[Column], Tensors]:
        """Run the torsos of every column, oldest first. Also returns the carry of them all."""
        columns, last = self._frozen_columns(inputs, carry, length)
        prepared, own = self.preprocessor(inputs) | self._global_state(inputs), {}
        for role in sorted(self.torsos):
            earlier = [column.get(role, column["actor"]) for column in columns]
            torso = self.torsos[role]
            own[role], part = torso(
                prepared, inputs, carry, earlier, length=length, training=training
            )
            last |= part
        return [*columns, own], last

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.torsos.get("critic"), self.value, self.second_value]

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

    def _frozen_columns(
        self, inputs: Tensors, carry: Tensors, length: int
    ) -> tuple[list[Column], Tensors]:
        if (previous := self.previous()) is None:
            return [], {}
        inputs = {name: part for name, part in inputs.items() if name != SKILL}
        if LAST_ACTION in inputs and previous.heads.size != self.heads.size:  # not its actions
            blank = ops.zeros_like(inputs[LAST_ACTION][:, :1])
            inputs[LAST_ACTION] = ops.tile(blank, [1, previous.heads.size])
        carry = {name: carry[_PREVIOUS + name] for name in previous.carry_spec}
        columns, last = previous.columns(inputs, carry, False, length)
        return columns, {_PREVIOUS + name: part for name, part in last.items()}


def dueling_q(value: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """`V + A - mean(A)`, of `value` `[...]` and `advantages` `[..., actions]`."""
    return ops.expand_dims(value, -1) + advantages - ops.mean(advantages, -1, keepdims=True)
