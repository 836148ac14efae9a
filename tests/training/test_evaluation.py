import itertools

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import tf_agents_lite as tal
from tests.support import SMALL, Counter, learner_state, scalars
from tf_agents_lite.analysis import scoring

pytestmark = pytest.mark.evaluates_in_full_chunks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tal.train(**SMALL, env=Counter, debug=True, logs_dir=tmp_path_factory.mktemp("logs"))


def test_each_environment_s_quota_is_fixed_beforehand(folder):
    made = itertools.cycle([(1, "terminated", 0), (10, "terminated", 1)])
    result = tal.evaluate(folder, env=lambda: Counter(*next(made)), num_episodes=2)
    assert (result["mean_return"], result["std_return"], result["mean_length"]) == (5, 5, 5.5)


def test_the_episodes_of_a_trial_count_as_one_sample(train, tmp_path, capfd):
    run = train(env=Counter, memory="gru", memory_size=2, episodes_per_trial=5, debug=True)
    assert "shorter than a trial" in capfd.readouterr().err
    pay = itertools.cycle([1, 3])
    played = {"env": lambda: Counter(1, reward=next(pay)), "trace": tmp_path / "t.npz"}
    result = tal.evaluate(run.directory, num_episodes=10, **played)
    assert result["return_ci95"] == pytest.approx(12.706, abs=1e-3)  # t(1) x a standard error of 1
    with np.load(played["trace"]) as trace:
        places = sorted(zip(trace["trial"], trace["episode_in_trial"], strict=True))
        assert places == list(itertools.product(range(2), range(5)))
        assert len(set(trace["reward"][trace["trial"] == 0, 0])) == 1


def test_an_endless_episode_is_stopped_at_the_cap(folder, monkeypatch, capfd):
    monkeypatch.setattr(scoring, "EPISODE_CAP", 50)
    result = tal.evaluate(folder, env=lambda: Counter(None), num_episodes=2)
    assert (result["capped_episodes"], result["mean_length"]) == (2, 50)
    assert "not ended after 50 steps" in capfd.readouterr().err


def test_evaluation_gets_the_same_arguments_as_training(train):
    gym.register("Table-v0", lambda pay: Counter(reward=pay[1]))
    run = train(env_name="Table-v0", env_kwargs={"pay": {1: 2, "1": 0}}, debug=True)
    assert tal.evaluate(run.directory, num_episodes=1)["mean_return"] == 6


def test_another_environment_must_fit(folder):
    with pytest.raises(tal.InputError, match="observation space"):
        tal.evaluate(folder, env_name="CartPole-v1")


def test_the_best_policy_is_kept_and_evaluating_changes_no_weight(train, tmp_path):
    paid = [0]

    class Paid(Counter):
        def step(self, action):
            self.reward = paid[0]
            return super().step(action)

    def pay(progress):
        paid[0] = {1: 1, 2: 5, 3: 2}[progress.updates]

    settings = {"env": Paid, "max_timesteps": 24, "callbacks": [pay]}
    run = train(**settings, eval_interval=1, eval_episodes=2)
    assert scalars(run.directory)["eval/return"] == [(8, 3), (16, 15), (24, 6)]
    assert tal.evaluate(run.directory, env=Paid, checkpoint="best", num_episodes=1)["step"] == 16
    paid[0] = 0
    assert learner_state(train(**settings).directory) == learner_state(run.directory)


def test_automatic_evaluation_stays_within_its_share_of_steps(train):
    envs = []

    def env():
        envs.append(Counter(8))
        return envs[-1]

    sizes = {"num_processes": 16, "num_steps": 8, "max_timesteps": 128 * 40}
    run = train(env=env, eval_interval=None, eval_episodes=4, **sizes)
    spent = sum(len(made.actions) for made in envs) - run.summary["timesteps"]
    assert len(scalars(run.directory)["eval/return"]) >= 3
    assert spent <= 0.04 * run.summary["timesteps"]


def test_training_records_a_clip_at_each_evaluation(train):
    clips = {"eval_interval": 1, "eval_episodes": 1, "eval_clips": "gif", "max_episode_steps": 3}
    run = train(env_name="CartPole-v1", env_backend="gymnasium", debug=True, **clips)
    assert sorted(path.name for path in run.directory.glob("clips/*")) == [
        "step_16.gif",
        "step_8.gif",
    ]
    assert Image.open(run.directory / "clips/step_8.gif").size == (600, 400)
