"""SAC's and TD3's maths against NumPy, what they learn on a probe, and what they refuse."""

import itertools

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import SMALL, Counter, Quiz, learner_for
from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
from tf_agents_lite.algorithms.off_policy.agent import TD_ERRORS
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.td3 import TD3
from tf_agents_lite.data import PolicyInput, Transitions
from tf_agents_lite.experiment import planning
from tf_agents_lite.networks.normalizers import Damping, ReturnScale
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


def agent_for(kind, spec=SPEC, **settings):
    """Its target networks hold random weights, and its trained ones others. Also returns the
    weights of the policy and of each critic, first the targets' and then the trained."""
    sizes = {"hidden_sizes": (5,), "batch_size": 6, "replay_size": 8, "warmup_steps": 0}
    agent = learner_for(spec, kind(normalize_observations=False, **sizes | settings))
    network, rng, drawn = agent.network, np.random.default_rng(1), []
    for _ in range(2):
        agent.weights_loaded()
        parts = [network.policy_layers(), *([q] for q in network.critic.q_functions)]
        dense = [
            [w for x in part for w in x.trainable_weights if w.name != "log_std"] for part in parts
        ]
        drawn.append([[w.assign(rng.normal(size=w.shape)).numpy() for w in x] for x in dense])
    return agent, *drawn


def policy(weights, seen):
    return np.tanh(seen @ weights[0] + weights[1]) @ weights[2] + weights[3]


def last_layers(critics, now, following):
    """Each critic's features of the `following` inputs, normalised as those `now` are."""
    for kernel, bias, gamma, beta, *_ in critics:
        x, replayed = following @ kernel + bias, now @ kernel + bias
        standardized = (x - replayed.mean(0)) / np.sqrt(replayed.var(0) + 1e-3)
        yield np.tanh(gamma * standardized.clip(-np.sqrt(5), np.sqrt(5)) + beta)


def lower_q(critics, next_action):
    hidden = last_layers(
        critics, np.hstack([SEEN, ACTION["action"]]), np.hstack([NEXT, next_action])
    )
    return np.min([(x @ w[4] + w[5])[:, 0] for x, w in zip(hidden, critics, strict=True)], 0)


def td_target(agent, batch=BATCH, noise=NOISE):
    return agent.td_target(batch, *agent.next_action(batch, noise)).numpy()


def squashed(parameters):
    """The action that `NOISE` draws, and its log-density."""
    mean, spread = np.split(np.float64(parameters), 2, 1)
    std = np.exp(6 / (1 + np.exp(-spread) / 3) - 5)
    raw = mean + std * NORMAL
    density = np.exp(-(NORMAL**2) / 2) / (std * np.sqrt(2 * np.pi)) * np.cosh(raw) ** 2
    return np.tanh(raw), np.log(density).sum(1)


def test_the_squashed_density_is_the_slope_of_the_distribution_function():
    head = agent_for(SAC)[0].network.heads.leaves["action"]
    parameters = RNG.normal(size=(6, 4)).astype(np.float32) / 2
    sample, entropy = (x.numpy() for x in head.differentiable(parameters, NOISE))
    mean, std = parameters[:, :2], np.exp(6 / (1 + np.exp(-parameters[:, 2:]) / 3) - 5)

    def below(action):
        return tf.math.erf((np.arctanh(action) - mean) / std / np.sqrt(2)).numpy() / 2

    exact = np.tanh(np.float64(mean + std * NORMAL))
    slope = (below(exact + 1e-7) - below(exact - 1e-7)) / 2e-7
    assert sample == pytest.approx(exact, abs=1e-5)
    assert -entropy == pytest.approx(np.log(slope).sum(1), abs=1e-3)
    # Where tanh rounds to 1, log(1 - tanh(u)^2) is log(4) - 2u.
    _, far = head.differentiable(np.float32([[30, 30, 0, 0]]), np.ones((1, 4), np.float32))
    assert -far.numpy() == pytest.approx(2 * (0.5 - np.log(2 * np.pi) / 2 - np.log(4) + 60))


def test_sac_s_target_is_the_lower_target_value_plus_the_entropy_bonus():
    agent, (_, *critics), (actor, *_) = agent_for(SAC, initial_temperature=0.3)
    action, log_density = squashed(policy(actor, NEXT))
    value = lower_q(critics, action) - 0.3 * log_density
    assert td_target(agent) == pytest.approx(REWARD + DISCOUNT * value, 1e-3)


def test_an_outlier_s_target_is_one_that_a_replayed_row_could_reach():
    agent, (_, *critics), _ = agent_for(SAC, initial_temperature=1e-9)
    outliers = BATCH._replace(next_inputs={"observation": 1e4 * NEXT})
    values = []
    for kernel, _, gamma, beta, last, bias in critics:
        # One row of six, with the others all equal, is sqrt(5) standard deviations from the mean.
        farthest = np.sqrt(5) * np.sign(NEXT @ kernel[:3])
        values.append((np.tanh(gamma * farthest + beta) @ last + bias)[:, 0])
    assert td_target(agent, outliers) == pytest.approx(REWARD + DISCOUNT * np.min(values, 0), 1e-3)


def test_a_discrete_target_is_the_mean_over_the_allowed_actions_with_no_entropy():
    spec = EnvSpec(SPEC.observation_space, spaces.Discrete(3), masked=True)
    agent, (_, *critics), (actor, *_) = agent_for(SAC, spec, initial_temperature=5)
    mask = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 0]] * 2, bool)
    following = {"observation": NEXT, "action_mask": mask}
    batch = BATCH._replace(action={"action": np.zeros((6, 1), np.int32)}, next_inputs=following)
    odds = np.exp(policy(actor, NEXT)) * mask
    hidden = zip(last_layers(critics, SEEN, NEXT), critics, strict=True)
    tables = [x @ w[4] + w[5] + x @ w[6][0].T for x, w in hidden]  # a value, plus advantages
    value = np.min([(q * odds).sum(1) / odds.sum(1) for q in tables], 0)
    assert td_target(agent, batch) == pytest.approx(REWARD + DISCOUNT * value, 1e-3)
    parameters = agent.network(following).parameters
    target = agent.target_entropies(parameters, 1.0)["action"]
    assert target.numpy() == pytest.approx(np.exp(-1) / 2 * np.log(mask.sum(1)), abs=1e-6)


def test_a_nest_s_target_is_the_mean_over_every_combination_of_its_discrete_choices():
    parts = {"a": SPEC.action_space, "b": spaces.MultiBinary(2), "c": spaces.MultiDiscrete([2, 3])}
    spec = EnvSpec(SPEC.observation_space, spaces.Dict(parts))
    agent, (_, *critics), (actor, *_) = agent_for(SAC, spec, initial_temperature=0.3)
    taken = {"action_a": ACTION["action"], "action_b": np.ones((6, 2), np.float32)}
    batch = BATCH._replace(action=taken | {"action_c": np.ones((6, 2), np.int32)})
    box, bits, first, second = np.split(np.float64(policy(actor, NEXT)), [4, 6, 8], 1)
    level, log_density = squashed(box)
    odds = [np.exp(bits[:, [i]] * [0, 1]) for i in (0, 1)] + [np.exp(first), np.exp(second)]
    hidden = last_layers(critics, np.hstack([SEEN, ACTION["action"]]), np.hstack([NEXT, level]))
    means = np.zeros((2, 6))
    for mean, x, (*_, kernel, bias, of_bits, of_choices) in zip(
        means, hidden, critics, strict=True
    ):
        for choice in itertools.product(*map(range, (2, 2, 2, 3))):
            chance = np.prod([o[:, c] / o.sum(1) for o, c in zip(odds, choice, strict=True)], 0)
            effects = [of_bits[i, 0] * choice[i] for i in (0, 1)]
            effects += [of_choices[i, choice[2 + i]] for i in (0, 1)]
            factors = np.prod(1 + 2 * np.array(effects), 0)
            mean += chance * ((x @ kernel + bias)[:, 0] + x @ (factors - 1) / 2)
    expected = REWARD + DISCOUNT * (means.min(0) - 0.3 * log_density)
    noise = np.hstack([NOISE, np.ones((6, 7), np.float32)])
    assert td_target(agent, batch, noise) == pytest.approx(expected, 1e-3)


def test_a_target_and_the_loss_give_the_same_step_the_same_value():
    agent = agent_for(TD3, hidden_sizes=(5, 4, 3))[0]
    agent.weights_loaded()
    rows = [3, 3, 3, 0, 1, 1]  # their own statistics differ from the batch's
    batch = BATCH._replace(
        next_inputs={"observation": SEEN[rows]}, reward=tf.zeros(6), discount=tf.ones(6)
    )
    values = agent.network.critic(agent.network.prepare(BATCH.inputs), ACTION, training=True)
    target = agent.td_target(batch, {"action": ACTION["action"][rows]}, 0.0)
    assert target.numpy() == pytest.approx(np.min(values, 0)[rows], 1e-4)


def test_td3_s_target_smooths_the_target_policy_s_action():
    agent, (actor, *critics), _ = agent_for(TD3, target_noise=0.4, target_noise_clip=0.3)
    action = np.clip(np.tanh(policy(actor, NEXT)) + np.clip(0.4 * NORMAL, -0.3, 0.3), -1, 1)
    expected = REWARD + DISCOUNT * lower_q(critics, action)
    assert td_target(agent) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("target_entropy", "direction"), [(0.68, 1), (-100, -1)])
def test_the_temperature_rises_while_the_entropy_is_below_its_target(target_entropy, direction):
    agent = agent_for(SAC, target_entropy=target_entropy, initial_temperature=1)[0]
    agent.improve_policy(BATCH, NOISE, tf.constant(0.5))
    assert np.sign(agent.log_temperatures["box"].numpy()) == direction


def test_the_entropy_s_target_and_the_noise_fall_from_their_first_values():
    sac = agent_for(SAC, initial_target_entropy=0.5, target_entropy=-1.5)[0]
    assert [sac.target_entropies({}, x)["action"] for x in (0, 0.25, 1)] == [1, 0, -3]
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


def test_each_unit_of_a_critic_keeps_weights_of_unit_norm():
    agent = agent_for(TD3)[0]
    agent.update(BATCH, tf.zeros([]), tf.constant(1, tf.int64))
    for q in agent.network.critic.q_functions:
        assert np.linalg.norm(q.dense[0].kernel, axis=0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("rewards", "end_rate", "typical_return"),
    [([-2] * 100, 0, 20), ([2] * 100, 1, 2), ([0] * 99 + [7], 0, 7), ([0] * 100, 0, 3)],
)
def test_rewards_are_scaled_by_a_typical_return(rewards, end_rate, typical_return):
    ends = tf.range(100) < 100 * end_rate
    scale = ReturnScale(0.9).update(tf.constant(rewards, tf.float32), ends, ends | True)
    assert 3 * float(scale) == pytest.approx(typical_return)


def test_only_what_mostly_rests_is_damped():
    raw = np.column_stack([np.arange(100) % 2, np.arange(100) < 4])
    standardized, damping = np.float32((raw - raw.mean(0)) / raw.std(0)), Damping(2)
    damping.update(standardized)
    # With a chance p of a leap, the mean size is 2 * sqrt(p * (1 - p)), and a leap is its inverse.
    assert np.ptp(damping(standardized), axis=0) == pytest.approx([2, 2 / 0.8])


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
    values = {"algo": "sac", "env_name": "Pendulum-v1", "max_timesteps": 16, "debug": True}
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


def mark_pair(secret, action):
    """Pays only if two switches differ just when the secret is 1, and the level matches it."""
    differ = action["bit"][0] != action["mode"]
    return (differ == secret) - (action["level"][0] - secret) ** 2


def test_sac_learns_a_nest_whose_choices_pay_only_together(train):
    parts = {"bit": spaces.MultiBinary(1), "mode": spaces.Discrete(2)}
    actions = spaces.Dict(parts | {"level": spaces.Box(-1, 2, (1,))})
    values = {"hidden_sizes": [16], "learning_rate": 0.02, "max_timesteps": 640}
    values |= {"replay_ratio": 1, "policy_delay": 1, "n_step": 1, "num_steps": 8}
    run = train(algo="sac", env=lambda: Quiz(spaces.Discrete(2), int, actions, mark_pair), **values)
    policy, secrets = tal.load(run.directory), np.array([0, 1])
    assert min(mark_pair(x, policy.act(x)[0]) for x in secrets) > 0.95
    assert policy.value(secrets) == pytest.approx([1, 1], abs=0.15)
    assert policy.model(secrets)["value"].numpy() == pytest.approx(policy.value(secrets), 1e-4)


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
    values |= {"replay_ratio": 2, "n_step": 1, "xla": None}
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
    sizes = {"max_timesteps": 16, "policy_delay": 2, "replay_ratio": 0.5, "batch_size": 4}
    run = train(algo="sac", env=env, encoder=encoder, debug=True, **sizes)
    with np.load(max((run.directory / "checkpoints").glob("*.npz"))) as arrays:
        counts = {x.split("/")[1]: arrays[x] for x in arrays if "joined/2_count" in x}
    assert counts == {"torsos": 4, "critic_encoder": 8}


def test_batch_normalisation_moves_its_statistics_but_ignores_the_batch_s_own(train, monkeypatch):
    pairs, critic_loss = [], TwinCriticAgent.critic_loss

    def compared(agent, batch, target):
        result = critic_loss(agent, batch, target)
        replayed = agent._replayed(batch)
        errors = [np.abs(q - target) for q in agent.network.critic(*replayed, replayed=replayed)]
        pairs.append((result[1][TD_ERRORS].numpy(), np.mean(errors, 0)))
        assert agent.network.critic_encoder.non_trainable_weights[0].numpy().any()
        return result

    monkeypatch.setattr(TwinCriticAgent, "critic_loss", compared)
    dense = keras.layers.Dense(2, bias_initializer="ones")
    encoder = keras.Sequential([dense, keras.layers.BatchNormalization()])
    env = lambda: Counter(action_space=spaces.Box(-1, 1, (1,)))  # noqa: E731
    train(algo="sac", env=env, encoder=encoder, debug=True, max_timesteps=16, replay_ratio=0.25)
    np.testing.assert_allclose(*pairs[-1], 1e-5)


def plan(**given):
    return planning.make_plan(planning.gather({"algo": "sac", "env_name": "Pendulum-v1"} | given))


@pytest.mark.parametrize(
    ("budget", "expected"), [(2000, (100, 100_000, 4, 3)), (10**7, (3000, 1_000_000, 1, 1))]
)
def test_the_sizes_follow_the_budget(budget, expected):
    settings = plan(max_timesteps=budget).settings
    names = ("warmup_steps", "replay_size", "replay_ratio", "n_step")
    assert tuple(vars(settings)[name] for name in names) == expected


@pytest.mark.parametrize(
    ("numbers", "given", "expected"),
    [
        (64, {}, 128),
        (65, {}, 96),
        (257, {}, 64),
        (3, {"memory": "gru"}, 64),
        (300, {"batch_size": 256}, 256),
    ],
)
def test_batches_are_smaller_where_a_row_costs_more(numbers, given, expected):
    space = spaces.Box(0, 1, (numbers,))
    made = planning.make_plan(
        planning.gather({"algo": "sac"} | given), lambda: Quiz(space, lambda _: space.low)
    )
    assert made.settings.batch_size == expected


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (spaces.Discrete(2), {"algo": "td3"}, "needs Box actions"),
        (spaces.Discrete(2), {"initial_target_entropy": 0}, "only recorded"),
        (spaces.Discrete(2), {"memory": "gru", "episodes_per_trial": 2}, "needs meta=True"),
        (spaces.Discrete(2), {"memory": "gru", "intrinsic": "diayn"}, "without memory"),
        (spaces.Box(0, np.inf, (1,)), {}, "needs bounded actions.*finite low and high"),
        (spaces.Box(-3e38, 3e38, (1,)), {}, "needs bounded actions"),
        (spaces.Box(0, 1, (1,)), {"initial_log_std": -1}, "initial_log_std cannot apply"),
        (spaces.Box(0, 1, (1,)), {"batch_size": 1}, "batch_size of at least 2"),
        (spaces.Box(0, 1, (1,)), {"hidden_sizes": []}, "needs hidden_sizes"),
        (spaces.Box(0, 1, (9999,)), {"replay_size": 10**9}, "GiB.*Lower replay_size"),
    ],
)
def test_what_cannot_work_is_refused(train, space, settings, message):
    with pytest.raises(tal.InputError, match=message):
        train(env=lambda: Counter(action_space=space), **{"algo": "sac"} | settings)
