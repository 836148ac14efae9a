import contextlib
import functools
import os
import signal
import subprocess
import time

import gymnasium as gym
import numpy as np
import psutil
import pytest

import tf_agents_lite as tal
from tests.envs.playing import play
from tests.support import Counter, Faulty
from tf_agents_lite.backend import runtime
from tf_agents_lite.envs.host.group import GymnasiumGroup
from tf_agents_lite.envs.host.workers import WorkerGroup
from tf_agents_lite.experiment import planning
from tf_agents_lite.spaces import EnvSpec


@pytest.fixture(autouse=True)
def no_orphans():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_workers_change_no_result_and_take_classes_that_only_we_know():
    class Local(gym.Wrapper):  # as if from a notebook's cell
        def __init__(self):
            super().__init__(gym.make("CartPole-v1", max_episode_steps=5))

        def step(self, action):
            print("chatter")
            return super().step(action)

    gym.register("Local-v0", lambda: Local())
    alone, shared = (
        play(lambda: gym.make("Local-v0"), 12, num_processes=3, num_workers=n) for n in (1, 2)
    )
    np.testing.assert_equal(alone, shared)
    assert sum(step.truncated.sum() for step in shared) == 6


def test_a_worker_s_silence_reaches_the_user_with_its_step():
    with pytest.raises(tal.RunError, match=r"At step 6.*no answer for 3 seconds"):
        play(lambda: Faulty(lambda *_: time.sleep(1000)), num_workers=2, env_timeout=3)


def step_in_one_worker(spoil):
    spec = EnvSpec(Counter.observation_space, Counter().action_space)
    make_group = functools.partial(GymnasiumGroup, lambda: Faulty(spoil, 1), spec, info_keys=())
    with contextlib.closing(WorkerGroup(make_group, size=1, workers=1, timeout=30)) as group:
        group.reset([0])
        group.step(spec.action.blank(1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "killed by signal 9"),
    ],
)
def test_a_worker_s_exception_or_death_reaches_the_user(spoil, message):
    with pytest.raises(tal.RunError, match=message):
        step_in_one_worker(spoil)


def test_a_simulator_s_own_process_goes_with_its_worker(train, tmp_path):
    def start_simulator(*result):
        (tmp_path / f"{subprocess.Popen(['sleep', '60']).pid}.pid").touch()
        return result

    train(env=lambda: Faulty(start_simulator, after=8), num_workers=2)
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    left = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    alive = psutil.wait_procs(left, timeout=1)[1]
    assert len(pids) == 2 and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_only_slow_environments_get_workers(monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 4)
    gym.register("Slow-v0", lambda: Faulty(lambda *result: time.sleep(0.002) or result, after=0))
    gym.register("Quick-v0", lambda: Counter(length=1000))

    def workers(**given):
        return planning.make_plan(planning.gather(given)).settings.num_workers

    assert workers(env_name="Slow-v0", num_processes=8) == 4
    assert workers(env_name="Slow-v0", num_processes=8, num_workers=1) == 1
    assert workers(env_name="Quick-v0", num_processes=2) == 1
