import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.utils.env_checker import check_env

from tf_agents_lite.envs import registry
from tf_agents_lite.envs.families import FAMILIES

TASKS = 20_000


def start(id, **kwargs):
    rules = registry.build_rules(registry.GRAPH_ENVS[id], kwargs)
    return rules, rules.reset(tf.random.stateless_uniform([TASKS, rules.reset_noise], [0, 1]))


def pull(rules, state, arm, draw=2):
    noise = tf.random.stateless_uniform([TASKS, rules.step_noise], [0, draw], 1e-7, 1)
    return rules.step(state, tf.zeros([TASKS], tf.int32) + arm, noise)


@pytest.mark.parametrize("id", [id for x in FAMILIES if x.is_meta_task for id in x.rules])
def test_each_passes_the_checker_and_has_its_length(id):
    env = gym.make(id).unwrapped
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    lengths = {"InformativeBandit-v0": 5, "TwoStep-v0": 20, "Harlow-v0": 6, "CampaignBandit-v0": 32}
    length = (lengths | {"PointMass-v0": 20}).get(id, 100)
    action = np.zeros(env.action_space.shape, env.action_space.dtype)
    assert [env.step(action)[2] for _ in range(length)] == [False] * (length - 1) + [True]


@pytest.mark.parametrize(
    ("id", "kwargs", "mean", "best"),
    [
        ("IndependentBandit-v0", {"arms": 5}, 1 / 2, 5 / 6),
        ("IndependentBandit-v0", {"prior": {"beta": [2, 1]}}, 2 / 3, 4 / 5),
        ("IndependentBandit-v0", {"prior": {"uniform": [0, 0.3]}}, 0.15, 0.2),
        ("IndependentBandit-v0", {"prior": {"values": [0.2, 0.6]}}, 0.4, 0.5),
        ("UniformBandit-v0", {}, 0.5, 0.75),
        ("EasyBandit-v0", {}, 0.5, 0.9),
        ("MediumBandit-v0", {}, 0.5, 0.75),
        ("HardBandit-v0", {}, 0.5, 0.6),
        ("InformativeBandit-v0", {}, 1.4, 5),
        ("BanditTenArmedRandomRandom-v0", {}, 0.25, 0.6443),  # integral of 1 - (x - x ln x)^10
        ("BanditTenArmedGaussian-v0", {}, 0, 1.5388),
    ],
)
def test_rewards_and_regret_follow_the_definition(id, kwargs, mean, best):
    rules, state = start(id, **kwargs)
    result = pull(rules, state, 0)
    assert np.mean(result.reward) == pytest.approx(mean, abs=0.025)
    assert np.mean(result.info["regret"]) == pytest.approx(best - mean, abs=0.025)
    luck = (result.reward - state["means"][:, 0]).numpy()
    assert abs(np.mean(luck * state["means"][:, 0])) < 0.02  # it pays by this task's own mean


def test_the_informative_arm_names_the_target():
    rules, state = start("InformativeBandit-v0")
    hint = pull(rules, state, 10).reward
    assert (
        pull(rules, state, tf.cast(tf.round(10 * hint), tf.int32) - 1).reward.numpy() == 5
    ).all()


def test_restless_arms_drift_at_two_speeds_within_bounds():
    rules, state = start("RestlessBandit-v0")
    before, after = state["means"].numpy(), pull(rules, state, 0).state["means"].numpy()
    assert after.min() >= 0
    np.testing.assert_allclose(after.sum(1), 1, atol=1e-6)
    for size in (0.02, 0.15):
        rows = np.isclose(state["volatility"], size) & (np.abs(before[:, 0] - 0.5) < 0.1)
        assert (after - before)[rows, 0].std() == pytest.approx(size, rel=0.06)


def test_two_step():
    rules, state = start("TwoStep-v0")
    first = pull(rules, state, 1)
    assert np.mean(first.state["place"] == 2) == pytest.approx(0.75, abs=0.01)
    assert not first.reward.numpy().any()
    paid = pull(rules, first.state, 0, draw=3).reward.numpy()
    is_better = (first.state["place"] == state["better_state"]).numpy()
    assert [paid[is_better].mean(), paid[~is_better].mean()] == pytest.approx([0.9, 0.1], abs=0.015)


def test_random_mdp():
    rules, state = start("RandomMDP-v0")
    result = pull(rules, state, 3)
    assert [np.mean(result.reward), np.var(result.reward)] == pytest.approx([1, 2], abs=0.05)
    chances = state["transitions"].numpy()[np.arange(TASKS), 0, 3, result.state["place"]]
    assert chances.mean() == pytest.approx(2 / 11, abs=0.005)  # E[sum p^2], flat Dirichlet of 10
    assert not pull(rules, {**state, "time": state["time"] + 9}, 3).state["place"].numpy().any()
