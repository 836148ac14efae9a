import json

import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.algorithms.test_dqn import Chain
from tests.algorithms.test_probes import Recall
from tests.support import Counter, Quiz, assert_same_run, episodes, scalars, whole_and_stopped
from tf_agents_lite.cli import main

QUICK = {
    "algo": "bc",
    "num_processes": 16,
    "num_steps": 6,
    "num_minibatches": 2,
    "learning_rate": 0.03,
}


def test_a_rule_with_memory_is_cloned_with_its_values_and_handed_on(train, tmp_path):
    file = tmp_path / "recall.npz"
    result = tal.record(
        lambda env, seen: env.secret * (seen == 3), env=Recall, output=file, num_episodes=20
    )
    assert (result["steps"], result["mean_return"]) == (60, 2)
    network = {"memory": "gru", "memory_size": 8, "meta": True, "gamma": 0.5}
    run = train(
        env=Recall, demonstrations=file, max_timesteps=96 * 80, eval_interval=40, **network, **QUICK
    )
    assert tal.load(run.directory).value([0, 1]) == pytest.approx([0.5, 0.5], abs=0.1)
    assert scalars(run.directory)["validation/action_loss"][-1][1] < 0.05
    assert [(row["step"], row["return"]) for row in episodes(run.directory)][10:] == [
        (96 * 80, 2)
    ] * 10
    tuned = train(
        env=Recall, algo="ppo", num_epochs=1, num_minibatches=1, init_from=run.directory, debug=True
    )
    assert tuned.summary["mean_return"] == 2
    again = tal.record(run.directory, env=Recall, output=tmp_path / "again.npz", num_episodes=9)
    assert again["mean_return"] == 2


def test_held_out_episodes_are_not_learned_from(train, tmp_path):
    space = spaces.Dict(box=spaces.Box(10, 20, (1,)), choice=spaces.Discrete(2, start=-1))
    arrays = {
        "observation": [0] * 4,
        "reward": [0] * 4,
        "terminated": [1] * 4,
        "truncated": [0] * 4,
    }
    arrays |= {"action_box": [[12], [12], [19], [19]], "action_choice": [-1, -1, 0, 0]}
    np.savez(tmp_path / "two.npz", **arrays)
    values = {
        "demonstrations": tmp_path / "two.npz",
        "validation_share": 0.5,
        "max_timesteps": 96 * 40,
    }
    run = train(env=lambda: Quiz(spaces.Discrete(2), int, space), **values, **QUICK)
    action = tal.load(run.directory).act(0)[0]
    assert action["choice"] == -1 and action["box"] == pytest.approx([12], abs=0.3)
    last = run.summary["last_metrics"]
    assert last["validation/action_loss"] > 5 and last["losses/action_loss"] < 0.5


def lean(observation):
    return int(observation[2] + observation[3] > 0)


def test_the_commands_record_a_function_and_a_run_of_it_resumes_exactly(train, tmp_path, capfd):
    file = tmp_path / "lean.npz"
    arguments = ["--env_name=CartPole-v1", "--max_episode_steps=9", "--num_episodes=3", "--json"]
    assert main.run(["record", f"{__name__}:lean", f"--output={file}", *arguments]) == 0
    assert json.loads(capfd.readouterr().out)["steps"] == 27
    settings = {**QUICK, "env_name": "CartPole-v1", "demonstrations": file, "max_timesteps": 96 * 3}
    settings |= {
        "log_interval": 1,
        "eval_interval": 1,
        "eval_episodes": 1,
        "max_episode_steps": 9,
        "debug": True,
    }
    whole, folder = whole_and_stopped(train, tmp_path / "run", **settings)
    assert main.run([f"--save_dir={folder}", "--resume"]) == 0
    assert "on held-out episodes" in capfd.readouterr().out
    assert_same_run(whole, folder)
    assert "action" in tal.export(folder, format="keras")["outputs"]


GOOD = {
    "observation_at": [5, 6, 5],
    "action_mask": [[1, 1], [1, 0], [1, 1]],
    "action": [0, -1, -1],
    "reward": [0.0, 4, 1],
    "terminated": [0, 1, 1],
    "truncated": [0, 0, 0],
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": None}, "the field reward is missing"),
        ({"reward": None, "rewards": [0, 4, 1]}, "Did you mean reward"),
        ({"action": [0, -1]}, r"action has the shape \(2,\), but must have \(3,\)"),
        ({"action": [0, -1, 1]}, "action is outside .* in row 2"),
        ({"action": [0, 0, 0]}, "action is forbidden by action_mask in row 1"),
        ({"observation_at": [5, 5.5, 5]}, "observation_at is outside"),
        ({"reward": [0, np.nan, 1]}, "reward is NaN or infinite in row 1"),
        ({"terminated": [0, 2, 1]}, "terminated is neither 0 nor 1"),
        ({"reward": ["a", "b", "c"]}, "reward must hold numbers"),
        ({"reward": np.array([None] * 3)}, "cannot read"),
    ],
)
def test_data_that_does_not_fit_is_refused_by_its_field(train, tmp_path, changes, message):
    np.savez(tmp_path / "bad.npz", **{k: v for k, v in (GOOD | changes).items() if v is not None})
    with pytest.raises(tal.InputError, match=message):
        train(env=Chain, algo="bc", demonstrations=tmp_path / "bad.npz")


def test_recording_keeps_masks_and_refuses_what_cannot_work(tmp_path):
    def last_allowed(observation, action_mask):
        return np.flatnonzero(action_mask)[-1] - 1

    tal.record(last_allowed, env=Chain, output=tmp_path / "chain.npz", num_episodes=1)
    with np.load(tmp_path / "chain.npz") as saved:
        finals = {"final_observation_at": [5], "final_action_mask": [[False, False]]}
        steps = {name: rows[:2] for name, rows in GOOD.items()}
        assert {name: saved[name].tolist() for name in saved} == steps | finals
    with pytest.raises(tal.InputError, match="already exists"):
        tal.record(last_allowed, env=Chain, output=tmp_path / "chain.npz")
    with pytest.raises(tal.InputError, match="stochastic cannot apply"):
        tal.record(last_allowed, env=Chain, output=tmp_path / "new.npz", stochastic=True)
    with pytest.raises(tal.RunError, match="gave 7, which is not in Discrete"):
        tal.record(lambda _: 7, env=Counter, output=tmp_path / "new.npz")
