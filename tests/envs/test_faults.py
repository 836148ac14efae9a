"""What an environment or a loss must not do stops the run, by name."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tests.envs.graph_envs  # noqa: F401
import tf_agents_lite as tal
from tests.envs.playing import play
from tests.support import Counter, Faulty, Quiz
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs.factory import make_vector_env
from tf_agents_lite.envs.finding import find_env


def second_is_faulty(spoil):
    made = iter([Counter(), Counter(length=1000), Faulty(spoil)])  # the first is only inspected
    return lambda: next(made)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda seen, *rest: (seen * np.nan, *rest), "NaN or infinity in observation"),
        (lambda seen, _, *rest: (seen, np.inf, *rest), "a reward that is NaN or infinite"),
        (lambda seen, *_: (seen * np.nan, 0, False, True, {}), "NaN or infinity in observation"),
        (lambda _, *rest: (np.zeros(2), *rest), r"its shape is \(2,\), not \(1,\)"),
        (lambda seen, _, *rest: (seen, [1, 2], *rest), "a reward that is not one number"),
    ],
)
def test_a_gymnasium_fault_names_the_step_environment_and_field(spoil, message):
    with pytest.raises(tal.RunError, match=f"At step 6.*nvironment 1 .*{message}"):
        play(second_is_faulty(spoil))


def test_a_fault_under_xla_stops_the_run_and_is_never_saved(train, tmp_path):
    env = {"env_name": "GraphCounter-v0", "env_kwargs": {"length": 9, "poison": "observation"}}
    with pytest.raises(tal.RunError, match=r"At step 6, environment 0 .*NaN or infinity in obs"):
        train(**env, num_steps=2, xla=True, save_dir=tmp_path / "run")
    assert [path.name for path in (tmp_path / "run/checkpoints").iterdir()] == ["step_4.npz"]
    assert all(np.isfinite(w).all() for w in tal.load(tmp_path / "run").get_weights())


@pytest.mark.parametrize(
    ("poison", "length", "message"),
    [
        ("reward", 9, "a reward that is NaN"),
        ("mask", 9, "allows nothing"),
        ("observation", 3, "NaN or infinity in observation"),  # only in the final one
    ],
)
def test_an_in_graph_fault_is_counted_and_named(poison, length, message):
    env_def = find_env("GraphCounter-v0", {"length": length, "poison": poison})
    env = make_vector_env(env_def, EnvSettings(num_processes=2), seed=0)
    state, fatal = env.reset(0)[0], []
    for clock in range(3):
        state, step = env.step(state, {"action": tf.zeros(2, tf.int32)}, tf.zeros([2, 0]), clock)
        fatal.append(int(env.count_fatal(step.info)))
    assert fatal == [0, 0, 2]
    with pytest.raises(tal.RunError, match=f"At step 6, environment 0 .*{message}"):
        env.report_faults({key: x.numpy() for key, x in step.info.items()}, steps_before=4)


def test_the_old_gym_step_is_recognised():
    with pytest.raises(tal.RunError, match="four values"):
        play(lambda: gym.wrappers.TimeLimit(Faulty(lambda *result: result[:4]), 9))


def test_a_loss_that_overflows_is_named_and_never_saved(train, tmp_path):
    def env():
        return Faulty(lambda seen, _, *rest: (seen, 1e30, *rest), after=5)

    with pytest.raises(tal.RunError, match=r"At step 16, losses/\w+ became NaN or infinite"):
        train(env=env, normalize_rewards=False, debug=True, save_dir=tmp_path / "run")
    assert all(np.isfinite(w).all() for w in tal.load(tmp_path / "run").get_weights())


@pytest.mark.parametrize("normalize", [True, False])
def test_rewards_near_a_billion_train(train, normalize):
    run = train(env=lambda: Counter(reward=1e9), normalize_rewards=normalize, debug=True)
    assert run.summary["mean_return"] == pytest.approx(3e9)


def test_leaving_a_box_is_mentioned_once_and_leaving_a_discrete_is_fatal(capfd):
    play(lambda: Quiz(spaces.Box(0, 1, (1,)), lambda _: [2.0]))
    assert capfd.readouterr().err.count("observation outside its declared space") == 1
    with pytest.raises(tal.RunError, match="observation outside its declared space"):
        play(lambda: Quiz(spaces.Discrete(2), lambda _: 2))


class Masked(gym.Wrapper):
    """Allows only action 1, and nothing once the count is 3."""

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], {"action_mask": [0, 1]}

    def step(self, action):
        assert action == 1
        seen, *rest, _ = self.env.step(action)
        return seen, *rest, {"action_mask": [0, seen[0] < 3]}


def test_an_empty_mask_is_allowed_only_at_the_end(train):
    run = train(env=lambda: Masked(Counter(3, "truncated")), debug=True)
    assert run.summary["mean_return"] == 3
    with pytest.raises(tal.RunError, match=r"At step 6.*allows nothing"):
        play(lambda: Masked(Counter(9)), action=1)
