"""Meta-learning on a user's own environment, and the tools for studying what was learned."""

import gymnasium as gym
import keras
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Contextual, Counter, episodes, stopped
from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.bandits.baselines import rules_for
from tf_agents_lite.bandits.fitting import fitted_problem
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs import inspection
from tf_agents_lite.envs.builtin.families import ADAPTATION
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.experiment import planning

META = {"memory": "lstm", "memory_size": 4, "meta": True}


class Arms(gym.Env):
    """Arms 1 to 3, drawn at every `episodes`-th reset. It declares no time limit."""

    action_space = spaces.Discrete(3, start=1)

    def __init__(self, pulls=12, episodes=1, noise=None, observation_space=None):
        self.pulls, self.episodes, self.noise = pulls, episodes, noise
        self.observation_space = observation_space or spaces.Discrete(1)
        self.seen = np.zeros(self.observation_space.shape, self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets = 0 if seed is not None else self.resets + 1
        if self.resets % self.episodes == 0:
            self.means = self.np_random.beta(2, 3, 3)
        self.left = self.pulls
        return self.seen, {"means": self.means}

    def step(self, arm):
        mean, self.left = self.means[arm - 1], self.left - 1
        reward = (
            self.np_random.normal(mean, self.noise)
            if self.noise
            else self.np_random.random() < mean
        )
        return self.seen, float(reward), self.left == 0, False, {"means": self.means}


class Masked(Arms):
    """The best arm is never allowed."""

    def action_masks(self):
        return self.means < self.means.max()

    def step(self, arm):
        assert self.action_masks()[arm - 1]
        return super().step(arm)


def plan(env=None, **given):
    return planning.make_plan(planning.gather(given), env).settings


@pytest.mark.parametrize(
    ("env", "given", "expected"),
    [
        (Counter, {"meta": True}, {"preset": "meta", "num_steps": 99, "meta_horizon": 3}),
        (
            lambda: Counter(20),
            {"meta": True, "episodes_per_trial": 5, "num_processes": 16},
            {"memory": "lstm", "num_steps": 400, "gamma": 0.97, "learning_signal": "reward"},
        ),
        (lambda: Counter(10**9), {"meta": True}, {"num_steps": 400, "meta_horizon": None}),
        (None, {"meta": True, "env_name": "CartPole-v1"}, {"preset": "meta", "memory": "lstm"}),
        (Counter, {"meta": True, "hidden_sizes": []}, {"preset": "meta", "layer_norm": False}),
        (Counter, {"meta": True, "memory": "none"}, {"preset": "none", "meta_products": False}),
        (Counter, {"meta": True, "algo": "reinforce"}, {"memory": "lstm"}),
        (None, {"env_name": "ReversalBandit-v0"}, {"preset": "meta", "learning_signal": "reward"}),
        (Arms, {}, {"network": "armwise", "num_steps": 12, "learning_signal": "regret"}),
        (Masked, {}, {"network": "armwise", "num_steps": 12}),
        (lambda: Arms(1, 40), {"episodes_per_trial": 40}, {"network": "armwise", "num_steps": 40}),
        (
            lambda: Arms(observation_space=spaces.Box(0, 1, (2,))),
            {},
            {"preset": "meta", "network": "plain", "learning_signal": "regret"},
        ),
        (Arms, {"meta": False}, {"memory": "none", "learning_signal": "reward"}),
        (Contextual, {}, {"meta": False, "preset": "none"}),
    ],
)
def test_the_recipe_follows_the_trial(env, given, expected):
    settings = plan(env, **given)
    assert {name: getattr(settings, name) for name in expected} == expected


@pytest.mark.parametrize(("pulls", "per_trial"), [(12, 1), (1, 12)])
def test_a_user_s_bandit_gets_regret_baselines_a_plot_and_a_trace(
    train, tmp_path, pulls, per_trial
):
    env = lambda: Arms(pulls, per_trial)  # noqa: E731
    run = train(env=env, **META, episodes_per_trial=per_trial, max_timesteps=24, debug=True)
    assert "regret" in episodes(run.directory)[0]
    files = {name: tmp_path / f"{name}.png" for name in ("plot", "plot_memory")}
    files["trace"] = tmp_path / "trace.npz"
    result = tal.evaluate(run, env=env, num_episodes=150 * per_trial, stochastic=True, **files)
    regret = {k: per_trial * row["mean_regret"] for k, row in result["baselines"].items()}
    assert list(regret) == ["random", "greedy", "epsilon_greedy", "ucb1", "thompson"]
    assert 0.5 < regret["thompson"] / regret["random"] < 0.87  # it learns, in each task anew

    trace = np.load(files["trace"])
    at_random = (trace["means"].max(2) - trace["means"].mean(2)).sum() / 150
    assert regret["random"] == pytest.approx(at_random, rel=0.05)
    chosen = np.take_along_axis(trace["means"], trace["action"][..., None] - 1, 2)[..., 0]
    gaps = trace["means"].max(2) - chosen
    assert result["mean_regret"] == pytest.approx(gaps.sum(1).mean(), rel=1e-4)
    curves = pd.read_csv(result["files"]["plot_numbers"])
    assert curves["pull"].tolist() == list(range(1, 13))
    assert curves["regret of agent"].iloc[-1] == pytest.approx(gaps.sum() / 150, rel=1e-4)
    assert curves["regret of ucb1"].iloc[-1] == pytest.approx(regret["ucb1"], rel=1e-4)
    assert curves["share of best"].mean() == pytest.approx((gaps == 0).mean())
    points = pd.read_csv(result["files"]["plot_memory_numbers"])
    assert points["best arm"].mean() == pytest.approx(trace["means"].argmax(2).mean())
    variances = np.linalg.eigvalsh(np.cov(trace["memory_actor_h"].reshape(-1, 4).T))[:1:-1]
    assert points[["component 1", "component 2"]].var().tolist() == pytest.approx(
        variances, rel=1e-3
    )


@pytest.mark.assesses
def test_a_user_s_bandit_is_learned_from_regret_and_compared_with_thompson(spy, train):
    _, seen = spy(env=Arms, **META, learning_signal="regret", steps=12)
    rollout = seen.rollouts[0]
    assert np.array_equal(rollout.reward, -rollout.info["regret"]) and np.any(rollout.reward)
    sizes = {"num_processes": 8, "num_steps": 64, "max_timesteps": 1024, "learning_rate": 0}
    warnings = train(env=lambda: Arms(40), **META, **sizes).summary["warnings"]
    assert any("does not beat Thompson sampling" in text for text in warnings)


def test_the_prior_is_fitted_to_the_means():
    assert fitted_problem(find_env(None, {}, Arms)).beta == pytest.approx((2, 3), rel=0.1)
    gaussian = fitted_problem(find_env(None, {}, lambda: Arms(noise=2)))
    assert gaussian[2:] == pytest.approx((0.4, (2 / 0.2) ** 2, 2), rel=0.2)


def test_the_rules_obey_a_mask_and_regret_is_among_the_allowed_arms(train):
    result = tal.evaluate(train(env=Masked, debug=True), env=Masked, num_episodes=20)
    assert result["baselines"]["random"]["mean_suboptimal_pulls"] == pytest.approx(6, abs=1.5)


def test_means_that_do_not_fit_are_named(train, capsys):
    def spoiled(means):
        return type(
            "Spoiled", (Arms,), {"step": lambda *_: (0, 0.0, False, False, {"means": means})}
        )

    with pytest.raises(tal.RunError, match="a finite number for each of 3 arms"):
        train(env=spoiled([0, 1, np.nan]), debug=True)
    other = type("Other", (Counter,), {"reset": lambda self, **_: (self.count, {"means": "cars"})})
    assert "regret" not in episodes(train(env=other, debug=True).directory)[0]
    assert "there is no regret to report" in capsys.readouterr().err


def test_a_run_that_was_begun_without_regret_resumes(train, tmp_path, monkeypatch):
    settings = {"env": Arms, "max_timesteps": 32, "debug": True}
    with monkeypatch.context() as patch:
        patch.setattr(inspection, "with_regret", lambda env_def, _: env_def)
        whole, part = train(**settings), stopped(train, tmp_path / "part", **settings)
    train(**settings, save_dir=part, resume=True)
    assert episodes(part) == episodes(whole.directory) != []


class Rising(Counter):
    """Pays the step's number, and 10 more for each earlier episode of three."""

    def reset(self, *, seed=None, options=None):
        self.earlier = 0 if seed is not None else (self.earlier + 1) % 3
        return super().reset(seed=seed)

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, seen[0] + 10 * self.earlier, *rest


@pytest.mark.parametrize(
    ("per_trial", "column", "means"), [(3, "return", [6, 36, 66]), (1, "reward", [11, 12, 13])]
)
def test_eval_draws_adaptation(train, per_trial, column, means):
    run = train(env=Rising, **META, episodes_per_trial=per_trial, debug=True)
    files = tal.evaluate(run, env=Rising, num_episodes=90)["files"]
    numbers = pd.read_csv(files["plot_numbers"])
    assert numbers[column].tolist() == means and (numbers["trials"] == 90 / per_trial).all()


@pytest.fixture(scope="module")
def harlow(tmp_path_factory):
    """The preset itself, on a small part of its budget."""
    brief = {"max_timesteps": 2e5, "eval_interval": 0, "quiet": True, "xla": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tf_agents_lite.experiment.assessment.LEAST_STEPS", np.inf)
        task = {"env_name": "Harlow-v0", "env_kwargs": {"features": 1}}
        return tal.train(**task, meta=True, save_dir=tmp_path_factory.mktemp("harlow"), **brief)


def test_the_recipe_learns_harlow_s_task_and_its_memory_shows_the_answer(harlow, tmp_path):
    files = tal.evaluate(harlow, num_episodes=1000, plot_memory=tmp_path / "memory.svg")["files"]
    first, *later = pd.read_csv(files["plot_numbers"])["reward"]
    assert first == pytest.approx(0.5, abs=0.05) and min(later) > 0.8
    points = pd.read_csv(files["plot_memory_numbers"])
    assert len(points) == 4000 and points.corr()["task"][:2].abs().max() > 0.4


def test_products_replay_exactly_across_rollouts_and_trials(spy):
    products = {"meta_products": True, "memory_norm": True, "shared_network": False}
    _, seen = spy(steps=4, envs=2, updates=3, env_name="Harlow-v0", **META, **products)
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-6)


def test_the_recipe_s_network_exports(harlow, tmp_path):
    tal.export(harlow, output=tmp_path / "policy.keras")
    model, policy = keras.saving.load_model(tmp_path / "policy.keras"), tal.load(harlow)
    seen = np.float32([[0.5, -0.5]])
    _, state = policy.act(seen)
    inputs = {"observation": seen, "reward": np.ones(1), "episode_start": np.zeros(1, bool)}
    outputs = model(inputs | {f"state_{name}": part for name, part in state.items()})
    expected = policy.action_probabilities(seen, state, 1)
    np.testing.assert_allclose(outputs["action_probabilities"], expected, atol=1e-5)


def test_the_dark_room_is_drawn_by_its_episodes(train, tmp_path):
    run = train(env_name="DarkRoom-v0", env_kwargs={"size": 3, "steps": 4}, **META, debug=True)
    result = tal.evaluate(run, num_episodes=50, stochastic=True, trace=tmp_path / "trace.npz")
    trace, numbers = np.load(tmp_path / "trace.npz"), pd.read_csv(result["files"]["plot_numbers"])
    assert numbers["return"].tolist() == pytest.approx(
        trace["reward"].reshape(50, 5, 4).sum(2).mean(0)
    )
    places = trace["observation"].reshape(50, 5, 4, 2)
    assert (places[:, :, 0] == 1).all() and np.abs(np.diff(places, axis=2)).sum(3).max() == 1
    is_on_goal = (places[:, :, 1:] == trace["task_goal"][:, None, None]).all(3)
    assert (
        np.array_equal(is_on_goal, trace["reward"].reshape(50, 5, 4)[..., :3]) and is_on_goal.any()
    )


def test_the_reversal_observer_scores_its_known_figure():
    env_def = find_env("ReversalBandit-v0", {})
    suite = EvaluationSuite(None, env_def, PlaySettings(), 4000, is_watched=False)
    suite.settings = EnvSettings(env_backend="graph", num_processes=4000)
    rules = rules_for(env_def)
    bayes, thompson = (
        80 - suite.play(x, rules[x], [])["mean_regret"] for x in ("bayes", "thompson")
    )
    assert bayes == pytest.approx(70.03, abs=0.15) and 60 < thompson < 69


def test_an_id_that_the_user_registered_first_stays_theirs(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "DarkRoom-v0", gym.envs.registration.EnvSpec("DarkRoom-v0", Counter)
    )
    ADAPTATION.register()
    assert plan(env_name="DarkRoom-v0").env_backend == "gymnasium"


@pytest.mark.parametrize("name", ["plot", "plot_memory"])
def test_a_plain_policy_has_neither_plot(train, tmp_path, name):
    with pytest.raises(tal.InputError, match=f"{name}.* needs"):
        tal.evaluate(train(env=Counter, debug=True), env=Counter, **{name: tmp_path / "a.png"})
