"""Whole numbers from uniform noise. They are held as floats."""

import numpy as np
import tensorflow as tf

_EXACT_BELOW = 8.0  # the expected number of the rarer outcome
_TERMS = 26  # more than so many then have a chance under 1e-6


def binomial(trials: tf.Tensor, chance: tf.Tensor, noise: tf.Tensor, most: int) -> tf.Tensor:
    """Return the successes in `trials`, which number at most `most`. All shapes are the same.

    Where few are expected, this inverts the distribution function. Elsewhere it takes the normal
    approximation with a term for skew, whose distribution function is within 0.005 of the true one.
    """
    rare = tf.minimum(chance, 1 - chance)
    mean, odds = trials * rare, rare / (1 - rare)
    mass = below = tf.exp(trials * tf.math.log1p(-rare))
    count = tf.zeros_like(mean)
    for seen in range(min(most, _TERMS)):
        count += tf.cast(noise > below, tf.float32)
        mass *= (trials - seen) * odds / (seen + 1)
        below += mass
    if most * 0.5 >= _EXACT_BELOW:
        normal = tf.math.ndtri(noise)
        skewed = mean + tf.sqrt(mean * (1 - rare)) * normal + (1 - 2 * rare) * (normal**2 - 1) / 6
        count = tf.where(mean < _EXACT_BELOW, count, tf.round(skewed))
    count = tf.clip_by_value(count, 0.0, trials)
    return tf.where(chance > 0.5, trials - count, count)


def apportion(total: tf.Tensor, shares: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Split `total` `[N]` by `shares` `[N, K]`. Each part is rounded up or down by `noise` `[N]`,
    so that it is right on average."""
    total = total[:, None]
    exact = total * cumulative_shares(shares)
    whole = tf.floor(exact)
    return differences(whole + tf.cast(noise[:, None] < exact - whole, tf.float32))


def cumulative_shares(shares: tf.Tensor) -> tf.Tensor:
    """The running sums of `[N, K]`, which end at exactly 1. XLA's own are slow on a CPU."""
    sums = shares @ np.triu(np.ones((shares.shape[1],) * 2, np.float32))
    return tf.where(sums >= sums[:, -1:], 1.0, sums / sums[:, -1:])


def differences(sums: tf.Tensor) -> tf.Tensor:
    """Undo the running sums of `[N, K]`."""
    return sums - tf.pad(sums[:, :-1], [[0, 0], [1, 0]])
