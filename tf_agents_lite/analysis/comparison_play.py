"""Brief play at the end of a run, so that its policy can be compared with simple ones."""

import contextlib
import dataclasses
import time
from typing import NamedTuple

import numpy as np

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import CollectPolicy, Trajectory
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.evaluation import Evaluator

_STEP_SHARE = 0.04  # of the training steps
# Steps are what normally ends the play, so that it repeats. Time ends it on a slow environment.
_TIME_SHARE, _MOST_SECONDS = 0.1, 30.0
_KEPT_NUMBERS = 2**22  # of the actions; later ones are dropped


class Limits(NamedTuple):
    envs: int  # at most
    episodes: int  # that are enough
    least_steps: int  # allowed, however short the run
    least_seconds: float  # likewise


_IN_GRAPH, _ON_HOST = Limits(1024, 1024, 50_000, 10), Limits(8, 64, 2000, 2)


class Played(NamedTuple):
    totals: Arrays  # return, length and other sums, one entry per finished episode
    actions: Arrays  # `[steps, components]` for each leaf that the policy recorded


class ComparisonPlay:
    """Plays one policy after another on the same episodes, in new copies of the environment."""

    def __init__(
        self,
        env_def: EnvDefinition,
        settings: BaseSettings,
        compute: Compute,
        steps: int,
        seconds: float,
        mean_length: float,
    ) -> None:
        """The run trained for `steps` in `seconds`, and its last episodes had `mean_length`."""
        in_graph = settings.env_backend == "graph"
        limits, per_trial = _IN_GRAPH if in_graph else _ON_HOST, settings.episodes_per_trial
        self._env_def = env_def
        # Compiling would take longer than these few steps.
        self._compute = Compute(compute.device, xla=False)
        self._episodes = limits.episodes
        self._seconds = np.clip(_TIME_SHARE * seconds, limits.least_seconds, _MOST_SECONDS)
        trial = per_trial * mean_length
        self._steps = max(limits.least_steps, _STEP_SHARE * steps, 4 * trial)
        # Random episodes may be far longer than the policy's, and each copy must finish one.
        longest = per_trial * (env_def.episode_steps or max(4 * mean_length, 200))
        most = limits.envs if in_graph else min(limits.envs, settings.num_processes)
        size = int(np.clip(self._steps // longest, 1, most))
        self._settings = dataclasses.replace(settings, num_processes=size)

    def __call__(self, policy: CollectPolicy) -> Played | None:
        """Return None if there is no copy to play in, or no episode ended within the limits."""
        if self._env_def.is_shared:
            return None
        seed = derive_seed(self._settings.seed, "comparison")
        try:
            evaluator = Evaluator(self._env_def, self._settings, policy, seed, self._compute)
            with contextlib.closing(evaluator):
                return self._play(evaluator)
        except Exception as error:  # the environment's own; a finished run must not be lost to it
            cause = str(error).partition("\n")[0]
            notice(f"Playing in a new copy of the environment failed, so it was left out: {cause}")
            return None

    def _play(self, evaluator: Evaluator) -> Played | None:
        size, per_trial = evaluator.env.size, self._settings.episodes_per_trial
        chunks: list[Trajectory] = []
        ended, deadline, each = np.zeros(size, int), None, 0
        for _, chunk in evaluator.chunks():
            deadline = deadline or time.monotonic() + self._seconds  # the first one traces
            numbers = len(chunks) * sum(action.size for action in chunk.policy_info.values())
            chunks.append(chunk if numbers < _KEPT_NUMBERS else chunk._replace(policy_info={}))
            ended += chunk.done.sum(0)
            # The same number from every copy: taking all that ended would favour short episodes.
            each = ended.min() // per_trial * per_trial
            is_spent = len(chunks) * chunk.done.size >= self._steps or time.monotonic() > deadline
            if is_spent or each * size >= self._episodes:
                break
        if not each:
            return None
        done = np.concatenate([chunk.done for chunk in chunks])
        counts = done & (done.cumsum(0) <= each)
        totals = _joined([chunk.totals for chunk in chunks])
        actions = _joined([chunk.policy_info for chunk in chunks])
        return Played(
            {name: total[counts].astype(float) for name, total in totals.items()},
            {name: x.reshape(len(x) * size, -1) for name, x in actions.items()},
        )


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([x[name] for x in parts if name in x]) for name in parts[0]}
