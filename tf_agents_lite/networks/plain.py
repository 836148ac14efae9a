"""The usual network: encoder, dense layers and memory, under a policy's heads or Q-values."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.config.settings import HeadSpec, NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.actor_critic import ActorCritic, Computed
from tf_agents_lite.networks.blocks import MLP, Block, dense, flatten, merge_time, split_time
from tf_agents_lite.networks.bptt import recur
from tf_agents_lite.networks.encoders import NODES, PRESENT, CustomEncoder, Encoder
from tf_agents_lite.networks.inputs import FEEDBACK, LAST_ACTION, SKILL, STARTS
from tf_agents_lite.networks.memory import CELLS
from tf_agents_lite.networks.message_passing import NodeScorer
from tf_agents_lite.networks.progressive import Laterals
from tf_agents_lite.spaces import MASK, EnvSpec

_EARLIER = "previous_"  # before the names of a frozen column's carry

Sites = dict[str, Tensors]  # a column's hidden outputs `[T * B, ...]`, by tower and site


class Torso(Block):
    """Encoder, dense layers, then memory."""

    def __init__(self, role: str, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__()
        self._settings = settings
        self.encoder = encoder
        self.mlp = MLP(settings)
        self.cell: Any = None
        self.laterals = Laterals(settings.activation)
        parts = CELLS[settings.memory].parts if settings.memory != "none" else ()
        self.carry_names = tuple(f"{role}_{part}" for part in parts)

    def apply(
        self, prepared: Tensors, inputs: Tensors, carry: Tensors, earlier: list[Tensors]
    ) -> tuple[Tensors, Tensors]:
        """Return its outputs by site, and its part of the carry. The site `features` is before the
        memory, and `top` is what heads read."""
        sites: Tensors = {}
        join = self.laterals.join(earlier, sites)
        told = [flatten(merge_time(inputs[name])) for name in (*FEEDBACK, SKILL) if name in inputs]
        features = self.mlp.apply(tf.concat([self.encoder.apply(prepared, join), *told], 1), join)
        if not self.carry_names:
            return sites | {"features": features, "top": features}, {}
        if self.cell is None:
            self.cell = CELLS[self._settings.memory](features.shape[1], self._settings.memory_size)
        keep = 1 - tf.cast(inputs[STARTS], tf.float32)
        first = [carry[name] for name in self.carry_names]
        last, hidden = recur(self.cell, first, split_time(features, keep.shape[0]), keep)
        top = join("memory", merge_time(hidden))
        return sites | {"features": features, "top": top}, dict(
            zip(self.carry_names, last, strict=True)
        )


class PlainNetwork(ActorCritic):
    """One tower under both heads, or one each."""

    def __init__(
        self,
        spec: EnvSpec,
        settings: NetworkSettings,
        head_spec: HeadSpec,
        example: Tensors,
        custom: CustomEncoder,
        previous: Any = None,
    ) -> None:
        """`previous` is the frozen network of the task before, whose weights are not ours."""
        super().__init__(spec, settings, head_spec)
        self._previous = lambda: previous  # hidden from Keras
        leaves, prepared = spec.observation.leaves, self.preprocessor.apply(example)
        is_separate = head_spec.has_critic and not (settings.shared_network or head_spec.q_values)
        roles = ("actor", "critic") if is_separate else ("actor",)
        self.towers = {
            role: Torso(role, Encoder(leaves, prepared, settings, custom), settings)
            for role in roles
        }
        size = self.heads.size
        self.policy = (
            NodeScorer(settings.graph_width, size) if settings.pick_node else dense(size, 0.01)
        )
        has_value = head_spec.dueling if head_spec.q_values else head_spec.has_critic
        self.value = dense(1, gain=1.0) if has_value else None
        self.intrinsic_value = dense(1, gain=0.01) if head_spec.intrinsic_value else None
        names = [name for tower in self.towers.values() for name in tower.carry_names]
        names += [_EARLIER + name for name in previous.carry_shapes] if previous else []
        self.carry_shapes = dict.fromkeys(names, (settings.memory_size,))

    def compute(self, inputs: Tensors, carry: Tensors) -> Computed:
        length = next(iter(inputs.values())).shape[0]
        (*_, own), last = self.columns(inputs, carry)
        value, intrinsic_value = (
            head and split_time(head(own.get("critic", own["actor"])["top"])[:, 0], length)
            for head in (self.value, self.intrinsic_value)
        )
        outputs = split_time(self._outputs(own["actor"]), length)
        return Computed(
            outputs, value, last, intrinsic_value, split_time(own["actor"]["features"], length)
        )

    def columns(self, inputs: Tensors, carry: Tensors) -> tuple[list[Sites], Tensors]:
        """Run every column's towers, oldest first. Also returns the carry of them all."""
        columns, last = self._earlier_columns(inputs, carry)
        prepared, own = self.preprocessor.apply(inputs), {}
        for role in sorted(self.towers):
            earlier = [column.get(role, column["actor"]) for column in columns]
            own[role], part = self.towers[role].apply(prepared, inputs, carry, earlier)
            last |= part
        return [*columns, own], last

    def critic_weights(self) -> list[Any]:
        parts = filter(None, (self.towers.get("critic"), self.value, self.intrinsic_value))
        return [weight for part in parts for weight in part.trainable_weights]

    def _outputs(self, sites: Tensors) -> tf.Tensor:
        if isinstance(self.policy, NodeScorer):
            return self.policy.apply(sites[NODES], sites[PRESENT], sites["top"])
        return self.policy(sites["top"])

    def _earlier_columns(self, inputs: Tensors, carry: Tensors) -> tuple[list[Sites], Tensors]:
        if (previous := self._previous()) is None:
            return [], {}
        inputs = {name: part for name, part in inputs.items() if name != SKILL}
        if LAST_ACTION in inputs and previous.heads.size != self.heads.size:  # not its actions
            blank = tf.zeros_like(inputs[LAST_ACTION][..., :1])
            inputs[LAST_ACTION] = tf.tile(blank, [1, 1, previous.heads.size])
        columns, last = previous.columns(
            inputs, {k: carry[_EARLIER + k] for k in previous.carry_shapes}
        )
        return columns, {_EARLIER + name: part for name, part in last.items()}


class QNetwork(PlainNetwork):
    """Its one head's parameters are Q-values, and a state's value is the best allowed one."""

    def compute(self, inputs: Tensors, carry: Tensors) -> Computed:
        outputs, value, carry, *_ = super().compute(inputs, carry)
        q = outputs if value is None else dueling_q(value, outputs)
        (allowed,) = self.heads.parameters(q, inputs.get(MASK)).values()
        return Computed(q, tf.reduce_max(allowed, -1), carry)


def dueling_q(value: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """`V + A - mean(A)`, of `value` `[...]` and `advantages` `[..., actions]`."""
    return value[..., None] + advantages - tf.reduce_mean(advantages, -1, keepdims=True)
