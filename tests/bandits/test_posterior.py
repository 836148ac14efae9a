"""Independent arms with any prior, horizon and batch, from training to serving."""

import shutil
from pathlib import Path

import gymnasium as gym
import keras
import numpy as np
import pytest

import tf_agents_lite as tal
from tf_agents_lite.config.priors import BanditProblem, read_prior
from tf_agents_lite.experiment import planning
from tf_agents_lite.ops.allocation import shipped_layers
from tf_agents_lite.ops.posterior import posterior_of

ID = "IndependentBandit-v0"
PRIOR = {"beta": [2, 30]}
CAMPAIGN = {"arms": 3, "pulls": 1950, "batch": 200, "prior": PRIOR}
POSTERIOR = {"env_name": ID, "network": "posterior", "meta": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The preset itself, on a small part of its budget."""
    folder = tmp_path_factory.mktemp("campaign")
    brief = {"max_timesteps": 1.5e4, "xla": False, "eval_interval": 0, "quiet": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tf_agents_lite.analysis.assessment.LEAST_STEPS", np.inf)
        return tal.train(env_name=ID, env_kwargs=CAMPAIGN, save_dir=folder, **brief)


def regrets_of_thompson_sampling(tasks):
    """Written apart from the library: a posterior draw for every pull."""
    random = np.random.default_rng(0)
    rates, (wins, pulls) = random.beta(2, 30, (tasks, 3)), np.zeros((2, tasks, 3))
    for size in [200] * 9 + [150]:
        draws = random.beta(2 + wins, 30 + pulls - wins, (size, tasks, 3))
        batch = (draws.argmax(2)[..., None] == np.arange(3)).sum(0)
        wins, pulls = wins + random.binomial(batch, rates), pulls + batch
    return (pulls * (rates.max(1, keepdims=True) - rates)).sum(1)


def test_the_preset_beats_thompson_sampling_under_the_same_batches(run, tmp_path):
    files = {"trace": tmp_path / "trace.npz", "plot": tmp_path / "plot.png"}
    result = tal.evaluate(run, num_episodes=1000, **files)
    thompson = result["baselines"]["thompson"]["mean_regret"]
    assert thompson == pytest.approx(regrets_of_thompson_sampling(1000).mean(), rel=0.08)
    assert result["mean_regret"] < 0.92 * thompson
    assert result["baselines"]["random"]["mean_return"] == pytest.approx(1950 / 16, rel=0.04)

    trace = np.load(files["trace"])
    means, pulls = trace["task_means"], trace["pulls"]
    assert (pulls.sum(2) == [200] * 9 + [150]).all()
    regret = (pulls.sum(1) * (means.max(1, keepdims=True) - means)).sum(1)
    assert result["mean_regret"] == pytest.approx(regret.mean(), rel=1e-4)
    last_row = files["plot"].with_suffix(".csv").read_text().split()[-1].split(",")
    assert [float(x) for x in last_row[:2]] == pytest.approx([1950, regret.mean()], rel=1e-4)

    bandit, random = tal.Bandit(run), np.random.default_rng(0)
    for step in range(9):  # it splits as in `eval`, whatever the order of the rewards
        split = bandit.probabilities(count=200)
        np.testing.assert_allclose(split, trace["shares"][0, step], atol=1e-4)
        arms = np.repeat(np.arange(3), pulls[0, step].astype(int))
        wins = np.diff(trace["memory_arm_rewards"][0], axis=0)[step]
        rewards = np.concatenate([np.arange((arms == a).sum()) < wins[a] for a in range(3)])
        for part in np.array_split(random.permutation(200), 3):
            bandit.update(arms[part], rewards[part])


@pytest.mark.assesses
def test_training_starts_from_the_shipped_layers_and_says_if_thompson_sampling_is_ahead(train):
    blunt = {"logit_scale": 1e-6, "learning_rate": 0, "num_processes": 128, "max_timesteps": 1024}
    shipped = {"hidden_sizes": [32, 32], "activation": "tanh"}
    run = train(**POSTERIOR, env_kwargs=CAMPAIGN, **blunt, **shipped, debug=True)
    assert any("does not beat Thompson sampling" in text for text in run.summary["warnings"])
    np.testing.assert_equal(tal.Bandit(run).campaign.rule.layers, shipped_layers())


def test_a_served_policy_changes_its_arms_and_is_saved(run, tmp_path):
    bandit = tal.Bandit(run, seed=0)
    bandit.update([0] * 300 + [1] * 300, [0] * 590 + [1] * 10)
    assert bandit.add_arm() == 3
    bandit.remove_arm(1)
    bandit.save(tmp_path / "bandit.npz")
    loaded = tal.Bandit.load(tmp_path / "bandit.npz")
    assert loaded.probabilities() == pytest.approx([0, 0, 0.5, 0.5], abs=0.01)
    assert np.array_equal(loaded.choose(50), bandit.choose(50))
    loaded.update([2] * 1350, [1] * 1350)
    _, _, proven, untried = loaded.probabilities()  # past the horizon, and against the prior
    assert proven > 0.8 and untried > 0.001 and proven + untried > 0.99
    assert loaded.probabilities(available=[2, loaded.add_arm()]).sum() == pytest.approx(1)
    assert len(tal.Bandit(run, arms=list("abcde")).probabilities()) == 5


def test_a_saved_policy_of_format_1_opens():
    bandit = tal.Bandit.load(Path(__file__).parent / "format_1" / "posterior.npz")
    when_saved = [0.218819, 0.023396, 0.001209, 0.252192, 0.252192, 0.252192]
    assert bandit.probabilities() == pytest.approx(when_saved, abs=1e-5)


def test_a_policy_that_trained_on_few_decisions_acts_one_pull_at_a_time(train, tmp_path):
    problem = {"arms": 3, "pulls": 10**6, "prior": {"gaussian": [12, 2]}, "noise": 5}
    settings = {**POSTERIOR, "env_kwargs": problem, "activation": "elu", "learning_rate": 0.1}
    run = train(**settings, debug=True)
    assert run.summary["episodes"] == 4 and 8e6 < run.summary["mean_return"] < 18e6
    tal.export(run, format="keras", output=tmp_path / "policy.keras")
    model = keras.saving.load_model(tmp_path / "policy.keras")
    env, policy, bandit = gym.make(ID, **problem), tal.load(run, seed=0), tal.Bandit(run)
    (observation, _), state, reward = env.reset(seed=0), None, None
    for _ in range(8):
        found = policy.action_probabilities(observation, state, reward)
        np.testing.assert_allclose(found, bandit.probabilities(), atol=1e-4)
        if state is not None:
            given = {"observation": 0, "reward": reward, "episode_start": False}
            inputs = {k: np.array([v]) for k, v in given.items()}
            outputs = model(inputs | {f"state_{k}": v for k, v in state.items()})
            np.testing.assert_allclose(outputs["action_probabilities"][0], found, atol=1e-4)
        arm, state = policy.act(observation, state, reward, deterministic=False)
        observation, reward, *_ = env.step(arm)
        bandit.update(arm, reward)
    assert np.ptp(found) > 0.01


def test_a_run_of_an_earlier_preprocessing_keeps_its_network():
    run = Path(__file__).parents[1] / "runs" / "format_3" / "posterior"
    bandit, policy = tal.Bandit(run), tal.load(run)
    arm, state = policy.act(0)
    bandit.update(arm, 1, counts=10)  # a step is a batch
    assert len(bandit.campaign.rule.layers[0]) == 7 + 1  # its features and the bias
    assert bandit.probabilities() == pytest.approx(
        policy.action_probabilities(0, state, 1), abs=1e-4
    )


def test_a_run_in_splits_resumes_exactly(train, tmp_path):
    settings = {**POSTERIOR, "env_kwargs": CAMPAIGN, "save_interval": 1, "debug": True}
    whole = train(**settings, max_timesteps=24)
    part = shutil.copytree(whole.directory, tmp_path / "part")
    for name in ("summary.json", "checkpoints/step_24.npz"):
        (part / name).unlink()
    assert tal.train(save_dir=part, resume=True).summary["weights"] == whole.summary["weights"]


def test_through_gymnasium_a_step_gives_a_batch_to_one_arm():
    env = gym.make(ID, pulls=25, batch=10, prior={"values": [0, 1]}, arms=8)
    env.reset(seed=0)
    steps = [env.step(arm) for arm in range(3)]
    paid = [10, 10, 5] * steps[0][4]["means"][:3]
    assert [step[1] for step in steps] == paid.tolist() and paid.any()
    assert [step[4]["regret"] for step in steps] == ([10, 10, 5] - paid).tolist()
    assert [step[2] for step in steps] == [False, False, True]


@pytest.mark.parametrize(
    ("pulls", "batch", "decisions"), [(10**6, 1, 64), (65, 1, 64), (1950, 200, 64), (9999, 7, 5)]
)
def test_decisions_are_whole_batches_and_cover_the_pulls(pulls, batch, decisions):
    sizes = BanditProblem.of(PRIOR, pulls, batch).decision_sizes(decisions)
    assert len(sizes) == min(decisions, np.ceil(pulls / batch)) and sizes.sum() == pulls
    assert sizes.min() > 0 and not (sizes[:-1] % batch).any()


def test_posteriors_against_the_textbook():
    tallies = (np.array([[4.0, 0]]), np.array([[3.0, 0]]), np.array([[4.0]]), np)
    rates = posterior_of(BanditProblem.of({"beta": [1, 2]}, 10), *tallies)
    assert rates.gap[0] == pytest.approx([0, 1 / 3 - 4 / 7])
    assert rates.spread[0] ** 2 == pytest.approx([4 * 3 / (49 * 8), 2 / (9 * 4)])
    normal = posterior_of(BanditProblem.of({"gaussian": [1, 2]}, 10, noise=4), *tallies)
    assert normal.gap[0] == pytest.approx([(1 / 4 + 3 / 16) / (1 / 4 + 4 / 16) - 1, 0])
    assert normal.spread[0] ** 2 == pytest.approx([2, 4])


def test_a_fitted_prior_has_the_mean_and_variance_of_the_rates():
    kind, (a, b) = read_prior({"fit": [0.01, 0.03]})
    assert (kind, a / (a + b)) == ("beta", pytest.approx(0.02))
    assert a * b / (a + b) ** 2 / (a + b + 1) == pytest.approx(1e-4)


def test_a_fitted_prior_leaves_out_the_noise_of_few_pulls():
    random = np.random.default_rng(0)
    measured = random.binomial(200, random.beta(6, 194, 50_000)) / 200
    assert read_prior({"fit": measured.tolist(), "pulls": 200})[1] == pytest.approx(
        [6, 194], rel=0.1
    )
    with pytest.raises(ValueError, match="pulls must be"):
        read_prior({"fit": [0.1, 0.2], "pulls": [5, 5, 5]})


def plan(env_kwargs, **settings):
    return planning.make_plan(
        planning.gather({"env_name": ID, "env_kwargs": env_kwargs, **settings})
    )


@pytest.mark.parametrize(
    ("problem", "settings", "network", "steps"),
    [
        ({"arms": 50}, {}, "armwise", 100),
        ({"arms": 5}, {"network": "posterior"}, "posterior", 64),
        ({"pulls": 10**6}, {"algo": "reinforce"}, "posterior", 64),
        (CAMPAIGN, {"algo": "a2c"}, "posterior", 10),
        ({"pulls": 300}, {"memory": "gru"}, "armwise", 300),
        ({"pulls": 300}, {"network": "plain"}, "plain", 300),
    ],
)
def test_the_problem_chooses_the_network(problem, settings, network, steps):
    planned = plan(problem, **settings).settings
    assert (planned.network, planned.num_steps) == (network, steps)


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        ({"batch": 101}, {}, "batch must be a whole number from 1 to 100"),
        ({"noise": 2}, {}, "noise needs a Gaussian prior"),
        ({"prior": {"gaussian": [0, 1]}, "noise": 0}, {}, "noise must be"),
        ({"prior": {"fit": [0.1, 0.1]}}, {}, "not all the same"),
        ({}, {"network": "posterior", "memory": "lstm"}, "needs --memory=none"),
        ({}, {"network": "posterior", "env_name": "EasyBandit-v0"}, f"needs {ID} or"),
    ],
)
def test_refusals(problem, settings, message):
    with pytest.raises(tal.InputError, match=message):
        plan(problem, **settings)
