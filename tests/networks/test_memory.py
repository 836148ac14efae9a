import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.data import PolicyInput
from tf_agents_lite.networks.bptt import recur, unroll
from tf_agents_lite.networks.memory import CELLS
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.spaces import EnvSpec

KERAS = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU}


def by_recur(cell, first, inputs):
    return recur(cell, first, inputs, tf.ones(inputs.shape[:2]))[1]


def by_unroll(cell, first, inputs):
    def step(weights, carry, now):
        joined = tf.concat([now[0], carry[0], tf.ones([4, 1])], 1)
        carry = cell.update(joined @ weights[0], carry, 1)
        return carry, [tf.identity(carry[0])]

    return unroll(step, [cell.matrix()], first, [inputs])[1][0]


@pytest.mark.parametrize("run", [by_recur, by_unroll])
@pytest.mark.parametrize("kind", CELLS)
def test_outputs_and_gradients_equal_keras_s(kind, run):
    cell, layer = CELLS[kind](2, 3), KERAS[kind](3, return_sequences=True)
    cell.kernel.assign(tf.random.stateless_normal(cell.kernel.shape, [2, 2]))
    inputs = tf.random.stateless_normal([5, 4, 2], [0, 0])  # time, batch, features
    first = [tf.random.stateless_normal([4, 3], [1, i]) for i in range(len(cell.parts))]
    layer.build((4, 5, 2))
    kernel = cell.kernel.numpy()
    bias = kernel[5] if kind == "lstm" else np.stack([kernel[5], 0 * kernel[5]])
    layer.set_weights([kernel[:2], kernel[2:5], bias])

    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, first])
        ours = tf.transpose(run(cell, first, inputs), [1, 0, 2])
        theirs = layer(tf.transpose(inputs, [1, 0, 2]), first)
        losses = [tf.reduce_sum(tf.sin(3 * outputs)) for outputs in (ours, theirs)]
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    d_kernel = np.vstack(tape.gradient(losses[1], layer.weights))[:6]
    np.testing.assert_allclose(tape.gradient(losses[0], cell.kernel), d_kernel, atol=1e-4)
    for source in (inputs, *first):
        np.testing.assert_allclose(*(tape.gradient(loss, source) for loss in losses), atol=1e-4)


@pytest.mark.parametrize("kind", CELLS)
def test_a_sequence_with_resets_equals_its_single_steps(kind):
    cell, inputs = CELLS[kind](2, 3), tf.random.stateless_normal([4, 2, 2], [0, 0])
    keep = tf.constant([[1.0, 0], [1, 1], [0, 1], [1, 1]])
    first = carry = [tf.random.stateless_normal([2, 3], [1, i]) for i in range(len(cell.parts))]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, first])
        for t in range(4):
            carry, _ = recur(cell, carry, inputs[t : t + 1], keep[t : t + 1])
        ends = [tf.add_n(carry), tf.add_n(recur(cell, first, inputs, keep)[0])]
    np.testing.assert_allclose(*ends, atol=1e-6)
    for source in (cell.kernel, inputs, *first):
        np.testing.assert_allclose(*(tape.gradient(end, source) for end in ends), atol=1e-5)
    assert not tape.gradient(ends[1], inputs)[:2, 0].numpy().any()


def decisions(starts, **settings):
    spec = EnvSpec(spaces.Box(0, 9, (1,)), spaces.Discrete(2), time_limit=2)
    actor = Actor(spec, NetworkSettings(**settings))
    state, made = actor.initial_state(1), []
    for t, start in enumerate(starts):
        seen = {"observation": tf.constant([[t % 2 + 1.0]])}
        made.append(actor.step(state, PolicyInput(seen, tf.ones(1), tf.constant([start])), None))
        state = made[-1].state
    return made


@pytest.mark.parametrize(("per_trial", "period"), [(1, 2), (2, 4)])
def test_memory_and_meta_inputs_run_across_a_trial_and_no_further(per_trial, period):
    made = decisions([True, False] * 4, memory="gru", meta=True, episodes_per_trial=per_trial)
    values = [decision.value.numpy().item() for decision in made]
    assert len(set(values)) == period
    assert values[:-period] == values[period:]
    assert [d.inputs["time"].numpy().item() for d in made] == [
        t % period / period for t in range(8)
    ]
    assert [d.inputs["last_reward"].numpy().item() for d in made] == [
        t % period > 0 for t in range(8)
    ]


def test_no_frame_stack_spans_a_reset():
    made = decisions([True, False, False, True], frame_stack=3)
    stacks = [decision.inputs["observation"].numpy().ravel().tolist() for decision in made]
    assert stacks == [[1, 1, 1], [1, 1, 2], [1, 2, 1], [2, 2, 2]]
