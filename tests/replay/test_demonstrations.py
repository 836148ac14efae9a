"""Demonstrations in the replay, from our files and from Minari."""

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import tf_agents_lite as tal
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import ROOT, Counter, assert_same_run
from tf_agents_lite.algorithms.td3.agent import TD3Agent
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.logs.demonstrations import read_demonstrations, replay_rows
from tf_agents_lite.spaces import EnvSpec

ACTIONS = spaces.Box(0, 10, (1,))
# A terminated episode, then a truncated one.
SHOWN = {
    "observation": np.float32([[11], [12], [21], [22], [23]]),
    "action": np.float32([[0], [5], [10], [2.5], [5]]),
    "reward": np.float32([1, 2, 4, 8, 16]),
    "terminated": np.array([False, True, False, False, False]),
    "truncated": np.array([False, False, False, False, True]),
}
TD3 = {"algo": "td3", "env": lambda: Counter(action_space=ACTIONS), "debug": True}


@pytest.fixture
def shown(tmp_path):
    np.savez(tmp_path / "shown.npz", **SHOWN)
    return tmp_path / "shown.npz"


@pytest.fixture
def in_minari(tmp_path, monkeypatch, recwarn):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    episodes = [
        EpisodeBuffer(
            observations=np.float32([*SHOWN["observation"][rows], [99]]),
            actions=SHOWN["action"][rows],
            rewards=SHOWN["reward"][rows],
            terminations=SHOWN["terminated"][rows],
            truncations=SHOWN["truncated"][rows],
        )
        for rows in (slice(2), slice(2, 5))
    ]
    both = {"observation_space": Counter.observation_space, "action_space": ACTIONS}
    minari.create_dataset_from_buffers("counter/shown-v0", episodes, **both)
    return "minari:counter/shown-v0"


@pytest.mark.parametrize("prioritized", [False, True])
def test_they_are_sampled_as_the_transitions_that_they_were(train, shown, monkeypatch, prioritized):
    kept = []
    monkeypatch.setattr(TD3Agent, "update", lambda _, batch, *rest: kept.append(batch) or {})
    values = {"n_step": 2, "gamma": 0.5, "frame_stack": 2, "normalize_rewards": False}
    values |= {"max_timesteps": 8, "warmup_steps": 13, "replay_ratio": 0.125, "batch_size": 200}
    train(demonstrations=shown, prioritized_replay=prioritized, **TD3, **values)
    (batch,) = kept  # the run's own 8 steps would not have ended the warm-up
    later = batch.next_inputs["observation"][:, 1, 0] * np.sign(batch.discount)
    columns = [batch.inputs["observation"][..., 0], batch.action["action"], batch.reward]
    table = np.column_stack([*columns, batch.discount, later])[batch.weight.numpy() > 0]
    assert {tuple(row) for row in table if row[1] > 10} == {
        (11, 11, -1, 1 + 0.5 * 2, 0, 0),
        (11, 12, 0, 2, 0, 0),
        (21, 21, 1, 4 + 0.5 * 8, 0.25, 23),
        (21, 22, -0.5, 8, 0.5, 23),
    }


def test_a_recorded_truncation_is_bootstrapped_from_its_final_observation(
    train, tmp_path, monkeypatch
):
    kept, path = [], tmp_path / "recorded.npz"
    env = lambda: Counter(3, "truncated", action_space=ACTIONS)  # noqa: E731
    tal.record(lambda seen: [10], env=env, num_episodes=2, output=path)
    monkeypatch.setattr(TD3Agent, "update", lambda _, batch, *rest: kept.append(batch) or {})
    values = {"n_step": 1, "gamma": 0.5, "max_timesteps": 8, "warmup_steps": 0, "batch_size": 200}
    train(
        demonstrations=path,
        **TD3 | {"env": lambda: Counter(99, reward=0, action_space=ACTIONS)},
        **values,
        replay_ratio=0.125,
    )
    (batch,) = kept
    columns = [batch.inputs["observation"], batch.next_inputs["observation"], batch.discount]
    table = np.column_stack(columns)[(batch.weight * batch.reward).numpy() > 0]
    assert set(map(tuple, table)) == {(0, 1, 0.5), (1, 2, 0.5), (2, 3, 0.5)}


def test_a_file_without_final_observations_opens_as_it_did():
    path = ROOT / "tests/replay/format_3/pendulum.npz"
    rows = replay_rows(read_demonstrations(str(path), find_env("Pendulum-v1", {}).spec), False)
    assert rows["done"].tolist() == [False, False, False, True] * 2
    assert np.array_equal(rows["observation"], np.load(path)["observation"])


def test_minari_data_without_infos_forbids_no_action(in_minari):
    spec = find_env("Taxi-v4", {}).spec
    ends = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=[1, 2, 3], actions=[0, 5], rewards=[-1, -10], **ends)
    both = {"observation_space": spec.observation_space, "action_space": spec.action_space}
    minari.create_dataset_from_buffers("taxi/shown-v0", [episode], **both)
    arrays = read_demonstrations("minari:taxi/shown-v0", spec)
    assert arrays["action_mask"].shape == (2, 6) and arrays["action_mask"].all()


def test_minari_s_costs_are_those_of_its_steps_and_not_of_the_reset(in_minari):
    spec = find_env("FrozenLake-v1", {}).spec
    steps = {"observations": [0, 1, 2], "actions": [2, 2], "rewards": [0, 0]}
    ends = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(**steps, **ends, infos={"cost": np.float32([0, 3, 5])})
    both = {"observation_space": spec.observation_space, "action_space": spec.action_space}
    minari.create_dataset_from_buffers("lake/shown-v0", [episode], **both)
    assert read_demonstrations("minari:lake/shown-v0", spec)["cost"].tolist() == [3, 5]


def test_a_run_with_them_and_correlated_noise_resumes_exactly(train, shown, tmp_path):
    values = TD3 | {"demonstrations": shown, "noise_correlation": 0.5, "max_timesteps": 24}
    values |= {"replay_ratio": 0.125, "batch_size": 8}
    whole = train(**values | KEEP_ALL).directory
    parted = rewound(whole, tmp_path / "parted", 16)
    tal.train(env=TD3["env"], save_dir=parted, resume=True)
    assert_same_run(whole, parted)


def test_minari_gives_what_our_own_file_gives_and_serves_cloning(in_minari, train):
    arrays = read_demonstrations(in_minari, EnvSpec(Counter.observation_space, ACTIONS))
    assert arrays.pop("final_observation").tolist() == [[99], [99]]
    assert {k: v.tolist() for k, v in arrays.items()} == {k: v.tolist() for k, v in SHOWN.items()}
    run = train(**TD3 | {"algo": "bc"}, demonstrations=in_minari, num_minibatches=1)
    assert run.summary["timesteps"] == 16


def test_those_that_do_not_fit_are_refused(in_minari, shown, train):
    few = {"replay_size": 4, "num_steps": 1, "num_processes": 1}
    wider = {"env": lambda: Counter(action_space=spaces.Box(0, 10, (2,)))}
    for settings, message in [
        ({"demonstrations": shown, **few}, "replay_size is 4, but .* has 5 steps"),
        ({"demonstrations": shown, **wider}, "does not fit the environment: action has the shape"),
        ({"demonstrations": in_minari, **wider}, "does not fit the environment: it has Box"),
        ({"demonstrations": "minari:counter/other-v0"}, "no local Minari data set"),
    ]:
        with pytest.raises(tal.InputError, match=message):
            train(**TD3 | settings)
