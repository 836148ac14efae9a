import math

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.action_heads import ActionHeads
from tf_agents_lite.spaces import EnvSpec


def heads_for(space, **settings):
    spec = EnvSpec(spaces.Discrete(1), space)
    return ActionHeads(spec, NetworkSettings(**settings)), spec


def draw(heads, outputs, mask=None, count=20_000):
    parameters = heads.parameters(tf.constant([outputs] * count, tf.float32), mask)
    noise = tf.random.stateless_uniform([count, heads.noise_size], [0, 0], 1e-7, 1)
    return parameters, heads.choose(parameters, noise)


def test_the_environment_gets_the_clipped_action_and_the_rollout_the_sample():
    heads, _ = heads_for(spaces.Box(-1, 1, (1,)))
    parameters = heads.parameters(tf.zeros([1, 1]), None)
    sample = heads.choose(parameters, tf.constant([[math.exp(-2), 0]]))  # two deviations up
    assert sample["action"].numpy().item() == pytest.approx(2, abs=1e-4)
    assert heads.to_env(sample)["action"].numpy().item() == 1
    assert heads.log_prob(parameters, sample).numpy().item() == pytest.approx(-2.919, abs=1e-3)


def test_gaussian_samples_have_their_mean_and_spread_and_are_independent():
    heads, _ = heads_for(spaces.Box(-1, 1, (2,)), initial_log_std=math.log(2))
    samples = draw(heads, [1, -3])[1]["action"].numpy()
    np.testing.assert_allclose(samples.mean(0), [1, -3], atol=0.05)
    np.testing.assert_allclose(np.cov(samples.T), 4 * np.eye(2), atol=0.12)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-np.inf, np.inf, (2,)),
        spaces.Box(0, np.inf, (2,)),
        spaces.Box(-0.1, 0.3, (2,), np.float64),
        spaces.Box(-2, 3, (2,), np.int64),
    ],
    ids=str,
)
def test_box_actions_are_finite_and_contained(space):
    heads, spec = heads_for(space)
    actions = spec.exact_actions(heads.to_env(draw(heads, [0, 0], count=200)[1]))["action"]
    assert all(map(space.contains, actions))
    assert 0.1 < actions.std() < 3


def test_masked_multi_discrete_frequencies_probabilities_and_entropy():
    heads, _ = heads_for(spaces.MultiDiscrete([2, 3], start=[-1, 5]))
    mask = tf.constant([[True, True, True, False, True]])
    parameters, sample = draw(heads, [0, math.log(3), 0, 9, 0], mask)
    actions = heads.to_env(sample)["action"].numpy()
    assert set(actions[:, 1]) == {5, 7}
    assert np.mean(actions == [0, 7], 0) == pytest.approx([0.75, 0.5], abs=0.01)
    probabilities = heads.probabilities(parameters)["action"][0]
    assert probabilities.numpy() == pytest.approx([0.25, 0.75, 0.5, 0, 0.5])
    entropy = math.log(2) - 0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert heads.entropy(parameters)[0].numpy() == pytest.approx(entropy)
    expected = np.log(0.5 * np.where(actions[:, 0] == 0, 0.75, 0.25))
    np.testing.assert_allclose(heads.log_prob(parameters, sample), expected, rtol=1e-5)


def test_allowed_actions_are_values_of_the_space():
    heads, _ = heads_for(spaces.Discrete(4, start=-1), allowed_actions=(-1, 2))
    assert set(heads.to_env(draw(heads, [0, 9, 9, 0])[1])["action"].numpy()) == {-1, 2}


@pytest.mark.parametrize("log_std", [-2, 0, 1])
def test_the_angular_density_is_that_of_a_projected_gaussian(log_std):
    heads, _ = heads_for(spaces.Box(-1, 1, (2,)), box_policy="angular", initial_log_std=log_std)
    parameters, sample = draw(heads, [0, 0], count=50)
    directions = sample["action"].numpy().astype(float)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1, rtol=1e-5)
    reach = math.exp(-log_std)
    along = reach * directions[:, 0]  # the closed form in two dimensions, about (1, 0)
    below = (1 + np.vectorize(math.erf)(along / math.sqrt(2))) / 2
    ratio = along * below * math.sqrt(2 * math.pi) * np.exp(along**2 / 2)
    expected = np.log1p(ratio) - reach**2 / 2 - math.log(2 * math.pi)
    np.testing.assert_allclose(heads.log_prob(parameters, sample), expected, atol=5e-3)


@pytest.mark.parametrize(("version", "highest"), [(2, 2e6), (1, 1)])
def test_a_wide_box_is_explored_across_its_range(version, highest):
    heads, _ = heads_for(spaces.Box(0, 2e6, (1,)), preprocessing_version=version)
    assert heads.to_env({"action": tf.ones([1, 1])})["action"].numpy().item() == highest
