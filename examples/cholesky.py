"""Scheduling the tasks of a tiled Cholesky factorisation on a few identical processors."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

KERNELS = ("potrf", "trsm", "syrk", "gemm")
COSTS = np.array([1, 3, 3, 6]) / 6  # in proportion to their arithmetic


def task_graph(tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """Each task's kernel, and the links from a task to those that wait for it."""
    kernels: list[int] = []
    links: list[tuple[int, int]] = []
    last_writer: dict[tuple[int, int], int] = {}

    def add(kernel: str, written: tuple[int, int], *read: tuple[int, int]) -> None:
        links.extend((last_writer[x], len(kernels)) for x in (written, *read) if x in last_writer)
        last_writer[written] = len(kernels)
        kernels.append(KERNELS.index(kernel))

    for k in range(tiles):
        add("potrf", (k, k))
        for i in range(k + 1, tiles):
            add("trsm", (i, k), (k, k))
        for i in range(k + 1, tiles):
            add("syrk", (i, i), (i, k))
            for j in range(k + 1, i):
                add("gemm", (i, j), (i, k), (j, k))
    return np.array(kernels), np.array(links)


class Cholesky(gym.Env[Any, Any]):
    """Whenever a processor is free, choose a ready task for it. The return is minus the processors'
    idle time as a share of the work, so the best schedule is the shortest."""

    def __init__(self, tiles: int = 6, processors: int = 4) -> None:
        self.kernels, self.links = task_graph(tiles)
        self.processors = processors
        self.observation_space = spaces.Graph(spaces.Box(0, 2, (8,)), spaces.Discrete(1))
        self.action_space = spaces.Discrete(len(self.kernels))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        count = len(self.kernels)
        self.durations = COSTS[self.kernels] * self.np_random.uniform(0.7, 1.3, count)
        self.ends = np.full(count, np.inf)  # infinite until a task starts
        self.order = self.np_random.permutation(count)  # so that a node's number tells nothing
        self.now = self.idle = 0.0  # the idle time that no reward has counted yet
        self._run_to_a_choice()
        if not self._ready().any():
            raise ValueError("there is nothing to choose. Use more tiles or fewer processors")
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        task = self.nodes[action]
        self.ends[task] = self.now + self.durations[task]
        self._run_to_a_choice()
        observation, info = self._observe()
        reward, self.idle = -self.idle / self.durations.sum(), 0.0
        return observation, reward, not len(self.nodes), False, info

    def _ready(self) -> np.ndarray:
        is_ready = np.isinf(self.ends)
        is_ready[self.links[self.ends[self.links[:, 0]] > self.now, 1]] = False
        return is_ready

    def _run_to_a_choice(self) -> None:
        """Start the ready tasks while there is room for all, and wait while there is none."""
        while self.ends.max() > self.now:
            running = self.ends[(self.ends > self.now) & np.isfinite(self.ends)]
            is_ready, free = self._ready(), self.processors - len(running)
            if 0 < free < is_ready.sum():
                return
            if free and is_ready.any():
                self.ends[is_ready] = self.now + self.durations[is_ready]
            else:
                self.idle += free * (running.min() - self.now)
                self.now = running.min()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        """The unfinished tasks: kernel, work left, and whether ready, running or waiting."""
        self.nodes = nodes = self.order[self.ends[self.order] > self.now]
        is_ready, is_running = self._ready(), np.isfinite(self.ends)
        left = np.minimum(self.durations, self.ends - self.now)
        columns = [np.eye(4)[self.kernels], left, is_ready, is_running, ~(is_ready | is_running)]
        number = np.full(len(self.kernels), -1)
        number[nodes] = np.arange(len(nodes))
        links = number[self.links[number[self.links[:, 0]] >= 0]]
        features = np.column_stack(columns)[nodes].astype(np.float32)
        mask = np.zeros(len(self.kernels), np.int8)
        mask[: len(nodes)] = is_ready[nodes]
        return spaces.GraphInstance(features, np.zeros(len(links), int), links), {
            "action_mask": mask
        }


def critical_path(env: Any, observation: Any, action_mask: np.ndarray) -> int:
    """The classical rule: the ready task with the longest chain of work still behind it."""
    world = env.unwrapped
    chain = world.durations.copy()
    for before, after in world.links[::-1]:  # links are in the order of the tasks they lead to
        chain[before] = max(chain[before], world.durations[before] + chain[after])
    ready = np.flatnonzero(action_mask)
    return int(ready[chain[world.nodes[ready]].argmax()])


gym.register("Cholesky-v0", Cholesky)
