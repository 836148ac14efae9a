import keras
import numpy as np
import pytest
from scipy import stats

import tf_agents_lite as tal
from tf_agents_lite.bandits.regression import add_moments, regression_of


def test_the_posterior_is_that_of_a_gaussian_process_with_the_likeliest_penalty():
    random = np.random.default_rng(0)
    x, arms = random.normal(3, [1, 50, 0.1], (40, 3)), np.arange(40) % 2
    y = np.where(arms, x[:, 0], -x[:, 0]) + random.normal(size=40)
    new = random.normal(3, 1, (5, 3))
    z, new_z, target = (x - x.mean(0)) / x.std(0), (new - x.mean(0)) / x.std(0), stats.zscore(y)

    def fit(penalty):
        covariance = (1 + z @ z.T / penalty) * (arms[:, None] == arms) + np.eye(40)
        residual = 1 + target @ np.linalg.solve(covariance, target)
        return (
            np.linalg.slogdet(covariance)[1] + 40 * np.log(residual),
            penalty,
            covariance,
            residual,
        )

    _, penalty, covariance, residual = min(map(fit, np.geomspace(0.1, 1e5, 25)))
    cross = (1 + new_z @ z.T / penalty) * (arms == 1)
    solved = np.linalg.solve(covariance, cross.T).T
    variance = (1 + (new_z**2).sum(1) / penalty - (solved * cross).sum(1)) * residual / 40
    add_moments(moments := np.zeros((2, 5, 5)), np.column_stack([x, y]), arms, np.ones(40))
    posterior = regression_of(moments)
    assert 0.1 < penalty < 1e5
    assert posterior.mean(new)[:, 1] == pytest.approx(y.mean() + y.std() * solved @ target)
    assert posterior.std(new)[:, 1] == pytest.approx(y.std() * np.sqrt(variance))


def played(bandit, best_arm, batches=20, scale=1.0, offset=0.0, pay=1.0):
    """The share of right choices in the last of some batches of 50."""
    random = np.random.default_rng(0)
    for _ in range(batches):
        rows = random.normal(size=(50, 2))
        arms = bandit.choose(context=rows * scale + offset)
        is_right = arms == best_arm(rows)
        bandit.update(arms, pay * is_right, context=rows * scale + offset)
    return is_right.mean()


@pytest.mark.parametrize("rule", ["linucb", "lints"])
def test_learning_does_not_depend_on_units(rule):
    plain, scaled = (tal.Bandit(rule, arms=2, features=2, seed=0) for _ in range(2))
    units = {"scale": np.array([1e-6, 1e4]), "offset": np.array([5, 1e12])}
    assert played(plain, lambda rows: rows[:, 0] > 0) > 0.9
    assert played(scaled, lambda rows: rows[:, 0] > 0, **units, pay=1e-9) > 0.9
    rows = np.random.default_rng(1).normal(size=(200, 2))
    found = scaled.probabilities(rows * units["scale"] + units["offset"])
    assert abs(found - plain.probabilities(rows)).mean() < 0.02


def test_neural_linear_learns_what_a_line_cannot_with_the_user_s_encoder(tmp_path):
    def xor(rows):
        return rows[:, 0] * rows[:, 1] > 0

    encoder = keras.Sequential([keras.layers.Dense(24, "relu"), keras.layers.Dense(7, "relu")])
    bandit = tal.Bandit("neural_linear", arms=2, features=2, encoder=encoder, seed=0)
    assert played(tal.Bandit("lints", arms=2, features=2, seed=0), xor, 8) < 0.75
    assert played(bandit, xor, 8) > 0.85
    bandit.add_arm()
    bandit.save(tmp_path / "bandit")
    copy = tal.Bandit.load(tmp_path / "bandit")
    assert played(copy, xor, 3) == played(bandit, xor, 3)  # through another training
    assert (copy.probabilities(np.eye(2)) == bandit.probabilities(np.eye(2))).all()
    assert copy.campaign.rule.model.weights[2].shape == (24, 7)


def test_a_number_beyond_those_learned_from_counts_as_the_nearest_of_them():
    days, arms = np.repeat(np.arange(30.0), 20)[:, None], np.arange(600) % 2
    bandit = tal.Bandit("linucb", arms=2, features=1, exploration=0)
    bandit.update(arms, np.where(arms, days[:, 0] / 40, 1), context=days)  # the lines cross at 40
    assert bandit.probabilities([1000]).tolist() == [1, 0]
    bandit.update([0, 1], [1, 1.5], context=[[60], [60]])
    assert bandit.probabilities([1000]).tolist() == [0, 1]


def test_an_encoder_that_scales_its_own_inputs_gets_them_raw(tmp_path):
    bins = keras.layers.Discretization([130, 160], output_mode="one_hot")
    bandit = tal.Bandit("neural_linear", 2, features=1, encoder=keras.Sequential([bins]))
    ages, arms = np.repeat(np.arange(100.0, 190), 2)[:, None], np.arange(180) % 2
    bandit.update(arms, arms == (abs(ages[:, 0] - 144.5) < 15), context=ages)
    bandit.save(tmp_path / "a.npz")
    chances = tal.Bandit.load(tmp_path / "a.npz").probabilities([[129], [130], [159], [160]])
    assert chances[:, 1] == pytest.approx([0, 1, 1, 0], abs=0.01)
