import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tf_agents_lite as tal
from tf_agents_lite.bandits import estimators
from tf_agents_lite.bandits.evaluation import ESTIMATORS, estimate_value, held_out
from tf_agents_lite.bandits.logs import Names, read_log


def simulated(rows, seed=0, chance=lambda x: special.expit(-x), rate=1.0):
    """Arm 1 pays with chance 0.8 where x > 0 and else 0.2, and arm 0 with 0.4. So pulling arm 1
    where x > 0 is worth 0.6, and the default logger leans the wrong way."""
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, rows)
    action = random.binomial(1, chance(x))
    reward = random.binomial(1, rate * np.where(action, np.where(x > 0, 0.8, 0.2), 0.4))
    propensity = np.where(action, chance(x), 1 - chance(x))
    return pd.DataFrame({"x": x, "action": action, "reward": reward, "propensity": propensity})


def by_sign(log, rows):
    return np.eye(2)[(log.context[rows][:, 0] > 0).astype(int)]


def judged(frame, trained_on=None):
    log, policy = read_log(frame, Names(), arms=[0, 1]), by_sign
    if trained_on is not None:
        log, policy = held_out(
            log, policy, read_log(trained_on, Names()).hashes(), lambda _: by_sign
        )
    return estimate_value(log, policy)


def test_the_estimators_by_hand():
    weights, rewards, ones = np.array([2, 0, 4, 2.0]), np.array([1, 1, 0, 0.5]), np.ones(4)
    found = estimators.estimates(weights, rewards, ones, np.outer([0.5, 0.7], ones))
    assert [found[name].value for name in ESTIMATORS] == pytest.approx([0.75, 3 / 8, 0.45])
    assert estimators.effective_sample_size(weights, ones) == pytest.approx(64 / 24)


def test_an_interval_is_student_s_unless_the_terms_are_skewed():
    even, skewed = np.arange(9.0), np.random.default_rng(0).exponential(size=400) ** 2
    interval = stats.ttest_1samp(even, 0).confidence_interval()
    assert estimators.mean_of(even, np.ones(9)) == pytest.approx((4, *interval))
    interval = stats.bootstrap([skewed], np.mean, method="BCa", rng=0).confidence_interval
    assert estimators.mean_of(skewed, np.ones(400))[1:] == pytest.approx(interval, rel=0.02)


def test_the_intervals_cover_the_truth():
    results = [judged(simulated(600, seed)) for seed in range(100)]
    for name in ESTIMATORS:
        assert 90 <= sum(x[name]["low"] < 0.6 < x[name]["high"] for x in results) <= 99
    assert np.mean([result["logged_mean"] for result in results]) < 0.45


def test_a_row_s_own_reward_is_not_in_its_prediction():
    rewards, own = np.random.default_rng(0).normal(size=50), np.eye(50)
    logs = (pd.DataFrame(own).assign(action=0, reward=rewards + x * own[7]) for x in (0, 99))
    before, after = (
        estimators.cross_fitted_rewards(*estimators.in_folds(read_log(x, Names())))(slice(None))
        for x in logs
    )
    assert after[7] == pytest.approx(before[7]) and after.mean() > before.mean() + 1


def test_missing_propensities_are_estimated_and_that_is_said():
    frame = simulated(8000)
    found = estimators.estimated_propensities(read_log(frame, Names()))
    assert found == pytest.approx(frame["propensity"], abs=0.03)
    result = judged(frame.drop(columns="propensity"))
    assert result["propensities"] == "estimated" and "were estimated" in result["warnings"][0]
    assert result["ips"]["value"] == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize(
    "frame, trained_on, warning",
    [
        (simulated(2000), simulated(2000, seed=1), None),
        (simulated(2000).round({"x": 0}), simulated(2000, seed=1).round({"x": 0}), None),
        (simulated(60), None, "too small to tell"),
        (simulated(2000, rate=0.005), None, "too small to tell"),
        (simulated(2000, chance=lambda x: 0 * x), None, "never tried .* such as 1"),
        (simulated(2000, chance=lambda x: 0.5 * (x < 1)), None, "never tried .* about 2.%"),
        (simulated(2000).assign(propensity=0.1), None, "should average 1"),
        (simulated(2000), simulated(2000)[::-1], "trained on 100%"),
        (simulated(2000), simulated(2000)[:1000], "trained on 50%"),
        (simulated(2000).round({"x": 0}), simulated(2000).round({"x": 0}), "trained on 100%"),
    ],
)
def test_warnings(frame, trained_on, warning):
    warnings = pd.Series(judged(frame, trained_on)["warnings"], dtype="str")
    assert warnings.str.contains(warning or "").tolist() == ([True] if warning else [])


def stores(rows, seed):
    """Noise, in which most rows have a twin."""
    random = np.random.default_rng(seed)
    columns = {"x": random.integers(300, size=rows), "action": random.integers(2, size=rows)}
    return pd.DataFrame(columns).assign(reward=random.random(rows) < 0.3, propensity=0.5)


def test_only_rows_that_were_trained_on_are_left_out():
    first, later = stores(3000, 0), stores(2000, 1)
    both = judged(pd.concat([later, first]).sample(frac=1, random_state=0), first)
    assert both["rows"] == 2000 and both["ips"] == pytest.approx(judged(later)["ips"])
    same_pulls = first.assign(reward=stores(3000, 2)["reward"])
    customers = simulated(2000)
    again = customers.assign(reward=simulated(2000, seed=1)["reward"])
    for frame, trained_on in ((later, first), (same_pulls, first), (again, customers)):
        assert judged(frame, trained_on)["warnings"] == judged(frame)["warnings"]
    for frame in (first[:500], pd.concat([first[:1500], later[:500]])):
        with pytest.raises(tal.InputError, match="would flatter it"):
            judged(frame, first)
