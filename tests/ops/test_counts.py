import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from tf_agents_lite.ops.counts import apportion, binomial

EVEN_NOISE = tf.constant((np.arange(20_000) + 0.5) / 20_000, tf.float32)


@pytest.mark.parametrize(
    ("trials", "chance", "tolerance"),
    [
        *[(n, p, 1e-4) for n, p in [(0, 0.3), (5, 0), (5, 1), (9, 0.6), (7000, 0.001), (70, 0.9)]],
        *[(n, p, 0.005) for n, p in [(16, 0.5), (81, 0.1), (8100, 0.001), (100_000, 0.9)]],
    ],
)
def test_binomial_against_scipy(trials, chance, tolerance):
    ones = tf.ones_like(EVEN_NOISE)
    draws = np.sort(binomial(trials * ones, chance * ones, EVEN_NOISE, trials))
    counts = np.arange(trials + 1)
    found = np.searchsorted(draws, counts, "right") / len(draws)
    np.testing.assert_allclose(found, stats.binom.cdf(counts, trials, chance), atol=tolerance)


@pytest.mark.parametrize("total", [1, 7, 1_000_003])
def test_a_split_is_whole_and_right_on_average(total):
    shares = np.float32([0.1, 0, 0.65, 0.25, 0])
    ones = tf.ones_like(EVEN_NOISE)
    parts = apportion(total * ones, ones[:, None] * shares, EVEN_NOISE).numpy().astype(float)
    assert (parts.sum(1) == total).all() and (parts == parts.round()).all()
    assert not parts[:, shares == 0].any()
    np.testing.assert_allclose(parts.mean(0), total * shares, rtol=1e-6, atol=1e-3)
