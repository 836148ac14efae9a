"""One campaign, served by several threads or processes."""

import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tests.support import ROOT
from tf_agents_lite.bandits import saving

FIXTURES = ROOT / "tests" / "bandits" / "format_1"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, links and modes")


def pulls_of(path):
    return tal.Bandit.load(path).report().pulls.tolist()


def test_threads_lose_no_update():
    bandit = tal.Bandit("lints", arms=4, features=1)

    def serve(arm):
        for step in range(100):
            bandit.update(arm, 1, context=[step])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))
    assert bandit.campaign.rule.arrays["moments"][:, 0, 0].tolist() == [100] * 4


@pytest.mark.parametrize("name", ["thompson", "lints", "armwise_lstm", "posterior"])
def test_two_writers_end_up_as_one_that_made_all_changes(name, tmp_path):
    path = shutil.copy(FIXTURES / f"{name}.npz", tmp_path)
    first, second, alone = (tal.Bandit.load(path) for _ in range(3))
    given = {"context": [[1, 2], [0, -1]]} if name == "lints" else {}
    for writer, new in ((first, "a"), (second, "b")):
        for bandit in (writer, alone):
            bandit.add_arm(new)
            bandit.update([new, alone.arms[0]], [1, 0], **given)
            bandit.min_probability = 0.01
    for writer in (first, second, first, second):
        writer.save(tmp_path / "backup" / str(id(writer)))
        writer.save(path)
    for bandit in (first, second, tal.Bandit.load(path)):
        assert bandit.arms == alone.arms
        np.testing.assert_equal(bandit.campaign.rule.state(), alone.campaign.rule.state())


def test_writers_may_name_the_columns_in_different_orders(tmp_path):
    frame, path = pd.DataFrame({"age": [20, 50, 30], "spend": [1, 3, 9]}), tmp_path / "bandit"
    (alone := tal.Bandit("lints", arms=2, features=2)).save(path)
    for writer, order in [(tal.Bandit.load(path), step) for step in (1, -1)]:
        for bandit in (writer, alone):
            bandit.update([0, 1, 1], [1, 0, order], context=frame.iloc[:, ::order])
        writer.save(path)
    np.testing.assert_equal(
        tal.Bandit.load(path).campaign.rule.state(), alone.campaign.rule.state()
    )


@posix_only
def test_forked_processes_draw_apart_and_lose_no_pull(tmp_path):
    code = """
import os, sys, tf_agents_lite as tal
bandit = tal.Bandit("random", arms=4, seed=0)
bandit.save("bandit")
bandit.update(3, 1)  # unsaved, so that every child inherits it
for arm in range(3):
    if os.fork() == 0:
        os.write(1, f"{bandit.choose(30).tolist()}\\n".encode())
        for _ in range(10):
            bandit.update(arm, 1)
            bandit.save("bandit")
            with tal.Bandit.open("bandit") as opened:
                opened.update(arm, 0)
                opened.save("bandit")
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(3)]))
"""
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}){code}"
    draws = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).splitlines()
    assert len(set(draws)) == 3
    assert pulls_of(tmp_path / "bandit") == [20, 20, 20, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["bandit"]


def test_each_load_or_copy_of_a_seeded_bandit_draws_afresh(tmp_path):
    (bandit := tal.Bandit("random", arms=["a", "b"], seed=0)).save(tmp_path / "bandit")
    copies = []
    for _ in range(3):
        copies += [tal.Bandit.load(tmp_path / "bandit") for _ in range(2)]
        bandit.save(tmp_path / "bandit")
        with tal.Bandit.open(tmp_path / "bandit"):
            pass
    copies += [pickle.loads(pickle.dumps(bandit)) for _ in range(2)]
    assert len({"".join(each.choose(60)) for each in copies}) == 8


def test_a_block_that_raises_saves_nothing(tmp_path):
    tal.Bandit("random", arms=2).save(tmp_path / "bandit")
    with pytest.raises(KeyError), tal.Bandit.open(tmp_path / "bandit") as bandit:
        bandit.update(0, 1)
        raise KeyError
    assert pulls_of(tmp_path / "bandit") == [0, 0]


def test_a_shared_backup_takes_nothing_from_the_campaign(tmp_path):
    tal.Bandit("random", arms=2).save(path := tmp_path / "bandit")
    first, second, backup = tal.Bandit.load(path), tal.Bandit.load(path), tmp_path / "backup"
    second.save(backup)
    first.save(backup)
    first.update([0] * 100, [1] * 100)
    first.save(path)
    for target in (path, backup, path):
        second.save(target)
    assert pulls_of(path) == pulls_of(backup) == [100, 0]


def test_a_new_bandit_does_not_erase_a_running_campaign(tmp_path):
    first, rival, path = tal.Bandit(arms=2), tal.Bandit(arms=2), tmp_path / "bandit"
    first.update(0, 1)
    first.save(path)
    with pytest.raises(tal.InputError, match="running campaign"):
        rival.save(path)
    with tal.Bandit.open(path) as bandit:
        bandit.update(1, 1)
    first.save(path)
    with pytest.raises(tal.InputError, match="running campaign"):
        tal.Bandit(arms=2).save(path)
    assert pulls_of(path) == [1, 1]


def test_arms_that_two_writers_numbered_alike_are_not_pooled(tmp_path):
    (first := tal.Bandit(arms=2)).save(path := tmp_path / "bandit")
    with tal.Bandit.open(path) as second:
        assert first.add_arm() == second.add_arm() == 2
    with pytest.raises(tal.InputError, match="added an arm 2 too"):
        first.save(path)


def test_a_save_that_cannot_keep_everyone_s_pulls_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_BYTES", 5000)
    (stale := tal.Bandit("random", arms=2)).save(path := tmp_path / "bandit")
    stale.update([0] * 1000, [1] * 1000)
    with tal.Bandit.open(path) as other:
        other.update(1, 1)
    with pytest.raises(tal.InputError, match="changed by another writer"):
        stale.save(path)
    path.unlink()
    tal.Bandit("random", arms=3).save(path)
    with pytest.raises(tal.InputError, match="another campaign"):
        other.save(path)
    assert pulls_of(path) == [0, 0, 0]


@posix_only
def test_a_save_keeps_the_mode_and_the_link_and_clears_what_a_killed_one_left(tmp_path):
    bandit, real, link = tal.Bandit("random", arms=2), tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    for left in ("real.partial", ".real.lock"):
        (tmp_path / left).touch()
    bandit.update(1, 1)
    bandit.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and pulls_of(real) == [0, 1]
    assert set(tmp_path.iterdir()) == {real, link}


def test_another_kind_of_file_is_not_replaced(tmp_path):
    (tmp_path / "log.csv").write_text("action,reward\n")
    np.savez(tmp_path / "arrays.npz", x=[1])
    shutil.copy(ROOT / "tests/runs/format_3/armwise/checkpoints/step_16.npz", tmp_path)
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(tal.InputError, match="is not a bandit's"):
            tal.Bandit("random", arms=2).save(path)
        assert path.read_bytes() == before
    with pytest.raises(tal.InputError, match=r"log\.csv is a file"):
        tal.Bandit("random", arms=2).save(tmp_path / "log.csv" / "new" / "bandit")
