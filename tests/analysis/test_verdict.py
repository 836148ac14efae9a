"""Fitted Q evaluation, of functions on logs whose true values follow by arithmetic."""

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tf_agents_lite.analysis.verdict import judge, recognised
from tf_agents_lite.cli.scores import evaluation_report
from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.logs.episode_tables import open_table, read_episodes


def frame(episodes, steps, **columns):
    flat = {name: np.ravel(values) for name, values in columns.items()}
    return pd.DataFrame({"episode": np.repeat(np.arange(episodes), steps), **flat})


def savings(episodes=300, steps=5, chance=0.5):
    """To spend pays 1, and to save pays nothing but 3 a step later. Episodes are cut short."""
    saves = np.random.default_rng(0).random((episodes, steps)) < chance
    saved = np.pad(saves[:, :-1], [(0, 0), (1, 0)])
    action = np.where(saves, "save", "spend")
    return frame(
        episodes, steps, saved=1 * saved, action=action, reward=3 * saved + ~saves, cost=1 * saves
    )


def holds(result, truth, widest):
    return result["fqe"]["low"] - 1e-3 <= truth <= result["fqe"]["high"] + 1e-3 <= truth + widest


def test_the_return_is_that_of_an_episode_as_long_as_the_log_s_without_discount(tmp_path):
    saver = tal.evaluate(lambda _: "save", logged_data=savings(), plot=tmp_path / "verdict.png")
    assert saver["fqe"]["value"] == pytest.approx(12, abs=0.02) and saver["verdict"] == "better"
    assert saver["fqe_cost"]["value"] == pytest.approx(5, abs=0.01)
    assert saver["logged_return"] == pytest.approx(savings().reward.sum() / 300)
    assert (tmp_path / "verdict.png").exists() and "Verdict: better." in evaluation_report(saver)
    spender = tal.evaluate(
        lambda _: {"action": "spend"}, logged_data=savings().assign(done=np.arange(1500) % 5 == 4)
    )
    assert spender["fqe"]["value"] == pytest.approx(5, abs=0.02) and spender["verdict"] == "worse"


def test_a_function_may_draw_its_actions():
    random = np.random.default_rng(1)
    result = tal.evaluate(
        lambda _: random.choice(["save", "spend"], p=[0.25, 0.75]),
        logged_data=savings(900, chance=0.7),
    )
    assert holds(result, 5 * 0.75 + 4 * 3 * 0.25, 0.6)


def test_episodes_of_the_policy_may_last_longer_than_the_log_s():
    random = np.random.default_rng(0)
    is_bold = random.random(6000) < 0.5
    ends = random.random(6000) < np.where(is_bold, 0.6, 0.2)
    log = pd.DataFrame({"x": 0, "action": 1 * is_bold, "reward": 1, "terminated": ends})
    assert holds(tal.evaluate(lambda _: 0, logged_data=log), 1 / 0.2, 0.8)


def drift(noise):
    """The action is the next state, and the reward is minus a state's squared distance from 1."""
    action = np.random.default_rng(0).normal(0, noise, (200, 10))
    x = np.pad(action[:, :-1], [(0, 0), (1, 0)])
    return frame(200, 10, x=x, action=action, reward=-((x - 1) ** 2))


def test_numbers_are_valued_between_those_that_were_logged():
    result = tal.evaluate(lambda _: 0.5, logged_data=drift(0.7))
    assert holds(result, -1 - 9 * 0.25, 0.8) and result["verdict"] == "better"


@pytest.mark.parametrize(
    ("log", "action", "reason"),
    [
        (drift(0.02), 0.5, "too few rows with its action"),
        (savings(chance=0), "save", "too few rows with its action"),
        (savings(1, 500), "save", "a single episode"),
        (savings(5, 100), "save", "an interval needs 8"),
    ],
)
def test_it_says_why_it_cannot_tell_and_gives_no_number(log, action, reason):
    result = tal.evaluate(lambda _: action, logged_data=log)
    assert result["verdict"] == "cannot tell" and reason in result["reason"]
    assert result["fqe"] == {"value": None, "low": None, "high": None}


def test_luck_that_a_policy_learned_by_heart_does_not_count():
    random = np.random.default_rng(0)
    state, action = random.integers(30, size=3000), random.integers(4, size=3000)
    table = frame(3000, 1, state=state, action=action, reward=random.normal(size=3000))
    names, is_fresh = EpisodeSettings(), np.arange(3000) % 3 == 0
    log = read_episodes(open_table(table.assign(terminated=True), names), names)
    luckiest = table[~is_fresh].pivot_table("reward", "state", "action").to_numpy().argmax(1)

    def act(part):
        return {"action": luckiest[part.arrays["observation_numbers"][:, 0].astype(int)]}

    assert judge(log, act, is_fresh | True).summary["verdict"] == "better"
    honest = judge(log, act, is_fresh).summary
    assert honest["verdict"] == "no clear difference" and holds(honest, 0, 0.3)


def read(table):
    return read_episodes(open_table(table, EpisodeSettings()), EpisodeSettings())


def test_a_column_that_the_logger_acted_on_may_not_be_left_out():
    random = np.random.default_rng(0)
    demand, noise = random.integers(2, size=2000), random.normal(size=2000)
    action = 1 * (random.random(2000) < 0.15 + 0.7 * demand)
    log = frame(100, 20, x=0 * demand, noise=noise, demand=demand, action=action)
    log["reward"] = demand - 0.2 * action
    blind = tal.evaluate(lambda _: 1, logged_data=log, feature_columns=["x"])
    assert blind["verdict"] == "cannot tell" and "does not read demand" in blind["reason"]
    assert holds(tal.evaluate(lambda _: 1, logged_data=log, feature_columns=["demand"]), 6, 1.5)


@pytest.mark.parametrize(("trained", "word"), [(40, "worse"), (70, "no clear difference")])
def test_a_better_season_since_training_is_not_the_policy_s_doing(trained, word):
    action = np.random.default_rng(0).integers(2, size=2000)
    season = np.arange(2000) >= 20 * trained
    log = read(frame(100, 20, season=1 * season, action=action, reward=season - 0.2 * action))
    found = judge(log, lambda x: {"action": 1 + 0 * x.episode}, np.arange(100) >= trained).summary
    assert found["verdict"] in (word, "cannot tell" if trained == 70 else word)


def test_ends_that_an_action_brings_about_must_be_flagged():
    random = np.random.default_rng(0)
    action = 1 * (random.random(4000) < 0.3)
    for chance, word in ((0.2 * action, "cannot tell"), (0.06, "better")):
        ends = random.random(4000) < chance
        log = pd.DataFrame({"episode": ends.cumsum() - ends, "x": 0, "action": action})
        found = tal.evaluate(lambda _: 1, logged_data=log.assign(reward=1 + action))
        assert found["verdict"] == word


def test_the_episodes_that_were_learned_from_are_known_again_in_a_small_log():
    log = read(drift(1).head(100))
    assert recognised(log, log.hashes()[2:]).tolist() == [False] * 2 + [True] * 8


def test_a_function_that_gives_no_action_is_told_what_to_give():
    with pytest.raises(tal.InputError, match="a dict of action"):
        tal.evaluate(lambda _: {"mode": 1}, logged_data=savings())
