"""Off-policy exploration while every step has paid the same."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import learner_for
from tf_agents_lite.algorithms.off_policy.novelty import with_novelty
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.data import Transitions
from tf_agents_lite.networks.reward_units import RewardOffset
from tf_agents_lite.spaces import EnvSpec


def test_far_observations_pay_only_until_a_reward_or_an_ending_differs():
    spec = EnvSpec(spaces.Box(-9, 9, (2,)), spaces.Discrete(2))
    network = learner_for(spec, SAC(hidden_sizes=(2,), replay_size=8, warmup_steps=0)).network
    reached, ones = {"observation": tf.constant([[0.0, 0], [2, -2]])}, tf.ones(2)
    batch = Transitions({}, {}, -ones, 0.9 * ones, reached, ones)

    def paid(rewards, terminated):
        seen = RewardOffset(SINGLE)
        steps = (np.float32([rewards]), np.ones((1, 2)), np.array([terminated]))
        seen.update(*steps, np.ones((1, 2), bool))
        return with_novelty(batch, network, seen, 3.0).reward.numpy()

    assert paid([-1, -1], [False, False]) == pytest.approx([-1 - 0.3, -1 + 0.3], 1e-3)
    assert paid([-1, 0], [False, False]).tolist() == [-1, -1]
    assert paid([-1, -1], [True, False]).tolist() == [-1, -1]
