import dataclasses
import functools
import gc
import inspect
import itertools
import math
import os
import subprocess
import sys
import types
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import tf_agents_lite as tal
from tests.support import SMALL
from tf_agents_lite.backend import cache, runtime

gc.set_threshold(200_000)  # tracing is much quicker without constant collections


def _prepare_tensorflow():
    """Tests run each operation and graph a few times at most, so optimising them costs a third of
    the time. The commands' tests, in processes of their own, keep all of this."""
    runtime.load_tensorflow()
    import keras
    import tensorflow as tf
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager.context import context
    from tensorflow.python.framework import ops

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    tf.debugging.disable_traceback_filtering()
    keras.config.disable_traceback_filtering()
    context().ensure_initialized()
    pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(context()._handle, False)
    # Noting the Python stack of each operation takes an eighth of a trace's time.
    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)


_prepare_tensorflow()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

RAISE_LOOPBACK = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))  # SIOCSIFFLAGS: up
print("up", flush=True)
input()
"""


@pytest.fixture
def loopback_only():
    """What to put before a command, for it to run in a network that has only loopback.
    TensorFlow's workers and SUMO listen on every interface."""
    command = ["sh", "-c", 'exec unshare -rn "$0" -c "$1"', sys.executable, RAISE_LOOPBACK]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as holder:
        if holder.stdout.readline() != "up\n":
            pytest.skip("needs a network namespace (unshare -rn)")
        yield ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(holder.pid)]
        holder.kill()


@pytest.fixture
def rounds_like_a_command():
    """Optimises graphs again, for tests that compare this process's weights with another's."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


@pytest.fixture(autouse=True, scope="session")
def cache_folder(tmp_path_factory):
    """The commands of one test run share a cache, which is not the user's."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True, scope="module")
def forget_survivors():
    """TensorFlow keeps much of each run for good, and every collection would visit it all."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def skip_curves(request, monkeypatch):
    """Drawing them takes a third of a tiny run's time."""
    if "draws_curves" not in request.keywords:
        monkeypatch.setattr("tf_agents_lite.analysis.plots.draw_learning_curves", lambda *_: None)


@pytest.fixture(autouse=True)
def skip_assessment(request, monkeypatch):
    """Playing at random would add a little to each of the longer runs."""
    if "assesses" not in request.keywords:
        monkeypatch.setattr("tf_agents_lite.analysis.assessment.LEAST_STEPS", math.inf)


@pytest.fixture(autouse=True)
def score_without_compiling(monkeypatch):
    """XLA and LiteRT take seconds to prepare for a few episodes. The commands' tests keep them."""
    from tf_agents_lite.backend.compute import Compute

    plain = types.SimpleNamespace(
        choose=lambda device, _, *rest: Compute.choose(device, False, *rest)
    )
    monkeypatch.setattr("tf_agents_lite.analysis.scoring.Compute", plain)


@pytest.fixture(autouse=True)
def evaluate_in_short_chunks(request, monkeypatch):
    """Run eagerly, a full chunk takes seconds for an episode of a few steps."""
    if "evaluates_in_full_chunks" not in request.keywords:
        monkeypatch.setattr("tf_agents_lite.training.evaluation.IN_GRAPH_CHUNK", 8)


@pytest.fixture(autouse=True)
def act_without_converting(request, monkeypatch):
    """A conversion to LiteRT for each loaded policy would add minutes."""
    if "acts_in_litert" not in request.keywords:
        monkeypatch.setattr("tf_agents_lite.policies.step_function._suits_litert", lambda _: False)


ONLY_THE_LOOP_READS = (
    *("log_interval", "save_interval", "keep_checkpoints", "resume_replay_steps", "num_workers"),
    *("eval_interval", "eval_episodes", "max_episodes", "max_seconds", "target_return"),
)


@pytest.fixture(autouse=True)
def share_graphs(request, monkeypatch):
    """Runs of equal settings and spaces trace once, as in a worker of `--seeds`. A test that takes
    `monkeypatch` may change what is traced, so it traces anew."""
    from tf_agents_lite.experiment import building, trace_keys

    def trace_key(plan, *rest):
        if vars(plan.settings).get("her"):  # its graphs follow the environment's rules
            return trace_keys.trace_key(plan, *rest)
        with (
            mock.patch.object(runtime, "runs_only_installed_code", lambda: True),
            mock.patch.object(trace_keys, "_code", lambda: "this version"),
        ):
            as_if_installed = dataclasses.replace(plan.env_def, source=None)
            return trace_keys.trace_key(plan._replace(env_def=as_if_installed), *rest)

    monkeypatch.setattr(cache, "_MOST_IN_MEMORY", 1000)
    patches = "monkeypatch" in inspect.signature(request.function).parameters
    if not patches and "traces_anew" not in request.keywords:
        monkeypatch.setattr(building, "trace_key", trace_key)
        monkeypatch.setattr(trace_keys, "_NOT_TRACED", trace_keys._NOT_TRACED + ONLY_THE_LOOP_READS)


@pytest.fixture
def train(tmp_path):
    """`tal.train` with a small network, no XLA, and a new folder each time."""
    numbers = itertools.count()

    def run(**overrides):
        return tal.train(**{**SMALL, "save_dir": tmp_path / f"run{next(numbers)}", **overrides})

    return run


@pytest.fixture
def spy(train):
    """Train eagerly without learning; returns the run, and the rollouts and batches it made."""
    from tests.algorithms.spies import Spy

    def run(steps=6, envs=1, updates=1, **overrides):
        Spy.rollouts, Spy.batches, Spy.log_ratios = [], [], []
        sizes = {"num_steps": steps, "num_processes": envs, "max_timesteps": steps * envs * updates}
        plain = {"normalize_observations": False, "normalize_rewards": False, "learning_rate": 0}
        fixed = {"algo": "tests.algorithms.spies:Spy", "debug": True, "normalize_advantages": False}
        return train(**{**sizes, **plain, **fixed, **overrides}), Spy

    return run
