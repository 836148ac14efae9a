"""What befalls a run's folder: edits, missing parts, full disks and strangers' files."""

import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import (
    ROOT,
    SMALL,
    Counter,
    assert_same_run,
    episodes,
    newest_step,
    stopped,
    wait_until,
)
from tf_agents_lite.backend.processes.worker import Worker, close_all, pickled
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.architecture import ActorCritic, Architecture
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.export import functional_model
from tf_agents_lite.policies.factory import make_actor
from tf_agents_lite.runs import checkpoints, outputs
from tf_agents_lite.runs.migrations import migrated
from tf_agents_lite.runs.summary_writer import SummaryWriter, read_scalars
from tf_agents_lite.spaces import MultiAgentSpec, spec_to_json

QUICK = {"env": Counter, "max_timesteps": 32}


@pytest.fixture(scope="module")
def unfinished_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accidents") / "run"
    return stopped(lambda **x: tal.train(**{**SMALL, **x}), folder, **QUICK, eval_interval=1)


@pytest.fixture
def unfinished(unfinished_once, tmp_path):
    return shutil.copytree(unfinished_once, tmp_path / "run[1]")


@pytest.mark.parametrize("start", ["jax", "jax/eval", "."])
def test_nothing_in_a_run_s_folder_is_imported(unfinished, tmp_path, start):
    folder = unfinished.rename(tmp_path / "jax")
    (folder / "eval").mkdir()
    for name in ("jax.py", "eval/jax.py", "__init__.py"):
        (folder / name).write_text("print('planted')")
    program = """
import tf_agents_lite as tal
from tf_agents_lite.backend import runtime
runtime.import_module("colorsys")
try:
    runtime.import_module("jax")
except tal.InputError as error:
    print(error)
"""
    options = {"cwd": tmp_path / start, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, **options)
    assert "planted" not in printed and "outside any run's folder" in printed


def test_a_host_s_import_system_is_left_as_it_was(unfinished):
    program = """
import sys
def finders():
    found = (*sys.meta_path, *sys.path_hooks, *sys.path_importer_cache.values())
    return [x for x in found if x.__class__.__module__.startswith("tf_agents_lite")]
path = list(sys.path)
import tf_agents_lite as tal
assert finders() == [] and sys.path == path
tal.load(".").act([0.0])
assert finders() == []
"""
    (unfinished / "jax.py").write_text("raise SystemExit('planted')")
    options = {"cwd": unfinished, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
    subprocess.run([sys.executable, "-c", program], check=True, **options)


@pytest.mark.parametrize(
    ("resave", "rows"),
    [
        (lambda text: text.replace("\n", "\r\n"), 10),
        (lambda text: text.replace(",", ";").replace(".", ",").rstrip(), 10),
        (lambda text: text + "99,1\0\0\n\0", 10),
        (lambda text: "PK a spreadsheet", 6),
    ],
)
def test_a_log_saved_again_is_whole_after_a_resume(unfinished, resave, rows):
    log = unfinished / "episodes.csv"
    log.write_bytes(edited := resave(log.read_text()).encode())
    assert tal.train(env=Counter, save_dir=unfinished, resume=True).summary["episodes"] == 10
    steps = [6, 6, 12, 12, 18, 18, 24, 24, 30, 30][-rows:]
    assert [(row["step"], row["return"]) for row in episodes(unfinished)] == [(x, 3) for x in steps]
    if b"\0" not in edited:  # that is no edit, but what a power cut leaves after the checkpoint
        assert (unfinished / "episodes_edited.csv").read_bytes() == edited


def contents(folder):
    return {
        x.name: x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.suffix != ".lock"
    }


def test_a_resume_without_checkpoints_erases_nothing(unfinished):
    shutil.rmtree(unfinished / "checkpoints")
    before = contents(unfinished)
    with pytest.raises(tal.InputError, match="lost its checkpoints"):
        tal.train(env=Counter, save_dir=unfinished, resume=True)
    assert contents(unfinished) == before and "best.npz" in before
    (unfinished / "checkpoints").mkdir()  # as in a run killed before its first checkpoint
    tal.train(env=Counter, save_dir=unfinished, resume=True)
    del before["config.yaml"]
    assert contents(unfinished / "first_attempt") == before


def test_a_file_that_a_reader_holds_open_is_replaced_once_it_is_free(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def as_on_windows(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", as_on_windows)
    with outputs.replacing(tmp_path / "best.npz") as file:
        file.write(b"new")
    assert contents(tmp_path) == {"best.npz": b"new"}


def test_a_worker_is_interrupted_without_a_signal_that_would_kill_it_on_windows(monkeypatch):
    class Job:
        def run(self):
            import time

            from tf_agents_lite.backend.processes import main
            from tf_agents_lite.training.signals import Signals

            with Signals() as signals, signals.allowed():
                main.report_progress("started")
                for _ in range(1000):
                    time.sleep(0.01)

    worker = Worker("It")
    worker.start([pickled(Job)])
    worker.receive(60)
    worker.send("run")
    wait_until(lambda: worker.progress)
    with monkeypatch.context() as patch, pytest.raises(tal.RunError, match="failed: SIGTERM"):
        patch.setattr(subprocess.Popen, "send_signal", None)
        worker.interrupt()
        worker.receive(5)
    close_all([worker])


def test_a_worker_s_answer_is_that_of_its_last_call():
    worker = Worker("It")
    worker.start([pickled(lambda: [5, 6])])
    worker.send("index", "an error that nobody waits for")
    worker.send("index", 6)
    try:
        assert worker.receive(60) == 1
    finally:
        close_all([worker])


def test_a_disk_that_fills_while_the_replay_is_saved_loses_nothing(train, tmp_path):
    settings = {**QUICK, "algo": "dqn", "warmup_steps": 8, "batch_size": 4, "max_timesteps": 48}
    settings |= {"save_interval": 1, "keep_checkpoints": 2}
    write = checkpoints.write_arrays

    def fill_disk(path, header, arrays):
        if path.name.startswith("rows") and len(list(path.parent.iterdir())) >= 2:
            wait_until(lambda: newest_step(tmp_path / "full") > 24)  # training goes on meanwhile
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, header, arrays)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoints, "write_arrays", fill_disk)
        train(**settings, save_dir=tmp_path / "full")
    tal.train(env=Counter, save_dir=tmp_path / "full", resume=True)
    assert_same_run(tmp_path / "full", train(**settings).directory)


def test_a_replay_file_that_is_cut_short_costs_one_checkpoint(train, tmp_path):
    settings = {**QUICK, "algo": "dqn", "warmup_steps": 8, "batch_size": 4, "max_timesteps": 48}
    settings |= {"save_interval": 1}
    folder = stopped(train, tmp_path / "cut", at=4, **settings)
    newest = max(folder.glob("replay/*"), key=lambda path: int(path.stem.split("_")[-1]))
    os.truncate(newest, newest.stat().st_size // 2)
    tal.train(env=Counter, save_dir=folder, resume=True)
    assert_same_run(folder, train(**settings).directory)


@pytest.mark.parametrize("has_suffix", [True, False])
def test_a_resume_takes_back_its_own_later_events_and_no_others(tmp_path, has_suffix):
    def write(state, step):
        writer = SummaryWriter(tmp_path, state)
        writer.scalars({"speed/steps_per_second": 1}, step)
        writer.text("settings" if state is None else "flush", "", step)
        state = writer.state()
        writer.scalars({"speed/steps_per_second": 2}, step + 1)
        writer.close()
        return {name: part for name, part in state.items() if has_suffix or name != "suffix"}

    own = tf.summary.create_file_writer(str(tmp_path))
    checkpoint = write(None, 0)
    write(checkpoint, 10)  # and is killed before its next checkpoint
    with own.as_default():
        tf.summary.scalar("mine", 7, 5)
    own.close()
    write(checkpoint, 20)
    points = read_scalars(tmp_path)
    assert points["mine"] == [(5, 7)]
    assert sorted(points["speed/steps_per_second"]) == [(0, 1), (20, 1), (21, 2)]


def test_an_export_takes_any_folder_and_a_full_disk_leaves_nothing(unfinished, monkeypatch):
    def fill_disk(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    before = contents(unfinished)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(tf.saved_model, "save", fill_disk)
        tal.export(unfinished)
    assert contents(unfinished) == before
    tal.export(unfinished, format="litert")
    assert (unfinished / "policy.tflite").read_bytes()[4:8] == b"TFL3"


def test_demonstrations_may_move_and_other_units_are_named(train, tmp_path, capfd):
    first, moved, other = (tmp_path / f"{name}.npz" for name in ("first", "moved", "other"))
    tal.record(lambda _: 0, env=Counter, num_episodes=4, output=first)
    with np.load(first) as arrays:
        np.savez(other, **{**arrays, "observation": arrays["observation"] - 255})
    folder = stopped(train, tmp_path / "run", **QUICK, algo="bc", debug=True, demonstrations=first)
    first.rename(moved)
    with pytest.raises(tal.InputError, match=r"other\.npz does not hold what .*first\.npz did"):
        tal.train(env=Counter, save_dir=folder, resume=True, demonstrations=other)
    assert "observation runs from -255 to -253, outside Box" in capfd.readouterr().err
    run = tal.train(env=Counter, save_dir=folder, resume=True, demonstrations=moved)
    assert run.summary["timesteps"] == 32 and "restart" not in capfd.readouterr().err


def test_names_in_other_alphabets_stay_readable():
    team = spaces.Dict({name: spaces.Discrete(2) for name in ("红", "蓝", "Zoë")})
    spec = MultiAgentSpec(team, team)
    assert spec.return_keys == ("return_Zoë", "return_红", "return_蓝")
    model = functional_model(
        make_actor(Architecture(spec, NetworkSettings(), ActorCritic()), CustomEncoders())
    )
    assert set(model.input) == {"observation_zoe", "observation_hong", "observation_lan"}
    assert {"action_hong", "action_lan_probabilities"} <= set(model.output)


def test_released_runs_keep_their_agents_totals_and_their_frameskip():
    team = spaces.Dict({name: spaces.Discrete(2) for name in ("红", "蓝")})
    actor = {"interface": spec_to_json(MultiAgentSpec(team, team)), "readout": {}, "settings": {}}
    header = {"format": 2, "actor": actor, "wrappers": ["PressFire"]}
    header["config"] = "env_kwargs: {frameskip: 1}"
    header, arrays = migrated(header, {"collector/totals/return_1": np.ones(1, np.float32)})
    assert list(arrays) == ["collector/totals/return_蓝"]
    assert yaml_files.parse(header["config"]) == {"env_kwargs": {"frameskip": 4}}
