import dataclasses

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import Counter, Faulty, Quiz, assert_same_run
from tf_agents_lite.config import yaml_files
from tf_agents_lite.networks.message_passing import MessagePassing
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import GraphSize, graph_size_for


class Follow(gym.Env):
    """One node of a ring is marked. Pick the one that it points to; the marked one is masked."""

    observation_space = spaces.Graph(spaces.Discrete(2, start=5), spaces.Box(0, 9, (1,)))

    def __init__(self, nodes=6):
        self.action_space = spaces.Discrete(nodes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer = self.np_random.permutation(
            self.np_random.integers(3, self.action_space.n + 1)
        )
        nodes = 5 + (np.arange(len(self.buffer)) == self.buffer[0])
        links = np.column_stack([self.buffer, np.roll(self.buffer, -1)])
        self.graph = spaces.GraphInstance(nodes, np.full((len(links), 1), 7.0), links)
        return self.graph, {"action_mask": np.arange(self.action_space.n) != self.buffer[0]}

    def step(self, action):
        assert action < len(self.buffer) and action != self.buffer[0]
        return self.graph, float(action == self.buffer[1]), True, False, {}


SIZES = {"pick_node": True, "graph_width": 8, "graph_rounds": 1, "max_nodes": 8, "max_edges": 8}


def test_a_node_is_picked_by_its_links_whatever_the_order_padding_and_size(train):
    steps = {"num_processes": 16, "max_timesteps": 64 * 60, "learning_rate": 0.02}
    folder = train(env=Follow, **SIZES, **steps).directory
    arrays = RunFolder(folder).latest_checkpoint().arrays
    assert arrays["network/preprocessor/moments/observation_edges/0_mean"] == pytest.approx([7])
    assert (
        tal.evaluate(folder, env=lambda: Follow(20), max_nodes=20, max_edges=20)["mean_return"] == 1
    )
    graph, _ = Follow().reset(seed=1)
    count, policy = len(graph.nodes), tal.load(folder)
    backwards = spaces.GraphInstance(graph.nodes[::-1], graph.edges, count - 1 - graph.edge_links)
    one, other = policy.action_probabilities([graph, backwards])
    np.testing.assert_allclose(one[:count], other[:count][::-1], atol=1e-5)
    roomy = tal.load(folder, max_nodes=40, max_edges=50)
    np.testing.assert_allclose(roomy.action_probabilities(graph), np.pad(one, (0, 34)), atol=1e-5)
    assert roomy.act(graph, action_mask=[1, 0, 0])[0] == 0
    assert roomy.value(graph) == pytest.approx(policy.value(graph), abs=1e-5)
    with pytest.raises(tal.InputError, match="9 nodes, so raise max_nodes from 8"):
        policy.act(spaces.GraphInstance(np.full(9, 5), None, None))
    assert "observation_edge_links" in tal.export(folder, format="litert")["inputs"]


def test_a_round_sums_and_maximises_along_edges_both_ways_and_padding_is_harmless():
    layer = MessagePassing(2, 1)
    nodes = tf.constant([[[1.0, 10], [2, 20], [4, 40]]])
    links = tf.constant([[[0, 2], [1, 2], [-1, -1]]])
    layer(nodes, None, links)
    (each,) = layer.rounds
    layer.first.kernel.assign(np.eye(2))
    each.from_nodes.kernel.assign(np.tile(np.eye(2), 2))
    # Its input: the node, the sum / 4 and maximum of what comes in, and of what goes out.
    each.update.kernel.assign([[0, 0], [0, 0], [4, 0], [0, 1], [400, 0], [0, 100]])
    assert layer(nodes, None, links).numpy().tolist() == [[[401, 4010], [402, 4020], [7, 60]]]
    deep = MessagePassing(4, 20)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(deep(nodes, None, tf.fill([1, 20_000, 2], -1)))
    assert np.isfinite(tape.gradient(total, deep.rounds[-1].update.kernel.value)).all()


def test_room_never_shrinks_below_that_of_training():
    first = spaces.GraphInstance(np.zeros(10), None, np.zeros((60, 2)))
    assert (
        graph_size_for(Follow.observation_space, first, (None, None), GraphSize(500, 50)).nodes
        == 500
    )


def nested():
    space = spaces.Dict(web=spaces.Graph(spaces.Box(1, 3, (2, 2)), None), n=spaces.Discrete(2))
    links = (None, np.array([[0, 1]]))
    return Quiz(
        space,
        lambda x: {"web": spaces.GraphInstance(np.ones((1 + x, 2, 2)), None, links[x]), "n": x},
    )


@pytest.mark.parametrize(
    "values",
    [
        {"algo": "dqn", "warmup_steps": 0, "batch_size": 4, "replay_ratio": 0.125},
        {"memory": "lstm", "intrinsic": "icm"},
    ],
    ids=str,
)
def test_a_graph_within_a_dict_trains_and_resumes(train, tmp_path, values):
    whole = train(env=nested, graph_rounds=1, debug=True, **values, **KEEP_ALL).directory
    folder = rewound(whole, tmp_path / "stopped", 8)
    tal.train(env=nested, save_dir=folder, resume=True)
    assert_same_run(whole, folder)


def test_a_run_saved_without_room_for_graphs_still_leaves_them_out(train):
    folder = train(env=nested, max_nodes=0, debug=True).directory
    path, header, arrays, _ = RunFolder(folder).latest_checkpoint()
    older = {
        k: v
        for k, v in yaml_files.parse(header.config).items()
        if k not in ("max_nodes", "max_edges")
    }
    checkpoints.write(path, dataclasses.replace(header, config=yaml_files.dump(older)), arrays)
    (folder / "config.yaml").write_text(yaml_files.dump(older))
    assert tal.evaluate(folder, env=nested, num_episodes=2)["episodes"] == 2
    assert (
        tal.train(env=nested, save_dir=folder, resume=True, max_timesteps=24).summary["updates"]
        == 3
    )


def test_refusals(train):
    for values, message in [
        ({"env": Follow, "max_nodes": 2}, "raise max_nodes from 2"),
        ({"env": Follow, "frame_stack": 2}, "no Graph"),
        ({"env": Follow, "algo": "dqn", "pick_node": True}, "pick_node cannot apply to dqn"),
        ({"env": Counter, "max_nodes": 9}, "needs Graph observations"),
    ]:
        with pytest.raises(tal.InputError, match=message):
            train(**values)

    def stray(graph, *rest):
        return graph._replace(edge_links=graph.edge_links + 1), *rest

    with pytest.raises(tal.RunError, match="leads to a node that it does not have"):
        train(env=lambda: Faulty(stray, 1, Follow()), debug=True, **SIZES)


class FollowBoth(Follow):
    """The first two nodes each pick the one that they point to."""

    def __init__(self):
        self.action_space = spaces.MultiDiscrete([4, 4])

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.targets = 2 + self.np_random.permutation(2)
        links = np.column_stack([[0, 1], self.targets])
        self.graph = spaces.GraphInstance(np.array([6, 5, 5, 5]), np.full((2, 1), 7.0), links)
        return self.graph, {"action_mask": np.ones((2, 4))}

    def step(self, action):
        return self.graph, float(np.sum(action == self.targets)), True, False, {}


def test_each_component_picks_a_node_for_its_own(train):
    steps = {"num_processes": 16, "max_timesteps": 64 * 70, "learning_rate": 0.02}
    folder = train(env=FollowBoth, optimizer="adam", **SIZES, **steps).directory
    assert tal.evaluate(folder, env=FollowBoth, num_episodes=10)["mean_return"] == 2
