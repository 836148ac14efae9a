import numpy as np
import pytest
import tensorflow as tf

from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.schedules import scheduled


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


def test_noise_depends_on_stream_and_index_but_not_on_xla():
    stream = Stream(2**62, "a")
    compiled = tf.function(lambda index: stream.uniform(index, [8]), jit_compile=True)
    np.testing.assert_array_equal(compiled(tf.constant(3, tf.int64)), stream.uniform(3, [8]))
    assert np.quantile(stream.uniform(0, [50, 40, 3]), [0, 0.25, 1]) == pytest.approx(
        [0, 0.25, 1], abs=0.02
    )
    others = (stream.uniform(4, [8]), Stream(2**62, "b").uniform(3, [8]))
    assert all((other != stream.uniform(3, [8])).numpy().all() for other in others)
