"""Action distributions. Each head serves one kind of leaf of the action space.

Probabilities and entropies are TFP's. Samples are made from uniform noise that the caller draws,
so that a whole rollout's noise comes at once and is the same with and without XLA.
"""

import abc
import math

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability.python.distributions as tfd
from keras import ops
from tensorflow_probability.python.bijectors import Tanh

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.blocks import Block, is_symbolic, read
from tf_agents_lite.ops.random import standard_normal
from tf_agents_lite.ops.shapes import flatten
from tf_agents_lite.spaces import Leaf

FORBIDDEN_LOGIT = -1e9  # finite, so that 0 * log 0 and an empty mask give no NaN
FORBIDDEN_Q = -1e30  # below any return
# A Box this wide counts as unbounded, and is not rescaled.
_UNBOUNDED, _UNBOUNDED_IN_VERSION_1 = 1e12, 1e6


class Head(Block, abc.ABC):
    """Parameters are `[..., size]`, noise `[..., noise_size]`, samples `[..., components]`."""

    forbidden = FORBIDDEN_LOGIT  # the parameter of a choice that is not allowed
    has_likelihood = True  # `log_likelihood` is that of the actions which it takes
    is_squashed = False  # by tanh, which nears the bounds but never gets there

    def __init__(self, leaf: Leaf, size: int) -> None:
        super().__init__()
        self._leaf = leaf
        self.size = self.noise_size = self.feature_size = size

    @abc.abstractmethod
    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        """A TFP distribution with one batch member per component."""

    @abc.abstractmethod
    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def mode(self, parameters: tf.Tensor) -> tf.Tensor: ...

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.distribution(parameters).log_prob(sample), -1)

    def log_likelihood(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """`log_prob`, in the environment's units. It is -inf for a choice that is not allowed."""
        log_prob = self.log_prob(parameters, sample)
        return tf.where(log_prob > FORBIDDEN_LOGIT / 2, log_prob, -np.inf)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.distribution(parameters).entropy(), -1)

    def probabilities(self, parameters: tf.Tensor) -> tf.Tensor | None:
        return None

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        """The sample as an input to the network, `[B, feature_size]`."""
        return sample

    def for_critic(self, sample: tf.Tensor) -> tf.Tensor:
        """A Box's sample as it is, or a discrete one as indicators `[B, components, choices]`."""
        return sample

    def differentiable(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Return an action in the form of `for_critic`, and an estimate of the entropy `[B]`.

        Gradients pass through both. Discrete choices give their probabilities, and need no noise.
        """
        raise NotImplementedError

    def to_env(self, sample: tf.Tensor) -> tf.Tensor:
        """The sample `[B, components]` as the environment takes it."""
        return ops.reshape(sample, (-1, *self._leaf.shape))

    def from_env(self, action: tf.Tensor) -> tf.Tensor:
        return flatten(action)

    def prediction_loss(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """Return the loss of `parameters` `[B, size]` as a prediction of `sample`."""
        return -self.log_prob(parameters, sample)


class CategoricalHead(Head):
    """Discrete and MultiDiscrete; the components' logits are concatenated."""

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf, int(leaf.counts.sum()))
        self._used = np.arange(leaf.counts.max()) < leaf.counts[:, None]

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return tfd.Categorical(self._table(parameters))

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return self.mode(parameters - ops.log(-ops.log(noise)))  # the Gumbel-max trick

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        table = self._table(parameters)
        if not is_symbolic(table):
            return tf.argmax(table, -1, tf.int32)
        # Keras's argmax of floats tells 0.0 from -0.0 by their bits, which ONNX cannot read.
        return ops.argmax(ops.cast(table >= ops.max(table, -1, keepdims=True), "int32"), -1)

    def probabilities(self, parameters: tf.Tensor) -> tf.Tensor:
        return self._concatenated(ops.softmax(self._table(parameters)))

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return self._concatenated(self.for_critic(sample))

    def for_critic(self, sample: tf.Tensor) -> tf.Tensor:
        return ops.one_hot(sample, self._used.shape[1])

    def differentiable(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tf.nn.softmax(self._table(parameters)), self.entropy(parameters)

    def to_env(self, sample: tf.Tensor) -> tf.Tensor:
        return super().to_env(sample) + self._leaf.bounds[0].astype(np.int32)

    def from_env(self, action: tf.Tensor) -> tf.Tensor:
        return flatten(action - self._leaf.bounds[0].astype(np.int32))

    def _table(self, flat: tf.Tensor) -> tf.Tensor:
        """`[..., size]` to `[..., components, most choices]`."""
        if len(self._used) == 1:
            return ops.expand_dims(flat, -2)
        places = np.cumsum(self._used).reshape(self._used.shape) - 1
        return ops.where(self._used, ops.take(flat, places, axis=-1), 2 * FORBIDDEN_LOGIT)

    def _concatenated(self, table: tf.Tensor) -> tf.Tensor:
        flat = flatten(table)
        return flat if self._used.all() else ops.take(flat, np.flatnonzero(self._used), axis=1)


class CountingHead(CategoricalHead):
    """A sample may also be many draws: floats `[..., size]` that count each choice."""

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        if sample.dtype.is_integer:
            return super().log_prob(parameters, sample)
        return tf.reduce_sum(sample * tf.nn.log_softmax(parameters), -1)


class GreedyHead(CategoricalHead):
    """Its parameters are Q-values. It takes the best, or with chance `epsilon` any allowed one."""

    forbidden, has_likelihood = FORBIDDEN_Q, False

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        self.noise_size = self.size + 1
        self.epsilon = self.add_weight((), "ones", trainable=False, name="epsilon")

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return tfd.Categorical(probs=self._table(self.probabilities(parameters)))

    def probabilities(self, parameters: tf.Tensor) -> tf.Tensor:
        allowed = ops.cast(parameters > FORBIDDEN_Q, "float32")
        uniform = allowed / ops.maximum(ops.sum(allowed, -1, keepdims=True), 1.0)
        best = ops.one_hot(self.mode(parameters)[..., 0], self.size)
        return best + (uniform - best) * read(self.epsilon, best)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        explores = (noise[..., :1] < read(self.epsilon, noise)) & (parameters > FORBIDDEN_Q)
        any_allowed = self.mode(ops.where(explores, noise[..., 1:], -1.0))
        return ops.where(ops.any(explores, -1, True), any_allowed, self.mode(parameters))


class BernoulliHead(Head):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf, leaf.size)

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return tfd.Bernoulli(parameters, dtype=tf.float32)

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return ops.cast(noise < ops.sigmoid(parameters), "float32")

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        return ops.cast(parameters > 0, "float32")

    def probabilities(self, parameters: tf.Tensor) -> tf.Tensor:
        return ops.reshape(ops.sigmoid(parameters), (-1, *self._leaf.shape))

    def for_critic(self, sample: tf.Tensor) -> tf.Tensor:
        return ops.expand_dims(sample, -1)

    def differentiable(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return self.for_critic(tf.sigmoid(parameters)), self.entropy(parameters)


class GaussianHead(Head):
    """In a sample, -1 and 1 are the Box's bounds. It is clipped only on the way out."""

    def __init__(self, leaf: Leaf, settings: NetworkSettings, spreads: int) -> None:
        super().__init__(leaf, leaf.size)
        self.noise_size = 2 * leaf.size
        first = keras.initializers.Constant(settings.initial_log_std)
        self.log_std = self.add_weight((spreads,), first, name="log_std")
        low, high = (np.clip(bound.ravel(), -1e38, 1e38) for bound in leaf.bounds)
        self._is_integer = leaf.space.dtype.kind != "f"
        widest = _UNBOUNDED if settings.preprocessing_version > 1 else _UNBOUNDED_IN_VERSION_1
        is_bounded = high - low < widest
        if self._is_integer:  # Gymnasium turns their infinite bounds into the type's limits
            is_bounded &= high - low < 2**30
        # Rounding gives the two outermost integers half a share unless the range is widened.
        self._scale = np.float32(np.where(is_bounded, (high - low + self._is_integer) / 2, 1))
        self._center = np.float32(np.where(is_bounded, (high + low) / 2, np.clip(0, low, high)))
        self._low, self._high = np.float32(low), np.float32(high)

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return tfd.Normal(parameters, tf.exp(self.log_std))

    def log_likelihood(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return (
            self.log_prob(parameters, sample)
            - np.log(np.extract(self._scale > 0, self._scale)).sum()
        )

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return self.mode(parameters) + self._spread(standard_normal(noise))

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        return parameters

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return (self._bounded(sample) - self._center) / np.maximum(self._scale, 1e-30)

    def to_env(self, sample: tf.Tensor) -> tf.Tensor:
        return super().to_env(self._bounded(sample))

    def from_env(self, action: tf.Tensor) -> tf.Tensor:
        return (flatten(action) - self._center) / np.maximum(self._scale, 1e-30)

    def prediction_loss(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(parameters - self.features(sample)), -1) / 2

    def _spread(self, standard: tf.Tensor) -> tf.Tensor:
        """Scale `standard` normal noise to the head's spread."""
        log_std = read(self.log_std, standard)
        return standard * (np.exp(log_std) if is_symbolic(standard) else tf.exp(log_std))

    def _bounded(self, sample: tf.Tensor) -> tf.Tensor:
        action = sample * self._scale + self._center
        action = ops.round(action) if self._is_integer else action
        return ops.minimum(ops.maximum(action, self._low), self._high)


class AngularHead(GaussianHead):
    """The direction of a Gaussian about a unit vector.

    Its length never reaches the environment, so integrating it out leaves the policy gradient's
    mean as it is and lowers its variance.
    """

    has_likelihood = False
    _RADII = 96

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return super().distribution(self.mode(parameters))

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return _unit_vector(super().sample(parameters, noise))

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        # A new network outputs about 0, where a direction is undefined and its gradient huge.
        return _unit_vector(parameters + np.eye(self.size, dtype=np.float32)[0] / 2)

    def log_prob(self, parameters: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """`log integral r^(d-1) N(r * sample) dr`, by the midpoint rule around the peak."""
        std = tf.stop_gradient(tf.exp(self.log_std))
        along = tf.reduce_sum(sample * tf.stop_gradient(self.mode(parameters)), -1, True)
        peak = (along + tf.sqrt(along**2 + 4 * (self.size - 1) * std**2)) / 2
        reach = 8 * tf.minimum(std, 2 * peak)
        start = tf.maximum(peak - reach, 0.0)
        width = (peak + reach - start) / self._RADII
        radii = start + width * (np.arange(self._RADII, dtype=np.float32) + 0.5)
        points = radii[..., None] * sample[..., None, :]
        density = super().log_prob(parameters[..., None, :], points)
        return tf.reduce_logsumexp(
            density + (self.size - 1) * tf.math.log(radii) + tf.math.log(width), -1
        )

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        """That of the Gaussian's d - 1 sideways axes, which is exact as the spread gets small."""
        return super().entropy(parameters) * (self.size - 1) / self.size

    def _bounded(self, sample: tf.Tensor) -> tf.Tensor:
        return ops.minimum(ops.maximum(sample, self._low), self._high)


class SquashedGaussianHead(GaussianHead):
    """`tanh` of a Gaussian. Its parameters are the means, and then what sets the spreads."""

    has_likelihood, is_squashed = False, True

    def __init__(self, leaf: Leaf, settings: NetworkSettings) -> None:
        super().__init__(leaf, settings, spreads=1)
        self.size = 2 * leaf.size

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        mean, log_std = self._gaussian(parameters)
        return Tanh()(tfd.Normal(mean, tf.exp(log_std)))

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        mean, log_std = self._gaussian(parameters)
        return ops.tanh(mean + ops.exp(log_std) * standard_normal(noise))

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        return ops.tanh(parameters[..., : self._leaf.size])

    def differentiable(self, parameters: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Return a sample, and minus its log-density.

        That comes from the value before `tanh`, so it stays exact where the sample rounds to 1.
        """
        (mean, log_std), standard = self._gaussian(parameters), standard_normal(noise)
        raw = mean + tf.exp(log_std) * standard
        gaussian = -tf.square(standard) / 2 - log_std - math.log(2 * math.pi) / 2
        log_slope = 2 * (math.log(2) - raw - tf.nn.softplus(-2 * raw))  # log(1 - tanh(raw)^2)
        return tf.tanh(raw), tf.reduce_sum(log_slope - gaussian, -1)

    def _gaussian(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean, and a log standard deviation within (-5, 1) that is -0.5 at first."""
        mean, spread = ops.split(parameters, 2, -1)
        return mean, 6 * ops.sigmoid(spread + math.log(3)) - 5


class DeterministicHead(GaussianHead):
    """`tanh` of its parameters. A sample adds Gaussian noise to that, within the bounds."""

    has_likelihood, is_squashed = False, True

    def distribution(self, parameters: tf.Tensor) -> tfd.Distribution:
        return super().distribution(self.mode(parameters))

    def sample(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return self.perturbed(self.mode(parameters), standard_normal(noise))

    def perturbed(self, sample: tf.Tensor, standard: tf.Tensor) -> tf.Tensor:
        """Add `standard` normal noise, scaled to the head's spread."""
        return ops.clip(sample + self._spread(standard), -1.0, 1.0)

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        return ops.tanh(parameters)


def policy_head(leaf: Leaf, settings: NetworkSettings) -> Head:
    """Return the head that an actor-critic has for one leaf of the action space."""
    if leaf.is_categorical:
        return CountingHead(leaf) if settings.network == "posterior" else CategoricalHead(leaf)
    if not leaf.is_box:
        return BernoulliHead(leaf)
    if settings.box_policy == "angular":
        return AngularHead(leaf, settings, spreads=1)
    return GaussianHead(leaf, settings, spreads=leaf.size)


def _unit_vector(vector: tf.Tensor) -> tf.Tensor:
    return vector * ops.rsqrt(ops.maximum(ops.sum(ops.square(vector), -1, True), 1e-12))
