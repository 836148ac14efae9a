"""SAC or TD3 on top of a frozen policy, such as one that was learned from a log.

The new policy adds its outputs to that one's action (Silver et al. 2018), so it begins by acting
just as that one does, whatever its layers and its bounds were. How much it may add grows with the
steps that its critics have seen (Yuan et al. 2024), since new critics would lead it astray.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from keras import ops

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.architecture import LAST_ACTION, STARTS, Architecture
from tf_agents_lite.networks.blocks import read
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.networks.twin_critic import MEMORY, TwinCriticNetwork
from tf_agents_lite.ops.shapes import concatenate, flatten
from tf_agents_lite.spaces import MASK
from tf_agents_lite.spaces.columns import Matching

_PREVIOUS = "previous_"  # before the names of the frozen policy's carry
_STEPS = 50_000  # after which the most that it may add is 1. That grows in proportion
_EDGE = 0.99  # of a Box, since tanh never reaches 1
_NARROW = -1.3  # the output for a spread of 0.1, which suits a policy that is good already
_LEAD = 3.0  # of the frozen policy's choice in the logits, over all the others together
_LOGIT_REACH = 10.0  # how much further a logit may move than a Box's mean
_FREE = 1e9  # the reach of a spread


class ResidualNetwork(TwinCriticNetwork):
    def __init__(
        self,
        architecture: Architecture,
        custom: CustomEncoders,
        make: Callable[[Architecture, CustomEncoders], Network],
    ) -> None:
        """`make` builds the frozen network."""
        super().__init__(architecture, custom)
        before, spec = architecture.previous, architecture.spec
        assert before is not None
        previous = make(before, CustomEncoders(None, before.encoders, custom.objects))
        self.previous = lambda: previous
        self.carry_spec = self.carry_spec | {
            _PREVIOUS + k: x for k, x in previous.carry_spec.items()
        }
        self.steps_seen = self.add_weight((), "zeros", trainable=False, name="steps_seen")
        columns = before.spec.columns
        matching = columns and Matching.of(columns, spec.observation, spec.action)
        self._matching = lambda: matching  # Keras would turn its lists into its own
        reaches = []
        for leaf in spec.action.leaves:
            size = self.heads.leaves[leaf.name].size
            means, spreads = [1.0] * leaf.size, [_FREE] * (size - leaf.size)
            reaches += means + spreads if leaf.is_box else [_LOGIT_REACH] * size
        self._reaches = np.array(reaches, np.float32)

    def call(
        self, inputs: Tensors, carry: Tensors | None = None, training: bool = False, length: int = 1
    ) -> NetworkOutput:
        if self.memory and MEMORY not in inputs:
            remembered, carry = self.remember(inputs, carry or {}, length, training)
            inputs = inputs | {MEMORY: remembered}
        return super().call(inputs, carry, training, length)

    def remember(
        self, inputs: Tensors, carry: Tensors, length: int, training: bool = False
    ) -> tuple[tf.Tensor, Tensors]:
        """The frozen policy has a memory of its own, so its action joins the new one's output."""
        own, last = super().remember(inputs, carry, length, training)
        if self.previous() is None:  # the layers are being built
            return concatenate([own, ops.tile(own[:, :1], [1, self.heads.size])]), last
        base, frozen = self._base(inputs, carry, length)
        return concatenate([own, base]), last | frozen

    def update_statistics(
        self, inputs: Tensors, strategy: Strategy, is_real: tf.Tensor | None = None
    ) -> None:
        super().update_statistics(inputs, strategy, is_real)
        self.steps_seen.assign_add(float(math.prod(next(iter(inputs.values())).shape[:2])))

    def _output(
        self, inputs: Tensors, logits: tf.Tensor, value: tf.Tensor | None, carry: Tensors
    ) -> NetworkOutput:
        if self.previous() is not None:
            size = self.heads.size
            base = inputs[MEMORY][:, -size:] if self.memory else self._base(inputs, {}, 1)[0]
            reach = self._reaches * (1e-4 + read(self.steps_seen, logits) / _STEPS)
            logits = base + logits / (1 + ops.abs(logits) / reach)
        return super()._output(inputs, logits, value, carry)

    def _base(self, inputs: Tensors, carry: Tensors, length: int) -> tuple[tf.Tensor, Tensors]:
        """Return the outputs `[B, size]` that give the frozen policy's action, and its carry."""
        previous, spec, matching = self.previous(), self.architecture.spec, self._matching()
        told = (STARTS, MASK, *[LAST_ACTION] * previous.architecture.reads_last_action)
        given = {name: inputs[name] for name in told if name in inputs}
        seen = {leaf.name: inputs[leaf.name] for leaf in spec.observation.leaves}
        if matching:
            frames = self.architecture.settings.frame_stack
            rows = (-1, frames) if frames > 1 else (-1,)
            leaves = spec.observation.leaves
            flat = {
                x.name: ops.reshape(ops.cast(seen[x.name], "float32"), (*rows, x.size))
                for x in leaves
            }
            seen = matching.features_in(flat, ops)
        own = {name: carry[_PREVIOUS + name] for name in previous.carry_spec}
        output = previous(seen | given, own, length=length)
        action = previous.heads.to_env(previous.heads.choose(output.parameters, None))
        if matching:
            columns = matching.columns
            pairs = zip(
                columns.actions,
                columns.action_leaves(previous.architecture.spec.action),
                strict=True,
            )
            values = [ops.cast(x.encoded(action[leaf.name], ops), "float32") for x, leaf in pairs]
            action = matching.action_in(values, ops)
        last = {_PREVIOUS + name: part for name, part in output.carry.items()}
        return self._outputs_for(action), last

    def _outputs_for(self, action: Tensors) -> tf.Tensor:
        """`action` is as the environment takes it."""
        parts = []
        for leaf in self.architecture.spec.action.leaves:
            head, own = (
                self.heads.leaves[leaf.name],
                ops.cast(flatten(action[leaf.name]), "float32"),
            )
            if leaf.is_box:
                place = ops.clip(head.from_env(own), -_EDGE, _EDGE)
                parts.append(ops.log((1 + place) / (1 - place)) / 2)
                parts += [0 * place + _NARROW] if head.size > leaf.size else []
            elif leaf.is_categorical:
                index = ops.clip(
                    own - np.float32(leaf.bounds[0].ravel()), 0, np.float32(leaf.counts - 1)
                )
                leads = np.float32(_LEAD + np.log(np.repeat(leaf.counts, leaf.counts)))
                parts.append(head.features(ops.cast(ops.round(index), "int32")) * leads)
            else:
                parts.append((2 * own - 1) * _LEAD)
        return concatenate(parts)
