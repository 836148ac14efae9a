"""The batches that a memory learns from, beside what the policy was given when it acted."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import learner_for
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.off_policy.sequences import Sequences
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.data import PolicyInput, Trajectory
from tf_agents_lite.spaces import EnvSpec

ENVS, STEPS = 2, 14


def played(**settings):
    """An agent whose replay holds episodes of 9 steps, and then some of 1 and more. Also returns
    the Q-values with which it acted on each observation. All observations differ."""
    sizes = {"hidden_sizes": (4,), "memory": "lstm", "memory_size": 3, "burn_in": 2, "n_step": 2}
    sizes |= {"batch_size": 4 * ENVS * STEPS, "replay_size": 100, "frame_stack": 2}
    spec = EnvSpec(spaces.Box(-9, 9, (1,)), spaces.Discrete(3))
    agent = learner_for(spec, DQN(normalize_observations=False, **sizes | settings))
    rng, policy = np.random.default_rng(0), agent.collect_policy
    seen = rng.normal(size=(STEPS, ENVS, 1)).astype(np.float32)
    ends = np.zeros((STEPS, ENVS), bool)
    ends[8], ends[9, 0], ends[-1] = True, True, True
    state, infos, values = policy.initial_state(ENVS), [], {}
    for t in range(STEPS):
        given = PolicyInput({"observation": tf.constant(seen[t])}, 0, tf.constant(ends[t - 1]))
        q = agent.actor.step(state, given).parameters["action"].numpy()
        values |= dict(zip(seen[t, :, 0], q, strict=True))
        state, _, info = policy.act(state, given, np.float32(rng.random((ENVS, 4))))
        infos.append(info)
    info = tf.nest.map_structure(lambda *parts: tf.stack(parts), *infos)
    ends, finals = tf.constant(ends), {"observation": tf.constant(seen)}
    agent.replay.add(Trajectory(info, tf.ones(ends.shape), ends, ends, (), finals, {}, {}))
    return agent, values


def batch_from_every_row(agent):
    sequences = Sequences(agent.settings, agent.replay.buffer, agent.network)
    paths = sequences.paths(tf.range(ENVS * STEPS, dtype=tf.int64))
    return paths[0].numpy(), sequences.batch(paths, 1.0)


def test_the_memory_is_what_the_policy_had_and_every_step_counts_alike():
    agent, acted_with = played()
    rows, batch = batch_from_every_row(agent)
    history, counts = batch.history, batch.weight.numpy() > 0
    q = agent.network(history.inputs, history.carry, length=history.length).parameters["action"]
    for inputs, places in (
        (batch.inputs, history.places),
        (batch.next_inputs, history.next_places),
    ):
        expected = [acted_with[x] for x in inputs["observation"].numpy()[counts, -1, 0]]
        np.testing.assert_allclose(q.numpy()[places][counts], expected, atol=1e-6)
    assert np.bincount(rows, batch.weight) == pytest.approx([4] * ENVS * STEPS)


@pytest.mark.parametrize(
    "memory",
    [
        {"memory": "transformer", "memory_window": 3},
        {"memory": "lru", "burn_in": 2, "meta_products": True, "clip_rewards": True},
    ],
)
def test_a_meta_policy_is_replayed_with_the_rewards_times_and_trials_that_it_had(memory):
    spec = EnvSpec(spaces.Box(-9, 9, (2,)), spaces.Discrete(3), time_limit=3)
    sizes = {"hidden_sizes": (4,), "memory_size": 4, "batch_size": 4 * 12, "n_step": 1}
    trials = {"meta": True, "episodes_per_trial": 2, "normalize_observations": False}
    agent = learner_for(spec, DQN(**sizes, **trials, **memory))
    rng, actor = np.random.default_rng(0), agent.actor
    seen, finals = tf.constant(rng.normal(size=(2, 12, 1, 2)), tf.float32)
    rewards = tf.constant(rng.normal(size=(12, 1)) * 3, tf.float32)
    ends = tf.range(12)[:, None] % 3 == 2  # each at the time limit
    agent.network.reward_input.update(rewards, ends | True, SINGLE)  # as `learn` will again

    def q_values(state, given):
        return actor.step(state, given).parameters["action"][0]

    state, infos, now, later = actor.initial_state(1), [], [], {}
    for t in range(12):
        given = PolicyInput({"observation": seen[t]}, rewards[t - 1], ends[t - 1])
        now.append(q_values(state, given))
        state, _, info = agent.collect_policy.act(state, given, np.float32(rng.random((1, 4))))
        infos.append(info)
        if t % 6 == 5:  # only a trial's end is bootstrapped from the final observation
            later[t] = q_values(state, PolicyInput({"observation": finals[t]}, rewards[t], ends[0]))
    info = tf.nest.map_structure(lambda *parts: tf.stack(parts), *infos)
    outcome = (
        rewards,
        ends,
        ends & False,
        (),
        {"observation": finals},
        {"length": 0 * rewards},
        {},
    )
    agent.learn(Trajectory(info, *outcome), *tf.constant([0, 1], tf.int64))

    sequences = Sequences(agent.settings, agent.replay.buffer, agent.network)
    history = sequences.batch(sequences.paths(tf.range(12, dtype=tf.int64)), 1.0).history
    q = agent.network(history.inputs, history.carry, length=history.length).parameters["action"]
    np.testing.assert_allclose(q.numpy()[history.places[:12]], now, atol=1e-6)
    expected = [later[t] if t in later else now[t + 1] for t in range(12)]
    np.testing.assert_allclose(q.numpy()[history.next_places[:12]], expected, atol=1e-6)
    assert "actor_cache" not in agent.replay.buffer.read(range(1))


def test_a_sequence_whose_burn_in_has_expired_does_not_count():
    _, batch = batch_from_every_row(played(replay_size=ENVS * (STEPS - 2))[0])
    # Steps 0 and 1 have expired. Step 5 needs step 2's memory, and step 3's stack of two frames.
    assert (batch.weight.numpy()[: ENVS * STEPS : ENVS] > 0).tolist() == [False] * 5 + [True] * 9
