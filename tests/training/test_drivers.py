import keras
import numpy as np
import optree
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import actor_for
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyInput
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.spaces import EnvSpec
from tf_agents_lite.training.drivers import GraphDriver, HostDriver, as_arrays


@pytest.mark.parametrize("has_private_parts", [True, False])
def test_it_acts_with_the_weights_of_the_latest_update(monkeypatch, has_private_parts):
    if not has_private_parts:  # the public ones must give the same
        monkeypatch.delattr(tf.__internal__, "EagerTensor")
        monkeypatch.delattr(tf.lite, "Interpreter")
    driver = HostDriver(Compute(xla=False, litert=True))
    weight = keras.Variable(np.float32([[1, 2], [3, 4]]))
    act = driver.per_step(lambda x: keras.ops.matmul(x, weight), [weight])

    def learn(change):
        weight.assign_add(change)
        return change

    update, first_row = driver.update(learn), np.float32([[1, 0]])
    assert act(first_row).tolist() == [[1, 2]] and driver.uses_litert == has_private_parts
    update(np.float32([[10, 20], [0, 0]]))
    assert act(first_row).tolist() == [[11, 22]]


def test_an_lstm_acts_through_litert_as_it_does_eagerly():
    spec = EnvSpec(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (2,)))
    policy = ActorPolicy(actor_for(spec, NetworkSettings(memory="lstm", memory_size=4, meta=True)))
    driver, random = HostDriver(Compute(xla=False, litert=True)), np.random.default_rng(0)
    act, state = driver.per_step(policy.act, policy.weights), as_arrays(policy.initial_state(2))
    for starts in ([True, True], [False, False], [True, False]):
        observation, reward, noise = (
            random.random(shape, np.float32) for shape in ((2, 2), 2, (2, policy.noise_size))
        )
        given = (state, PolicyInput({"observation": observation}, reward, np.array(starts)), noise)
        found, expected = act(*given), policy.act(*optree.tree_map(tf.constant, given))
        optree.tree_map(lambda *x: np.testing.assert_allclose(*x, atol=1e-5), found, expected)
        state = found[0]
    assert driver.uses_litert


@pytest.mark.parametrize("kind", [HostDriver, GraphDriver])
def test_an_episode_s_sums_begin_anew_after_it_ends(kind):
    driver = kind(Compute(eager=True))
    done = np.array([[0, 1], [1, 1], [0, 0], [0, 1]], bool)
    gains = {"return": np.float32([[1, 2], [np.nan, 4], [1e30, 6], [7, 8]]), "other": done}
    start = {"return": np.array([0.5, 10.0])}
    carried, sums = as_arrays(driver.episode_sums(*driver.native((start, gains, done))))
    large = float(np.float32(1e30))
    expected = [[1.5, 12], [np.nan, 4], [large, 6], [large, 14]]
    np.testing.assert_array_equal(sums["return"], expected)
    assert carried["return"].tolist() == [large, 0]
