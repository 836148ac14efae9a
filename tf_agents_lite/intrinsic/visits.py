"""Tells which observations an episode sees for the first time."""

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Rollout, Tensors
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.ops.shapes import flatten, merge_time, split_time
from tf_agents_lite.spaces import Leaf

CODE, FIRST_VISIT = "code", "first_visit"  # in a rollout's `extras`
_MOST_STEPS = 1024  # of an episode that are remembered
_PLANES = 24
_PRIME = 2**61 - 1
_EMPTY = -1
_BUCKETS = 2**18


class EpisodicMemory(Block):
    """Keeps a hash of each environment's latest observations.

    Symbols are the same only if they are equal. Vectors and pixels are the same if they lie on the
    same sides of some random planes (SimHash, as in Tang et al. 2017).
    """

    def __init__(self, preprocessor: Preprocessor, num_envs: int, time_limit: int | None) -> None:
        super().__init__()
        self._preprocessor = lambda: preprocessor  # hidden from Keras: it is saved by its owner
        steps = min(time_limit or _MOST_STEPS, _MOST_STEPS)
        self.recent_codes = keras.Variable(
            np.full((steps, num_envs), _EMPTY), dtype="int64", trainable=False
        )

    def visit(self, rollout: Rollout) -> Tensors:
        """Remember what each step led to. Return its `CODE` and `FIRST_VISIT`, both `[T, N]`."""
        codes, (kept, size) = self._codes(rollout.next_inputs), self.recent_codes.shape
        episodes = tf.cumsum(tf.cast(rollout.episode_done, tf.int32))
        all_codes = tf.concat([self.recent_codes, codes], 0)
        all_episodes = tf.concat([tf.zeros([kept, size], tf.int32), episodes], 0)
        times = tf.range(all_codes.shape[0])
        is_earlier = (times < times[kept:, None])[..., None]  # [T, kept + T, 1]
        is_same = (codes[:, None] == all_codes) & (episodes[:, None] == all_episodes)
        is_first = ~tf.reduce_any(is_earlier & is_same, 1)
        current = tf.where(all_episodes == episodes[-1], all_codes, tf.constant(_EMPTY, tf.int64))
        self.recent_codes.assign(current[-kept:])
        return {CODE: codes, FIRST_VISIT: tf.cast(is_first, tf.float32)}

    def _codes(self, inputs: Tensors) -> tf.Tensor:
        """The network's `inputs` `[T, N, ...]` to int64 `[T, N]`, which are not negative."""
        length, raw = next(iter(inputs.values())).shape[0], merge_time(inputs)
        preprocessor, random = self._preprocessor(), np.random.default_rng(0)
        prepared, parts = preprocessor(raw), []
        for leaf in preprocessor.leaves:
            if _is_symbols(leaf, preprocessor.kinds[leaf.name]):
                parts.append(tf.cast(flatten(raw[leaf.name]), tf.int64))
            else:
                parts.append(tf.cast(_sides(prepared[leaf.name], random), tf.int64))
        symbols = tf.concat(parts, 1)
        factors = random.integers(1, 2**44, symbols.shape[1])
        return split_time(tf.reduce_sum(symbols * factors, 1) % _PRIME, length)


def new_counts() -> keras.Variable:
    """Return a table of how many episodes have seen each observation."""
    return keras.Variable("zeros", [_BUCKETS], trainable=False)


def count_rarity(counts: keras.Variable, rollout: Rollout, strategy: Strategy) -> tf.Tensor:
    """Add the first visits to `counts`, and return `1 / sqrt(count)` of each step `[T, N]`."""
    buckets = rollout.extras[CODE] % _BUCKETS
    visits = tf.math.unsorted_segment_sum(rollout.extras[FIRST_VISIT], buckets, _BUCKETS)
    counts.assign_add(strategy.size * strategy.mean(visits))
    return tf.math.rsqrt(tf.maximum(tf.gather(counts, buckets), 1.0))


def _is_symbols(leaf: Leaf, encoder: str) -> bool:
    return leaf.dtype is not np.float32 and encoder in ("flat", "grid")


def _sides(values: tf.Tensor, random: np.random.Generator) -> tf.Tensor:
    """Centred `values` `[B, ...]` to flags `[B, planes]`."""
    rows = flatten(values)
    normals = random.normal(size=(rows.shape[1], _PLANES)) / np.sqrt(rows.shape[1])
    # Planes through the centre could not tell near from far, which matters in few dimensions.
    # An image has many, and is not standardised.
    offsets = random.normal(size=_PLANES) * (values.shape.rank < 4)
    return rows @ normals.astype(np.float32) > offsets.astype(np.float32)
