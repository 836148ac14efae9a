"""A network for bandits and small tabular tasks."""

from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.config.settings import HeadSpec, NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.actor_critic import ActorCritic, Computed
from tf_agents_lite.networks.blocks import MLP, dense, merge_time, split_time
from tf_agents_lite.networks.bptt import unroll
from tf_agents_lite.networks.inputs import LAST_ACTION, LAST_REWARD, STARTS, TIME
from tf_agents_lite.networks.memory import CELLS, Parts
from tf_agents_lite.spaces import EnvSpec


class ArmwiseNetwork(ActorCritic):
    """One small cell, run once for each arm (or pair of state and action) on that arm's own record.

    No weight depends on the number of arms, and what is learned about one holds for all.
    """

    _VALUE_SCALE = 3.0  # about the range of normalised returns

    def __init__(self, spec: EnvSpec, settings: NetworkSettings, readout: HeadSpec) -> None:
        super().__init__(spec, settings, readout)
        (self._observation,) = spec.observation.leaves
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

    def compute(self, inputs: Tensors, carry: Tensors) -> Computed:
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
            return Computed(logits, None, last)
        features = self.critic.apply(merge_time(tf.transpose(pooled, [0, 2, 1])))
        value = split_time(self.value(features)[:, 0], length)
        return Computed(logits, self._VALUE_SCALE * value * (1 - inputs[TIME]), last)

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
