"""Training and evaluating with `logged_data`."""

import json

import keras
import numpy as np
import pytest

import tf_agents_lite as tal
from examples import offers
from tests.support import cli

NAMES = {"action": "Offer", "reward": "Bought", "propensity": "Chance"}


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
    assert "trained on 100%" in cli("eval", tmp_path / "run", f"--logged_data={first}").stderr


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


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"algo": "ppo"}, "setting of linucb, lints and neural_linear"),
        ({"env_name": "CartPole-v1"}, "env_name cannot apply"),
        ({"seeds": [0, 1]}, "seeds cannot apply"),
        ({"encoder": lambda shape: None}, "encoder cannot apply to lints"),
        ({"propensity_column": "propensty"}, "Did you mean propensity"),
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


def test_the_example_s_estimate_holds_the_truth_and_live_batches_improve_on_it(tmp_path):
    figures = offers.main(tmp_path / "offers")
    assert figures["old"] < figures["low"] < figures["true"] < figures["high"]
    assert figures["true"] < figures["live"] < figures["best"]
