"""The in-graph twins of games and of Foraging, against the originals as training sees those."""

import contextlib
import dataclasses

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.factory import make_vector_env
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.multi_agent.global_state import with_global_state
from tf_agents_lite.spaces import STATE

COPIES = 16


@contextlib.contextmanager
def both(id):
    env_def = with_global_state(find_env(id, {}))
    original, twin = (
        make_vector_env(env_def, EnvSettings(env_backend=backend, num_processes=COPIES), 0)
        for backend in ("gymnasium", "graph")
    )
    with contextlib.closing(original):
        yield env_def, original, twin


def assert_same_step(found, expected):
    for name in ("reward", "terminated", "truncated"):
        assert np.allclose(getattr(found, name), getattr(expected, name)), name
    for part in ("final_observation", "info"):
        for name, values in getattr(expected, part).items():
            assert np.allclose(getattr(found, part)[name], values), name


@pytest.mark.parametrize(
    ("id", "steps"), [("classic/tictactoe-v3", 30), ("classic/connect_four-v3", 60)]
)
def test_a_board_game_plays_as_pettingzoo_s(id, steps):
    random, rewards = np.random.default_rng(0), set()
    with both(id) as (env_def, original, twin):
        (state, found), (_, seen) = twin.reset(0), original.reset(0)
        step, names = tf.function(twin.step), [leaf.name for leaf in env_def.spec.action.leaves]
        for _ in range(steps):
            assert all(np.array_equal(found[name], seen[name]) for name in seen)
            masks = np.split(seen["action_mask"], 2, 1)
            moves = [(x * random.random(x.shape)).argmax(1).astype(np.int32) for x in masks]
            action = dict(zip(names, moves, strict=True))
            expected = original.step((), action, None, 0)[1]
            state, result = step(state, action, tf.zeros([COPIES, 0]), tf.constant(0, tf.int64))
            # At the end no agent is in play, so only the original has no state to show.
            expected.final_observation.pop(STATE)
            assert_same_step(result, expected)
            found, seen = result.observation, expected.observation
            rewards |= set(expected.info[env_def.spec.return_keys[0]][expected.terminated])
    assert rewards >= ({-1, 0, 1} if "tictactoe" in id else {-1, 1})


def foraging_state(worlds):
    """The originals' positions, in the twin's form."""
    rows = {"players": [], "food": [], "total": []}
    for world in worlds:
        food = [(y, x, world.field[y, x]) for y, x in np.argwhere(world.field)[::-1]]
        rows["players"].append([(*x.position, x.level) for x in world.players])
        rows["food"].append(food + [(1, 1, 0)] * (world.max_num_food - len(food)))
        rows["total"].append(world._food_spawned)
    return {name: np.array(values, np.float32) for name, values in rows.items()}


@pytest.mark.parametrize("id", ["Foraging-5x5-2p-1f-coop-v3", "Foraging-2s-7x7-4p-3f-v3"])
def test_foraging_steps_as_the_original(id):
    random, paid = np.random.default_rng(0), 0
    with both(id) as (env_def, original, twin):
        original.reset(0)
        step, worlds = tf.function(twin.step), [env.unwrapped for env in original.group.envs]
        for _ in range(60):
            steps = np.array([world.current_step for world in worlds], np.int32)
            state = {"task": foraging_state(worlds), "steps": steps}
            leaves = env_def.spec.action.leaves
            action = {x.name: random.integers(0, 8, COPIES, np.int32).clip(0, 5) for x in leaves}
            expected = original.step((), action, None, 0)[1]
            result = step(state, action, tf.zeros([COPIES, 0]), tf.constant(0, tf.int64))[1]
            # The learner reads the time limit from `truncated`, so the twin leaves it there.
            info = {k: x for k, x in expected.info.items() if not (x == 2).any()}
            assert_same_step(result, expected._replace(info=info))
            paid += np.count_nonzero(expected.reward)
    assert paid >= 3


@pytest.mark.parametrize("id", ["Foraging-6x6-3p-3f-v3", "Foraging-8x8-2p-2f-coop-v3"])
def test_foraging_begins_as_the_original(id):
    env_def = find_env(id, {})
    twin, env = registry.rules_of(env_def), env_def.make()
    noise = np.random.default_rng(0).uniform(size=(4000, twin.reset_noise)).astype(np.float32)
    found = twin.observe(twin.reset(tf.constant(noise)))[0].numpy()
    expected = np.array([env.reset(seed=seed)[0][0] for seed in range(300)])
    # Within four standard errors.
    assert (np.abs(found.mean(0) - expected.mean(0)) <= 4 * found.std(0) / 300**0.5 + 1e-6).all()
    assert np.allclose(found.std(0), expected.std(0), atol=0.2)


def test_only_the_stock_environments_have_twins(monkeypatch):
    stock = find_env("Foraging-5x5-2p-1f-v3", {})
    spec, mine = gym.spec(stock.name), "Foraging-5x5-2p-5f-v3"
    kwargs = spec.kwargs | {"max_player_level": 3}
    monkeypatch.setitem(gym.registry, mine, dataclasses.replace(spec, id=mine, kwargs=kwargs))
    assert backend_for(find_env(mine, {}), "auto") == "gymnasium"
    assert backend_for(stock, "auto") == "graph"
    assert backend_for(find_env(stock.name, {"penalty": 0.1}), "auto") == "gymnasium"
    assert backend_for(find_env("classic/rps-v2", {}), "auto") == "gymnasium"
