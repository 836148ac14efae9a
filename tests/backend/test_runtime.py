import subprocess
import sys

import pytest

from tests.support import ROOT
from tf_agents_lite.backend import runtime


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 64)])
def test_a_container_s_quota_limits_the_cores(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    monkeypatch.setattr(runtime, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert runtime.usable_cores() == cores


def test_a_host_program_keeps_its_tensorflow_settings(tmp_path):
    program = f"""
import os
import tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(3)
before = dict(os.environ), tf.get_logger().level
import tf_agents_lite as tal
from tests.support import SMALL
run = tal.train(**SMALL, env_name="CartPole-v1", debug=True, logs_dir={str(tmp_path)!r})
assert run.summary["threads"] == tf.config.threading.get_intra_op_parallelism_threads() == 3
assert tf.get_logger().level == before[1]
assert all(os.getenv(k) == before[0].get(k) for k in os.environ if k.startswith("TF_"))
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
