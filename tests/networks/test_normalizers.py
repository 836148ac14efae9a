import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.schedules import scheduled
from tf_agents_lite.spaces import Leaf


def test_running_moments_equal_those_of_all_samples():
    samples = np.random.default_rng(0).normal(1e6, 3, (30, 2))
    moments = RunningMoments((2,))
    for part in np.split(samples, [1, 12]):
        moments.update(tf.constant(part))
    np.testing.assert_allclose(moments.mean.numpy(), samples.mean(0))
    np.testing.assert_allclose(moments.spread.numpy(), samples.std(0), rtol=1e-6)


@pytest.mark.parametrize(("name", "value"), [("constant", 4), ("linear", 8 / 3), ("cosine", 3)])
def test_schedules_a_third_of_the_way(name, value):
    assert scheduled(4, name, tf.constant(1 / 3)).numpy() == pytest.approx(value)


def test_a_cooldown_takes_the_last_third():
    rates = scheduled(4, "cooldown", tf.constant([0, 0.5, 2 / 3, 0.75, 1]))
    assert rates.numpy() == pytest.approx([4, 4, 4, 3, 0])


def test_noise_depends_on_stream_and_index_but_not_on_xla():
    stream = Stream(2**62, "a")
    compiled = tf.function(lambda index: stream.uniform(index, [8]), jit_compile=True)
    np.testing.assert_array_equal(compiled(tf.constant(3, tf.int64)), stream.uniform(3, [8]))
    assert np.quantile(stream.uniform(0, [50, 40, 3]), [0, 0.25, 1]) == pytest.approx(
        [0, 0.25, 1], abs=0.02
    )
    others = (stream.uniform(4, [8]), Stream(2**62, "b").uniform(3, [8]))
    assert all((other != stream.uniform(3, [8])).numpy().all() for other in others)


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-3, 5e-2)])
def test_standardised_pixels_make_what_is_rare_large(unit, offset, is_padded):
    images = np.zeros((100, 32, 32, 1), np.float32)
    images[:50, 0, 0], images[:2, 0, 1], images[:50, 0, 2] = 255, 255, 1  # common, rare, faint
    images, low, high = (unit * x + offset for x in (images, 0, 255))
    leaf = Leaf("observation", "", (), spaces.Box(low, high, (32, 32, 1)))
    preprocessor = Preprocessor([leaf], NetworkSettings(standardize_pixels=True))
    for part in np.split(images, [30]):
        rows = np.stack([part, 0 * part + high]) if is_padded else part[None]
        is_real = tf.constant([[1.0] * len(part), [0.0] * len(part)]) if is_padded else None
        preprocessor.update({"observation": tf.constant(rows)}, is_real=is_real)
    top_row = preprocessor({"observation": tf.constant(images[:1])})["observation"][0, 0, :4, 0]
    # Half of (1 - p) / sqrt(p (1 - p)); the faint one's spread is raised to 1/64 of the range.
    np.testing.assert_allclose(top_row, [0.5, 3.5, 0.25 * 64 / 255, 0], atol=1e-3)
