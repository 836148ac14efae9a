"""What every network is. All run over time-major sequences; acting is one of length 1."""

import abc
from typing import Any, NamedTuple

import tensorflow as tf

from tf_agents_lite.config.settings import HeadSpec, NetworkSettings
from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.heads import ActionHeads
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.spaces import MASK, EnvSpec


class Outputs(NamedTuple):
    parameters: Tensors  # [T, B, ...] for each head
    value: tf.Tensor  # [T, B]; zeros without a critic
    carry: Tensors  # [B, ...] after the last step
    intrinsic_value: Any = None  # [T, B], for a second stream of reward
    features: Any = None  # [T, B, F]: the policy's, before its memory


class Computed(NamedTuple):
    """A network's raw results; `[T, B, ...]` but for the carry."""

    outputs: tf.Tensor
    value: tf.Tensor | None
    carry: Tensors
    intrinsic_value: tf.Tensor | None = None
    features: tf.Tensor | None = None


class ActorCritic(Block, abc.ABC):
    carry_shapes: dict[str, tuple[int, ...]]

    def __init__(self, spec: EnvSpec, settings: NetworkSettings, head_spec: HeadSpec) -> None:
        super().__init__()
        self.heads = ActionHeads(spec, settings, head_spec)
        self.preprocessor = Preprocessor(spec.observation.leaves, settings)

    def unroll(self, inputs: Tensors, carry: Tensors) -> Outputs:
        """Run over `inputs` `[T, B, ...]`, from the memory `carry` `[B, ...]`."""
        outputs, value, carry, *rest = self.compute(inputs, carry)
        value = tf.zeros_like(outputs[..., 0]) if value is None else value
        return Outputs(self.heads.parameters(outputs, inputs.get(MASK)), value, carry, *rest)

    @abc.abstractmethod
    def compute(self, inputs: Tensors, carry: Tensors) -> Computed: ...

    @abc.abstractmethod
    def critic_weights(self) -> list[Any]:
        """The trainable weights that only the critic uses."""
