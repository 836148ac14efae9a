"""Each warning, from made-up evidence or on a task built to cause it."""

import dataclasses
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, Faulty, Quiz, whole_and_stopped
from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.analysis import assessment, comparison_play
from tf_agents_lite.analysis.diagnosis import Evidence, _behind_thompson, warnings_for
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.cli.reports import training_report
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.spaces import EnvSpec

A2C = ALGORITHMS["a2c"]

pytestmark = pytest.mark.assesses

SIZES = {"num_processes": 8, "num_steps": 4, "max_timesteps": 2048}
KINDS = {
    "chance": "The policy is no better than random",
    "no reward": "No reward was ever seen",
    "entropy": "entropy collapsed early",
    "values": "values are diverging",
    "bound": "stuck at a bound",
    "rising": "still rising",
    "fallen": "well under the best",
    "thompson": "does not beat Thompson",
}


def kinds(warnings):
    return {kind for kind, words in KINDS.items() if any(words in text for text in warnings)}


def cued(**options):
    return Quiz(spaces.Discrete(2), lambda secret: secret, **options)


def blind():
    return Quiz(spaces.Discrete(2), lambda secret: 0)


def in_other_units(evidence, scale):
    def scaled(played):
        return played and played._replace(totals={k: scale * x for k, x in played.totals.items()})

    numbers = ("largest_return", "value_size", "best_return", "last_evaluation", "solved_at")
    values = {name: getattr(evidence, name) for name in numbers}
    return dataclasses.replace(
        evidence,
        **{name: scale * value for name, value in values.items() if value is not None},
        episodes=evidence.episodes | {"return": scale * evidence.episodes["return"]},
        random=scaled(evidence.random),
        final=lambda: scaled(evidence.final()),
        thompson=lambda: scaled(evidence.thompson()),
    )


@pytest.fixture
def evidence(monkeypatch):
    """What each run was judged on."""
    seen = []
    monkeypatch.setattr(assessment, "warnings_for", lambda x: seen.append(x) or warnings_for(x))
    return seen


@pytest.fixture
def warned(train, evidence):
    """Train, and return the run and its kinds of warning, which other units must not change."""

    def run(**settings):
        run = train(**SIZES | settings)
        found = kinds(run.summary["warnings"])
        assert len(found) == len(run.summary["warnings"])
        for scale in (1e-9, 1e9):
            assert kinds(warnings_for(in_other_units(evidence[-1], scale))) == found
        return run, found

    return run


def played(returns, actions=None):
    return comparison_play.Played({"return": np.array(returns, float)}, {"action": actions})


def made_up(returns, box=None, **changes):
    """The evidence of one-step episodes with these returns, where random play gets 0 or 1."""
    returns, count = np.array(returns, float), len(returns)
    actions = np.random.default_rng(0).uniform(size=(100, 1))
    final = played(returns[-100:], changes.pop("final_actions", actions))
    known = {
        "settings": A2C(num_steps=4, num_processes=8),
        "spec": EnvSpec(spaces.Discrete(2), box or spaces.Discrete(2)),
        "steps": count,
        "stopped_by": "max_timesteps",
        "episodes": {"step": np.arange(1, count + 1), "return": returns, "length": np.ones(count)},
        "largest_return": np.abs(returns).max(initial=0),
        "random": played([0, 1] * 50, actions),
        "final": lambda: final,
        "thompson": lambda: None,
    }
    unknown = dict.fromkeys(["best_return", "last_evaluation", "solved_at"])
    return Evidence(
        **{"is_squashed": False, "entropies": [], "value_size": 0} | known | unknown | changes
    )


SOLVED = [0, 1] * 50 + [1] * 900
NOISY = SOLVED + np.random.default_rng(0).normal(0, 0.1, 1000)
RISING = np.linspace(0.5, 2, 1000)
UNIT = spaces.Box(0, 1, (1,))


def test_beside_two_random_episodes_a_run_s_own_rise_shows_that_it_has_learned():
    two, flat = played([-100, -30]), [-21, -19] * 50
    assert not made_up([-70, -60] * 5 + flat, random=two).is_at_chance
    assert made_up(flat, random=two).is_at_chance
    assert made_up([-70, -60] * 5 + flat, random=played([-100, -10])).is_at_chance


@pytest.mark.parametrize(
    ("returns", "changes", "expected"),
    [
        (SOLVED, {"entropies": [(6 * 32, 0)]}, None),  # solved early, and for good
        ([10, *SOLVED], {"entropies": [(6 * 32, 0)]}, "entropy"),  # a better way was given up
        (NOISY, {"entropies": [(6 * 32, 0)]}, None),
        (NOISY, {"entropies": [(5 * 32, 0)]}, "entropy"),  # too few updates to see through luck
        ([], {"random": None, "steps": 1000}, "no reward"),
        ([-3] * 100, {"random": played([-3] * 100)}, "no reward"),
        (SOLVED, {"random": played([0, -1, -2, -90])}, None),
        (SOLVED, {"random": played([2, -1, -2, -90])}, "chance"),
        (SOLVED, {"value_size": 500}, None),  # a discount of 0.99 lets rewards add up to 200
        (SOLVED, {"value_size": 700}, "values"),
        (SOLVED, {"box": UNIT, "final_actions": np.full((100, 1), 1.0)}, "bound"),
        (SOLVED, {"box": UNIT, "final_actions": np.full((100, 1), 0.95)}, None),
        (SOLVED, {"box": UNIT, "final_actions": np.tile([[0.0], [1.0]], (50, 1))}, None),
        (RISING, {}, "rising"),
        (RISING, {"solved_at": 1.5}, None),
        (RISING, {"stopped_by": "target_return"}, None),
    ],
)
def test_each_rule_in_any_units(returns, changes, expected):
    for scale in (1e-9, 1, 1e9):
        evidence = in_other_units(made_up(returns, **changes), scale)
        assert kinds(warnings_for(evidence)) == {expected} - {None}


def test_a_critic_s_error_is_judged_in_the_reward_s_units():
    actor = SimpleNamespace(networks=[SimpleNamespace(value_scale=tf.constant(10.0))])
    assert assessment._value_size(actor, {"losses/value_loss": 9}) == 30


def test_chance_and_collapse_are_printed_and_unchanged_by_a_resume(train, warned, tmp_path, capfd):
    settings = SIZES | {"env": blind, "learning_rate": 1, "entropy_coef": 0, "log_interval": 2}
    settings["max_timesteps"] = 1024
    whole, folder = whole_and_stopped(lambda **x: warned(**x)[0], tmp_path / "part", 19, **settings)
    run = tal.Run(whole, json.loads((whole / "summary.json").read_text()))
    assert kinds(run.summary["warnings"]) == {"chance", "entropy"}
    assert run.summary["random_return"] == pytest.approx(0.5, abs=0.25)
    printed = capfd.readouterr().err
    assert all(text in printed for text in run.summary["warnings"])
    assert "has 2 warnings" in training_report(run)
    resumed = train(**settings, save_dir=folder, resume=True)
    for name in ("warnings", "random_return"):
        assert resumed.summary[name] == run.summary[name]


def test_a_run_in_which_no_episode_ends_has_no_random_return(warned):
    run, found = warned(env=lambda: Counter(10**6, reward=0), num_processes=64, max_timesteps=1000)
    assert found == {"no reward"} and run.summary["random_return"] is None


def test_q_values_diverge_on_an_endless_task_without_a_discount(warned):
    def endless():
        return Faulty(lambda seen, reward, *_: (seen, 1e6 * reward, False, True, {}), 0, cued())

    settings = {"algo": "dqn", "gamma": 1, "target_interval": 32, "warmup_steps": 64}
    run, found = warned(env=endless, learning_rate=0.1, **settings)
    assert run.summary["last_metrics"]["diagnostics/q_value"] > 1e6  # in the reward's units
    assert "values" in found


def test_a_squashed_action_that_pays_most_at_its_bound(warned):
    box = spaces.Box(np.float32([-3, 0]), np.float32([3, 10]))

    def mark(_, action):
        return action[1] - action[0] ** 2

    own = {"algo": "sac", "batch_size": 16, "gamma": 0, "n_step": 1, "max_timesteps": 1024}
    run, found = warned(env=lambda: cued(action_space=box, mark=mark), learning_rate=0.03, **own)
    assert found == {"bound"} and "action[1] is at its upper" in run.summary["warnings"][0]
    assert run.summary["action_mode"] == "deterministic"  # its most likely actions are right


def test_a_policy_that_unlearns_at_the_end(warned, evidence):
    lesson = SimpleNamespace(is_wrong=False)

    def mark(secret, action):
        return (secret == action) * (0.2 if lesson.is_wrong else 1)

    def spoil(progress):
        lesson.is_wrong = progress.timesteps > 1600

    settings = {"env": lambda: cued(mark=mark), "callbacks": [spoil], "eval_interval": 16}
    run, found = warned(**settings, learning_rate=0.03, entropy_coef=0.1)
    assert found == {"fallen"} and "evaluations fell from 1 to 0.2" in run.summary["warnings"][0]
    (text,) = warnings_for(dataclasses.replace(evidence[-1], best_return=None))
    assert "training episodes fell" in text and "--checkpoint=best" not in text


def test_a_bandit_policy_that_has_not_learned_is_behind_thompson_sampling(warned):
    task = {"env_name": "IndependentBandit-v0", "env_kwargs": {"arms": 3, "pulls": 8}}
    run, found = warned(
        **task, learning_rate=0, num_processes=1024, num_steps=8, max_timesteps=65_536
    )
    assert found == {"chance", "thompson"}
    assert run.summary["random_return"] == pytest.approx(8 * 0.5, abs=0.2)


@pytest.mark.parametrize(
    ("regrets", "verdict"),
    [
        ([7, 11] * 50, None),  # a narrow lead, with Thompson sampling's own spread
        ([0] * 99 + [100], None),  # 1 +/- 1
        ([0] * 99 + [500], "It may be"),  # 5 +/- 5
        ([10.1] * 100, "The policy does not"),  # behind, however steady
    ],
)
def test_a_lead_over_thompson_sampling_that_rests_on_luck_is_doubted(regrets, verdict):
    ours, theirs = (
        comparison_play.Played({"regret": np.array(x, float)}, {}) for x in (regrets, [8, 12] * 50)
    )
    text = _behind_thompson(SimpleNamespace(final=lambda: ours, thompson=lambda: theirs))
    assert text is None if verdict is None else text.startswith(verdict)


def test_a_tiny_run_makes_no_further_copy_of_the_environment(train, monkeypatch):
    monkeypatch.setattr(assessment.ComparisonPlay, "__call__", None)
    summary = train(env=blind, debug=True).summary
    assert summary["random_return"] is None and summary["warnings"] == []


def play_at_random(make, **settings):
    env_def = find_env(None, {}, make)
    settings = A2C(env_backend="gymnasium", **settings)
    play = comparison_play.ComparisonPlay(env_def, settings, Compute(), 10**4, 10**5, 0, 1)
    return play(RandomPolicy(env_def.spec, settings.network_settings))


def test_random_play_obeys_masks_and_allowed_actions():
    seen = spaces.Dict(cue=spaces.Discrete(2), action_mask=spaces.MultiBinary(4))
    masked = {"cue": 0, "action_mask": np.int8([1, 0, 1, 1])}
    played = play_at_random(
        lambda: Quiz(seen, lambda _: masked, spaces.Discrete(4)), allowed_actions=(0, 1, 3)
    )
    assert set(played.actions["action"].ravel()) == {0, 3}


def test_random_play_is_uniform_in_a_box():
    box = spaces.Box(2, 6, (50,))
    actions = play_at_random(lambda: Counter(action_space=box)).actions["action"]
    assert np.histogram(actions, 4, (2, 6))[0] / actions.size == pytest.approx([0.25] * 4, abs=0.02)


def test_random_play_ends_in_time_on_a_slow_environment(monkeypatch):
    hurried = comparison_play._ON_HOST._replace(least_seconds=0.05)
    monkeypatch.setattr(comparison_play, "_ON_HOST", hurried)
    steps = []

    def slowly(*result):
        steps.append(time.sleep(0.01))
        return result

    assert play_at_random(lambda: Faulty(slowly), num_processes=1) is None
    assert 0 < len(steps) <= 24


def test_random_actions_never_reach_the_user_s_only_copy(train):
    env = cued()
    assert (
        train(
            **SIZES | {"num_processes": 1, "num_steps": 256, "max_timesteps": 1024}, env=env
        ).summary["random_return"]
        is None
    )


def test_random_play_is_left_out_where_it_fails(capfd):
    assert play_at_random(lambda: Faulty(lambda *_: 1 / 0)) is None
    assert "division by zero" in capfd.readouterr().err


def test_a_clone_that_never_played_is_not_said_to_have_seen_no_reward():
    clone = SimpleNamespace(is_offline=True)
    assert not warnings_for(
        SimpleNamespace(settings=clone, episodes={"return": []}, largest_return=0)
    )
