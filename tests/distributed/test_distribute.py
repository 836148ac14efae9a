import json
import signal

import numpy as np
import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.backend.forked import Command
from tests.support import SMALL, episodes, flags, newest_step, scalars, wait_until
from tf_agents_lite.distributed.replicas import ReplicaStrategy
from tf_agents_lite.distributed.synchronous import dismiss

FEW_UPDATES = {
    **SMALL,
    "num_processes": 4,
    "num_steps": 16,
    "max_timesteps": 64 * 6,
    "optimizer": "adam",
}


def outcomes(processes):
    return [(*process.communicate(timeout=200), process.returncode) for process in processes]


def assert_close(one, other):
    for mine, theirs in zip(*(tal.load(run).get_weights() for run in (one, other)), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=2e-5)
    assert episodes(one) == episodes(other) != []
    for tag, points in scalars(one).items():
        if tag.startswith(("losses", "optimizer")):
            np.testing.assert_allclose(points, scalars(other)[tag], rtol=1e-3, atol=1e-5)


def test_two_workers_learn_though_one_is_killed_and_end_with_the_same_weights(launch, tmp_path):
    folder = tmp_path / "run"
    command = {**FEW_UPDATES, "algo": "ppo", "env_name": "CartPole-v1", "learning_rate": 0.01}
    command |= {"num_processes": 32, "max_timesteps": 512 * 24, "hidden_sizes": [32]}
    command |= {"num_epochs": 2, "num_minibatches": 2, "quiet": False}
    command |= {"save_dir": folder, "resume": True, "save_interval": 2, "sync_timeout": 20}
    chief, other = launch(command, command)
    wait_until(lambda: newest_step(folder), chief, other)
    other.kill()
    assert "Another worker has died" in chief.communicate(timeout=90)[1] and chief.returncode == 1
    (_, said, status), (output, _, other_status) = outcomes(launch(command, command))
    assert (status, other_status) == (0, 0) and "resumed at step" in said and "restart" not in said
    assert json.loads((folder / "summary.json").read_text())["weights"] in output
    assert tal.evaluate(folder, num_episodes=10)["mean_return"] > 150


def test_two_workers_match_one_on_the_joined_batch_across_a_signal_to_either(
    launch, train, tmp_path
):
    settings = {
        **FEW_UPDATES,
        "max_timesteps": 64 * 12,
        "learning_rate": 1e-4,
        "critic_learning_rate": 1e-4,
    }
    settings |= {
        "env_name": "CartPole-v1",
        "env_backend": "gymnasium",
        "normalize_advantages": True,
    }
    settings |= {"memory": "gru", "memory_size": 4, "save_interval": 1}
    command = {**settings, "save_dir": tmp_path / "run", "resume": True}
    workers = launch(command, command)
    wait_until(lambda: newest_step(tmp_path / "run"), *workers)
    workers[1].send_signal(signal.SIGTERM)
    assert [status for *_, status in outcomes(workers)] == [143, 143]
    with pytest.raises(tal.InputError, match="trained by 2 workers"):
        tal.train(**command)
    assert [status for *_, status in outcomes(launch(command, command))] == [0, 0]
    assert_close(tmp_path / "run", train(**settings).directory)


def test_two_devices_match_one(train, tmp_path):
    settings = {
        **FEW_UPDATES,
        "algo": "ppo",
        "env_name": "CartPole-v1",
        "num_epochs": 2,
        "target_kl": 1,
    }
    ((_, said, status),) = outcomes(
        [Command(*flags(**settings, num_devices=2, save_dir=tmp_path / "run"))]
    )
    assert status == 0, said
    assert_close(tmp_path / "run", train(**settings).directory)


def test_a_fault_of_one_worker_stops_all_with_its_cause(launch, tmp_path):
    command = {
        **FEW_UPDATES,
        "env_name": "tests.support:CrashingCartPole-v0",
        "num_steps": 64,
        "save_dir": tmp_path / "run",
    }
    for _, said, status in outcomes(launch(command, command | {"keep_checkpoints": 9})):
        assert status == 1 and "Worker 1: ZeroDivisionError" in said


def test_the_chief_s_last_exchange_is_one_that_the_others_can_lose():
    sent = []

    class CutOff(ReplicaStrategy):
        def __init__(self):
            pass

        def exchange(self, facts, arrays=None):
            sent.append(facts)
            if not facts:
                raise tf.errors.UnavailableError(None, None, "The other process has ended.")

    dismiss(CutOff(), tal.RunError("the cause"))
    assert sent == [{"call": "stop", "signal": None, "problem": "the cause"}, {}]


def test_workers_with_other_settings_are_refused(launch, tmp_path):
    command = {**FEW_UPDATES, "env_name": "CartPole-v1", "save_dir": tmp_path / "run"}
    for _, said, status in outcomes(launch(command, command | {"gamma": 0.5})):
        assert status == 2 and "differ in gamma" in said
    assert not (tmp_path / "run").exists()


def test_a_worker_that_never_comes_is_not_waited_for(launch):
    ((_, said, status),) = outcomes(
        launch({"env_name": "CartPole-v1", "sync_timeout": 1}, workers=2)
    )
    assert status == 1 and "did not come within 1 seconds" in said


TWO = {
    "cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]},
    "task": {"type": "worker", "index": 0},
}


@pytest.mark.parametrize(
    ("config", "values", "message"),
    [
        ("{", {}, "TF_CONFIG cannot be used"),
        ({"cluster": TWO["cluster"]}, {}, "lacks 'task'"),
        (TWO | {"task": {"type": "worker", "index": 2}}, {}, "has no worker 2"),
        (TWO, {"algo": "dqn"}, "dqn cannot train on a cluster"),
        (TWO, {"num_processes": 3}, "multiple of 2"),
        (TWO, {"xla": True}, "xla cannot apply"),
        (TWO, {"seeds": "0,1"}, "a cluster trains one run"),
        ({}, {"sync_timeout": 5}, "needs a TF_CONFIG"),
        ({}, {"algo": "reinforce", "num_devices": 2}, "needs a2c or ppo"),
    ],
)
def test_refusals(train, monkeypatch, config, values, message):
    monkeypatch.setenv("TF_CONFIG", config if isinstance(config, str) else json.dumps(config))
    with pytest.raises(tal.InputError, match=message):
        train(env_name="FrozenLake-v1", **values)
