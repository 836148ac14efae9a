"""`format_3` holds runs as they were first written in that format. Never write them again."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import keras
import pytest

import tf_agents_lite as tal
from tests.support import Contextual, Counter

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
    run = tal.train(
        save_dir=folder, resume=True, max_timesteps=24, debug=True, **OBJECTS.get(name, {})
    )
    assert run.summary["timesteps"] == 24
    said = capfd.readouterr().err
    assert "restart" not in said and "inexact" not in said


# Meta policies of this format are told raw rewards, and RND pays for every visit.
WITH_LAST_REWARD = {"meta": [1.0], "armwise": 0, "rnd": [0.1, -0.2, 0.03, 0.4]}


@pytest.mark.parametrize("name", WITH_LAST_REWARD)
def test_a_released_run_trains_on_as_it_would_have(name, tmp_path):
    folder, seen = shutil.copytree(SAVED / name, tmp_path / name), WITH_LAST_REWARD[name]

    def second_value():
        policy = tal.load(folder)
        return policy.value(seen, policy.act(seen)[1], reward=None if name == "rnd" else 50.0)

    before = second_value()
    own = {"env": lambda: Counter(reward=50.0)} if name == "meta" else {}
    tal.train(save_dir=folder, resume=True, max_timesteps=24, debug=True, **own)
    expected = json.loads((SAVED / "values_before_and_after.json").read_text())[name]
    assert [before, second_value()] == pytest.approx(expected, 1e-3)


def test_a_released_run_on_a_vector_resumes_without_its_copies_time_limit(tmp_path):
    def vector():
        return gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2)

    folder = shutil.copytree(SAVED / "vector", tmp_path / "vector")
    assert tal.load(folder).value([0.1, -0.2, 0.03, 0.4]) == pytest.approx(-0.6214049, 1e-4)
    for steps in (24, 32):  # the second time, from the present format
        run = tal.train(env=vector, save_dir=folder, resume=True, max_timesteps=steps, debug=True)
        assert run.summary["timesteps"] == steps
