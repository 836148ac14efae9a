"""Rows that were learned from, pandas labels, available arms and drift."""

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tf_agents_lite.bandits import seen
from tf_agents_lite.bandits.estimators import periods_of_drift
from tf_agents_lite.bandits.logs import Names, read_log
from tf_agents_lite.logs.overlap import sketch_overlap

ARMS = ["call", "letter", "sms"]


def noise(seed, rows=900, width=20):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, width))).add_prefix("x")
    action, reward = random.choice(ARMS, rows), random.integers(2, size=rows)
    return frame.assign(action=action, propensity=1 / 3, reward=reward)


def sketches(frame):
    context, arms = frame.filter(regex="^x").to_numpy(), np.searchsorted(ARMS, frame["action"])
    return seen.sketches_of(context, arms, frame["reward"], np.ones(len(frame)))


@pytest.mark.parametrize(
    "changed",
    [
        lambda log: log.round(2),
        lambda log: pd.concat([log[:60].round(2), log[60:]]),
        lambda log: log.round({"x0": 1}).sample(frac=1, random_state=0),
        lambda log: log.round(4).assign(reward=12.5 * log["reward"]),
    ],
)
def test_rows_are_recognised_when_rounded_or_rescaled(changed):
    first = noise(0)
    both = changed(pd.concat([first, noise(1)], ignore_index=True))
    found = sketch_overlap(sketches(both), sketches(first))
    assert found.is_exact and np.mean(found.is_seen == (both.index < 900)) > 0.98
    assert not sketch_overlap(sketches(both.round({"x0": 0})), sketches(first)).is_exact


@pytest.mark.parametrize("width", [1, 2, 20])
def test_fresh_rows_are_not_taken_for_them(width):
    first = noise(0, width=width)
    same_pulls = first.assign(reward=noise(1, width=width)["reward"])
    assert sketch_overlap(sketches(same_pulls), sketches(first)) is None
    for rows in (100, 900, 5000):
        logs = noise(rows, rows, width), first
        for form in (lambda x: x, lambda x: x.round(1), lambda x: x.assign(reward=x["x0"] > 0)):
            assert sketch_overlap(*(sketches(form(log)) for log in logs)) is None


def test_a_bandit_s_file_and_its_live_batches_are_recognised(tmp_path, monkeypatch, capsys):
    first, batch = noise(0), noise(1)
    run = tal.train(algo="linucb", logged_data=first, save_dir=tmp_path)
    bandit = tal.Bandit.load(tmp_path / "bandit.npz")
    assert "each fifth" in tal.evaluate(bandit, logged_data=first[1:].round(3))["warnings"][0]
    for kept in (seen.KEPT_ROWS, 400):
        monkeypatch.setattr(seen, "KEPT_ROWS", kept)
        bandit = tal.Bandit(run)
        bandit.update(batch["action"], batch["reward"], context=batch)
        with pytest.raises(tal.InputError, match="would flatter it"):
            tal.evaluate(bandit, logged_data=batch)
        assert tal.evaluate(bandit, logged_data=noise(2))["rows"] == 900
    bandit.update(batch["action"], 150 * batch["reward"], context=batch)
    assert "The reward is about 150, and in training was 1" in capsys.readouterr().err


def test_pandas_objects_are_paired_by_label_or_refused():
    log = noise(0, 60, 2)
    named, states = log.set_axis(log.index + 100), []
    for rewards in (named["reward"].to_numpy(), named["reward"][::-1], log["reward"]):
        bandit = tal.Bandit("lints", ARMS, features=2)
        bandit.update(named["action"], rewards, context=named[["x0", "x1"]])
        states.append(bandit.probabilities(log).tolist())
    assert states[0] == states[1] == states[2]
    for context in (log.to_dict(), {"x0": named["x0"], "x1": named["x1"][::-1]}):
        assert bandit.probabilities(context).tolist() == states[0]
    with pytest.raises(tal.InputError, match="index of rewards differs"):
        bandit.update(log["action"], log["reward"][::-1], context=log)

    def rule(rows):
        return pd.Series(np.where(rows["x0"] > 0, "call", "sms"), rows.index)

    ips = 3 * np.mean((rule(log) == log["action"]) * log["reward"])
    for function in (lambda x: rule(x)[::-1], lambda x: pd.get_dummies(rule(x.sort_values("x1")))):
        assert tal.evaluate(function, logged_data=log)["ips"]["value"] == pytest.approx(ips)


def test_available_arms_go_by_name():
    bandit, flags = tal.Bandit("random", ARMS), {"sms": True, "letter": False, "call": False}
    for available in (flags, pd.Series(flags), pd.Series(flags).astype(int), {"sms": 1}):
        assert bandit.probabilities(available=available).tolist() == [0, 0, 1]
    assert bandit.probabilities(available="call|sms").tolist() == [0.5, 0, 0.5]
    for available in (pd.Series(["call|sms", "letter"]), [["call", "sms"], ["letter"]]):
        assert bandit.probabilities(available=available).tolist() == [[0.5, 0, 0.5], [0, 1, 0]]
    with pytest.raises(tal.InputError, match="no arm 'fax'"):
        bandit.choose(available="call|fax")


def test_a_request_may_hold_the_log_s_column_of_available_arms(tmp_path):
    log = noise(0, 300, 1).assign(offered="call|letter|sms")
    log["reward"] = log["action"] == "call"
    bandit = tal.Bandit(tal.train(algo="linucb", logged_data=log, save_dir=tmp_path))
    rows = pd.DataFrame({"x0": 0, "offered": ["sms|fax", "letter", "call|sms"]})
    assert bandit.choose(context=rows).tolist() == ["sms", "letter", "call"]
    assert bandit.choose(context={"x0": 0, "offered": ["sms"]}) == "sms"
    cells = rows["offered"].replace("sms|fax", "sms")
    assert bandit.choose(context=rows[["x0"]], available=cells).tolist()[:2] == ["sms", "letter"]


def test_without_propensities_an_arm_gets_no_credit_for_the_season(tmp_path):
    random, time = np.random.default_rng(0), np.linspace(0, 1, 8000)
    is_a = random.random(8000) < 0.9 - 0.8 * time
    reward = random.random(8000) < 0.05 + 0.5 * time + 0.06 * is_a
    assert reward[is_a].mean() < reward[~is_a].mean() - 0.03
    log = pd.DataFrame({"action": np.where(is_a, "A", "B"), "reward": reward, "x": 0})
    run = tal.train(algo="lints", logged_data=log, save_dir=tmp_path)
    assert tal.Bandit(run).probabilities({"x": 0})[0] > 0.95
    for order in (log.sort_values("action"), log.sort_values("reward"), noise(0)):
        assert periods_of_drift(read_log(order, Names())) is None


def test_rewards_in_another_currency_are_named(tmp_path):
    first, later = (noise(seed, 200, 1) for seed in (0, 1))
    first["reward"], later["reward"] = (
        first.reward.map("{} EUR".format),
        later.reward.map("¥{}".format),
    )
    run = tal.train(algo="lints", logged_data=first, save_dir=tmp_path)
    warnings = tal.evaluate(tal.Bandit(run), logged_data=later)["warnings"]
    assert "The rewards are in ¥, and in training in eur." in warnings
