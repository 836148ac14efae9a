"""An ONNX export is served with ONNX Runtime and NumPy alone, and acts as the policy does."""

import json
import subprocess
import sys

import keras
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from keras import layers

import tf_agents_lite as tal
from tests.policies.test_export import mixed_env, mixed_step
from tests.policies.test_export_files import exported, new_actor, opened
from tests.support import Counter
from tf_agents_lite.policies.policy import Policy

SERVER = """
import json, sys
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
types = {x.name: x.type[7:-1].replace("float", "float32") for x in session.get_inputs()}
state = {
    x.name: np.zeros([2, *x.shape[1:]], types[x.name])
    for x in session.get_inputs() if x.name.startswith("state_")
}
names, results = [x.name for x in session.get_outputs()], []
for step in json.load(sys.stdin):
    given = {name: np.array(value, types[name]) for name, value in step.items()}
    outputs = dict(zip(names, session.run(names, given | state)))
    state = {name: outputs["next_" + name] for name in state}
    results.append({k: v.tolist() for k, v in outputs.items() if not k.startswith("next_")})
assert not {"tensorflow", "keras", "onnx", "tf_agents_lite"} & sys.modules.keys()
print(json.dumps(results))
"""


def served(path, steps):
    steps = [{name: np.asarray(part).tolist() for name, part in step.items()} for step in steps]
    command = [sys.executable, "-c", SERVER, path]
    return json.loads(subprocess.check_output(command, input=json.dumps(steps), text=True))


def test_memory_masks_and_nested_actions_are_served_as_act_gives_them(train, tmp_path):
    run = train(
        env=mixed_env,
        memory="lstm",
        memory_size=4,
        frame_stack=2,
        num_steps=2,
        max_timesteps=4,
        debug=True,
    )
    assert tal.export(run, output=tmp_path / "p.onnx", stochastic=False)["format"] == "onnx"
    policy, random = tal.load(run), np.random.default_rng(0)
    state, steps, expected = None, [], []
    for t in range(4):
        observation, context, flat = mixed_step(random, [t == 0, t % 2 == 0])
        value = policy.value(observation, state, **context)
        action, state = policy.act(observation, state, deterministic=True, **context)
        expected.append({"value": value} | {f"action_{k}": v for k, v in action.items()})
        steps.append(flat | context)
    for outputs, wanted in zip(served(tmp_path / "p.onnx", steps), expected, strict=True):
        for name, value in wanted.items():
            np.testing.assert_allclose(outputs[name], value, rtol=1e-3, atol=1e-4)


def test_two_processes_draw_differently(tmp_path):
    actor = new_actor(spaces.Box(-np.inf, np.inf, (1,)))
    actor.stochastic = True
    path, steps = exported(actor, "onnx", tmp_path), [{"observation": [[0, 0]]}]
    assert served(path, steps)[0]["action"] != served(path, steps)[0]["action"]


def test_operations_that_onnx_lacks_or_defines_otherwise(tmp_path):
    def encoder(shape):
        x, ops = keras.Input(shape), keras.ops
        parts = [ops.gelu(x, False), ops.expm1(x), ops.log1p(ops.abs(x))]
        parts.append(ops.where(x > 0, ops.sqrt(x), 0.0))  # the NaN is not chosen
        parts.append(ops.cast(layers.Discretization([-1.0, 2.0])(x), "float32"))
        parts.append(layers.Flatten()(ops.one_hot(ops.cast(x, "int32"), 3)))
        return keras.Model(x, ops.concatenate(parts, -1))

    actor = new_actor(spaces.Discrete(2), layers=lambda: [encoder((2,))])
    rows = np.float32([[-1, 2], [-2.5, 0.5]])
    found = opened(exported(actor, "onnx", tmp_path))(rows)["value"]
    assert found == pytest.approx(Policy(actor).value(rows), abs=1e-5)


def test_an_operation_that_cannot_be_converted_is_named(tmp_path):
    actor = new_actor(spaces.Discrete(2), layers=lambda: [layers.Activation(keras.ops.erfinv)])
    with pytest.raises(tal.RunError, match="it lacks Erfinv"):
        exported(actor, "onnx", tmp_path)
    assert not list(tmp_path.iterdir())


def test_keras_s_own_export_of_the_model_opens(tmp_path):
    actions = spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(-1, 1, (1,)))
    policy, rows = Policy(new_actor(actions)), np.float32([[1, -2], [-3, 1], [0, 0]])
    model = policy.model
    model(rows)
    model.export(str(tmp_path / "p.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    (gears,) = session.run(["action_gear"], {"observation": rows})
    assert gears.tolist() == policy.act(rows)[0]["gear"].tolist()


def test_the_extra_is_named_if_it_is_missing(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(tal.InputError, match="'onnx' extra"):
        tal.export(train(env=Counter, debug=True), format="onnx")
