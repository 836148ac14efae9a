"""`cost_limit`: its maths, its refusals, and probes whose constrained optimum is known."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import Counter, Faulty, assert_same_run, episodes, learner_for, scalars
from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.off_policy.objectives import Lagrangian
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.data import PolicyInput, Trajectory, Transitions
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host import calls
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.training.constraint import Constraint
from tf_agents_lite.training.multiplier import Multiplier


class Toll(tal.GraphEnv):
    """Action 1 pays 1 and costs `unit`. So the best return is the limit, in those units, and only a
    policy that mixes its choices earns it."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, noise):
        return tf.zeros(noise.shape[0], tf.int32)

    def step(self, state, action, noise):
        paid = tf.cast(action, tf.float32)
        return tal.Transition(state, paid, paid < 0, {"cost": self.unit * paid})


class Effort(Toll):
    """An action a pays a and costs a^2. In T steps, the best return is sqrt(T * limit)."""

    action_space = spaces.Box(0, 1, (1,))

    def step(self, state, action, noise):
        return tal.Transition(state, action[:, 0], state < 0, {"cost": action[:, 0] ** 2})


class SixValues(Counter):
    def step(self, action):
        seen, reward, *ends, info = super().step(action)
        return seen, reward, 1.0 + action, *ends, info


tal.register_graph_env("Toll-v0", Toll, max_episode_steps=10)
tal.register_graph_env("Effort-v0", Effort, max_episode_steps=10)
gym.register("SixValues-v0", SixValues, max_episode_steps=2)


def costing(cost, after=0):
    """Steps cost 1, and from number `after` on `cost`, which None leaves out."""
    priced = Faulty(lambda *step: (*step[:4], {"cost": 1.0}), 0)
    info = {"costs": 0} if cost is None else {"cost": cost}
    return Faulty(lambda *step: (*step[:4], info), after, priced)


@pytest.mark.parametrize(("price", "unit"), [(0.02, 1e-3), (20, 1e3)])
def test_the_controller_finds_a_price_of_any_size_in_any_units(price, unit):
    """The policy's cost follows the price with a lag, and is the aim at `price`."""
    multiplier, cost = Multiplier(), 5.0
    for _ in range(100):
        multiplier.steer(tf.constant(cost * unit), tf.constant(unit), 0.01)
        cost += 0.3 * (5 / (1 + 4 * float(multiplier.value) / price) - cost)
    assert float(multiplier.value) == pytest.approx(price, 0.02)


def test_a_limit_that_does_not_bind_has_no_price_and_one_of_zero_has():
    multiplier = Multiplier()
    for cost, aim in [(0.0, 1.0), (0.99, 1.0), (0.0, 0.0)]:
        assert multiplier.steer(tf.constant(cost), tf.constant(aim), 0.1)["cost/multiplier"] == 0
    assert multiplier.steer(tf.constant(1e-9), tf.constant(0.0), 0.1)["cost/multiplier"] > 1


def test_the_aim_lies_under_the_limit_by_the_error_of_the_last_episodes():
    constraint = Constraint(A2C(cost_limit=4.0, num_processes=2, num_steps=2), SINGLE)
    done, cost = np.array([[0, 0], [1, 1]], bool), np.float32([[1, 3], [1, 3]])
    totals = {"length": np.cumsum(np.ones((2, 2)), 0), "cost": np.cumsum(cost, 0, float)}
    steps = Trajectory({}, cost, done, done, None, {}, totals, {"cost": cost})
    metrics = constraint.observe(steps, *tf.constant([0, 500], tf.int64))
    # Episodes cost 2 and 6, and the last tenth of the run will hold 100 of them.
    assert float(metrics["cost/aim"]) == pytest.approx(4 - 1.5 * 2 / 10)
    error = (4 - 3.7) / 3.7
    expected = 0.01 * np.expm1(4 + 50 / 500 * error + 3 * np.log(4 / 3.7))
    assert float(metrics["cost/multiplier"]) == pytest.approx(expected, 1e-4)


def test_a_budget_that_will_not_be_spent_does_not_stall_the_controller_and_a_warm_up_does():
    done, ones = np.ones((1, 1), bool), np.ones((1, 1))
    steps = Trajectory(
        {}, ones, done, done, None, {}, {"length": ones, "cost": ones}, {"cost": ones}
    )
    constraint = Constraint(A2C(cost_limit=0.0, num_processes=1, num_steps=1), SINGLE)
    clock = tf.constant([0, 10**12], tf.int64)
    constraint.observe(steps, *clock, is_learning=False)
    assert constraint.multiplier.integral == 0
    constraint.observe(steps, *clock)
    assert float(constraint.multiplier.integral) == pytest.approx(4 + 50 * 3 / 4000)


def test_on_policy_costs_are_bootstrapped_at_a_truncation_and_lower_the_advantage():
    settings = A2C(cost_limit=1.0, gamma=0.5, gae_lambda=1, num_processes=1, hidden_sizes=(2,))
    learner = learner_for(find_env(None, {}, Counter).spec, settings)
    learner.normalizer, learner._costs.normalizer.call = None, lambda cost, *_: (cost, 1.0)
    learner._costs.multiplier.value.assign(3.0)
    learner.network.cost_value.kernel.assign(tf.zeros([2, 1]))
    learner.network.cost_value.bias.assign([4.0])
    seen, done = {"observation": tf.zeros([2, 1, 1])}, tf.constant([[True], [False]])
    info = {"inputs": seen, "action": {"action": tf.zeros([2, 1, 1], tf.int32)}}
    info |= {"parameters": {"action": tf.zeros([2, 1, 2])}, "values": tf.constant([[[0, 1.0]]] * 2)}
    finals, ahead = (
        tf.constant([[[2, 6.0]], [[9, 9]]]),
        PolicyInput({"observation": tf.zeros([1, 1])}, 0, done[1]),
    )
    costs = {"cost": tf.constant([[2.0], [0]])}
    steps = Trajectory(
        info, tf.ones([2, 1]), done, done & False, finals, {}, {}, costs, {}, {}, ahead
    )
    rollout = learner._costs.transform(learner.rollout_of(steps), 0.0)
    assert rollout.extras["cost_target"][:, 0].numpy().tolist() == [2 + 6 / 2, 0 + 4 / 2]
    learner.agent.settings = SimpleNamespace(**vars(settings) | {"normalize_advantages": False})
    advantage = learner.agent.prepare(rollout).advantage[:, 0].numpy()
    assert advantage == pytest.approx([(1 + 2 / 2 - 3 * 4) / 4, (1 - 3 * 1) / 4])


@pytest.mark.parametrize(("has_bound", "last"), [(1.0, (9 + 10 + 11) / 3), (0.0, 11)])
def test_a_run_whose_limit_bound_ends_with_the_mean_of_its_last_quarter(has_bound, last):
    learner = learner_for(find_env(None, {}, Counter).spec, A2C(cost_limit=1.0, hidden_sizes=(2,)))
    bias, seen = learner.network.policy.bias, []
    learner._costs.multiplier.has_bound.assign(has_bound)
    for update in range(12):
        bias.assign([update, 0])
        learner._costs.average_weights(*tf.constant([update, 12], tf.int64))
        seen.append(float(bias[0]))
    assert seen == pytest.approx([*range(11), last])


def test_both_of_sac_s_targets_come_from_the_critic_with_the_lower_lagrangian():
    objective = Lagrangian(SAC(cost_limit=1.0), SINGLE)
    objective.state["constraint"].multiplier.value.assign(2.0)
    objective.state["unit"].assign(4.0)
    ones = tf.ones(2)
    batch = Transitions({}, {}, ones, ones / 2, {}, ones, cost=tf.constant([8.0, 0]))
    first, second = tf.constant([[[4.0, 2], [4, 2]], [[6, 4], [6, 0]]])
    target = objective.target(batch, first, second, bonus=2 * ones).numpy()
    assert target.tolist() == [[1 + (6 + 2) / 2, 2 + 4 / 2], [1 + (4 + 2) / 2, 0 + 2 / 2]]


@pytest.mark.parametrize(
    ("has_bound", "price", "weight"), [(0, 0, 1e-4), (1, 0.03, 0.1), (1, 0.5, 0.25), (1, 9, 1)]
)
def test_sac_s_cost_value_keeps_learning_at_a_low_price(has_bound, price, weight):
    objective = Lagrangian(SAC(cost_limit=1.0), SINGLE)
    multiplier = objective.state["constraint"].multiplier
    multiplier.has_bound.assign(has_bound)
    multiplier.value.assign(price)
    loss = objective.squared(tf.constant([[2.0, 10.0]]))
    assert loss.numpy() == pytest.approx([4 + 100 * weight])


@pytest.mark.parametrize(
    ("algo", "name", "limit", "best"), [("ppo", "Toll-v0", 3, 3), ("a2c", "Effort-v0", 2.5, 5)]
)
def test_the_policy_that_the_user_gets_is_the_constrained_optimum(train, algo, name, limit, best):
    sizes = {"num_processes": 64, "num_steps": 10, "max_timesteps": 640 * 200}
    rates = {
        "learning_rate": 0.02,
        "optimizer": "adam",
        "gamma": 0.5,
        "entropy_coef": 0,
    }
    if algo == "ppo":
        rates |= {"num_epochs": 3, "max_timesteps": 640 * 60, "learning_rate": 0.003}
    run = train(algo=algo, env_name=name, cost_limit=limit, **sizes | rates)
    assert run.summary["keeps_limit"] and not run.summary["warnings"]
    policy, seen = tal.load(run, seed=0), np.zeros(20_000, int)
    action = policy.act(seen)[0]
    assert 10 * np.mean(action**2) <= 1.02 * limit
    assert 10 * np.mean(action) == pytest.approx(best, 0.1)


@pytest.mark.parametrize("algo", ["a2c", "sac"])
def test_a_run_with_memory_resumes_exactly_with_its_multiplier(train, tmp_path, algo):
    settings = {"algo": algo, "env_name": "SixValues-v0", "cost_limit": 2.5, "debug": True}
    settings |= {"memory": "gru", "memory_size": 2, "num_steps": 2, "max_timesteps": 12}
    if algo == "sac":
        settings |= {"burn_in": 2, "batch_size": 4, "replay_ratio": 0.25, "n_step": 2}
    whole = train(**settings | KEEP_ALL).directory
    folder = rewound(whole, tmp_path / "stopped", 8)
    tal.train(save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    assert scalars(whole)["cost/multiplier"][-1][1] > 0
    assert {row["cost"] for row in episodes(whole)} <= {2, 3, 4}


@pytest.mark.parametrize(
    ("cost", "cause"),
    [(None, "no info"), (np.nan, "NaN"), (np.inf, "infinite"), (-1, "negative"), ("a", "number")],
)
def test_a_faulty_cost_stops_the_run_with_its_cause(train, cost, cause):
    with pytest.raises(tal.RunError, match=f"At step 6.* environment 0 gave .*{cause}|gave .*'a'"):
        train(env=lambda: costing(cost, after=3), cost_limit=1, debug=True)


def test_so_does_one_in_a_graph(train, monkeypatch):
    monkeypatch.setattr("tf_agents_lite.algorithms.costs.check_reports_cost", lambda *_: None)
    with pytest.raises(tal.RunError, match="negative info"):
        train(env_name="Toll-v0", env_kwargs={"unit": -1}, cost_limit=1, debug=True)


def test_what_cannot_keep_a_limit_is_refused_before_the_run_begins(train, tmp_path):
    refused = {
        r"needs info\['cost'\].*Did you mean costs": {"env": lambda: costing(None)},
        "not negative, but .* gives nan": {"env": lambda: costing(np.nan)},
        "not one number: 'high'": {"env": lambda: costing("high")},
        "cannot apply to dqn": {"algo": "dqn"},
        "learns from the environment's reward": {"intrinsic": "diayn"},
        "hold no costs": {"algo": "sac", "demonstrations": "steps.npz"},
        "cost_limit": {"cost_limit": -1},
    }
    for cause, settings in refused.items():
        with pytest.raises(tal.InputError, match=cause):
            train(**{"env": SixValues, "cost_limit": 1} | settings)
    assert not list(tmp_path.iterdir())


def test_a_vector_s_resets_need_no_cost(train):
    def vector():
        copies = [lambda: gym.wrappers.TimeLimit(costing(1), 2)] * 2
        return gym.wrappers.vector.TransformReward(gym.vector.SyncVectorEnv(copies), np.abs)

    run = train(env=vector, cost_limit=5, debug=True)
    assert {row["cost"] for row in episodes(run)} == {2}


def test_six_values_pass_a_time_limit_and_another_wrapper_is_named():
    env = find_env(None, {}, SixValues, max_episode_steps=1).make()
    env.reset()
    assert calls.step(env, 1)[2:] == (False, True, {"count": 1, "cost": 2})
    with pytest.raises(tal.RunError, match="more than five values"):
        calls.step(gym.wrappers.TransformReward(SixValues(), abs), 0)


def test_a_run_that_breaks_its_limit_says_so_and_export_repeats_it(train, capfd):
    evaluated = {"eval_interval": 1, "eval_episodes": 2}
    run = train(env_name="SixValues-v0", cost_limit=1, debug=True, **evaluated)
    (warning,) = run.summary["warnings"]
    assert "No policy of this run" in warning and not run.summary["keeps_limit"]
    assert run.summary["best_cost"] == RunFolder(run).best_header().cost[0] >= 2
    assert {"episode/cost", "eval/cost", "cost/limit"} <= scalars(run).keys()
    assert warning in capfd.readouterr().err
    tal.export(run, format="keras")
    assert warning in capfd.readouterr().err
    result = tal.evaluate(run, num_episodes=4, stochastic=True, log_info=["count"])
    low, high = result["cost_interval"]
    assert 2 <= result["mean_cost"] == pytest.approx((low + high) / 2)
    assert (result["cost_limit"], result["keeps_limit"]) == (1, False)
    assert result["info"]["count"] == {"mean": 1.5, "total": 3, "total_ci95": 0}
