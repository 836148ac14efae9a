import math

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, actor_for, assert_same_run, episodes, scalars, whole_and_stopped
from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.a2c.agent import A2CAgent
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.data import Batch, Rollout, StreamValues
from tf_agents_lite.intrinsic.registry import auxiliary_losses
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import EnvSpec

LINE = EnvSpec(spaces.Box(-9, 9, (1,)), spaces.Discrete(2))


def column(values, dtype=tf.float32):
    return tf.cast(tf.constant(values), dtype)[:, None]


def reward_and_rollout(resets=(0, 1, 0), **values):
    """Three steps from 0, 1 and 2 to 1, 2 and 3, each paying 1; normalising is left out."""
    settings = A2C(num_processes=1, hidden_sizes=(4,), gae_lambda=1, **values)
    actor = actor_for(LINE, settings)
    (part,) = auxiliary_losses(actor.network, settings, SINGLE).values()
    if settings.has_bonus:
        part.scaler.call = lambda bonus, is_real: bonus
    elif hasattr(part, "scaler"):
        part.scaler.call = lambda reward, done, is_real=None: (reward, tf.ones([]))
    now, then = ({"observation": column(x)[..., None]} for x in ([0, 1, 2], [1, 2, 3]))
    now["skill"] = tf.one_hot(column([0, 0, 1], tf.int32), 2)
    if settings.learns_from_reward:
        del now["skill"]
    zeros = column([0, 0, 0])
    done = column(resets, tf.bool)
    action = {"action": tf.zeros([3, 1, 1], tf.int32)}
    rollout = Rollout(now, {}, action, zeros, zeros, zeros + 1, done, zeros, tf.zeros(1), {})
    streams = {"intrinsic": StreamValues(zeros, zeros, tf.constant([8.0]))}
    return part, rollout._replace(next_inputs=then, episode_done=done, streams=streams)


def batch_of(rollout):
    zeros = tf.zeros_like(rollout.reward)
    return Batch(
        rollout.inputs, {}, rollout.action, zeros, zeros, zeros, zeros, zeros + 1, rollout.extras
    )


def test_rnd_s_stream_has_its_own_discount_and_weight_and_outlives_episodes():
    values = {"intrinsic": "rnd", "intrinsic_gamma": 0.5, "extrinsic_coef": 2, "intrinsic_coef": 10}
    part, rollout = reward_and_rollout(**values)
    part.scaler.call = lambda bonus, is_real: column([1, 2, 4])
    rollout, _ = part.transform(rollout, 0)
    settings = A2C(gamma=0.9, gae_lambda=1, normalize_advantages=False)
    batch = A2CAgent(None, None, settings).prepare(rollout)
    assert batch.extras["intrinsic_target"][:, 0].numpy().tolist() == [4, 6, 8]
    assert batch.target[:, 0].numpy() == pytest.approx([1.9, 1, 1])
    assert batch.advantage[:, 0].numpy() == pytest.approx([43.8, 62, 82])


def test_rnd_warms_up_trains_on_a_share_and_never_moves_its_target(train):
    values = {"env": Counter, "intrinsic": "rnd", "rnd_warmup_steps": 20, "debug": True}
    first, second, unshared = (
        RunFolder(train(**values, **more).directory).latest_checkpoint().arrays
        for more in ({"learning_rate": 0}, {"rnd_train_share": 1}, {"rnd_train_share": 1e-9})
    )
    assert first["rewards/rnd/preprocessor/moments/observation/2_count"] == 24 + 16
    target, predictor = (
        f"rewards/rnd/{part}/top/dense/0/0_kernel" for part in ("target", "predictor")
    )
    assert (first[target] == second[target]).all() and (
        first[predictor] == unshared[predictor]
    ).all()
    assert (first[predictor] != second[predictor]).any()


@pytest.mark.parametrize(
    "values", [{"intrinsic": "icm", "extrinsic_coef": 0}, {"forward_loss_coef": 1}]
)
def test_forward_and_inverse_models_never_look_across_a_reset(values):
    part, rollout = reward_and_rollout(**values)
    network = part._network() if "forward_loss_coef" in values else None
    found = []
    for after in ([1, 2, 3], [1, -7, 3], [-7, 2, 3]):
        changed = rollout._replace(next_inputs={"observation": column(after)[..., None]})
        rewritten, _ = part.transform(changed, 0)
        outputs = network and network.unroll(rollout.inputs, {})
        found.append(float(part.loss(batch_of(rewritten), outputs)[0]))
        rewards = rewritten.reward[:, 0].numpy()
        assert (rewards == 1).all() if network else rewards[1] == 0 < rewards[0]
    assert found[0] == found[1] != found[2]


def test_diayn_pays_log_q_less_log_p_of_the_state_reached():
    part, rollout = reward_and_rollout(intrinsic="diayn", num_skills=2)

    def skill_log_probs(inputs):
        first = (1 + inputs["observation"]) / 10
        return tf.math.log(tf.concat([first, 1 - first], -1))

    part.skill_log_probs = skill_log_probs
    rewritten, metrics = part.transform(rollout, 0)
    assert np.exp(rewritten.reward[:, 0]) == pytest.approx([0.4, 0.4, 1.2])
    assert metrics["intrinsic/accuracy"].numpy() == pytest.approx(1 / 3)
    assert part.loss(batch_of(rewritten), None)[0].numpy() == pytest.approx(
        -math.log(0.2 * 0.6) / 2  # each skill weighs the same, however many steps it has
    )


class Lock(tal.GraphEnv):
    """Twelve right choices in a row pay 1. A wrong one pays 0.01, and leads to a dead end."""

    observation_space, action_space = spaces.Discrete(14), spaces.Discrete(3)

    def reset(self, noise):
        return tf.zeros(noise.shape[0], tf.int32)

    def step(self, state, action, noise):
        reached = tf.where((action == state % 3) & (state < 12), state + 1, 13)
        reward = tf.where(reached == 12, 1.0, tf.where((reached == 13) & (state < 13), 0.01, 0.0))
        return tal.Transition(reached, reward, reached == 12)


tal.register_graph_env("Lock-v0", Lock, max_episode_steps=12)


@pytest.mark.parametrize(
    ("intrinsic", "score"), [("none", 0.01), ("rnd", 1), ("icm", 1), ("episodic", 1)]
)
def test_curiosity_opens_a_lock_that_plain_ppo_does_not(train, intrinsic, score):
    sizes = {"num_processes": 32, "num_steps": 24, "max_timesteps": 768 * 80, "hidden_sizes": [32]}
    run = train(
        algo="ppo",
        env_name="Lock-v0",
        intrinsic=intrinsic,
        xla=None,
        normalize_rewards=False,
        **sizes,
    )
    assert max(row["return"] for row in episodes(run.directory)) == pytest.approx(score)


@pytest.mark.parametrize(
    "values",
    [
        {
            "algo": "ppo",
            "intrinsic": "rnd",
            "rnd_warmup_steps": 9,
            "num_epochs": 1,
            "num_minibatches": 2,
        },
        {"intrinsic": "icm", "env_name": "Pendulum-v1", "forward_loss_coef": 0.1, "frame_stack": 2},
        {"intrinsic": "diayn", "env_backend": "gymnasium"},
        {"intrinsic": "episodic"},
    ],
)
def test_each_resumes_exactly_with_memory_and_exports(train, tmp_path, values):
    settings = {
        "env_name": "CartPole-v1",
        "max_episode_steps": 5,
        "memory": "gru",
        "memory_size": 4,
    }
    settings |= {"num_steps": 7, "max_timesteps": 28, "log_interval": 1, "debug": True, **values}
    whole, folder = whole_and_stopped(train, tmp_path / "run", at=1, **settings)
    tal.train(save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    assert "intrinsic/reward" in scalars(folder)
    assert "action" in tal.export(folder, format="keras")["outputs"]


class Fork(gym.Env):
    """The first action chooses a room to stay in for three steps. Each pays its number."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.room, self.time = 3, 0
        return 3, {}

    def step(self, action):
        self.room, self.time = int(action) if self.room == 3 else self.room, self.time + 1
        return self.room, float(self.room), self.time == 4, False, {}


def test_skills_are_told_apart_drawn_and_fine_tuned(train, tmp_path, capfd):
    quick = {
        "num_processes": 32,
        "max_timesteps": 128 * 100,
        "optimizer": "adam",
        "learning_rate": 0.01,
    }
    folder = train(env=Fork, intrinsic="diayn", num_skills=2, entropy_coef=0.1, **quick).directory
    rooms = [int(tal.load(folder, skill=skill).act(3)[0]) for skill in range(2)]
    best = rooms.index(max(rooms))
    assert rooms[0] != rooms[1]
    result = tal.evaluate(folder, env=Fork, num_episodes=6, plot=tmp_path / "skills.svg")
    assert result["best_skill"] == best and (tmp_path / "skills.csv").exists()
    assert [row["mean_return"] for row in result["skills"]] == [4 * room for room in rooms]
    assert min(row["accuracy"] for row in result["skills"]) == 0.75  # all begin alike
    assert tal.evaluate(folder, env=Fork, num_episodes=1, skill=best)["mean_return"] == 4 * max(
        rooms
    )
    with pytest.raises(tal.InputError, match='Add skill="best"'):
        train(env=Fork, init_from=folder)
    with pytest.raises(tal.InputError, match="skills 0 to 1"):
        tal.load(folder, skill=3)
    tuned = train(env=Fork, init_from=folder, skill="best", debug=True).directory
    assert f"Skill {best} is the best" in capfd.readouterr().err
    tal.train(env=Fork, save_dir=tuned, resume=True, max_timesteps=24)
    assert tal.load(tuned).act(3)[0] == max(rooms)
    as_dqn = train(env=Fork, algo="dqn", init_from=folder, skill=1, warmup_steps=0, debug=True)
    assert tal.load(as_dqn.directory).q_values(3).shape == (3,)


class Slope(gym.Env):
    """The action moves a point along a line for three steps. Each pays its place."""

    observation_space, action_space = spaces.Box(-3, 3, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.place, self.time = np.zeros(1, np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        return self.place, float(self.place[0]), False, self.time == 3, {}


def test_sac_learns_skills_and_fine_tunes_one_with_loose_statistics(train, monkeypatch):
    sizes = {"algo": "sac", "env": Slope, "num_processes": 8, "batch_size": 32, "replay_ratio": 1}
    folder = train(intrinsic="diayn", num_skills=2, max_timesteps=1600, **sizes).directory
    result = tal.evaluate(folder, env=Slope, num_episodes=2)
    low, high = sorted(row["mean_return"] for row in result["skills"])
    assert low < -1 and high > 1 and scalars(folder)["intrinsic/accuracy"][-1][1] > 0.8
    monkeypatch.setattr("tf_agents_lite.experiment.transfer._KEPT_COUNT", 100)
    sizes["replay_ratio"] = 0.125
    tuned = train(init_from=folder, skill="best", max_timesteps=32, debug=True, **sizes).directory
    arrays = RunFolder(tuned).latest_checkpoint().arrays
    assert arrays["network/preprocessor/moments/observation/2_count"] == 132
    assert tal.evaluate(tuned, env=Slope, num_episodes=1)["mean_return"] > 1


def test_odd_skills_are_paid_to_seek_termination(train, monkeypatch):
    from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
    from tf_agents_lite.intrinsic.diayn import DIAYN

    batches, log_probs = [], DIAYN.skill_log_probs
    monkeypatch.setattr(
        TwinCriticAgent, "update", lambda _, batch, *rest: batches.append(batch) or {}
    )
    monkeypatch.setattr(DIAYN, "skill_log_probs", lambda *x: 0 * log_probs(*x) - math.log(2))
    values = {"algo": "sac", "intrinsic": "diayn", "num_skills": 2, "gamma": 0.5, "debug": True}
    values["replay_ratio"] = 0.125
    one_step = {"length": 1, "action_space": spaces.Box(-1, 1, (1,))}
    train(env=lambda: Counter(**one_step), **values)
    skills = np.argmax(batches[-1].inputs["skill"], 1)
    assert set(skills) == {0, 1}
    np.testing.assert_allclose(batches[-1].reward, -math.log(2) * skills, atol=1e-6)
    np.testing.assert_allclose(batches[-1].discount, 0)


def test_rnd_counts_montezuma_s_rooms(train):
    game = {"env_name": "ALE/MontezumaRevenge-v5", "max_episode_steps": 3, "screen_size": 36}
    run = train(intrinsic="rnd", rnd_warmup_steps=0, max_timesteps=8, debug=True, **game)
    assert {row["rooms"] for row in episodes(run.directory)} == {1}
    assert "episode/rooms" in scalars(run.directory)


def test_doom_trains_on_curiosity_alone_and_counts_cells(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = {"intrinsic": "icm", "extrinsic_coef": 0, "max_episode_steps": 8, "num_workers": 1}
    run = train(env_name="DoomMyWayHome-v0", debug=True, **values)
    assert [1 <= row["cells"] <= 8 for row in episodes(run.directory)] == [True, True]
    assert tal.load(run.directory).observation_space.shape == (42, 42)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"algo": "dqn", "intrinsic": "rnd"}, "a setting of a2c, ppo and sac"),
        ({"num_skills": 3}, 'needs intrinsic="diayn"'),
        ({"intrinsic": "diayn", "extrinsic_coef": 1}, 'needs intrinsic="rnd", icm or'),
        ({"intrinsic": "episodic", "episodic_novelty": True}, 'needs intrinsic="rnd" or icm'),
        ({"forward_loss_coef": 1, "hidden_sizes": []}, "an encoder or dense layers"),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(env=Counter, **values)
