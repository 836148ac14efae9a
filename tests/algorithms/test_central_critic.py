import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.algorithms.worlds import Secrets
from tests.support import Counter, scalars

QUICK = {"num_processes": 16, "max_timesteps": 64 * 40, "optimizer": "adam", "learning_rate": 0.03}


class Blind(gym.Env):
    """Both agents are paid a bit that only the first one sees."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return (self.bit, 0), {}

    def step(self, actions):
        return (0, 0), [self.bit] * 2, True, False, {}


class Hidden(Blind):
    """Nobody sees the bit, which is in its state, in large units."""

    def reset(self, **kwargs):
        super().reset(**kwargs)
        return (0, 0), {}

    def state(self):
        return [[1e6 + 1e3 * self.bit]]


class Roles(Blind):
    """Both see the same, and agent k is paid for the action k."""

    def step(self, actions):
        return (0, 0), [float(x == k) for k, x in enumerate(actions)], True, False, {}


@pytest.mark.parametrize("env", [Blind, Hidden])
def test_a_central_critic_explains_what_an_agent_cannot_see(train, env):
    """The agents' own critics could explain half of `Blind`'s variance, and none of `Hidden`'s."""
    folder = train(env=env, central_critic=True, **QUICK).directory
    assert scalars(folder)["diagnostics/explained_variance"][-1][1] > 0.95
    policy = tal.load(folder)
    first, second = (policy.action_probabilities((bit, 0))[1] for bit in (0, 1))
    assert np.array_equal(first, second)
    with pytest.raises(tal.InputError, match="global state"):
        policy.value((0, 0))


def test_a_shared_network_that_is_told_its_agent_can_take_two_roles(train):
    folder = train(env=Roles, share_parameters=True, agent_ids=True, **QUICK).directory
    assert tal.load(folder).act((0, 0))[0] == (0, 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env": Counter, "central_critic": True}, "several agents"),
        ({"env": Secrets, "central_critic": True, "shared_network": True}, "shared_network"),
        ({"env": Secrets, "agent_ids": True}, "share_parameters"),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**values)
