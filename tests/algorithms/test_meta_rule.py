"""What `--meta` chooses for a task and a budget."""

import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.experiment import planning


def plan(steps, action_space=None, **given):
    given = {"meta": True, "max_episode_steps": steps} | given
    return planning.make_plan(
        planning.gather(given), lambda: Counter(-1, action_space=action_space)
    ).settings


def built_in(name, **given):
    return planning.make_plan(planning.gather({"env_name": name, **given})).settings


def test_attention_is_chosen_where_its_window_holds_the_trial_and_there_is_something_to_look_up():
    assert (plan(256).memory, plan(256).memory_window) == ("transformer", 256)
    assert plan(100, episodes_per_trial=3).memory == "lstm"
    assert plan(20, spaces.Box(-1, 1, (1,))).memory == "lstm"
    assert built_in("ReversalBandit-v0").memory == "lstm"


def test_without_a_time_limit_no_window_follows_a_random_policy_s_episodes():
    def unlimited(env):
        return planning.make_plan(planning.gather({"meta": True}), env).settings

    assert unlimited(CartPoleEnv).memory == "lstm"  # a better policy lasts longer
    fixed_length = unlimited(lambda: Counter(20))
    assert (fixed_length.memory, fixed_length.memory_window) == ("transformer", 256)
    assert plan(20, meta_horizon=7).meta_horizon == 7


def test_an_armwise_network_gets_a_cell():
    assert built_in("TwoStep-v0", preset="meta", network="armwise").memory == "lstm"


def test_a_run_that_builds_on_an_lstm_gets_an_lstm_s_budget_and_keeps_its_inputs(train):
    origin = train(env_name="Harlow-v0", meta=True, memory="lstm", max_timesteps=8, debug=True)
    settings = built_in("Harlow-v0", init_from=str(origin.directory))
    assert (settings.memory, settings.meta_products) == ("lstm", False)
    assert settings.max_timesteps == built_in("Harlow-v0", memory="lstm").max_timesteps == 1.5e6


def test_the_other_choices_follow_a_memory_that_is_given():
    cell, attention = plan(100, memory="gru"), plan(100)
    assert (cell.learning_rate, cell.meta_clock, cell.max_timesteps) == (6e-3, 10, 12e6)
    assert (attention.learning_rate, attention.meta_clock) == (3e-3, 0)
    assert attention.max_timesteps == 3e6


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
@pytest.mark.parametrize("steps", [1, 7, 96, 400, 5000])
def test_any_budget_makes_enough_updates_and_whole_trials_where_it_can(algo, steps):
    for budget in (2_000, 20_000, 200_000, 2_000_000):
        settings = plan(steps, algo=algo, max_timesteps=budget)
        assert settings.total_updates >= 60 and 0 <= settings.gamma < 1
        if 4 * 60 * steps <= budget and steps <= 400:
            assert settings.num_steps % steps == 0


def test_a_small_budget_learns_more_often_from_each_step():
    assert [plan(20, max_timesteps=n).num_epochs for n in (1e4, 1e5, 1e6)] == [8, 4, 2]
    ratios = [plan(20, algo="sac", max_timesteps=n).replay_ratio for n in (1e3, 1e4, 1e5)]
    assert ratios == [4, 1.5, 0.5]


def test_a_replay_is_refused_what_a_meta_policy_cannot_learn_from():
    assert not built_in("Harlow-v0", algo="dqn", memory="none").meta  # which nobody asked for
    with pytest.raises(tal.InputError, match="needs --memory"):
        plan(20, algo="dqn", memory="none")
    with pytest.raises(tal.InputError, match="needs a single frame"):
        plan(20, algo="dqn", episodes_per_trial=2, frame_stack=2)
