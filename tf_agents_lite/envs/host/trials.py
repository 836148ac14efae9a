"""Brings a new copy of an environment to where another stood, in the middle of a trial.

A trial is usually one episode. Its actions are repeated from the state in which it began. Pickling
is no alternative: it would run code on load, and Box2D, MuJoCo and Atari environments pickle
without complaint into fresh ones.
"""

import json
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import Reset
from tf_agents_lite.envs.host import calls
from tf_agents_lite.envs.host.attributes import Attributes, Changes, Numbers, Values
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import Arrays, EnvSpec, under

RngState = dict[str, Any]  # of a NumPy bit generator


class CopyState(NamedTuple):
    """Where one copy stands."""

    seed: int  # of its first reset
    rng_state: RngState | None  # before this trial's first reset; None for the first trial
    steps: int  # of this trial
    ended: int  # episodes that those steps finished
    own_state: Arrays | None  # from `save_state()`; if given, no action is repeated
    first_numbers: Numbers  # before this trial's first reset
    changes: list[tuple[int, Numbers]]  # made by requests, after so many steps
    numbers: Numbers
    checksums: dict[str, int]  # of the first copy's attributes
    first_reset: Changes  # what the copy's very first reset changed


# The header's name for each field of `CopyState`.
_KEYS = {name: name for name in CopyState._fields if name != "own_state"}
_KEYS |= {"seed": "seeds", "rng_state": "origins", "steps": "lengths"}


class Trial(NamedTuple):
    state: CopyState
    actions: Arrays  # [steps, ...]
    rewards: np.ndarray | None  # None if the steps were not kept


class ReplayError(Exception):
    """The repeated actions did not lead where they had."""


class ActionLog:
    """The last `limit` steps of all environments."""

    def __init__(self, limit: int) -> None:
        self._steps: deque[tuple[Arrays, np.ndarray]] = deque(maxlen=limit)

    def add(self, actions: Arrays, rewards: np.ndarray) -> None:
        self._steps.append((actions, rewards))

    def snapshot(self, states: Sequence[CopyState]) -> Callable[[], Arrays]:
        longest = max((state.steps for state in states), default=0)
        while len(self._steps) > longest:
            self._steps.popleft()
        steps = list(self._steps)
        is_complete = bool(self._steps.maxlen) and len(steps) == longest

        def arrays() -> Arrays:
            header = {key: [getattr(x, name) for x in states] for name, key in _KEYS.items()}
            saved = {"header": to_json_array(header)}
            for row, state in enumerate(states):
                saved |= {f"state/{row}/{name}": x for name, x in (state.own_state or {}).items()}
            if is_complete:
                saved["rewards"] = np.reshape([reward for _, reward in steps], (-1, len(states)))
                for name in steps[0][0] if steps else ():
                    saved[f"actions/{name}"] = np.stack([action[name] for action, _ in steps])
            return saved

        return arrays

    def restore(self, saved: Arrays) -> list[Trial]:
        """Load a snapshot, and return its trials."""
        header, rewards = json.loads(str(saved["header"])), saved.get("rewards")
        if rewards is not None and len(rewards) > (self._steps.maxlen or -1):
            rewards = None
        actions = under("actions", saved)
        self._steps.clear()
        for step, reward in enumerate(() if rewards is None else rewards):
            self.add({name: array[step] for name, array in actions.items()}, reward)
        trials = []
        for row in range(len(header["seeds"])):
            fields = {name: header[key][row] for name, key in _KEYS.items()}
            state = CopyState(**fields, own_state=under(f"state/{row}", saved) or None)
            if rewards is None:
                trials.append(Trial(state, {}, None))
                continue
            own = np.s_[len(rewards) - state.steps :, row]
            trials.append(Trial(state, {name: x[own] for name, x in actions.items()}, rewards[own]))
        return trials


class TrialTracker:
    """Notes how one copy's present trial began. A `clock` counts the copy's steps."""

    def __init__(self, env: gym.Env, episodes: int, is_first: bool) -> None:
        self._env, self._episodes = env, episodes
        self._attributes = Attributes(env, has_checksums=is_first)
        self._first_reset: Changes | None = None
        self.before_seeding(0, clock=0)

    def before_seeding(self, seed: int, clock: int) -> None:
        self._seed, self._ended = seed, 0
        self._begin(None, clock)

    def after_seeding(self) -> None:
        if self._first_reset is None:
            self._first_reset = self._attributes.changes_since(self._first)

    def before_reset(self, clock: int) -> None:
        self._ended = (self._ended + 1) % self._episodes
        if self._ended == 0:
            self._begin(_rng_state(self._env), clock)

    def after_request(self, clock: int) -> None:
        self._changes[clock - self._start] = self._attributes.values()

    def state(self, clock: int) -> CopyState:
        attributes, own_state = self._attributes, _own_state(self._env)
        moments = [self._first, *self._changes.values(), attributes.values()]
        first, *changed, now = attributes.numbers(moments)
        changes = list(zip(self._changes, changed, strict=True))
        checksums = {} if own_state else attributes.changed_checksums()
        place = (self._seed, self._rng_state, clock - self._start, self._ended)
        return CopyState(*place, own_state, first, changes, now, checksums, self._first_reset or {})

    def repeat(self, trial: Trial, spec: EnvSpec, clock: int) -> Reset | None:
        """Return to `trial`. Gives the observation and info that its actions led to, if any were
        repeated. Whatever happens, the copy is left with the trial's numbers."""
        state, reached = trial.state, None
        self._attributes.leave_handles(self._first_reset or {}, state.first_reset)
        try:
            if state.own_state is None and trial.rewards is not None:
                reached = self._repeat_actions(trial, spec, clock - state.steps)
            elif state.own_state is not None:
                self._env.reset(seed=state.seed)
                self.before_seeding(state.seed, clock - state.steps)
                self._ended = state.ended
        finally:
            self._attributes.set_numbers(state.numbers)
        if state.own_state is not None:
            _load_own_state(self._env, state.own_state)
        return reached

    def _begin(self, rng_state: RngState | None, clock: int) -> None:
        self._rng_state, self._start, self._first = rng_state, clock, self._attributes.values()
        self._changes: dict[int, Values] = {}

    def _repeat_actions(self, trial: Trial, spec: EnvSpec, start: int) -> Reset:
        env, state, ended = self._env, trial.state, 0
        self._attributes.set_numbers(state.first_numbers)
        self.before_seeding(state.seed, start)
        seen, info = calls.reset(env, state.seed)
        if state.rng_state is not None:
            for _ in range(self._episodes - 1):  # for environments that count their resets
                env.reset()
            env.unwrapped.np_random.bit_generator.state = state.rng_state
            self._attributes.set_numbers(state.first_numbers)
            self._begin(state.rng_state, start)
            seen, info = env.reset()
        exact, changes = (
            spec.exact_actions(trial.actions) if state.steps else {},
            dict(state.changes),
        )

        def repeat_requests(step: int) -> None:
            if step in changes:
                self._attributes.set_numbers(changes[step])
                self.after_request(start + step)

        for step, expected in enumerate(() if trial.rewards is None else trial.rewards):
            repeat_requests(step)
            seen, reward, *ends, info = env.step(spec.single_action(exact, step))
            if np.array(reward, np.float32).item() != expected:
                raise ReplayError("gave other rewards")
            if any(ends):
                (seen, info), ended = env.reset(), ended + 1
        if ended != state.ended:
            raise ReplayError("ended at other steps")
        self._ended = ended
        repeat_requests(state.steps)
        return seen, info


def offers_own_state(env: gym.Env) -> bool:
    return env.has_wrapper_attr("save_state") and env.has_wrapper_attr("load_state")


def to_json_array(value: object) -> np.ndarray:
    return np.array(json.dumps(value, default=lambda array: array.tolist()))


def _rng_state(env: gym.Env) -> RngState:
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return {} if generator is None else generator.state


def _own_state(env: gym.Env) -> Arrays | None:
    if not offers_own_state(env):
        return None
    state = {f"own/{k}": np.array(v) for k, v in env.get_wrapper_attr("save_state")().items()}
    if any(array.dtype.hasobject for array in state.values()):
        raise RunError("save_state() must return a dict of numbers, text and arrays of them.")
    elapsed = [limit._elapsed_steps for limit in calls.time_limits(env)]
    return {**state, "generator": to_json_array(_rng_state(env)), "elapsed": np.array(elapsed)}


def _load_own_state(env: gym.Env, state: Arrays) -> None:
    env.get_wrapper_attr("load_state")(under("own", state))
    env.unwrapped.np_random.bit_generator.state = json.loads(str(state["generator"]))
    for limit, elapsed in zip(calls.time_limits(env), state["elapsed"], strict=True):
        limit._elapsed_steps = int(elapsed)
