"""What makes a bonus help: its scale, its centring, and which visits it pays for."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import actor_for
from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.data import Rollout, StreamValues
from tf_agents_lite.intrinsic.bonus import BonusScaler
from tf_agents_lite.intrinsic.registry import auxiliary_losses
from tf_agents_lite.spaces import EnvSpec

RANDOM = np.random.default_rng(0)
SPACES = {
    "symbols": (spaces.Discrete(3), np.arange(3, dtype=np.int32)),
    "grid": (spaces.Box(0, 9, (5, 5), np.uint8), np.eye(3, 25, dtype=np.uint8).reshape(3, 5, 5)),
    "vectors": (spaces.Box(-9e6, 9e6, (2,)), np.float32([[1e6, 0], [2e6, 1e-6], [3e6, 0]])),
    "pixels": (spaces.Box(0, 255, (40, 40), np.uint8), RANDOM.integers(0, 255, (3, 40, 40), "u1")),
}


def bonus_for(kind="symbols", **values):
    settings = A2C(num_processes=1, hidden_sizes=(4,), extrinsic_coef=1, **values)
    space, points = SPACES[kind]
    network = actor_for(EnvSpec(space, spaces.Discrete(2)), settings).network
    (part,) = auxiliary_losses(network, settings, SINGLE).values()
    part.observe({"observation": tf.constant(points[:, None])})
    return part, network


def reaching(kind, numbers, resets):
    seen = {"observation": tf.constant(SPACES[kind][1][numbers][:, None])}
    zeros, done = tf.zeros([len(numbers), 1]), tf.cast(resets, tf.bool)[:, None]
    action = {"action": tf.zeros([len(numbers), 1, 1], tf.int32)}
    rollout = Rollout(seen, {}, action, zeros, zeros, zeros, done, zeros, tf.zeros(1), {})
    streams = {"intrinsic": StreamValues(zeros, zeros, tf.zeros(1))}
    return rollout._replace(next_inputs=seen, episode_done=done, streams=streams)


def unscaled(part):
    """Has the part keep each novelty that it would scale."""
    found = []
    part.scaler.call = lambda bonus, is_real: found.append(bonus[:, 0].numpy()) or bonus
    return found


@pytest.mark.parametrize("kind", SPACES)
def test_a_first_visit_pays_one_over_the_root_of_the_episodes_that_made_it(kind):
    part, _ = bonus_for(kind, intrinsic="episodic")
    found = unscaled(part)
    # The second rollout goes on with the episode, and then begins another at 0.
    for numbers, resets in (([0, 1, 0], [0, 0, 0]), ([1, 0, 2, 1], [0, 1, 0, 0]), ([2], [0])):
        part.transform(reaching(kind, numbers, resets), 0)
    assert np.concatenate(found) == pytest.approx([1, 1, 0, 0, 0.5**0.5, 1, 0.5**0.5, 0])


@pytest.mark.parametrize("intrinsic", ["rnd", "icm"])
def test_the_gate_pays_nothing_for_a_second_visit(intrinsic):
    part, _ = bonus_for(intrinsic=intrinsic, episodic_novelty=True)
    found = unscaled(part)
    part.transform(reaching("symbols", [0, 1, 0], [0, 0, 0]), 0)
    assert (found[0] > 0).tolist() == [True, True, False]


def test_a_bonus_fades_over_the_budget():
    part, _ = bonus_for(intrinsic="episodic", intrinsic_coef=2, num_steps=1, max_timesteps=4)
    unscaled(part)
    assert part.transform(reaching("symbols", [0], [0]), 3)[0].reward.numpy().item() == 0.5


def test_a_bonus_keeps_its_scale_as_errors_fall_and_does_not_pay_for_lasting():
    scaler, is_real = BonusScaler(SINGLE), np.arange(2048)[:, None] > 0
    for size in [56] * 5 + [1] * 25:
        errors = size * RANDOM.exponential(size=(2048, 1)).astype(np.float32)
        bonus = scaler(errors, is_real).numpy()
    assert bonus.std() == pytest.approx(0.1, 0.1) and abs(bonus.mean()) < 0.01 and bonus[0] == 0


@pytest.mark.parametrize("intrinsic", ["rnd", "icm", "episodic"])
def test_the_untrained_critic_s_noise_is_below_the_default_bonus(intrinsic):
    _, network = bonus_for("vectors", intrinsic=intrinsic)
    values = network({"observation": tf.constant(RANDOM.normal(size=(99, 2)), tf.float32)}).value
    assert np.std(values) < 0.1 * 0.1
