"""SAC's and TD3's maths against NumPy, what they learn on a probe, and what they refuse."""

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import SMALL, Counter, learner_for
from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
from tf_agents_lite.algorithms.off_policy.agent import TD_ERRORS
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.td3 import TD3
from tf_agents_lite.data import PolicyInput, Transitions
from tf_agents_lite.experiment import planning
from tf_agents_lite.spaces import EnvSpec

SPEC = EnvSpec(spaces.Box(-9, 9, (3,)), spaces.Box(0, 10, (2,)))
RNG = np.random.default_rng(0)
SEEN, NEXT = RNG.normal(size=(2, 6, 3)).astype(np.float32)
NOISE = RNG.uniform(size=(6, 4)).astype(np.float32)
NORMAL = np.sqrt(-2 * np.log(NOISE[:, :2])) * np.cos(2 * np.pi * NOISE[:, 2:])
REWARD, DISCOUNT = np.float32([[1, -2, 0, 3, 1, 0], [0.9, 0, 0.81, 0.9, 0.9, 0.5]])
ACTION = {"action": np.tanh(NORMAL)}
BATCH = Transitions(
    {"observation": SEEN}, ACTION, REWARD, DISCOUNT, {"observation": NEXT}, tf.ones(6), tf.ones(6)
)


def agent_for(kind, **settings):
    """Its target networks hold random weights, and its trained ones others. Also returns the
    weights of the policy and of each critic, first the targets' and then the trained."""
    sizes = {"hidden_sizes": (5,), "batch_size": 6, "replay_size": 8, "warmup_steps": 0}
    agent = learner_for(SPEC, kind(normalize_observations=False, **sizes | settings))
    network, rng, drawn = agent.network, np.random.default_rng(1), []
    for _ in range(2):
        agent.weights_loaded()
        parts = [network.policy_layers(), *([q] for q in network.critic.q_functions)]
        dense = [[w for x in part for w in x.weights if w.name != "log_std"] for part in parts]
        drawn.append([[w.assign(rng.normal(size=w.shape)).numpy() for w in x] for x in dense])
    return agent, *drawn


def policy(weights, seen):
    return np.tanh(seen @ weights[0] + weights[1]) @ weights[2] + weights[3]


def lower_q(critics, seen, action):
    hidden = [np.hstack([seen, action]) @ w[0] + w[1] for w in critics]
    hidden = [np.tanh(x / np.sqrt((x**2).mean(1, keepdims=True))) for x in hidden]
    return np.min([(x @ w[2] + w[3])[:, 0] for x, w in zip(hidden, critics, strict=True)], 0)


def test_the_squashed_density_is_the_slope_of_the_distribution_function():
    head = agent_for(SAC)[0].network.heads.leaves["action"]
    parameters = RNG.normal(size=(6, 4)).astype(np.float32) / 2
    sample, log_prob = (x.numpy() for x in head.sample_with_log_prob(parameters, NOISE))
    mean, std = parameters[:, :2], np.exp(6 / (1 + np.exp(-parameters[:, 2:]) / 3) - 5)

    def below(action):
        return tf.math.erf((np.arctanh(action) - mean) / std / np.sqrt(2)).numpy() / 2

    exact = np.tanh(np.float64(mean + std * NORMAL))
    slope = (below(exact + 1e-7) - below(exact - 1e-7)) / 2e-7
    assert sample == pytest.approx(exact, abs=1e-5)
    assert log_prob == pytest.approx(np.log(slope).sum(1), abs=1e-3)
    # Where tanh rounds to 1, log(1 - tanh(u)^2) is log(4) - 2u.
    _, far = head.sample_with_log_prob(np.float32([[30, 30, 0, 0]]), np.ones((1, 4), np.float32))
    assert far.numpy() == pytest.approx(2 * (0.5 - np.log(2 * np.pi) / 2 - np.log(4) + 60))


def test_sac_s_target_is_the_lower_target_value_plus_the_entropy_bonus():
    agent, (_, *critics), (actor, *_) = agent_for(SAC, initial_temperature=0.3)
    mean, spread = np.split(np.float64(policy(actor, NEXT)), 2, 1)
    std = np.exp(6 / (1 + np.exp(-spread) / 3) - 5)
    raw = mean + std * NORMAL
    density = np.exp(-(NORMAL**2) / 2) / (std * np.sqrt(2 * np.pi)) * np.cosh(raw) ** 2
    value = lower_q(critics, NEXT, np.tanh(raw)) - 0.3 * np.log(density).sum(1)
    assert agent.td_target(BATCH, NOISE).numpy() == pytest.approx(REWARD + DISCOUNT * value, 1e-3)


def test_td3_s_target_smooths_the_target_policy_s_action():
    agent, (actor, *critics), _ = agent_for(TD3, target_noise=0.4, target_noise_clip=0.3)
    action = np.clip(np.tanh(policy(actor, NEXT)) + np.clip(0.4 * NORMAL, -0.3, 0.3), -1, 1)
    expected = REWARD + DISCOUNT * lower_q(critics, NEXT, action)
    assert agent.td_target(BATCH, NOISE).numpy() == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("target_entropy", "direction"), [(0.68, 1), (-100, -1)])
def test_the_temperature_rises_while_the_entropy_is_below_its_target(target_entropy, direction):
    agent = agent_for(SAC, target_entropy=target_entropy, initial_temperature=1)[0]
    agent.improve_policy(BATCH, NOISE, tf.constant(0.5))
    assert np.sign(agent.log_temperature.numpy()) == direction


def test_the_entropy_s_target_and_the_noise_fall_from_their_first_values():
    sac = agent_for(SAC, initial_target_entropy=0.5, target_entropy=-1.5)[0]
    assert [sac.target_entropy(progress) for progress in (0, 0.25, 1)] == [0.5, 0, -1.5]
    td3 = learner_for(SPEC, TD3(initial_action_noise=0.5, action_noise=0.1, warmup_steps=0))
    for steps, spread in ((25, 0.3), (50, 0.1), (90, 0.1)):
        td3.after_rollout(0, tf.constant(steps), tf.constant(100))
        assert np.exp(td3.network.heads.leaves["action"].log_std.numpy()) == pytest.approx(spread)


def test_the_policy_and_the_targets_move_only_at_every_delayed_step():
    agent = agent_for(TD3, policy_delay=3)[0]
    watched = [agent.network.critic.weights[0], agent.network.policy.kernel]
    watched += [agent.target_critic.saved_variables[0], agent.target_policy.saved_variables[0]]
    for step in (2, 3, 4):
        before = [x.numpy() for x in watched]
        agent.update(BATCH, tf.zeros([]), tf.constant(step, tf.int64))
        moved = [(x.numpy() != old).any() for x, old in zip(watched, before, strict=True)]
        assert moved == [True] + [step == 3] * 3


def test_the_temperature_is_logged_as_it_is_between_the_policy_s_steps_too():
    agent = agent_for(SAC, policy_delay=2, initial_temperature=0.3, learn_temperature=False)[0]
    for step in (0, 1):
        metrics = agent.update(BATCH, tf.zeros([]), tf.constant(step, tf.int64))
        (logged,) = (float(x) for tag, x in metrics.items() if tag.endswith("/temperature"))
        assert logged == pytest.approx(0.3)


def test_a_target_network_starts_as_its_network_wherever_it_is_kept():
    agent = agent_for(SAC)[0]
    targets = [agent.new_target(agent.network.policy)]
    agent.network.policy.bias.assign_add(np.ones(agent.network.policy.bias.shape))
    agent.weights_loaded()
    np.testing.assert_array_equal(targets[0].saved_variables[1], agent.network.policy.bias)


def test_the_critics_last_layers_are_not_carried_into_other_units(train, capfd):
    values = {"algo": "sac", "env_name": "Pendulum-v1", "max_timesteps": 8, "debug": True}
    values |= {"replay_ratio": 0.125, "batch_size": 4}
    train(**values, init_from=train(**values), normalize_rewards=False)
    assert "critic/q_functions/1/value" in capfd.readouterr().err


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_td3_explores_with_the_spread_and_correlation_asked_for(correlation):
    noise = {"action_noise": 0.1, "initial_action_noise": 0.1, "noise_correlation": correlation}
    agent = learner_for(SPEC, TD3(**noise, warmup_steps=0))
    explorer, size, actions = agent.collect_policy, 4000, []
    state, seen = explorer.initial_state(size), {"observation": tf.zeros([size, 3])}
    for starts in (True, False, True):
        noise = np.float32(RNG.uniform(size=(size, 4)))
        state, action, _ = explorer.act(state, PolicyInput(seen, 0, np.full(size, starts)), noise)
        actions.append(action["action"][:, 0])
    assert np.std(actions, 1) == pytest.approx(0.1 * 5, rel=0.05)
    assert np.diag(np.corrcoef(actions), 1) == pytest.approx([correlation, 0], abs=0.05)


class Reach(gym.Env):
    """Shows a bit, which says where both parts of the action should be. At best a step pays 100,
    and every step is truncated."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Dict(far=spaces.Box(100, 300, (1,)), near=spaces.Box(-0.01, 0.01, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = self.np_random.integers(2, size=1).astype(np.float32)
        return self.bit, {}

    def step(self, action):
        misses = (action["far"] - 150) / 100 - self.bit, action["near"] * 100 - 0.5 + self.bit
        return self.bit, 100 * (1 - np.square(misses).sum()), False, True, {}


class Watchful(keras.layers.Layer):
    """Counts its calls in training mode."""

    def build(self, shape):
        self.count = self.add_weight((), "zeros", trainable=False, name="count")

    def call(self, inputs, training=False):
        if training:
            self.count.assign_add(1.0)
        return inputs


@pytest.fixture(scope="module", params=["sac", "td3"])
def reacher(request, tmp_path_factory):
    values = SMALL | {"algo": request.param, "hidden_sizes": [16, 16], "batch_size": 32}
    values |= {"gamma": 0.5, "learning_rate": 0.01, "tau": 0.1, "max_timesteps": 800}
    values |= {"target_noise": 0.05} if request.param == "td3" else {"prioritized_replay": True}
    return tal.train(env=Reach, save_dir=tmp_path_factory.mktemp("reach") / "run", **values)


def test_they_find_each_state_s_action_and_bootstrap_past_a_time_limit(reacher):
    policy, bits = tal.load(reacher.directory), np.float32([[0], [1]])
    action, _ = policy.act(bits)
    assert action["far"][:, 0] == pytest.approx([150, 250], abs=15)
    assert action["near"][:, 0] == pytest.approx([0.005, -0.005], abs=0.0015)
    assert policy.value(bits) == pytest.approx([200, 200], abs=20)
    outputs = policy.model(bits)
    assert outputs["action_far"].numpy() == pytest.approx(action["far"], 1e-4)
    assert outputs["value"].numpy() == pytest.approx(policy.value(bits), 1e-4)


def test_the_user_s_encoders_are_trained_in_training_mode(train):
    encoder = keras.Sequential([keras.layers.Dense(2), Watchful()])
    env = lambda: Counter(action_space=spaces.Box(-1, 1, (1,)))  # noqa: E731
    sizes = {"max_timesteps": 8, "replay_ratio": 0.5, "batch_size": 4}
    run = train(algo="sac", env=env, encoder=encoder, debug=True, **sizes)
    with np.load(max((run.directory / "checkpoints").glob("*.npz"))) as arrays:
        counts = {x.split("/")[1]: arrays[x] for x in arrays if "joined/2_count" in x}
    assert counts == {"torsos": 2, "critic_encoder": 4}


def test_batch_normalisation_moves_its_statistics_but_ignores_the_batch_s_own(train, monkeypatch):
    pairs, critic_loss = [], TwinCriticAgent.critic_loss

    def compared(agent, batch, target):
        result = critic_loss(agent, batch, target)
        errors = [np.abs(q - target) for q in agent.q_values(batch.inputs, batch.action)]
        pairs.append((result[1][TD_ERRORS].numpy(), np.mean(errors, 0)))
        assert agent.network.critic_encoder.non_trainable_weights[0].numpy().any()
        return result

    monkeypatch.setattr(TwinCriticAgent, "critic_loss", compared)
    dense = keras.layers.Dense(2, bias_initializer="ones")
    encoder = keras.Sequential([dense, keras.layers.BatchNormalization()])
    env = lambda: Counter(action_space=spaces.Box(-1, 1, (1,)))  # noqa: E731
    train(algo="sac", env=env, encoder=encoder, debug=True, max_timesteps=8, replay_ratio=0.25)
    np.testing.assert_allclose(*pairs[-1], 1e-5)


def plan(**given):
    return planning.make_plan(planning.gather({"algo": "sac", "env_name": "Pendulum-v1"} | given))


@pytest.mark.parametrize(
    ("budget", "expected"), [(2000, (100, 100_000)), (10**7, (5000, 1_000_000))]
)
def test_the_warm_up_and_the_replay_follow_the_budget(budget, expected):
    settings = plan(max_timesteps=budget).settings
    assert (settings.warmup_steps, settings.replay_size) == expected


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (spaces.Discrete(2), {}, 'needs Box actions.*algo="ppo"'),
        (spaces.Box(0, np.inf, (1,)), {}, "needs bounded actions.*finite low and high"),
        (spaces.Box(-3e38, 3e38, (1,)), {}, "needs bounded actions"),
        (spaces.Box(0, 1, (1,)), {"initial_log_std": -1}, "initial_log_std cannot apply"),
        (spaces.Box(0, 1, (1,)), {"hidden_sizes": []}, "needs hidden_sizes"),
        (spaces.Box(0, 1, (9999,)), {"replay_size": 10**9}, "GiB.*Lower replay_size"),
    ],
)
def test_what_cannot_work_is_refused(train, space, settings, message):
    with pytest.raises(tal.InputError, match=message):
        train(algo="sac", env=lambda: Counter(action_space=space), **settings)
