import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_agents_lite as tal
from tf_agents_lite.ops.returns import generalized_advantages


def test_a_done_stops_the_return_and_the_bootstrap_follows_the_last_step():
    returns = tal.discount_with_dones([1, 1, 1], [0, 1, 0], 0.5, bootstrap=4)
    assert returns.numpy().tolist() == [1.5, 1, 3]


def test_columns_are_independent_when_compiled():
    compiled = tf.function(tal.discount_with_dones, jit_compile=True)
    returns = compiled(tf.ones([2, 2]), tf.constant([[0, 1], [0, 0]]), 0.5, tf.constant([4.0, 8.0]))
    assert returns.numpy().tolist() == [[2.5, 1], [3, 5]]


def test_float64_keeps_its_precision():
    returns = tal.discount_with_dones(np.array([0.0, 1.0]), [0, 0], 0.99, bootstrap=0.1)
    assert returns.numpy()[0] == 0.99 * (1 + 0.99 * 0.1)


@pytest.mark.parametrize(("dones", "bootstrap"), [([[0], [0]], 0), ([0, 0], [1, 2])])
def test_shapes_that_would_broadcast_are_refused(dones, bootstrap):
    with pytest.raises(ValueError, match="must"):
        tal.discount_with_dones([1, 1], dones, 0.5, bootstrap)


@pytest.mark.parametrize(("final_value", "target"), [(10.0, 10), (0.0, 1)])
def test_the_value_after_a_reset_is_never_bootstrapped_and_the_trace_stops(final_value, target):
    rewards, dones, values = [[1.0], [1000.0]], [[True], [False]], [[0.0], [100.0]]
    parts = map(tf.constant, (rewards, dones, values, [[final_value], [0.0]], [7.0]))
    assert generalized_advantages(*parts, 0.9, 0.95)[0, 0].numpy() == pytest.approx(target)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 0.9, 1]), st.sampled_from([0, 0.7, 1]))
def test_gae_is_the_weighted_mean_of_n_step_returns(seed, gamma, lam):
    random = np.random.default_rng(seed)
    rewards, values, finals = random.normal(size=(3, 6)).astype(np.float32)
    dones, last = random.random(6) < 0.3, np.float32(0.25)
    expected = []
    for start in range(6):
        end = next((t for t in range(start, 6) if dones[t]), 5)
        after = [*values[start + 1 : end + 1], finals[end] if dones[end] else last]
        n_step = [
            sum(gamma**k * rewards[start + k] for k in range(n)) + gamma**n * value
            for n, value in enumerate(after, 1)
        ]
        weights = [(1 - lam) * lam**n for n in range(len(after) - 1)] + [lam ** (len(after) - 1)]
        expected.append(np.dot(weights, n_step) - values[start])
    columns = (tf.constant(x[:, None]) for x in (rewards, dones, values, finals))
    found = generalized_advantages(*columns, tf.constant([last]), gamma, lam)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)
