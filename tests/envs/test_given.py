"""Environments that the user has made: one instance, or a vector of them."""

import contextlib
import functools
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

import tf_agents_lite as tal
from tests.support import Counter, episodes
from tf_agents_lite.api.env_handle import EnvHandle
from tf_agents_lite.data import ACTIVE_INFO
from tf_agents_lite.envs.backends import open_group
from tf_agents_lite.envs.finding import find_env


def vector(mode):
    copies = SyncVectorEnv([lambda: Counter(2, "truncated")] * 2, autoreset_mode=mode.rstrip("+"))
    return gym.vector.VectorWrapper(copies) if "+" in mode else copies


# A wrapped vector cannot be asked to reset, so there each reset takes a step.
MODES = [mode.value for mode in AutoresetMode] + ["NextStep+", "SameStep+"]


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_is_valued_by_its_last_observation_in_each_mode(mode, spy):
    run, seen = spy(env=vector(mode), steps=6, envs=2)
    (rollout,) = seen.rollouts
    values = np.array(rollout.final_value)
    assert np.count_nonzero(values) == (4 if mode == "NextStep+" else 6)
    assert values[values != 0] == pytest.approx(tal.load(run).value(np.array([2.0])), rel=1e-5)
    assert {(row["return"], row["length"]) for row in episodes(run)} == {(2, 2)}


@pytest.mark.parametrize("algo", ["a2c", "dqn"])
def test_values_are_right_where_a_reset_takes_a_step(algo, train):
    """Each step pays 1 and gamma is 0.5, so an endless task is worth 2."""

    def make():
        blind = gym.wrappers.vector.TransformObservation
        return blind(vector("NextStep"), lambda x: x % 2)

    own = {"dqn": {"warmup_steps": 0, "target_interval": 32, "n_step": 2}}.get(algo, {})
    values = {"gamma": 0.5, "learning_rate": 0.02, "max_timesteps": 1600, "num_steps": 5}
    run = train(env=make, algo=algo, normalize_rewards=False, **values, **own)
    assert tal.load(run).value(np.zeros(1)) == pytest.approx(2, abs=0.05)


def test_a_native_vector_trains_and_is_evaluated(train):
    make = functools.partial(gym.make_vec, "CartPole-v1", 2, "vector_entry_point")
    run = train(env=make, max_timesteps=120, num_steps=30, eval_interval=2, eval_episodes=2)
    assert all(row["return"] == row["length"] > 5 for row in episodes(run)) and episodes(run)
    assert tal.evaluate(run, env=make, num_episodes=4)["mean_return"] > 5


class Batched(gym.vector.VectorEnv):
    """Steps two copies at once, and reuses its array of rewards."""

    num_envs = 2
    single_observation_space, single_action_space = Counter.observation_space, spaces.Discrete(2)
    observation_space = batch_space(single_observation_space, 2)
    action_space = batch_space(single_action_space, 2)

    def __init__(self):
        self.rewards, self.level = np.zeros(2, np.float32), 1

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1)), {}

    def step(self, actions):
        self.rewards += self.level
        return np.zeros((2, 1)), self.rewards, np.zeros(2, bool), np.zeros(2, bool), {}


def steps_of(vector, count, keys=(), **attributes):
    with contextlib.closing(open_group(find_env(None, {}, vector), 2, keys)) as group:
        for name, value in attributes.items():
            EnvHandle(2, group.request).set_attr(name, value)
        group.reset([0, 1])
        return [group.step({"action": np.zeros(2, np.int32)}) for _ in range(count)]


def test_a_vector_s_rewards_are_copied_and_each_copy_gets_its_own_attribute():
    rewards = [step.reward.tolist() for step in steps_of(Batched(), 2, level=[3, 7])]
    assert rewards == [[3, 7], [6, 14]]
    with pytest.raises(tal.InputError, match="no 'levle'"):
        steps_of(vector("SameStep"), 0, levle=1)


class Particular(gym.Env):
    """A bandit of two pulls, with habits that a vector handles otherwise than one copy does.

    Arm 2 is the best, but allowed only at the first pull. Its last step gives no mask.
    """

    observation_space, action_space = Counter.observation_space, spaces.Discrete(3)

    def __init__(self, form, reuses_array=True):
        self.form, self.reuses_array, self.count = form, reuses_array, np.zeros(1, np.float32)
        if form == "method":
            self.action_masks = lambda: [True, True, self.count[0] == 0]
        if form is dict:
            self.action_space = spaces.Dict(arm=spaces.Discrete(3))

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0 if options is None else options["start"]
        return self.seen(), self.info()

    def step(self, action):
        self.count += 1
        is_last = self.count[0] == 2
        return self.seen(), 1.0, False, is_last, {"count": 2} if is_last else self.info()

    def seen(self):
        return self.count if self.reuses_array else self.count.copy()

    def info(self):
        info, flags = {"means": np.array([1.0, 2.0, 4.0])}, [1, 1, int(self.count[0] == 0)]
        if self.form != "method":
            info["action_mask"] = {"arm": flags} if self.form is dict else self.form(flags)
        return info


def wrapped(*args, **kwargs):
    return gym.vector.VectorWrapper(SyncVectorEnv(*args, **kwargs))


def with_list_info(*args, **kwargs):
    listing = gym.wrappers.vector.DictInfoToList(wrapped(*args, **kwargs))
    return gym.vector.VectorWrapper(listing)


@pytest.mark.parametrize("mode", [mode.value for mode in AutoresetMode])
@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *((kind, form) for kind in (SyncVectorEnv, wrapped) for form in (np.array, list, "method")),
        (wrapped, tuple),
        (wrapped, dict),
        (with_list_info, np.array),
        (functools.partial(AsyncVectorEnv, context="fork"), list),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_vector_gives_what_single_copies_give(kind, form, mode):
    make = functools.partial(Particular, form, isinstance(kind, type | types.FunctionType))
    env_def = find_env(None, {}, lambda: kind([make] * 2, autoreset_mode=mode))
    keys = ("count",) if form is dict else ("count", "regret")
    with contextlib.closing(open_group(env_def, 2, keys)) as group:
        group.reset([0, 1])
        action = {env_def.spec.action.leaves[0].name: np.zeros(2, np.int32)}
        steps = [group.step(action) for _ in range(5)]
    steps = [step for step in steps if step.info.get(ACTIVE_INFO, [1])[0]][:4]
    assert [step.final_observation["observation"][1, 0] for step in steps] == [1, 2] * 2
    assert steps[0].observation["action_mask"][1].tolist() == [True, True, False]
    assert steps[1].observation["action_mask"].all()
    assert form == "method" or steps[1].final_observation["action_mask"].all()
    np.testing.assert_equal([step.info["count"][1] for step in steps], [np.nan, 2] * 2)
    assert form is dict or [step.info["regret"][1] for step in steps] == [3, 1] * 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_that_lose_final_observations_are_refused():
    makers = [functools.partial(Particular, list)] * 2
    with pytest.raises(tal.InputError, match="loses each episode's last observation"):
        find_env(
            None, {}, lambda: AsyncVectorEnv(makers, context="fork", autoreset_mode="SameStep")
        )


class Exclusive(Counter):
    """A simulator with one licence."""

    is_open = False

    def __init__(self):
        if Exclusive.is_open:
            raise OSError("the licence is in use")
        super().__init__(10)
        Exclusive.is_open = True

    def close(self):
        Exclusive.is_open = False


@pytest.mark.parametrize("kind", ["instance", "same each time", "exclusive"])
def test_the_only_copy_is_not_stepped_by_evaluation(kind, train, capfd):
    one = Counter(10)
    env = {"instance": one, "same each time": lambda: one, "exclusive": Exclusive}[kind]
    periodic = {} if kind == "instance" else {"eval_interval": 1}
    run = train(env=env, num_processes=1, num_steps=8, max_timesteps=24, debug=True, **periodic)
    assert [row["length"] for row in episodes(run)] == [10, 10]
    assert ("not evaluated while it trains" in capfd.readouterr().err) == bool(periodic)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env": Counter()}, "num_processes=1"),
        ({"env": vector("SameStep"), "num_processes": 3}, "num_processes=2"),
        ({"env": lambda one=Counter(): one}, "new environment each time"),  # noqa: B008
        ({"env": "CartPole-v1"}, "use env_name"),
    ],
)
def test_what_given_copies_cannot_do_is_refused(values, message, train, tmp_path):
    with pytest.raises((tal.InputError, tal.RunError), match=message):
        train(**values)
    assert not list(tmp_path.iterdir())
