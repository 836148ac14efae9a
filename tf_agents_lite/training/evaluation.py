"""Plays episodes through the collector, without learning."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.data import CollectPolicy, Trajectory
from tf_agents_lite.envs.definition import EPISODE_CAP, EnvDefinition
from tf_agents_lite.envs.factory import make_vector_env
from tf_agents_lite.policies.collect_policy import kind_of
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import Collector, CollectorState
from tf_agents_lite.training.drivers import as_arrays, driver_for

# Steps played between two looks at whether the episodes are over. In a graph, a look costs more
# than the steps played past the end.
IN_GRAPH_CHUNK = 128
HOST_CHUNK = 8


class Scores(NamedTuple):
    totals: Arrays  # return, length and other sums, one entry per episode
    trials: np.ndarray  # the number of each one's trial
    capped: int  # how many of them were cut off at the cap
    steps: int  # spent, including those of environments that waited for the others
    is_complete: bool = True  # else the steps ran out first


def chunk_steps(env_def: EnvDefinition, in_graph: bool) -> int:
    """Return the steps that each copy plays at a time."""
    usual = IN_GRAPH_CHUNK if in_graph else HOST_CHUNK
    return (env_def.episode_steps or usual) if env_def.family.is_meta_task else usual


def shares(episodes: int, episodes_per_trial: int, copies: int) -> np.ndarray:
    """Deal whole trials to the copies in turn, and return each one's number of episodes."""
    trials = math.ceil(episodes / episodes_per_trial)
    dealt = (trials // copies + (np.arange(copies) < trials % copies)) * episodes_per_trial
    dealt[(trials - 1) % copies] -= trials * episodes_per_trial - episodes
    return dealt


class Evaluator:
    def __init__(
        self,
        env_def: EnvDefinition,
        settings: EnvSettings,
        policy: CollectPolicy,
        seed: int,
        compute: Compute,
        info_keys: Sequence[str] = (),
    ) -> None:
        self._key = compute.key.part(settings.num_processes, settings.env_backend, info_keys)
        with compute.building(self._key):
            self.env = make_vector_env(
                env_def, dataclasses.replace(settings, resume_replay_steps=0), seed, info_keys
            )
        self.chunk = chunk_steps(env_def, self.env.in_graph)
        self._seed, self._compute, self._env_def = seed, compute, env_def
        self._follow(policy)

    def for_policy(self, policy: CollectPolicy) -> "Evaluator":
        """Return one that plays the same episodes in the same copies, with another policy."""
        other = copy.copy(self)
        other._follow(policy)
        return other

    def warm_up(self) -> None:
        """Play one chunk and discard it, so that later play need not trace."""
        next(self.chunks())

    def chunks(self) -> Iterator[tuple[CollectorState, Trajectory]]:
        """Play for ever, the same way each time, giving each chunk with the state before it."""
        self._driver.refresh()
        before = self._collector.reset(0)
        for index in itertools.count():
            after, steps = self._collect(before, np.int64(index))
            steps = as_arrays(steps)
            self._env_def.extra_steps.add(steps.done.size)
            self.env.report_faults(steps.info, index * self.chunk * self.env.size)
            yield before, steps._replace(done=steps.ends_episode)
            before = after

    def play(
        self,
        episodes: int,
        episodes_per_trial: int = 1,
        cap: int = EPISODE_CAP,
        watch: Callable[[CollectorState, Trajectory, np.ndarray], None] | None = None,
        most_steps: float = math.inf,
    ) -> Scores:
        """Score `episodes` episodes. `watch` also gets `[T, N]` flags of the steps that count.

        Each environment's share is fixed beforehand; taking the first to finish would favour
        short episodes. One that reaches `cap` steps is scored as it stands, and plays no more.
        Play stops before a further chunk would pass `most_steps`.
        """
        size = self.env.size
        quota = shares(episodes, episodes_per_trial, size)
        found: list[Arrays] = []
        capped = spent = 0
        played, trial_numbers = np.zeros(size, int), []
        for before, steps in self.chunks():
            at_cap = (steps.totals["length"] >= cap) & ~steps.done
            ends = steps.done | at_cap
            ended_before, capped_before = (np.cumsum(x, 0) - x for x in (ends, at_cap))
            counts = (ended_before < quota) & (capped_before == 0)
            found.append({name: total[ends & counts] for name, total in steps.totals.items()})
            trial = (played + ended_before) // episodes_per_trial * size + np.arange(size)
            trial_numbers.append(trial[ends & counts])
            played += ends.sum(0)
            if watch is not None:
                watch(before, steps, counts)
            capped += int((at_cap & counts).sum())
            spent += ends.size
            quota = np.where(at_cap.any(0), 0, quota - (ends & counts).sum(0))
            if not quota.any() or spent + ends.size > most_steps:
                break
        totals = {
            name: np.concatenate([part[name] for part in found], dtype=float) for name in found[0]
        }
        return Scores(totals, np.concatenate(trial_numbers), capped, spent, not quota.any())

    def close(self) -> None:
        self.env.close()

    def _follow(self, policy: CollectPolicy) -> None:
        self._driver = driver = driver_for(self.env.in_graph, self._compute)
        sums = self._env_def.episode_sums
        with self._compute.building(self._key.part(self.chunk, sums, kind_of(policy))):
            self._collector = Collector(self.env, policy, self.chunk, self._seed, driver, sums)
            self._collect = driver.whole(self._collector.collect)
