"""Small environments with several agents."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Secrets(gym.Env):
    """Each agent is shown a bit, and a step later is paid `1 + its number` for naming it."""

    def __init__(self, agents=2):
        self.observation_space = spaces.Tuple([spaces.Discrete(3)] * agents)
        self.action_space = spaces.Tuple([spaces.Discrete(2)] * agents)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.is_asked = self.np_random.integers(2, size=len(self.action_space)), False
        return tuple(self.bits), {}

    def step(self, actions):
        is_over, self.is_asked = self.is_asked, True
        rewards = is_over * (np.array(actions) == self.bits) * np.arange(1, len(actions) + 1)
        return (2,) * len(actions), rewards.tolist(), is_over, False, {}


class Shifts(ParallelEnv):
    """All observe the clock. `quits` terminates at 1, `cut` is truncated at 2, and `late,"` plays
    from 1 until it is truncated at 3. Only the action 1 is allowed, and each step pays."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("quits", "cut", 'late,"')
    SPANS = ((0, 1), (0, 2), (1, 3))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def observation_space(self, agent):
        return spaces.Dict(clock=spaces.Box(0, 9, (1,)), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.clock = 0
        return self._look([]), {}

    def step(self, actions):
        assert actions == dict.fromkeys(self.agents, 1)
        self.clock += 1
        seen = self._look(list(actions))
        rewards = {agent: 10.0 ** self.possible_agents.index(agent) for agent in actions}
        left = {agent: agent not in self.agents for agent in actions}
        ends = ({k: v and (k == "quits") == is_end for k, v in left.items()} for is_end in (1, 0))
        return seen, rewards, *ends, {}

    def render(self):
        return np.full((8, 8, 3), 60 * self.clock, np.uint8)

    def _look(self, acted):
        spans = zip(self.possible_agents, self.SPANS, strict=True)
        self.agents = [agent for agent, (start, end) in spans if start <= self.clock < end]
        return {
            agent: {
                "clock": np.float32([self.clock + 1]),
                "action_mask": np.int8([0, agent in self.agents]),
            }
            for agent in {*acted, *self.agents}
        }


class Script(AECEnv):
    """`a` moves twice, and then `b`, `a` and `b` once each. Move t shows the clock, allows only the
    action 1, and pays `2**t` to `a` and `-2**t` to `b`."""

    possible_agents = ("a", "b")
    MOVERS = "aabab"

    def __init__(self, ending="terminations"):
        self.ending = ending

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([self.clock + 1])

    def reset(self, seed=None, options=None):
        self.clock, self.agents, self.agent_selection = 0, ["a", "b"], "a"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {"action_mask": np.int8([0, 1])} for agent in self.agents}

    def step(self, action):
        if self.clock == len(self.MOVERS):
            return self._was_dead_step(action)
        assert action == 1
        self.rewards = {"a": 2**self.clock, "b": -(2**self.clock)}
        self.clock += 1
        if self.clock == len(self.MOVERS):
            setattr(self, self.ending, dict.fromkeys(self.agents, True))
        else:
            self.agent_selection = self.MOVERS[self.clock]


class Nim(Script):
    """Take one or two of seven stones; whoever takes the last wins. The first player can always
    win, by leaving a multiple of three."""

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def observe(self, agent):
        return self.stones

    def reset(self, seed=None, options=None):
        super().reset()
        self.stones, self.infos = 7, {"a": {}, "b": {}}

    def step(self, action):
        if not self.stones:
            return self._was_dead_step(action)
        mover, self.stones = self.agent_selection, max(0, self.stones - 1 - action)
        self.agent_selection = other = "ab"[mover == "a"]
        if not self.stones:
            self.rewards, self.terminations = {mover: 1, other: -1}, {"a": True, "b": True}
