"""Their rules. `test_docs.py` runs their commands."""

import ast
import runpy
import sys
from unittest import mock

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf

from examples import cholesky, outpost, snake
from tests.support import ROOT


def test_they_use_only_the_public_api():
    for path in ROOT.glob("examples/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        used = {
            x.attr
            for x in nodes
            if isinstance(x, ast.Attribute) and getattr(x.value, "id", "") == "tal"
        }
        assert used <= set(snake.tal.__all__) and "tf_agents_lite." not in path.read_text()


def test_the_trader_trains_in_stages_and_is_served_without_this_package(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    quick = {
        "xla": False,
        "num_processes": 2,
        "num_steps": 4,
        "num_epochs": 1,
        "num_minibatches": 1,
    }
    runpy.run_path(str(ROOT / "examples/train_trader.py"))["main"](8, 1, **quick)
    capsys.readouterr()
    ours = [name for name in sys.modules if name.startswith("tf_agents_lite")]
    with (
        monkeypatch.context() as patch,
        mock.patch.dict(keras.saving.get_custom_objects(), clear=True),
    ):
        for name in ours:  # which can then not be imported
            patch.setitem(sys.modules, name, None)
        runpy.run_module("serve_trader")
    assert capsys.readouterr().out.startswith("Profit: ")


def test_a_snake_grows_may_follow_its_tail_and_dies_on_its_body():
    rules, noise = snake.Snake(3), tf.constant([[0.99]])

    def turn_right(body, food):  # from the centre, heading up
        state = snake.State(*map(tf.constant, ([body], [[1, 1]], [0], [food])))
        state, reward, is_over, _ = rules.step(state, tf.constant([2]), noise)
        return (
            state.body[0].numpy().tolist(),
            int(state.food[0]),
            float(reward[0]),
            bool(is_over[0]),
        )

    assert turn_right([0, 0, 0, 0, 2, 0, 0, 1, 0], 5) == ([0, 0, 0, 0, 2, 3, 0, 1, 0], 8, 1, False)
    assert turn_right([0, 0, 0, 0, 4, 1, 0, 3, 2], 0) == ([0, 0, 0, 0, 3, 4, 0, 2, 1], 0, 0, False)
    assert turn_right([0, 0, 1, 0, 5, 2, 0, 4, 3], 0)[3]


def test_a_schedule_keeps_to_its_links_and_processors_and_its_return_is_the_idle_time():
    kernels, links = cholesky.task_graph(3)
    assert np.bincount(kernels).tolist() == [3, 3, 3, 1] and len(links) == 12
    env = cholesky.Cholesky(5, 3)
    (seen, info), total, is_over = env.reset(seed=0), 0, False
    while not is_over:
        assert env.observation_space.contains(seen)
        seen, reward, is_over, _, info = env.step(cholesky.critical_path(env, seen, **info))
        total += reward
    starts = env.ends - env.durations + 1e-9
    assert (starts[env.links[:, 1]] >= env.ends[env.links[:, 0]]).all()
    assert max(((starts <= time) & (env.ends > time)).sum() for time in starts) == 3
    assert total == pytest.approx(1 - 3 * env.ends.max() / env.durations.sum())


def test_perfect_play_at_the_outpost_scores_12():
    env, total = gym.make("Outpost-v0"), 0
    seen, info = env.reset(seed=0)
    for _ in range(40):
        function = np.flatnonzero(info["action_mask"]["function"])[-1]
        position = np.argwhere(seen["screen"][..., int(function == outpost.ATTACK)])[0]
        seen, reward, _, _, info = env.step({"function": function, "position": position})
        total += reward
    assert total == pytest.approx(12)


def test_diplomacy_s_choices_become_holds_moves_and_supports_and_a_won_game_ends():
    pytest.importorskip("diplomacy", reason="users install this AGPL engine themselves")
    from examples import no_press

    world = no_press.NoPress()
    _, infos = world.reset()
    names = [no_press.PROVINCES[x] for x in world.nodes["FRANCE"]]
    assert names[:3] == ["MAR", "PAR", "BRE"]
    reach = {names[x] for x in np.flatnonzero(infos["FRANCE"]["action_mask"][2])}
    assert reach == {"BRE", "ENG", "GAS", "MAO", "PIC"}
    orders = world._orders("FRANCE", [names.index(x) for x in ("BUR", "BUR", "BRE")])
    assert orders == ["F BRE H", "A MAR - BUR", "A PAR S A MAR - BUR"]
    env, centres, is_over = no_press.OnePower(years=15), 0, False
    seen, info = env.reset(seed=0)
    while not is_over:
        seen, reward, is_over, _, info = env.step(no_press.nearest_centre(seen, **info))
        centres += reward
    assert centres >= 18 and env.world.turn < 30
