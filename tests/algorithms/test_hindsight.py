"""Hindsight replay, on a walk whose every transition can be worked out from its first place."""

import contextlib
import functools
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from examples.bit_flipping import BitFlipping
from tests.support import SMALL, Counter, assert_same_run, scalars, stopped
from tf_agents_lite.algorithms.dqn.agent import DQNAgent
from tf_agents_lite.envs.adapters.vector import FirstCopy
from tf_agents_lite.envs.goals import _for_each_row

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
        found = (next_place, next_goal, batch.reward[row].numpy(), batch.discount[row].numpy())
        assert found == (now, goal, reward, discount)
        pairs.append((place % 10, None if goal == 999 else goal - place))
    later = {
        (p, d) for p in range(4) for d in range(1, 5 - p) if strategy == "future" or p + d == 4
    }
    assert {pair for pair in pairs if pair[1] is not None} == later
    assert np.mean([pair[1] is None for pair in pairs]) == pytest.approx(0.2, abs=0.07)
    assert {value for _, value in scalars(run.directory)["episode/success"]} == {0}


def test_a_function_that_misreads_a_batch_is_called_for_each_row():
    goals = np.eye(40)
    by_columns = lambda a, b, info: np.abs(a - b).sum(0)  # noqa: E731
    assert _for_each_row(by_columns, goals, goals * 0 + np.arange(40)[:, None] * 2).tolist() == [
        1,
        *(80 * row - 1 for row in range(1, 40)),
    ]


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_a_vector_lends_the_rules_of_its_copies(kind):
    with contextlib.closing(FirstCopy(kind([Walk] * 2))) as first:
        assert first.method("compute_terminated") is None
        assert first.method("compute_reward")([3], [3], {}) == 5


def test_dqn_flips_bits_in_hindsight_and_resumes_exactly(train, tmp_path):
    values = {"algo": "dqn", "env": functools.partial(BitFlipping, 6), "her": True, "gamma": 0.8}
    values |= {"hidden_sizes": [64], "learning_rate": 0.01, "target_interval": 64}
    values |= {"num_processes": 4, "num_steps": 16, "max_timesteps": 3200, "warmup_steps": 64}
    values |= {"prioritized_replay": True, "log_interval": 10}
    whole = train(**values).directory
    successes = [value for _, value in scalars(whole)["episode/success"]]
    assert successes[0] < 0.5 < 0.85 < successes[-1]
    parted = stopped(train, tmp_path / "parted", at=40, **values)
    tal.train(env=values["env"], save_dir=parted, resume=True)
    assert_same_run(whole, parted)


class NeedsInfo(Walk):
    def compute_reward(self, achieved, desired, info):
        return info["distance"]


class NoReward(Counter):
    observation_space: ClassVar = Walk.observation_space


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Counter, "her": True}, "needs Dict observations whose 'achieved_goal'"),
        ({"env": NoReward, "her": True}, "to define compute_reward"),
        ({"env": NeedsInfo, "her": True}, "an empty info.*KeyError"),
        ({"env": Walk, "her_strategy": "final"}, "her_strategy cannot apply: it needs her=True"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(settings, message, tmp_path):
    with pytest.raises(tal.InputError, match=message):
        tal.train(**SMALL | settings | {"algo": "dqn", "save_dir": tmp_path / "run"})
    assert not (tmp_path / "run").exists()
