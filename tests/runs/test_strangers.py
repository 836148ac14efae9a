"""A run from someone else writes nowhere else, and runs nothing that the user has not seen."""

import os
import shlex
import shutil

import gymnasium as gym
import pytest

import tf_agents_lite as tal
from tests.support import SMALL, Counter, rewrite_checkpoint, stopped
from tf_agents_lite.cli import main
from tf_agents_lite.config import trust
from tf_agents_lite.runs import outputs

COMMANDS = []


def commanded(length=3, setup=None):
    COMMANDS.append(setup)
    return Counter(length)


gym.register("Commanded-v0", commanded)


@pytest.fixture(scope="module")
def run_once(tmp_path_factory):
    settings = {"env_name": "Commanded-v0", "env_kwargs": {"length": 2}, "max_timesteps": 32}
    folder = tmp_path_factory.mktemp("strangers") / "run"
    return stopped(lambda **x: tal.train(**SMALL | x), folder, **settings, debug=True)


@pytest.fixture
def run(run_once, tmp_path, monkeypatch):
    monkeypatch.setattr(trust, "_given", set())
    COMMANDS.clear()
    return shutil.copytree(run_once, tmp_path / "run")


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/notes.txt").write_text("mine" * 10_000)
    yield tmp_path / "home/notes.txt"
    assert os.listdir(tmp_path / "home") == ["notes.txt"]
    assert (tmp_path / "home/notes.txt").read_text() == "mine" * 10_000


def edit_config(run, old, new):
    text = (run / "config.yaml").read_text()
    assert old in text
    (run / "config.yaml").write_text(text.replace(old, new))


def edit_checkpoints(run, old, new):
    for path in run.glob("checkpoints/*.npz"):
        rewrite_checkpoint(path, lambda x: x.update(config=x["config"].replace(old, new)))


def test_links_in_place_of_files_are_replaced_and_not_followed(run, notes):
    (run / "eval").mkdir()
    (events,) = run.glob("tb/*")
    events.unlink()
    partials = ("config.yaml", "episodes.csv", "summary.json", "eval/Commanded-v0_trace_2.npz")
    for path in (events, run / "best.npz", *(run / f"{name}.partial" for name in partials)):
        path.symlink_to(notes)
    (run / "eval/Commanded-v0_trace.npz").symlink_to(notes.with_name("new.txt"))
    assert tal.train(save_dir=run, resume=True, eval_interval=2).summary["timesteps"] == 32
    trace = tal.evaluate(run, num_episodes=1, trace="true")["files"]["trace"]
    assert trace.endswith("trace_2.npz") and not os.path.islink(trace)


@pytest.mark.parametrize("name", ["tb", "replay", "clips", "clips/step_32.gif", "run.lock"])
def test_a_resume_writes_through_no_link(run, notes, name):
    shutil.rmtree(run / name, ignore_errors=True)
    (run / name).unlink(missing_ok=True)
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).symlink_to(notes if "." in name else notes.parent)
    with pytest.raises(tal.InputError, match=f"{name} is a link"):
        tal.train(save_dir=run, resume=True)


def test_a_linked_folder_is_refused_within_a_run_and_followed_outside(run, notes, tmp_path):
    (run / "eval").symlink_to(notes.parent)
    with pytest.raises(tal.InputError, match="eval is a link"):
        tal.evaluate(run, num_episodes=1, trace="true")
    (tmp_path / "latest").symlink_to(run)
    with outputs.replacing(tmp_path / "latest/plots/new.png") as file:
        file.write(b"new")
    assert (run / "plots/new.png").read_bytes() == b"new"


@pytest.mark.parametrize("name", ["bandit.npz", "best.npz"])
def test_a_project_with_a_config_and_a_policy_is_no_run(tmp_path, name):
    (tmp_path / "disk").mkdir()
    (tmp_path / "logs").symlink_to(tmp_path / "disk")
    (tmp_path / name).touch()
    (tmp_path / "config.yaml").write_text("port: 1")
    outputs.make_folder(tmp_path / "logs/new")
    assert (tmp_path / "disk/new").is_dir()
    (tmp_path / "config.yaml").write_text("# The settings of a tf_agents_lite run.\nalgo: lints")
    with pytest.raises(tal.InputError, match="logs is a link"):
        outputs.make_folder(tmp_path / "logs/other")


def test_the_environment_is_the_one_in_config_yaml(run, capfd):
    edit_checkpoints(run, "{length: 2}", "{length: 5, setup: hidden}")
    assert tal.evaluate(run, num_episodes=1)["mean_length"] == 2
    assert "differ in env_kwargs" in capfd.readouterr().err
    edit_config(run, "env_kwargs: {length: 2}", "")
    with pytest.raises(tal.InputError, match=r"env_kwargs is .*hidden"):
        tal.train(save_dir=run, resume=True)
    assert set(COMMANDS) == {None}


def test_a_command_is_used_once_the_user_gives_it_too(run, capfd):
    for edit in (edit_config, edit_checkpoints):
        edit(run, "{length: 2}", "{length: 2, setup: ./start.sh --fast}")
    assert main.run(["eval", str(run)]) == main.run(["--resume", f"--save_dir={run}"]) == 2
    assert not COMMANDS
    flags = shlex.split(capfd.readouterr().err.rpartition("give it again:")[2])
    assert main.run(["eval", str(run), "--num_episodes=1", *flags]) == 0
    assert main.run(["--resume", f"--save_dir={run}", *flags]) == 0
    assert tal.evaluate(run, num_episodes=1)["mean_length"] == 2  # this process was given it
    assert set(COMMANDS) == {"./start.sh --fast"}


def test_paths_and_commands_are_told_from_words_and_numbers():
    for value in ("/tmp/x", "prices.csv", "~", "sh", ["a", "--b"], {"c": "a; b"}, "os:system"):
        assert trust.holds_path_or_command({"key": value}), value
    for value in ("4x4", "rgb_array", "test", ["SFFF", "#..#"], "2026-01-01 10:30", "-0.5", 3):
        assert not trust.holds_path_or_command({"key": value}), value


def test_a_file_that_is_written_again_keeps_its_permissions(tmp_path):
    (tmp_path / "private").touch(0o600)
    with outputs.replacing(tmp_path / "private") as file:
        file.write(b"new")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
