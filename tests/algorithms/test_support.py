"""What each algorithm declares that it supports trains, and the rest is refused."""

import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Quiz, learner_state
from tf_agents_lite.algorithms.registry import ALGORITHMS


def columns_of(support):
    flags = {
        "Any action": support.actions == "any",
        "Memory": support.memory,
        "Several agents": support.agents != "one",
        "tf.distribute": support.distribute,
    }
    return flags | {"Any observation": True, "Masks": support.actions != "box"}


TABLE = {name: columns_of(kind.support) for name, kind in ALGORITHMS.items()}
RICH = {
    "image": spaces.Box(0, 255, (5, 5), np.uint8),
    "graph": spaces.Graph(spaces.Discrete(2), None),
    "pair": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
}
ACTIONS = {
    "box": spaces.Box(0, 1, (2,)),
    "bits": spaces.MultiBinary(2),
    "choice": spaces.MultiDiscrete([2]),
}


def world(columns, is_continuous=False):
    """An environment that needs all of them. It fails on an action that its mask forbids."""
    has_masks, is_mixed = "Masks" in columns, "Any action" in columns
    parts = (RICH if "Any observation" in columns else {}) | {"plain": spaces.Discrete(2)}
    space = spaces.Dict(parts | {"action_mask": spaces.MultiBinary(2)} if has_masks else parts)
    actions = spaces.Dict(ACTIONS) if is_mixed else spaces.Discrete(2)
    if is_continuous and not is_mixed:
        actions = spaces.Tuple([ACTIONS["box"], spaces.Box(-3, 40, (), np.int32)])

    def show(secret):
        graph = spaces.GraphInstance(np.array([secret]), None, None)
        seen = {
            "image": np.eye(5, dtype=np.uint8),
            "graph": graph,
            "pair": (secret, [0.5]),
            "plain": secret,
        }
        return seen | {"action_mask": [0, 1]}

    def mark(secret, action):
        assert actions.contains(action)
        assert not has_masks or (action["choice"] if is_mixed else action) == 1
        return secret

    class Pair(Quiz):
        def step(self, action):
            return (
                self.show(self.secret),
                [mark(self.secret, own) for own in action],
                True,
                False,
                {},
            )

    if "Several agents" not in columns:
        return Quiz(space, show, actions, mark)
    return Pair(spaces.Tuple([space] * 2), lambda x: (show(x),) * 2, spaces.Tuple([actions] * 2))


def settings_for(algo, columns, tmp_path):
    is_continuous = ALGORITHMS[algo].support.actions == "box"
    values = {"algo": algo, "env": lambda: world(columns, is_continuous), "debug": True}
    values |= {"replay_ratio": 0.125, "batch_size": 8} if algo in ("sac", "td3") else {}
    values |= {"memory": "gru", "memory_size": 2} if "Memory" in columns else {}
    values |= {"graph_rounds": 1, "graph_width": 2} if "Any observation" in columns else {}
    values |= {"num_devices": 2} if "tf.distribute" in columns else {}
    if "arm_features" in ALGORITHMS[algo].__dataclass_fields__:  # it takes no Graph
        if "Any observation" in columns:
            values |= {"max_nodes": 0, "graph_rounds": 3, "graph_width": 32}
        return values | {"hidden_sizes": [8] if algo == "neural_linear" else []}
    own = {"a3c": {"num_workers": 1}, "dqn": {"warmup_steps": 0}, "ppo": {"num_epochs": 1}}
    own["iql"] = {"batch_size": 8}
    own["ppo"]["num_minibatches"] = 1
    own["dqn"] |= {"batch_size": 8, "replay_ratio": 0.125}
    return (
        values
        | own.get(algo, {})
        | ({"demonstrations": tmp_path / "shown.npz"} if ALGORITHMS[algo].is_offline else {})
    )


@pytest.mark.parametrize("algo", TABLE)
def test_all_that_it_can_do_works_together(algo, train, tmp_path):
    columns = {column for column, cell in TABLE[algo].items() if cell}
    # tests/distributed/test_distribute.py backs that column, which needs processes of its own.
    assert ("tf.distribute" in columns) == (algo in ("a2c", "ppo"))
    values = settings_for(algo, columns - {"tf.distribute"}, tmp_path)
    if ALGORITHMS[algo].is_offline:
        levels = iter([0.2, 0.4, 0.6, 0.8])

        def teacher(_):
            return {"box": [0.5, next(levels)], "bits": [0, 1], "choice": [1]}

        tal.record(teacher, env=values["env"], output=values["demonstrations"], num_episodes=4)
    schedule = {} if "max_nodes" in values else {"learning_rate_schedule": "constant"}
    folder = train(**values, **schedule, max_timesteps=8).directory
    before = learner_state(folder)
    run = tal.train(env=values["env"], save_dir=folder, resume=True, max_timesteps=16)
    assert run.summary["timesteps"] == 16 and learner_state(folder) != before
    if algo not in ("ppo", "reinforce", "a3c", "seac", "lints"):  # a2c's network, and linucb's
        assert ("action_mask" in tal.export(folder)["inputs"]) == ("Masks" in columns)


@pytest.mark.parametrize(
    ("algo", "column"),
    [
        (algo, k)
        for algo, row in TABLE.items()
        for k, cell in row.items()
        if not cell and k != "Masks"
    ],
)
def test_what_it_cannot_do_is_refused(algo, column, train, tmp_path):
    reasons = {
        "Any action": "needs (Discrete|Box) actions",
        "Memory": "memory cannot apply",
        "Several agents": "several agents",
        "tf.distribute": "needs a2c or ppo",
    }
    values = settings_for(algo, {column}, tmp_path)
    if "demonstrations" in values and column != "Several agents":
        tal.record(lambda _: 0, env=values["env"], output=values["demonstrations"], num_episodes=2)
    with pytest.raises(tal.InputError, match=reasons[column]):
        train(**values)
