"""What can be known of GPUs without one: by logical CPUs, stand-ins and the kernel registry."""

import subprocess
import sys

import pytest
import tensorflow as tf
from gymnasium import spaces
from tensorflow.python.framework import kernels

import tf_agents_lite as tal
from tests.support import ROOT, Counter, Quiz
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.compute import device_for
from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking


def test_what_is_asked_of_the_cpu_stays_there_when_another_device_is_the_default(train):
    run = str(train(env_name="EasyBandit-v0", debug=True).directory)
    program = f"""
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import tf_agents_lite as tal
from tests.support import SMALL
from tf_agents_lite.algorithms.a3c import server
from tf_agents_lite.analysis import scoring
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.experiment import planning
from tf_agents_lite.runs.folder import RunFolder

def show(actor):
    print(*{{weight.value.device[-5:] for weight in actor.weights.values()}})
    return {{}}

bandit = {{**SMALL, "env_name": "EasyBandit-v0"}}
with tf.device("/CPU:1"):
    run = {run!r}
    scoring.score = lambda actor, *_: show(actor)
    tal.evaluate(run, device="cpu")
    plan = planning.make_plan(planning.gather({{**bandit, "algo": "a3c", "num_workers": 1}}))
    described = RunFolder(run).read_policy("final").header.architecture.to_json()
    show(server._Contributor(Shard(), plan.env_def, plan.settings, described, None)._runner.actor)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert printed.split() == ["CPU:0", "CPU:0"]


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="needs the list of GPU kernels")
@pytest.mark.parametrize("op", ["AssignVariableOp", "ResourceGather", "ResourceScatterUpdate"])
def test_the_replay_s_variables_have_gpu_kernels(op):
    frames = {kind: tf.TensorSpec([2], kind) for kind in ("int32", "uint8", "float32", "bool")}
    buffer = ReplayBuffer(frames, {"action": tf.TensorSpec([1], "int32")}, Stacking(), 4, 1)
    on_gpu = [x for x in kernels.get_registered_kernels_for_op(op).kernel if x.device_type == "GPU"]
    limits = [x for kernel in on_gpu for x in kernel.constraint if x.name == "dtype"]
    known = {tf.as_dtype(kind) for limit in limits for kind in limit.allowed_values.list.type}
    assert {column.dtype for column in buffer._columns.values()} <= known


@pytest.fixture
def gpu_settings(monkeypatch):
    """Pretends that there is a GPU, and lists the settings that are made for it."""
    made, listed = [], tf.config.list_physical_devices
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: listed("CPU"))
    for name in ("enable_op_determinism", "enable_tensor_float_32_execution"):
        monkeypatch.setattr(tf.config.experimental, name, lambda *x, n=name: made.append((n, *x)))
    monkeypatch.setattr(runtime, "make_gpu_exact", runtime.make_gpu_exact.__wrapped__)
    return made


def test_auto_leaves_the_gpu_alone_for_a_small_network_stepped_from_python(train, gpu_settings):
    assert train(env=Counter).summary["device"] == "/CPU:0"
    assert device_for("auto", suits_gpu=True) == device_for("gpu", suits_gpu=False) == "/GPU:0"


def test_a_gpu_is_made_exact_unless_a_host_program_owns_it(gpu_settings, monkeypatch, capfd):
    monkeypatch.setattr(runtime, "_owns_process", False)
    device_for("gpu")
    assert gpu_settings == [] and "enable_op_determinism" in capfd.readouterr().err
    monkeypatch.setattr(runtime, "_owns_process", True)
    device_for("gpu")
    assert gpu_settings == [("enable_op_determinism",), ("enable_tensor_float_32_execution", False)]


def test_a_replay_too_large_for_the_device_is_refused(train, monkeypatch, tmp_path):
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr("tf_agents_lite.replay.buffer._column", exhausted)
    with pytest.raises(tal.InputError, match="do not fit the memory of /CPU:0"):
        train(env=Counter, algo="dqn")
    assert list(tmp_path.iterdir()) == []


def test_a_first_layer_too_large_for_the_memory_is_refused(train, monkeypatch):
    wide = spaces.Box(0, 1, (100_000,))
    monkeypatch.setattr(runtime, "usable_memory", lambda: 6 * 10**9)
    with pytest.raises(tal.InputError, match=r"need about 9\.\d GiB"):
        train(env=lambda: Quiz(wide, lambda _: wide.low), hidden_sizes=[2048])
