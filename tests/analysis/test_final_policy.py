"""The user gets sampled actions where the most likely ones get stuck, and only there."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.analysis.assessment import FinalPolicy
from tf_agents_lite.runs.folder import RunFolder

pytestmark = pytest.mark.assesses

SIZES = {"num_processes": 8, "num_steps": 32, "max_timesteps": 4096}


class TwoKeys(gym.Env):
    """Pays 1 once both keys were pressed, and shows nothing. Repeating one action never does."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pressed = set()
        return 0, {}

    def step(self, action):
        self.pressed.add(int(action))
        return 0, float(len(self.pressed) == 2), len(self.pressed) == 2, False, {}


def limited():
    return gym.wrappers.TimeLimit(TwoKeys(), 8)


@pytest.mark.parametrize("env", [limited, TwoKeys, "the only copy"])
def test_a_policy_that_relies_on_chance_samples(train, env):
    own = (
        {"env": env} if callable(env) else {"env": limited(), "num_processes": 1, "num_steps": 256}
    )
    run = train(**SIZES | {"max_timesteps": 4096 if callable(env) else 2048} | own)
    assert run.summary["action_mode"] == "stochastic"
    if env is not limited:  # the rest depends only on what the run has saved
        return
    result = tal.evaluate(run, env=limited)
    assert result["action_mode"] == "stochastic" and result["mean_return"] > 0.9
    assert tal.evaluate(run, env=limited, stochastic=False)["mean_return"] == 0
    policy, seen = tal.load(run), np.zeros(100, int)
    assert set(policy.act(seen)[0]) == {0, 1}
    assert len(set(policy.act(seen, deterministic=True)[0])) == 1


def test_the_best_checkpoint_and_an_unfinished_run_know_it_too(tmp_path):
    settings = SIZES | {"algo": "a2c", "xla": False, "quiet": True, "eval_interval": 1}
    with tal.Trainer(env=limited, save_dir=tmp_path, **settings) as trainer:
        trainer.learn(512)
        assert set(trainer.policy.act(np.zeros(100, int))[0]) == {0, 1}
    for checkpoint in ("final", "best"):
        assert RunFolder(tmp_path).read_policy(checkpoint).header.stochastic


@pytest.mark.parametrize(
    ("training", "greedy", "sampled", "expected"),
    [
        (0.8, 0.1, 0.8, True),
        (0.8, 0.1, None, True),  # there were no steps left to confirm it
        (0.8, 0.1, 0.15, False),  # it has got worse, however it acts
        (0.8, 0.79, 0.9, False),
        (0.8, None, None, False),
        (None, 0.1, 0.8, True),
        (None, 0.1, 0.11, False),
    ],
)
def test_the_choice(training, greedy, sampled, expected):
    def around(mean):
        return None if mean is None else mean + np.tile([-0.1, 0.1], 10)

    final = FinalPolicy(None, None)
    final.played = lambda stochastic: (
        (mean := sampled if stochastic else greedy)
        and (SimpleNamespace(totals={"return": around(mean)}))
    )
    assert final.plays_better_sampled(around(training), None) is expected


@pytest.mark.parametrize(("sampled", "expected"), [(0, True), (-0.01, False)])
def test_a_few_episodes_that_miss_a_rare_reward_do_not_overrule_many(sampled, expected):
    final = FinalPolicy(None, None)
    final.played = lambda stochastic: SimpleNamespace(
        totals={"return": np.full(8, sampled if stochastic else 0)}
    )
    assert final.plays_better_sampled(np.tile([1.0, 0, 0, 0], 12), None) is expected


def test_scores_from_before_a_change_of_task_are_not_compared_with_later_ones(tmp_path):
    settings = SIZES | {"algo": "a2c", "xla": False, "quiet": True, "eval_interval": 2}
    settings |= {"env": lambda: Counter(reward=2.0), "save_dir": tmp_path}
    with tal.Trainer(**settings) as trainer:
        trainer.learn(2048)
        for handle in (trainer.envs, trainer.eval_envs):
            handle.set_attr("reward", 1.0)
        trainer.learn()
    summary = trainer.run.summary
    assert summary["best_return"] == summary["random_return"] == 3
    assert not any("under the best" in text for text in summary["warnings"])
    assert RunFolder(tmp_path).read_policy("best").header.step > 2048


def test_a_change_that_evaluation_does_not_see_keeps_the_best_checkpoint(tmp_path):
    paid = [2.0]

    class Paid(Counter):
        stage = 0

        def step(self, action):
            self.reward = paid[0]
            return super().step(action)

    settings = SIZES | {"algo": "a2c", "xla": False, "quiet": True, "eval_interval": 2}
    with tal.Trainer(env=Paid, save_dir=tmp_path, **settings) as trainer:
        trainer.learn(2048)
        trainer.envs.set_attr("stage", 1)
        paid[0] = 1.0
        trainer.learn(512)
    assert RunFolder(tmp_path).read_policy("best").header.step <= 2048
