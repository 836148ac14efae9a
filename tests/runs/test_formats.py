"""`format_1` is a run as release 0.1.0 wrote it. It must open for ever; never write it again."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import episodes
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.episodes import EpisodeLog
from tf_agents_lite.runs.folder import RunFolder

SAVED = Path(__file__).parent / "format_1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "run")


def test_a_released_run_gives_the_same_answers(folder):
    expected = json.loads((SAVED.parent / "format_1.json").read_text())
    policy, state = tal.load(folder), None
    for observation, probabilities, value in expected:
        assert policy.action_probabilities(observation, state, 1) == pytest.approx(
            probabilities, 1e-4
        )
        assert policy.value(observation, state, 1) == pytest.approx(value, 1e-4)
        _, state = policy.act(observation, state, 1)
    assert tal.evaluate(folder, checkpoint="best", num_episodes=1)["checkpoint"] == "best"


def test_a_released_run_resumes(folder, capfd):
    run = tal.train(save_dir=folder, resume=True, max_timesteps=160, debug=True)
    assert run.summary["timesteps"] == 160
    assert episodes(folder)[: len(episodes(SAVED))] == episodes(SAVED)
    assert "restart" not in capfd.readouterr().err


def test_a_newer_format_is_refused(folder, monkeypatch):
    saved = RunFolder(folder).latest_checkpoint()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
        checkpoints.write(*saved[:3])
    with (folder / "config.yaml").open("a") as file:
        file.write("a_setting_of_the_future: 1\n")
    for attempt in (tal.load, lambda path: tal.train(save_dir=path, resume=True)):
        with pytest.raises(tal.InputError, match="Upgrade tf_agents_lite"):
            attempt(folder)


def test_a_pickle_is_never_loaded(tmp_path):
    class Planted:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "file.npz", header=np.array(Planted(), object))
    with pytest.raises(tal.InputError, match="damaged"):
        checkpoints.read(tmp_path / "file.npz")
    assert not (tmp_path / "ran").exists()


def test_jobs_in_the_same_second_get_folders_of_their_own(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda _: RunFolder.create(tmp_path, "ppo", "../A/B-v5"), range(100)))
    assert {folder.path for folder in made} == set(tmp_path.iterdir())
    assert len({folder.path for folder in made}) == 100


def test_a_million_episodes_make_a_small_log_with_the_right_totals(tmp_path):
    log = EpisodeLog(tmp_path / "episodes.csv", (), None)
    for part in np.split(np.arange(1, 10**6 + 1), 50):
        log.add(part, part * 1.0, {"return": part % 7, "length": np.ones(len(part))})
    log.end_row()
    log.close()
    rows = episodes(tmp_path)
    assert len(rows) < 16_000
    assert sum(row["episodes"] for row in rows) == 10**6
    total = sum(row["return"] * row["episodes"] for row in rows)
    assert total == pytest.approx((np.arange(1, 10**6 + 1) % 7).sum())
