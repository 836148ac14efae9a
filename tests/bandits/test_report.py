"""Intervals, and a winner that may be looked for at any time."""

import numpy as np
import pytest
from scipy import stats

import tf_agents_lite as tal
from tests.support import ROOT


def test_a_report_of_known_totals(tmp_path):
    bandit = tal.Bandit("thompson", arms=["old", "新 $1", "untried"])
    bandit.update(["old", "新 $1"], [3000, 3100], counts=[10_000, 10_000])
    assert bandit.report().probability_best[2] > 0.1
    bandit.remove_arm("untried")
    report = bandit.report()
    assert report.pulls.tolist() == [10_000, 10_000, 0] and report.winner is None
    assert report.mean == pytest.approx([0.3, 0.31, np.nan], nan_ok=True)
    for bound in (report.low[0], report.high[0]):  # Robbins's: (n + 1) times the likelihood
        assert 10_001 * stats.binom.pmf(3000, 10_000, bound) == pytest.approx(0.05 / 3)
    error = np.sqrt(2 * 0.305 * 0.695 / 10_000)
    ahead = 0.01 / error
    assert report.probability_best == pytest.approx(stats.norm.cdf([-ahead, ahead, -9]), abs=0.01)
    loss = error * (stats.norm.pdf(ahead) - ahead * stats.norm.sf(ahead))
    assert report.expected_loss[:2] == pytest.approx([loss + 0.01, loss], rel=0.15)
    assert str(report).splitlines()[1].split()[:3] == ["old", "10,000", "0.300"]
    assert report.in_play.tolist() == [True, True, False] and "untried (removed)" in str(report)
    for clicks in (3150, 3120, 3190, 3141, 3170, 3200, 3133):
        bandit.update(["old", "新 $1"], [3001, clicks], counts=[10_000, 10_000])
    assert str(bandit.report()).endswith("The winner is 新 $1.")
    bandit.report().plot(tmp_path / "report.svg")
    assert "share of the pulls" in (tmp_path / "report.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("rule", ["learned", "random"])
@pytest.mark.parametrize("growth", [1, 1.06])
def test_equal_arms_have_no_winner_however_often_one_looks(rule, growth):
    random, named, missed, tempted = np.random.default_rng(0), 0, 0, 0
    for _ in range(25):
        bandit, reports = tal.Bandit(rule, arms=2), []
        for rate in 0.05 * growth ** np.arange(15):
            pulls = random.multinomial(1000, bandit.probabilities(count=1000))
            bandit.update([0, 1], random.binomial(pulls, rate), counts=pulls)
            reports.append(bandit.report())
        named += any(x.winner is not None for x in reports)
        missed += any((x.low > 0.05).any() or (x.high < 0.05).any() for x in reports)
        tempted += any(x.probability_best.max() > 0.9 for x in reports)
    assert named <= 1 and tempted > 2 and (growth > 1 or missed <= 1)


def test_without_a_click_stopping_is_not_said_to_be_free():
    bandit = tal.Bandit(arms=2)
    bandit.update([0, 1], [0, 0], counts=[50, 50])
    assert 0.003 < bandit.report().expected_loss.min() < 0.02  # about half of 1 / 50


def test_many_arms_with_rare_clicks_do_not_look_like_a_trend():
    """Most pulls pay 0, and the arms that are pulled most have been lucky."""
    random = np.random.default_rng(0)
    for _ in range(3):
        bandit, rates = tal.Bandit(arms=40, horizon=40_000), random.beta(20, 2000, 40)
        for _ in range(40):
            pulls = random.multinomial(1000, bandit.probabilities(count=1000))
            bandit.update(range(40), random.binomial(pulls, rates), counts=pulls)
        assert not bandit.report().has_changed


def test_one_rare_reward_makes_no_winner():
    bandit = tal.Bandit(arms=2)
    bandit.update([0, 1], [2, 1], counts=[50_000, 3])
    assert bandit.report().winner is None


def test_an_interval_of_other_rewards_is_wider_than_student_s_by_the_price_of_looking():
    rewards = np.random.default_rng(0).normal([[50], [53]], 4, (2, 400))
    bandit = tal.Bandit(arms=2)
    bandit.update(np.repeat([0, 1], 400), rewards.ravel())
    report = bandit.report()
    radius = 4 / 20 * np.sqrt(np.log(401 / 0.025**2))
    assert report.mean == pytest.approx(rewards.mean(1)) and report.winner == 1
    assert report.high - report.mean == pytest.approx([radius, radius], rel=0.07)


def test_a_file_of_format_1_has_a_report():
    report = tal.Bandit.load(ROOT / "tests/bandits/format_1/ucb1.npz").report()
    assert report.pulls.sum() == 40 and report.arms == ["a", "b", "c"]


def test_with_features_there_is_no_one_winner():
    with pytest.raises(tal.InputError, match="depends on the request"):
        tal.Bandit(arms=2, features=1).report()


def test_totals_of_a_whole_price_are_not_taken_for_clicks(tmp_path):
    def report(price):
        bandit, random = tal.Bandit(arms=2), np.random.default_rng(0)
        for _ in range(6):
            bandit.update([0, 1], price * random.binomial(2001, 0.02, 2), counts=[2001, 2001])
        bandit.save(tmp_path / f"{price}.npz")
        return tal.Bandit.load(tmp_path / f"{price}.npz").report()

    whole, odd = report(20), report(19.99)
    assert whole.high / 20 == pytest.approx(odd.high / 19.99) and not whole.has_changed


def test_whole_totals_of_several_prices_win_only_by_more_than_their_noise():
    random, named, doubted = np.random.default_rng(0), 0, 0
    for _ in range(20):
        bandit, reports = tal.Bandit("random", arms=2), []
        for _ in range(8):
            totals = [random.choice([9, 19, 30], orders).sum() for orders in random.poisson(20, 2)]
            bandit.update([0, 1], totals, counts=[1000, 1000])
            reports.append(bandit.report())
        named += any(x.winner is not None for x in reports)
        doubted += any("how noisy" in str(x) for x in reports)
    assert named <= 1 and doubted > 5


@pytest.mark.parametrize("slow_rate, winner", [(0.033, None), (0.01, 0)])
def test_an_arm_does_not_win_by_paying_sooner(slow_rate, winner):
    """Arm 0's conversions come at once, and arm 1's after eight days on average."""
    bandit = tal.Bandit("random", arms=2)
    for day in range(1, 17):
        bandit.update([0, 1], [0, 0], counts=[3000, 3000])
        come = np.rint([90, 3000 * slow_rate * -np.expm1(-day / 8)])
        bandit.credit([0, 1], come, counts=come)
        if day == 3:
            assert "take longer to come" in str(bandit.report())
    assert bandit.report().winner == winner


def test_an_arm_is_not_beaten_by_less_than_a_few_of_the_largest_rewards():
    """Arm 2 shows that a reward of 500 is possible, and arm 1 may just have missed those."""
    bandit = tal.Bandit("random", arms=3)
    bandit.update([0, 1] * 1000, [10, 0] * 170 + [0, 10] * 30 + [0, 0] * 800)
    bandit.update([0] * 200_000, ([10] * 17 + [0] * 83) * 2000)
    bandit.remove_arm(2)
    assert bandit.report().winner == 0
    bandit.update([2] * 100, [500] + [0] * 99)
    assert bandit.report().winner is None and "large rewards" in bandit.report().doubt


def test_zeros_that_are_held_back_make_no_winner_and_no_trend():
    bandit, counts = tal.Bandit(arms=2), np.array([[1800, 200]] * 6 + [[200, 1800]] * 6)
    for day, today in enumerate(counts):
        conversions = np.rint(today * [0.065, 0.04])
        bandit.update([0, 1], conversions, counts=conversions)
        if day >= 5:
            bandit.update([0, 1], [0, 0], counts=np.rint(counts[day - 5] * [0.935, 0.96]))
    assert bandit.report().winner is None and "held back" in bandit.report().doubt
    for today in counts[-5:]:
        bandit.update([0, 1], [0, 0], counts=np.rint(today * [0.935, 0.96]))
    assert bandit.report().mean == pytest.approx([0.065, 0.04])


def test_an_arm_that_has_never_paid_revenue_is_not_beaten():
    bandit = tal.Bandit(arms=2)
    bandit.update([0] * 3000 + [1] * 1000, [5.5] * 600 + [0] * 3400)
    assert bandit.report().winner is None and bandit.report().high[1] == np.inf
    bandit.update([1] * 1000, [5.5] * 10 + [0] * 990)
    bandit.update([0, 1] * 1000, [5.5, 0] * 200 + [0] * 1600)
    assert bandit.report().winner == 0


def test_a_bandit_without_pulls_replaces_none_that_has_some(tmp_path):
    bandit = tal.Bandit(arms=2)
    bandit.update([0, 1], [0, 1])
    bandit.save(tmp_path / "z.npz")
    with pytest.raises(tal.InputError, match="whose pulls this would erase"):
        tal.Bandit(arms=2).save(tmp_path / "z.npz")
