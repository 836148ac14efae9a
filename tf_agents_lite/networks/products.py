"""Inputs that tie the last reward to the action and the observation that earned it."""

import tensorflow as tf
from keras import ops

from tf_agents_lite.data import Tensors
from tf_agents_lite.networks.architecture import LAST_ACTION, LAST_REWARD, STARTS
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.ops.shapes import concatenate, flatten, merge_time, split_time

_MOST_PRODUCTS = 256  # of an observation's numbers and an action's


class FeedbackProducts:
    """Dense layers are slow to learn a product, and what a task teaches is often one."""

    def __init__(self, preprocessor: Preprocessor, actions: int, role: str) -> None:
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
        return [earned, before, products], {self._key: seen}
