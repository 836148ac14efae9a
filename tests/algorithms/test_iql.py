"""From a table to a policy that speaks its language, is exported, and goes on with SAC."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Quiz, learner_state, scalars, stopped
from tf_agents_lite.cli import main
from tf_agents_lite.cli.reports import training_report
from tf_agents_lite.config.logs import Frame
from tf_agents_lite.experiment.planning import gather, make_plan
from tf_agents_lite.ops.losses import expectile_loss

QUICK = {"algo": "iql", "hidden_sizes": [16], "batch_size": 64, "learning_rate": 0.01, "xla": False}
QUICK |= {"quiet": True}


def garden(episodes=400):
    """To plant pays 1 less at once, and 3 at the harvest. The best water is 12 in rain, else 18."""
    random = np.random.default_rng(0)
    plants, water = random.random((episodes, 2)) < 0.3, random.uniform(10, 20, (episodes, 2))
    sky, height = random.choice(["rain", "sun"], (episodes, 2)), plants[:, :1] * [0.0, 2.5]
    reward = 1.2 * height - plants - abs(water - np.where(sky == "rain", 12, 18)) / 4
    columns = {"day": np.tile([1, 2], episodes), "height": height, "sky": sky, "water": water}
    columns |= {"job": np.where(plants, "plant", "rest"), "reward": reward, "cost": 1 * plants}
    log = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
    return log.assign(episode=log.index // 2, terminated=log.day == 2)


class Garden(gym.Env):
    """Its spaces differ from the log's in their order, bounds and shapes."""

    observation_space = spaces.Dict(
        sky=spaces.Discrete(2), height=spaces.Box(0, 9, (1,)), day=spaces.Discrete(2, start=1)
    )
    action_space = spaces.Dict(water=spaces.Box(0, 50, (1,)), job=spaces.Discrete(2, start=5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 1
        return {"sky": 0, "height": np.zeros(1, np.float32), "day": 1}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.day += 1
        seen = {"sky": 1, "height": np.float32([2.5 * (action["job"] == 5)]), "day": 2}
        return seen, float(action["water"][0]), self.day > 2, False, {}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garden")
    garden().to_csv(folder / "log.csv", index=False)
    log = {"logged_data": folder / "log.csv", "action_column": ["job", "water"]}
    return tal.train(**QUICK, **log, max_timesteps=64 * 500, save_dir=folder / "run")


FIRST, SECOND = {"day": 1, "height": 0, "sky": "rain"}, {"day": 2, "height": 2.5, "sky": "sun"}


def test_an_expectile_weighs_errors_by_the_side_of_their_advantage():
    errors, weight = tf.constant([[2.0], [-1.0], [9.0]]), tf.constant([1.0, 1.0, 0.0])
    assert float(expectile_loss(errors, errors[:, 0], weight, 0.7)) == pytest.approx(3.1 / 2)


def test_it_learns_to_wait_for_a_reward_and_answers_in_the_log_s_own_words(run):
    policy = tal.load(run.directory)
    assert policy.act(FIRST)[0] == {"job": "plant", "water": pytest.approx(12, abs=1.2)}
    assert policy.act(SECOND)[0] == {"job": "rest", "water": pytest.approx(18, abs=1.2)}
    assert policy.act({"Day": "1", "Height": 0, "Sky": "rain", "more": 1}) == policy.act(FIRST)
    assert policy.act(FIRST | {"sky": "RAIN"}) == policy.act(FIRST)
    assert policy.act(pd.DataFrame([FIRST, SECOND]))[0]["job"].tolist() == ["plant", "rest"]
    for row, message in ((FIRST | {"height": None}, "height is empty"), ({}, "day is missing")):
        with pytest.raises(tal.InputError, match=message):
            policy.act(row)


def test_the_run_s_verdict_is_eval_s_on_its_own_log(run, capfd):
    assert run.summary["verdict"] == "better" and (run.directory / "verdict.png").exists()
    assert run.summary["fqe"]["low"] < 2 < run.summary["fqe"]["high"] + 0.6
    assert run.summary["env_steps"] == 0
    log = f"--logged_data={run.directory.parent / 'log.csv'}"
    assert main.run(["eval", str(run.directory), log, "--json"]) == 0
    printed, said = capfd.readouterr()
    assert "learned from 320 episodes" in said
    assert json.loads(printed)["fqe"] == pytest.approx(run.summary["fqe"])


def test_a_report_of_seeds_gives_their_estimates_and_a_command_that_takes_a_log(run, tmp_path):
    (tmp_path / "seed3").symlink_to(run.directory)
    report = training_report(tal.Run(tmp_path, {"seeds": {3: run.summary}}))
    assert f"{run.summary['fqe']['value']:.3f} (95% interval" in report
    assert report.endswith(f"eval {tmp_path / 'seed3'} --logged_data=ANOTHER_LOG")


def test_an_export_has_an_input_for_each_column_and_lists_the_names(run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    tal.export(run.directory, output=tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    names = {k: json.loads(x) for k, x in session.get_modelmeta().custom_metadata_map.items()}
    row = {"observation_day": np.float32([2]), "observation_height": np.float32([2.5])}
    row["observation_sky"] = np.int32([names["observation_sky"].index("sun")])
    job, water = session.run(["action_job", "action_water"], row)
    served = {"job": names["action_job"][job[0]], "water": pytest.approx(water[0], abs=1e-4)}
    assert tal.load(run.directory).act(SECOND)[0] == served


def test_it_plays_in_an_environment_and_sac_begins_with_its_very_actions(run, train):
    water = [tal.load(run.directory).act(row)[0]["water"] for row in (FIRST, SECOND)]
    played = tal.evaluate(run.directory, env=Garden, num_episodes=1)
    assert played["mean_return"] == pytest.approx(sum(water), abs=1e-3)
    online = train(
        algo="sac", env=Garden, init_from=run.directory, debug=True, batch_size=4, replay_ratio=0.25
    )
    action, _ = tal.load(online.directory).act(Garden().reset()[0])
    assert action == {"job": 5, "water": pytest.approx([water[0]], abs=0.01)}
    with pytest.raises(tal.InputError, match="To go on in an environment"):
        train(env=Garden, init_from=run.directory)


def test_a_run_answers_for_what_its_origin_learned_from(run, train):
    shown = {"logged_data": garden(), "action_column": "job,water", "validation_share": 0.3}
    again = train(
        algo="iql", init_from=run.directory, **shown, hidden_sizes=[16], debug=True, num_processes=8
    )
    assert tal.evaluate(again.directory, logged_data=garden())["judged_episodes"] == 80


def test_a_transformer_reads_its_whole_window_before_it_learns():
    table = Frame.of(
        pd.DataFrame(
            {"episode": 0, "x": np.arange(99) / 7, "action": np.arange(99) % 2, "reward": 1}
        )
    )
    for asked, window in (({}, 32), ({"memory_window": 50}, 50)):
        given = gather({"algo": "iql", "logged_data": table, "memory": "transformer", **asked})
        settings = make_plan(given).settings
        assert settings.memory_window == settings.burn_in == window


@pytest.mark.parametrize(
    ("asked", "weight"),
    [
        ({"action_column": "water"}, 0.5),
        ({"action_column": "water", "q_weight": 0}, 2),
        ({"action_column": "water,job"}, 2),
    ],
)
def test_numbers_that_move_up_the_slope_of_q_need_less_preference(asked, weight):
    given = gather({"algo": "iql", "logged_data": Frame.of(garden(20)), **asked})
    assert make_plan(given).settings.advantage_weight == weight


def cues(episodes=200):
    """Only the first of three steps shows which action the last one pays for."""
    random = np.random.default_rng(0)
    cue, action = random.choice([-1.0, 1.0], (episodes, 1)), random.integers(2, size=(episodes, 3))
    reward = (action == (cue > 0)) * [0, 0, 1]
    log = pd.DataFrame({"cue": np.ravel(cue * [1, 0, 0]), "action": action.ravel()})
    return log.assign(
        episode=log.index // 3, t=log.index % 3, reward=reward.ravel(), done=log.index % 3 == 2
    )


@pytest.mark.parametrize("past", [{"memory": "gru", "memory_size": 8}, {"frame_stack": 3}])
@pytest.mark.assesses
def test_a_memory_or_a_stack_recalls_a_cue_and_sac_keeps_that(past, tmp_path, train):
    run = tal.train(
        **QUICK, **past, logged_data=cues(), max_timesteps=64 * 250, save_dir=tmp_path / "a"
    )
    assert run.summary["fqe"]["low"] - 0.02 <= 1 <= run.summary["fqe"]["high"] + 0.02
    space = spaces.Box(-9, 9, (2,))
    quiz = {"env": lambda: Quiz(space, lambda _: np.zeros(2, np.float32)), "batch_size": 4}
    quiz["replay_ratio"] = 0.25
    online = train(algo="sac", init_from=run.directory, debug=True, max_timesteps=8, **quiz)
    for folder in (run.directory, online.directory):
        policy, state = tal.load(folder), None
        for t in range(3):
            action, state = policy.act([[-1.0 * (t == 0), t], [1.0 * (t == 0), t]], state)
        assert list(action["action"] if folder == run.directory else action) == [0, 1]


def test_sac_reads_again_all_that_a_frozen_transformer_attends_to(tmp_path):
    memory = {"memory": "transformer", "memory_size": 2, "memory_window": 40, "debug": True}
    run = tal.train(**QUICK | memory, logged_data=cues(20), max_timesteps=1, save_dir=tmp_path)

    def plan(**given):
        given = gather({"algo": "sac", "init_from": str(run.directory), **given})
        return make_plan(given, lambda: Quiz(spaces.Box(-9, 9, (2,)), lambda _: [0, 0]))

    assert plan().settings.history == 40
    for shorter in ({"memory": "lstm"}, {"memory_window": 32}):
        with pytest.raises(tal.InputError, match="attends to 40 steps"):
            plan(**shorter)


@pytest.mark.assesses
def test_a_cost_limit_is_kept_at_the_price_of_reward(tmp_path):
    log = {"logged_data": garden(100), "action_column": "job,water", "cost_limit": 0.1}
    run = tal.train(**QUICK, **log, max_timesteps=64 * 300, save_dir=tmp_path)
    assert tal.load(tmp_path).act(FIRST)[0]["job"] == "rest" and run.summary["keeps_limit"]


def test_a_resume_is_exact_and_needs_the_same_log(tmp_path):
    def train(**settings):
        common = {"action_column": "job,water", "max_timesteps": 64 * 4, "log_interval": 1}
        return tal.train(**QUICK | common | {"debug": True, "logged_data": garden(9)} | settings)

    folder = stopped(train, tmp_path / "run")
    for log, message in (
        ({}, "Pass it as logged_data again"),
        ({"logged_data": garden(8)}, "does not hold"),
    ):
        with pytest.raises(tal.InputError, match=message):
            tal.train(save_dir=folder, resume=True, **log)
    tal.train(save_dir=folder, resume=True, logged_data=garden(9))
    whole = train(save_dir=tmp_path / "whole").directory
    assert learner_state(whole) == learner_state(folder) and scalars(whole) == scalars(folder)


def test_cloning_takes_a_table_without_rewards(train):
    log = (
        garden(20)
        .drop(columns="reward")
        .assign(job=lambda x: np.where(x.day == 1, "plant", "rest"))
    )
    settings = {
        "logged_data": log,
        "action_column": "job",
        "num_minibatches": 1,
        "learning_rate": 0.05,
    }
    policy = tal.load(train(algo="bc", max_timesteps=8 * 30, **settings).directory)
    assert [policy.act(row | {"water": 15})[0] for row in (FIRST, SECOND)] == [
        {"job": "plant"},
        {"job": "rest"},
    ]
