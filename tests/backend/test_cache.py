"""The cache on disk: never needed, never trusted when damaged, and bounded."""

import json
import os

import pytest

from tests.support import start_cli
from tf_agents_lite.backend import cache


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    monkeypatch.setattr(cache, "_folder", None)
    monkeypatch.setattr(cache, "_in_memory", type(cache._in_memory)())
    return tmp_path / "tf_agents_lite"


def test_an_entry_outlives_its_process_unless_it_is_damaged_or_deleted(root):
    cache.open_folder()
    cache.keep("key", [1, 2])
    (path,) = root.glob("*/key")
    for spoil, expected in (
        (lambda: None, [1, 2]),
        (lambda: path.write_bytes(path.read_bytes().replace(b"K\x02", b"K\x03")), "anew"),
        (lambda: (path.unlink(), path.parent.rmdir(), root.rmdir()), "anew"),
    ):
        spoil()
        cache._in_memory.clear()
        assert cache.recall("key", lambda: "anew") == expected
    assert path.exists()


def test_the_least_recently_used_files_go_first(root, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    root.mkdir(0o700)
    (root / "machine").mkdir()
    for name, (read, written) in {"old": (1, 1), "read": (9, 0), "new": (5, 5)}.items():
        (root / "machine" / name).write_bytes(bytes(100))
        os.utime(root / "machine" / name, (read, written))
    cache.open_folder()
    assert {path.name for path in root.glob("*/*")} == {"read", "new"}


def test_a_folder_that_others_can_write_is_not_used(root):
    root.mkdir()
    root.chmod(0o777)
    cache.open_folder()
    cache.keep("key", 1)
    assert not list(root.iterdir()) and not os.environ["TF_XLA_FLAGS"]


def test_a_command_gives_one_result_with_an_empty_a_full_and_a_damaged_cache(tmp_path):
    home = tmp_path / 'a "cache" of mine'

    def weights(name):
        flags = ["--algo=a2c", "--env_name=CartPole-v1", "--max_timesteps=64", "--hidden_sizes=4"]
        environment = {**os.environ, "XDG_CACHE_HOME": str(home)}
        with start_cli(*flags, f"--save_dir={tmp_path / name}", env=environment) as process:
            assert not process.communicate()[1].count("Error") and process.returncode == 0
        return json.loads((tmp_path / name / "summary.json").read_text())["weights"]

    def files():
        return {path: path.stat().st_mtime_ns for path in home.glob("tf_agents_lite/*/*")}

    first, written = weights("empty"), files()
    assert {path.name.startswith("xla_") for path in written} == {True, False}
    assert weights("full") == first and files() == written
    for path in written:
        path.write_bytes(path.read_bytes()[:1000])
    assert weights("damaged") == first
