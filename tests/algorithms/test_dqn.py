import json

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_agents_lite as tal
from tests.support import Counter, Quiz, learner_for, scalars
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.dqn.agent import DQNAgent
from tf_agents_lite.analysis.certification import possible_actions
from tf_agents_lite.cli import main
from tf_agents_lite.data import Transitions
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.networks.actor_critic import dueling_q
from tf_agents_lite.networks.bounds import q_bounds
from tf_agents_lite.ops import losses
from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking
from tf_agents_lite.spaces import EnvSpec

QUICK = {
    **{"algo": "dqn", "num_processes": 8, "num_steps": 8, "max_timesteps": 64 * 40},
    **{"warmup_steps": 64, "target_interval": 128, "learning_rate": 0.02, "gamma": 0.5},
    **{"hidden_sizes": [16], "epsilon_end": 1, "n_step": 1},
}


def agent_of(spec=None, **values):
    spec = spec or EnvSpec(spaces.Discrete(1), spaces.Discrete(2), masked=True)
    chosen = DQN(**{"hidden_sizes": (), "dueling": False, "replay_size": 10, **values})
    return learner_for(spec, chosen)


def set_q(agent, trained, lagging):
    network = agent.actor.network
    network.policy.kernel.assign([[0, 0]])
    network.policy.bias.assign(lagging)
    agent.target.update(tau=1.0)
    network.policy.bias.assign(trained)


@pytest.mark.parametrize(
    ("double_q", "mask", "reward", "discount", "target"),
    [
        (False, [1, 0], 0, 0.9, 0.9),
        (False, [1, 1], 0, 0.9, 90),
        (True, [1, 1], 0, 0.9, 0.9),  # the trained network prefers the first action
        (True, [0, 1], 0, 0.9, 90),
        (True, [0, 0], 7, 0.0, 7),
        (False, [0, 0], 7, 0.9, 7),
    ],
)
def test_targets(double_q, mask, reward, discount, target):
    agent = agent_of(double_q=double_q)
    set_q(agent, trained=[5, 3], lagging=[1, 100])
    inputs = {"observation": tf.constant([0]), "action_mask": tf.cast([mask], tf.bool)}
    batch = Transitions({}, None, tf.constant([reward], tf.float32), discount, inputs, None)
    assert agent.td_target(batch).numpy() == pytest.approx([target])


def test_the_losses_and_the_dueling_head():
    q = dueling_q(tf.zeros(2), tf.constant([[1.0, 3], [10, 30]]))
    assert q.numpy().tolist() == [[-1, 1], [-10, 10]]
    assert losses.huber(tf.constant([0.5, -3])).numpy().tolist() == [0.125, 2.5]
    q, taken = tf.constant([[4.0, 2, 5, -9]]), tf.one_hot([0], 4)
    assert losses.overlap_loss(q, q - 1.5, q + 1.5, taken) == 2 * (3.5 - 2.5 + 1)


def test_importance_weights_scale_the_loss_and_unusable_rows_do_not_count():
    agent = agent_of(td_loss="squared")
    set_q(agent, trained=[5, 3], lagging=[0, 0])
    inputs = {"observation": tf.zeros(3, tf.int32), "action_mask": tf.ones([3, 2], tf.bool)}
    action, weight = {"action": tf.constant([[0], [1], [1]])}, tf.constant([1.0, 1, 0])
    batch = Transitions(inputs, action, None, None, {}, weight, tf.constant([1, 0.5, 1]))
    loss, _ = agent.loss(batch, tf.ones(3), 0.0)
    assert loss == (16 + 0.5 * 4) / 2


def test_the_target_moves_each_time_its_interval_has_passed():
    hard, soft = agent_of(target_interval=501), agent_of(target_interval=5, tau=0.5)
    seen = set()
    for steps in range(10, 1600, 10):
        hard.network.policy.bias.assign([steps, 0])
        hard.after_rollout(*tf.constant([steps - 10, steps, 1600]))
        seen.add(float(hard.target.saved_variables[1][0]))
    assert seen == {0, 510, 1010, 1510}
    soft.network.policy.bias.assign([8, 0])
    soft.after_rollout(*tf.constant([0, 10, 10]))
    assert soft.target.saved_variables[1][0] == 6


class Chain(gym.Env):
    """From 0, action 1 leads on to 1, and action 0 ends with 1. In 1, action 0 ends with 4, and
    action 1 would pay 100 but is masked. Actions and observations are offset, and in a Dict."""

    observation_space = spaces.Dict(
        at=spaces.Discrete(2, start=5), action_mask=spaces.MultiBinary(2)
    )
    action_space = spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self.seen(), {}

    def seen(self):
        return {"at": 5 + self.at, "action_mask": np.array([1, 1 - self.at], np.int8)}

    def step(self, action):
        assert self.seen()["action_mask"][action + 1]
        if self.at == 0 and action == 0:
            self.at = 1
            return self.seen(), 0.0, False, False, {}
        return {"at": 5, "action_mask": np.zeros(2, np.int8)}, 1.0 + 3 * self.at, True, False, {}


@pytest.mark.parametrize(
    "variant",
    [
        {
            "double_q": False,
            "dueling": False,
            "td_loss": "squared",
            "target_interval": 64,
            "tau": 0.5,
        },
        {"prioritized_replay": True, "n_step": 3, "frame_stack": 2},
    ],
)
def test_the_true_q_values_are_learned(train, variant):
    policy = tal.load(train(env=Chain, **QUICK | variant).directory)
    first, second = {"at": 5, "action_mask": [1, 1]}, {"at": 6, "action_mask": [1, 0]}
    action, state = policy.act(first)
    assert action == 0
    assert policy.q_values(first) == pytest.approx([1, 2], abs=0.05)
    assert policy.q_values(second, state) == pytest.approx([4, -np.inf], abs=0.05)
    assert policy.value(first) == pytest.approx(2, abs=0.05)
    assert policy.action_probabilities(second, state).tolist() == [1, 0]


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_only_truncation_bootstraps(train, ending, value):
    def env():
        space = spaces.Discrete(1)
        return gym.wrappers.TransformObservation(Counter(1, ending), lambda _: 0, space)

    run = train(env=env, **QUICK | {"n_step": 2})
    assert tal.load(run.directory).q_values(0) == pytest.approx([value] * 2, abs=0.05)


def test_images_are_learned_from_and_exported(train, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    shown = np.random.default_rng(0).integers(256, size=(2, 32, 32), dtype=np.uint8)
    space = spaces.Box(0, 255, (32, 32), np.uint8)
    quick = QUICK | {
        "learning_rate": 1e-3,
        "batch_size": 16,
        "max_timesteps": 640,
        "replay_size": 999,
    }
    run = train(env=lambda: Quiz(space, shown.__getitem__), **quick)
    tal.export(run.directory, output=tmp_path / "q.tflite")
    found = Interpreter(model_path=str(tmp_path / "q.tflite")).get_signature_runner()(
        observation=shown
    )
    assert found["action"].tolist() == [0, 1]
    np.testing.assert_allclose(found["q_values"], np.eye(2), atol=0.15)


def test_warm_up_ratio_and_epsilon_follow_the_steps(train):
    schedule = {"warmup_steps": 16, "replay_ratio": 0.3, "exploration_fraction": 0.5}
    run = train(algo="dqn", env=Counter, max_timesteps=48, epsilon_end=0.1, debug=True, **schedule)
    logged = {tag: [value for _, value in points] for tag, points in scalars(run.directory).items()}
    assert logged["optimizer/steps_per_update"] == [0, 2, 3, 2, 3, 2]
    assert logged["exploration/epsilon"] == pytest.approx([1, 1, 1, 0.7, 0.4, 0.1])
    assert len(logged["losses/value_loss"]) == 5


def test_exploration_is_uniform_over_the_allowed_actions_with_chance_epsilon():
    heads = agent_of(EnvSpec(spaces.Discrete(1), spaces.Discrete(4), True)).actor.network.heads
    heads.leaves["action"].epsilon.assign(0.3)
    q = heads.parameters(tf.tile([[-4e9, -3e9, 9, -5e9]], [20_000, 1]), [True, True, False, True])
    noise = np.random.default_rng(0).random((20_000, heads.noise_size), np.float32)
    shares = np.bincount(heads.choose(q, noise)["action"][:, 0]) / 20_000
    assert shares[2] == 0 and shares == pytest.approx([0.1, 0.8, 0, 0.1], abs=0.01)
    assert heads.probabilities(q)["action"][0].numpy() == pytest.approx([0.1, 0.8, 0, 0.1])


@pytest.mark.parametrize("backend", ["atari", "gymnasium"])
def test_atari_s_stacks_come_back_from_single_frames(train, monkeypatch, backend):
    learn, checked = DQNAgent.learn, []

    def check(self, trajectory, *clock):
        buffer, steps = self.replay.buffer, trajectory
        rows = buffer.head + tf.range(40, dtype=tf.int64)
        metrics = learn(self, trajectory, *clock)
        found = buffer.transitions(buffer.later(rows, 1), 1.0)
        usable = found.weight.numpy() > 0
        for stacks, wanted in (
            (found.inputs, steps.policy_info["inputs"]),
            (found.next_inputs, steps.final_observation),
        ):
            np.testing.assert_array_equal(
                stacks["observation"][usable],
                wanted["observation"].numpy().reshape(40, 4, 36, 36)[usable],
            )
        assert 36 * 36 < buffer.row_bytes < 36 * 36 + 30 and usable.sum() >= 38
        checked.append(steps.done.numpy().sum())
        return metrics

    monkeypatch.setattr(DQNAgent, "learn", check)
    game = {"env_name": "ALE/Pong-v5", "env_kwargs": {"max_num_frames_per_episode": 150}}
    sizes = {"num_steps": 20, "max_timesteps": 120, "screen_size": 36, "replay_size": 1000}
    train(algo="dqn", env_backend=backend, debug=True, **game, **sizes)
    assert sum(checked) >= 2


def test_a_million_atari_frames_fit_in_8_gb():
    rows = sum(DQN(replay_size=10**6, num_processes=16, num_steps=8).replay_rows)
    frame = find_env("ALE/Pong-v5", {}).spec.observation.leaves[0]
    buffer = ReplayBuffer(
        {"x": tf.TensorSpec(frame.shape[1:], frame.dtype)},
        {"a": tf.TensorSpec([1])},
        Stacking(),
        1,
        1,
    )
    assert rows * buffer.row_bytes < 8e9


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env_name": "Pendulum-v1"}, 'needs Discrete actions.*algo="ppo"'),
        ({"meta": True}, "meta with dqn cannot apply: it needs memory"),
        ({"burn_in": 4}, "burn_in cannot apply: it needs memory"),
        ({"robust_epsilon": 0.1, "memory": "gru"}, "without memory"),
        ({"entropy_coef": 0.1}, "cannot apply to dqn"),
        ({"priority_alpha": 0.1}, "needs prioritized_replay"),
        ({"replay_size": 10}, "replay_size must be at least 1,000"),
        ({"replay_size": 10**9, "env_name": "ALE/Pong-v5"}, "Lower replay_size"),
        ({"robust_epsilon": 0.1, "layer_norm": True}, "without layer_norm"),
        ({"robust_epsilon": 0.1, "env_name": "FrozenLake-v1"}, "needs Box observations"),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**{"algo": "dqn", "env_name": "CartPole-v1", **values})


SPACES = {
    "vector": spaces.Box(-3, 3, (3,)),
    "image": spaces.Box(0, 255, (32, 32), np.uint8),
    "dict": spaces.Dict(
        a=spaces.Box(0, 1, (3, 3, 2)), b=spaces.Discrete(2000), c=spaces.Discrete(3)
    ),
}


@settings(max_examples=25)
@given(
    st.sampled_from(list(SPACES)),
    st.sampled_from(["relu", "tanh", "elu", "silu"]),
    st.sampled_from([(), (3,), (8, 8)]),
    st.booleans(),
    st.floats(0, 2),
    st.integers(0, 999),
)
def test_no_sampled_perturbation_leaves_the_bounds(kind, activation, sizes, dueling, epsilon, seed):
    random, spec = np.random.default_rng(seed), EnvSpec(SPACES[kind], spaces.Discrete(3))
    network = agent_of(
        spec, activation=activation, hidden_sizes=sizes, dueling=dueling
    ).actor.network
    for weight in network.trainable_weights:
        weight.assign(random.normal(size=weight.shape) / np.prod(weight.shape[:-1]) ** 0.5)
    SPACES[kind].seed(seed)
    seen, inputs, moved = SPACES[kind].sample(), {}, {}
    for leaf in spec.observation.leaves:
        inputs[leaf.name] = np.asarray(leaf.pick(seen), leaf.dtype)[None]
        shifts = np.clip(random.normal(0, 2, (200, *leaf.shape)), -1, 1) * epsilon * leaf.is_box
        moved[leaf.name] = np.asarray(
            inputs[leaf.name] + shifts, np.float32 if leaf.is_box else np.int32
        )
    inputs, moved = (tf.nest.map_structure(tf.constant, nest) for nest in (inputs, moved))
    lower, upper = (x.numpy() for x in q_bounds(network, inputs, epsilon))
    q = network(moved).parameters["action"].numpy()
    assert (lower - 1e-4 <= q).all() and (q <= upper + 1e-4).all()
    exact = network(inputs).parameters["action"]
    for bound in q_bounds(network, inputs, 0.0):
        np.testing.assert_allclose(bound, exact, atol=1e-4)


def test_possible_actions_leave_out_the_beaten_and_the_forbidden():
    q, lower, upper = (
        tf.constant([x]) for x in ([3, 2, 0, -2e30], [2.0, 1, -1, 8], [4, 2.5, 1, 9])
    )
    assert possible_actions(q, lower, upper).numpy().tolist() == [[True, True, False, False]]


def sign_quiz():
    return Quiz(spaces.Box(-1, 1, (1,)), lambda secret: np.float32([2 * secret - 1]))


gym.register("SignQuiz-v0", sign_quiz)


def test_robust_training_certifies_what_plain_training_does_not(train, capfd):
    quick = {**QUICK, "env_name": "SignQuiz-v0", "hidden_sizes": [32, 32, 32]}
    plain, robust = (train(**quick, robust_epsilon=size).directory for size in (None, 0.8))
    figures = ("certified_share", "mean_return", "mean_worst_return")

    def certified(folder, epsilon):
        result = tal.certify(folder, epsilon=epsilon, num_episodes=10)
        return [result[name] for name in figures]

    assert certified(plain, 0.8) == certified(robust, 2) == [0, 1, 0]
    assert main.run(["certify", str(robust), "--epsilon=0.8", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert [result[name] for name in figures] == [1, 1, 1] and result["states"] == 100
    with pytest.raises(tal.InputError, match="needs a run of dqn"):
        tal.certify(train(env=Counter).directory, epsilon=1)
