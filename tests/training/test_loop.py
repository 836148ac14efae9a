import dataclasses
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from PIL import Image

import tf_agents_lite as tal
from tests.support import SMALL, Counter, Quiz, episodes, learner_state, scalars
from tf_agents_lite.algorithms.ppo.agent import PPOAgent
from tf_agents_lite.backend.litert import LiteFunction
from tf_agents_lite.training import loop
from tf_agents_lite.training.collector import Collector
from tf_agents_lite.training.evaluation import Evaluator

POLE = {"env_name": "CartPole-v1", "algo": "ppo", "num_steps": 16, "num_minibatches": 2}


def assert_close_weights(one, other):
    for a, b in zip(*(tal.load(run.directory).get_weights() for run in (one, other)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


def noted(monkeypatch, kind, method):
    """Returns a list that grows with each call of the method."""
    calls, original = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *given: calls.append(1) or original(*given))
    return calls


def test_xla_computes_what_eager_does_and_warms_up_the_evaluation_meanwhile(train, monkeypatch):
    warmed = noted(monkeypatch, Evaluator, "warm_up")
    settings = {**POLE, "num_steps": 8, "max_timesteps": 32, "num_epochs": 1}
    settings |= {"max_episode_steps": 12, "eval_interval": 2, "eval_episodes": 4}
    fast, plain = train(**settings, xla=True), train(**settings, debug=True)
    assert (fast.summary["xla"], plain.summary["xla"]) == (True, False)
    assert episodes(fast) == episodes(plain) != []
    assert len(warmed) == 1 and scalars(fast)["eval/return"] == scalars(plain)["eval/return"]
    assert_close_weights(fast, plain)


def test_an_encoder_that_may_have_a_state_is_not_warmed_up(tmp_path, monkeypatch):
    monkeypatch.setattr(Evaluator, "warm_up", pytest.fail)
    settings = {**SMALL, "env_name": "CartPole-v1", "eval_interval": 1, "save_dir": tmp_path}
    with tal.Trainer(**settings, encoder=keras.Sequential([keras.layers.Dense(2)])) as trainer:
        trainer._loop.evaluator.warm_up()


def test_fusing_around_convolutions_computes_what_eager_does(train, monkeypatch):
    compiled, original = [], tf.function

    def noting(function=None, *args, **options):
        compiled.extend([function] * bool(function and options.get("jit_compile")))
        return original(function, *args, **options)

    def env():
        pictures = np.random.default_rng(0).integers(256, size=(2, 2, 36, 40), dtype=np.uint8)
        return Quiz(spaces.Box(0, 255, (2, 36, 40), np.uint8), pictures.__getitem__)

    monkeypatch.setattr(tf, "function", noting)
    settings = {"env": env, "algo": "ppo", "num_epochs": 1, "num_minibatches": 2}
    settings["optimizer"] = "rmsprop"
    plain = train(**settings, debug=True)
    assert not compiled
    fast = train(**settings, xla=None, bfloat16=False)
    assert fast.summary["xla_around_convolutions"]
    for tag in ("optimizer/gradient_norm", "losses/total"):  # the later ones follow from updates
        np.testing.assert_allclose(*(scalars(run.directory)[tag] for run in (fast, plain)), 1e-2)
    assert {"apply", "_mean_image"} <= {function.__name__ for function in compiled}


def test_litert_and_a_bootstrap_compiled_early_compute_what_eager_does(train, monkeypatch):
    calls, warmed = (
        noted(monkeypatch, LiteFunction, "__call__"),
        noted(monkeypatch, Collector, "warm_up"),
    )
    actions = spaces.Tuple(
        [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]
    )
    settings = {"env": lambda: Counter(9, action_space=actions), "max_episode_steps": 6}
    settings |= {"memory": "gru", "memory_size": 4, "meta": True, "optimizer": "adam"}
    assert_close_weights(train(**settings, xla=True), train(**settings, debug=True))
    assert (len(calls), len(warmed)) == (8, 1)


def test_a_seed_changes_the_first_weights(train):
    starts = [
        learner_state(train(env=Counter, seed=seed, learning_rate=0).directory) for seed in (0, 1)
    ]
    assert starts[0]["network/policy/0_kernel"] != starts[1]["network/policy/0_kernel"]


@pytest.mark.draws_curves
def test_one_trace_follows_and_logs_the_schedules_however_calls_are_cut(
    train, monkeypatch, tmp_path
):
    traces = noted(monkeypatch, PPOAgent, "prepare")
    schedules = {"clip_schedule": "linear", "entropy_schedule": "linear", "log_interval": 1}
    run = train(**POLE, **schedules, max_timesteps=32 * 20, profile=True)
    logged = scalars(run.directory)
    assert len(traces) == 1
    for name, start in (("learning_rate", 1e-3), ("clip_range", 0.2), ("entropy_coef", 0.01)):
        steps, values = zip(*logged[f"schedules/{name}"], strict=True)
        assert steps == tuple(range(32, 641, 32))
        assert values == pytest.approx(start * (1 - np.arange(20) / 20), rel=1e-5)
    losses = {f"losses/{name}_loss" for name in ("value", "action", "entropy")}
    checks = {
        f"diagnostics/{name}" for name in ("approx_kl", "clip_fraction", "explained_variance")
    }
    assert losses | checks | {"episode/return", "episode/length"} <= logged.keys()
    assert json.loads((run.directory / "summary.json").read_text()) == run.summary
    assert Image.open(run.directory / "curves.png").width > 500
    profile = run.summary["profile"]
    assert {"environment", "acting", "update", "logging"} <= profile.keys()
    assert min(profile.values()) >= 0 and profile["environment"] > 0
    config = run.directory / "config.yaml"
    again = tal.train(config=config, save_dir=tmp_path / "again", log_interval=10, profile=False)
    assert learner_state(run) == learner_state(again) and episodes(run) == episodes(again)


@pytest.mark.parametrize(
    "values",
    [
        {"env_name": "CartPole-v1", "algo": "reinforce", "max_episode_steps": 4},
        {"env": Counter, "algo": "dqn", "warmup_steps": 16},
        {"env": Counter, "algo": "a2c", "intrinsic": "diayn"},
    ],
)
def test_nothing_is_traced_again_after_the_first_update(train, monkeypatch, values):
    graphs, counts, original = [], [], tf.Graph.__init__
    monkeypatch.setattr(tf.Graph, "__init__", lambda *a: graphs.append(1) or original(*a))
    train(
        **values, max_timesteps=48, log_interval=1, callbacks=[lambda _: counts.append(len(graphs))]
    )
    assert len(counts) == 6 and counts[0] == counts[-1] > 0


def test_named_info_is_logged(train, capfd):
    run = train(env=lambda: Counter(4), log_info=["count", "absent"], debug=True)
    assert scalars(run.directory)["info/count"] == [(8, 2.5), (16, 2.5)]
    assert "never had 'absent'" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("settings", "reason", "steps"),
    [
        ({"max_episodes": 5}, "max_episodes", 16),
        ({"target_return": 2}, "target_return", 24),  # judged from 10 episodes on
        ({"callbacks": [lambda now: now.updates == 3 and now.stop()]}, "callback", 24),
        ({"max_timesteps": 3}, "max_timesteps", 8),
    ],
)
def test_the_first_limit_reached_ends_the_run(train, settings, reason, steps):
    run = train(env=lambda: Counter(2), debug=True, **{"max_timesteps": 2**40, **settings})
    assert (run.summary["stopped_by"], run.summary["timesteps"]) == (reason, steps)


def test_a_budget_past_32_bits_compiles_and_the_clock_stops_it(train):
    run = train(env_name="CartPole-v1", max_timesteps=2**40, max_seconds=0.5)
    assert run.summary["stopped_by"] == "max_seconds"
    assert scalars(run.directory)["schedules/learning_rate"][-1][1] == pytest.approx(1e-3)


@pytest.mark.draws_curves
def test_an_endless_environment_is_pointed_out(train, capfd, monkeypatch):
    monkeypatch.setattr(loop, "_ENDLESS_STEPS", 6)
    assert train(env=lambda: Counter(None), debug=True).summary["mean_return"] is None
    assert "--max_episode_steps" in capfd.readouterr().err


def test_an_outside_agent_brings_its_own_settings(train):
    run = train(algo=f"{__name__}:Scaled", env=Counter, scale=0, entropy_coef=0, debug=True)
    assert "scale: 0" in (run.directory / "config.yaml").read_text()
    assert scalars(run.directory)["optimizer/gradient_norm"][0][1] == 0
    assert np.load(run.directory / "checkpoints/step_16.npz")["agent/rollouts"] == 2


@dataclasses.dataclass(frozen=True)
class ScaledSettings(tal.Settings):
    scale: float = tal.setting(1.0, "Multiplies the loss.", low=0)


class Scaled(tal.Agent):
    settings_class = ScaledSettings

    def __init__(self, *parts):
        super().__init__(*parts)
        self.rollouts = tf.Variable(0)

    def prepare(self, rollout):
        self.rollouts.assign_add(1)
        return self.make_batch(rollout, self.advantages(rollout, 1.0))

    def loss(self, batch, progress):
        return self.settings.scale * self.evaluate_actions(batch)[1][0, 0], {}
