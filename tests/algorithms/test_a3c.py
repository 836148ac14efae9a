import contextlib
import os
import signal
import time

import numpy as np
import psutil
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.backend.forked import Command
from tests.support import SMALL, Faulty, Quiz, flags, newest_step, wait_until
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.runs.folder import RunFolder


def test_workers_teach_one_network_without_waiting_and_an_error_reaches_the_user(train, tmp_path):
    server = os.getpid()
    held, freed, broken, folder = (tmp_path / x for x in ("held", "freed", "broken", "run"))

    def spoil(*result):
        if os.getpid() != server:
            with contextlib.suppress(FileExistsError):
                held.touch(exist_ok=False)  # so only the first worker to come is held up
                while not freed.exists():
                    time.sleep(0.01)
        return 1 / 0 if broken.exists() else result

    def env():
        quiz = Quiz(spaces.Box(99, 102, (1,)), lambda secret: np.float32([100 + secret]))
        return Faulty(spoil, 1, quiz)

    def direct(progress):
        if sign := {10: freed, 120: broken}.get(progress.updates):
            sign.touch()

    settings = {"algo": "a3c", "num_workers": 2, "num_processes": 32, "max_timesteps": 64 * 200}
    settings |= {"learning_rate": 0.01, "optimizer": "adam", "memory": "lstm", "memory_size": 4}
    with pytest.raises(tal.RunError, match=r"A3C's worker \d failed: ZeroDivisionError"):
        train(
            env=env, **settings, env_timeout=90, log_interval=1, callbacks=[direct], save_dir=folder
        )
    assert held.exists() and tal.load(folder).act([[100], [101]])[0].tolist() == [0, 1]
    _, header, saved, _ = RunFolder(folder).latest_checkpoint()
    moments = "network/preprocessor/moments/observation"
    assert saved["optimizer/0"] == header.updates >= 120
    assert saved[f"{moments}/2_count"] == 64 * header.updates
    assert saved[f"{moments}/4_spread"] == pytest.approx(0.5, abs=0.01)
    with pytest.raises(tal.InputError, match="trained by 2 workers"):
        tal.train(env=env, save_dir=folder, resume=True, num_workers=1)


def test_ctrl_c_saves_and_the_count_and_clock_go_on(tmp_path):
    folder = tmp_path / "run"
    settings = {**SMALL, "algo": "a3c", "num_workers": 1, "env_name": "FrozenLake-v1"}
    settings |= {"max_timesteps": 10**9, "save_interval": 2, "debug": True}
    process = Command(*flags(**settings, save_dir=folder))
    try:
        wait_until(lambda: newest_step(folder), process)
        (worker,) = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode == 130 and not worker.is_running()
    header = RunFolder(folder).latest_checkpoint().header
    summary = tal.train(save_dir=folder, resume=True, max_timesteps=header.step + 16).summary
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
