"""Observers of what a policy does, and what its memory holds, as a trial goes on."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_agents_lite.data import ACTIVE_INFO, Trajectory
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import CollectorState

TASK = "task"  # in info: a number that tells the hidden task
_MOST_POINTS = 4000


class TrialClock:
    """Follows each environment through its trials, from one chunk of steps to the next."""

    def __init__(self, episodes_per_trial: int) -> None:
        self._per_trial = episodes_per_trial
        self._step = self._episode = np.zeros(1, int)

    def advance(self, chunk: Trajectory) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's number within its trial, and its episode's. Both are `[T, N]`."""
        steps, episodes = np.zeros((2, *chunk.done.shape), int)
        for t, (ended, is_real) in enumerate(zip(chunk.done, _real(chunk), strict=True)):
            steps[t], episodes[t] = self._step, self._episode
            self._episode = (self._episode + ended) % self._per_trial
            self._step = np.where(ended & (self._episode == 0), 0, self._step + is_real)
        return steps, episodes


class SumsByIndex:
    """Running sums of numbers, for each of an unknown number of indices."""

    def __init__(self) -> None:
        self.sums: Arrays = {}

    def add(self, index: np.ndarray, values: Arrays) -> None:
        """`index` and each of `values` are `[B]`. The sum called `count` counts the indices."""
        for name, weights in (values | {"count": np.ones(len(index))}).items():
            before = self.sums.get(name, np.zeros(0))
            self.sums[name] = np.bincount(index, weights, len(before)).astype(float)
            self.sums[name][: len(before)] += before


class AdaptationCurve:
    """The return of each episode of a trial or, if it has only one, the reward of each step."""

    def __init__(self, episodes_per_trial: int, round_steps: int | None) -> None:
        self._clock, self._sums = TrialClock(episodes_per_trial), SumsByIndex()
        self._has_episodes = episodes_per_trial > 1
        self._round_steps = round_steps or 1
        self.unit = "episode" if self._has_episodes or round_steps else "step"

    def __call__(self, state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        step, episode = self._clock.advance(steps)
        if self._has_episodes:
            index, gains, counts = episode, steps.totals["return"], counts & steps.done
        else:  # a task that has rounds is built in, so each chunk is a whole one
            size = self._round_steps
            index, counts = step[::size] // size, (counts & _real(steps))[::size]
            gains = steps.reward.reshape(-1, size, counts.shape[1]).sum(1)
        gains = gains[counts].astype(float)
        self._sums.add(index[counts], {"total": gains, "squares": gains**2})

    def curve(self) -> Arrays:
        """The mean over the trials that got so far, its 95% interval, and their number."""
        total, squares, count = (self._sums.sums[name] for name in ("total", "squares", "count"))
        variance = np.maximum(squares - total**2 / count, 0) / np.maximum(count - 1, 1)
        half = special.stdtrit(count - 1, 0.975) * np.sqrt(variance / count)
        return {"mean": total / count, "ci95": half, "trials": count.astype(int)}


class Components(NamedTuple):
    points: np.ndarray  # `[B, 2]`: the memory along its first two principal components
    explained: np.ndarray  # `[2]`: their shares of its variance
    step: np.ndarray  # `[B]`: within the trial, from 1
    task: np.ndarray  # `[B]`: NaN where the environment told none


class MemorySample:
    """Keeps the memory of a random few of the steps."""

    def __init__(self, episodes_per_trial: int) -> None:
        self._clock, self._random = TrialClock(episodes_per_trial), np.random.default_rng(0)
        self._kept: Arrays = {}

    def __call__(self, state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        step, _ = self._clock.advance(steps)
        counts = counts & _real(steps)
        lots = np.where(counts, self._random.random(counts.shape), np.inf)
        drawn = lots.argsort(None)[: min(_MOST_POINTS, counts.sum())]
        where = np.unravel_index(drawn, counts.shape)
        parts = {k: x[where] for k, x in steps.policy_info.items() if k.startswith("memory_")}
        # The cells' outputs, which the policy reads. An LSTM's inner state has no bound.
        outputs = [x for name, x in parts.items() if name.endswith("_h") and "critic" not in name]
        rows = [x.reshape(len(drawn), math.prod(x.shape[1:])) for x in outputs or parts.values()]
        task = (
            steps.info[TASK][where] if TASK in steps.info else steps.info["means"][where].argmax(1)
        )
        new = {"lot": lots[where], "memory": np.hstack(rows), "step": step[where], "task": task}
        both = {k: np.concatenate([self._kept.get(k, x[:0]), x]) for k, x in new.items()}
        lowest = both["lot"].argsort()[:_MOST_POINTS]
        self._kept = {name: part[lowest] for name, part in both.items()}

    def components(self) -> Components:
        memory = self._kept["memory"].astype(float)
        left, sizes, _ = np.linalg.svd(memory - memory.mean(0), full_matrices=False)
        points, explained, found = np.zeros((len(memory), 2)), np.zeros(2), min(2, len(sizes))
        points[:, :found] = (left * sizes)[:, :found]
        explained[:found] = sizes[:found] ** 2 / max((sizes**2).sum(), 1e-300)
        return Components(points, explained, self._kept["step"] + 1, self._kept["task"])


def _real(chunk: Trajectory) -> np.ndarray:
    """`[T, N]`: all steps but those in which a VectorEnv only reset."""
    return np.asarray(chunk.info.get(ACTIVE_INFO, np.ones_like(chunk.done)) > 0)
