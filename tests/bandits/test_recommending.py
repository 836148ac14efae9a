"""The contextual rules with arm features, totals, late rewards and arms that are not available."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tf_agents_lite as tal
from tf_agents_lite.bandits import regression
from tf_agents_lite.bandits.regression import add_moments

ITEMS = pd.DataFrame(
    {"item": list("abcdef"), "price": [1, 2, 3, 4, 5, 6], "kind": ["toy", "book"] * 3}
)


def test_the_hybrid_posterior_is_that_of_a_gaussian_process(monkeypatch):
    monkeypatch.setattr(regression, "_STEPS", 1)  # so that its priors are the first ones
    random = np.random.default_rng(0)
    x, y, arms = random.normal(size=(40, 2)), random.normal(size=40), random.integers(4, size=40)
    z = random.normal(size=(4, 3))
    z = np.vstack([(z - z.mean(0)) / z.std(0), np.full(3, 0.1)])  # the last was never pulled
    add_moments(moments := np.zeros((5, 4, 4)), np.column_stack([x, y]), arms, np.ones(40))
    weights, roots, residuals = regression.hybrid_posterior(moments, z, 40, 1)

    def kernel(x, a, other_x, other_a):
        similar = z[a] @ z[other_a].T + (a[:, None] == other_a)
        return (1 + x @ other_x.T) * (1 + regression._FIRST_VARIANCE * similar)

    new, every = np.tile([0.5, -1], (5, 1)), np.arange(5)
    inverse, cross = (
        np.linalg.inv(kernel(x, arms, x, arms) + np.eye(40)),
        kernel(new, every, x, arms),
    )
    variances = (kernel(new, every, new, every) - cross @ inverse @ cross.T).diagonal()
    assert [1, 0.5, -1] @ weights == pytest.approx(cross @ inverse @ y)
    assert (([1, 0.5, -1] @ roots) ** 2).sum(1) == pytest.approx(variances)
    assert residuals == pytest.approx(1 + y @ inverse @ y)


@pytest.mark.parametrize("rule", ["lints", "linucb", "neural_linear"])
def test_a_new_item_starts_from_what_is_known_of_others(rule, tmp_path):
    random = np.random.default_rng(0)
    bandit = tal.Bandit(rule, arm_features=ITEMS, features=1)
    rows, is_child = random.integers(6, size=3000), random.integers(2, size=(3000, 1))
    likes = (ITEMS["kind"].to_numpy()[rows] == "toy") == is_child[:, 0]
    bandit.update(ITEMS["item"][rows], random.random(3000) < 0.1 + 0.3 * likes, context=is_child)
    bandit.save(tmp_path / "a.npz")
    bandit = tal.Bandit.load(tmp_path / "a.npz")
    bandit.add_arm("doll", features={"kind": "toy", "price": 3})
    bandit.add_arm("atlas", features=ITEMS.iloc[3])
    chances = bandit.probabilities([[1], [0]], available=["doll", "atlas"])
    assert chances[:, 6:] == pytest.approx(np.eye(2), abs=0.05)


def test_features_act_on_the_odds_of_a_click():
    """A line through these rates is negative at one end, and far too low at the other."""
    sizes = np.array([-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2])
    rates, bandit = expit(sizes - 4), tal.Bandit(arm_features=pd.DataFrame({"size": sizes}))
    bandit.update(range(1, 8), np.rint(1e5 * rates[1:8]), counts=[100_000] * 7)
    model = bandit.campaign.rule.reward_model()
    assert model["bias"] == pytest.approx(rates, rel=0.05)


def test_with_many_clicks_an_arm_gets_its_own_rates_in_a_rare_context_too():
    rates, counts = np.array([0.002, 0.3, 0.01, 0.6]), np.array([1e7, 1e5, 1e5, 1e7])
    bandit = tal.Bandit(arm_features=pd.DataFrame({"size": [1, 2]}), features=1)
    bandit.update([0, 0, 1, 1], np.rint(rates * counts), counts=counts, context=[[0], [1]] * 2)
    model = bandit.campaign.rule.reward_model()
    found = ([[0], [1]] - model["origin"]) @ model["kernel"] + model["bias"]
    assert found.T.ravel() == pytest.approx(rates, abs=0.002)


def test_an_arm_s_own_pulls_overrule_its_features():
    bandit, rates = tal.Bandit("lints", arm_features=ITEMS), np.array([1, 7, 3, 4, 5, 6]) / 20
    bandit.update(bandit.arms, rates * 20_000, counts=[20_000] * 6)
    assert bandit.probabilities()[1] > 0.99


@pytest.mark.parametrize(
    "items, arms, names",
    [
        (ITEMS.set_index("item"), None, list("abcdef")),
        (ITEMS.iloc[::-1, ::-1], None, list("fedcba")),
        (ITEMS.rename(columns={"item": "offer"}), ["f", "a", "b"], ["f", "a", "b"]),
        (ITEMS.assign(item=range(10, 16)), 6, list(range(10, 16))),
        (ITEMS.drop(columns="item"), None, list(range(6))),
        (ITEMS.drop(columns="item"), list("uvwxyz"), list("uvwxyz")),
    ],
)
def test_the_arms_names_are_found_in_their_table(items, arms, names):
    bandit = tal.Bandit("lints", arms, arm_features=items)
    assert bandit.arms == names and [x.name for x in bandit.campaign.arm_columns] == [
        "kind",
        "price",
    ]
    assert bandit.campaign.rule.state()["arm_features"][0, -1] == (6 if names[0] == "f" else 1)


def test_features_that_are_missing_or_cannot_apply_are_refused():
    for call, message in (
        (lambda: tal.Bandit("lints", arm_features=ITEMS).add_arm("g"), "needs features="),
        (lambda: tal.Bandit("lints", 2, features=1).add_arm(features=[1]), "cannot apply"),
        (lambda: tal.Bandit("thompson", arm_features=ITEMS), "arm_features cannot apply"),
        (lambda: tal.Bandit("lints", ["a", "b", "z"], arm_features=ITEMS), "no row for .* 'z'"),
    ):
        with pytest.raises(tal.InputError, match=message):
            call()


def beliefs(bandit):
    posterior, x = (
        bandit.campaign.rule.posterior,
        np.eye(2)[:, :1] - bandit.campaign.rule.origin[:-1],
    )
    return np.vstack([posterior.mean(x) + bandit.campaign.rule.origin[-1], posterior.std(x)])


def test_totals_and_late_conversions_teach_what_single_pulls_do():
    x, arms = np.array([[0.0], [1], [0], [1]]), np.array([0, 0, 1, 1])
    counts, clicks = np.array([30.0, 50, 40, 20]), np.array([3.0, 0, 9, 20])
    rows = np.arange(4).repeat(counts.astype(int))
    rewards = np.concatenate([np.arange(n) < k for n, k in zip(counts, clicks, strict=True)])
    single, totals, late = (tal.Bandit("lints", 2, features=1) for _ in range(3))
    single.update(arms[rows], rewards, context=x[rows])
    totals.update(arms, clicks, counts=counts, context=x)
    late.update(arms[rows], 0 * rewards, context=x[rows])
    late.credit(arms[:3], clicks[:3], counts=counts[:3], context=x[:3])
    late.credit([1] * 20, [1] * 20, context=x[[3] * 20])
    assert beliefs(totals) == pytest.approx(beliefs(single))
    assert beliefs(late) == pytest.approx(beliefs(single))


def test_totals_of_revenue_are_as_uncertain_as_their_pulls():
    random, bandit = np.random.default_rng(0), tal.Bandit("lints", 2, features=0)
    totals = random.normal(5, 3, (200, 100)).sum(1)
    bandit.update(np.arange(200) % 2, totals, counts=[100] * 200)
    assert bandit.campaign.rule.posterior.std(np.zeros((1, 0))) == pytest.approx(3 / 100, rel=0.15)


@pytest.mark.parametrize("rule", ["lints", "linucb"])
def test_a_mask_for_each_row_gives_what_removing_those_arms_does(rule):
    random = np.random.default_rng(0)
    x, masks = random.normal(size=(50, 2)), np.array([[1, 0, 1, 1], [0, 1, 0, 0]], bool)
    bandit = tal.Bandit(rule, 4, features=2)
    bandit.update(random.integers(4, size=50), random.random(50), context=x)
    chances = bandit.probabilities(x[:2], available=masks)
    bandit.remove_arm(1)
    assert chances == pytest.approx(np.array([bandit.probabilities(x[0]), masks[1]]))
