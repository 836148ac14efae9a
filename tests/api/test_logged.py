"""Training and evaluating with `logged_data`."""

import json
import os

import keras
import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from examples import offers
from tests.support import cli
from tf_agents_lite.bandits.logs import Names, read_log
from tf_agents_lite.logs.columns import encode
from tf_agents_lite.logs.table import as_table

NAMES = {"action": "Offer", "reward": "Bought", "propensity": "Chance"}
GERMAN = {"sep": ";", "decimal": ","}


@pytest.fixture(scope="module")
def log():
    return offers.old_campaign(6000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    return tal.train(algo="lints", logged_data=log, save_dir=tmp_path_factory.mktemp("run"))


def test_the_commands_learn_from_one_log_and_judge_by_another(log, tmp_path):
    first, later = tmp_path / "first.csv", tmp_path / r"$\later$.parquet"
    log[:3000].rename(columns=NAMES).assign(row=range(3000)).to_csv(first, index=False)
    log[3000:].rename(columns=NAMES).to_parquet(later)
    names = [f"--{role}_column={name}" for role, name in NAMES.items()]
    trained = cli("--algo=linucb", f"--logged_data={first}", *names, f"--save_dir={tmp_path}/run")
    assert trained.returncode == 0, trained.stderr
    assert "3 categories" in trained.stderr and "row looks like an id" in trained.stderr
    result = json.loads(cli("eval", tmp_path / "run", f"--logged_data={later}", "--json").stdout)
    truth = offers.true_worth(tal.Bandit(tmp_path / "run"), log)
    assert result["logged_mean"] == log["reward"][3000:].mean() < truth
    assert result["effective_sample_size"] > 500 and result["warnings"] == []
    assert result["propensities"] == "logged"
    for name in ("ips", "snips", "doubly_robust"):
        assert result[name]["low"] < truth < result[name]["high"]
    assert (tmp_path / "run" / "eval" / "estimates.png").stat().st_size > 5000
    assert (
        "trained on 100%"
        in tal.evaluate(tal.Bandit(tmp_path / "run"), logged_data=first)["warnings"][0]
    )


def test_its_bandit_speaks_the_log_s_language_and_goes_on_learning(log, run, capsys):
    bandit, rows = tal.Bandit(run, min_probability=0.1), log[:50]
    assert bandit.arms == sorted(offers.OFFERS)
    chances = bandit.probabilities(context=rows)
    assert chances.min() >= 0.1 and (chances == bandit.probabilities(rows.to_dict("list"))).all()
    own = bandit.probabilities(context=rows, arms=["no offer"] * 50)
    assert (own == chances[:, 2]).all()
    visitor = {"Device": "watch", "basket": 20, "days_since_order": None}
    assert {bandit.choose(context=visitor), bandit.choose(context=visitor)} <= set(offers.OFFERS)
    assert capsys.readouterr().err.count("never saw, such as 'watch'") == 1
    with pytest.raises(tal.InputError, match="no column 'basket'"):
        bandit.choose(context=rows.drop(columns="basket"))
    bandit.update([bandit.add_arm("gift")] * 50, np.ones(50), context=rows)
    assert (bandit.choose(context=log) == "gift").mean() == pytest.approx(0.7, abs=0.03)


def test_neural_linear_learns_from_a_log_with_the_user_s_encoder(log, tmp_path):
    encoder = keras.Sequential([keras.layers.Dense(6, "relu")])
    run = tal.train(algo="neural_linear", logged_data=log, encoder=encoder, save_dir=tmp_path)
    assert offers.true_worth(tal.Bandit(run), log) > 0.115  # the log's own is 0.09


def test_neural_linear_takes_the_sizes_of_its_layers_with_a_log(log, tmp_path):
    sizes = {"hidden_sizes": [5], "activation": "tanh"}
    run = tal.train(algo="neural_linear", logged_data=log[:200], save_dir=tmp_path, **sizes)
    (layer,) = tal.Bandit(run).campaign.rule.model.layers
    assert (layer.units, layer.activation) == (5, keras.activations.tanh)


def test_a_removed_arm_is_not_pulled_when_the_training_log_is_cross_fitted(tmp_path):
    arms = np.random.default_rng(0).integers(2, size=1000)
    frame = pd.DataFrame({"x": np.arange(1000) % 7.5, "action": arms, "reward": arms})
    frame["propensity"] = 0.5
    bandit = tal.Bandit(tal.train(algo="linucb", logged_data=frame, save_dir=tmp_path))
    bandit.remove_arm(1)  # the only one that pays
    assert tal.evaluate(bandit, logged_data=frame)["snips"]["value"] == 0


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"algo": "ppo"}, "bandits linucb, lints and neural_linear"),
        ({"env_name": "CartPole-v1"}, "env_name cannot apply"),
        ({"seeds": [0, 1]}, "seeds cannot apply"),
        ({"algo": "neural_linear", "encoder": len, "hidden_sizes": [4]}, "an encoder of your own"),
        ({"encoder": lambda shape: None}, "encoder cannot apply to lints"),
        ({"propensity_column": "propensty"}, "Did you mean propensity"),
        ({"column_types": {"basket": "numbr"}}, "Did you mean number"),
        ({"column_types": {"baskt": "number"}}, "Did you mean basket"),
        ({"feature_columns": ["reward"]}, "only one of"),
        ({"logged_data": "missing.csv"}, "Cannot read missing.csv"),
    ],
)
def test_a_refusal_writes_nothing(log, settings, message, tmp_path):
    with pytest.raises(tal.InputError, match=message):
        tal.train(**{"algo": "lints", "logged_data": log, "logs_dir": tmp_path, **settings})
    assert not list(tmp_path.iterdir())


def test_a_run_is_used_only_in_the_way_that_it_can_be(log, run):
    with pytest.raises(tal.InputError, match="already holds a run"):
        tal.train(algo="lints", logged_data=log, save_dir=run.directory)
    with pytest.raises(tal.InputError, match="learned from a log"):
        tal.load(run)
    with pytest.raises(tal.InputError, match="num_episodes cannot apply"):
        tal.evaluate(run, logged_data=log, num_episodes=5)


@pytest.mark.parametrize("seed, style", [(0, {}), (1, GERMAN)])
def test_a_log_reads_the_same_in_any_form_and_order_of_columns(seed, style, tmp_path):
    random = np.random.default_rng(seed)
    frame = offers.old_campaign(200, random).assign(
        action=random.choice([4.99, 9.9, 15.0], 200),
        postcode=random.choice(["01067", "90210"], 200),
        is_member=random.random(200) < 0.5,
        fee=[f"{x:.2f} EUR" for x in random.gamma(2, 9, 200)],
        sent=pd.Timestamp("2026-12-01") + pd.to_timedelta(random.integers(30, size=200), "D"),
    )
    first, second, third = (frame[random.permutation(list(frame))] for _ in range(3))
    first.to_csv(tmp_path / "log.csv", index=False, **style)
    second.to_parquet(tmp_path / "log.parquet")
    logs = [read_log(x, Names()) for x in (tmp_path / "log.csv", tmp_path / "log.parquet", third)]
    for log in logs:
        assert log.arms == [4.99, 9.9, 15] and log.context.shape[1] == 10
        for field in ("actions", "rewards", "propensities", "context"):
            np.testing.assert_allclose(getattr(log, field)[:], getattr(logs[0], field)[:])
        served = encode(log.context.columns, as_table(first, "context"))[0]
        np.testing.assert_allclose(served[:], log.context[:])


@pytest.mark.parametrize("algo", ["lints", "neural_linear"])
def test_an_arm_gets_no_credit_for_the_season_in_which_it_was_favoured(algo, tmp_path):
    random, time = np.random.default_rng(0), np.linspace(0, 1, 20_000)
    share = 0.9 - 0.8 * time
    is_a = random.random(20_000) < share
    reward = random.random(20_000) < 0.05 + 0.15 * time + 0.04 * is_a
    frame = pd.DataFrame({"action": np.where(is_a, "A", "B"), "reward": reward})
    frame = frame.assign(propensity=np.where(is_a, share, 1 - share), x=random.random(20_000))
    assert reward[is_a].mean() < reward[~is_a].mean() + 0.005
    run = tal.train(algo=algo, logged_data=frame, save_dir=tmp_path)
    assert tal.Bandit(run).probabilities(frame[:500])[:, 0].mean() > 0.95


def test_the_rows_that_it_learned_from_do_not_flatter_it(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"store": random.integers(100, size=2000), "propensity": 0.5})
    frame = frame.assign(action=random.integers(2, size=2000), reward=random.random(2000) < 0.3)
    types = {"store": "category"}
    run = tal.train(algo="linucb", logged_data=frame, column_types=types, save_dir=tmp_path)
    weights = tal.Bandit(run).probabilities(frame, arms=frame["action"]) / 0.5
    estimate = tal.evaluate(run, logged_data=frame[1:])["snips"]
    assert estimate["low"] < 0.3 < estimate["high"] < np.average(frame["reward"], weights=weights)


@pytest.mark.parametrize("failing", ["bandit.npz", "summary.json", "row_hashes.npz"])
def test_after_a_failed_write_the_same_command_runs(log, failing, tmp_path, monkeypatch):
    def replace(source, target, replace=os.replace):
        if os.path.basename(target) == failing:
            raise OSError(28, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "replace", replace)
        tal.train(algo="lints", logged_data=log[:200], save_dir=tmp_path)
    assert (
        len(tal.Bandit(tal.train(algo="lints", logged_data=log[:200], save_dir=tmp_path)).arms) == 3
    )


def test_the_example_s_estimate_holds_the_truth_and_live_batches_improve_on_it(tmp_path):
    figures = offers.main(tmp_path / "offers")
    assert figures["old"] < figures["low"] < figures["true"] < figures["high"]
    assert figures["true"] < figures["live"] < figures["best"]
