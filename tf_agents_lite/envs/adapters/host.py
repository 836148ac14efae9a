"""Environments that live outside TensorFlow: checked, and their actions logged for resuming."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.adapters.action_log import ActionLog
from tf_agents_lite.envs.adapters.group import EnvGroup, OpaqueGroup
from tf_agents_lite.envs.adapters.requests import Request
from tf_agents_lite.envs.checks import Check, checks_for
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec, under


@dataclass(eq=False)
class HostVectorEnv(VectorEnv):
    """A `VectorEnv` on an `EnvGroup`."""

    in_graph = False

    group: EnvGroup
    spec: EnvSpec
    size: int
    seed: int
    action_log: ActionLog
    offers_own_state: bool
    shard: Shard

    def __post_init__(self) -> None:
        self._checks = checks_for(self.spec)
        self._quick_checks = _tightest(self._checks, self.size)
        self._observation: Arrays = {}

    def reset(self, index: Any) -> tuple[Any, Arrays]:
        rows = range(self.size * self.shard.workers)[self.shard.rows(self.size)]
        seeds = [derive_seed(self.seed, int(index), row) for row in rows]
        self._observation = self.group.reset(seeds)
        self.action_log.begin(seeds)
        self._check(self._observation, None)
        return (), self._observation

    def step(self, state: Any, action: Arrays, noise: Any, clock: Any) -> tuple[Any, TimeStep]:
        when, started = (int(clock) + 1) * self.size, time.perf_counter()
        try:
            step, rng_states = self.group.step(action)
        except RunError as error:
            raise RunError(f"At step {when:,}: {error}") from error
        self.seconds += time.perf_counter() - started
        if step.final_observation is not step.observation:
            self._check({k: v for k, v in step.final_observation.items() if k != MASK}, when)
        self._check(step.observation | {"reward": step.reward}, when)
        self.action_log.add(action, step.reward, rng_states)
        self._observation = step.observation
        return state, step

    def request(self, requests: Sequence[Request]) -> list[Any]:
        answers = self.group.request(requests)
        self.changes += requests[0].verb != "get_attr"
        return answers

    def snapshot(self) -> Callable[[], Arrays]:
        own_states = self.group.own_states() if self.offers_own_state else []
        action_log = self.action_log.snapshot(own_states)
        observation = {f"observation/{name}": array for name, array in self._observation.items()}
        return lambda: action_log() | observation

    def restore(self, arrays: Arrays) -> str | None:
        if isinstance(self.group, OpaqueGroup):
            return self.group.rebuild([], {})
        leaves = self.spec.action.leaves
        blank = {leaf.name: np.zeros((0, self.size, *leaf.shape)) for leaf in leaves}
        trials = self.action_log.restore(arrays, blank)
        if trials is None:
            return "no actions were kept, since they outnumbered resume_replay_steps"
        self._observation = under("observation", arrays)
        return self.group.rebuild(trials, self._observation)

    def close(self) -> None:
        self.group.close()

    def _check(self, fields: Arrays, step: int | None) -> None:
        if MASK in fields:
            left = np.add.reduceat(fields[MASK], self.spec.component_starts, 1, dtype=np.float32)
            fields = {**fields, MASK: left}
        for check in self._quick_checks:
            values = fields.get(check.field)
            if values is not None and np.count_nonzero(check.passed(values)) < values.size:
                return self._report(fields, "At a reset" if step is None else f"At step {step:,}")

    def _report(self, fields: Arrays, when: str) -> None:
        for check in [check for check in self._checks if check.field in fields]:
            passed = check.passed(fields[check.field]).reshape(self.size, -1).all(1)
            if not passed.all():
                self._checks = [other for other in self._checks if other is not check]
                self._quick_checks = _tightest(self._checks, self.size)
                check.report(when, int(passed.argmin()))


def _tightest(checks: list[Check], size: int) -> list[Check]:
    """Each field's last check. Values that pass it pass the field's other checks too."""

    def for_batch(bound: np.ndarray) -> np.ndarray:
        """Broadcasting a short vector would take longer than comparing it."""
        return np.tile(bound, (size, 1)) if bound.ndim == 1 else bound

    last = {check.field: check for check in checks}.values()
    return [check._replace(low=for_batch(check.low), high=for_batch(check.high)) for check in last]
