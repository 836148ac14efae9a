import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import (
    Counter,
    Quiz,
    assert_same_run,
    rewrite_checkpoint,
    whole_and_stopped,
)
from tf_agents_lite.config.learning import OPTIMIZERS
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.folder import RunFolder

SEEN = spaces.Dict(picture=spaces.Box(0, 255, (32, 32), np.uint8), number=spaces.Box(0, 9, (1,)))


def show(secret, offset=0):
    return {
        "picture": np.full((32, 32), 200 * secret, np.uint8),
        "number": np.float32([secret + offset]),
    }


def task(actions, offset):
    return Quiz(SEEN, lambda secret: show(secret, offset), actions, lambda s, a: s * np.sum(a))


for number, actions in enumerate([spaces.Discrete(2), spaces.Box(-1, 1, (3,)), spaces.Discrete(4)]):
    gym.register(f"Task{number}-v0", task, kwargs={"actions": actions, "offset": 3 * number})


def arrays_of(folder):
    return RunFolder(folder).latest_checkpoint().arrays


def test_init_from_takes_the_network_and_normalisers_but_not_the_optimizer(train, capfd):
    ppo = {"algo": "ppo", "num_epochs": 1, "num_minibatches": 1, "debug": True}
    source = train(env=Counter, hidden_sizes=[5], memory="gru", **ppo).directory
    small = {
        "num_processes": 2,
        "num_steps": 4,
        "max_timesteps": 8,
        "debug": True,
        "learning_rate": 0,
    }
    folder = tal.train(
        env=Counter, algo="a2c", init_from=source, save_dir=source.parent / "new", **small
    ).directory
    before, after = arrays_of(source), arrays_of(folder)
    assert all((after[k] == v).all() for k, v in before.items() if k.endswith(("kernel", "bias")))
    for name in (
        "network/preprocessor/moments/observation/2_count",
        "rewards/normalize/moments/2_count",
    ):
        assert after[name] == before[name] + 8
    assert after["optimizer/0"] == 1 and "Not carried" not in capfd.readouterr().err
    wider = {"env": lambda: Counter(action_space=spaces.Discrete(3)), "hidden_sizes": [5]}
    folder = train(**wider, init_from=source, debug=True).directory
    assert "starting anew: policy." in capfd.readouterr().err
    shutil.rmtree(source)
    tal.train(env=wider["env"], save_dir=folder, resume=True, max_timesteps=24)


def test_a_dqn_s_target_starts_from_the_weights_it_was_given(train):
    values = {
        "env": Counter,
        "algo": "dqn",
        "debug": True,
        "warmup_steps": 0,
        "replay_ratio": 0.125,
    }
    source = train(**values).directory
    after = arrays_of(train(**values, init_from=source, seed=1).directory)
    assert (
        after["target/0"] == arrays_of(source)["network/torsos/actor/mlp/dense/0/0_kernel"]
    ).all()


def test_init_from_imports_no_encoder_that_the_run_names(train, tmp_path, monkeypatch):
    source = train(env=Counter, debug=True).directory
    path = RunFolder(source).latest_checkpoint().path
    rewrite_checkpoint(path, lambda x: x["architecture"]["settings"].update(encoder="planted:make"))
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    train(env=Counter, init_from=source, debug=True)
    assert not (tmp_path / "ran").exists()


def test_init_from_takes_no_other_setting_from_the_run(train):
    source = train(env=Counter).directory
    path = RunFolder(source).latest_checkpoint().path
    rewrite_checkpoint(
        path, lambda x: x["architecture"]["settings"].update(test_env="planted:Env-v0")
    )
    with pytest.raises(tal.InputError, match="test_env"):
        train(env=Counter, init_from=source, debug=True)


def test_a_spread_that_the_user_gives_replaces_the_one_learned(train):
    values = {"env_name": "Task1-v0", "encoder": "flat", "max_timesteps": 8, "debug": True}
    source = train(**values).directory
    new = train(**values, init_from=source, initial_log_std=-3, learning_rate=0).directory
    assert arrays_of(new)["network/heads/leaves/action/log_std"].tolist() == [-3] * 3


def answers(policy):
    action, state = policy.act(show(1))
    return [action.tobytes(), policy.value(show(0), state, 1.0).tobytes()]


def test_three_tasks_stay_playable_bit_for_bit_after_their_folders_are_gone(train, tmp_path):
    network = {"memory": "lstm", "memory_size": 4, "meta": True}
    brief = {"num_steps": 2, "max_timesteps": 4, "debug": True}
    first = train(env_name="Task0-v0", shared_network=False, **brief, **network).directory
    ppo = {"algo": "ppo", "num_epochs": 1, "num_minibatches": 1, "log_interval": 1, **brief}
    ppo |= {"env_name": "Task1-v0", "progressive_from": first, "max_timesteps": 8}
    whole, second = whole_and_stopped(train, tmp_path / "second", at=1, **ppo)
    expected = [answers(tal.load(first))]
    shutil.rmtree(first)
    tal.train(save_dir=second, resume=True)
    assert_same_run(whole, second)
    expected.append(answers(tal.load(second)))
    third = train(
        env_name="Task2-v0", progressive_from=second, **brief | {"max_timesteps": 8}
    ).directory
    shutil.rmtree(second)
    assert [answers(tal.load(third, column=column)) for column in (0, 1)] == expected
    scales = [
        v for k, v in arrays_of(third).items() if k.startswith("network/") and k.endswith("scales")
    ]
    assert len(scales) == 2 * 6 and any((scale != 1).all() for scale in scales)
    assert tal.evaluate(third, env_name="Task1-v0", num_episodes=1)["column"] == 1
    assert "state_previous_previous_critic_c" in tal.export(third, format="litert")["inputs"]
    with pytest.raises(tal.InputError, match="has 3 columns"):
        tal.load(third, column=3)


def test_a_new_column_reads_the_frozen_one(train):
    first = train(env=Counter).directory
    second = train(env=Counter, progressive_from=first, debug=True).directory
    before = tal.load(second).value([2])
    path, header, arrays, _ = RunFolder(second).latest_checkpoint()
    arrays["previous/network/torsos/critic/mlp/dense/0/1_bias"] += 1
    checkpoints.write(path, header, arrays)
    assert tal.load(second).value([2]) != before


def test_refusals(train):
    source = train(env=Counter).directory
    for values, message in [
        ({"progressive_from": source, "hidden_sizes": [9]}, r"hidden_sizes must stay \(8,\)"),
        ({"progressive_from": source, "env": None, "env_name": "Task0-v0"}, "Only the actions may"),
        ({"progressive_from": source, "init_from": source}, "either"),
        ({"progressive_from": source, "algo": "dqn"}, "cannot apply to dqn"),
        ({"init_from": source / "nothing"}, "holds no run"),
        ({"init_from": source, "skill": 0}, "needs a DIAYN run"),
        ({"checkpoint": "best"}, "needs init_from or progressive_from"),
    ]:
        with pytest.raises(tal.InputError, match=message):
            train(**{"env": Counter, **values})


@pytest.mark.skipif("schedulefreeadamw" not in OPTIMIZERS, reason="new in Keras 3.14")
@pytest.mark.parametrize(
    "more",
    [{"intrinsic": "rnd"}, {"algo": "sac", "warmup_steps": 0, "replay_ratio": 0.375, "n_step": 1}],
)
def test_an_optimizer_that_copies_the_weights_copies_those_of_the_origin(train, more):
    values = {"env": lambda: Counter(action_space=spaces.Box(0, 1)), "debug": True, **more}
    source = train(**values).directory
    slow = {"optimizer": "schedulefreeadamw", "learning_rate": 1e-6, "seed": 1}
    before, after = arrays_of(source), arrays_of(train(**values, **slow, init_from=source))
    changes = [abs(after[name] - before[name]).max() for name in before if name.endswith("kernel")]
    assert 0 < max(changes) < 0.01


def test_actions_never_change_their_meaning_unnoticed(train, capfd):
    def acting_in(space, **more):
        return train(env=lambda: Counter(action_space=space), max_timesteps=8, debug=True, **more)

    source = acting_in(spaces.Box(0, 1, (2,)))
    with pytest.raises(tal.InputError, match=r"acts in Box\(0.0, 1.0.*rescaled"):
        acting_in(spaces.Box(0, 10, (2,)), init_from=source)
    acting_in(spaces.Discrete(2), init_from=source)
    assert "starting anew: policy." in capfd.readouterr().err
