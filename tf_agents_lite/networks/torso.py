"""What a network computes below its heads."""

import keras
import numpy as np
import optree
import tensorflow as tf
from keras import ops

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Tensors, named_parts
from tf_agents_lite.networks.architecture import (
    FEEDBACK,
    LAST_ACTION,
    LAST_REWARD,
    STARTS,
    TIME,
)
from tf_agents_lite.networks.blocks import MLP, Block
from tf_agents_lite.networks.encoders import Encoder
from tf_agents_lite.networks.linear_recurrence import LRU
from tf_agents_lite.networks.memory import CELLS, Memory
from tf_agents_lite.networks.network import CONDITIONING
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.networks.progressive import Laterals
from tf_agents_lite.networks.transformer import Transformer
from tf_agents_lite.ops.shapes import concatenate, flatten, merge_time, split_time
from tf_agents_lite.spaces import STATE

_MOST_PRODUCTS = 256  # of an observation's numbers and an action's


class FeedbackProducts:
    """Inputs that tie the last reward to the action and the observation that earned it.

    Dense layers are slow to learn a product, and what a task teaches is often one.
    """

    def __init__(
        self, preprocessor: Preprocessor, settings: NetworkSettings, actions: int, role: str
    ) -> None:
        # A transformer has the last step already, and more of it would blur what a step matches.
        self._feeds_last_observation = settings.memory != "transformer"
        example = preprocessor(preprocessor.example_inputs())
        vectors = {k: x for k, x in example.items() if len(x.shape) == 2 and x.dtype.is_floating}
        width = sum(x.shape[1] for x in vectors.values())
        self._names = list(vectors) if 1 < width <= _MOST_PRODUCTS / actions else []
        self._key = f"{role}_last_observation"
        self.carry_spec = {self._key: tf.TensorSpec([width])} if self._names else {}

    def __call__(
        self, prepared: Tensors, inputs: Tensors, carry: Tensors, length: int
    ) -> tuple[list[tf.Tensor], Tensors]:
        """Return more features, each `[length * B, F]`, and its part of the carry."""
        earned = inputs[LAST_ACTION] * inputs[LAST_REWARD][:, None]
        if not self._names:
            return [earned], {}
        seen, before = concatenate([prepared[name] for name in self._names]), carry[self._key]
        if length > 1:
            steps = split_time(seen, length)
            seen, before = steps[-1], ops.concatenate([before, merge_time(steps[:-1])], 0)
        before = before * (1 - ops.cast(inputs[STARTS], "float32"))[:, None]
        products = flatten(ops.expand_dims(before, 1) * ops.expand_dims(earned, 2))
        parts = [earned, before, products] if self._feeds_last_observation else [earned, products]
        return parts, {self._key: seen}


def new_memory(settings: NetworkSettings) -> Memory:
    if settings.memory == "transformer":
        assert settings.memory_window is not None  # planning settles it
        return Transformer(settings.memory_size, settings.memory_window)
    if settings.memory == "lru":
        return LRU(settings.memory_size)
    return CELLS[settings.memory](settings.memory_size)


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
        self.cell = None if settings.memory == "none" else new_memory(settings)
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
        parts += [flatten(inputs[name]) for name in FEEDBACK if name in inputs]
        parts += [prepared[CONDITIONING]] if CONDITIONING in prepared else []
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
