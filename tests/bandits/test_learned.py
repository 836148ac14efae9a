"""The shipped policy, and what it does when rewards move or come late."""

import numpy as np
import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.support import ROOT
from tf_agents_lite.envs.builtin.campaigns import CampaignBandit
from tf_agents_lite.ops import allocation

RATES = np.array([0.02, 0.03, 0.05, 0.035])


def pulls_by_day(bandit, rates, batch=2000, seed=0):
    """`rates` are `[days, arms]`."""
    random, days = np.random.default_rng(seed), []
    for today in rates:
        days.append(random.multinomial(batch, bandit.probabilities(count=batch)))
        bandit.update(bandit.arms, random.binomial(days[-1], today), counts=days[-1])
    return np.array(days)


def test_it_loses_less_than_thompson_sampling_that_knows_the_prior():
    regrets, prior = {"learned": 0, "thompson": 0}, {"beta": [4, 96]}
    for seed, rates in enumerate(np.random.default_rng(0).beta(4, 96, (40, 12))):
        for rule, options in {"learned": {"horizon": 6000}, "thompson": {"prior": prior}}.items():
            days = pulls_by_day(tal.Bandit(rule, 12, **options), [rates] * 12, 500, seed)
            regrets[rule] += days.sum(0) @ (rates.max() - rates)
    assert regrets["learned"] < 0.9 * regrets["thompson"]


@pytest.mark.parametrize("scale, offset", [(1e-6, 0), (1e4, -3e4), (1, 1e8)])
def test_the_units_of_the_rewards_do_not_matter(scale, offset):
    random, plain, other = np.random.default_rng(0), tal.Bandit(arms=4), tal.Bandit(arms=4)
    for _ in range(5):
        arms = random.integers(4, size=300)
        rewards = random.random(300) < 4 * RATES[arms]
        plain.update(arms, rewards)
        other.update(arms, scale * rewards + offset)
        assert other.probabilities() == pytest.approx(plain.probabilities(), abs=1e-4)


@pytest.mark.parametrize("reward", [0, 0.1, 1e8 / 3])
def test_arms_whose_rewards_are_all_the_same_tie(reward):
    bandit = tal.Bandit(arms=3)
    for _ in range(4):
        bandit.update([0, 1, 2] * 21, [reward] * 63)
    assert bandit.probabilities() == pytest.approx([1 / 3] * 3, abs=1e-3)
    assert bandit.report().winner is None and not bandit.report().has_changed


def test_totals_of_revenue_find_the_best_arm():
    bandit, random = tal.Bandit(arms=4, horizon=40_000), np.random.default_rng(0)
    for _ in range(20):
        pulls = random.multinomial(2000, bandit.probabilities(count=2000))
        totals = [random.lognormal(3, 1, orders).sum() for orders in random.binomial(pulls, RATES)]
        for arm in range(4):
            bandit.update(arm, totals[arm], counts=pulls[arm])
    report, means = bandit.report(), RATES * np.exp(3.5)
    assert report.pulls[2] > 20_000 and (report.low < means).all() and (means < report.high).all()


@pytest.mark.parametrize("horizon", [None, 100, 10**6])
def test_an_arm_that_comes_late_is_found_whatever_the_horizon(horizon):
    bandit = tal.Bandit(arms=4, horizon=horizon)
    pulls_by_day(bandit, [RATES] * 7)
    bandit.add_arm()
    assert pulls_by_day(bandit, [[*RATES, 0.08]] * 7)[-1, 4] > 1800


def test_with_few_pulls_left_it_explores_less():
    def share_of_runner_up(horizon):
        bandit = tal.Bandit(arms=2, horizon=horizon)
        bandit.update([0, 1], [300, 8], counts=[10_000, 400])
        return bandit.probabilities(count=200)[1]

    assert share_of_runner_up(10_600) < 0.1 < share_of_runner_up(10**6)


def test_a_huge_batch_is_not_decided_by_a_few_pulls():
    bandit = tal.Bandit(arms=4)
    bandit.update([0, 1] * 10, [0] * 20)
    split = bandit.probabilities(count=10**6, available=[0, 1, 2])
    assert split[:3].min() > 0.2 and split[3] == 0


def test_it_says_so_if_only_conversions_are_reported(capsys):
    tal.Bandit(arms=2).update([0, 1] * 30, [1] * 60)
    assert "credit its conversion" in capsys.readouterr().err


def test_it_notices_that_the_best_and_the_worst_arm_have_swapped():
    bandit = tal.Bandit(arms=4, horizon=60_000)
    days = pulls_by_day(bandit, [RATES] * 10 + [RATES[[2, 1, 0, 3]]] * 20)
    assert days[9, 2] > 1500 and days[-8:, 0].mean() > 1500
    assert bandit.report().has_changed and bandit.report().winner in (None, 0)


def test_an_arm_is_not_judged_by_the_season_in_which_it_was_pulled():
    """Arm 0 is always 0.02 better, but had most of its pulls while all rates were low."""
    bandit = tal.Bandit(arms=2)
    for share, base in zip(np.linspace(0.9, 0.1, 17), np.linspace(0.05, 0.21, 17), strict=True):
        counts = np.rint([4000 * share, 4000 * (1 - share)])
        bandit.update([0, 1], np.rint(counts * [base + 0.02, base]), counts=counts)
    report = bandit.report()
    assert bandit.probabilities()[0] > 0.95 and report.winner == 0
    assert report.mean == pytest.approx([0.23, 0.21], abs=0.006)


def test_an_arm_is_not_judged_by_conversions_that_are_still_to_come(tmp_path):
    """Each comes after four days. Arm 1 is better, but most of its pulls are too recent."""
    bandit, counts = tal.Bandit(arms=2), np.array([[1800, 200]] * 10 + [[200, 1800]] * 6)
    for day, today in enumerate(counts):
        bandit.update([0, 1], [0, 0], counts=today)
        come = np.rint(counts[day - 4] * [0.05, 0.07] * (day >= 4)).astype(int)
        bandit.credit(np.repeat([0, 1], come), np.ones(come.sum()))
    assert bandit.report().mean == pytest.approx([0.05, 0.07], rel=0.15)
    assert bandit.probabilities()[1] > 0.9
    bandit.save(tmp_path / "bandit")
    assert tal.Bandit.load(tmp_path / "bandit").probabilities() == pytest.approx(
        bandit.probabilities()
    )
    bandit.credit(np.repeat([0, 1], [40, 504]), np.ones(544))  # the rest, after the last pull
    assert bandit.report().mean == pytest.approx([0.05, 0.07], rel=0.05)


def test_a_million_pulls_leave_a_short_history():
    bandit = tal.Bandit("random", arms=2)
    for _ in range(400):
        bandit.update([0, 1], [25, 31], counts=[1250, 1250])
    assert len(bandit.report().pulls_by_period) < 200


@pytest.mark.parametrize("power", [0, 1])
def test_empirical_bayes_against_a_gaussian_model_written_out(power):
    pulls, means = np.array([[40.0, 10, 200]]), np.array([[0.3, -0.4, 0.1]])
    noise = allocation.Noise(np.ones((1, 1)), np.ones((1, 3)))
    outlook = allocation.Outlook(*np.array([250.0, 1200, 1]).reshape(3, 1, 1))
    beliefs = allocation.beliefs_without_prior(pulls, means, noise, outlook, np, power)
    seen, weights, found = means[0] - np.average(means, weights=pulls), [], []
    for spread in np.geomspace(2 * np.sqrt(3 / 1200), 1.5 + abs(seen).max(), 6):
        prior = spread**2 * np.eye(3) + 1e6  # the centre is shared, and all but unknown
        total = prior + np.diag(1 / pulls[0])
        fit = np.exp(-seen @ np.linalg.solve(total, seen) / 2) / np.linalg.det(total) ** 0.5
        weights.append(spread**power * fit)
        found.append(prior @ np.linalg.solve(total, seen))
    assert beliefs.mean[0] == pytest.approx(np.average(found, 0, weights), abs=1e-5)


def test_the_training_tasks_cover_their_pulls_and_use_only_arms_that_are_there():
    task, random = CampaignBandit(arms=6), np.random.default_rng(0)

    def noise(size):
        return tf.constant(random.uniform(1e-6, 1 - 1e-6, (300, size)), tf.float32)

    state = task.reset(noise(task.reset_noise))
    for _ in range(task.steps):
        mask = task.action_mask(state).numpy()
        state, reward, ended, info = task.step(state, tf.constant(mask, tf.float32), noise(13))
        assert np.isfinite(reward).all() and not info["pulls"].numpy()[~mask].any()
    assert ended.numpy().all()
    np.testing.assert_allclose(np.sum(state["arm_pulls"], 1), state["pulls"][:, 0], rtol=1e-5)
    is_long = state["arm_pulls"] * state["means"] > 2000
    found = (state["arm_rewards"] / state["arm_pulls"])[is_long]
    np.testing.assert_allclose(found, state["means"][is_long], rtol=0.2)


def test_the_config_trains_a_policy_that_serves_as_it_played(tmp_path):
    tiny = {"num_processes": 4, "max_timesteps": 128, "debug": True, "quiet": True}
    given = {"env_kwargs": {"arms": 3}, "save_dir": tmp_path / "run", "learning_rate": 0.05}
    run = tal.train(config=ROOT / "configs" / "bandit.yaml", **tiny, **given)
    bandit, policy, state, reward = tal.Bandit(run), tal.load(run), None, None
    assert [x.shape for x in bandit.campaign.rule.layers] == [
        x.shape for x in allocation.shipped_layers()
    ]
    mask = np.ones(3, bool)
    for paid in (2.0, 0.5, 0.0, 3.0, 1.0, 0.0):
        found = policy.action_probabilities(0, state, reward, action_mask=mask)
        assert bandit.probabilities() == pytest.approx(found, abs=1e-3)
        (arm, state), reward = policy.act(0, state, reward, action_mask=mask), paid
        bandit.update(arm, reward)
    with pytest.raises(tal.InputError, match="needs network=posterior"):
        tal.train(env_name="CampaignBandit-v0", network="armwise", save_dir=tmp_path / "x", **tiny)
