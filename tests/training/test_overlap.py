"""Updates that run while the next rollout is collected."""

import threading

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import executor

import tf_agents_lite as tal
from tests.support import SMALL, assert_same_run, episodes
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.training.overlap import OverlappedDriver

ONE = np.float32([1])


def adder(before_adding=lambda change: change):
    """A policy that gives its one weight, and an update that adds to that."""
    compute, weight = Compute(xla=False, litert=True), keras.Variable(np.float32([0]))
    driver = OverlappedDriver(compute)
    act = driver.per_step(lambda x: x * weight, [weight])
    learn = driver.update(lambda change: {"sum": weight.assign_add(before_adding(change)) + 0})
    return driver, lambda: act(ONE).item(), lambda change: learn(change * ONE)["sum"], compute


@pytest.mark.parametrize("has_queue", [True, False])
def test_it_acts_with_the_weights_from_before_the_last_update(monkeypatch, has_queue):
    if not has_queue:
        monkeypatch.delattr(executor, "new_executor")
    driver, act, learn, _ = adder()
    acted, results = [act()], []
    for change in (1, 10, 100):
        results.append(learn(change))
        acted.append(act())
    assert acted == [0, 0, 1, 11]
    assert driver.latest(results[-1]).item() == 11
    assert np.array(results).tolist() == [[1], [11], [111]]
    saved = driver.state()
    driver.restore({})  # as from a run that did not lag
    driver.refresh()
    assert act() == 111
    driver.restore(saved)
    driver.refresh()
    assert act() == 11


def test_an_update_returns_before_it_has_run():
    has_returned = threading.Event()

    def held(change):
        assert change == 1 or has_returned.wait(20)
        return change

    _, act, learn, _ = adder(lambda x: tf.reshape(tf.numpy_function(held, [x], tf.float32), [1]))
    act(), learn(1)
    result = learn(2)
    has_returned.set()
    assert np.asarray(result).item() == 3


def test_the_error_of_an_update_is_raised_and_later_ones_run():
    driver, act, learn, compute = adder(lambda x: tf.debugging.check_numerics(x, "the change"))
    act(), learn(1), learn(np.nan)
    with pytest.raises(tf.errors.InvalidArgumentError, match="the change"):
        learn(1)
    compute.wait()
    driver.refresh()
    assert np.asarray(learn(2)).item() == 3


@pytest.mark.parametrize(
    "own",
    [
        {"algo": "td3", "env_name": "Pendulum-v1", "max_timesteps": 100},
        {"algo": "dqn", "env_name": "CartPole-v1", "max_timesteps": 400, "max_episodes": 20},
    ],
    ids=["td3", "dqn"],
)
def test_a_run_is_the_same_however_it_is_cut(train, tmp_path, monkeypatch, own):
    monkeypatch.setattr(Compute, "choose", lambda *_, **__: Compute(xla=False, litert=True))
    task = {"env_backend": "gymnasium", "max_episode_steps": 5}
    task |= own | {"learning_rate": 0.3, "warmup_steps": 8, "batch_size": 8, "log_interval": 50}
    whole = train(**task)
    assert whole.summary["litert"] and len(episodes(whole.directory)) == 20
    with tal.Trainer(**SMALL | task, save_dir=tmp_path / "cut") as trainer:
        for _ in range(6):
            trainer.learn(8)
    assert_same_run(
        whole.directory, train(**task, save_dir=tmp_path / "cut", resume=True).directory
    )


def test_an_older_run_s_updates_take_turns_with_its_rollouts(train, tmp_path, monkeypatch):
    task = {"algo": "dqn", "env_name": "CartPole-v1", "env_backend": "gymnasium"}
    task |= {"max_timesteps": 200, "learning_rate": 0.3, "warmup_steps": 8, "batch_size": 8}
    in_turn = train(**task)  # without LiteRT
    lines = (in_turn.directory / "config.yaml").read_text().splitlines(True)
    older = tmp_path / "older.yaml"
    older.write_text("".join(x for x in lines if not x.startswith("overlap_updates")))
    monkeypatch.setattr(Compute, "choose", lambda *_, **__: Compute(xla=False, litert=True))
    repeated = tal.train(config=older, save_dir=tmp_path / "again")
    assert repeated.summary["litert"]
    assert repeated.summary["weights"] == in_turn.summary["weights"]
    assert train(**task).summary["weights"] != in_turn.summary["weights"]


def test_an_environment_may_read_the_policy_but_not_change_the_trainer(tmp_path):
    def weights(name, in_each_step):
        class Asking(gym.Wrapper):
            def step(self, action):
                for trainer in trainers:
                    in_each_step(trainer)
                return super().step(action)

        trainers, task = [], {"algo": "dqn", "max_timesteps": 64, "warmup_steps": 8}
        task |= {"env": Asking(gym.make("CartPole-v1")), "num_processes": 1}
        with tal.Trainer(**SMALL | task, save_dir=tmp_path / name) as trainer:
            trainers.append(trainer)
            trainer.learn()
            return trainer.run.summary["weights"]

    assert weights("reading", lambda x: x.policy.get_weights()) == weights("plain", lambda _: None)
    with pytest.raises(tal.InputError, match="within an environment's step"):
        weights("changing", lambda x: x.set(learning_rate=0.1))
