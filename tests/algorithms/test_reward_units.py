"""No family of presets depends on the units or the offset of rewards."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_agents_lite as tal
from tests.algorithms.units import Pair, Units
from tests.support import Quiz
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.networks.reward_units import RewardInput, RewardOffset

SCALES = st.floats(-6, 6).map(lambda exponent: 10**exponent)
SHIFTS = st.floats(20, 1000) | st.floats(-1000, -20)


class HiddenArm(gym.Env):
    """One of two arms pays, and only the reward tells which. Knowing it earns 0.5 + 3 in 4 pulls,
    and ignoring it 2."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, paid, reports_means):
        self.paid, self.reports_means = paid, reports_means

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.means = np.eye(2)[self.np_random.integers(2)]
        return 0, self.info()

    def step(self, action):
        reward = self.means[action] + self.np_random.normal(0, 0.05)
        return 0, self.paid(reward), False, False, self.info()

    def info(self):
        return {"means": self.paid(self.means)} if self.reports_means else {}


def hidden_arm(reports_means):
    return lambda units: gym.wrappers.TimeLimit(HiddenArm(units.paid, reports_means), 4)


def quiz(space, show, action_space=None, mark=lambda secret, action: secret == action):
    return lambda units: Quiz(space, show, action_space, lambda *x: units.paid(float(mark(*x))))


def picture(secret):
    return np.full((36, 36, 1), 255 * secret, np.uint8)


SMALL_META = {"max_timesteps": 12_000, "num_processes": 32, "num_steps": 8}
# The environment, the settings, and the return in plain units that shows it has been learned.
FAMILIES = {
    "meta": (hidden_arm(False), {"meta": True, **SMALL_META}, 3.2),
    "meta by a2c": (hidden_arm(False), {"algo": "a2c", "meta": True, **SMALL_META}, 3.2),
    "bandit": (hidden_arm(True), SMALL_META, 3.2),
    "memory": (quiz(spaces.Discrete(2), int), {"memory": "gru", "num_steps": 8}, 0.95),
    "images": (quiz(spaces.Box(0, 255, (36, 36, 1), np.uint8), picture), {"num_epochs": 1}, 0.95),
    "continuous": (
        quiz(spaces.Discrete(2), int, spaces.Box(-1, 1), lambda x, y: -abs(y[0] - x + 0.5)),
        {},
        -0.15,
    ),
    "games": (
        lambda units: gym.wrappers.TimeLimit(Pair(units, True), 1),
        {"self_play": True, "num_steps": 8, "num_processes": 8},
        0.35,
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_s_preset_learns_in_far_off_units(family, tmp_path):
    make, own, enough = FAMILIES[family]
    number = list(FAMILIES).index(family)
    units = Units(reward=1e3 if number % 2 else 1e-3, reward_shift=100 * (-1) ** (number // 2))
    chosen = {"algo": "ppo", "max_timesteps": 2048, "xla": False, "quiet": True} | own
    run = tal.train(env=lambda: make(units), save_dir=tmp_path, eval_interval=0, **chosen)
    result = tal.evaluate(run, env=lambda: make(units), baselines=False, num_episodes=200)
    plain = result["mean_return"] / units.reward - result["mean_length"] * units.reward_shift
    assert plain > enough


def as_input(rewards):
    block, rewards = RewardInput(), tf.constant(rewards[:, None], tf.float32)
    block.update(rewards, tf.ones_like(rewards, bool), SINGLE)
    return block(rewards[:, 0]).numpy()


@settings(max_examples=10)
@given(SCALES, st.floats(-1000, 1000))
def test_a_meta_policy_is_told_the_same_in_any_units(scale, shift):
    varied, two = np.array([-2.0, -1, 0, 1, 2]), np.array([0.0, 0, 0, 1])
    assert as_input(scale * (varied + shift)) == pytest.approx(varied / np.sqrt(2), abs=1e-3)
    assert as_input(scale * (two + shift)) == pytest.approx(two, abs=1e-3)


def offset_of(rewards, lengths, terminated):
    block = RewardOffset(SINGLE)
    columns = (np.float32(rewards), np.int32(lengths), np.bool_(terminated), [True] * len(rewards))
    block.update(*(tf.constant(column)[:, None] for column in columns))
    return block


@settings(max_examples=10)
@given(SCALES, SHIFTS)
def test_an_offset_is_removed_unless_it_decides_when_to_end_an_episode(scale, shift):
    rewards = scale * (np.array([0.0, 1, 0, 2]) + shift)
    endless, fixed = ([1, 2, 3, 4], [0, 0, 0, 0]), ([1, 2, 1, 2], [0, 1, 0, 1])
    for episodes in (endless, fixed):
        assert float(offset_of(rewards, *episodes).value) == pytest.approx(scale * shift)
    assert float(offset_of(rewards, [1, 1, 2, 3], [1, 0, 0, 1]).value) == 0
    # The offset is worth c / (1 - gamma) for ever, and c (1 + gamma) then c over two steps.
    values = [float(offset_of(rewards, *x).discounted_sum(0.5)) for x in (endless, fixed)]
    assert values == pytest.approx([2 * scale * shift, 1.25 * scale * shift], rel=1e-5)


class Shifted(Quiz):
    shift = 0.0

    def __init__(self):
        super().__init__(spaces.Discrete(2), int, mark=lambda x, y: self.shift + (x == y))


@pytest.mark.parametrize(
    ("algo", "shifts"),
    [("a2c", (0.9, 0.9)), ("a2c", (0, 1e4)), ("dqn", (0, 1e4)), ("dqn", (-5e4, -4e4))],
)
def test_no_offset_nor_a_jump_of_it_changes_what_is_learned(algo, shifts, tmp_path):
    own = {"warmup_steps": 128} if algo == "dqn" else {}
    chosen = {"max_timesteps": 1536, "xla": False, "quiet": True, "eval_interval": 0} | own
    with tal.Trainer(algo=algo, env=Shifted, save_dir=tmp_path, **chosen) as trainer:
        for shift, steps in zip(shifts, (64, None), strict=True):
            trainer.envs.set_attr("shift", shift)
            trainer.learn(steps)
    policy, cues = tal.load(tmp_path), np.arange(2)
    assert policy.act(cues)[0].tolist() == [0, 1]
    assert policy.value(cues) - shifts[1] == pytest.approx([1, 1], abs=0.2)


def test_rewards_that_float32_cannot_tell_apart_are_mentioned(train, capfd):
    train(
        env=lambda: gym.wrappers.TransformReward(Shifted(), lambda x: 1e6 + x / 100),
        max_timesteps=256,
    )
    assert "The reward varies by 0.01 around 1e+06" in capfd.readouterr().err
