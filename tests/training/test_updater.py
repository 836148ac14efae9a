import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_agents_lite import InputError, Settings
from tf_agents_lite.api.keywords import as_settings
from tf_agents_lite.config.learning import OPTIMIZERS
from tf_agents_lite.data import Batch
from tf_agents_lite.ops.minibatches import Minibatches
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.training.updater import Updater


def descend(slopes, progress=0.0, **settings):
    """The two weights after one step for each pair of slopes. The second is the critic's."""
    first, second = keras.Variable([0.0]), keras.Variable([[0.0]])
    chosen = Settings(**{"learning_rate": 1.0, **settings})
    updater = Updater(chosen, [first, second])
    updater.set_critic([second], chosen.critic_learning_rate)
    for a, b in slopes:
        updater.minimize(lambda a=a, b=b: (a * first[0] + b * second[0, 0], {}), progress)
    return [first.numpy().item(), second.numpy().item()]


def test_rmsprop_s_first_step():
    expected = -1e-3 / np.sqrt(0.01 * 1e-6 + 1e-10)
    assert descend([(1e-3, 0)], optimizer="rmsprop") == pytest.approx([expected, 0], rel=1e-4)


def test_the_critic_has_its_own_rate_and_both_follow_the_schedule():
    found = descend([(0.1, -0.1)], progress=0.75, critic_learning_rate=3.0)
    assert found == pytest.approx([-0.25, 0.75], rel=5e-3)


@pytest.mark.parametrize(
    ("name", "same"), [("adam", {"beta_1": 0.9}), ("rmsprop", {"momentum": 0.0})]
)
def test_the_flat_vector_moves_the_weights_as_keras_moves_each(name, same):
    values = {"optimizer": name, "progress": 0.5, "critic_learning_rate": 0.1}
    slopes = [(0.1, -0.2), (3, 1), (-0.5, 0.01)]
    assert descend(slopes, **values) == pytest.approx(
        descend(slopes, **values, optimizer_kwargs=same), 1e-5
    )


def test_momentum_weight_decay_and_a_schedule_in_gradient_steps():
    sgd = {"optimizer": "sgd", "learning_rate": 0.5, "max_grad_norm": None}
    assert descend([(1, 0)] * 2, **sgd, optimizer_kwargs={"momentum": 0.5}) == [-1.25, 0]
    assert descend([(1, 0), (0, 0)], **sgd, weight_decay=0.5) == [-0.375, 0]
    rates = {"boundaries": [0, 1], "values": [1.0, 10.0, 100.0]}
    schedule = {"learning_rate_schedule": "piecewiseconstantdecay", "schedule_kwargs": rates}
    assert descend([(1, 2)] * 3, progress=0.9, **sgd, **schedule) == [-111, -222]
    assert descend([(1, 0)] * 3, **schedule)[0] == pytest.approx(-111, 1e-2)  # Adam's steps are 1


def test_clipping_scales_all_gradients_by_their_joint_norm():
    clipped = descend([(0.1, 0.1), (30, 40)], max_grad_norm=0.5)
    assert clipped == pytest.approx(descend([(0.1, 0.1), (0.3, 0.4)], max_grad_norm=None))
    assert clipped != pytest.approx(descend([(0.1, 0.1), (30, 40)], max_grad_norm=None))


def minibatches(steps, envs, carry, count):
    ids = tf.reshape(tf.range(steps * envs, dtype=tf.float32), [steps, envs])
    batch = Batch({"id": ids}, carry, {}, ids, ids, ids, ids, tf.ones_like(ids))
    parts = Minibatches(batch, 2, count, Stream(0), tf.constant(0))
    return [parts[index] for index in range(len(parts))]


def test_each_epoch_uses_each_of_65_samples_once_in_a_new_order():
    used = [part.target[part.weight > 0].numpy().tolist() for part in minibatches(13, 5, {}, 2)]
    assert [len(part) for part in used] == [33, 32, 33, 32]
    assert sorted(used[0] + used[1]) == sorted(used[2] + used[3]) == list(range(65))
    assert used[0] != used[2]


def test_with_memory_sequences_stay_whole_and_keep_their_carry():
    for part in minibatches(3, 4, {"h": tf.range(4.0)}, 2):
        np.testing.assert_array_equal(part.target, part.carry["h"] + [[0], [4], [8]])


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.SGD(0.25, loss_scale_factor=1024),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.25)),
    ],
)
def test_scaling_the_loss_leaves_the_steps_as_they_are(make):
    settings = as_settings({"optimizer": make()})
    assert descend([(1, -2)], **settings, max_grad_norm=None) == [-0.25, 0.5]


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="new in Keras 3.15")
def test_an_optimizer_that_maps_weights_by_name_is_refused():
    optimizer = keras.optimizers.MultiOptimizer(lambda weight: keras.optimizers.SGD())
    with pytest.raises(InputError, match="critic_learning_rate"):
        as_settings({"optimizer": optimizer})


def test_every_optimizer_on_offer_is_one_that_this_keras_has():
    assert set(OPTIMIZERS) <= {name.lower() for name in vars(keras.optimizers)}
