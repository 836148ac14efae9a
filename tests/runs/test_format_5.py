"""`format_5` holds runs as they were first written in that format. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter

SAVED = Path(__file__).parent / "format_5"


def plant():
    return Counter(action_space=spaces.Dict(mode=spaces.Discrete(2), level=spaces.Box(0, 1, (1,))))


def second_value(folder):
    policy = tal.load(folder)
    return float(policy.value([1.0], policy.act([0.0])[1]))


def test_sac_with_a_memory_gives_the_same_answers_and_trains_on(tmp_path, capfd):
    folder = shutil.copytree(SAVED / "sac", tmp_path / "sac")
    before = second_value(folder)
    tal.train(env=plant, save_dir=folder, resume=True, max_timesteps=32)
    saved, trained_on = json.loads((SAVED / "values.json").read_text())["sac"]
    assert before == pytest.approx(saved, abs=1e-3)
    # Its gradient steps draw other rows than they did then, so the value only rises about as far.
    assert second_value(folder) - before == pytest.approx(trained_on - saved, rel=0.5)
    assert "inexact" not in capfd.readouterr().err


def test_a_clone_that_read_its_file_through_the_collector_goes_on_as_it_would_have(tmp_path):
    folder = shutil.copytree(SAVED / "bc", tmp_path / "bc")
    before, shown = second_value(folder), folder / "shown.npz"
    resumed = {"save_dir": folder, "resume": True, "demonstrations": shown, "max_timesteps": 32}
    tal.train(env=lambda: Counter(ending="truncated"), **resumed)
    assert [before, second_value(folder)] == pytest.approx([0.082031, 0.138402], abs=1e-4)
