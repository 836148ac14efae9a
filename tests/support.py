"""Small environments and helpers. Loads no TensorFlow, so that workers start quickly."""

import csv
import dataclasses
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

ROOT = Path(__file__).parent.parent
SMALL = {
    "algo": "a2c",
    "preset": "none",
    "hidden_sizes": [8],
    "num_processes": 2,
    "num_steps": 4,
    "max_timesteps": 16,
    "eval_interval": 0,
    "xla": False,
    "quiet": True,
}


class Counter(gym.Env):
    """Counts its steps in one array that it reuses, and ends at `length`."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)

    def __init__(self, length=3, ending="terminated", reward=1.0, action_space=None):
        self.length, self.ending, self.reward = length, ending, reward
        self.action_space = action_space or spaces.Discrete(2)
        self.count = np.zeros(1, np.float32)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        self.count += 1
        ends = self.count[0] == self.length
        flags = (ends and self.ending in (kind, "both") for kind in ("terminated", "truncated"))
        return self.count, self.reward, *flags, {"count": self.count[0]}


class Quiz(gym.Env):
    """One step an episode: `show(secret)` is observed, and `mark(secret, action)` is paid."""

    def __init__(self, observation_space, show, action_space=None, mark=None):
        self.observation_space, self.show = observation_space, show
        self.action_space = action_space or spaces.Discrete(2)
        self.mark = mark or (lambda secret, action: secret == action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secret = int(self.np_random.integers(2))
        return self.show(self.secret), {}

    def step(self, action):
        return self.show(self.secret), float(self.mark(self.secret, action)), True, False, {}


class Faulty(gym.Wrapper):
    """From its `after`-th step on, passes each step's result through `spoil`."""

    def __init__(self, spoil, after=3, env=None):
        super().__init__(env or Counter(length=1000))
        self.spoil, self.left = spoil, after

    def step(self, action):
        result, self.left = self.env.step(action), self.left - 1
        return self.spoil(*result) if self.left <= 0 else result


def start_cli(*arguments, before=(), **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = {**options.pop("env", os.environ), "PYTHONPATH": str(ROOT)}
    command = [*before, sys.executable, str(ROOT / "main.py"), *map(str, arguments)]
    return subprocess.Popen(command, env=environment, **pipes, **options)


def cli(*arguments, **options):
    process = start_cli(*arguments, **options)
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def actor_for(spec, settings):
    """A new actor, for an algorithm's settings or a network's."""
    from tf_agents_lite.networks.architecture import ActorCritic, Architecture
    from tf_agents_lite.networks.custom import CustomEncoders
    from tf_agents_lite.policies.factory import make_actor

    outputs = getattr(settings, "outputs", ActorCritic()), getattr(settings, "conditioning", {})
    network = getattr(settings, "network_settings", settings)
    return make_actor(Architecture(spec, network, *outputs), CustomEncoders())


def learner_for(spec, settings):
    from tf_agents_lite.algorithms.factory import make_learner
    from tf_agents_lite.algorithms.registry import built_in_parent
    from tf_agents_lite.backend.strategy import SINGLE

    env_def = SimpleNamespace(spec=spec, family=SimpleNamespace(stacked_frames=1), learner_info=())
    settings = dataclasses.replace(settings, algo=built_in_parent(type(settings)))
    return make_learner(actor_for(spec, settings), settings, SINGLE, env_def)


def rewrite_checkpoint(path, edit):
    """Have `edit` change the file's header, as JSON, in place."""
    from tf_agents_lite.runs import checkpoints

    header, arrays = checkpoints.read_arrays(path)
    edit(header)
    checkpoints.write_arrays(path, header, arrays)


def flags(**settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def episodes(folder):
    """The rows of episodes.csv, times aside."""
    with open(Path(folder) / "episodes.csv") as file:
        rows = list(csv.DictReader(file))
    return [{k: float(v) for k, v in row.items() if k != "seconds"} for row in rows]


def scalars(folder):
    """TensorBoard's points by tag, as (step, value), speeds aside."""
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    found = {}
    for path in sorted(Path(folder, "tb").iterdir()):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.tag != "settings" and not value.tag.startswith("speed"):
                    point = (event.step, make_ndarray(value.tensor).item())
                    found.setdefault(value.tag, []).append(point)
    return {tag: sorted(points) for tag, points in found.items()}


def learner_state(folder):
    """The newest checkpoint's weights, normalisers and optimizer slots, as bytes."""
    newest = max(Path(folder, "checkpoints").glob("*.npz"), key=lambda path: int(path.stem[5:]))
    with np.load(newest) as arrays:
        skipped = ("header", "collector", "env/", "workers")
        return {name: arrays[name].tobytes() for name in arrays if not name.startswith(skipped)}


def interrupt_at(update):
    def callback(progress):
        if progress.updates == update:
            raise KeyboardInterrupt

    return callback


def stopped(train, folder, at=2, **settings):
    with pytest.raises(KeyboardInterrupt):
        train(**settings, save_dir=folder, callbacks=[interrupt_at(at)])
    return folder


def whole_and_stopped(train, folder, at=2, **settings):
    """A whole run's folder, and in `folder` what a kill after update `at` would have left of it.
    Beside `stopped`, this spares a run. The settings must log at every update."""

    def copy(progress):
        if progress.updates == at + 1:  # before its checkpoint is saved
            shutil.copytree(progress.trainer.directory, folder)
            assert not (folder / "replay").exists(), "a copy races with its writer; use `stopped`"

    return train(**settings | {"save_interval": at}, callbacks=[copy]).directory, folder


def assert_same_run(one, other):
    assert learner_state(one) == learner_state(other)
    assert episodes(one) == episodes(other) != []
    assert scalars(one) == scalars(other)


def newest_step(folder):
    return max((int(path.stem[5:]) for path in folder.glob("checkpoints/*.npz")), default=0)


def wait_until(is_ready, *processes):
    while not is_ready():
        for process in processes:
            assert process.poll() is None, process.communicate()
        time.sleep(0.01)


def crashing_cartpole():
    """Raises at its 40th step, in a process whose command has CRASH_MARK."""
    env = gym.make("CartPole-v1")
    return Faulty(lambda *_: 1 / 0, 40, env) if CRASH_MARK in sys.argv else env


CRASH_MARK = "--keep_checkpoints=9"
gym.register("CrashingCartPole-v0", crashing_cartpole)


class Contextual(gym.Env):
    """One pull an episode. Arm 1 is best where x is above 100, and else arm 2."""

    observation_space = spaces.Dict({"x": spaces.Box(90, 110, (1,)), "z": spaces.Discrete(2)})
    action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        x = self.np_random.uniform(-1, 1)
        self.means = np.array([0.5 + 0.4 * x, 0.5 - 0.4 * x, 0.2])
        self.seen = {"x": np.float32([100 + x]), "z": self.np_random.integers(2)}
        return self.seen, {"means": self.means}

    def step(self, action):
        reward = float(self.np_random.random() < self.means[action - 1])
        return self.seen, reward, True, False, {"means": self.means}
