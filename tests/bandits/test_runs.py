"""A `Bandit` that serves what a run learned in an environment."""

import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal


class Shop(gym.Env):
    """Arm 0 always pays most, but is not always in stock. Arm 1 suits a customer of kind 4."""

    observation_space = gym.spaces.Dict(
        action_mask=gym.spaces.MultiBinary(3),
        basket=gym.spaces.Box(0, 1, (2,)),
        kind=gym.spaces.Discrete(2, start=3),
    )
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        stock, kind = self.np_random.integers(2, size=2)
        basket = self.np_random.random(2, np.float32)
        self.seen = {"action_mask": np.int8([stock, 1, 1]), "basket": basket, "kind": 3 + kind}
        return self.seen, {}

    def step(self, arm):
        return self.seen, [2.0, self.seen["kind"] - 3.0, 0.5][arm], True, False, {}


def test_a_run_s_action_mask_is_obeyed(tmp_path):
    quick = {"max_timesteps": 300, "greedy_baseline": False, "eval_interval": 0, "quiet": True}
    run = tal.train(algo="lints", env=Shop, save_dir=tmp_path / "run", **quick)
    tal.Bandit(run, arms=["a", "b", "c"]).save(tmp_path / "bandit")
    bandit = tal.Bandit.load(tmp_path / "bandit")
    masks = np.int8([[1, 1, 1], [0, 1, 1], [0, 1, 1]])
    seen = {"action_mask": masks, "basket": np.full((3, 2), 0.5), "kind": [4, 4, 3]}
    assert bandit.choose(context=seen).tolist() == ["a", "b", "c"]
    assert bandit.choose(context={name: rows[1] for name, rows in seen.items()}) == "b"
    assert bandit.choose(context=[0.5, 0.5, 1, 0], available=["b", "c"]) == "c"
    with pytest.raises(tal.InputError, match="learned under an action_mask"):
        bandit.choose(context=[0.5, 0.5, 1, 0])
