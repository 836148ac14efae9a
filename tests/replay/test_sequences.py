"""The batches that a memory learns from, beside what the policy was given when it acted."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import learner_for
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.off_policy.sequences import Sequences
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


def test_a_sequence_whose_burn_in_has_expired_does_not_count():
    _, batch = batch_from_every_row(played(replay_size=ENVS * (STEPS - 2))[0])
    # Steps 0 and 1 have expired. Step 5 needs step 2's memory, and step 3's stack of two frames.
    assert (batch.weight.numpy()[: ENVS * STEPS : ENVS] > 0).tolist() == [False] * 5 + [True] * 9
