import gc
import os
import subprocess
import sys
import threading
import time
import weakref
from types import SimpleNamespace

import psutil
import pytest

import tf_agents_lite as tal
from tests.support import ROOT, SMALL, Counter
from tf_agents_lite.backend import cgroups, litert, runtime

V1_CPU = {"cpu/job/cpu.cfs_period_us": 100000, "cpu/job/cpu.cfs_quota_us": 300000}


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 5000}, 2, 5000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        ("0::/a/b", {"a/cpu.max": "4 1", "a/memory.max": 7, "a/b/memory.max": 9}, 4, 7),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {**V1_CPU, "memory/job/memory.limit_in_bytes": 8},
            3,
            8,
        ),
        ("2:cpu:/job", {**V1_CPU, "cpu/job/cpu.cfs_quota_us": -1}, 64, None),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": 6}, 64, 6),
    ],
    ids=["container", "unlimited", "slurm", "v1", "v1 unlimited", "v1 container"],
)
def test_control_groups_limit_cores_and_memory(
    tmp_path, monkeypatch, membership, files, cores, memory
):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert runtime.usable_cores() == cores
    assert runtime.usable_memory() == (memory or psutil.virtual_memory().total)


def test_threads_that_silence_tensorflow_leave_the_streams_as_they_were(capfd):
    def convert():
        litert.convert(lambda: SimpleNamespace(convert=lambda: time.sleep(0.1) or b""))

    def load():
        with runtime.silenced():
            time.sleep(0.2)

    threads = [threading.Thread(target=work) for work in (convert, load, convert)]
    for thread in threads:
        thread.start()
        time.sleep(0.02)
    for thread in threads:
        thread.join()
    print("out")
    os.write(2, b"err")
    assert capfd.readouterr() == ("out\n", "err")


AS_A_COMMAND = """
from tf_agents_lite.backend import runtime
runtime.claim_process()
run = train()
assert "tensorflow_probability.python.experimental.sequential" not in sys.modules
import scipy.signal, matplotlib.pyplot  # which were hidden from TensorFlow
import tensorflow as tf
"""
IN_A_HOST_PROGRAM = """
import tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(3)
before = dict(os.environ), tf.get_logger().level
run = train()
assert run.summary["threads"] == tf.config.threading.get_intra_op_parallelism_threads() == 3
assert tf.get_logger().level == before[1]
assert all(os.getenv(k) == before[0].get(k) for k in os.environ if k.startswith("TF_"))
"""


def test_only_a_process_of_our_own_is_tuned_and_that_changes_no_weight(tmp_path):
    def printed(middle):
        program = f"""
import os, sys
def train():
    import tf_agents_lite as tal
    from tests.support import SMALL
    return tal.train(**SMALL | dict(xla=True), env_name="FrozenLake-v1", logs_dir={str(tmp_path)!r})
{middle}
assert "XLA_FLAGS" not in os.environ
loop = lambda x: tf.while_loop(lambda y: y[0] < 9, lambda y: [y + 1], [x])
code = tf.function(loop, jit_compile=True).experimental_get_compiler_ir(tf.ones(1000))
print(run.summary["weights"], "small_call" in code("optimized_hlo"))
"""
        return subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()

    weights, is_one_kernel = printed(AS_A_COMMAND)
    assert is_one_kernel == "True" and printed(IN_A_HOST_PROGRAM) == [weights, "False"]


def test_the_user_s_own_xla_flags_stay(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "theirs")
    with runtime.starting_xla():
        assert os.environ["XLA_FLAGS"] == "theirs"
    assert os.environ["XLA_FLAGS"] == "theirs"


@pytest.mark.parametrize(
    ("envs", "usable", "machine", "expected"),
    [(8, 4, 4, (4, 0)), (2, 4, 4, (2, -1)), (8, 4, 16, (4, -1)), (8, 2, 4, (4, -1))],
)
def test_a_simulator_s_threads_are_pinned_only_with_one_for_every_core(
    monkeypatch, envs, usable, machine, expected
):
    monkeypatch.setattr(runtime, "threads_in_use", lambda: 4)
    monkeypatch.setattr(runtime, "usable_cores", lambda: usable)
    monkeypatch.setattr(os, "cpu_count", lambda: machine)
    found = runtime.simulator_threads(envs)
    assert (found["num_threads"], found["thread_affinity_offset"]) == expected


def test_finished_runs_are_freed_though_python_collects_nothing(tmp_path):
    def begin(name):
        with tal.Trainer(**SMALL, env=Counter, debug=True, save_dir=tmp_path / name) as trainer:
            return weakref.ref(trainer)

    gc.disable()
    try:
        first, *_ = (begin(name) for name in "abcde")
    finally:
        gc.enable()
    assert first() is None
