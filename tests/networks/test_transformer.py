"""The transformer and the linear recurrence: their maths, and the places where a memory is used."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.algorithms.worlds import Secrets
from tests.support import Counter, actor_for, assert_same_run, whole_and_stopped
from tf_agents_lite.backend import litert, onnx_models
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import PolicyInput
from tf_agents_lite.experiment import planning
from tf_agents_lite.networks import transformer
from tf_agents_lite.networks.linear_recurrence import LRU
from tf_agents_lite.networks.transformer import Transformer
from tf_agents_lite.spaces import EnvSpec

UNITS, WINDOW, STEPS, ROWS, FEATURES = 4, 4, 7, 2, 3
KINDS = {"lru": lambda: LRU(UNITS), "transformer": lambda: Transformer(UNITS, WINDOW)}
SETTINGS = {
    "lru": {"memory": "lru", "memory_size": UNITS},
    "transformer": {"memory": "transformer", "memory_size": UNITS, "memory_window": WINDOW},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def resets(*places):
    starts = np.zeros((STEPS, ROWS), bool)
    for place in places:
        starts[place] = True
    return tf.constant(starts)


def whole(layer, inputs, state, starts):
    flat = tf.reshape(inputs, [-1, FEATURES])
    outputs, last = layer(flat, state, tf.reshape(starts, [-1]), length=STEPS)
    return tf.reshape(outputs, [STEPS, ROWS, UNITS]), last


def stepped(layer, inputs, state, starts):
    outputs = []
    for t in range(STEPS):
        output, state = layer(inputs[t], state, starts[t])
        outputs.append(output)
    return tf.stack(outputs), state


def used(kind):
    """A layer with no weight at its first value, and a state that other steps have left."""
    layer, inputs = KINDS[kind](), normal(STEPS, ROWS, FEATURES, seed=1)
    state = {name: tf.zeros([ROWS, *x.shape]) for name, x in layer.state_spec().items()}
    layer(inputs[0], state, resets()[0])
    for seed, weight in enumerate(layer.weights):
        weight.assign_add(0.1 * normal(*weight.shape, seed=seed))
    return layer, whole(layer, inputs, state, resets((5, 1)))[1]


@each_kind
def test_a_sequence_equals_its_single_steps_in_outputs_state_and_gradients(kind, monkeypatch):
    monkeypatch.setattr(transformer, "CHUNK", 3)  # so there are three, and the last is padded
    (layer, state), inputs = used(kind), normal(STEPS, ROWS, FEATURES)
    results = []
    for run in (whole, stepped):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs, last = run(layer, inputs, state, resets((2, 0), (3, 0), (6, 1)))
            loss = tf.reduce_sum(tf.sin(3 * outputs))
        gradients = tape.gradient(loss, [inputs, *layer.weights])
        results.append(tf.nest.flatten([outputs, last, list(map(tf.convert_to_tensor, gradients))]))
    for ours, theirs in zip(*results, strict=True):
        assert ours.numpy().any()
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@each_kind
def test_a_step_depends_on_nothing_later_before_a_reset_or_in_another_row(kind):
    (layer, state), inputs = used(kind), normal(STEPS, ROWS, FEATURES)
    if kind == "lru":
        layer.readout.activation = None  # a ReLU that is off would hide a change
    starts = resets((4, 0))
    before = whole(layer, inputs, state, starts)[0]

    def changed_by(inputs, state):
        is_changed = (whole(layer, inputs, state, starts)[0] != before).numpy().any(2)
        return [np.flatnonzero(steps).tolist() for steps in is_changed.T]

    nudged = lambda place: tf.tensor_scatter_nd_add(inputs, [place], tf.ones([1, FEATURES]))  # noqa: E731
    assert changed_by(nudged([2, 0]), state) == [[2, 3], []]
    assert changed_by(inputs, {name: x + 1 for name, x in state.items()})[0] == [0, 1, 2, 3]
    # A step is in its own entry and the next, and each of those is seen for a window's length.
    reach = WINDOW + 1 if kind == "transformer" else STEPS
    assert changed_by(nudged([0, 1]), state) == [[], list(range(reach))]


def test_attention_is_a_softmax_over_the_window_since_the_reset_and_one_empty_place():
    queries, entries, cache = normal(STEPS, 4, 2), normal(STEPS, 2, seed=1), normal(1, WINDOW, 2)
    bias, position = normal(4, WINDOW, seed=2), [2, 3, 4, 5, 6, 1, 2]
    given = (queries, entries, tf.constant(position, tf.float32)[:, None], cache, bias)
    sums, total, _ = transformer._attend_in_chunks(*given)
    history = np.concatenate([cache[0], entries])
    for t, count in enumerate(np.minimum(position, WINDOW)):
        seen = history[: WINDOW + t + 1][-count:]
        scores = np.pad(queries[t].numpy() @ seen.T + bias[:, -count:], [[0, 0], [0, 1]])
        expected = tf.nn.softmax(scores)[:, :-1] @ seen
        np.testing.assert_allclose(sums[t] / (1 + total[t, :, None]), expected, atol=1e-5)


def test_the_linear_recurrence_sums_its_inputs_times_powers_of_the_eigenvalues():
    (layer, state), inputs = used("lru"), normal(STEPS, ROWS, FEATURES)
    _, last = whole(layer, inputs, state, resets((0, 0), (0, 1)))
    eigenvalue = np.exp(-np.exp(layer.log_decay.numpy()) + 1j * layer.angle.numpy())
    real, imaginary = np.split(layer.projection(inputs).numpy(), 2, 2)
    powers = eigenvalue ** np.arange(STEPS)[::-1, None, None]
    expected = np.sqrt(1 - abs(eigenvalue) ** 2) * (powers * (real + 1j * imaginary)).sum(0)
    found = last["real"].numpy() + 1j * last["imaginary"].numpy()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_huge_scores_stay_finite_and_reach_neither_the_future_nor_beyond_the_window():
    (layer, state), inputs = used("transformer"), 1e3 * normal(STEPS, ROWS, FEATURES)
    outputs, expected = (run(layer, inputs, state, resets())[0] for run in (whole, stepped))
    assert np.isfinite(outputs).all()
    np.testing.assert_allclose(outputs, expected, rtol=1e-3, atol=0.1)


@each_kind
def test_a_rollout_s_first_ratios_are_1_across_rollouts_and_trials(kind, spy):
    trials = {"env": lambda: Counter(3), "meta": True, "episodes_per_trial": 2}
    _, seen = spy(steps=4, envs=2, updates=3, **trials, **SETTINGS[kind])
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-6)


@each_kind
def test_litert_acts_as_tensorflow_does(kind):
    spec = EnvSpec(spaces.Box(-9, 9, (2,)), spaces.Discrete(2))
    actor = actor_for(spec, NetworkSettings(shared_network=True, **SETTINGS[kind]))
    state = {name: part.numpy() for name, part in actor.initial_state(2).items()}

    def step(state, observation):
        given = PolicyInput({"observation": observation}, None, tf.constant([False, False]))
        return actor.step(state, given).state

    seen = normal(3, 2, 2).numpy()
    lite = litert.LiteFunction(step, (state, seen[0]), list(actor.weights.values()))
    for observation in seen:
        expected, state = step(state, observation), lite(state, observation)
        for name, part in expected.items():
            np.testing.assert_allclose(state[name], part, atol=1e-5)


@each_kind
def test_a_run_resumes_exactly_and_is_traced_and_exported(kind, train, tmp_path):
    values = {"env": lambda: Counter(5), "shared_network": True, "debug": True} | SETTINGS[kind]
    whole, folder = whole_and_stopped(train, tmp_path / "run", at=1, log_interval=1, **values)
    run = tal.train(env=values["env"], save_dir=folder, resume=True)
    assert_same_run(whole, folder)

    tal.evaluate(run, env=values["env"], num_episodes=1, trace=tmp_path / "trace.npz")
    trace = np.load(tmp_path / "trace.npz")
    traced = {name.removeprefix("memory_actor_") for name in trace if name.startswith("memory_")}
    assert traced == KINDS[kind]().state_spec().keys() - {"cache"}

    for name in ("p.onnx", "p.keras"):
        tal.export(run, output=tmp_path / name)
    model = keras.saving.load_model(tmp_path / "p.keras")
    for serve in (model, onnx_models.load((tmp_path / "p.onnx").read_bytes())):
        inputs = {k: np.zeros([1, *x.shape[1:]], x.dtype) for k, x in model.input.items()}
        for t, value in enumerate(trace["value"].ravel()):
            outputs = serve(inputs | {"observation": np.float32([[t]])})
            inputs |= {k: np.array(outputs[f"next_{k}"]) for k in inputs if k.startswith("state_")}
            assert float(outputs["value"][0]) == pytest.approx(value, rel=1e-3, abs=1e-4)


def test_each_of_several_agents_has_its_own_cache(train):
    run = train(
        env=Secrets, max_timesteps=8, shared_network=True, debug=True, **SETTINGS["transformer"]
    )
    state = tal.load(run)._actor.initial_state(1)
    assert state["agent1_actor_cache"].shape == (1, WINDOW, math.ceil(UNITS / 2))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"env_name": "Pendulum-v1"}, {"memory_window": 200}),
        ({"env_name": "CartPole-v1"}, {"memory_window": 256}),
        ({"env_name": "CartPole-v1", "memory_window": 500}, {"memory_window": 500}),
        ({"env_name": "Harlow-v0", "episodes_per_trial": 2}, {"memory_window": 12}),
        ({"env_name": "EasyBandit-v0"}, {"network": "plain", "preset": "meta"}),
    ],
)
def test_the_window_follows_the_trial(given, expected):
    settings = planning.make_plan(planning.gather(given | {"memory": "transformer"})).settings
    assert {name: getattr(settings, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"memory": "lru", "network": "armwise"}, "needs --memory=lstm or gru"),
        ({"memory": "lru", "memory_window": 8}, "needs --memory=transformer"),
    ],
)
def test_what_cannot_apply_is_refused(given, message):
    with pytest.raises(tal.InputError, match=message):
        planning.make_plan(planning.gather(given | {"env_name": "EasyBandit-v0"}))
