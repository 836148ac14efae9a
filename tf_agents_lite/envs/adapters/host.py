"""Environments that live outside TensorFlow: checked, and journalled for resuming."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.adapters.action_log import ActionLog
from tf_agents_lite.envs.adapters.group import EnvGroup
from tf_agents_lite.envs.checks import Check, checks_for
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec, under


class HostVectorEnv(VectorEnv):
    in_graph = False

    def __init__(
        self,
        group: EnvGroup,
        spec: EnvSpec,
        size: int,
        seed: int,
        action_log: ActionLog,
        offers_own_state: bool,
        shard: Shard,
    ) -> None:
        super().__init__(spec, size, shard)
        self._group = group
        self._seed = seed
        self._action_log = action_log
        self._offers_own_state = offers_own_state
        self._checks = checks_for(spec)
        self._screens = _tightest(self._checks)
        self._observation: Arrays = {}

    def reset(self, index: Any) -> tuple[Any, Arrays]:
        rows = range(self.size * self.shard.workers)[self.shard.rows(self.size)]
        seeds = [derive_seed(self._seed, int(index), row) for row in rows]
        self._observation = self._group.reset(seeds)
        self._action_log.begin(seeds)
        self._check(self._observation, None)
        return (), self._observation

    def step(self, state: Any, action: Arrays, noise: Any, clock: Any) -> tuple[Any, TimeStep]:
        when, started = (int(clock) + 1) * self.size, time.perf_counter()
        try:
            step = self._group.step(action)
        except RunError as error:
            raise RunError(f"At step {when:,}: {error}") from error
        self.seconds += time.perf_counter() - started
        if step.final_observation is not step.observation:
            self._check({k: v for k, v in step.final_observation.items() if k != MASK}, when)
        self._check(step.observation | {"reward": step.reward}, when)
        self._action_log.add(action, step.reward, step.origins)
        self._observation = step.observation
        return state, TimeStep(*step[:-1])

    def snapshot(self) -> Callable[[], Arrays]:
        action_log = self._action_log.snapshot(
            self._group.own_states() if self._offers_own_state else []
        )
        observation = {f"observation/{name}": array for name, array in self._observation.items()}
        return lambda: action_log() | observation

    def restore(self, arrays: Arrays) -> str | None:
        leaves = self.spec.action.leaves
        blank = {leaf.name: np.zeros((0, self.size, *leaf.shape)) for leaf in leaves}
        trials = self._action_log.restore(arrays, blank)
        if trials is None:
            return (
                "no replay was kept: native Atari has none, and resume_replay_steps limits others"
            )
        self._observation = under("observation", arrays)
        return self._group.rebuild(trials, self._observation)

    def close(self) -> None:
        self._group.close()

    def _check(self, fields: Arrays, step: int | None) -> None:
        if MASK in fields:
            left = np.add.reduceat(fields[MASK], self.spec.component_starts, 1, dtype=np.float32)
            fields = {**fields, MASK: left}
        for check in self._screens:
            values = fields.get(check.field)
            if values is not None and np.count_nonzero(check.passed(values)) < values.size:
                return self._report(fields, "At a reset" if step is None else f"At step {step:,}")

    def _report(self, fields: Arrays, when: str) -> None:
        for check in [check for check in self._checks if check.field in fields]:
            passed = check.passed(fields[check.field]).reshape(self.size, -1).all(1)
            if not passed.all():
                self._checks = [other for other in self._checks if other is not check]
                self._screens = _tightest(self._checks)
                check.report(when, int(passed.argmin()))


def _tightest(checks: list[Check]) -> list[Check]:
    """One check a field: what passes a field's last check passes its others."""
    return list({check.field: check for check in checks}.values())
