"""Tiny environments with known answers, each of which needs one mechanism to work."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, Quiz, scalars

QUICK = {
    "num_processes": 32,
    "learning_rate": 0.02,
    "critic_learning_rate": None,
    "optimizer": "adam",
}


class Recall(gym.Env):
    """Shows a secret, hides it, and pays 2 for naming it at the third step."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secret, self.time = int(self.np_random.integers(2)), 0
        return self.secret, {}

    def step(self, action):
        self.time += 1
        is_last = self.time == 3
        return min(1 + self.time, 3), 2.0 * (is_last and action == self.secret), is_last, False, {}


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("a2c", {"memory": "lstm", "memory_size": 8}),
        ("ppo", {"memory": "gru", "memory_size": 8, "num_epochs": 2, "num_minibatches": 2}),
        ("ppo", {"frame_stack": 3, "layer_norm": True, "value_clip_range": 0.5}),
    ],
)
def test_a_delayed_reward_is_earned_from_memory_and_discounted(train, algo, settings):
    budget = {"num_steps": 6, "max_timesteps": 32 * 6 * 80}
    run = train(algo=algo, env=Recall, gamma=0.5, **budget, **QUICK, **settings)
    policy = tal.load(run.directory)
    secrets, state = np.array([0, 1]), None
    assert policy.value(secrets) == pytest.approx([0.5, 0.5], abs=0.1)
    for observation in (secrets, [2, 2], [3, 3]):
        action, state = policy.act(observation, state)
    assert action.tolist() == [0, 1]


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_only_truncation_bootstraps(train, ending, value):
    def env():
        return gym.wrappers.TransformObservation(
            Counter(1, ending), lambda _: 0, spaces.Discrete(1)
        )

    run = train(
        env=env, gamma=0.5, num_steps=1, max_timesteps=32 * 150, normalize_rewards=False, **QUICK
    )
    assert tal.load(run.directory).value(0) == pytest.approx(value, abs=0.05)


def test_reinforce_without_a_baseline_learns_and_has_no_critic(train):
    settings = {**QUICK, "algo": "reinforce", "baseline": False, "max_timesteps": 32 * 4 * 30}
    policy = tal.load(train(env=lambda: Quiz(spaces.Discrete(2), int), **settings).directory)
    assert np.diag(policy.action_probabilities([0, 1])).min() > 0.8
    with pytest.raises(tal.InputError, match="without a critic"):
        policy.value(0)


def picture(shape, scale=255, dtype=np.uint8):
    def show(secret):
        image = np.zeros(shape, dtype)
        image[tuple(slice(0, max(1, side // 2)) for side in shape)] = secret * scale
        return image

    return show


# Each part hides its own secret, which its own component of the action must name.
OBSERVATIONS = {
    "box": (spaces.Box(99, 102, (2,), np.float64), lambda secret: np.array([100, 100 + secret])),
    "discrete": (spaces.Discrete(2, start=-1), lambda secret: secret - 1),
    "embedded": (spaces.Discrete(2000), lambda secret: 1998 + secret),
    "multi_discrete": (spaces.MultiDiscrete([2, 3]), lambda secret: np.array([0, 2 * secret])),
    "multi_binary": (spaces.MultiBinary(2), lambda secret: np.array([1, secret])),
    "channels_first": (spaces.Box(0, 255, (1, 32, 32), np.uint8), picture((1, 32, 32))),
    "channels_last": (spaces.Box(0, 1, (32, 32, 3)), picture((32, 32, 3), 1, np.float32)),
    "grid": (spaces.Box(0, 5, (5, 5), np.uint8), picture((5, 5), 3)),
    "nested": (
        spaces.Tuple([spaces.Text(3), spaces.Dict(a=spaces.Discrete(2))]),
        lambda secret: ("abc", {"a": secret}),
    ),
}


class ManySecrets(gym.Env):
    def __init__(self, names):
        self.names = names
        self.observation_space = spaces.Dict({name: OBSERVATIONS[name][0] for name in names})
        self.action_space = spaces.MultiDiscrete([2] * len(names))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secrets = self.np_random.integers(2, size=len(self.names))
        self.seen = {
            n: OBSERVATIONS[n][1](s) for n, s in zip(self.names, self.secrets, strict=True)
        }
        return self.seen, {}

    def step(self, action):
        return self.seen, float(np.sum(action == self.secrets)), True, False, {}


@pytest.mark.parametrize(
    "names",
    [
        ("box", "discrete", "embedded", "multi_discrete", "multi_binary", "nested"),
        ("channels_first", "channels_last"),
        ("grid",),
    ],
)
def test_each_kind_of_observation_is_read(train, names):
    rate, updates = (0.01, 70) if "box" in names else (0.0005, 40)
    settings = {
        **QUICK,
        "hidden_sizes": [32],
        "learning_rate": rate,
        "max_timesteps": 128 * updates,
    }
    policy = tal.load(train(env=lambda: ManySecrets(names), **settings).directory)
    env = ManySecrets(names)
    for seed in range(20):
        assert policy.act(env.reset(seed=seed)[0])[0].tolist() == env.secrets.tolist()


def test_each_kind_of_action_is_learned(train):
    space = spaces.Dict(
        box=spaces.Box(10, 20, (1,)),
        bits=spaces.MultiBinary(2),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Discrete(2, start=-1)]),
        whole=spaces.Box(0, 2, (), np.int64),
    )

    def errors(secret, action):
        found = [action["box"] / 4, action["bits"], *action["rest"], action["whole"] / 2]
        wanted = [3.25 + secret, secret, 1 - secret, secret, 2 - secret, -secret, secret]
        return np.abs(np.hstack(found) - wanted)

    def env():
        return Quiz(spaces.Discrete(2), int, space, lambda *answer: -errors(*answer).sum())

    run = train(env=env, algo="ppo", num_minibatches=1, max_timesteps=128 * 50, **QUICK)
    policy = tal.load(run.directory)
    assert all(errors(secret, policy.act(secret)[0]).max() < 0.2 for secret in (0, 1))


def test_directions_are_learned(train):
    wanted = np.array([[-0.6, 0.8, 0], [0, 0, -1]])

    def env():
        return Quiz(spaces.Discrete(2), int, spaces.Box(-1, 1, (3,)), lambda s, a: a @ wanted[s])

    run = train(env=env, box_policy="angular", max_timesteps=128 * 60, **QUICK)
    np.testing.assert_allclose(tal.load(run.directory).act([0, 1])[0], wanted, atol=0.15)


class OnePull(gym.Env):
    """A third party's bandit: each pull is an episode, and the arms change after every third."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    pulls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.pulls % 3 == 0:
            self.good = int(self.np_random.integers(2))
        return 0, {}

    def step(self, action):
        self.pulls += 1
        return 0, float(action == self.good), True, False, {}


def test_a_meta_policy_learns_to_stay_after_a_win_and_shift_after_a_loss(train):
    meta = {"meta": True, "memory": "lstm", "memory_size": 8, "episodes_per_trial": 3}
    run = train(env=OnePull, num_steps=3, max_timesteps=96 * 150, **meta, **QUICK)
    policy = tal.load(run.directory)
    first, state = policy.act(0)
    assert policy.act(0, state, reward=1, episode_start=True)[0] == first
    assert policy.act(0, state, reward=0, episode_start=True)[0] != first
    assert policy.value(0) == pytest.approx(0.5 + 0.99 + 0.99**2, abs=0.25)


def test_ppo_stops_an_update_at_the_kl_limit(train):
    settings = {"algo": "ppo", "env_name": "CartPole-v1", "max_timesteps": 8, "num_minibatches": 1}
    for limit, steps in ((1e-9, 2), (None, 4)):  # the first step's divergence is 0
        run = train(**settings, target_kl=limit, learning_rate=0.05, debug=True)
        assert scalars(run.directory)["optimizer/steps_per_update"] == [(8, steps)]


def test_the_entropy_bonus_spreads_the_policy(train):
    def env():
        return Counter(action_space=spaces.Box(-1, 1, (1,)), reward=0)

    run = train(env=env, entropy_coef=100, learning_rate=0.01, debug=True)
    (_, before), (_, after) = scalars(run.directory)["losses/entropy_loss"]
    assert before == pytest.approx(-0.5 * np.log(2 * np.pi * np.e))
    assert after < before
