import contextlib
import functools
import sys

import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal
from tests.envs.playing import play, play_defined
from tests.support import Counter, episodes, whole_and_stopped
from tf_agents_lite.data import ACTIVE_INFO
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.simulators.pool import PoolGroup

POOL = {"env_name": "CartPole-v1", "env_backend": "envpool"}


def pushed_right(limit, steps):
    with contextlib.closing(PoolGroup(find_env("CartPole-v1", {}, None, limit), [])) as group:
        first = group.reset([3, 4])["observation"]
        return first, [group.step({"action": np.ones(2, np.int32)}) for _ in range(steps)]


def test_a_time_limit_gives_gymnasium_s_final_observation_and_costs_no_step():
    first, steps = pushed_right(limit=3, steps=6)
    assert [x.truncated[0] for x in steps] == [False, False, True] * 2
    assert not any(x.terminated[0] for x in steps) and all(x.reward[0] == 1 for x in steps)
    env = gym.make("CartPole-v1").unwrapped
    for start, last in ((first, steps[2]), (steps[2].observation["observation"], steps[5])):
        env.reset()
        env.state = start[0].astype(float)
        final = [env.step(1)[0] for _ in range(3)][-1]
        np.testing.assert_allclose(last.final_observation["observation"][0], final, atol=1e-6)


def test_a_termination_at_the_limit_stays_one():
    falls_at = 1 + np.argmax([x.terminated[0] for x in pushed_right(500, 15)[1]])
    last = pushed_right(int(falls_at), falls_at)[1][-1]
    assert falls_at > 5 and last.terminated[0] and last.truncated[0]


def test_the_same_seed_gives_the_same_episodes():
    env_def = find_env("CartPole-v1", {}, max_episode_steps=3)
    one, other = (play_defined(env_def, [1] * 8, env_backend="envpool") for _ in range(2))
    np.testing.assert_equal(one, other)


def test_a_resume_restarts_the_episodes_and_eval_plays_gymnasium_s(train, tmp_path, capfd):
    values = {**POOL, "max_timesteps": 32, "max_episode_steps": 5, "debug": True}
    one, part = whole_and_stopped(train, tmp_path / "run", log_interval=1, **values)
    assert len(episodes(one)) == 6
    tal.train(save_dir=part, resume=True)
    assert "episodes restart" in capfd.readouterr().err
    assert tal.evaluate(one, num_episodes=1)["env_backend"] == "gymnasium"


def test_a_tuple_of_numbers_is_read_from_the_pool_s_one_array():
    env_def = find_env("Blackjack-v1", {})
    assert backend_for(env_def, "envpool") == "envpool"
    with contextlib.closing(PoolGroup(env_def, [])) as group:
        own, dealer, has_ace = group.reset(range(50)).values()
    assert own.shape == (50,) and 4 <= own.min() < 12 < own.max() <= 21
    assert set(dealer) <= set(range(1, 11)) and set(has_ace) == {0, 1}


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_a_pool_may_be_passed_as_a_vector():
    import envpool

    make = functools.partial(envpool.make_gymnasium, "CartPole-v1", num_envs=2)
    steps = play(make, 15, action=1)  # the pole falls once, and then a step only resets
    falls_at = next(t for t, step in enumerate(steps) if step.terminated[0])
    is_active = [t != falls_at + 1 for t in range(15)]
    assert falls_at > 5 and [step.info[ACTIVE_INFO][0] for step in steps] == is_active
    assert [step.reward[0] for step in steps] == is_active
    with pytest.raises(tal.InputError, match="Leave out its batch_size"):
        find_env(None, {}, functools.partial(make, batch_size=1))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env_name": None, "env": Counter}, "no environment of that id"),
        ({"env_kwargs": {"sutton_barto_reward": True}}, "no argument 'sutton_barto_reward'"),
        ({"env_name": "MiniGrid-MultiRoom-N6-v0"}, "walls behind doors"),
        ({"num_workers": 2}, "num_workers cannot apply"),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**POOL | values)


@pytest.mark.parametrize("name", ["CartPole-v1", "gfootball/5_vs_5-v1"])
def test_a_missing_extra_is_named(train, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(tal.InputError, match=r"\[envpool\]"):
        train(**POOL | {"env_name": name})
