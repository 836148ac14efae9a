"""Brief play at the end of a run, so that its policy can be compared with simple ones."""

import contextlib
import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import CollectPolicy, Trajectory
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.policies.match import Match, for_every_seat, returns_by_side
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.evaluation import Evaluator, chunk_steps

_STEP_SHARE = 0.04  # of the training steps
# Steps are what normally ends the play, so that it repeats. Time ends it on a slow environment.
_TIME_SHARE, _MOST_SECONDS = 0.1, 30.0
_PLAYS = 3  # that share the allowance: random, the most likely actions, and one more
_STUCK = 3  # times the length of training's episodes
_KEPT_NUMBERS = 2**22  # of the actions; later ones are dropped


class Limits(NamedTuple):
    envs: int  # at most
    episodes: int  # that are enough
    ample_steps: int  # likewise, unless the run is long
    least_seconds: float  # allowed, however short the run


_IN_GRAPH, _ON_HOST = Limits(1024, 1024, 50_000, 10), Limits(8, 512, 2000, 2)


class Played(NamedTuple):
    totals: Arrays  # return, length and other sums, one entry per finished episode
    actions: Arrays  # `[steps, components]` for each leaf that the policy recorded
    got_stuck: bool = False  # an episode that had not ended counts as it stood


class ComparisonPlay:
    """Plays one policy after another on the same episodes, within one allowance of steps."""

    def __init__(
        self,
        env_def: EnvDefinition,
        settings: BaseSettings,
        compute: Compute,
        allowance: float,
        steps: int,
        seconds: float,
        mean_length: float,
    ) -> None:
        """The run trained for `steps` in `seconds`, and its last episodes had `mean_length`."""
        in_graph = settings.env_backend == "graph"
        limits = _IN_GRAPH if in_graph else _ON_HOST
        self._per_trial = per_trial = settings.network_settings.episodes_per_trial
        self.env_def = env_def
        # Compiling would take longer than these few steps.
        self._compute = Compute(compute.device, xla=False, key=compute.key)
        self._episodes = limits.episodes
        self._seconds = np.clip(_TIME_SHARE * seconds, limits.least_seconds, _MOST_SECONDS)
        self._left, self._mean_length = allowance, mean_length
        chunk, trial = chunk_steps(env_def, in_graph), per_trial * mean_length
        ample = max(limits.ample_steps, _STEP_SHARE * steps, 4 * trial)
        self._steps = max(min(ample, allowance / _PLAYS), math.ceil(trial / chunk) * chunk)
        # Random episodes may be far longer than the policy's, and each copy must finish one.
        longest = per_trial * (env_def.episode_steps or max(4 * mean_length, 200))
        most = limits.envs if in_graph else min(limits.envs, settings.num_processes)
        size = env_def.fixed_size or int(np.clip(self._steps // max(longest, chunk), 1, most))
        size = for_every_seat(size, env_def.spec) if settings.plays_against_itself else size
        self._chunk_cost = size * chunk
        self._least_cost = self._chunk_cost * max(1, math.ceil(trial / chunk))
        self._settings = dataclasses.replace(settings, num_processes=size)

    def __call__(self, policy: CollectPolicy, may_get_stuck: bool = False) -> Played | None:
        """Return None if no episode ended within the limits.

        With `may_get_stuck`, one that has gone on far longer than training's counts as it stands.
        After self-play, it takes each seat against random play, and the returns are its own.
        """
        if self._left < self._least_cost:
            return None
        seed = derive_seed(self._settings.seed, "comparison")
        if self._settings.plays_against_itself:
            spec = self.env_def.spec
            policy = Match(spec, policy, RandomPolicy(spec, self._settings.network_settings))
        try:
            evaluator = Evaluator(self.env_def, self._settings, policy, seed, self._compute)
            with contextlib.closing(evaluator):
                return self._play(evaluator, may_get_stuck)
        except Exception as error:  # the environment's own; a finished run must not be lost to it
            cause = str(error).partition("\n")[0]
            notice(f"Playing in a new copy of the environment failed, so it was left out: {cause}")
            return None

    def reserve(self, steps: int) -> bool:
        """Take `steps` of the allowance for something else, if that leaves enough to play."""
        is_possible = self._left - steps >= self._least_cost
        self._left -= steps if is_possible else 0
        return is_possible

    def _play(self, evaluator: Evaluator, may_get_stuck: bool) -> Played | None:
        size, per_trial = evaluator.env.size, self._per_trial
        most_chunks = min(max(self._steps, self._least_cost), self._left) // self._chunk_cost
        chunks: list[Trajectory] = []
        ended, deadline = np.zeros(size, int), None
        for _, chunk in evaluator.chunks():
            self._left -= chunk.done.size
            deadline = deadline or time.monotonic() + self._seconds  # the first one traces
            numbers = len(chunks) * sum(action.size for action in chunk.policy_info.values())
            chunks.append(chunk if numbers < _KEPT_NUMBERS else chunk._replace(policy_info={}))
            ended += chunk.done.sum(0)
            is_spent = len(chunks) >= most_chunks or time.monotonic() > deadline
            if is_spent or ended.min() // per_trial * per_trial * size >= self._episodes:
                break
        done = np.concatenate([chunk.done for chunk in chunks])
        totals = _joined([chunk.totals for chunk in chunks])
        is_stuck = np.zeros_like(done)
        if may_get_stuck and self._mean_length:
            is_stuck[-1] = ~done[-1] & (totals["length"][-1] >= _STUCK * self._mean_length)
        done |= is_stuck
        # The same number from every copy: taking all that ended would favour short episodes.
        each = done.sum(0).min() // per_trial * per_trial
        if not each:
            return None
        counts = done & (done.cumsum(0) <= each)
        actions = _joined([chunk.policy_info for chunk in chunks])
        totals = {name: total[counts].astype(float) for name, total in totals.items()}
        if self._settings.plays_against_itself:
            _, totals["return"], _ = returns_by_side(self.env_def.spec, totals, counts.nonzero()[1])
        actions = {name: x.reshape(len(x) * size, -1) for name, x in actions.items()}
        return Played(totals, actions, bool(is_stuck[counts].any()))


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([x[name] for x in parts if name in x]) for name in parts[0]}
