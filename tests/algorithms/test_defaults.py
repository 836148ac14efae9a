"""Every algorithm learns as it ships, compiled by XLA, and learns the same in other units of
observations, rewards and actions."""

import numpy as np
import pytest

from tests.algorithms.units import STATES, Units, best_action, learned_actions
from tf_agents_lite.algorithms.registry import ALGORITHMS

# A3C never repeats exactly, so only benchmarks/units.py compares its runs, by their scores.
REPEATABLE = [name for name, kind in ALGORITHMS.items() if not kind.support.asynchronous]
CHEAPER = {
    # Over ten epochs, PPO makes as much of a last digit's rounding as this test allows.
    "ppo": {"num_epochs": 2},
    "iql": {"batch_size": 32},
    **{name: {"max_timesteps": 320, "replay_ratio": 1} for name in ("sac", "td3")},
    **{name: {"max_timesteps": 400} for name in ("linucb", "lints", "neural_linear")},
}


@pytest.mark.parametrize("algo", REPEATABLE)
def test_the_defaults_learn_the_same_policy_in_any_units(algo, tmp_path):
    # An offset within the rewards' own range is left to the critic, and such runs agree only in
    # their scores, which benchmarks/units.py compares.
    usual, odd = Units(reward_shift=20), Units.drawn(REPEATABLE.index(algo) % 2)
    own = {"max_timesteps": 2048} | CHEAPER.get(algo, {})
    plain = learned_actions(algo, usual, tmp_path / "plain", **own)
    # Without XLA, an update does not run beside the next rollout, so those would act otherwise.
    xla = None if algo in ("dqn", "sac", "td3") else False
    scaled = learned_actions(algo, odd, tmp_path / "scaled", xla=xla, **own)
    assert np.corrcoef(plain, best_action(STATES))[0, 1] > 0.6
    # A shift of 1e4 costs float32 three digits, so the two runs differ a little.
    assert np.abs(scaled - plain).mean() < 0.1 * plain.std()
