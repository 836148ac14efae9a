import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, actor_for, assert_same_run, whole_and_stopped
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyInput
from tf_agents_lite.networks import memory
from tf_agents_lite.networks.bptt import recur, unroll
from tf_agents_lite.networks.memory import CELLS
from tf_agents_lite.spaces import EnvSpec

KERAS = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU}


def cell_of(kind):
    cell = CELLS[kind](3)
    cell.build((None, 2))
    return cell


def by_recur(cell, first, inputs):
    flat, keep = tf.reshape(inputs, [-1, 2]), tf.ones([*inputs.shape[:2], 1])
    return recur(cell.matrix(), cell.update, first, flat, keep)[1]


def by_unroll(cell, first, inputs):
    def step(weights, carry, now):
        joined = tf.concat([now[0], carry[0], tf.ones([4, 1])], 1)
        carry = cell.update(joined @ weights[0], carry, 1)
        return carry, [tf.identity(carry[0])]

    return unroll(step, [cell.matrix()], first, [inputs])[1][0]


@pytest.mark.parametrize("run", [by_recur, by_unroll])
@pytest.mark.parametrize("kind", CELLS)
def test_outputs_and_gradients_equal_keras_s(kind, run):
    cell, layer = cell_of(kind), KERAS[kind](3, return_sequences=True)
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
    cell, inputs = cell_of(kind), tf.random.stateless_normal([4, 2, 2], [0, 0])
    starts = tf.constant([[0, 1], [0, 0], [1, 0], [0, 0]]) > 0
    first = [tf.random.stateless_normal([2, 3], [1, i]) for i in range(len(cell.parts))]
    state = begun = dict(zip(cell.parts, first, strict=True))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, first])
        for t in range(4):
            _, state = cell(inputs[t], state, starts[t])
        _, last = cell(tf.reshape(inputs, [8, 2]), begun, tf.reshape(starts, [8]), length=4)
        ends = [tf.add_n(list(each.values())) for each in (state, last)]
    np.testing.assert_allclose(*ends, atol=1e-6)
    for source in (cell.kernel, inputs, *first):
        np.testing.assert_allclose(*(tape.gradient(end, source) for end in ends), atol=1e-5)
    assert not tape.gradient(ends[1], inputs)[:2, 0].numpy().any()


def decisions(starts, **settings):
    spec = EnvSpec(spaces.Box(0, 9, (1,)), spaces.Discrete(2), time_limit=2)
    actor = actor_for(spec, NetworkSettings(**settings))
    if settings.get("meta"):  # it has seen rewards of 0 and 1
        actor.network.reward_input.update(tf.eye(2), tf.ones([2, 2], bool), SINGLE)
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


class Tally(memory.Memory):
    """Its state is a nest of unlike tensors: a matrix of sums, and a count."""

    def state_spec(self):
        return {"sums": (tf.TensorSpec([2, 4]),), "count": tf.TensorSpec([], tf.int32)}

    def call(self, features, state, starts, length=1):
        (sums,), count, outputs = state["sums"], state["count"], []
        for row, is_first in zip(tf.split(features, length), tf.split(starts, length), strict=True):
            count = tf.where(is_first, 0, count) + 1
            sums = tf.where(is_first[:, None, None], 0.0, sums) + tf.reshape(row, [-1, 2, 4])
            outputs.append(tf.reshape(sums, [-1, 8]) / tf.cast(count, tf.float32)[:, None])
        return tf.concat(outputs, 0), {"sums": (sums,), "count": count}


def test_a_memory_s_state_may_be_any_nest(train, tmp_path, monkeypatch):
    monkeypatch.setitem(memory.CELLS, "gru", Tally)
    values = {"env": lambda: Counter(5), "memory": "gru", "log_interval": 1, "debug": True}
    whole, folder = whole_and_stopped(train, tmp_path / "run", at=1, **values)
    policy = tal.load(tal.train(env=values["env"], save_dir=folder, resume=True))
    assert_same_run(whole, folder)
    _, state = policy.act([1.0], policy.act([0.0])[1])
    assert state["actor_count"] == 2 and state["actor_sums_0"].shape == (1, 2, 4)


@pytest.mark.parametrize("network", ["plain", "armwise"])
def test_a_network_is_a_keras_model_that_its_config_rebuilds(network):
    spec = EnvSpec(spaces.Discrete(2), spaces.Discrete(3))
    model = actor_for(spec, NetworkSettings(network=network, memory="lstm", meta=True)).network
    twin = type(model).from_config(json.loads(json.dumps(model.get_config())))
    twin.set_weights(model.get_weights())
    inputs = model.example_inputs() | {"last_action": tf.ones([1, 3]), "time": tf.fill([1], 0.5)}
    ours, theirs = (x(inputs, x.initial_carry(1), training=True) for x in (model, twin))
    assert isinstance(model, keras.Model) and ours.value.numpy() == theirs.value.numpy() != 0
