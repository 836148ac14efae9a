import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pytest
from scipy import integrate, stats

import tf_agents_lite as tal
from tests.support import ROOT
from tf_agents_lite.bandits import saving
from tf_agents_lite.runs import checkpoints

CLASSICAL = ["thompson", "gittins", "ucb1", "greedy", "epsilon_greedy"]
WITHOUT_CONTEXT = ["learned", *CLASSICAL]
CONTEXT = np.random.default_rng(0).normal(size=(60, 2))
ARMS, REWARDS = np.arange(60) % 3, (CONTEXT[:, 0] > 0).astype(float)
FIXTURES = ROOT / "tests" / "bandits"
FROZEN = {
    f"{path.parent.name}/{name}": values
    for path in sorted(FIXTURES.glob("format_*/values.json"))
    for name, values in json.loads(path.read_text(encoding="utf-8")).items()
}
FORMAT_1 = {
    "thompson": [0.8844, 0.0, 0.1156],
    "lints": [0.2513, 0.0, 0.7487],
    "neural_linear": [0.2531, 0.0, 0.7469],
}


def taught(rule, order=slice(None), **options):
    """Returns the bandit, and the keywords with which to ask it."""
    if rule in WITHOUT_CONTEXT:
        bandit = tal.Bandit(rule, arms=3, **options)
        bandit.update(ARMS[order], REWARDS[order])
        return bandit, {}
    bandit = tal.Bandit(rule, arms=3, features=2, **options)
    bandit.update(ARMS[order], REWARDS[order], context=CONTEXT[order])
    return bandit, {"context": CONTEXT}


@pytest.mark.parametrize(
    "wins, pulls", [([0, 0, 0], [0, 0, 0]), ([1, 9, 4], [50, 200, 70]), ([0, 3000, 1], [0, 1e5, 9])]
)
def test_thompson_gives_each_arm_its_chance_of_being_the_best(wins, pulls):
    bandit = tal.Bandit("thompson", arms=3, prior={"beta": [2, 80]}, seed=0)
    for arm, (won, count) in enumerate(zip(wins, pulls, strict=True)):
        bandit.update(np.full(int(count), arm), np.arange(count) < won)
    beliefs = stats.beta(2 + np.array(wins), 80 + np.subtract(pulls, wins))
    x = np.linspace(1e-6, 0.3, 30_000)[:, None]
    others = beliefs.cdf(x).prod(1, keepdims=True) / beliefs.cdf(x).clip(1e-300)
    exact = integrate.trapezoid(beliefs.pdf(x) * others, x, axis=0)
    assert bandit.probabilities() == pytest.approx(exact, abs=0.005)
    assert np.bincount(bandit.choose(100_000)) / 1e5 == pytest.approx(exact, abs=0.01)


def test_a_gaussian_prior_takes_any_rewards():
    bandit = tal.Bandit("thompson", arms=2, prior={"gaussian": [10, 2]})
    bandit.update([0, 0], [9, 13])
    # The noise's variance is (4 + 8) / 2, so arm 0's posterior has precision 1/4 + 2/6.
    variance = 1 / (1 / 4 + 2 / 6)
    first = stats.norm.cdf((variance * (10 / 4 + 22 / 6) - 10) / np.sqrt(variance + 4))
    assert bandit.probabilities() == pytest.approx([first, 1 - first], abs=0.005)


@pytest.mark.parametrize(
    "rule, split",
    [("greedy", [1, 0]), ("epsilon_greedy", [0.95, 0.05]), ("ucb1", [0, 1]), ("gittins", [0, 1])],
)
def test_the_rules_that_explore_prefer_a_little_known_arm(rule, split):
    bandit = tal.Bandit(rule, arms=2)
    assert bandit.probabilities() == pytest.approx([0.5, 0.5])
    bandit.update([0] * 40 + [1, 1], [1] * 22 + [0] * 19 + [1])
    assert bandit.probabilities() == pytest.approx(split)


def test_gittins_exploits_on_its_last_pull_and_says_what_follows(capsys):
    bandit = tal.Bandit("gittins", arms=2, horizon=43)
    bandit.update([0] * 40 + [1, 1], [1] * 22 + [0] * 19 + [1])
    assert bandit.choose() == 0
    bandit.update(0, 1)
    assert bandit.probabilities().min() > 0.3
    assert "horizon of 43 pulls is over" in capsys.readouterr().err


@pytest.mark.parametrize("rule", [*CLASSICAL, "linucb", "lints"])
def test_rewards_may_come_in_any_order_and_in_parts(rule):
    whole, asked = taught(rule)
    order = np.random.default_rng(0).permutation(60)
    parts, _ = taught(rule, order[:7])
    for rows in (order[7:7], order[7:]):
        parts.update(ARMS[rows], REWARDS[rows], **{k: v[rows] for k, v in asked.items()})
    assert parts.probabilities(**asked) == pytest.approx(whole.probabilities(**asked))


@pytest.mark.parametrize("rule", [*CLASSICAL, "lints"])
def test_arms_keep_their_ids_and_a_removed_one_takes_late_rewards(rule):
    bandit, asked = taught(rule, min_probability=0.05)
    bandit.remove_arm(1)
    assert bandit.add_arm() == 3
    bandit.update([1], [1], **{k: v[:1] for k, v in asked.items()})
    split = np.atleast_2d(bandit.probabilities(**asked))
    assert not split[:, 1].any() and split[:, [0, 2, 3]].min() >= 0.05 and split[:, 3].max() > 0.3
    assert split.sum(1) == pytest.approx(1)
    assert 1 not in bandit.choose(60, **asked)
    assert bandit.add_arm(1) == 1 and bandit.probabilities(**asked).min() >= 0.05


@pytest.mark.parametrize(
    "rule, arms, rewards, context, message",
    [
        ("thompson", [0, 3], [1, 1], None, "no arm 3"),
        ("thompson", [0, -1], [1, 1], None, "no arm -1"),
        ("thompson", [0, 0.5], [1, 1], None, "no arm 0.5"),
        ("thompson", [0, 1], [1, np.nan], None, "finite"),
        ("thompson", [0, 1], [1, None], None, "finite"),
        ("thompson", [0, 1], [1], None, "2 arms for 1 rewards"),
        ("thompson", [0, 1], [1, 7], None, "7 is outside"),
        ("thompson", [0], [1], [[1, 2]], "takes no context"),
        ("thompson", {"a": 1}, [1], None, "must be a flat list"),
        ("thompson", [[0], [1, 2]], [1, 1], None, "must be a flat list"),
        ("gittins", [0, 1], [1, 0.5], None, "0 or 1"),
        ("lints", [0], [1], None, "needs a context"),
        ("lints", [0], [1], [[1, np.inf]], "finite"),
        ("lints", [0], [1], [[1, 2, 3]], r"shape \(rows, 2\)"),
        ("lints", [0, 1], [1, 1], [[1, 2]], "2 arms for 1 rows"),
    ],
)
def test_a_bad_update_changes_nothing(rule, arms, rewards, context, message, tmp_path):
    bandit, _ = taught(rule)
    bandit.save(tmp_path / "before")
    with pytest.raises(tal.InputError, match=message):
        bandit.update(arms, rewards, context=context)
    bandit.save(tmp_path / "after")
    np.testing.assert_equal(*(saving.read(tmp_path / x).state for x in ("after", "before")))


@pytest.mark.parametrize(
    "rule, options, message",
    [
        ("thomson", {"arms": 2}, "Did you mean thompson"),
        ("thompson", {}, "arms"),
        ("thompson", {"arms": 10**9}, "at most 1,000"),
        ("thompson", {"arms": ["a", "a"]}, "all different"),
        ("thompson", {"arms": 2, "prior": {"beta": [0, 1]}}, "prior must be"),
        ("thompson", {"arms": 2, "features": 3}, "features cannot apply"),
        ("thompson", {"arms": 3, "min_probability": 0.4}, "at most 1/3"),
        ("gittins", {"arms": 2, "horizon": 501}, "at most 500"),
        ("lints", {"arms": 2}, "needs features"),
        ("lints", {"arms": 1000, "features": 500}, "20,000,000"),
    ],
)
def test_what_cannot_work_is_refused(rule, options, message):
    with pytest.raises(tal.InputError, match=message):
        tal.Bandit(rule, **options)


@pytest.mark.parametrize("rule", [*WITHOUT_CONTEXT, "linucb", "lints"])
def test_a_loaded_bandit_goes_on_as_the_saved_one(rule, tmp_path):
    bandit, asked = taught(rule, seed=1, min_probability=0.1)
    bandit.remove_arm(0)
    bandit.save(tmp_path / "bandit")
    bandit.update(ARMS[::-1], REWARDS, **asked)
    with tal.Bandit.open(tmp_path / "bandit") as copy:
        copy.update(ARMS[::-1], REWARDS, **asked)
    assert (copy.probabilities(**asked) == bandit.probabilities(**asked)).all()
    assert (copy.choose(60, **asked) == bandit.choose(60, **asked)).all()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    bandit, path = tal.Bandit("greedy", arms=2), tmp_path / "bandit"
    bandit.save(path)
    bandit.update([0, 1], [0, 1])

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoints.np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        bandit.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert tal.Bandit.load(path).probabilities().tolist() == [0.5, 0.5]


def test_a_damaged_or_newer_file_is_named(tmp_path, monkeypatch):
    path = tmp_path / "bandit"
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT", 99)
        tal.Bandit("greedy", arms=2).save(path)
    with pytest.raises(tal.InputError, match="format 99"):
        tal.Bandit.load(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(tal.InputError, match="damaged"):
        tal.Bandit.load(path)


@pytest.mark.parametrize("rule", ["thompson", "lints", "neural_linear"])
def test_files_of_format_1_open(rule):
    """`FORMAT_1` is what their bandits gave when they were saved. Never write them again."""
    bandit = tal.Bandit.load(FIXTURES / f"format_1/{rule}.npz")
    context = None if rule == "thompson" else [1.0, -1.0]
    assert bandit.probabilities(context) == pytest.approx(FORMAT_1[rule], abs=1e-3)


@pytest.mark.parametrize("name", FROZEN)
def test_files_of_earlier_formats_go_on_as_they_did(name, tmp_path):
    """`FROZEN` is what the release that wrote them gave, before and after more pulls."""
    frozen, bandit = FROZEN[name], tal.Bandit.load(FIXTURES / f"{name}.npz")
    context = frozen["context"]
    assert bandit.arms == frozen["arms"]
    np.testing.assert_allclose(bandit.probabilities(context), frozen["before"], atol=1e-9)
    bandit.update(frozen["pulled"], frozen["rewards"], context=context)
    bandit.save(tmp_path / "bandit")
    for each in (bandit, tal.Bandit.load(tmp_path / "bandit")):
        np.testing.assert_allclose(each.probabilities(context), frozen["after"], atol=1e-9)


def test_all_but_the_neural_rule_need_neither_tensorflow_nor_pandas():
    code = """
import sys, tf_agents_lite as tal
tal.Bandit("gittins", arms=2, horizon=5).choose()
print(tal.Bandit(arms=3).choose(9), tal.Bandit(arms=3).report())
tal.Bandit.load("tests/bandits/format_1/lints.npz").choose(context=[0, 1])
sys.exit(bool({"tensorflow", "pandas"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_contextual_rule_with_no_features_learns_from_many_pulls_at_once():
    bandit = tal.Bandit("linucb", 2, features=0, exploration=0)
    bandit.update([0, 1, 1], [0, 1, 1])
    assert bandit.probabilities().tolist() == [0, 1]


@pytest.mark.parametrize("rule", ["linucb", "lints"])
def test_named_columns_are_matched_by_name(rule, tmp_path):
    frame = pd.DataFrame(CONTEXT, columns=["age", "spend"])
    by_position, _ = taught(rule)
    bandit = tal.Bandit(rule, arms=3, features=2)
    bandit.update(ARMS[:30], REWARDS[:30], context=frame[:30])
    bandit.save(tmp_path / "bandit")
    bandit, frame = tal.Bandit.load(tmp_path / "bandit"), frame[["spend", "age"]]
    bandit.update(ARMS[30:], REWARDS[30:], context=frame[30:])
    expected = by_position.probabilities(CONTEXT)
    forms = [frame, frame.to_dict("list"), frame.to_records(), pyarrow.table(frame), CONTEXT]
    for context in forms:
        assert bandit.probabilities(context) == pytest.approx(expected)
    assert bandit.probabilities(frame.iloc[7]) == pytest.approx(expected[7])
    with pytest.raises(tal.InputError, match="no column 'age'"):
        bandit.choose(context=frame.rename(columns={"age": "height"}))


@pytest.mark.parametrize("rule", [*WITHOUT_CONTEXT, "linucb", "lints"])
def test_only_available_arms_are_chosen(rule):
    bandit, asked = taught(rule, min_probability=0.05)
    without, _ = taught(rule, min_probability=0.05)
    without.remove_arm(1)
    for available in ([2, 0], {0, 2}, [True, False, True], [1, 0, 1], np.int8([1, 0, 1])):
        split = bandit.probabilities(**asked, available=available)
        assert split == pytest.approx(without.probabilities(**asked))
    masks = np.eye(3, dtype=bool)[ARMS]
    assert (bandit.choose(**asked, available=masks) == ARMS).all()
    assert (bandit.choose(**asked, available=pd.DataFrame(masks)[[2, 0, 1]]) == ARMS).all()
    with pytest.raises(tal.InputError, match="No arm in play is available in row 2"):
        without.choose(**asked, available=masks)


def test_a_batch_of_ucb1_is_what_it_would_pull_if_each_pull_paid_what_is_expected():
    pulls, means = np.array([40.0, 10, 100]), np.array([0.5, 0.4, 0.45])
    bandit = tal.Bandit("ucb1", arms=3)
    bandit.update(np.repeat([0, 1, 2], [40, 10, 100]), np.repeat(means, [40, 10, 100]))
    average = pulls @ means / 150
    extra, means = np.zeros(3), (pulls * means + 4 * average) / (pulls + 4)
    for _ in range(1000):
        extra[np.argmax(means + np.sqrt(2 * np.log(1150) / (pulls + extra)))] += 1
    assert bandit.probabilities(count=1000) == pytest.approx(extra / 1000, abs=0.002)


@pytest.mark.parametrize("name", ["ucb1", "gittins", "linucb", "armwise_gru"])
def test_a_batch_explores_and_its_propensities_say_how(name):
    bandit = tal.Bandit.load(FIXTURES / f"format_1/{name}.npz")
    context = np.zeros((4000, 2)) if name == "linucb" else None
    chosen = bandit.choose(4000, context=context)
    shares = {arm: np.mean(chosen == arm) for arm in bandit.arms}
    assert sorted(shares.values())[-2] > 0.05
    propensities = bandit.probabilities(context, arms=chosen)
    assert propensities == pytest.approx([shares[arm] for arm in chosen], abs=0.04)


@pytest.mark.parametrize("rule", WITHOUT_CONTEXT)
def test_totals_and_credits_tell_what_single_pulls_do(rule):
    single, _ = taught(rule)
    totals, late = tal.Bandit(rule, arms=3), tal.Bandit(rule, arms=3)
    totals.update([0, 1, 2, 1], [*np.bincount(ARMS, REWARDS), 0], counts=[20, 20, 20, 0])
    late.update(ARMS, 0 * REWARDS)
    late.credit(ARMS[REWARDS > 0], REWARDS[REWARDS > 0])
    late_totals = tal.Bandit(rule, arms=3)
    late_totals.update(ARMS, 0 * REWARDS)
    late_totals.credit([0, 1, 2], np.bincount(ARMS, REWARDS), counts=np.bincount(ARMS, REWARDS))
    for bandit in (totals, late, late_totals):
        assert bandit.probabilities(count=30) == pytest.approx(single.probabilities(count=30))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: x.update([0], [3], counts=[2]), "1.5 is outside"),
        (lambda x: x.update([0], [1], counts=[2.5]), "whole numbers"),
        (lambda x: x.update([0], [1], counts=[-2]), "whole numbers"),
        (lambda x: x.update([0], [1], counts=[0]), "use credit"),
        (lambda x: x.update([0], [1], counts=[1, 1]), "1 rewards for 2 counts"),
        (lambda x: x.credit([1], [1]), "Arm 1 has had 0 pulls"),
        (lambda x: x.credit([0, 0], [1, 1]), "had 1 pull, and this would credit 2"),
        (lambda x: x.credit([0], [2]), "2 is outside"),
    ],
)
def test_bad_totals_and_credits_change_nothing(call, message):
    bandit = tal.Bandit("thompson", arms=2)
    bandit.update(0, 0)
    with pytest.raises(tal.InputError, match=message):
        call(bandit)
    assert bandit.probabilities() == pytest.approx([1 / 3, 2 / 3], abs=0.005)


@pytest.mark.parametrize("rule", ["learned", "lints"])
def test_a_pull_is_credited_only_once_also_after_a_save(rule, tmp_path):
    bandit, asked = taught(rule)
    first = {name: rows[:1] for name, rows in asked.items()}
    bandit.credit(0, 47.5, counts=19, **first)
    bandit.save(tmp_path / "bandit")
    (bandit := tal.Bandit.load(tmp_path / "bandit")).credit([0], [2.5], **first)
    with pytest.raises(tal.InputError, match="had 20 pulls, and this would credit 21"):
        bandit.credit([0], [2.5], **first)


@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2]])
def test_totals_that_are_indexed_by_the_arms_go_by_their_names(names):
    log = pd.DataFrame({"arm": np.repeat(names, [2, 3, 5]), "paid": [1, 1, 1, 0, 0, 0, 0, 0, 0, 0]})
    totals, counts = log.groupby("arm")["paid"].sum(), log["arm"].value_counts()
    order = names[1:] + names[:1]
    for arms in (order, pd.Index(order)):
        bandit = tal.Bandit("greedy", names)
        bandit.update(arms, totals[::-1], counts=counts)
        assert bandit.report().pulls.tolist() == [2, 3, 5]
        assert bandit.report().mean == pytest.approx([1, 1 / 3, 0])


def test_an_index_that_may_name_rows_or_arms_is_followed_only_where_that_is_clear():
    rows = pd.DataFrame({"arm": [0, 1], "paid": [1, 0]}, index=[1, 0])
    bandit = tal.Bandit("greedy", 2)
    bandit.update(rows["arm"], rows["paid"])
    bandit.update([1, 0], pd.Series([0, 1]))
    assert bandit.report().mean.tolist() == [1, 0]
    with pytest.raises(tal.InputError, match="index of rewards names other arms"):
        bandit.update([0, 1], rows["paid"])
    with pytest.raises(tal.InputError, match="index of rewards names other arms"):
        tal.Bandit("greedy", list("abc")).update(["a", "b"], pd.Series({"a": 1, "c": 0}))


def test_two_flags_are_not_taken_for_two_arms_or_the_reverse():
    bandit = tal.Bandit("random", 2)
    with pytest.raises(tal.InputError, match="could be a mask or a list"):
        bandit.choose(available=[1, 0])
    assert bandit.probabilities(available=[True, False]).tolist() == [1, 0]
    assert bandit.probabilities(available={1, 0}).tolist() == [0.5, 0.5]
    assert tal.Bandit("random", ["a", "b"]).probabilities(available=[1, 0]).tolist() == [1, 0]


def test_a_new_horizon_counts_and_other_options_cannot_be_assigned(tmp_path):
    bandit, longer = (taught("learned", horizon=horizon)[0] for horizon in (70, 10**6))
    assert bandit.probabilities() != pytest.approx(longer.probabilities(), abs=0.01)
    bandit.horizon = 10**6
    assert bandit.probabilities() == pytest.approx(longer.probabilities())
    bandit.save(tmp_path / "bandit")
    assert tal.Bandit.load(tmp_path / "bandit").horizon == 10**6
    for name in ("horizon", "prior"):
        with pytest.raises(tal.InputError, match=f"{name} cannot be changed"):
            setattr(tal.Bandit("gittins", 2), name, 50)


@pytest.mark.parametrize(
    "rule, prior",
    [
        ("thompson", {"beta": [6, 194]}),
        ("thompson", {"gaussian": [0.03, 0.012]}),
        ("greedy", {"beta": [6, 194]}),
        ("gittins", {"beta": [6, 194]}),
        ("learned", {"beta": [6, 194]}),
    ],
)
def test_no_prior_that_the_data_contradict_starves_a_new_arm(rule, prior):
    options = {"horizon": 130} if rule == "gittins" else {}
    bandit = tal.Bandit(rule, arms=3, prior=prior, **options)
    rate, pulls = (0.3, 40) if rule == "gittins" else (0.09, 3000)
    bandit.update(np.arange(3).repeat(pulls), np.tile(np.arange(pulls) < rate * pulls, 3))
    bandit.update([bandit.add_arm()] * 4, [1, 1, 0, 0])
    assert bandit.probabilities()[3] > 0.3
