import math

import pytest
import tensorflow as tf

from tf_agents_lite.ops import losses

ONES = tf.ones(2)


def vector(*values):
    return tf.constant(values, tf.float32)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(1.5, 2, -2.4, 0), (1.5, -2, 3, 2), (0.5, 2, -1, -2), (0.5, -2, 1.6, 0), (1.1, 2, -2.2, -2)],
)
def test_the_clipped_surrogate_is_pessimistic(ratio, advantage, loss, slope):
    ratio = vector(ratio)
    with tf.GradientTape() as tape:
        tape.watch(ratio)
        found = losses.clipped_surrogate_loss(ratio, vector(advantage), tf.ones(1), 0.2)
    assert found.numpy() == pytest.approx(loss)
    assert tape.gradient(found, ratio).numpy() == pytest.approx([slope])


def test_padding_does_not_count():
    log_prob, advantage, weight = vector(-1, -2, -9), vector(1, 3, 9), vector(1, 1, 0)
    assert losses.policy_gradient_loss(log_prob, advantage, weight).numpy() == 3.5
    assert losses.standardize(advantage, weight)[:2].numpy() == pytest.approx([-1, 1])
    assert losses.value_loss(log_prob, advantage, 0 * weight).numpy() == 0


@pytest.mark.parametrize("weight", [[1.0, 0], [0.0, 0]])
def test_one_sample_or_none_is_not_standardised(weight):
    assert losses.standardize(vector(3, 7), tf.constant(weight)).numpy().tolist() == [3, 7]


def test_equal_samples_standardise_to_zero():
    assert losses.standardize(vector(3, 3), ONES).numpy().tolist() == [0, 0]


def test_value_clipping_takes_the_larger_error():
    loss = losses.clipped_value_loss(vector(1, -1), vector(0, 0), vector(1, 1), ONES, 0.5)
    assert loss.numpy() == (0.25 + 4) / 2


def test_diagnostics():
    kl = losses.approximate_kl(vector(math.log(2), 0), ONES)
    assert kl.numpy() == pytest.approx((1 - math.log(2)) / 2)
    assert losses.explained_variance(vector(0, 1), vector(0, 2), ONES).numpy() == 0.75
    assert losses.explained_variance(vector(0, 1), vector(2, 2), ONES).numpy() == 0


def test_a_column_against_a_vector_is_an_error():
    with pytest.raises(ValueError, match="Shapes must match"):
        losses.value_loss(tf.ones([2, 1]), ONES, ONES)
