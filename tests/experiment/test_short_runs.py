import re

import pytest

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.experiment import planning

PENDULUM = {"env_name": "Pendulum-v1", "preset": "none"}


def plan(**given):
    return planning.make_plan(planning.gather(given)).settings


def main_settings(settings):
    return settings.num_steps, settings.num_epochs, settings.gamma, settings.gae_lambda


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
@pytest.mark.parametrize("budget", [2000, 10_000, 30_000, 100_000, 300_000])
def test_a_small_budget_gets_many_updates(algo, budget):
    assert plan(**PENDULUM, algo=algo, max_timesteps=budget).total_updates >= 60


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
@pytest.mark.parametrize("budget", [1, 30_000, 200_000])
def test_fitted_settings_keep_their_types(algo, env, budget):
    given = {"algo": algo, "env_name": env, "preset": "none"}
    short, long = (vars(plan(**given, max_timesteps=x)) for x in (budget, 1e6))
    assert {k: type(v) for k, v in short.items()} == {k: type(v) for k, v in long.items()}


@pytest.mark.parametrize("env", ["MountainCarContinuous-v0", "Blackjack-v1"])
def test_with_memory_a_small_budget_gets_many_updates_of_long_sequences(env):
    task = {"env_name": env, "memory": "lru"} | ({"preset": "none"} if "Car" in env else {})
    short, long = (plan(**task, max_timesteps=budget) for budget in (8000, 1e6))
    assert (short.num_processes, short.num_steps, short.total_updates) == (4, 32, 63)
    assert (short.gamma, short.learning_rate) == (long.gamma, long.learning_rate)


def test_settings_move_with_the_budget_and_the_time_limit():
    assert main_settings(plan(**PENDULUM, max_timesteps=30_000)) == (128, 10, 0.951, 0.804)
    assert plan(**PENDULUM, max_timesteps=30_000, max_episode_steps=1000).num_steps == 32
    assert main_settings(plan(**PENDULUM, max_timesteps=173_000)) == (128, 6, 0.98, 0.918)
    assert main_settings(plan(**PENDULUM, max_timesteps=1e6)) == (128, 4, 0.99, 0.95)
    limits = (10, 200, 2000)
    gammas = [plan(**PENDULUM, max_timesteps=30_000, max_episode_steps=x).gamma for x in limits]
    assert gammas == [0.99, 0.951, 0.985]


def test_dqn_takes_one_step_returns_where_states_are_numbered():
    lake = {"algo": "dqn", "env_name": "FrozenLake-v1"}
    assert plan(**lake).n_step == 1
    assert plan(**lake, memory="gru").n_step == plan(algo="dqn", env_name="Acrobot-v1").n_step == 3


def test_what_the_user_or_a_named_preset_gives_stays():
    short = {**PENDULUM, "max_timesteps": 30_000}
    own = plan(**short, gamma=0.999, learning_rate=1e-5)
    assert (own.gamma, own.learning_rate, own.critic_learning_rate) == (0.999, 1e-5, None)
    assert main_settings(plan(**short, num_steps=100)) == (100, 4, 0.99, 0.95)
    assert main_settings(plan(**short | {"preset": "auto"})) == (64, 4, 0.95, 0.95)


def test_a_resumed_run_keeps_the_settings_that_it_began_with(tmp_path):
    run = {"env": Counter, "algo": "a2c", "save_dir": tmp_path / "run", "xla": False}
    tal.train(**run, max_timesteps=64, eval_interval=0)
    from_budget = re.compile(r"^num_steps: 4 +# the budget$", re.MULTILINE)
    assert from_budget.search((tmp_path / "run" / "config.yaml").read_text())
    before = planning.gather({"config": tmp_path / "run" / "config.yaml"})
    with tal.Trainer(**run, resume=True, max_timesteps=1e6) as trainer:
        trainer.learn(1)
        assert trainer.timesteps == 64 + 8  # a new run of that budget takes 256 steps an update
    assert from_budget.search((tmp_path / "run" / "config.yaml").read_text())
    after = planning.gather({"config": tmp_path / "run" / "config.yaml"})
    assert [name for name in after if after[name].value != before[name].value] == ["max_timesteps"]
