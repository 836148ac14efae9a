"""What an agent is handed at the ends of episodes, on both kinds of environment."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import tests.envs.graph_envs  # noqa: F401
import tf_agents_lite as tal
from tests.envs.playing import play_defined
from tests.support import Counter, episodes
from tf_agents_lite.algorithms.reinforce import Reinforce
from tf_agents_lite.algorithms.reinforce.agent import ReinforceAgent
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import Rollout
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.networks.normalizers import RewardNormalizer


def counter(backend, ending):
    if backend == "gymnasium":
        return {"env": lambda: Counter(3, ending)}
    return {
        "env_name": "GraphCounter-v0",
        "env_kwargs": {"length": 9 if ending == "truncated" else 3},
        "max_episode_steps": None if ending == "terminated" else 3,
    }


@pytest.mark.parametrize("backend", ["graph", "gymnasium"])
@pytest.mark.parametrize("ending", ["terminated", "truncated", "both"])
def test_targets_bootstrap_from_the_final_observation_only_if_truncated(spy, backend, ending):
    run, seen = spy(steps=10, gamma=0.9, gae_lambda=1, **counter(backend, ending))
    (rollout,), (batch,) = seen.rollouts, seen.batches
    assert run.summary["env_backend"] == backend
    assert rollout.inputs["observation"].numpy().ravel().tolist() == [0, 1, 2] * 3 + [0]
    logged = [(row["step"], row["return"], row["length"]) for row in episodes(run.directory)]
    assert logged == [(3, 3, 3), (6, 3, 3), (9, 3, 3)]
    policy = tal.load(run.directory)
    assert abs(policy.value([3.0])) > 0.01
    last = 1 + 0.9 * policy.value([3.0]) * (ending == "truncated")
    targets = [1.9 + 0.81 * last, 1 + 0.9 * last, last] * 3 + [1 + 0.9 * policy.value([1.0])]
    np.testing.assert_allclose(batch.target[:, 0], targets, rtol=1e-5)


@pytest.mark.parametrize(("backend", "memory"), [("graph", "lstm"), ("gymnasium", "gru")])
def test_recurrent_replay_gives_ratios_of_one_and_truncation_keeps_memory(spy, backend, memory):
    run, seen = spy(steps=5, envs=2, updates=2, memory=memory, **counter(backend, "truncated"))
    rollout = seen.rollouts[1]
    assert all(part.numpy().any() for part in rollout.carry.values())
    assert rollout.done[:, 0].numpy().tolist() == [True, False, False, True, False]
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-6)
    policy, state = tal.load(run.directory), None
    for count in range(3):
        _, state = policy.act([count], state)
    assert rollout.final_value[0, 0].numpy() == pytest.approx(policy.value([3], state), abs=1e-6)
    assert policy.value([3], state) != pytest.approx(policy.value([3]), abs=1e-4)


def test_ratios_are_one_while_the_normalisers_move(spy):
    normalised = {"normalize_observations": True, "normalize_rewards": True, "learning_rate": 0.1}
    _, seen = spy(updates=3, env_name="Pendulum-v1", **normalised)
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-5)


def test_the_critic_s_target_is_not_standardised_with_the_advantages(spy):
    _, seen = spy(env=Counter, steps=3, gamma=1, gae_lambda=1, normalize_advantages=True)
    np.testing.assert_allclose(seen.batches[0].target[:, 0], [3, 2, 1], atol=1e-6)
    assert np.std(seen.batches[0].advantage) == pytest.approx(1)


def test_returns_run_across_a_trial(spy):
    trial = {"memory": "gru", "episodes_per_trial": 2, "gamma": 1, "gae_lambda": 1}
    _, seen = spy(steps=8, env=lambda: Counter(2), **trial)
    np.testing.assert_allclose(seen.batches[0].target[:, 0], [4, 3, 2, 1] * 2, rtol=1e-5)


@pytest.mark.parametrize("backend", ["graph", "gymnasium"])
def test_every_environment_of_every_seed_has_its_own_stream(backend):
    starts, env_def = [], find_env("Pendulum-v1", {})
    for seed in (0, 1):
        settings = Reinforce(seed=seed, num_processes=3, env_backend=backend)
        starts += list(training_env(env_def, settings, Shard()).reset(0)[1]["observation"][:, 0])
    assert len(set(map(float, starts))) == 6


def test_evaluation_has_other_streams_than_training(spy, tmp_path):
    run, seen = spy(steps=1, envs=3, seed=1, env_name="Pendulum-v1", env_backend="gymnasium")
    trained = seen.rollouts[0].inputs["observation"][0, :, 0].numpy()
    tal.evaluate(
        run.directory, num_episodes=3, seed=1, max_episode_steps=1, trace=tmp_path / "t.npz"
    )
    assert len({*trained, *np.load(tmp_path / "t.npz")["observation"][:, 0, 0]}) == 6


def test_the_user_s_wrappers_and_time_limit_apply():
    def env():
        return gym.wrappers.TransformReward(Counter(length=99), lambda reward: 5 * reward)

    _, steps = play_defined(find_env(None, {}, env, max_episode_steps=2), [0, 0])
    assert [(step.reward[0], step.truncated[0]) for step in steps] == [(5, False), (5, True)]


def rollout_of(rewards, dones):
    zeros, columns = tf.zeros([len(dones), 1]), (tf.constant(x)[:, None] for x in (rewards, dones))
    return Rollout({}, {}, {}, zeros, zeros, *columns, zeros, tf.constant([100.0]), {})


def test_reinforce_uses_whole_episodes_only():
    agent = ReinforceAgent(None, None, Reinforce(gamma=0.5, normalize_advantages=False))
    batch = agent.prepare(rollout_of([1.0, 2, 3, 4], [False, True, True, False]))
    assert batch.weight[:, 0].numpy().tolist() == [1, 1, 1, 0]
    assert batch.advantage[:3, 0].numpy().tolist() == [2, 2, 3]


def test_rewards_are_scaled_by_the_spread_of_discounted_sums_within_episodes():
    normalizer = RewardNormalizer(0.5, 1)
    normalizer(tf.constant([[2.0], [4], [8]]), tf.constant([[False], [True], [False]]))
    reward, scale = normalizer(tf.constant([[-6.0]]), tf.constant([[False]]))
    spread = np.std([2, 5, 8, -2])
    assert scale.numpy() == pytest.approx(spread)
    assert reward.numpy().item() == pytest.approx(-6 / spread)
