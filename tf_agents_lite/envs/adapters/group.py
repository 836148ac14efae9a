"""Steps a list of Gymnasium environments in this process. Loads no TensorFlow."""

import json
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.adapters import calls
from tf_agents_lite.envs.adapters.precision import PrecisionCheck
from tf_agents_lite.envs.adapters.requests import Request, answer, unreachable
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec, under

RngState = dict[str, Any]  # of a NumPy bit generator
_WATCHED_STEPS = 200


class Trial(NamedTuple):
    """What it takes to bring a new environment to the middle of a trial."""

    seed: int  # of the environment's first reset
    rng_state: RngState | None  # before this trial's first reset; None for the first trial
    episodes: int  # in a whole trial
    actions: Arrays  # [steps, ...]
    rewards: np.ndarray
    ended: int  # episodes that those steps finished
    own_state: Arrays | None = None  # from `save_state()`; if given, no action is repeated


class EnvGroup(Protocol):
    """Environments that step together on NumPy arrays."""

    def reset(self, seeds: Sequence[int]) -> Arrays: ...

    def step(self, actions: Arrays) -> tuple[TimeStep, list[RngState | None]]:
        """Also returns, for each environment that was reset, its random state before the reset.

        The step's info is NaN where an environment gave no such number.
        """

    def request(self, requests: Sequence[Request]) -> list[Any]:
        """Have each environment answer its own request."""

    def own_states(self) -> list[Arrays | None]:
        """Return the state of each environment that offers one."""

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        """Return to the trials, whose observations are `expected`, or say why not."""

    def close(self) -> None: ...


class OpaqueGroup:
    """Base class of groups whose environments live in another library, out of our reach."""

    owner: str  # for messages

    def request(self, requests: Sequence[Request]) -> list[Any]:
        raise unreachable(self.owner)

    def own_states(self) -> list[Arrays | None]:
        return []

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        return f"the environments in {self.owner} cannot be saved"


@dataclass
class GymnasiumGroup:
    """An `EnvGroup` that checks every observation, reward and flag against `spec`."""

    make: Callable[[], gym.Env]
    spec: EnvSpec
    numbers: range  # of its environments, among all of the run's
    info_keys: Sequence[str]
    per_arm_keys: Container[str] = ()  # those of them that hold a number for each arm

    def __post_init__(self) -> None:
        boxes = [x for x in self.spec.observation.leaves if x.is_box and x.dtype is np.float32]
        self._precision = {x.name: PrecisionCheck(x) for x in boxes if 0 in self.numbers}
        # Steps in which to look for draws from the global generators. That is too slow to go on.
        self._watched_steps = _WATCHED_STEPS if 0 in self.numbers else 0
        self.envs = [self.make() for _ in self.numbers]
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise RunError(
                "The env factory must make a new environment each time it is called. If there can "
                "be only one, pass that itself as env."
            )

    def reset(self, seeds: Sequence[int]) -> Arrays:
        observations = self._empty_batch()
        for row, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
            self._write(observations, row, *calls.reset(env, seed))
        return observations

    def step(self, actions: Arrays) -> tuple[TimeStep, list[RngState | None]]:
        before = calls.global_random_state() if self._watched_steps else None
        size, exact = len(self.envs), self.spec.exact_actions(actions)
        final, rewards = self._empty_batch(), np.empty(size, np.float32)
        terminated, truncated = np.zeros(size, bool), np.zeros(size, bool)
        infos = {key: self._empty_column(key) for key in self.info_keys}
        ended, chosen = [], self.spec.each_action(exact)
        for row, env in enumerate(self.envs):
            seen, reward, is_over, is_cut, info = calls.step(env, chosen[row])
            if is_over or is_cut:
                terminated[row], truncated[row] = is_over, is_cut
                ended.append(row)
            self._write(final, row, seen, info, is_over or is_cut)
            self._write_number(rewards, row, reward, "a reward")
            for key, column in infos.items():
                if key in self.per_arm_keys:
                    column[row] = info[key]
                elif key in info:
                    self._write_number(column, row, info[key], f"info[{key!r}]")
        observations = {name: array.copy() for name, array in final.items()} if ended else final
        rng_states: list[RngState | None] = [None] * size
        for row in ended:
            rng_states[row] = _rng_state(self.envs[row])
            self._write(observations, row, *calls.reset(self.envs[row]))
        if self._watched_steps:
            self._watched_steps -= 1
            if calls.global_random_state() != before:
                calls.warn_of_global_random_state(type(self.envs[0].unwrapped).__name__)
        return TimeStep(observations, final, rewards, terminated, truncated, infos), rng_states

    def request(self, requests: Sequence[Request]) -> list[Any]:
        return [answer(env, request) for env, request in zip(self.envs, requests, strict=True)]

    def own_states(self) -> list[Arrays | None]:
        return [_own_state(env) for env in self.envs]

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        for row, trial in enumerate(trials):
            if trial.own_state is not None:
                self.envs[row].reset(seed=trial.seed)
                _load_own_state(self.envs[row], trial.own_state)
                continue
            try:
                problem = self._repeat_actions(row, trial, expected)
            except Exception as error:  # such as an action that is no longer legal
                problem = f"raised {type(error).__name__}"
            if problem is not None:
                return f"environment {self.numbers[row]} {problem} when replayed"
        return None

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _repeat_actions(self, row: int, trial: Trial, expected: Arrays) -> str | None:
        env, exact, ended = self.envs[row], self.spec.exact_actions(trial.actions), 0
        seen, info = calls.reset(env, trial.seed)
        if trial.rng_state is not None:
            for _ in range(trial.episodes - 1):  # for environments that count their resets
                env.reset()
            env.unwrapped.np_random.bit_generator.state = trial.rng_state
            seen, info = env.reset()
        for step, expected_reward in enumerate(trial.rewards):
            seen, reward, *ends, info = env.step(self.spec.single_action(exact, step))
            if np.array(reward, np.float32).item() != expected_reward:
                return "gave other rewards"
            if any(ends):
                (seen, info), ended = env.reset(), ended + 1
        found = self._empty_batch()
        self._write(found, row, seen, info)
        if not all(np.array_equal(found[name][row], expected[name][row]) for name in found):
            return "gave another observation"
        return None if ended == trial.ended else "ended at other steps"

    def _empty_batch(self) -> Arrays:
        observed = self.spec.observed.items()
        return {name: np.empty((len(self.envs), *shape), kind) for name, (shape, kind) in observed}

    def _empty_column(self, key: str) -> np.ndarray:
        width = (self.spec.mask_size,) if key in self.per_arm_keys else ()
        return np.full((len(self.envs), *width), np.nan, np.float32)

    def _write(
        self, arrays: Arrays, row: int, seen: Any, info: dict[str, Any], is_final: bool = False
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
                if leaf.name in self._precision and not self._precision[leaf.name].add(value):
                    del self._precision[leaf.name]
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


def offers_own_state(env: gym.Env) -> bool:
    return env.has_wrapper_attr("save_state") and env.has_wrapper_attr("load_state")


def to_json_array(value: Any) -> np.ndarray:
    return np.array(json.dumps(value, default=lambda array: array.tolist()))


def _rng_state(env: gym.Env) -> RngState:
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return {} if generator is None else generator.state


def layers_of(env: gym.Env) -> list[Any]:
    """Its wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def time_limits(env: gym.Env) -> list[Any]:
    return [layer for layer in layers_of(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def _own_state(env: gym.Env) -> Arrays | None:
    if not offers_own_state(env):
        return None
    state = {f"own/{k}": np.array(v) for k, v in env.get_wrapper_attr("save_state")().items()}
    if any(array.dtype.hasobject for array in state.values()):
        raise RunError("save_state() must return a dict of numbers, text and arrays of them.")
    elapsed = [limit._elapsed_steps for limit in time_limits(env)]
    return {**state, "generator": to_json_array(_rng_state(env)), "elapsed": np.array(elapsed)}


def _load_own_state(env: gym.Env, state: Arrays) -> None:
    env.get_wrapper_attr("load_state")(under("own", state))
    env.unwrapped.np_random.bit_generator.state = json.loads(str(state["generator"]))
    for limit, elapsed in zip(time_limits(env), state["elapsed"], strict=True):
        limit._elapsed_steps = int(elapsed)
