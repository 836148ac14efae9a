"""What an environment or a loss must not do stops the run, by name."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tests.envs.graph_envs  # noqa: F401
import tf_agents_lite as tal
from tests.support import Counter, Faulty, Quiz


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
def test_a_gymnasium_fault_names_the_step_environment_and_field(train, spoil, message):
    with pytest.raises(tal.RunError, match=f"At step 6.*nvironment 1 .*{message}"):
        train(env=second_is_faulty(spoil), debug=True)


@pytest.mark.parametrize(
    ("poison", "message", "xla"),
    [
        ("observation", "NaN or infinity in observation", True),
        ("reward", "a reward that is NaN", False),
        ("mask", "allows nothing", False),
    ],
)
def test_an_in_graph_fault_is_named_and_never_saved(train, tmp_path, poison, message, xla):
    env = {"env_name": "GraphCounter-v0", "env_kwargs": {"length": 9, "poison": poison}}
    with pytest.raises(tal.RunError, match=f"At step 6, environment 0 .*{message}"):
        train(**env, num_steps=2, xla=xla, save_dir=tmp_path / "run")
    assert [path.name for path in (tmp_path / "run/checkpoints").iterdir()] == ["step_4.npz"]
    assert all(np.isfinite(w).all() for w in tal.load(tmp_path / "run").get_weights())


def test_the_old_gym_step_is_recognised(train):
    with pytest.raises(tal.RunError, match="four values"):
        train(env=lambda: Faulty(lambda *result: result[:4]), max_episode_steps=9, debug=True)


def test_an_in_graph_final_observation_is_checked_too(train):
    with pytest.raises(tal.RunError, match=r"At step 6, .*NaN or infinity in observation"):
        train(env_name="GraphCounter-v0", env_kwargs={"poison": "observation"}, debug=True)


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


def test_leaving_a_box_is_mentioned_once_and_leaving_a_discrete_is_fatal(train, capfd):
    train(env=lambda: Quiz(spaces.Box(0, 1, (1,)), lambda _: [2.0]), debug=True)
    assert capfd.readouterr().err.count("observation outside its declared space") == 1
    with pytest.raises(tal.RunError, match="observation outside its declared space"):
        train(env=lambda: Quiz(spaces.Discrete(2), lambda _: 2), debug=True)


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
        train(env=lambda: Masked(Counter(9)), debug=True)
