"""One graph serves every seed, and every value of a hyperparameter."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.backend import cache, runtime, traces
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.config.fields import fields_of
from tf_agents_lite.envs import registry
from tf_agents_lite.experiment import trace_keys

pytestmark = pytest.mark.traces_anew

REPLAY = {"warmup_steps": 4, "batch_size": 4, "replay_ratio": 0.25}
SET_UPS = {
    "ppo": {"env_name": "CartPole-v1", "intrinsic": "rnd", "num_minibatches": 1},
    "reinforce": {"env_name": "CartPole-v1", "max_episode_steps": 4, "env_backend": "gymnasium"},
    "dqn": {"env_name": "CartPole-v1", **REPLAY},
    "sac": {"env_name": "examples.cooling:ColdStore-v0", "cost_limit": 1, **REPLAY},
    "a2c": {"env_name": "examples.cooling:ColdStore-v0", "cost_limit": 1},
    "td3": {"env_name": "Pendulum-v1", "env_backend": "gymnasium", **REPLAY},
}


@pytest.fixture
def traced_graphs(monkeypatch):
    """The name of each graph that is traced."""
    names, graph_of = [], traces.graph_of

    def noting(concrete):
        graph = graph_of(concrete)
        names.append(graph and graph.name)
        return graph

    monkeypatch.setattr(traces, "graph_of", noting)
    return names


@pytest.fixture
def like_a_command(monkeypatch):
    monkeypatch.setattr(runtime, "runs_only_installed_code", lambda: True)
    monkeypatch.setattr(trace_keys, "_code", lambda: "this version")
    monkeypatch.setattr(cache, "_in_memory", type(cache._in_memory)())


def hyperparameters(algo, value):
    fields = fields_of(find_algorithm(algo)).values()
    left_out = ("value_loss_coef", "critic_learning_rate") if algo == "reinforce" else ()
    return {x.name: value for x in fields if x.info.variable and x.name not in left_out}


@pytest.mark.parametrize("algo", SET_UPS)
def test_no_seed_or_hyperparameter_is_a_constant_of_a_graph(train, traced_graphs, algo):
    train(algo=algo, **SET_UPS[algo], seed=1, **hyperparameters(algo, 0.125))
    first, traced_graphs[:] = list(traced_graphs), []
    train(algo=algo, **SET_UPS[algo], seed=2, **hyperparameters(algo, 0.25))
    assert traced_graphs == first and first and all(first)


@pytest.mark.parametrize("backend", ["graph", "gymnasium"])
def test_a_run_that_finds_its_graphs_equals_one_that_traces_them(
    train, traced_graphs, request, backend
):
    same = {"env_name": "CartPole-v1", "env_backend": backend, "max_episode_steps": 3}
    same |= {"eval_interval": 1, "eval_episodes": 2}
    alone = train(**same, seed=2, gamma=0.5).summary
    request.getfixturevalue("like_a_command")
    first = train(**same, seed=1, gamma=0.9).summary
    traced_graphs.clear()
    second = train(**same, seed=2, gamma=0.5).summary
    assert not traced_graphs
    assert second["weights"] == alone["weights"] != first["weights"]
    assert second["last_metrics"].keys() == alone["last_metrics"].keys()
    train(**same, seed=2, gamma=0.5, normalize_advantages=True, entropy_schedule="linear")
    assert traced_graphs


def test_the_user_s_code_is_always_traced(train, traced_graphs, like_a_command):
    for _ in range(2):
        traced_graphs.clear()
        train(env_name="CartPole-v1", encoder=lambda _: keras.Sequential([keras.layers.Dense(2)]))
        assert traced_graphs


def test_a_twin_of_a_built_in_id_is_the_user_s_code(
    train, traced_graphs, like_a_command, monkeypatch
):
    train(env_name="CartPole-v1")
    traced_graphs.clear()
    stock = runtime.import_object(registry.GRAPH_ENVS["CartPole-v1"])
    monkeypatch.setitem(registry.GRAPH_ENVS, "CartPole-v1", type("Mine", (stock,), {}))
    train(env_name="CartPole-v1")
    assert traced_graphs


def test_a_call_of_python_outlives_a_collection():
    double = Compute(xla=False).compiled(
        lambda x: tf.numpy_function(lambda y: 2 * y, [x], tf.float32, stateful=False)
    )
    double(np.float32(1))
    gc.collect()
    assert double(np.float32(2)) == 4


def test_equal_graphs_share_a_name_but_not_their_variables(traced_graphs):
    def adder(start, step):
        layer, total = keras.layers.Identity(), tf.Variable(start)
        return Compute(xla=False).compiled(lambda x: total.assign_add(layer(x) * step))

    adders = adder(0.0, 1.0), adder(10.0, 1.0), adder(0.0, 2.0)
    assert [float(add(np.float32(1))) for add in adders * 2] == [1, 11, 2, 2, 12, 4]
    assert traced_graphs[0] == traced_graphs[1] != traced_graphs[2]


def test_a_graph_with_state_of_its_own_is_not_shared():
    def draws():
        draw = Compute(xla=False).compiled(lambda: tf.random.uniform([], seed=1))
        return [float(draw()) for _ in range(2)]

    first = draws()
    assert first == draws() and first[0] != first[1]


def test_a_finished_run_leaves_no_graph_or_variable_behind(train):
    def alive():
        gc.collect()
        return sum(isinstance(x, tf.Graph | tf.Variable) for x in gc.get_objects())

    counts = []
    for seed in range(3):
        train(env_name="CartPole-v1", seed=seed)
        counts.append(alive())
    assert counts[2] == counts[1]
