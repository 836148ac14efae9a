import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import SMALL, Quiz
from tf_agents_lite.backend.litert import LiteFunction
from tf_agents_lite.policies import step_function
from tf_agents_lite.runs import checkpoints

META = {"memory": "lstm", "memory_size": 4, "meta": True, "network": "armwise"}


@pytest.fixture(scope="module")
def bandit(tmp_path_factory):
    task = {"env_name": "IndependentBandit-v0", "env_kwargs": {"arms": 3, "pulls": 4}}
    folder = tmp_path_factory.mktemp("bandit")
    return tal.train(**SMALL, **META, **task, debug=True, save_dir=folder).directory


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    def env():
        seen = iter([98.0, 102.0] * 100)
        return Quiz(spaces.Box(0, 200, (1,)), lambda _: [next(seen)], spaces.Discrete(3, start=-1))

    folder = tmp_path_factory.mktemp("plain")
    return tal.train(**SMALL, env=env, debug=True, save_dir=folder).directory


def test_the_normaliser_travels_with_the_policy_and_acting_leaves_it_alone(plain, tmp_path):
    path, header, arrays, _ = checkpoints.read(plain / "checkpoints/step_16.npz")
    moments = "network/preprocessor/moments/observation"
    arrays |= {f"{moments}/3_center": np.float32([100]), f"{moments}/4_spread": np.float32([2])}
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "config.yaml").touch()
    checkpoints.write(tmp_path / "checkpoints" / path.name, header, arrays)
    policy = tal.load(tmp_path)
    before = policy.get_weights()
    layer = "network/torsos/critic/mlp/dense/0"
    hidden = np.tanh(1.0 * arrays[f"{layer}/0_kernel"][0] + arrays[f"{layer}/1_bias"])
    value = hidden @ arrays["network/value/0_kernel"] + arrays["network/value/1_bias"]
    assert policy.value([102.0]) == pytest.approx(value[0] * arrays["value_scale"], rel=1e-4)
    assert all(map(np.array_equal, before, policy.get_weights()))


def test_one_observation_or_a_batch_and_masks(plain):
    policy = tal.load(plain, seed=0)
    assert policy.action_space.contains(policy.act([100.0])[0])
    batch = np.full((200, 1), 100.0)
    assert set(policy.act(batch, deterministic=False)[0]) == {-1, 0, 1}
    masks = np.tile([1, 0, 0], (200, 1))
    assert set(policy.act(batch, deterministic=False, action_mask=masks)[0]) == {-1}
    assert policy.action_probabilities([100.0], action_mask=[0, 0, 1]).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observation": [np.nan]}, "NaN"),
        ({"observation": [1.0, 2.0]}, "shape"),
        ({"observation": [1.0], "action_mask": [0, 0, 0]}, "allows no action"),
        ({"observation": [1.0], "action_mask": [1]}, "does not fit"),
        ({"observation": ([1.0], {})}, "the observation alone"),
        ({"observation": [1.0], "state": 3}, "state must be"),
    ],
)
def test_bad_arguments_are_named(plain, arguments, message):
    with pytest.raises(tal.InputError, match=message):
        tal.load(plain).act(**arguments)


@pytest.mark.acts_in_litert
@pytest.mark.parametrize("rows", [1, 2])  # through LiteRT, and through TensorFlow
def test_acting_does_not_grow_memory(plain, rows):
    policy, sizes = tal.load(plain), []
    for _ in range(2):
        for step in range(10_000 // rows**2):
            policy.act([[float(step)]] * rows)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] - sizes[0] < 2**20 // rows


@pytest.mark.acts_in_litert
def test_one_observation_goes_through_litert_to_the_answer_of_a_batch(bandit, monkeypatch):
    calls, call = [], LiteFunction.__call__
    monkeypatch.setattr(LiteFunction, "__call__", lambda *given: calls.append(1) or call(*given))
    alone, together = tal.load(bandit), tal.load(bandit)
    state = states = None
    for reward in (1, 0, 1):
        assert alone.value(0, state, reward) == pytest.approx(
            together.value([0, 0], states, reward)[0], abs=1e-5
        )
        state, states = alone.act(0, state, reward)[1], together.act([0, 0], states, reward)[1]
        for name, rows in states.items():
            np.testing.assert_allclose(state[name], rows[:1], atol=1e-5)
    assert len(calls) == 6


@pytest.mark.acts_in_litert
def test_a_policy_serves_many_threads_and_follows_changes_to_its_model(plain):
    policy, observations = tal.load(plain), np.linspace(90, 110, 2000)[:, None]
    with ThreadPoolExecutor(4) as threads:
        values = list(threads.map(policy.value, observations))
    np.testing.assert_allclose(values, policy.value(observations), atol=1e-5)
    model = policy.model
    model.set_weights([0 * weight for weight in model.get_weights()])
    assert values[0] != 0 == policy.value(observations[0])


@pytest.mark.acts_in_litert
def test_one_observation_is_sampled_with_the_probabilities_that_are_reported(train):
    run = train(env_name="CartPole-v1", learning_rate=1, max_timesteps=32, debug=True)
    policy, seen = tal.load(run, seed=0), [0, 0, 0.1, 0.5]
    chances = policy.action_probabilities(seen)
    assert chances.max() > 0.95  # taken for logits, these would be at most 0.73
    actions = [policy.act(seen, deterministic=False)[0] for _ in range(1000)]
    assert np.mean(actions) == pytest.approx(chances[1], abs=0.03)


def test_many_batch_sizes_reach_the_network_as_few(bandit, monkeypatch):
    policy, rewards, sizes = tal.load(bandit), np.linspace(0, 1, 200), set()
    traced = step_function.traced

    def noting_sizes(*arguments, **keywords):
        function = traced(*arguments, **keywords)
        return lambda given: sizes.add(len(given[1])) or function(given)

    monkeypatch.setattr(step_function, "traced", noting_sizes)
    _, state = policy.act(np.zeros(200, int))
    whole = policy.value(np.zeros(200, int), state, rewards)
    sizes.clear()
    for size in range(65, 129):
        part = {name: rows[:size] for name, rows in state.items()}
        values = policy.value(np.zeros(size, int), part, rewards[:size])
        np.testing.assert_allclose(values, whole[:size], rtol=1e-4, atol=1e-6)
    assert sizes == {80, 96, 112, 128}


def test_a_meta_policy_needs_rewards_and_mentions_its_horizon(bandit, capfd):
    policy = tal.load(bandit)
    _, state = policy.act(0)
    with pytest.raises(tal.InputError, match="needs reward="):
        policy.act(0, state)
    assert policy.value(0, state, reward=1) != policy.value(0, state, reward=0)
    for _ in range(6):
        _, state = policy.act(0, state, reward=1)
    assert capfd.readouterr().err.count("trained on episodes of 4 steps") == 1


def test_rows_start_anew_by_themselves(bandit):
    policy = tal.load(bandit)
    _, state = policy.act([0, 0, 0])
    starts = {"episode_start": [False, True, False], "trial_start": [False, False, True]}
    values = policy.value([0, 0, 0], state, reward=1, **starts)
    assert np.isclose(values, policy.value(0)).tolist() == [False, True, True]


def test_an_armwise_policy_plays_any_number_of_arms(bandit):
    assert tal.load(bandit, arms=7).action_probabilities(0) == pytest.approx([1 / 7] * 7)
    result = tal.evaluate(bandit, env_kwargs={"arms": 7}, num_episodes=5, baselines=False)
    assert result["env_kwargs"] == {"arms": 7, "pulls": 4}
