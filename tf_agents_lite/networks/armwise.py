"""A network for bandits and small tabular tasks."""

import keras
import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks import bptt
from tf_agents_lite.networks.architecture import (
    LAST_ACTION,
    LAST_REWARD,
    STARTS,
    TIME,
    Architecture,
)
from tf_agents_lite.networks.blocks import MLP, dense, is_symbolic, read
from tf_agents_lite.networks.bptt import Parts
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.memory import CELLS
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.ops.shapes import merge_time, split_time

_VALUE_SCALE = 3.0  # about the range of normalised returns


class ArmwiseNetwork(Network):
    """One small cell, run once for each arm (or pair of state and action) on that arm's own record.

    No weight depends on the number of arms, and what is learned about one holds for all.
    """

    def __init__(self, architecture: Architecture, custom: CustomEncoders) -> None:
        super().__init__(architecture, custom)
        settings, has_critic = architecture.settings, not architecture.outputs.why_no_values
        (self._observation,) = architecture.spec.observation.leaves
        self._states, self._units = int(self._observation.counts[0]), settings.memory_size
        self.cell = CELLS[settings.memory](self._units)
        self.cell.build((None, 4))
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.readout = self.add_weight((1, self._units), small, name="readout")
        self.critic = MLP(settings) if has_critic else None
        self.value = dense(1, gain=1.0) if has_critic else None
        self._names = tuple(f"arms_{part}" for part in self.cell.parts)
        memory = tf.TensorSpec((self._states * self.heads.size, self._units))
        self.carry_spec = dict.fromkeys(self._names, memory)
        if self._states > 1:
            self.carry_spec["last_state"] = tf.TensorSpec((self._states,))
        self._create_weights()

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        steps, carry, arms = split_time(inputs, length), carry or {}, self.heads.size
        pulled, last = steps[LAST_ACTION], {}
        if self._states > 1:
            index = steps[self._observation.name] - int(self._observation.bounds[0])
            state = ops.one_hot(index, self._states)
            before = ops.concatenate([ops.expand_dims(carry["last_state"], 0), state], 0)[:-1, ...]
            pairs = ops.expand_dims(before, -1) * ops.expand_dims(pulled, -2)
            pulled = ops.reshape(pairs, (length, -1, self._states * arms))
            last["last_state"] = state[-1]
        keep = 1 - ops.cast(steps[STARTS], "float32")
        sequences = [ops.transpose(pulled, (0, 2, 1)), steps[LAST_REWARD], steps[TIME], keep]
        first = [ops.transpose(carry[name]) for name in self._names]
        weights = [read(self.cell.matrix(), keep), read(self.readout, keep)]
        memory, outputs = bptt.unroll(self._step, weights, first, sequences)
        last |= dict(zip(self._names, map(ops.transpose, memory), strict=True))
        logits, pooled = (merge_time(ops.transpose(part, (0, 2, 1))) for part in outputs)
        if self._states > 1:
            table = ops.reshape(logits, (-1, self._states, arms))
            logits = ops.sum(table * ops.expand_dims(merge_time(state), -1), 1)
        if self.critic is None or self.value is None:
            return self._output(inputs, logits, None, last)
        value = self.value(self.critic(pooled, training=training))[:, 0]
        return self._output(inputs, logits, _VALUE_SCALE * value * (1 - inputs[TIME]), last)

    def critic_layers(self) -> list[keras.Layer | None]:
        return [self.critic, self.value]

    def _step(self, weights: Parts, memory: Parts, now: Parts) -> tuple[Parts, Parts]:
        """Memory is `[units, arms, B]`. Returns logits `[arms, B]` and the critic's features."""
        (kernel, readout), (pulled, reward, time, keep) = weights, now
        record = [pulled, pulled * reward, pulled * (1 - reward), time + ops.zeros_like(pulled)]
        kept = [ops.reshape(part * keep, (self._units, -1)) for part in memory]
        rows = [ops.reshape(ops.stack(record), (4, -1)), kept[0], ops.ones_like(kept[0][:1, :])]
        joined, arms = ops.concatenate(rows, 0), pulled.shape[0]
        gates = (
            ops.matmul(kernel.T, joined) if is_symbolic(joined) else tf.matmul(kernel, joined, True)
        )
        flat = self.cell.update(gates, kept, 0)
        memory = [ops.reshape(part, (self._units, arms, -1)) for part in flat]
        pooled = [ops.mean(memory[0], 1), ops.max(memory[0], 1), ops.expand_dims(time, 0)]
        logits = ops.reshape(ops.matmul(readout, flat[0]), (arms, -1))
        return memory, [logits, ops.concatenate(pooled, 0)]
