"""Meta-learning on a user's own environment, and the tools for studying what was learned."""

import gymnasium as gym
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import yaml
from gymnasium import spaces
from scipy import stats

import tf_agents_lite as tal
from tests.support import Contextual, Counter, episodes, stopped
from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.bandits.baselines import fitted_problem, rules_for
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs import inspection
from tf_agents_lite.envs.families import ADAPTATION, register_rules
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.experiment import planning
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.networks.torso import FeedbackProducts
from tf_agents_lite.spaces import EnvSpec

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


class Wearing(Arms):
    """An arm is worth half once it has been pulled eight times running."""

    def reset(self, **kwargs):
        self.pulled = []
        return super().reset(**kwargs)

    def step(self, arm):
        self.pulled.append(arm)
        if self.pulled[-8:] == [arm] * 8:
            self.means = self.means * np.where(np.arange(1, 4) == arm, 0.5, 1)
        return super().step(arm)


class Wandering(Arms):
    """Its means move, whatever is pulled."""

    def step(self, arm):
        self.means = self.np_random.permutation(self.means)
        return super().step(arm)


def wrapped_vector(env):
    return lambda: gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([env] * 2))


def config_with(folder, **settings):
    """Only a config file can give the settings that the product chooses."""
    (folder / "given.yaml").write_text(yaml.safe_dump(settings))
    return folder / "given.yaml"


def plan(env=None, **given):
    return planning.make_plan(planning.gather(given), env).settings


@pytest.mark.parametrize(
    ("env", "given", "expected"),
    [
        (Counter, {"meta": True}, {"preset": "meta", "num_steps": 78, "meta_horizon": 3}),
        (
            lambda: Counter(20),
            {"meta": True, "episodes_per_trial": 5, "num_processes": 16},
            {"memory": "transformer", "num_steps": 400, "gamma": 0.98, "learning_signal": "reward"},
        ),
        (lambda: Counter(10**9), {"meta": True}, {"num_steps": 400, "meta_horizon": None}),
        (None, {"meta": True, "env_name": "CartPole-v1"}, {"preset": "meta", "memory": "lstm"}),
        (Counter, {"meta": True, "hidden_sizes": []}, {"preset": "meta", "layer_norm": False}),
        (Counter, {"meta": True, "memory": "none"}, {"preset": "none", "meta_products": False}),
        (Counter, {"meta": True, "algo": "reinforce"}, {"memory": "lstm"}),
        (None, {"env_name": "ReversalBandit-v0"}, {"preset": "meta", "learning_signal": "reward"}),
        (Arms, {}, {"network": "armwise", "num_steps": 12, "learning_signal": "regret"}),
        (Wearing, {}, {"preset": "meta", "network": "plain", "learning_signal": "reward"}),
        (wrapped_vector(Wearing), {}, {"meta": True, "learning_signal": "reward"}),
        (wrapped_vector(Arms), {}, {"network": "armwise", "learning_signal": "regret"}),
        (Wandering, {}, {"network": "armwise", "learning_signal": "regret"}),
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
    sizes = {"num_processes": 10, "num_steps": 12}  # eval makes no more copies than training
    run = train(env=env, **META, **sizes, episodes_per_trial=per_trial, debug=True)
    assert "regret" in episodes(run.directory)[0]
    files = {name: tmp_path / f"{name}.svg" for name in ("plot", "plot_memory")}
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
    sizes = {"num_processes": 64, "num_steps": 128, "max_timesteps": 16384, "learning_rate": 0}
    warnings = train(env=lambda: Arms(25), **META, learning_signal="regret", **sizes).summary[
        "warnings"
    ]
    assert any("does not beat Thompson sampling" in text for text in warnings)


class GraphArms(tal.GraphEnv):
    """Arm 2 is the best, but allowed only at the first pull."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def reset(self, noise):
        return tf.zeros(noise.shape[0], tf.int32)

    def observe(self, state):
        return 0 * state

    def action_mask(self, state):
        return tf.stack([state >= 0, state >= 0, state == 0], 1)

    def step(self, state, action, noise):
        means = tf.cast(state[:, None] + 1, tf.float32) * [1, 2, 4]
        reward = tf.gather(means, action, batch_dims=1)
        return tal.Transition(state + 1, reward, state == 1, {"means": means})


@pytest.mark.parametrize("backend", ["graph", "gymnasium"])
def test_a_graph_env_s_means_give_regret(backend, train):
    tal.register_graph_env("GraphArms-v0", GraphArms)
    run = train(env_name="GraphArms-v0", env_backend=backend, debug=True)
    assert {row["return"] + row["regret"] for row in episodes(run)} == {4 + 2 * 2}


def test_the_prior_is_fitted_to_the_means():
    assert fitted_problem(find_env(None, {}, Arms)).beta == pytest.approx((2, 3), rel=0.1)
    gaussian = fitted_problem(find_env(None, {}, lambda: Arms(noise=2)))
    assert gaussian[2:] == pytest.approx((0.4, (2 / 0.2) ** 2, 2), rel=0.2)


def test_the_rules_obey_a_mask_and_regret_is_among_the_allowed_arms(train):
    result = tal.evaluate(train(env=Masked, debug=True), env=Masked, num_episodes=10)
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


def test_harlow_s_paying_object_changes_sides():
    env, sides = gym.make("Harlow-v0", trials=40, features=3), []
    first, _ = seen, _ = env.reset(seed=0)
    for step in range(40):
        side = int(not np.array_equal(seen, first))
        assert np.array_equal(seen, np.roll(first, 3 * side))
        seen, reward, *_ = env.step(step % 2)
        sides.append((side, (side == step % 2) == reward))
    assert len(set(sides)) == 2 and len({pays for _, pays in sides}) == 1


def test_products_are_of_the_observation_that_was_acted_on():
    spec = EnvSpec(spaces.Box(0, 9, (2,)), spaces.Discrete(2))
    settings = NetworkSettings()
    products = FeedbackProducts(Preprocessor(spec.observation.leaves, settings), settings, 2, "a")
    inputs = {"last_action": np.eye(3, 2, dtype="f"), "last_reward": np.float32([2, -1, 0])}
    inputs["starts"] = np.array([False, False, True])
    seen, carry = np.float32([[3, 4], [5, 6], [7, 8]]), {"a_last_observation": np.float32([[1, 2]])}
    features, carry = products({"observation": seen}, inputs, carry, length=3)
    expected = [[2, 0, 1, 2, 2, 4, 0, 0], [0, -1, 3, 4, 0, 0, -3, -4], [0] * 8]
    assert np.hstack(features).tolist() == expected
    assert np.array_equal(carry["a_last_observation"], [[7, 8]])


def test_a_policy_is_run_over_recorded_choices(train, tmp_path):
    sharp = {"logit_scale": 30, "learning_rate": 0, "episodes_per_trial": 2}
    config = config_with(tmp_path, meta_products=True)
    run = train(env=lambda: Arms(3), **META, **sharp, config=config, debug=True)
    path = tmp_path / "trace.npz"
    tal.evaluate(run, env=Arms, num_episodes=2, stochastic=True, trace=path, baselines=False)
    trace, policy = np.load(path), tal.load(run)
    seen, actions, rewards = (trace[name].ravel() for name in ("observation", "action", "reward"))
    chances = trace["action_probabilities"].reshape(24, 3)
    assert (chances.argmax(1) + 1 != actions).any()  # so `act` would have recorded others
    starts = np.arange(24) % 12 == 0
    found = policy.log_likelihood(seen, actions, rewards, starts)
    assert np.exp(found) == pytest.approx(chances[np.arange(24), actions - 1], abs=1e-5)

    state = None
    for t in range(5):  # two at once, of which the second always took arm 1
        state = policy.observe([0, 0], [actions[t], 1], state, reward=rewards[t - 1])
    own, other = policy.action_probabilities([0, 0], state, rewards[4])
    assert own == pytest.approx(chances[5], abs=1e-5) and np.abs(own - other).max() > 1e-3

    assert policy.log_likelihood([0], [2], [1], action_masks=[[1, 0, 1]]) == [-np.inf]
    for record, message in [
        (([0, 0], [1], [1, 1]), "2 observations, 1 actions"),
        (([0], [0], [1]), "must be in Discrete"),
        (([0], [1]), "needs rewards"),
    ]:
        with pytest.raises(tal.InputError, match=message):
            policy.log_likelihood(*record)


def test_a_box_action_has_its_density_in_its_own_units(train):
    env = lambda: Counter(action_space=spaces.Box(0, 10, (1,)))  # noqa: E731
    policy = tal.load(train(env=env, learning_rate=0, debug=True))
    (mean,), _ = policy.act([1.0])
    assert policy.log_likelihood([[1.0]], [[8.0]]) == pytest.approx(stats.norm.logpdf(8, mean, 5))


def test_products_replay_exactly_across_rollouts_and_trials(spy, tmp_path):
    config = config_with(tmp_path, meta_products=True, memory_norm=True, meta_clock=3)
    products = {"config": config, "shared_network": False}
    _, seen = spy(steps=4, envs=2, updates=3, env_name="Harlow-v0", **META, **products)
    np.testing.assert_allclose(seen.log_ratios, 0, atol=1e-6)


def test_the_recipe_s_network_exports(train, tmp_path):
    task = {"env_name": "Harlow-v0", "env_kwargs": {"features": 1}}
    config = config_with(tmp_path, memory="lstm", meta_clock=2)
    harlow = train(**task, preset="meta", config=config, logit_scale=30, debug=True)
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
    files = {"trace": tmp_path / "trace.npz", "plot_memory": tmp_path / "memory.svg"}
    result = tal.evaluate(run, num_episodes=50, stochastic=True, **files)
    trace, numbers = np.load(tmp_path / "trace.npz"), pd.read_csv(result["files"]["plot_numbers"])
    assert numbers["return"].tolist() == pytest.approx(
        trace["reward"].reshape(50, 5, 4).sum(2).mean(0)
    )
    tasks = pd.read_csv(result["files"]["plot_memory_numbers"])["task"]
    assert tasks.mean() == pytest.approx((trace["task_goal"] @ [3, 1]).mean())
    places = trace["observation"].reshape(50, 5, 4, 2)
    assert (places[:, :, 0] == 1).all() and np.abs(np.diff(places, axis=2)).sum(3).max() == 1
    is_on_goal = (places[:, :, 1:] == trace["task_goal"][:, None, None]).all(3)
    assert (
        np.array_equal(is_on_goal, trace["reward"].reshape(50, 5, 4)[..., :3]) and is_on_goal.any()
    )


def test_the_reversal_observer_scores_its_known_figure():
    env_def = find_env("ReversalBandit-v0", {})
    suite = EvaluationSuite(None, env_def, PlaySettings(num_episodes=4000))
    suite.settings = EnvSettings(env_backend="graph", num_processes=4000)
    rules = rules_for(env_def)
    bayes, thompson = (
        80 - suite.play(rules[x], is_numpy=True).totals["regret"].mean()
        for x in ("bayes", "thompson")
    )
    assert bayes == pytest.approx(70.03, abs=0.15) and 60 < thompson < 69


def test_an_id_that_the_user_registered_first_stays_theirs(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "DarkRoom-v0", gym.envs.registration.EnvSpec("DarkRoom-v0", Counter)
    )
    register_rules(ADAPTATION)
    assert plan(env_name="DarkRoom-v0").env_backend == "gymnasium"


@pytest.mark.parametrize("name", ["plot", "plot_memory"])
def test_a_plain_policy_has_neither_plot(train, tmp_path, name):
    with pytest.raises(tal.InputError, match=f"{name}.* needs"):
        tal.evaluate(train(env=Counter), env=Counter, **{name: tmp_path / "a.png"})


def test_a_subclass_of_a_space_fits_the_space_itself():
    boxes = (spaces.Box, type("Named", (spaces.Box,), {}))
    plain, named = (EnvSpec(box(0, 1, (3,)), spaces.Discrete(2)).observation for box in boxes)
    assert plain.outline() == named.outline()
