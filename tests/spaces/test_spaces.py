"""Any nesting of spaces is played and saved, and every kind of leaf trains, loads and acts."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_agents_lite as tal
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.random_play import random_player
from tf_agents_lite.spaces import EnvSpec, spec_from_json, spec_to_json

LEAVES = [
    spaces.Discrete(3, start=-1),
    spaces.Discrete(1),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-0.1, 0.7, (2,), np.float64),
    spaces.Box(0, np.inf, (1, 2)),
    spaces.Box(-np.inf, np.inf, ()),
    spaces.Box(-2, 2, (2,), np.int16),
]
IMAGES = [spaces.Box(0, 255, (2, 32, 33), np.uint8), spaces.Box(0, 7, (5, 6, 2), np.uint8)]


def nested(leaves):
    keys = st.sampled_from(["b", "a", "A", "a b", "x/y", "0"])
    return st.recursive(
        st.sampled_from(leaves),
        lambda parts: (
            st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
            | st.dictionaries(keys, parts, min_size=1, max_size=3).map(
                lambda found: spaces.Dict(list(found.items()))
            )
        ),
        max_leaves=4,
    )


class Anything(gym.Env):
    """With `mask`, only the last choice of each discrete component is allowed."""

    def __init__(self, observation_space, action_space, mask):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        self.choices = EnvSpec(observation_space, action_space).choices if mask else []
        parts = [np.arange(n) == n - 1 for leaf in self.choices for n in leaf.counts]
        self.info = {"action_mask": np.concatenate(parts)} if parts else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        assert all((leaf.pick(action) == leaf.bounds[1]).all() for leaf in self.choices)
        return self.observation_space.sample(), 1.0, False, self.np_random.random() < 0.4, self.info


@settings(max_examples=30)
@given(nested(LEAVES + IMAGES), nested(LEAVES), st.booleans())
def test_any_nesting_is_flattened_and_given_actions_of_its_own(
    observation_space, action_space, mask
):
    env_def = find_env(None, {}, lambda: Anything(observation_space, action_space, mask))
    with random_player(env_def) as player:
        player.reset(0)
        seen = [player.step().observation for _ in range(3)][-1]
    assert {name: (x.shape[1:], x.dtype) for name, x in seen.items()} == env_def.spec.observed
    exact = {x.name: seen[x.name][0].astype(x.space.dtype) for x in env_def.spec.observation.leaves}
    np.testing.assert_equal(
        env_def.spec.observation.flat(env_def.spec.observation.nest(exact)),
        {name: seen[name][0] for name in exact},
    )


def mixed(leaves):
    """Two keys here differ only in case, and one cannot be a tensor's name."""
    first, second, *rest = leaves
    return spaces.Dict({"a": first, "A": second, "x/y z": spaces.Tuple(rest)})


@pytest.mark.parametrize(
    ("observation_space", "action_space", "mask", "network"),
    [
        (mixed(LEAVES[::2] + IMAGES[:1]), mixed(LEAVES[1::2]), False, {"frame_stack": 2}),
        (mixed(LEAVES[1::2]), mixed(LEAVES[::2]), True, {"memory": "lstm", "meta": True}),
        (IMAGES[1], LEAVES[2], True, {"memory": "gru", "frame_stack": 2}),
    ],
)
def test_every_leaf_trains_loads_and_acts(train, observation_space, action_space, mask, network):
    def env():
        return Anything(observation_space, action_space, mask)

    sizes = {"num_steps": 3, "max_timesteps": 6, "num_epochs": 1, "num_minibatches": 2}
    policy = tal.load(train(algo="ppo", env=env, debug=True, **network, **sizes))
    played, state = env(), None
    observation, info = played.reset(seed=0)
    for _ in range(2):
        action, state = policy.act(observation, state, 1.0, deterministic=False, **info)
        observation, *_ = played.step(action)


@settings(max_examples=50)
@given(nested(LEAVES + IMAGES), nested(LEAVES))
def test_spaces_survive_being_saved(observation_space, action_space):
    loaded = spec_from_json(spec_to_json(EnvSpec(observation_space, action_space)))
    assert (loaded.observation.space, loaded.action.space) == (observation_space, action_space)


def test_the_order_of_keys_does_not_matter():
    parts = [("b", spaces.Discrete(2)), ("a", spaces.Discrete(3))]
    one, other = (EnvSpec(spaces.Dict(p), spaces.Dict(p)) for p in (parts, parts[::-1]))
    assert spec_to_json(one) == spec_to_json(other)
    assert list(one.observed) == list(other.observed)


def test_masks_may_be_flat_per_component_or_nested_like_the_action():
    multi = EnvSpec(spaces.Discrete(1), spaces.MultiDiscrete([2, 3]))
    for mask in ([1, 0, 0, 1, 1], (np.array([1, 0]), np.array([0, 1, 1]))):
        assert multi.flat_mask(mask).tolist() == [1, 0, 0, 1, 1]
    named = EnvSpec(spaces.Discrete(1), spaces.Dict(b=spaces.Discrete(2), a=spaces.Discrete(3)))
    assert named.flat_mask({"b": [0, 1]}).tolist() == [1, 1, 1, 0, 1]


def test_minigrid_s_mission_is_left_out_with_a_notice(train, capfd):
    run = train(env_name="MiniGrid-Empty-5x5-v0", num_workers=1, max_timesteps=8, debug=True)
    assert "observation['mission']" in capfd.readouterr().err
    observation, _ = gym.make("MiniGrid-Empty-5x5-v0").reset(seed=0)
    assert tal.load(run.directory).action_probabilities(observation).sum() == pytest.approx(1)
