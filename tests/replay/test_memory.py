"""SAC, TD3 and DQN with a memory, on a probe that no policy without one can solve."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import assert_same_run

SIZES = {"hidden_sizes": [16], "memory_size": 8, "burn_in": 2, "batch_size": 32, "gamma": 0.5}
SIZES |= {"learning_rate": 0.01, "replay_ratio": 1, "warmup_steps": 32, "max_timesteps": 384}
SIZES |= {"num_steps": 16, "n_step": 1}


class Cue(gym.Env):
    """Shows 1 or -1, then nothing, and at its third step pays for an action of that sign."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.choice([-1, 1]), 0
        return np.float32([self.cue, 0]), {}

    def step(self, action):
        self.time += 1
        reward = self.cue * np.sum(action) if self.time == 3 else 0
        return np.float32([0, self.time / 3]), float(reward), self.time == 3, False, {}


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        (spaces.Discrete(3, start=-1), {"algo": "sac", "memory": "lstm", "tau": 0.2}),
        (spaces.Box(-1, 1, (1,)), {"algo": "td3", "memory": "gru", "tau": 0.2, "replay_ratio": 3}),
        (spaces.Discrete(3, start=-1), {"algo": "dqn", "memory": "gru", "target_interval": 32}),
    ],
    ids=["sac", "td3", "dqn"],
)
def test_the_cue_is_remembered_by_act_and_by_the_keras_model(train, actions, settings):
    policy = tal.load(train(env=lambda: Cue(actions), **SIZES | settings).directory)
    model, cues, state = policy.model, np.float32([[1, 0], [-1, 0]]), None
    carried = {x.name: np.zeros((2, *x.shape[1:]), x.dtype) for x in model.inputs}
    for seen in (cues, np.float32([[0, 1 / 3]] * 2), np.float32([[0, 2 / 3]] * 2)):
        value, (action, state) = policy.value(seen, state), policy.act(seen, state, None, True)
        outputs = model(carried | {"observation": seen})
        carried |= {k.removeprefix("next_"): v.numpy() for k, v in outputs.items() if "next_" in k}
    assert action.ravel() == pytest.approx([1, -1], abs=0.1)
    assert value == pytest.approx([1, 1], abs=0.2)
    np.testing.assert_allclose(outputs["action"], action, atol=1e-5)
    np.testing.assert_allclose(outputs["value"], value, atol=1e-4)


def test_a_run_with_memory_resumes_exactly(train, tmp_path):
    env = lambda: Cue(spaces.MultiBinary(2))  # noqa: E731
    values = SIZES | {"algo": "sac", "memory": "gru", "env": env, "debug": True}
    values |= {"num_steps": 4, "replay_ratio": 0.125, "warmup_steps": 0, "max_timesteps": 24}
    whole = train(**values | KEEP_ALL).directory
    parted = rewound(whole, tmp_path / "parted", 16)
    tal.train(env=env, save_dir=parted, resume=True)
    assert_same_run(whole, parted)
