"""Hindsight replay, on a walk whose every transition can be worked out from its first place."""

import contextlib
import enum
import functools
import shutil
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from examples.bit_flipping import BitFlipping
from tests.replay.rewinding import rewound
from tests.support import ROOT, SMALL, Counter, assert_same_run, scalars, stopped
from tf_agents_lite.algorithms.dqn.agent import DQNAgent
from tf_agents_lite.algorithms.off_policy.hindsight import GoalEndings
from tf_agents_lite.api.env_handle import EnvHandle
from tf_agents_lite.envs.backends import open_group
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.goals import GoalRules, _without_infos
from tf_agents_lite.envs.host.infos import info_from_text, info_to_text

PLACE = spaces.Box(0, 1000, (1,))


class Walk(gym.Env):
    """Goes from a multiple of 10 to 4 beyond it, where it crashes, and never reaches its goal."""

    observation_space = spaces.Dict(achieved_goal=PLACE, desired_goal=PLACE)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 10 * self.np_random.integers(90)
        return {"achieved_goal": [self.place], "desired_goal": [999]}, {}

    def step(self, action):
        self.place += 1
        seen = {"achieved_goal": [self.place], "desired_goal": [999]}
        return seen, -1.0, self.place % 10 == 4, False, {}

    def compute_reward(self, achieved, desired, info):
        return 5.0 if achieved[0] == desired[0] else -1.0


class EndingWalk(Walk):
    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)


def wrapped_vector():
    """Each of its resets takes a step."""
    return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([EndingWalk] * 2))


@pytest.fixture
def batches(monkeypatch):
    kept = []
    monkeypatch.setattr(DQNAgent, "update", lambda _, batch, *rest: kept.append(batch) or {})
    return kept


@pytest.mark.parametrize(
    ("env", "strategy", "n_step", "frames"),
    [
        (EndingWalk, "future", 3, 1),
        (Walk, "future", 2, 2),
        (EndingWalk, "final", 1, 1),
        (wrapped_vector, "future", 2, 1),
    ],
)
def test_relabelled_transitions_are_what_the_new_goal_would_have_given(
    train, batches, env, strategy, n_step, frames
):
    values = {"her_strategy": strategy, "n_step": n_step, "frame_stack": frames, "gamma": 0.5}
    values |= {"batch_size": 400, "replay_ratio": 0.125, "warmup_steps": 0}
    run = train(algo="dqn", env=env, her=True, normalize_rewards=False, debug=True, **values)
    batch, pairs = batches[-1], []
    for row in np.flatnonzero(batch.weight):
        place, goal, next_place, next_goal = (
            inputs[f"observation_{name}_goal"][row].numpy().ravel()[-1]
            for inputs in (batch.inputs, batch.next_inputs)
            for name in ("achieved", "desired")
        )
        now, reward, discount = place, 0, 1
        while now < place + n_step and discount:
            now += 1
            reward += discount * (5 if now == goal else -1)
            discount *= 0 if now % 10 == 4 or (now == goal and env is not Walk) else 0.5
        found = (next_goal, batch.reward[row].numpy(), batch.discount[row].numpy())
        assert found == (goal, reward, discount)
        assert next_place == now or not discount
        pairs.append((place % 10, None if goal == 999 else goal - place))
    later = {
        (p, d) for p in range(4) for d in range(1, 5 - p) if strategy == "future" or p + d == 4
    }
    assert {pair for pair in pairs if pair[1] is not None} == later
    assert np.mean([pair[1] is None for pair in pairs]) == pytest.approx(0.2, abs=0.07)
    assert {value for _, value in scalars(run.directory)["episode/success"]} == {0}


def test_a_memory_reads_a_relabelled_sequence_under_its_new_goal(train, batches):
    values = {"memory": "gru", "memory_size": 2, "burn_in": 2, "batch_size": 64, "warmup_steps": 0}
    train(algo="dqn", env=Walk, her=True, debug=True, replay_ratio=0.125, **values)
    batch, history = batches[-1], batches[-1].history
    counts = batch.weight.numpy() > 0
    for inputs, places in (
        (batch.inputs, history.places),
        (batch.next_inputs, history.next_places),
    ):
        for name, part in inputs.items():
            assert np.array_equal(history.inputs[name].numpy()[places][counts], part[counts])
    goals = history.inputs["observation_desired_goal"].numpy().reshape(history.length, -1)
    assert (goals == goals[0]).all() and 0.5 < np.mean(goals < 999) < 1


def test_a_function_that_misreads_a_batch_is_called_for_each_row():
    goals = np.eye(40)
    by_columns = lambda a, b, info: np.abs(a - b).sum(0)  # noqa: E731
    assert _without_infos(by_columns, goals, goals * 0 + np.arange(40)[:, None] * 2).tolist() == [
        1,
        *(80 * row - 1 for row in range(1, 40)),
    ]


class Tolerant(Walk):
    def __init__(self):
        self.tolerance = 2.0

    def compute_reward(self, achieved, desired, info):
        assert achieved.shape == (1,), "one goal at a time"
        return float(abs(achieved[0] - desired[0]) < self.tolerance)


@pytest.mark.parametrize(
    "env",
    [
        Tolerant,
        lambda: gym.vector.SyncVectorEnv([Tolerant] * 2),
        lambda: gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Tolerant] * 2)),
        lambda: gym.vector.AsyncVectorEnv([Tolerant] * 2, context="fork"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_rules_follow_set_attr_and_may_take_only_one_goal(env):
    env_def = find_env(None, {}, env)
    with contextlib.closing(open_group(env_def, 2, ())) as group:
        rules = GoalRules(env_def.spec, group.on_first_copy)
        steps = np.arange(40.0)[:, None], np.zeros((40, 1)), np.full(40, "")
        assert not rules.has_termination and rules.reward(*steps).sum() == 2
        EnvHandle(2, group.request).set_attr("tolerance", 30.0)
        assert rules.reward(*steps).sum() == 30


Gear = enum.IntEnum("Gear", "low high")


def test_an_info_comes_back_as_it_was():
    info = {"zones": {3: True, (1, 2): None}, "hit": {1, 2}, "gear": Gear.high, 7: [(0.1, "é")]}
    info |= {"lidar": np.arange(360, dtype=np.float32).reshape(2, -1), "speed": np.int8(3)}
    found = info_from_text(info_to_text(info | {"simulator": object()}))
    for key, value in info.items():
        assert repr(found[key]) == repr(value)
    assert "simulator" in found and found.get("other") is None


class Fined(Walk):
    def compute_reward(self, achieved, desired, info):
        if achieved[0] == desired[0]:
            return info["prize"]
        return -info["lidar"].sum() if desired[0] == 500 else -info["zones"].get(3, 0)


def test_only_what_is_read_of_an_info_is_kept():
    info = {"prize": 5, "zones": {3: 2}, "lidar": np.ones(360)}
    achieved, infos = np.arange(3.0)[:, None], np.full(3, info_to_text(info), object)
    rules, blind = (
        GoalRules(find_env(None, {}, Walk).spec, lambda f, *args, env=env: f(env, *args))
        for env in (Fined(), Walk())
    )
    assert blind.parts_read(achieved, achieved + 9, infos).tolist() == [""] * 3
    kept, goals = rules.parts_read(achieved, achieved + 9, infos), np.array([[0], [9], [500]])
    assert len(kept[0]) < 100 and rules.reward(achieved, goals, infos).tolist() == [5, -2, -360]
    assert np.array_equal(rules.reward(achieved, goals, kept), [5, -2, np.nan], equal_nan=True)


class Speeding(Walk):
    """Its goal lies 2 or 9 ahead, pays 1 and ends the episode. Each third place costs a fine."""

    def reset(self, *, seed=None, options=None):
        seen, info = super().reset(seed=seed)
        self.goal = self.place + self.np_random.choice([2, 9])
        return seen | {"desired_goal": [self.goal]}, info

    def step(self, action):
        seen, _, has_crashed, _, info = super().step(action)
        if self.place % 3 == 0:
            info = {"speeding": np.True_, "fines": np.array([3.0])}
        reward = self.compute_reward([self.place], [self.goal], info)
        ends = has_crashed or self.place == self.goal
        return seen | {"desired_goal": [self.goal]}, reward, ends, False, info

    def compute_reward(self, achieved, desired, info):
        return float(achieved[0] == desired[0]) - (
            info["fines"].sum() if info.get("speeding") else 0
        )


def test_relabelling_has_the_step_s_info_and_finds_that_the_goal_ends_an_episode(
    train, batches, tmp_path
):
    values = {"algo": "dqn", "env": Speeding, "her": True, "normalize_rewards": False, "gamma": 0.5}
    values |= {"batch_size": 400, "replay_ratio": 0.125, "warmup_steps": 0, "max_timesteps": 48}
    folder = stopped(train, tmp_path / "run", at=5, debug=True, **values)
    tal.train(env=Speeding, save_dir=folder, resume=True)  # most rows now come from the files
    batch = batches[-1]
    is_whole = batch.weight.numpy() > 0
    place, goal = (
        batch.next_inputs[f"observation_{name}_goal"].numpy()[is_whole, 0]
        for name in ("achieved", "desired")
    )
    assert np.array_equal(batch.reward[is_whole], (place == goal) - 3 * (place % 3 == 0))
    assert np.array_equal(batch.discount[is_whole] == 0, (place == goal) | (place % 10 == 4))
    assert np.count_nonzero((place == goal) & (place % 10 == 1)) > 10  # only hindsight gives these


@pytest.mark.parametrize(
    ("ended", "went_on", "threshold"),
    [([0, 1], [1, 1], 0.5), ([0], [0, 1], None), ([1], [1], None), ([0], [], None)],
)
def test_a_goal_ends_episodes_only_if_none_has_gone_on_from_it(ended, went_on, threshold):
    endings, shortfalls = GoalEndings(), np.float32([*ended, *went_on])
    endings.observe(shortfalls, np.arange(len(shortfalls)) < len(ended))
    assert endings.threshold() == threshold


def test_a_run_of_format_3_resumes(tmp_path):
    folder = shutil.copytree(ROOT / "tests/replay/format_3/hindsight", tmp_path / "run")
    env = functools.partial(BitFlipping, 3)
    run = tal.train(env=env, save_dir=folder, resume=True, max_timesteps=48, debug=True)
    assert run.summary["timesteps"] == 48 and len(list(folder.glob("replay/*"))) == 2


def test_dqn_flips_bits_in_hindsight_and_resumes_exactly(train, tmp_path):
    values = {"algo": "dqn", "env": functools.partial(BitFlipping, 6), "her": True, "gamma": 0.8}
    values |= {"hidden_sizes": [64], "learning_rate": 0.01, "target_interval": 64}
    values |= {"num_processes": 4, "num_steps": 16, "max_timesteps": 3200, "warmup_steps": 64}
    values |= {"prioritized_replay": True, "log_interval": 10, "save_interval": 10}
    whole = train(**values, keep_checkpoints=9).directory
    successes = [value for _, value in scalars(whole)["episode/success"]]
    assert successes[0] < 0.5 < 0.85 < successes[-1]
    parted = rewound(whole, tmp_path / "parted", 40 * 64)
    tal.train(env=values["env"], save_dir=parted, resume=True)
    assert_same_run(whole, parted)


class NeedsInfo(Walk):
    def compute_reward(self, achieved, desired, info):
        return info["distance"]


class ReadsOldGoal(Walk):
    def compute_reward(self, achieved, desired, info):
        return info.get("is_success", 0)


class ReadsAnObject(Walk):
    def step(self, action):
        return *super().step(action)[:4], {"contacts": {"arm": [object()]}}

    def compute_reward(self, achieved, desired, info):
        return -len(dict(info["contacts"])["arm"] or ())


class NoReward(Counter):
    observation_space: ClassVar = Walk.observation_space


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Counter, "her": True}, "needs Dict observations whose 'achieved_goal'"),
        ({"env": NoReward, "her": True}, "to define compute_reward"),
        ({"env": NeedsInfo, "her": True}, "a step's info.*KeyError"),
        ({"env": ReadsAnObject, "her": True}, "'arm' holds an object of type object"),
        ({"env": ReadsOldGoal, "her": True}, "to depend on the goals"),
        ({"env": Walk, "her_strategy": "final"}, "her_strategy cannot apply: it needs her=True"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(settings, message, tmp_path):
    with pytest.raises(tal.InputError, match=message):
        tal.train(**SMALL | settings | {"algo": "dqn", "save_dir": tmp_path / "run"})
    assert not (tmp_path / "run").exists()
