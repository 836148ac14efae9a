"""Exports run in a process that never imports this package, and act as the live policy does."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Quiz

PLAYER = """
import json, sys
import numpy as np, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

results = []
for path, signature, steps in json.load(sys.stdin):
    if path.endswith(".tflite"):
        act = Interpreter(model_path=path).get_signature_runner()
    else:
        act = tf.saved_model.load(path).signatures["serving_default"]
    state = {
        name: np.zeros([2, *spec["shape"][1:]], spec["dtype"])
        for name, spec in signature.items() if name.startswith("state_")
    }
    for step in steps:
        given = {name: np.array(value, signature[name]["dtype"]) for name, value in step.items()}
        outputs = {name: np.array(value) for name, value in act(**given, **state).items()}
        state = {name: outputs["next_" + name] for name in state}
        results.append({name: value.tolist() for name, value in outputs.items()})
assert "tf_agents_lite" not in sys.modules
json.dump(results, open(sys.argv[1], "w"))
"""


def mixed_env():
    seen = spaces.Dict(
        action_mask=spaces.MultiBinary(8),
        screen=spaces.Box(0, 255, (2, 32, 32), np.uint8),
        speed=spaces.Box(50, 60, (2,)),
        grid=spaces.Box(0, 3, (5, 5, 1), np.uint8),
        place=spaces.Discrete(2000),
        flags=spaces.MultiDiscrete([2, 3]),
        seed=0,
    )
    actions = spaces.Dict(
        gear=spaces.Discrete(3, start=-1),
        lamps=spaces.MultiBinary(2),
        pedals=spaces.MultiDiscrete([2, 3]),
        steer=spaces.Box(-1, 1, (2,)),
    )
    quiz = Quiz(seen, lambda _: {**seen.sample(), "action_mask": [1] * 8}, actions, lambda *_: 1)
    return gym.wrappers.TransformReward(quiz, abs)


def mixed_step(random, start):
    observation = {
        "action_mask": np.hstack(
            [random.permuted([[1, 0, 0], [0, 1, 1]], axis=1), np.ones((2, 5))]
        ),
        "grid": random.integers(0, 4, (2, 5, 5, 1)),
        "place": random.integers(0, 2000, 2),
        "flags": random.integers(0, 2, (2, 2)),
        "screen": random.integers(0, 256, (2, 2, 32, 32)),
        "speed": random.uniform(50, 60, (2, 2)),
    }
    flat = {k if k == "action_mask" else f"observation_{k}": v for k, v in observation.items()}
    return observation, {"episode_start": start}, flat


def bandit_step(random, start):
    return [0, 0], {"episode_start": start, "reward": random.random(2)}, {"observation": [0, 0]}


def test_both_formats_act_as_the_live_policy_does(train, tmp_path):
    meta = {"memory": "lstm", "memory_size": 4, "meta": True, "network": "armwise"}
    runs = {
        mixed_step: train(
            env=mixed_env,
            memory="gru",
            memory_size=4,
            frame_stack=2,
            layer_norm=True,
            box_policy="angular",
            num_steps=2,
            max_timesteps=4,
            debug=True,
        ),
        bandit_step: train(env_name="InformativeBandit-v0", **meta, max_timesteps=8, debug=True),
    }
    jobs, expected = [], []
    for make_step, run in runs.items():
        policy, random = tal.load(run.directory), np.random.default_rng(0)
        state, steps, live = None, [], []
        for t in range(4):
            observation, context, flat = make_step(random, [t == 0, t % 2 == 0])
            value = policy.value(observation, state, **context)
            action, state = policy.act(observation, state, **context)
            named = action.items() if isinstance(action, dict) else ()
            live.append(
                {"value": value} | ({f"action_{k}": v for k, v in named} or {"action": action})
            )
            steps.append({k: np.asarray(v).tolist() for k, v in (flat | context).items()})
        for format in ("saved_model", "litert"):
            result = tal.export(run.directory, format=format)
            assert result["wrappers"] == ["TransformReward"] * (make_step is mixed_step)
            jobs.append((result["output"], result["inputs"], steps))
            expected += live
    with pytest.raises(tal.InputError, match="already exists"):
        tal.export(run.directory, format="litert")
    command = [sys.executable, "-c", PLAYER, "outputs.json"]
    subprocess.run(command, input=json.dumps(jobs), text=True, check=True, cwd=tmp_path)
    found = json.loads((tmp_path / "outputs.json").read_text())
    for outputs, wanted in zip(found, expected, strict=True):
        for name, value in wanted.items():
            np.testing.assert_allclose(outputs[name], value, rtol=1e-3, atol=1e-4)
