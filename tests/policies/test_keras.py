"""`policy.model` and the .keras file compute what the policy does, with none of our classes."""

import json
import zipfile

import keras
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.algorithms.worlds import Secrets
from tests.networks.test_graphs import Follow
from tests.support import Counter, Quiz
from tf_agents_lite.policies.export import input_specs, serve

RICH = spaces.Dict(
    grid=spaces.Box(0, 3, (5, 5), np.uint8),
    camera=spaces.Box(0, 255, (32, 32), np.uint8),
    word=spaces.Discrete(2000),
    pair=spaces.MultiDiscrete([2, 3], start=[1, 0]),
    place=spaces.Box(-1, 1, (2,)),
    action_mask=spaces.MultiBinary(5),
)
ACTIONS = spaces.Dict(
    choice=spaces.MultiDiscrete([2, 3]),
    bits=spaces.MultiBinary(2),
    turn=spaces.Box(-2, 3, (2,)),
    count=spaces.Box(0, 9, (1,), np.int64),
)


def rich():
    return Quiz(
        RICH, lambda _: RICH.sample() | {"action_mask": [1, 1, 1, 0, 1]}, ACTIONS, lambda x, _: x
    )


def aiming():
    return Quiz(spaces.Discrete(2), lambda x: x, spaces.Box(-1, 1, (2,)), lambda x, _: x)


MEMORY = {"memory_size": 4, "meta": True}
CASES = {
    "rich": {"env": rich, "memory": "lstm", "frame_stack": 2, "episodes_per_trial": 2, **MEMORY},
    "angular": {"env": aiming, "box_policy": "angular", "layer_norm": True, "activation": "relu"},
    "dqn": {
        "env": Counter,
        "algo": "dqn",
        "warmup_steps": 0,
        "replay_ratio": 0.25,
        "allowed_actions": [1],
    },
    "armwise": {"env_name": "TwoStep-v0", "network": "armwise", "memory": "gru", **MEMORY},
    "agents": {"env": Secrets, "share_parameters": True, "memory": "gru", "memory_size": 4},
    "skills": {"env": Counter, "intrinsic": "diayn", "activation": "silu", "batch_norm": True},
    "columns": {"env": Counter, "activation": "elu"},
}


@pytest.mark.parametrize("case", CASES)
def test_the_file_holds_only_keras_s_classes_and_computes_what_the_policy_does(
    case, train, tmp_path
):
    values = CASES[case] | {"debug": True, "max_timesteps": 8}
    run = train(**values, **{"progressive_from": train(**values)} if case == "columns" else {})
    assert tal.export(run, output=tmp_path / "p.keras")["format"] == "keras"
    with zipfile.ZipFile(tmp_path / "p.keras") as file:
        assert "tf_agents_lite" not in json.dumps(json.loads(file.read("config.json")))
    model, actor = keras.saving.load_model(tmp_path / "p.keras"), tal.load(run)._actor
    random, specs = np.random.default_rng(0), input_specs(actor)
    inputs = {k: np.zeros((3, *x.shape[1:]), x.dtype.as_numpy_dtype) for k, x in specs.items()}
    for _ in range(4):
        for name in (name for name in specs if not name.startswith("state_")):
            inputs[name] = random.integers(2, size=inputs[name].shape).astype(inputs[name].dtype)
        found = model(inputs if len(inputs) > 1 else inputs["observation"])
        expected = serve(actor, keras.tree.map_structure(keras.ops.convert_to_tensor, inputs))
        assert all(found.pop("input_is_finite")) and found.keys() == expected.keys()
        for name, part in expected.items():
            np.testing.assert_allclose(found[name], part, rtol=1e-5, atol=1e-6, err_msg=name)
        inputs |= {k[5:]: v.numpy() for k, v in found.items() if k.startswith("next_")}


def test_the_model_answers_as_act_and_value_do_and_a_format_wins_over_a_name(
    train, tmp_path, capsys
):
    run = train(env=Counter)
    policy, batch = tal.load(run), np.float32([[0], [1], [7]])
    policy.model.summary()
    assert "dense" in capsys.readouterr().out
    for inputs in (batch, {"observation": batch}):
        outputs = policy.model.predict(inputs, verbose=0)
        assert outputs["action"].tolist() == policy.act(batch)[0].tolist()
        np.testing.assert_allclose(outputs["value"], policy.value(batch), rtol=1e-5)
    tal.export(run, output=tmp_path / "p.keras", format="saved_model")
    assert (tmp_path / "p.keras" / "saved_model.pb").exists()


@pytest.mark.parametrize("endpoint", ["serve", "serving_default"])
def test_a_saved_model_of_several_inputs_works_as_a_keras_layer(train, endpoint):
    run = train(env=Counter, frame_stack=2, max_timesteps=8, debug=True)
    signature, policy = tal.export(run), tal.load(run)
    inputs = {k: np.ones((1, *x["shape"][1:]), x["dtype"]) for k, x in signature["inputs"].items()}
    outputs = keras.layers.TFSMLayer(signature["output"], call_endpoint=endpoint)(inputs)
    assert outputs["value"].numpy() == pytest.approx(policy.value([[1.0]]), 1e-5)


def test_a_graph_network_is_refused_with_a_format_that_holds_it(train, tmp_path):
    run = train(
        env=Follow, pick_node=True, graph_rounds=0, graph_width=2, max_timesteps=8, debug=True
    )
    with pytest.raises(tal.InputError, match="saved_model"):
        tal.export(run, output=tmp_path / "out" / "p.keras")
    assert not (tmp_path / "out").exists()
