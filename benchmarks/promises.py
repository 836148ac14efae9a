"""Has the last release's own code write runs, and checks that this code opens them whole, acts as
they did, and resumes them. It exits with the number of failures."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tf_agents_lite as tal

SMALL = {"num_processes": 4, "num_steps": 16, "max_timesteps": 640, "xla": False, "quiet": True}
CARTPOLE = {"env_name": "CartPole-v1", "env_backend": "gymnasium"}
RUNS = {
    "a2c": {"algo": "a2c", **CARTPOLE},
    "ppo_lstm": {"algo": "ppo", "env_name": "Pendulum-v1", "memory": "lstm"},
    "ppo_gru": {"algo": "ppo", "env_name": "FrozenLake-v1", "memory": "gru"},
    "dqn": {"algo": "dqn", "warmup_steps": 100, "prioritized_replay": True, **CARTPOLE},
    "sac": {"algo": "sac", "env_name": "Pendulum-v1", "warmup_steps": 500},
    "td3": {"algo": "td3", "env_name": "Pendulum-v1", "warmup_steps": 500},
    "meta": {"algo": "ppo", "env_name": "Harlow-v0", "meta": True},
    "rnd": {"algo": "ppo", "intrinsic": "rnd", "rnd_warmup_steps": 64, **CARTPOLE},
    "bandit": {"algo": "a2c", "env_name": "IndependentBandit-v0"},
    "pong": {"algo": "ppo", "env_name": "PongNoFrameskip-v4"},
    "bc": {"algo": "bc", "env_name": "CartPole-v1", "demonstrations": "shown.npz"},
}


def write() -> None:
    assert ".peers" in Path(tal.__file__).parts, "This is not the release."
    tal.record(lambda seen: int(seen[2] > 0), env_name="CartPole-v1", output="shown.npz")
    for name, settings in RUNS.items():
        tal.train(**SMALL | settings, save_dir=name)
        Path(f"{name}.json").write_text(json.dumps(behaviour(name)))


def behaviour(name: str) -> list[list[float]]:
    """Its actions and values on a fixed sequence of observations, and a sum of each weight."""
    policy, state, found = tal.load(name), None, []
    policy.observation_space.seed(0)
    for _ in range(10):
        seen = policy.observation_space.sample()
        value = policy.value(seen, state, 1.0)
        action, state = policy.act(seen, state, 1.0)
        found.append([float(np.sum(action)), float(value)])
    return [*found, [sum(float(np.abs(x).sum()) for x in policy.get_weights()), 0]]


def read() -> None:
    failures = 0
    for name in RUNS:
        before = json.loads(Path(f"{name}.json").read_text())
        old_summary = json.loads(Path(name, "summary.json").read_text())
        checks = {"acts alike": np.allclose(behaviour(name), before, rtol=1e-4, atol=1e-5)}
        again = tal.train(config=f"{name}/config.yaml", save_dir=f"{name}_again")
        checks["its config trains"] = again.summary["timesteps"] == old_summary["timesteps"]
        resumed = tal.train(save_dir=name, resume=True, max_timesteps=1280)
        checks["resumes"] = resumed.summary["timesteps"] == 1280
        same = again.summary["weights"] == old_summary["weights"]
        print(name, checks, "(its config gives the same weights)" * same, flush=True)
        failures += not all(checks.values())
    sys.exit(failures)


if __name__ == "__main__":
    if sys.argv[1:]:
        {"write": write, "read": read}[sys.argv[1]]()
    else:
        from common import ROOT, released  # which the release could not import

        with tempfile.TemporaryDirectory() as scratch:
            for part, tree in (("write", released()), ("read", ROOT)):
                command = [sys.executable, Path(__file__).absolute(), part]
                variables = os.environ | {"PYTHONPATH": str(tree)}
                if status := subprocess.call(command, cwd=scratch, env=variables):
                    sys.exit(status)
