"""Environments that the user has made: one instance, or a vector of them."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tf_agents_lite as tal
from tests.support import Counter, episodes


def vector(mode):
    def make():  # in SameStep mode, Gymnasium keeps the last array itself, which Counter reuses
        return gym.wrappers.TransformObservation(Counter(2, "truncated"), np.copy, None)

    copies = SyncVectorEnv([make] * 2, autoreset_mode=mode.rstrip("+"))
    return gym.vector.VectorWrapper(copies) if "+" in mode else copies


# A wrapped vector cannot be asked to reset, so there each reset takes a step.
MODES = [mode.value for mode in AutoresetMode] + ["NextStep+"]


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_is_valued_by_its_last_observation_in_each_mode(mode, spy):
    run, seen = spy(env=vector(mode), steps=6, envs=2)
    (rollout,) = seen.rollouts
    values = np.array(rollout.final_value)
    assert np.count_nonzero(values) == (4 if "+" in mode else 6)
    assert values[values != 0] == pytest.approx(tal.load(run).value(np.array([2.0])), rel=1e-5)
    assert {(row["return"], row["length"]) for row in episodes(run)} == {(2, 2)}


@pytest.mark.parametrize("algo", ["a2c", "dqn"])
def test_values_are_right_where_a_reset_takes_a_step(algo, train):
    """Each step pays 1 and gamma is 0.5, so an endless task is worth 2."""

    def make():
        blind = gym.wrappers.vector.TransformObservation
        return blind(vector("NextStep"), lambda x: x % 2)

    own = {"dqn": {"warmup_steps": 0, "target_interval": 32, "n_step": 2}}.get(algo, {})
    values = {"gamma": 0.5, "learning_rate": 0.02, "max_timesteps": 4000, "num_steps": 5}
    run = train(env=make, algo=algo, normalize_rewards=False, **values, **own)
    assert tal.load(run).value(np.zeros(1)) == pytest.approx(2, abs=0.05)


def test_a_native_vector_trains_and_is_evaluated(train):
    make = functools.partial(gym.make_vec, "CartPole-v1", 2, "vector_entry_point")
    run = train(env=make, max_timesteps=200, eval_interval=100, eval_episodes=2)
    assert all(row["return"] == row["length"] > 5 for row in episodes(run)) and episodes(run)
    assert tal.evaluate(run, env=make, num_episodes=4)["mean_return"] > 5


class Exclusive(Counter):
    """A simulator with one licence."""

    is_open = False

    def __init__(self):
        if Exclusive.is_open:
            raise OSError("the licence is in use")
        super().__init__(10)
        Exclusive.is_open = True

    def close(self):
        Exclusive.is_open = False


@pytest.mark.parametrize("kind", ["instance", "same each time", "exclusive"])
def test_the_only_copy_is_not_stepped_by_evaluation(kind, train, capfd):
    one = Counter(10)
    env = {"instance": one, "same each time": lambda: one, "exclusive": Exclusive}[kind]
    periodic = {} if kind == "instance" else {"eval_interval": 8}
    run = train(env=env, num_processes=1, max_timesteps=32, debug=True, **periodic)
    assert [row["length"] for row in episodes(run)] == [10, 10, 10]
    assert ("not evaluated while it trains" in capfd.readouterr().err) == bool(periodic)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env": Counter()}, "num_processes=1"),
        ({"env": vector("SameStep"), "num_processes": 3}, "num_processes=2"),
        ({"env": lambda one=Counter(): one}, "new environment each time"),  # noqa: B008
        ({"env": "CartPole-v1"}, "use env_name"),
    ],
)
def test_what_given_copies_cannot_do_is_refused(values, message, train, tmp_path):
    with pytest.raises((tal.InputError, tal.RunError), match=message):
        train(**values)
    assert not list(tmp_path.iterdir())
