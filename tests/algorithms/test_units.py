"""Learning does not depend on the units of observations, rewards or actions."""

import numpy as np
import pytest

from tests.algorithms.units import STATES, Units, best_action, learned_actions
from tf_agents_lite.algorithms.registry import ALGORITHMS

# A3C never repeats exactly, so only benchmarks/units.py compares its runs, by their scores.
REPEATABLE = [name for name, kind in ALGORITHMS.items() if not kind.support.asynchronous]


@pytest.mark.parametrize("algo", REPEATABLE)
def test_the_defaults_learn_the_same_policy_in_any_units(algo, tmp_path):
    # These take a gradient step for each step of the environment.
    steps = 320 if ALGORITHMS[algo].support.actions == "box" else 2048
    steps = 400 if algo in ("linucb", "lints", "neural_linear") else steps  # these need few
    plain, scaled = (
        learned_actions(algo, units, tmp_path / str(number), max_timesteps=steps, xla=False)
        for number, units in enumerate([Units(), Units.drawn(REPEATABLE.index(algo) % 2)])
    )
    assert np.corrcoef(plain, best_action(STATES))[0, 1] > 0.6
    # A shift of 1e4 costs float32 three digits, so the two runs differ a little.
    assert np.abs(scaled - plain).mean() < 0.1 * plain.std()
