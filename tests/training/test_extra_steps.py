"""What a run costs its environment, beside training."""

import gymnasium as gym
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, stopped

pytestmark = [pytest.mark.assesses, pytest.mark.evaluates_in_full_chunks]


class Counted:
    """Makes environments, and knows what became of them."""

    def __init__(self, make):
        self.make, self.steps, self.open, self.most_open = make, 0, 0, 0

    def __call__(self):
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        return _Reporting(self.make(), self)


class _Reporting(gym.Wrapper):
    def __init__(self, env, counted):
        super().__init__(env)
        self.counted = counted

    def step(self, action):
        self.counted.steps += 1
        return self.env.step(action)

    def close(self):
        self.counted.open -= 1


def levers():
    return Counter(10, action_space=spaces.Box(-1, 1, (1,)))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: gym.make("CartPole-v1"), {"algo": "ppo", "max_timesteps": 1024}),
        (lambda: gym.make("CartPole-v1"), {"max_timesteps": 20_000}),
        (
            lambda: gym.make("Pendulum-v1"),
            {"algo": "ppo", "max_timesteps": 5000, "meta": True, "num_epochs": 1},
        ),
        (levers, {"max_timesteps": 6000, "intrinsic": "rnd"}),
        (levers, {"algo": "td3", "max_timesteps": 3000, "replay_ratio": 0.05}),
    ],
)
def test_evaluation_and_checks_add_at_most_a_tenth_and_are_counted(make, settings, tmp_path):
    env = Counted(make)
    settings = {"algo": "a2c", "xla": False, "quiet": True, "hidden_sizes": [8]} | settings
    summary = tal.train(env=env, save_dir=tmp_path, **settings).summary
    assert summary["env_steps"] == env.steps
    assert (
        summary["timesteps"]
        <= env.steps
        <= max(
            1.1 * settings["max_timesteps"], summary["timesteps"] + 0.02 * settings["max_timesteps"]
        )
    )


def test_steps_that_were_asked_for_are_counted_across_a_resume(train, tmp_path):
    env = Counted(lambda: Counter(4))
    settings = {
        "env": env,
        "max_timesteps": 64,
        "eval_interval": 2,
        "eval_episodes": 2,
    }
    folder = stopped(train, tmp_path / "run", at=4, log_interval=1, **settings)
    summary = train(save_dir=folder, resume=True, log_interval=1, **settings).summary
    assert summary["env_steps"] == env.steps >= 64 + 4 * 2 * 4


def test_an_evaluation_whose_episodes_do_not_end_is_abandoned(train):
    made = []

    def env():  # the copies that are made once training has begun never end an episode
        made.append(Counter(None if any(len(x.actions) > 200 for x in made) else 2))
        return made[-1]

    run = train(env=env, eval_interval=None, num_steps=64, max_timesteps=4096)
    assert run.summary["best_return"] is None
    assert 4096 * 1.04 < sum(len(x.actions) for x in made) <= 4096 * 1.1


@pytest.mark.parametrize(("episodes", "per_trial"), [(23, 1), (6, 1), (26, 2)])
def test_eval_opens_no_more_copies_than_training_did_and_plays_the_same_episodes(
    train, episodes, per_trial
):
    class Lottery(Counter):
        def step(self, action):
            self.reward = self.np_random.random()
            return super().step(action)

    results = []
    memory = {"memory": "gru", "memory_size": 2, "episodes_per_trial": 2} if per_trial > 1 else {}
    for copies in (2, 10):
        env, run = (
            Counted(Lottery),
            train(env=Lottery, num_processes=copies, max_timesteps=1, debug=True, **memory),
        )
        result = tal.evaluate(run, env=env, num_episodes=episodes)
        assert env.most_open == min(copies, episodes)
        results.append([result[name] for name in ("episodes", "mean_return", "return_ci95")])
    assert results[0] == pytest.approx(results[1], rel=1e-9)


def test_a_clone_s_evaluations_follow_its_budget(tmp_path):
    file = tmp_path / "shown.npz"
    tal.record(lambda _: 0, env=lambda: Counter(16), output=file, num_episodes=20)
    env, settings = Counted(lambda: Counter(16)), {"xla": False, "quiet": True}
    settings |= {"algo": "bc", "demonstrations": file, "max_timesteps": 4096}
    summary = tal.train(env=env, save_dir=tmp_path / "run", **settings).summary
    assert summary["best_return"] == 16 and summary["env_steps"] == env.steps <= 409
