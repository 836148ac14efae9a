"""Each in-graph twin against Gymnasium's original."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

from tf_agents_lite.envs import registry
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.finding import find_env

# Wide enough to reach every ending, wall and speed limit.
STATES = {
    "CartPole-v1": ([-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "CartPoleNoVelocity-v0": ([-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "Acrobot-v1": ([-3.1, -3.1, -12, -12], [3.1, 3.1, 12, 12]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-9, -8], [9, 8]),
}


def pair(id, **kwargs):
    return registry.build_rules(registry.GRAPH_ENVS[id], kwargs), gym.make(id, **kwargs)


@pytest.mark.parametrize(
    ("id", "kwargs"),
    [(id, {}) for id in STATES]
    + [("Pendulum-v1", {"g": 3.7}), ("MountainCar-v0", {"goal_velocity": 0.03})],
)
def test_steps_from_the_same_states(id, kwargs):
    twin, env = pair(id, **kwargs)
    assert (twin.observation_space, twin.action_space) == (env.observation_space, env.action_space)
    low, high = STATES[id]
    states = np.random.default_rng(0).uniform(low, high, (400, len(low))).astype(np.float32)
    env.action_space.seed(0)
    actions = np.array([env.action_space.sample() for _ in states])
    expected = []
    for state, action in zip(states, actions, strict=True):
        env.reset()
        env.unwrapped.state = state.astype(np.float64)
        expected.append(env.step(action)[:3])
    observations, rewards, ends = map(np.array, zip(*expected, strict=True))
    result = twin.step(tf.constant(states), tf.constant(actions), tf.zeros([400, 0]))
    np.testing.assert_allclose(twin.observe(result.state), observations, rtol=1e-4, atol=2e-4)
    np.testing.assert_allclose(result.reward, rewards, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(result.terminated, ends)
    assert ends.any() == (id != "Pendulum-v1")


@pytest.mark.parametrize("id", STATES)
def test_resets_have_the_same_distribution(id):
    twin, env = pair(id)
    env.reset(seed=0)
    theirs = np.array([env.reset()[0] for _ in range(4000)])
    ours = twin.observe(twin.reset(tf.random.stateless_uniform([4000, twin.reset_noise], [0, 1])))
    quantiles = [np.quantile(x, np.linspace(0, 1, 11), 0) for x in (ours, theirs)]
    assert (np.abs(quantiles[0] - quantiles[1]) <= 0.05 * np.ptp(theirs, 0)).all()


def test_a_twin_has_the_original_s_time_limit_and_gives_way_to_arguments_it_lacks():
    assert find_env("MountainCar-v0", {}).spec.time_limit == 200
    assert backend_for(find_env("CartPole-v1", {}), "auto") == "graph"
    assert (
        backend_for(find_env("CartPole-v1", {"sutton_barto_reward": True}), "auto") == "gymnasium"
    )
