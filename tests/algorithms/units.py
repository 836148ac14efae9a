"""One small task in any units, for every algorithm. `benchmarks/units.py` uses it too."""

import dataclasses
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import tf_agents_lite as tal
from tf_agents_lite.algorithms.registry import ALGORITHMS

SIZE = 6  # of the observation; only its first two numbers matter
STATES = np.random.default_rng(0).normal(size=(200, SIZE))


@dataclasses.dataclass(frozen=True)
class Units:
    scales: tuple[float, ...] = (1.0,) * SIZE
    shifts: tuple[float, ...] = (0.0,) * SIZE  # in standard deviations
    reward: float = 1.0
    action: float = 1.0
    reward_shift: float = 0.0  # before it is scaled
    bound: float = np.inf  # of the observation, as declared

    @classmethod
    def drawn(cls, seed):
        """Odd and even seeds take opposite extremes, and draw the rest."""
        rng, extreme = np.random.default_rng(seed), 1e9 if seed % 2 else 1e-9
        scales = (extreme, 1 / extreme, *10 ** rng.uniform(-9, 9, SIZE - 2))
        shifts = (1e4, *rng.uniform(-1e4, 1e4, SIZE - 1))
        others = (extreme, 1 / extreme) if seed < 2 else 10 ** rng.uniform(-9, 9, 2)
        reward_shift = (-1) ** seed * 10 ** rng.uniform(1, 3)
        return cls(scales, shifts, *others, reward_shift, bound=(1.0, 1e20, np.inf)[seed % 3])

    def paid(self, reward):
        return (reward + self.reward_shift) * self.reward

    def observed(self, state):
        return ((state + self.shifts) * self.scales).astype(np.float32)


def best_action(state):
    """From -1 to 1. Where actions are discrete, its sign is the one to name."""
    return np.tanh(state[..., 0] - state[..., 1])


class Aim(gym.Env):
    """Each of an episode's 4 steps shows a new state, and pays for coming near its best action."""

    def __init__(self, units, is_discrete):
        self.units, self.is_discrete = units, is_discrete
        self.observation_space = spaces.Box(-units.bound, units.bound, (SIZE,), np.float32)
        self.action_space = (
            spaces.Discrete(2) if is_discrete else spaces.Box(0, 2 * units.action, (1,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._next_observation(), {}

    def step(self, action):
        reward = 1 - abs(self.in_own_units(action) - best_action(self.state))
        return self._next_observation(), self.units.paid(reward.item()), False, False, {}

    def in_own_units(self, action):
        return 2.0 * action - 1 if self.is_discrete else action[..., 0] / self.units.action - 1

    def _next_observation(self):
        self.state = self.np_random.normal(size=SIZE)
        return self.units.observed(self.state)


class Pair(gym.Env):
    """Two agents, each with an `Aim` of its own."""

    def __init__(self, units, is_discrete):
        self.tasks = [Aim(units, is_discrete) for _ in range(2)]
        self.observation_space = spaces.Tuple([x.observation_space for x in self.tasks])
        self.action_space = spaces.Tuple([x.action_space for x in self.tasks])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return tuple(x.reset(seed=int(self.np_random.integers(2**31)))[0] for x in self.tasks), {}

    def step(self, actions):
        steps = [task.step(action) for task, action in zip(self.tasks, actions, strict=True)]
        return tuple(x[0] for x in steps), [x[1] for x in steps], False, False, {}


def learned_actions(algo, units, folder, **settings):
    """Train with the algorithm's defaults. Returns its actions in `STATES`, from -1 to 1."""
    algorithm = ALGORITHMS[algo]
    is_discrete = algorithm.support.actions == "discrete"
    is_pair = algorithm.support.agents == "several"
    task, seen = Aim(units, is_discrete), units.observed(STATES)
    if algorithm.is_offline:
        settings["demonstrations"] = _demonstrations(units, Path(f"{folder}.npz"))
    kind = Pair if is_pair else Aim
    run = tal.train(
        algo=algo,
        env=lambda: gym.wrappers.TimeLimit(kind(units, is_discrete), 4),
        save_dir=folder,
        quiet=True,
        eval_interval=0,
        num_workers=1,
        **settings,
    )
    policy = tal.load(run.directory)
    if is_pair:
        actions = policy.act(dict.fromkeys(range(2), seen), deterministic=True)[0][0]
    else:
        actions = policy.act(seen, deterministic=True)[0]
    return task.in_own_units(actions)


def _demonstrations(units, path):
    states = np.random.default_rng(1).normal(size=(1000, SIZE))
    np.savez(
        path,
        observation=units.observed(states),
        action=((best_action(states)[:, None] + 1) * units.action).astype(np.float32),
        reward=np.full(len(states), units.paid(1), np.float32),
        terminated=np.arange(len(states)) % 4 == 3,
        truncated=np.zeros(len(states), bool),
    )
    return path
