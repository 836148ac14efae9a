import os
import signal
import time

import numpy as np
import psutil
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import SMALL, Counter, Faulty, Quiz, flags, newest_step, start_cli, wait_until
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.runs.folder import RunFolder

A3C = {"algo": "a3c", "num_workers": 2}


def test_workers_teach_one_network_and_its_normalisers(train):
    def env():
        return Quiz(spaces.Box(99, 102, (1,)), lambda secret: np.float32([100 + secret]))

    quick = {
        "num_processes": 32,
        "learning_rate": 0.01,
        "optimizer": "adam",
        "max_timesteps": 64 * 120,
    }
    run = train(env=env, memory="lstm", memory_size=4, **A3C, **quick)
    assert tal.load(run.directory).act([[100], [101]])[0].tolist() == [0, 1]
    saved = RunFolder(run.directory).latest_checkpoint().arrays
    assert saved["optimizer/0"] == run.summary["updates"] == 120
    assert saved["network/preprocessor/moments/observation/2_count"] == 64 * 120
    assert saved["network/preprocessor/moments/observation/4_spread"] == pytest.approx(
        0.5, abs=0.01
    )


def test_no_worker_waits_for_another(train, tmp_path):
    def env():
        def first_comer_hangs(*result):
            try:
                (tmp_path / "taken").touch(exist_ok=False)
                time.sleep(60)
            except FileExistsError:
                pass
            return result

        return Faulty(first_comer_hangs, 1, Counter())

    assert train(env=env, max_timesteps=400, env_timeout=50, **A3C).summary["updates"] == 100


def test_a_worker_s_error_reaches_the_user(train):
    with pytest.raises(tal.RunError, match=r"A3C's worker \d failed: ZeroDivisionError"):
        train(env=lambda: Faulty(lambda *_: 1 / 0), algo="a3c", num_workers=1, debug=True)


def test_ctrl_c_saves_and_the_count_and_clock_go_on(tmp_path):
    folder = tmp_path / "run"
    settings = {
        **SMALL,
        **A3C,
        "env_name": "CartPole-v1",
        "max_timesteps": 10**9,
        "save_interval": 20,
    }
    process = start_cli(*flags(**settings, save_dir=folder), start_new_session=True)
    try:
        wait_until(lambda: newest_step(folder), process)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode == 130
    assert len(children) == 2 and not any(child.is_running() for child in children)
    header = RunFolder(folder).latest_checkpoint().header
    with pytest.raises(tal.InputError, match="trained by 2 workers"):
        tal.train(save_dir=folder, resume=True, num_workers=1)
    summary = tal.train(save_dir=folder, resume=True, max_timesteps=header.step + 8).summary
    assert summary["updates"] == header.updates + 2
    assert summary["train_seconds"] > header.clock["seconds"]


def test_sums_of_moments_add_up():
    samples = np.random.default_rng(0).normal(9, 2, (30, 2))
    parts = [RunningMoments((2,)) for _ in "abc"]
    parts[0].update(tf.constant(samples[:10]))
    parts[1].update(tf.constant(samples[10:]))
    parts[2].set_sums(parts[0].sums() + parts[1].sums() + parts[2].sums())
    np.testing.assert_allclose(
        [parts[2].center, parts[2].spread], [samples.mean(0), samples.std(0)], 1e-6
    )
