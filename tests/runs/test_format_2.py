"""`format_2` holds runs as they were first written in that format. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

import tf_agents_lite as tal
from tests.algorithms.worlds import Secrets
from tests.networks.test_graphs import Follow
from tf_agents_lite.config.fields import Given
from tf_agents_lite.experiment.planning import gather, make_plan
from tf_agents_lite.runs import migrations

SAVED = Path(__file__).parent / "format_2"
OBSERVATION = [0.1, -0.2, 0.03, 0.4]
POLICIES = {"dqn": {}, "skills": {"skill": 1}, "columns": {"column": 0}}
WORLDS = {"agents": Secrets, "graph": Follow}


@pytest.mark.parametrize("name", POLICIES)
def test_a_released_run_gives_the_same_answers_and_resumes(name, tmp_path, capfd):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    expected = json.loads((SAVED / "values.json").read_text())[name]
    values = [tal.load(folder, **choice).value(OBSERVATION) for choice in (POLICIES[name], {})]
    assert values == pytest.approx(expected, 1e-4)
    run = tal.train(save_dir=folder, resume=True, max_timesteps=24, debug=True)
    assert run.summary["timesteps"] == 24
    said = capfd.readouterr().err
    assert "restart" not in said and "inexact" not in said


@pytest.mark.parametrize("name", WORLDS)
def test_so_do_those_of_several_agents_and_of_graphs(name, tmp_path):
    folder, env = shutil.copytree(SAVED / name, tmp_path / name), WORLDS[name]
    expected = json.loads((SAVED / "values.json").read_text())[name]
    assert tal.load(folder).value(env().reset(seed=0)[0]) == pytest.approx(expected, 1e-4)
    run = tal.train(env=env, save_dir=folder, resume=True, max_timesteps=24, debug=True)
    assert run.summary["timesteps"] == 24


@pytest.mark.parametrize("how", ["config", "init_from"])
def test_a_released_run_passes_on_its_preprocessing(how):
    source = {"config": SAVED / "dqn" / "config.yaml", "init_from": SAVED / "dqn"}[how]
    flags = {"algo": "dqn", "env_name": "CartPole-v1"}
    old, new = (make_plan(gather(flags | more)).settings for more in ({how: source}, {}))
    assert (old.preprocessing_version, old.normalize_rewards) == (1, False)
    assert (new.preprocessing_version, new.normalize_rewards) == (3, True)


def migrated(config):
    entries = migrations.migrated_settings({name: Given(x) for name, x in config.items()})
    return {name: entry.value for name, entry in entries.items()}


def test_a_released_run_keeps_whole_importance_weights_and_a_constant_bonus():
    seac = make_plan(gather({"config": SAVED / "agents" / "config.yaml"}), Secrets).settings
    assert seac.max_importance_weight is None
    rnd = {**dict.fromkeys(migrations._IN_EVERY_RUN), "intrinsic": "rnd"}
    assert migrated(rnd)["intrinsic_schedule"] == "constant"


def test_statistics_of_a_bonus_s_sums_are_not_taken_for_its_own():
    count = "rewards/icm/scaler/moments/2_count"
    old, new = {count: 9, "rewards/icm/scaler/discounted": 0}, {count: 9}
    assert [migrations.migrated({"format": 3}, x)[1][count] for x in (old, new)] == [0, 9]
