import os
import signal

import psutil
import pytest

import tf_agents_lite as tal
from tests.backend.forked import Command
from tests.support import SMALL, episodes, flags, learner_state, newest_step, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses process groups")

SETTINGS = {**SMALL, "env_name": "CartPole-v1", "num_steps": 16, "save_interval": 5}


def signalled(number, folder, is_ready, **settings):
    """Send a signal to a run's whole process group; returns its status, stderr and children."""
    arguments = flags(**SETTINGS | settings, save_dir=folder, resume=True)
    process = Command(*arguments)
    try:
        wait_until(is_ready, process)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, number)
        stderr = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    return process.returncode, stderr, children


@pytest.mark.usefixtures("rounds_like_a_command")
def test_a_killed_run_ends_in_a_new_process_as_if_never_stopped(train, tmp_path):
    folder, settings = tmp_path / "killed", {**SETTINGS, "max_timesteps": 32 * 100}
    status, *_ = signalled(signal.SIGKILL, folder, lambda: newest_step(folder) > 160, **settings)
    assert status == -signal.SIGKILL and newest_step(folder) < 32 * 100
    tal.train(save_dir=folder, resume=True)
    whole = train(**settings).directory
    assert learner_state(folder) == learner_state(whole)
    assert episodes(folder) == episodes(whole)


def test_sigterm_saves_and_leaves_no_workers(tmp_path):
    folder, settings = tmp_path / "run", {"max_timesteps": 10**9, "num_workers": 2}
    log = folder / "episodes.csv"

    def is_ready():
        return log.exists() and log.stat().st_size > 100

    status, stderr, children = signalled(
        signal.SIGTERM, folder, is_ready, **settings, save_interval=10**6, debug=True
    )
    assert status == 143 and f"--resume --save_dir={folder}" in stderr
    assert len(children) == 2 and not any(child.is_running() for child in children)
    assert newest_step(folder) > 0


def test_sigint_while_compiling_exits_without_a_traceback(tmp_path):
    folder = tmp_path / "run"
    status, stderr, _ = signalled(signal.SIGINT, folder, (folder / "tb").exists, xla=True)
    assert status == 130 and "Traceback" not in stderr
    assert tal.train(save_dir=folder, resume=True, debug=True).summary["timesteps"] == 32
