import functools

import numpy as np
import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.support import SMALL, episodes, scalars
from tf_agents_lite.analysis.observers import StayCounts
from tf_agents_lite.bandits import baselines as rules
from tf_agents_lite.bandits import classical
from tf_agents_lite.bandits.gittins import gittins_indices
from tf_agents_lite.data import Trajectory
from tf_agents_lite.envs.builtin import bandits

META = {"memory": "lstm", "memory_size": 4, "meta": True, "network": "armwise"}
TASK = {"env_name": "IndependentBandit-v0", "env_kwargs": {"arms": 5, "pulls": 10}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The preset itself, on a small part of its budget."""
    folder = tmp_path_factory.mktemp("bandit")
    brief = {"max_timesteps": 2.5e4, "xla": False, "eval_interval": 0, "quiet": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tf_agents_lite.analysis.assessment.LEAST_STEPS", np.inf)
        return tal.train(algo="a2c", **TASK, save_dir=folder, **brief)


def test_the_preset_learns_and_the_rules_score_their_known_figures(run, tmp_path):
    files = {"trace": tmp_path / "trace.npz", "plot": tmp_path / "plot.svg"}
    result = tal.evaluate(run.directory, num_episodes=8000, **files)
    score = {name: 50 / 6 - row["mean_regret"] for name, row in result["baselines"].items()}
    assert list(score) == ["random", "greedy", "epsilon_greedy", "ucb1", "thompson", "gittins"]
    # 6.66 is the optimum by dynamic programming; greedy's first five pulls are as good as random.
    assert [score[k] for k in ("random", "thompson", "gittins")] == pytest.approx(
        [5, 5.84, 6.66], abs=0.05
    )
    assert 6.5 < 50 / 6 - result["mean_regret"] < 6.71
    assert "means shaped learning" in result["description"]
    assert "episode/regret" in scalars(run.directory)
    assert "regret" in episodes(run.directory)[0]
    assert "cumulative expected regret" in files["plot"].read_text()

    trace = np.load(files["trace"])
    means = trace["task_means"]
    regret = (means.max(1, keepdims=True) - np.take_along_axis(means, trace["action"], 1)).sum(1)
    assert result["mean_regret"] == pytest.approx(regret.mean(), rel=1e-4)
    assert result["mean_worst_regret"] == pytest.approx(np.sort(regret)[-400:].mean(), rel=1e-4)
    assert result["mean_worst_return"] == pytest.approx(
        np.sort(trace["reward"].sum(1))[:400].mean()
    )
    assert result["regret_ci95"] == pytest.approx(1.96 * regret.std() / 8000**0.5, rel=1e-2)
    assert result["mean_share_of_best"] == pytest.approx(
        trace["reward"].mean() / means.max(1).mean()
    )
    policy, state, reward = tal.load(run.directory), None, None
    for t in range(10):
        found = policy.action_probabilities(0, state, reward)
        np.testing.assert_allclose(found, trace["action_probabilities"][0, t], atol=1e-4)
        assert policy.value(0, state, reward) == pytest.approx(trace["value"][0, t], abs=1e-3)
        _, state = policy.act(0, state, reward)
        np.testing.assert_allclose(state["arms_h"][0], trace["memory_arms_h"][0, t], atol=1e-4)
        reward = trace["reward"][0, t]


@pytest.mark.parametrize("network", ["armwise", "plain"])
def test_the_policy_never_sees_the_means(spy, monkeypatch, network):
    """Other means behind the same rewards change what is learned from, and nothing it does."""
    monkeypatch.setattr(bandits.Bandit, "pay", lambda *a: tf.cast(a[-1] < 0.5, tf.float32))
    settings = {**META, "network": network, "learning_signal": "regret", "steps": 6, "envs": 4}
    easy, hard = (
        spy(env_name=f"{k}Bandit-v0", **settings)[1].rollouts[0] for k in ("Easy", "Hard")
    )
    np.testing.assert_allclose(easy.reward, 4 * hard.reward, atol=1e-6)
    assert easy.reward.numpy().any()
    seen = [tf.nest.flatten((r.inputs, r.action, r.log_prob, r.value)) for r in (easy, hard)]
    assert all(map(np.array_equal, *seen))


def test_gittins_indices_against_direct_recursion():
    def gain(wins, losses, left, price):
        @functools.cache
        def worth(w, n, left):
            mean = (2 + w) / (5 + n)
            go_on = (max(0, worth(w + k, n + 1, left - 1)) if left > 1 else 0 for k in (1, 0))
            return mean - price + np.dot([mean, 1 - mean], list(go_on))

        return worth(wins, wins + losses, left)

    table = gittins_indices((2, 3), 8)
    for wins, losses, left in [(0, 0, 8), (1, 2, 5), (3, 0, 2), (2, 5, 1)]:
        index = table[left - 1][wins, losses]
        assert gain(wins, losses, left, index - 2e-3) > 0 > gain(wins, losses, left, index + 2e-3)


def test_thompson_on_a_known_record():
    """The chance that the first arm is the better one, from each task's own posterior."""
    pulls, rewards = np.tile([[[2.0, 1.0]], [[1.0, 0.0]]], (1, 20_000, 1))
    tally = classical.Tally(pulls, rewards, np.full((20_000, 1), 3), True, np.random.default_rng(0))
    for task, chance in ((bandits.MediumBandit(), 3 / 4), (bandits.UniformBandit(), 11 / 16)):
        draws = rules.posterior_draw(task, tally, tally.random)
        assert np.mean(draws[:, 0] > draws[:, 1]) == pytest.approx(chance, abs=0.01)
    assert classical.Thompson(2).chances(tally, 1)[:, 0].mean() == pytest.approx(7 / 10, abs=0.01)


@pytest.mark.parametrize("mean, chosen", [(0.6, 1), (0.62, 0)])
def test_ucb1_on_a_known_record(mean, chosen):
    """The bonuses are sqrt(ln 3) and sqrt(ln 9), which differ by 0.434."""
    tally = classical.Tally(np.array([[2, 1]]), np.array([[2 * mean, 0.176]]), np.array([[3]]))
    assert classical.UCB1(2).chances(tally, 1).argmax() == chosen


def test_stay_probabilities():
    actions, places = np.array([[0, 9, 0, 9, 1, 9, 1, 9], [0, 1, 0, 2, 0, 1, 0, 2]])[..., None]
    rewards = np.array([0, 1, 0, 1, 0, 0, 0, 0])[:, None]
    counts = StayCounts()
    steps = Trajectory({"action": actions, "observation": places}, rewards, *[None] * 6)
    counts(None, steps, np.ones((8, 1), bool))
    assert counts.probabilities() == {
        "rewarded_common": 1,
        "rewarded_rare": 0,
        "unrewarded_common": None,
        "unrewarded_rare": 1,
    }


def test_a_table_of_states_and_actions_replays_exactly(spy):
    _, seen = spy(steps=5, envs=2, updates=2, env_name="RandomMDP-v0", **META)
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-6)


def test_a_prior_from_a_file_reaches_the_task(tmp_path):
    config = tmp_path / "clicks.yaml"
    config.write_text(
        "env_name: IndependentBandit-v0\nenv_kwargs: {pulls: 4, prior: {values: [1]}}"
    )
    run = tal.train(**SMALL, config=config, logs_dir=tmp_path, debug=True)
    assert run.summary["mean_return"] == 4
