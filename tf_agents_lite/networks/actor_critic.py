"""The networks. All run over time-major sequences; acting is one of length 1."""

import abc
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_agents_lite.config.settings import NetworkSettings, Readout
from tf_agents_lite.networks.blocks import MLP, Block, dense, flatten, merge_time, split_time
from tf_agents_lite.networks.bptt import recur, unroll
from tf_agents_lite.networks.encoders import CustomEncoder, Encoder, Preprocessor
from tf_agents_lite.networks.heads import ActionHeads
from tf_agents_lite.networks.inputs import FEEDBACK, LAST_ACTION, LAST_REWARD, STARTS, TIME
from tf_agents_lite.networks.memory import CELLS, Parts
from tf_agents_lite.rollout import Tensors
from tf_agents_lite.spaces import MASK, Interface


class Outputs(NamedTuple):
    parameters: Tensors  # [T, B, ...] for each head
    value: tf.Tensor  # [T, B]; zeros without a critic
    carry: Tensors  # [B, ...] after the last step


class ActorCritic(Block, abc.ABC):
    carry_shapes: dict[str, tuple[int, ...]]

    def __init__(self, interface: Interface, settings: NetworkSettings, readout: Readout) -> None:
        super().__init__()
        self.heads = ActionHeads(interface, settings, readout)
        self.preprocessor = Preprocessor(interface.observation.leaves, settings)

    def unroll(self, inputs: Tensors, carry: Tensors) -> Outputs:
        """Run over `inputs` `[T, B, ...]`, from the memory `carry` `[B, ...]`."""
        outputs, value, carry = self.compute(inputs, carry)
        value = tf.zeros_like(outputs[..., 0]) if value is None else value
        return Outputs(self.heads.parameters(outputs, inputs.get(MASK)), value, carry)

    @abc.abstractmethod
    def compute(self, inputs: Tensors, carry: Tensors) -> tuple[tf.Tensor, Any, Tensors]:
        """Return the heads' raw outputs `[T, B, size]`, values `[T, B]` or None, and the carry."""

    @abc.abstractmethod
    def critic_weights(self) -> list[Any]:
        """The trainable weights that only the critic uses."""


class Tower(Block):
    """Encoder, dense layers, then memory."""

    def __init__(self, role: str, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__()
        self._settings = settings
        self.encoder = encoder
        self.mlp = MLP(settings)
        self.cell: Any = None
        parts = CELLS[settings.memory].parts if settings.memory != "none" else ()
        self.carry_names = tuple(f"{role}_{part}" for part in parts)

    def apply(
        self, prepared: Tensors, inputs: Tensors, carry: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Return features `[T * B, F]`, and this tower's part of the carry."""
        feedback = [flatten(merge_time(inputs[name])) for name in FEEDBACK if name in inputs]
        features = self.mlp.apply(tf.concat([self.encoder.apply(prepared), *feedback], 1))
        if not self.carry_names:
            return features, {}
        if self.cell is None:
            self.cell = CELLS[self._settings.memory](features.shape[1], self._settings.memory_size)
        keep = 1 - tf.cast(inputs[STARTS], tf.float32)
        first = [carry[name] for name in self.carry_names]
        last, hidden = recur(self.cell, first, split_time(features, keep.shape[0]), keep)
        return merge_time(hidden), dict(zip(self.carry_names, last, strict=True))


class PlainNetwork(ActorCritic):
    """One tower under both heads, or one each."""

    def __init__(
        self,
        interface: Interface,
        settings: NetworkSettings,
        readout: Readout,
        example: Tensors,
        custom: CustomEncoder,
    ) -> None:
        super().__init__(interface, settings, readout)
        leaves, prepared = interface.observation.leaves, self.preprocessor.apply(example)
        kind = "custom" if ":" in settings.encoder else settings.encoder
        is_separate = readout.has_critic and not (settings.shared_network or readout.q_values)
        roles = ("actor", "critic") if is_separate else ("actor",)
        self.towers = {
            role: Tower(role, Encoder(leaves, prepared, kind, custom), settings) for role in roles
        }
        self.policy = dense(self.heads.size, gain=0.01)
        has_value = readout.dueling if readout.q_values else readout.has_critic
        self.value = dense(1, gain=1.0) if has_value else None
        names = [name for tower in self.towers.values() for name in tower.carry_names]
        self.carry_shapes = dict.fromkeys(names, (settings.memory_size,))

    def compute(self, inputs: Tensors, carry: Tensors) -> tuple[tf.Tensor, Any, Tensors]:
        length, prepared = next(iter(inputs.values())).shape[0], self.preprocessor.apply(inputs)
        features, last = self.towers["actor"].apply(prepared, inputs, carry)
        outputs = split_time(self.policy(features), length)
        if "critic" in self.towers:
            features, critic_last = self.towers["critic"].apply(prepared, inputs, carry)
            last |= critic_last
        if self.value is None:
            return outputs, None, last
        return outputs, split_time(self.value(features)[:, 0], length), last

    def critic_weights(self) -> list[Any]:
        parts = filter(None, (self.towers.get("critic"), self.value))
        return [weight for part in parts for weight in part.trainable_weights]


class QNetwork(PlainNetwork):
    """Its one head's parameters are Q-values, and a state's value is the best allowed one."""

    def compute(self, inputs: Tensors, carry: Tensors) -> tuple[tf.Tensor, Any, Tensors]:
        outputs, value, carry = super().compute(inputs, carry)
        q = outputs if value is None else dueling_q(value, outputs)
        (allowed,) = self.heads.parameters(q, inputs.get(MASK)).values()
        return q, tf.reduce_max(allowed, -1), carry


def dueling_q(value: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """`V + A - mean(A)`, of `value` `[...]` and `advantages` `[..., actions]`."""
    return value[..., None] + advantages - tf.reduce_mean(advantages, -1, keepdims=True)


class ArmwiseNetwork(ActorCritic):
    """One small cell, run once for each arm (or pair of state and action) on that arm's own record.

    No weight depends on the number of arms, and what is learned about one holds for all.
    """

    _VALUE_SCALE = 3.0  # about the range of normalised returns

    def __init__(self, interface: Interface, settings: NetworkSettings, readout: Readout) -> None:
        super().__init__(interface, settings, readout)
        (self._observation,) = interface.observation.leaves
        self._states, self._units = int(self._observation.counts[0]), settings.memory_size
        self.cell = CELLS[settings.memory](4, self._units)
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.readout = self.add_weight((1, self._units), small, name="readout")
        self.critic = MLP(settings) if readout.has_critic else None
        self.value = dense(1, gain=1.0) if readout.has_critic else None
        self._names = tuple(f"arms_{part}" for part in self.cell.parts)
        self.carry_shapes = dict.fromkeys(
            self._names, (self._states * self.heads.size, self._units)
        )
        if self._states > 1:
            self.carry_shapes["last_state"] = (self._states,)

    def compute(self, inputs: Tensors, carry: Tensors) -> tuple[tf.Tensor, Any, Tensors]:
        pulled, last = inputs[LAST_ACTION], {}
        length, arms = pulled.shape[0], self.heads.size
        if self._states > 1:
            index = inputs[self._observation.name] - int(self._observation.bounds[0])
            state = tf.one_hot(index, self._states)
            before = tf.concat([carry["last_state"][None], state[:-1]], 0)
            pairs = before[..., None] * pulled[..., None, :]
            pulled = tf.reshape(pairs, [length, -1, self._states * arms])
            last["last_state"] = state[-1]
        keep = 1 - tf.cast(inputs[STARTS], tf.float32)
        sequences = [tf.transpose(pulled, [0, 2, 1]), inputs[LAST_REWARD], inputs[TIME], keep]
        first = [tf.transpose(carry[name]) for name in self._names]
        weights = [self.cell.matrix(), self.readout]
        memory, (logits, pooled) = unroll(self._step, weights, first, sequences)
        last |= dict(zip(self._names, map(tf.transpose, memory), strict=True))
        logits = tf.transpose(logits, [0, 2, 1])
        if self._states > 1:
            table = tf.reshape(logits, [length, -1, self._states, arms])
            logits = tf.reduce_sum(table * state[..., None], 2)
        if self.critic is None or self.value is None:
            return logits, None, last
        features = self.critic.apply(merge_time(tf.transpose(pooled, [0, 2, 1])))
        value = split_time(self.value(features)[:, 0], length)
        return logits, self._VALUE_SCALE * value * (1 - inputs[TIME]), last

    def critic_weights(self) -> list[Any]:
        parts = filter(None, (self.critic, self.value))
        return [weight for part in parts for weight in part.trainable_weights]

    def _step(self, weights: Parts, memory: Parts, now: Parts) -> tuple[Parts, Parts]:
        """Memory is `[units, arms, B]`; returns logits `[arms, B]` and the critic's features."""
        (kernel, readout), (pulled, reward, time, keep) = weights, now
        record = [pulled, pulled * reward, pulled * (1 - reward), time + tf.zeros_like(pulled)]
        kept = [tf.reshape(part * keep, [self._units, -1]) for part in memory]
        rows = [tf.reshape(tf.stack(record), [4, -1]), kept[0], tf.ones_like(kept[0][:1])]
        flat = self.cell.update(tf.matmul(kernel, tf.concat(rows, 0), transpose_a=True), kept, 0)
        arms = pulled.shape[0]
        memory = [tf.reshape(part, [self._units, arms, -1]) for part in flat]
        pooled = [tf.reduce_mean(memory[0], 1), tf.reduce_max(memory[0], 1), time[None]]
        return memory, [tf.reshape(readout @ flat[0], [arms, -1]), tf.concat(pooled, 0)]
