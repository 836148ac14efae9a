"""Logs of totals, of arms that come and go or have features, and any policy judged by a log."""

import json

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tf_agents_lite.bandits.logs import Names, read_log

ESTIMATES = ("ips", "snips", "doubly_robust")
ITEMS = pd.DataFrame({"item": [f"item {n}" for n in range(10)], "price": np.arange(10.0)})


def shop(seed, rows=3000, sold=range(10), shown=5):
    """Some items are in stock for each visit, and one is shown. An item pays 0.05 + 0.05 price."""
    random = np.random.default_rng(seed)
    stock = random.permuted(np.tile(sold, (rows, 1)), axis=1)[:, :shown]
    names, price = ITEMS["item"].to_numpy(), stock[:, 0]
    frame = pd.DataFrame({"x": random.normal(size=rows), "action": names[price], "price": price})
    return frame.assign(
        stock=list(names[stock]),
        propensity=1 / shown,
        reward=1 * (random.random(rows) < 0.05 + 0.05 * price),
    )


def holds(result, truth):
    return all(result[name]["low"] < truth < result[name]["high"] for name in ESTIMATES)


def test_a_policy_is_credited_only_with_the_arms_that_it_could_have_had(tmp_path):
    best_in_stock = 0.05 + 0.05 * (5 * 11 / 6 - 1)  # by the expected largest of 5 draws from 10
    run = tal.train(algo="linucb", logged_data=shop(0, 20_000), save_dir=tmp_path)
    assert run.summary["columns"]["price"] == "left out"
    later = shop(1, 6000)
    assert holds(result := tal.evaluate(run, logged_data=later), best_in_stock)
    assert not result["warnings"]
    assert holds(tal.evaluate(run, logged_data=later.drop(columns="propensity")), best_in_stock)
    result = tal.evaluate(
        lambda row, available: max(available), logged_data=later, available_column="stock"
    )
    assert holds(result, best_in_stock)
    with pytest.raises(tal.InputError, match="was not available"):
        tal.evaluate(lambda row: "item 9", logged_data=later, available_column="stock")


@pytest.mark.parametrize("names", [["a b", "c", "d"], [3, 10, 25]])
@pytest.mark.parametrize(
    "form", [list, np.array, str, json.dumps, lambda x: str(np.array(x)), "|", ", ", ";"]
)
def test_the_available_arms_may_be_listed_in_many_ways(names, form):
    lists = [names[:2], names[:1], names[1:]]
    cells = [form.join(map(str, x)) if isinstance(form, str) else form(x) for x in lists]
    frame = pd.DataFrame({"action": [x[0] for x in lists], "reward": 0, "available": cells})
    log = read_log(frame, Names())
    assert log.arms == names and log.available.tolist() == [[1, 1, 0], [1, 0, 0], [0, 1, 1]]
    with pytest.raises(tal.InputError, match=r"row 2: available is .* that row's action"):
        read_log(frame.assign(action=names[1]), Names(available="available"))


def test_a_column_is_left_out_if_it_follows_the_action_but_not_if_it_steered_it():
    random = np.random.default_rng(0)
    is_member, explores = random.random((2, 5000)) < [[0.5], [0.01]]
    action = is_member ^ explores
    frame = pd.DataFrame({"is_member": is_member, "action": action, "reward": 0}).assign(
        propensity=np.where(explores, 0.01, 0.99),
        price=(5 + 5 * action) * random.uniform(0.9, 1.1, 5000),
        brand=np.where(action, "x", "y"),
    )
    assert [x.name for x in read_log(frame, Names()).context.columns] == ["is_member"]


def test_items_that_the_log_never_showed_are_judged_by_their_features(tmp_path):
    log = shop(0, sold=[0, 1, 3, 4, 6, 9]).drop(columns="stock").assign(propensity=1 / 6)
    ITEMS.drop([2, 8]).to_csv(tmp_path / "items.csv", sep=";", decimal=",", index=False)
    run = tal.train(
        algo="lints", logged_data=log, arm_features=tmp_path / "items.csv", save_dir=tmp_path / "a"
    )
    chances = tal.Bandit(run).probabilities({"x": 0}, "item 7", available=["item 5", "item 7"])
    assert chances > 0.9
    later = shop(1, sold=[2, 8], shown=2).rename(columns={"stock": "available"})
    assert holds(tal.evaluate(run, logged_data=later, arm_features=ITEMS), 0.45)
    assert "each fifth" in tal.evaluate(run, logged_data=log)["warnings"][0]
    with pytest.raises(tal.InputError, match="no row for the arms 'item 0'"):
        tal.train(algo="lints", logged_data=log, arm_features=ITEMS[1:], save_dir=tmp_path / "b")


def sends(seed, rows=4000):
    """B pays 0.3 on phones and 0.1 elsewhere, and A pays 0.2."""
    random = np.random.default_rng(seed)
    is_phone, is_b = random.random((2, rows)) < [[0.5], [0.3]]
    return pd.DataFrame(
        {
            "phone": 1 * is_phone,
            "action": np.where(is_b, "B", "A"),
            "propensity": np.where(is_b, 0.3, 0.7),
            "reward": 1 * (random.random(rows) < np.where(is_b, 0.1 + 0.2 * is_phone, 0.2)),
        }
    )


def totals(log, *keys):
    groups = log.groupby(["phone", "action", "propensity", *keys], as_index=False)["reward"]
    return groups.agg(reward="sum", impressions="size").drop(columns=list(keys))


def test_a_log_of_totals_gives_what_its_pulls_do(tmp_path):
    log, later = sends(0, 600), sends(1)
    runs = [tal.train(algo="lints", logged_data=x, logs_dir=tmp_path) for x in (log, totals(log))]
    chances = [tal.Bandit(run).probabilities({"phone": [0, 1]}) for run in runs]
    assert chances[1] == pytest.approx(chances[0]) and runs[1].summary["rows"] == 4
    for dropped in ([], ["propensity"]):
        single = tal.evaluate(runs[0], logged_data=later.drop(columns=dropped))
        summed = tal.evaluate(runs[1], logged_data=totals(later).drop(columns=dropped))
        assert summed["pulls"] == 4000 and len(summed["warnings"]) == len(dropped)
        for name in ESTIMATES:
            assert summed[name] == pytest.approx(single[name], abs=0.003)


def test_intervals_from_totals_of_revenue_hold_the_truth():
    hits = 0
    for seed in range(40):
        log = sends(seed).assign(day=np.arange(4000) % 25)
        log["reward"] *= np.random.default_rng([1, seed]).exponential(10, 4000)
        result = tal.evaluate(
            lambda row: "AB"[row["phone"]],
            logged_data=totals(log, "day"),
            count_column="impressions",
        )
        hits += holds(result, 2.5)
        assert result["snips"]["high"] - result["snips"]["low"] < 1.2
    assert hits >= 35


def test_totals_that_could_be_something_else_are_refused():
    log = totals(sends(0))
    with pytest.raises(tal.InputError, match='give count_column="count"'):
        read_log(log.rename(columns={"impressions": "count"}), Names())
    with pytest.raises(tal.InputError, match="looks like a rate"):
        read_log(log.assign(reward=log["reward"] / log["impressions"]), Names(counts="impressions"))
    assert read_log(sends(0).assign(impressions=3), Names()).context.shape[1] == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda row: "B" if row["phone"] else "A",
        lambda row: {"B": row.phone, "A": 1 - row.phone},
        lambda rows: np.where(rows["phone"], "B", "A"),
        lambda rows: np.column_stack([1 - rows["phone"], rows["phone"]]),
    ],
)
def test_a_function_is_judged_by_a_log(function, tmp_path):
    (log := sends(0, 500)).to_csv(tmp_path / "log.csv", index=False)
    agrees = (log["action"] == "B") == log["phone"]
    for source in (log, tmp_path / "log.csv"):
        result = tal.evaluate(function, logged_data=source)
        assert result["ips"]["value"] == pytest.approx(
            (agrees * log.reward / log.propensity).mean()
        )


def test_a_live_bandit_is_judged_by_a_log():
    log, later = (sends(seed).assign(age=np.arange(4000) % 7) for seed in (0, 1))
    assert holds(tal.evaluate(tal.Bandit("random", ["B", "A"]), logged_data=later), 0.2)
    for context in (log[["phone", "age"]], log[["phone", "age"]].to_numpy()):
        bandit = tal.Bandit("lints", ["B", "A"], features=2)
        bandit.update(log["action"], log["reward"], context=context)
        assert holds(tal.evaluate(bandit, logged_data=later), 0.25)
        assert "each fifth" in tal.evaluate(bandit, logged_data=log)["warnings"][0]
    with pytest.raises(tal.InputError, match="give logged_data"):
        tal.evaluate(bandit)
