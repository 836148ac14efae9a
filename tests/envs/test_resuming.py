"""State that outlasts an episode, and what is done to the copies from outside."""

import contextlib
import functools
import itertools
import sys
import types

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from tests.support import Counter
from tf_agents_lite.api.env_handle import EnvHandle
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs.factory import make_vector_env
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.requests import Request

# So that a worker need not import this module, and TensorFlow with it.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Schooled(Counter):
    """Its pay depends on all of its past, and on what it is told."""

    def __init__(self):
        super().__init__(length=4)
        self.resets, self.fatigue, self.level, self.subject = 0, np.float32(0), 1, None

    def reset(self, **kwargs):
        self.resets += 1
        return super().reset(**kwargs)

    def step(self, action):
        seen, _, *rest = super().step(action)
        self.actions.clear()
        self.fatigue += np.float32(0.1)
        return seen, self.resets * self.level + self.fatigue + len(self.subject or ()), *rest

    def promote(self):
        self.level += 1
        self.pending = None  # as good as the constructor's lack of it

    def report(self):
        return self.level


@pytest.fixture
def opened():
    with contextlib.ExitStack() as stack:

        def open_copies(factory, **settings):
            settings = EnvSettings(num_processes=2, **settings)
            env = make_vector_env(find_env(None, {}, factory), settings, seed=0)
            stack.callback(env.close)
            env.reset(0)
            return env, EnvHandle(2, env.request)

        yield open_copies


def rewards(env, steps):
    return [
        env.step((), {"action": np.zeros(2, int)}, None, 0)[1].reward.tolist() for _ in range(steps)
    ]


@pytest.mark.parametrize(
    ("factory", "settings"),
    [
        (Schooled, {}),
        (Schooled, {"num_workers": 2}),
        (lambda: gym.vector.SyncVectorEnv([Schooled] * 2), {}),
    ],
)
def test_counters_and_a_curriculum_come_back_exactly(opened, capfd, factory, settings):
    env, handle = opened(factory, **settings)
    handle.set_attr("subject", ["history", (1, 2)])
    rewards(env, 9)
    handle.set_attr("level", [3, 5])  # within an episode
    rewards(env, 1)
    handle.call("promote")
    for again in (settings, {}):  # a resumed run can be resumed too, with workers or without
        saved, (resumed, _) = env.snapshot()(), opened(factory, **again)
        assert resumed.restore(saved) is None
        following = rewards(env, 1)
        assert rewards(resumed, 1) == following
        env = resumed
    assert following == [pytest.approx([3 * 4 + 1.2 + 7, 3 * 6 + 1.2 + 2])]
    assert rewards(resumed, 1) == [pytest.approx([4 * 4 + 1.3 + 7, 4 * 6 + 1.3 + 2])]
    assert "Note" not in capfd.readouterr().err


def test_a_curriculum_outlasts_episodes_that_restart(opened):
    def factory():
        return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Schooled] * 2))

    (env, handle), (resumed, resumed_handle) = opened(factory), opened(factory)
    handle.set_attr("level", 7)
    assert "cannot be saved" in resumed.restore(env.snapshot()())
    assert resumed_handle.get_attr("level") == (7, 7)


@pytest.mark.parametrize(
    ("name", "value"), [("subject", "/bin/sh"), ("subject", range(0)), ("diary", None)]
)
def test_what_cannot_be_restored_is_named(opened, capfd, name, value):
    class Diarist(Schooled):
        def reset(self, **kwargs):
            self.diary = [*getattr(self, "diary", []), "again"] if name == "diary" else []
            return super().reset(**kwargs)

    (env, handle), (resumed, resumed_handle) = opened(Diarist), opened(Diarist)
    if name == "subject":
        handle.set_attr(name, value)
    rewards(env, 12)
    resumed.restore(env.snapshot()())
    said = capfd.readouterr().err
    assert "may now differ" in said and name in said
    assert resumed_handle.get_attr("subject") == (None, None)


def test_a_handle_is_told_from_a_counter_by_how_it_changes(opened):
    connections = itertools.count()

    class Connected(Schooled):
        def __init__(self):
            super().__init__()
            self.line, self.clients_served = -1, 0
            self.game = types.SimpleNamespace(step=None, env=self)  # a simulator may point back

        def reset(self, **kwargs):
            self.line = next(connections) if self.line < 0 else self.line
            self.clients_served += 3
            return super().reset(**kwargs)

    (env, _), (resumed, handle) = opened(Connected), opened(Connected)
    rewards(env, 9)
    connected = handle.get_attr("line")
    assert resumed.restore(env.snapshot()()) is None
    assert handle.get_attr("line") == connected and handle.get_attr("clients_served") == (9, 9)


def test_only_requests_that_change_something_are_counted(opened):
    env, handle = opened(Schooled)
    counts = []
    for request in [
        functools.partial(handle.set_attr, "level", 1),
        functools.partial(handle.call, "report"),
        *[functools.partial(handle.set_attr, "level", 2)] * 2,
        *[functools.partial(handle.call, "promote")] * 2,
    ]:
        request()
        counts.append(env.changes)
    assert counts == [0, 0, 1, 1, 2, 3]


def test_new_copies_get_only_the_last_value_of_an_attribute():
    env_def = find_env(None, {}, Schooled)
    levels = [Request("set_attr", "level", (level,), {}) for level in range(50)]
    promote, art = Request("call", "promote", (), {}), Request("set_attr", "subject", ("art",), {})
    for request in [*levels[:9], promote, *levels[9:20], art, *levels[20:]]:
        env_def = env_def.with_requests([request])
    assert env_def.requests == ([levels[8]], [promote], [art], [levels[49]])
