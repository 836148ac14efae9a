"""Steps a list of Gymnasium environments in this process. Loads no TensorFlow."""

import abc
import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.definition import Info
from tf_agents_lite.envs.host import calls
from tf_agents_lite.envs.host.given import make_copies
from tf_agents_lite.envs.host.infos import WHOLE_INFO, info_to_text
from tf_agents_lite.envs.host.trials import CopyState, ReplayError, Trial, TrialTracker
from tf_agents_lite.envs.requests import Request, T, answer, unreachable
from tf_agents_lite.errors import RunError, notice
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec

_WATCHED = 200  # first steps or values that get closer checks; going on would slow every step
_REWARD = "reward"
_FEWEST_LEVELS = 8
_ROUNDING = 1e-13  # a smaller relative change is only float64's own error
_mentioned: weakref.WeakSet[Hashable] = weakref.WeakSet()


class EnvGroup(abc.ABC):
    """Environments that step together on NumPy arrays."""

    owner = ""  # the library in which they live, if that keeps us from saving them

    @abc.abstractmethod
    def reset(self, seeds: Sequence[int]) -> Arrays: ...

    @abc.abstractmethod
    def step(self, actions: Arrays) -> TimeStep:
        """The step's info is NaN where an environment gave no such number."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def request(self, requests: Sequence[Request]) -> list[object]:
        """Have each environment answer its own request."""
        raise unreachable(self.owner)

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        """Return `function(env, *args)`, which must leave the environment as it is."""
        raise unreachable(self.owner)

    def states(self) -> list[CopyState]:
        """Return where each environment stands, or nothing if they are out of reach."""
        return []

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        """Return to the trials, whose observations are `expected`, or say why not."""
        return f"the environments in {self.owner} cannot be saved"


@dataclass
class GymnasiumGroup(EnvGroup):
    """An `EnvGroup` that checks every observation, reward and flag against `spec`."""

    make: Callable[..., gym.Env]
    spec: EnvSpec
    numbers: range  # of its environments, among all of the run's
    info_keys: Sequence[str]
    per_arm_keys: Container[str] = ()  # those of them that hold a number for each arm
    episodes_per_trial: int = 1

    def __post_init__(self) -> None:
        boxes = [x for x in self.spec.observation.leaves if x.is_box and x.dtype is np.float32]
        checks = {x.name: PrecisionCheck(x.label, x.shape, x) for x in boxes}
        checks[_REWARD] = PrecisionCheck("The reward", (), self.spec.action.leaves[0])
        self._precision = checks if 0 in self.numbers else {}
        # Steps in which to look for draws from the global generators.
        self._watched_steps = _WATCHED if 0 in self.numbers else 0
        self.envs = make_copies(self.make, len(self.numbers))
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise RunError(
                "The env factory must make a new environment each time it is called. If there can "
                "be only one, pass that itself as env."
            )
        self._clock = 0
        # Of an observation that is one array, with nothing beside it.
        (self._only, *others), leaf = self.spec.observed, self.spec.observation.leaves[0]
        self._plain = None if others or leaf.path else (leaf.shape, np.dtype(leaf.dtype))
        self._trackers = [
            TrialTracker(env, self.episodes_per_trial, is_first=number == 0)
            for env, number in zip(self.envs, self.numbers, strict=True)
        ]

    def reset(self, seeds: Sequence[int]) -> Arrays:
        observations = self._empty_batch()
        for row, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
            self._trackers[row].before_seeding(seed, self._clock)
            self._write(observations, row, *calls.reset(env, seed))
            self._trackers[row].after_seeding()
        return observations

    def step(self, actions: Arrays) -> TimeStep:
        before = calls.global_random_state() if self._watched_steps else None
        size, exact = len(self.envs), self.spec.exact_actions(actions)
        final, rewards = self._empty_batch(), np.empty(size, np.float32)
        terminated, truncated = np.zeros(size, bool), np.zeros(size, bool)
        infos = {key: self._empty_column(key) for key in self.info_keys}
        ended, chosen = [], self.spec.each_action(exact)
        plain = None if self._precision else self._plain
        for row, env in enumerate(self.envs):
            seen, reward, is_over, is_cut, info = calls.step(env, chosen[row])
            if is_over or is_cut:
                terminated[row], truncated[row] = is_over, is_cut
                ended.append(row)
            is_plain = type(seen) is np.ndarray and (seen.shape, seen.dtype) == plain
            if is_plain and type(reward) is float and MASK not in info:  # nothing to convert
                final[self._only][row], rewards[row] = seen, reward
            else:
                self._write(final, row, seen, info, is_over or is_cut)
                self._write_number(rewards, row, reward, "a reward")
                if _REWARD in self._precision:
                    self._watch(_REWARD, np.asarray(reward).reshape(()))
            for key, column in infos.items():
                if key in self.per_arm_keys:
                    column[row] = info[key]
                elif key == WHOLE_INFO:
                    column[row] = info_to_text(info)
                elif key in info:
                    self._write_number(column, row, info[key], f"info[{key!r}]")
        observations = {name: array.copy() for name, array in final.items()} if ended else final
        self._clock += 1
        for row in ended:
            self._trackers[row].before_reset(self._clock)
            self._write(observations, row, *calls.reset(self.envs[row]))
        if self._watched_steps:
            self._watched_steps -= 1
            if calls.global_random_state() != before:
                calls.warn_of_global_random_state(type(self.envs[0].unwrapped).__name__)
        return TimeStep(observations, final, rewards, terminated, truncated, infos)

    def request(self, requests: Sequence[Request]) -> list[object]:
        answers = [answer(env, request) for env, request in zip(self.envs, requests, strict=True)]
        for tracker in self._trackers if requests[0].verb != "get_attr" else ():
            tracker.after_request(self._clock)
        return answers

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        return function(self.envs[0], *args)

    def states(self) -> list[CopyState]:
        return [tracker.state(self._clock) for tracker in self._trackers]

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        problems = [self._rebuild(row, trial, expected) for row, trial in enumerate(trials)]
        return next(filter(None, problems), None)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _rebuild(self, row: int, trial: Trial, expected: Arrays) -> str | None:
        try:
            reached = self._trackers[row].repeat(trial, self.spec, self._clock)
            if reached is not None:
                found = self._empty_batch()
                self._write(found, row, *reached)
                if not all(np.array_equal(found[k][row], expected[k][row]) for k in found):
                    raise ReplayError("gave another observation")
        except Exception as error:  # such as an action that is no longer legal
            if trial.state.own_state is not None:
                raise
            problem = error if isinstance(error, ReplayError) else f"raised {type(error).__name__}"
            return f"environment {self.numbers[row]} {problem} when replayed"
        if reached is None and trial.state.own_state is None:
            return "their actions were not kept (at most resume_replay_steps are)"
        return None

    def _watch(self, name: str, value: np.ndarray) -> None:
        if not self._precision[name].add(value):
            del self._precision[name]

    def _empty_batch(self) -> Arrays:
        observed = self.spec.observed.items()
        return {name: np.empty((len(self.envs), *shape), kind) for name, (shape, kind) in observed}

    def _empty_column(self, key: str) -> np.ndarray:
        if key == WHOLE_INFO:
            return np.empty(len(self.envs), object)
        width = (self.spec.mask_size,) if key in self.per_arm_keys else ()
        return np.full((len(self.envs), *width), np.nan, np.float32)

    def _write(
        self, arrays: Arrays, row: int, seen: object, info: Info, is_final: bool = False
    ) -> None:
        """Copy at once: an environment may reuse its array for the next observation."""
        spec, label = self.spec, MASK
        try:
            for leaf in spec.observation.leaves:
                label = leaf.label
                value = np.asarray(leaf.pick(seen))
                if value.shape != leaf.shape:
                    raise ValueError(f"its shape is {value.shape}, not {leaf.shape}")
                arrays[leaf.name][row] = value
                if leaf.name in self._precision:
                    self._watch(leaf.name, value)
                is_narrowed = leaf.dtype is not np.float32 and value.dtype != leaf.dtype
                if is_narrowed and (arrays[leaf.name][row] != value).any():
                    raise ValueError(f"its values do not fit {leaf.space.dtype}")
            for label in spec.from_info:
                arrays[label][row] = info[label]
            label = MASK
            if spec.masked:
                info = info if is_final else calls.with_method_mask(self.envs[row], info)
                mask = spec.mask_of(seen, info)
                if mask is None and not is_final:
                    raise ValueError("it was given after reset, but is missing now")
                arrays[MASK][row] = True if mask is None else spec.flat_mask(mask)
            elif MASK in info:
                raise ValueError("it must be given after reset too")
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no part {error}" if isinstance(error, KeyError) else error
            problem = f"an {label} that breaks its declared space: {cause}"
            raise RunError(f"Environment {self.numbers[row]} gave {problem}.") from error

    def _write_number(self, column: np.ndarray, row: int, value: Any, label: str) -> None:
        try:
            column[row] = value.item() if isinstance(value, np.ndarray) else float(value)
        except (TypeError, ValueError):
            problem = f"{label} that is not one number: {value!r}"
            raise RunError(f"Environment {self.numbers[row]} gave {problem}.") from None


class PrecisionCheck:
    """Tells the user if float32 cannot hold the variation of one array's first values."""

    def __init__(self, label: str, shape: tuple[int, ...], owner: Hashable) -> None:
        """It is mentioned once for each `owner`, which evaluation's copies share."""
        self._label, self._owner = label, owner
        self._low, self._high = np.full(shape, np.inf), np.full(shape, -np.inf)
        self._left = _WATCHED

    def add(self, value: np.ndarray) -> bool:
        """Return whether it wants another."""
        value = value.astype(np.float64)
        self._low, self._high = np.fmin(self._low, value), np.fmax(self._high, value)
        self._left -= 1
        if not self._left and self._owner not in _mentioned:
            self._mention_loss()
        return self._left > 0

    def _mention_loss(self) -> None:
        variation, size = self._high - self._low, np.abs(self._high)
        resolution = size * np.finfo(np.float32).eps
        is_lost = (variation > _ROUNDING * size) & (variation < _FEWEST_LEVELS * resolution)
        if not is_lost.any():
            return
        _mentioned.add(self._owner)
        index = tuple(map(int, np.unravel_index(is_lost.argmax(), is_lost.shape)))
        notice(
            f"{self._label}{list(index) or ''} varies by {variation[index]:.2g} around "
            f"{self._high[index]:.3g}, and networks compute in float32, which loses most of that. "
            "Subtract a typical value in the environment, before any cast to float32."
        )
