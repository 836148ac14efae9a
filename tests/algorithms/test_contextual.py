"""The contextual bandits in an environment."""

from types import SimpleNamespace

import gymnasium as gym
import keras
import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tests.support import Contextual, episodes, learner_state, scalars, whole_and_stopped

QUICK = {
    "greedy_baseline": True,
    "env": Contextual,
    "eval_interval": 0,
    "xla": False,
    "quiet": True,
    "num_steps": 5,
}
OBSERVATIONS = [{"x": np.float32([x]), "z": z} for x in (99.2, 100.8) for z in (0, 1)]
CONTEXTS = np.array([gym.spaces.flatten(Contextual.observation_space, x) for x in OBSERVATIONS])


def values_of(policy, observations=OBSERVATIONS):
    batch = {name: np.array([seen[name] for seen in observations]) for name in "xz"}
    outputs = policy.model(dict(zip(sorted(policy.model.input), batch.values(), strict=True)))
    return np.ravel(outputs["value"])


def check_policy_and_bandit_agree(run):
    policy, bandit = tal.load(run), tal.Bandit(run)
    assert [policy.act(seen)[0] for seen in OBSERVATIONS] == [2, 2, 1, 1]
    assert bandit.choose(context=CONTEXTS).tolist() == [2, 2, 1, 1]
    return policy, bandit


@pytest.mark.parametrize("algo", ["linucb", "lints"])
def test_regret_falls_and_is_logged_beside_greedy_s(algo, tmp_path):
    run = tal.train(algo=algo, save_dir=tmp_path, max_timesteps=600, log_interval=1, **QUICK)
    logged = {tag: dict(points) for tag, points in scalars(run.directory).items()}
    regrets = [float(row["regret"]) for row in episodes(run.directory)]
    first, *_, last = logged["bandit/regret"].values()
    assert first == pytest.approx(0.3, abs=0.08) and last < 0.04  # 0.3 is random play's
    assert logged["bandit/total_regret"][600] == pytest.approx(sum(regrets), rel=1e-4)
    assert logged["greedy/total_regret"][600] not in (0, logged["bandit/total_regret"][600])
    policy, _ = check_policy_and_bandit_agree(run)
    assert values_of(policy) == pytest.approx(0.82, abs=0.1)
    far = [{"x": np.float32([x]), "z": 0} for x in (200, 9000)]  # both count as the greatest seen
    assert values_of(policy, far) == pytest.approx([0.9, 0.9], abs=0.15)

    log = pd.DataFrame(np.tile(CONTEXTS, (3, 1))).assign(action=np.repeat([1, 2, 3], 4))
    log = log.assign(reward=log["action"] == 1, propensity=1 / 3)
    assert tal.evaluate(run, logged_data=log)["ips"]["value"] == pytest.approx(0.5, abs=0.02)


def test_neural_linear_takes_the_user_s_encoder_and_resumes_exactly(tmp_path):
    def train(**given):
        encoder = keras.Sequential([keras.layers.Dense(5, "tanh")])
        given = {"save_dir": tmp_path / "whole", "max_timesteps": 300, "log_interval": 1, **given}
        return tal.train(algo="neural_linear", encoder=encoder, **given, **QUICK)

    whole, part = whole_and_stopped(train, tmp_path / "part", at=4)
    train(save_dir=part, resume=True)
    names = {"bandit/header": b""}  # Keras numbers its layers within a process
    assert learner_state(whole) | names == learner_state(part) | names
    assert scalars(whole) == scalars(part) and episodes(whole) == episodes(part)
    policy, bandit = check_policy_and_bandit_agree(whole)
    assert bandit.campaign.rule.model.weights[0].shape == (3, 5)
    features = bandit.campaign.rule._features(CONTEXTS) - bandit.campaign.rule.origin[:-1]
    best = bandit.campaign.rule.posterior.mean(features).max(1) + bandit.campaign.rule.origin[-1]
    assert values_of(policy) == pytest.approx(best, abs=1e-4)
    tal.export(whole, format="keras", output=tmp_path / "policy.keras")
    exported = SimpleNamespace(model=keras.saving.load_model(tmp_path / "policy.keras"))
    assert values_of(exported) == pytest.approx(best, abs=1e-4)


def test_the_defaults_stop_at_an_episode_limit_and_keep_a_best_policy(tmp_path):
    given = {"max_episodes": 305, "eval_interval": 30, "profile": True, "quiet": True}
    run = tal.train(algo="lints", env=Contextual, save_dir=tmp_path, **given)
    assert run.summary["timesteps"] == 310 and run.summary["best_return"] > 0.4
    assert min(run.summary["profile"].values()) >= 0


def test_no_baseline_steps_the_environment_unasked(tmp_path):
    env = gym.wrappers.RecordEpisodeStatistics(Contextual())
    with tal.Trainer(algo="linucb", save_dir=tmp_path, env=env, quiet=True) as trainer:
        before = env.episode_count
        trainer.learn(10)
        assert env.episode_count - before == 10


def test_a_change_to_the_environments_reaches_the_baseline_s_too(tmp_path):
    class Generous(Contextual):
        bonus = 0

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward + self.bonus, *rest

    given = {"env": Generous, "log_interval": 1}
    with tal.Trainer(algo="linucb", save_dir=tmp_path, **QUICK | given) as trainer:
        trainer.envs.set_attr("bonus", 10)
        trainer.learn(50)
    assert scalars(tmp_path)["greedy/reward"][0][1] >= 10


def wrapped_vector():
    return gym.wrappers.vector.RecordEpisodeStatistics(gym.vector.SyncVectorEnv([Contextual]))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"learning_rate": 0.1}, "learning_rate cannot apply to lints"),
        ({"hidden_sizes": [8]}, "hidden_sizes cannot apply"),
        ({"action_column": "offer"}, "needs logged_data"),
        ({"env": Contextual(), "greedy_baseline": True}, "needs its own copies"),
        ({"env": wrapped_vector}, "spends a step on each reset"),
        ({"min_probability": 0.4}, "at most 1/3"),
        ({"env": None, "env_name": "EasyBandit-v0"}, "draws new arms in each episode"),
    ],
)
def test_what_cannot_apply_is_refused(settings, message, tmp_path):
    with pytest.raises(tal.InputError, match=message):
        tal.train(algo="lints", save_dir=tmp_path / "run", **QUICK | settings)
    assert not (tmp_path / "run").exists()
