"""The meta-learning tasks that have continuous actions."""

import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal


def first_steps(env, action, seed):
    env.reset(seed=seed)
    return [env.step(np.float32(action)) for _ in range(20)]


def test_the_point_mass_pays_minus_its_distance_from_a_hidden_goal():
    env, angles = gym.make("PointMass-v0"), set()
    for seed in range(2):
        steps = first_steps(env, [0.5, -3], seed)  # the second is clipped
        place, reward, *_, info = steps[2]
        goal = np.exp(1j * info["task"])
        assert place == pytest.approx([0.3, -0.6]) and reward == pytest.approx(
            -abs(0.3 - 0.6j - goal)
        )
        assert [step[2] for step in steps] == [False] * 19 + [True]
        angles.add(float(info["task"]))
    assert len(angles) == 2


def test_hidden_dynamics_turn_the_point_s_moves_and_leave_its_goal():
    place, reward, *_, info = first_steps(gym.make("PointMass-v0", hidden="dynamics"), [1, 1], 0)[0]
    moved = 0.2 * (1 + 1j) * np.exp(1j * info["task"])
    assert complex(*place) == pytest.approx(moved, abs=1e-6)
    assert reward == pytest.approx(-abs(moved - 1))
    with pytest.raises(ValueError, match="goal or dynamics"):
        gym.make("PointMass-v0", hidden="both")


def test_sac_meta_learns_the_point_mass_s_task_with_no_flag_and_is_scored(train):
    sizes = {"memory_size": 2, "batch_size": 4, "burn_in": 2, "warmup_steps": 0, "replay_size": 100}
    task = {"env_name": "PointMass-v0", "env_kwargs": {"steps": 3}, "replay_ratio": 0.125}
    run = train(algo="sac", preset="auto", debug=True, **task, **sizes)
    assert "LRU 2, meta inputs" in run.summary["description"]
    assert "losses/value_loss" in run.summary["last_metrics"]
    # It moves at most 0.3 a step, so its three distances are 1 ± 0.3, 0.6 and 0.9.
    assert tal.evaluate(run, num_episodes=2)["mean_return"] == pytest.approx(-3, abs=1.8)


def test_the_cheetah_pays_for_keeping_to_a_speed_that_each_episode_draws():
    pytest.importorskip("mujoco")
    env, targets = gym.make("HalfCheetahVel-v0"), []
    for seed in (0, 1, 0):
        env.reset(seed=seed)
        before = env.unwrapped.data.qpos[0]
        _, reward, *_, info = env.step(np.ones(6, np.float32))
        speed = (env.unwrapped.data.qpos[0] - before) / 0.05
        assert reward == pytest.approx(-abs(speed - info["task"]) - 0.05 * 6)
        targets.append(info["task"])
    assert 0 < targets[0] == targets[2] != targets[1] < 3
