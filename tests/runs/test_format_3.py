"""`format_3` holds runs as they were first written in that format. Never write them again."""

import json
import shutil
from pathlib import Path

import keras
import pytest

import tf_agents_lite as tal
from tests.support import Contextual

SAVED = Path(__file__).parent / "format_3"
OBSERVATIONS = {
    "sac": [0.6, -0.8, 0.5],
    "encoder": [0.1, -0.2, 0.03, 0.4],
    "lints": {"x": [100.5], "z": 1},
    "posterior": 0,
}


def encoder(shape):
    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.1)]
    return keras.Sequential([keras.Input(shape), *layers])


OBJECTS = {"encoder": {"encoder": encoder}, "lints": {"env": Contextual}}


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_released_run_gives_the_same_answers_and_resumes(name, tmp_path, capfd):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    expected = json.loads((SAVED / "values.json").read_text())[name]
    assert tal.load(folder).value(OBSERVATIONS[name]) == pytest.approx(expected, 1e-4)
    run = tal.train(save_dir=folder, resume=True, max_timesteps=24, **OBJECTS.get(name, {}))
    assert run.summary["timesteps"] == 24
    said = capfd.readouterr().err
    assert "restart" not in said and "inexact" not in said
