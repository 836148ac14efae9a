"""Environments that live outside TensorFlow: checked, and their actions logged for resuming."""

import contextlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import SupportsInt

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import ACTIVE_INFO, COST, TimeStep
from tf_agents_lite.envs import assignments
from tf_agents_lite.envs.definition import StepCount
from tf_agents_lite.envs.host.attributes import Numbers
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.envs.host.trials import ActionLog, to_json_array
from tf_agents_lite.envs.requests import Request, T
from tf_agents_lite.envs.vector_env import COST_FIELD, Check, VectorEnv, checks_for
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.ops.flags import all_set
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
    shard: Shard
    extra_steps: StepCount  # to which those that a resume repeats are added
    has_cost: bool = False

    def __post_init__(self) -> None:
        self._checks = checks_for(self.spec, self.has_cost)
        self._quick_checks = _tightest(self._checks, self.size)
        self._observation: Arrays = {}
        self._last_calls: dict[str, str] = {}  # the arguments, by method
        self._mentioned: set[str] = set()  # attributes that could not be restored

    def reset(self, index: SupportsInt) -> tuple[object, Arrays]:
        rows = range(self.size * self.shard.workers)[self.shard.rows(self.size)]
        seeds = [derive_seed(self.seed, int(index), row) for row in rows]
        self._observation = self.group.reset(seeds)
        self._check(self._observation, None)
        return (), self._observation

    def step(
        self, state: object, action: Arrays, noise: object, clock: SupportsInt
    ) -> tuple[object, TimeStep]:
        when, started = (int(clock) + 1) * self.size, time.perf_counter()
        try:
            step = self.group.step(action)
        except RunError as error:
            raise RunError(f"At step {when:,}: {error}") from error
        self.seconds += time.perf_counter() - started
        if step.final_observation is not step.observation:
            self._check({k: v for k, v in step.final_observation.items() if k != MASK}, when)
        fields = step.observation | {"reward": step.reward}
        if self.has_cost:
            fields[COST_FIELD] = step.info[COST]
            if ACTIVE_INFO in step.info:  # a step that only resets has no cost to report
                step.info[COST][step.info[ACTIVE_INFO] == 0] = 0
        self._check(fields, when)
        self.action_log.add(action, step.reward)
        self._observation = step.observation
        return state, step

    def request(self, requests: Sequence[Request]) -> list[object]:
        verb, name, args, kwargs = requests[0]
        if verb == "get_attr":
            return self.group.request(requests)
        if verb == "set_attr":
            before_setting = self._values_of(name)
            self.changes += self._assign(requests) != before_setting
            return [None] * self.size
        before, answers = self._attributes(), self.group.request(requests)
        after = self._attributes()
        pairs = zip(before, after, strict=True)
        for label in {x for (a, _), (b, _) in pairs for x in a | b if a.get(x) != b.get(x)}:
            read = Request("get_attr", label.partition(".")[2])
            self._note_assigned(read.name, assignments.written(self.request([read] * self.size)))
        # A change may be out of sight, so a new call that looks like a command counts too.
        is_command = all(x is None for x in answers) or (not before and bool(args or kwargs))
        is_new = self._last_calls.get(name) != (given := repr((args, kwargs)))
        self._last_calls[name] = given
        self.changes += before != after or (is_command and (is_new or not before))
        return answers

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        return self.group.on_first_copy(function, *args)

    def snapshot(self) -> Callable[[], Arrays]:
        action_log, assigned = self.action_log.snapshot(self.group.states()), self.assigned
        observation = {f"observation/{name}": array for name, array in self._observation.items()}
        return lambda: action_log() | observation | {"assigned": to_json_array(assigned)}

    def restore(self, arrays: Arrays) -> str | None:
        differing = self._assign_again(json.loads(str(arrays["assigned"])))
        if self.group.owner:
            self._mention(differing)
            return self.group.rebuild([], {})
        trials = self.action_log.restore(arrays)
        self.extra_steps.add(sum(len(x.rewards) for x in trials if x.rewards is not None))
        self._observation = under("observation", arrays)
        problem = self.group.rebuild(trials, self._observation)
        if problem is None:
            saved, found = trials[0].state.checksums, self.group.states()[0].checksums
            differing += [name for name in saved if saved[name] != found.get(name)]
        self._mention(differing)
        return problem

    def close(self) -> None:
        self.group.close()

    def _values_of(self, name: str) -> list[assignments.Literal] | None:
        """Each copy's, as last set. Before that, the first copy's stands for all."""
        if name in self.assigned or self.group.owner:
            return self.assigned.get(name)
        return self.group.on_first_copy(assignments.held, name) * self.size

    def _attributes(self) -> list[tuple[Numbers, dict[str, int]]]:
        return [(state.numbers, state.checksums) for state in self.group.states()]

    def _assign(self, requests: Sequence[Request]) -> list[assignments.Literal]:
        self.group.request(requests)
        values = assignments.written([request.args[0] for request in requests])
        self._note_assigned(requests[0].name, values)
        return values

    def _note_assigned(self, name: str, values: list[assignments.Literal]) -> None:
        """The latest goes last, since one attribute may be a property that sets another."""
        self.assigned = {k: v for k, v in self.assigned.items() if k != name} | {name: values}

    def _assign_again(self, assigned: assignments.Assigned) -> list[str]:
        """Returns the names that could not be set."""
        new = {name: values for name, values in assigned.items() if name not in self.assigned}
        for requests in assignments.as_requests(new):
            with contextlib.suppress(InputError):  # the attribute is gone
                self._assign(requests)
        return [name for name in new if name not in self.assigned]

    def _mention(self, differing: list[str]) -> None:
        assignments.mention_lost(set(differing) - self._mentioned)
        self._mentioned.update(differing)

    def _check(self, fields: Arrays, step: int | None) -> None:
        if MASK in fields:
            left = np.add.reduceat(fields[MASK], self.spec.component_starts, 1, dtype=np.float32)
            fields = {**fields, MASK: left}
        for check in self._quick_checks:
            if (values := fields.get(check.field)) is None:
                continue
            if not (all_set(values >= check.low) and all_set(values <= check.high)):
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
