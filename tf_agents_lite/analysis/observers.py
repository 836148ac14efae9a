"""Observers of an evaluation: what they keep of each step, for plots and traces."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.analysis.statistics import t_quantile
from tf_agents_lite.backend import runtime
from tf_agents_lite.data import (
    ACTIVE_INFO,
    ARM_PULLS,
    ARM_REWARDS,
    ARM_SQUARES,
    PolicyInput,
    Tensors,
    Trajectory,
)
from tf_agents_lite.errors import InputError
from tf_agents_lite.policies.actor import Actor, PolicyStep
from tf_agents_lite.runs.outputs import replacing
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import CollectorState

# It gets each chunk: the collector's state before it, its steps, and `[T, N]` flags of which count.
Observer = Callable[[CollectorState, Trajectory, np.ndarray], None]

TASK = "task"  # in info: a number that tells the hidden task
RANKS = 5
_MOST_POINTS = 4000
_NOT_OF_THE_TASK = ("time", "place", ARM_PULLS, ARM_REWARDS, ARM_SQUARES)


def choices(actor: Actor, policy_input: PolicyInput, policy_step: PolicyStep) -> Tensors:
    """The policy info that bandit curves need: observations and actions."""
    return {**policy_input.observation, **policy_step.action}


def everything(actor: Actor, policy_input: PolicyInput, policy_step: PolicyStep) -> Tensors:
    """The policy info of a trace: also probabilities, memory and value."""
    probabilities = actor.probabilities(policy_step)
    policy_info = choices(actor, policy_input, policy_step)
    policy_info |= {f"{name}_probabilities": part for name, part in probabilities.items()}
    policy_info |= {f"memory_{name}": x for name, x in actor.memory(policy_step.state).items()}
    if actor.architecture.outputs.why_no_values:
        return policy_info
    return policy_info | {"value": actor.value(policy_step)}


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
        half = t_quantile(count) * np.sqrt(variance / count)
        return {"mean": total / count, "ci95": half, "trials": count.astype(int)}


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

    def components(self, task_name: str) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """Return `[B, 2]` points along the first two principal components, their `[2]` shares of
        the variance, and by name each point's true task, if that is known, and its step."""
        memory = self._kept["memory"].astype(float)
        left, sizes, _ = np.linalg.svd(memory - memory.mean(0), full_matrices=False)
        points, explained, found = np.zeros((len(memory), 2)), np.zeros(2), min(2, len(sizes))
        points[:, :found] = (left * sizes)[:, :found]
        explained[:found] = sizes[:found] ** 2 / max((sizes**2).sum(), 1e-300)
        task = {task_name: self._kept["task"]} if np.isfinite(self._kept["task"]).any() else {}
        return points, explained, task | {"step within the trial": self._kept["step"] + 1}


class BanditCurves:
    """Means over trials at each of their steps: the regret and, given `means`, the arms' ranks."""

    def __init__(self, episodes_per_trial: int, first_arm: int) -> None:
        self._clock, self._sums = TrialClock(episodes_per_trial), SumsByIndex()
        self._first_arm = first_arm

    def __call__(self, state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        found = {"regret": steps.info["regret"][counts]}
        if "means" in steps.info:
            means = steps.info["means"][counts]
            shown = range(min(RANKS, means.shape[1]))
            if "pulls" in steps.info:
                best = -np.sort(-means, 1)[:, None, : RANKS - 1]
                ranks = (best > means[..., None]).sum(2)
                pulls = steps.info["pulls"][counts]
                found |= {f"rank {k}": (pulls * (ranks == k)).sum(1) for k in shown}
            else:
                arm = steps.policy_info["action"][counts, None] - self._first_arm
                ranks = np.minimum((means > np.take_along_axis(means, arm, 1)).sum(1), RANKS - 1)
                found |= {f"rank {k}": ranks == k for k in shown}
        self._sums.add(self._clock.advance(steps)[0][counts], found)

    def curves(self) -> Arrays:
        """A trial that has ended adds no regret. `ranks` are the pulls of one that has not."""
        sums = self._sums.sums
        ranks = [total / sums["count"] for name, total in sums.items() if name.startswith("rank")]
        return {"regret": sums["regret"] / sums["count"][0], "ranks": np.transpose(ranks)}


class StayCounts:
    """On TwoStep: how often a trial's first action is repeated, by what followed it."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2, 2))  # unrewarded or not, rare or not, stayed or not

    def __call__(self, state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        used = counts[0]
        first = steps.policy_info["action"][::2, used]
        is_rare = steps.policy_info["observation"][1::2, used] != first + 1
        kinds = (steps.reward[1::2, used][:-1] == 0, is_rare[:-1], first[1:] == first[:-1])
        np.add.at(self._counts, tuple(kind.astype(int) for kind in kinds), 1)

    def probabilities(self) -> dict[str, float | None]:
        return {
            f"{outcome}_{transition}": float(row[1] / row.sum()) if row.sum() else None
            for outcome, rows in zip(("rewarded", "unrewarded"), self._counts, strict=True)
            for transition, row in zip(("common", "rare"), rows, strict=True)
        }


class Trace:
    """Every step as `[episode, step, ...]`, padded with zeros past each episode's `length`."""

    def __init__(self, is_meta_task: bool, episodes_per_trial: int) -> None:
        self._per_trial = episodes_per_trial
        self._unended: dict[int, tuple[int, int]] = {}  # by environment: trial, episode in it
        self._trials = itertools.count()
        self._is_meta_task = is_meta_task
        self._episodes: list[Arrays] = []
        self._open: dict[int, list[Arrays]] = {}
        self._bytes = 0

    def __call__(self, state: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        columns = {**steps.policy_info, **steps.info, "reward": steps.reward}
        self._bytes += sum(column[counts].nbytes for column in columns.values())
        if self._bytes > runtime.usable_memory() / 4:
            raise InputError("The trace would fill a quarter of the memory. Lower --num_episodes.")
        task = state.env["task"] if self._is_meta_task and state.env else {}
        truth = {f"task_{k}": v.numpy() for k, v in task.items() if k not in _NOT_OF_THE_TASK}
        start = np.zeros(counts.shape[1], int)
        for t, row in np.argwhere(steps.done & counts):
            self._extend(row, columns, slice(start[row], t + 1))
            self._close(row, {name: value[row] for name, value in truth.items()})
            start[row] = t + 1
        for row in np.flatnonzero(counts.sum(0) > start).tolist():
            self._extend(row, columns, slice(start[row], counts[:, row].sum()))

    def save(self, path: Path) -> None:
        for row in list(self._open):  # stopped at the cap
            self._close(row, {})
        arrays: dict[str, Any] = {}
        for name, first in self._episodes[0].items():
            parts = [episode[name] for episode in self._episodes]
            shape = np.max([part.shape for part in parts], 0).astype(int)
            arrays[name] = np.zeros((len(parts), *shape), first.dtype)
            for index, part in enumerate(parts):
                arrays[name][(index, *map(slice, part.shape))] = part
        with replacing(path) as file:
            np.savez(file, **arrays)

    def _extend(self, row: int, columns: Arrays, span: slice) -> None:
        self._open.setdefault(row, []).append({k: v[span, row].copy() for k, v in columns.items()})

    def _close(self, row: int, truth: Arrays) -> None:
        parts = self._open.pop(row)
        episode = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        trial, place = self._unended.pop(row) if row in self._unended else (next(self._trials), 0)
        if place + 1 < self._per_trial:
            self._unended[row] = (trial, place + 1)
        numbers = {"length": len(episode["reward"]), "trial": trial, "episode_in_trial": place}
        self._episodes.append(episode | truth | {k: np.array(v) for k, v in numbers.items()})


def _real(chunk: Trajectory) -> np.ndarray:
    """`[T, N]`: all steps but those in which a VectorEnv only reset."""
    return np.asarray(chunk.info.get(ACTIVE_INFO, np.ones_like(chunk.done)) > 0)
