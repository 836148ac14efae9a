"""Environments as users really write them."""

import contextlib
import os
import random
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.envs.playing import play
from tests.support import Counter, Faulty, episodes
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.experiment import planning
from tf_agents_lite.experiment.planning import make_plan


class OneAllowed(Counter):
    """As sb3-contrib's users write it. Pays 1 for the one action that is allowed."""

    def action_masks(self):
        return np.arange(2) == self.count[0] % 2

    def step(self, action):
        reward = float(self.action_masks()[action])
        observation, _, *rest = super().step(action)
        return observation, reward, *rest


def test_a_mask_method_is_obeyed_in_training_evaluation_and_recording(train, tmp_path):
    run = train(env=lambda: gym.wrappers.TimeLimit(OneAllowed(), 9), debug=True)
    assert {row["return"] for row in episodes(run.directory)} == {3}
    played = {"env": OneAllowed, "num_episodes": 4, "stochastic": True}
    assert tal.evaluate(run.directory, **played)["mean_return"] == 3
    assert tal.record(run.directory, **played, output=tmp_path / "d.npz")["mean_return"] == 3


def test_a_run_begun_without_the_mask_method_goes_on_without_it(train, capfd):
    folder = train(env=Counter).directory
    run = tal.train(env=OneAllowed, save_dir=folder, resume=True, max_timesteps=24)
    assert run.summary["timesteps"] == 24 and "goes on without it" in capfd.readouterr().err


class IgnoresSeed(Counter):
    def reset(self, *, seed=None, options=None):
        return self.count, {}

    def step(self, action):
        return self.count, self.np_random.random(), False, False, {}


def test_it_repeats_without_super_reset():
    np.testing.assert_equal(play(IgnoresSeed), play(IgnoresSeed))


@pytest.mark.parametrize("draw", [np.random.random, random.random, lambda: 1.0])
def test_drawing_from_a_global_generator_gets_one_notice(draw, capfd):
    kind = type(f"Env{id(draw)}", (Counter,), {})
    steps = play(lambda: Faulty(lambda seen, _, *rest: (seen, draw(), *rest), env=kind()))
    assert capfd.readouterr().err.count("draws from np.random") == (steps[-1].reward != 1).any()


def test_an_unseeded_generator_gets_a_notice():
    def noisy():
        noise = np.random.default_rng()
        return gym.wrappers.TransformObservation(Counter(), lambda x: x + noise.random(), None)

    assert "same seed" in find_env(None, {}, noisy).cautions[0]
    assert find_env(None, {}, Counter).cautions == ()


class OwnScaling(gym.ObservationWrapper):
    """Keeps the range seen, if it `learns`."""

    def __init__(self, env, learns):
        super().__init__(env)
        self.learns, self.low, self.high = learns, np.full(4, -1e-3), np.full(4, 1e-3)

    def observation(self, seen):
        if self.learns:
            self.low, self.high = np.minimum(self.low, seen), np.maximum(self.high, seen)
        return np.float32((seen - self.low) / (self.high - self.low))


class Peak(gym.ObservationWrapper):
    largest = 1e-3

    def observation(self, seen):
        self.largest = np.maximum(self.largest, abs(seen))
        return np.float32(seen / self.largest)


class VectorPeak(gym.vector.VectorObservationWrapper):
    largest, observations = 1e-3, Peak.observation


class Smoothed(gym.ObservationWrapper):
    """It remembers one step, even of the episode before."""

    last = 0

    def observation(self, seen):
        before, self.last = self.last, seen
        return (before + seen) / 2


class Noisy(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.noise = np.random.default_rng(0)

    def observation(self, seen):
        self.last = seen + np.float32(self.noise.normal())
        return self.last


class Annealed(gym.RewardWrapper):
    bonus = 1.0

    def reward(self, reward):
        self.bonus *= 0.99
        return reward + self.bonus


def frozen(env):
    env = gym.wrappers.NormalizeObservation(env)
    env.update_running_mean = False
    return env


def in_vector(env):
    return gym.vector.SyncVectorEnv([lambda: env])


@pytest.mark.parametrize(
    ("wrap", "is_refused"),
    [
        (gym.wrappers.NormalizeObservation, True),
        (gym.wrappers.NormalizeReward, True),
        (lambda env: OwnScaling(env, learns=True), True),
        (lambda env: in_vector(gym.wrappers.NormalizeObservation(env)), True),
        (lambda env: gym.wrappers.vector.NormalizeObservation(in_vector(env)), True),
        (lambda env: OwnScaling(env, learns=False), False),
        (Peak, True),
        (lambda env: Noisy(Peak(env)), True),
        (lambda env: VectorPeak(in_vector(env)), True),
        (lambda env: gym.vector.VectorWrapper(in_vector(Peak(env))), True),
        (lambda env: gym.wrappers.NormalizeObservation(Noisy(env)), True),
        (lambda env: Smoothed(Noisy(env)), False),
        (Smoothed, False),
        (Annealed, False),
        (frozen, False),
        (gym.wrappers.RecordEpisodeStatistics, False),
    ],
)
def test_a_wrapper_with_running_statistics_is_refused(wrap, is_refused):
    refusal = pytest.raises(tal.InputError, match="keeps running statistics")
    with refusal if is_refused else contextlib.nullcontext():
        make_plan({}, lambda: wrap(gym.make("CartPole-v1")))


@pytest.mark.parametrize(
    ("method", "spoil", "message"),
    [
        ("reset", lambda x: x[0], r"reset\(\) must return two values"),
        ("reset", lambda x: np.zeros(2), r"reset\(\) must return two values"),
        ("reset", lambda x: (x[0], None), r"reset\(\) gave a NoneType for info"),
        ("step", lambda x: (*x[:4], None), r"step\(\) gave a NoneType for info"),
        ("step", lambda x: (*x[:2], np.ones(2, bool), *x[3:]), "for terminated, which must be one"),
        ("step", lambda x: (*x[:3], [False, False], x[4]), "for truncated, which must be one"),
    ],
)
def test_a_broken_contract_names_the_field(method, spoil, message):
    def broken(self, *args, **kwargs):
        return spoil(getattr(Counter, method)(self, *args, **kwargs))

    with pytest.raises((tal.InputError, tal.RunError), match=message):
        play(type("Broken", (Counter,), {method: broken}))


def test_a_run_stays_where_it_began_if_the_environment_changes_directory(
    train, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)

    class Wanders(Counter):
        def reset(self, **kwargs):
            os.chdir(elsewhere)
            return super().reset(**kwargs)

    train(env=Wanders, save_dir="mine", max_timesteps=8, debug=True)
    train(env=Wanders, save_dir=None, logs_dir="all", max_timesteps=8, debug=True)
    tal.evaluate("mine", env=Wanders, num_episodes=1, trace="trace.npz")
    assert list(elsewhere.iterdir()) == [] and os.getcwd() == str(tmp_path)
    assert len(list(tmp_path.glob("**/summary.json"))) == 2 and (tmp_path / "trace.npz").exists()


def test_a_slow_class_that_cannot_be_pickled_runs_in_one_process(train, monkeypatch):
    class Locked(Counter):
        lock = threading.Lock()

        def step(self, action):
            time.sleep(0.002)
            return super().step(action)

    monkeypatch.setitem(
        gym.registry, "Locked-v0", gym.envs.registration.EnvSpec("Locked-v0", Locked)
    )
    monkeypatch.setattr("tf_agents_lite.backend.runtime.usable_cores", lambda: 2)
    assert make_plan(planning.gather({"env_name": "Locked-v0"})).settings.num_workers == 1
    with pytest.raises(tal.InputError, match="Locked-v0 cannot be sent to workers"):
        train(env_name="Locked-v0", num_workers=2)


def test_a_long_episode_s_return_is_summed_exactly(train):
    class Tenths(tal.GraphEnv):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, noise):
            return tf.zeros(noise.shape[0], tf.int32)

        def step(self, state, action, noise):
            return tal.Transition(state, tf.fill(state.shape, 0.1), state > 0)

    tal.register_graph_env("Tenths-v0", Tenths, max_episode_steps=1000)
    sizes = {"num_processes": 1, "num_steps": 1000, "max_timesteps": 1000}
    run = train(env_name="Tenths-v0", **sizes)
    assert run.summary["mean_return"] == pytest.approx(100, abs=1e-5)  # 99.999 in float32
