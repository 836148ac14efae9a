"""Steps a vector that steps its own copies, in any of Gymnasium's autoreset modes."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from tf_agents_lite.data import ACTIVE_INFO, TimeStep
from tf_agents_lite.envs.definition import MEANS, EnvDefinition, Info, Reset, Step, regret_info
from tf_agents_lite.envs.host import given
from tf_agents_lite.envs.host.attributes import is_number
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.envs.host.infos import WHOLE_INFO, info_to_text
from tf_agents_lite.envs.requests import Request, T, all_layers, answer, holder
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.spaces import MASK, Arrays


class VectorGroup(EnvGroup):
    """An `EnvGroup` on a vector of the user's.

    Where a reset takes a step of its own, that step becomes an episode of length 1 whose
    `info[ACTIVE_INFO]` is 0, which neither learners nor logs count.
    """

    owner = "a VectorEnv"

    def __init__(self, env_def: EnvDefinition, info_keys: Sequence[str]) -> None:
        self._first_copy = env_def.make()
        self.vector = given.vector_of(self._first_copy)
        self._env_def, self._spec, self._info_keys = env_def, env_def.spec, info_keys
        self._size = self.vector.num_envs
        self._is_same_step = given.autoreset_mode(self.vector) is AutoresetMode.SAME_STEP
        self._was_done = np.zeros(self._size, bool)
        self._means = np.zeros((self._size, self._spec.mask_size))  # of a bandit's next pull
        self._allowed = np.array(True)  # at that pull
        self._stand_in: gym.Env | None = None
        self._is_stand_in_current = False

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self._was_done = np.zeros(self._size, bool)
        seen, info = given.reset_all(self.vector, seeds[0])
        self._note_means(info)
        return self._to_act_on(self._flat(seen, info))

    def step(self, actions: Arrays) -> TimeStep:
        exact = self._spec.exact_actions(actions)
        with self._guarded() if self._is_same_step else contextlib.nullcontext():
            seen, reward, *ends, info = self.vector.step(self._spec.action.nest(exact))
        terminated, truncated = (np.array(flags, bool) for flags in ends)
        done = terminated | truncated
        final = observation = self._flat(seen, info)
        ended = np.flatnonzero(done).tolist() if self._is_same_step else []
        finals = {row: given.info_of_copy(info, row) for row in ended}
        numbers = self._numbers(info, finals, exact)
        self._note_means(info)
        if self._env_def.vector.resets_in_a_step:
            numbers[ACTIVE_INFO] = (~self._was_done).astype(np.float32)
            terminated, self._was_done = terminated | self._was_done, done
        elif finals:
            final = self._with_finals(observation, finals)
        elif done.any():
            with self._guarded():
                seen, info = self.vector.reset(options=_ResetMask(reset_mask=done))
            self._note_means(info)
            observation = {name: part.copy() for name, part in final.items()}
            for name, part in self._flat(seen, info).items():
                observation[name][done] = part[done]
        rewards = np.array(reward, np.float32)  # a copy, since the vector may reuse its array
        if self._env_def.masks_by_method or self._was_done.any() or self._env_def.reports_means:
            observation = self._to_act_on(observation)
        return TimeStep(observation, final, rewards, terminated, truncated, numbers)

    def request(self, requests: Sequence[Request]) -> list[object]:
        verb, name, args, kwargs = requests[0]
        copies, self._is_stand_in_current = self.vector.unwrapped, False
        if isinstance(copies, given.OF_COPIES) and given.copies_have(copies, name):
            if verb != "set_attr":
                return list(copies.call(name, *args, **kwargs))
            copies.set_attr(name, [request.args[0] for request in requests])
            return [None] * self._size
        if holder(self.vector, name) is None:
            raise InputError(f"The VectorEnv's environments have no {name!r}.")
        if verb == "set_attr" and not all(np.array_equal(x.args[0], args[0]) for x in requests):
            args = (np.array([request.args[0] for request in requests]),)
        return [answer(self.vector, Request(verb, name, args, kwargs))] * self._size

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        core = self.vector.unwrapped
        if isinstance(core, AsyncVectorEnv):
            return function(self._current_stand_in(core), *args)
        return function(core.envs[0] if isinstance(core, SyncVectorEnv) else self.vector, *args)

    def close(self) -> None:
        if self._stand_in is not None:
            self._stand_in.close()
        self._first_copy.close()

    def _current_stand_in(self, core: AsyncVectorEnv) -> gym.Env:
        """A copy in this process, with the first worker's numbers and arrays. That worker cannot
        be asked itself, since any exception would end it."""
        env = self._stand_in = self._stand_in or core.env_fns[0]()
        for layer in () if self._is_stand_in_current else all_layers(env):
            for name, value in vars(layer).items():
                if is_number(value) or isinstance(value, np.ndarray):
                    vars(layer)[name] = core.get_attr(name)[0]
        self._is_stand_in_current = True
        return env

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Within this, the copies of a wrapped `SyncVectorEnv` behave as if they were alone."""
        core = self.vector.unwrapped
        if not isinstance(core, SyncVectorEnv):
            yield
            return
        envs, core.envs = core.envs, [_Guard(env) for env in core.envs]
        try:
            yield
        finally:
            core.envs = envs

    def _flat(self, seen: Any, info: Info) -> Arrays:
        spec, size = self._spec, self._size
        try:
            arrays = {
                leaf.name: np.array(leaf.pick(seen), leaf.dtype).reshape(size, *leaf.shape)
                for leaf in spec.observation.leaves
            }
            if spec.mask_in_observation:
                arrays[MASK] = spec.flat_mask(seen[MASK], (size,))
            elif spec.masked:  # a copy whose episode ended need give none
                allowed = np.ones((size, spec.mask_size), bool)
                arrays[MASK] = _overlaid(allowed, info, MASK, spec.flat_mask)
        except (LookupError, TypeError, ValueError) as error:
            raise RunError(f"The VectorEnv's observations break its space: {error}.") from error
        return arrays

    def _to_act_on(self, observation: Arrays) -> Arrays:
        """Give `observation` the mask that the policy must obey."""
        if MASK not in observation:
            return observation
        mask = observation[MASK]
        if self._env_def.masks_by_method:
            masks = given.method_masks(self.vector)
            is_batch = isinstance(masks, np.ndarray)
            flat = self._spec.flat_mask
            mask = flat(masks, (self._size,)) if is_batch else np.array([flat(x) for x in masks])
        self._allowed = mask | self._was_done[:, None]  # a final one may allow nothing
        return observation | {MASK: self._allowed}

    def _with_finals(self, observation: Arrays, finals: Mapping[int, Info]) -> Arrays:
        spec, final = self._spec, {name: part.copy() for name, part in observation.items()}
        for row, info in finals.items():
            for leaf in spec.observation.leaves:
                final[leaf.name][row] = leaf.pick(info["final_obs"])
            if spec.masked:
                final[MASK][row] = spec.allowed(info["final_obs"], info.get("final_info", {}))
        return final

    def _note_means(self, info: Info) -> None:
        if self._env_def.reports_means:
            self._means = _overlaid(self._means.copy(), info, MEANS)

    def _numbers(self, info: Info, finals: Mapping[int, Info], actions: Arrays) -> Arrays:
        """The wanted keys of each copy's info, and NaN where it gave none."""
        last_infos = {row: own.get("final_info", own) for row, own in finals.items()}
        known: Arrays = {}
        if self._env_def.reports_means:
            arms = actions["action"] - int(self._spec.choices[0].bounds[0])
            best = np.where(self._allowed, self._means, -np.inf).max(1)
            known = regret_info(self._means, best, self._means[np.arange(self._size), arms])
        numbers = {}
        for key in self._info_keys:
            if key in known:
                numbers[key] = known[key].astype(np.float32)
            elif key == WHOLE_INFO:
                infos = (last_infos.get(x, given.info_of_copy(info, x)) for x in range(self._size))
                numbers[key] = np.array([info_to_text(own) for own in infos], object)
            else:
                numbers[key] = _overlaid(np.full(self._size, np.nan, np.float32), info, key)
                for row, own in last_infos.items():
                    numbers[key][row] = own.get(key, np.nan)
        return numbers


def _overlaid(
    rows: np.ndarray, info: Info, key: str, read: Callable[[object], np.ndarray] = np.asarray
) -> np.ndarray:
    """Write into `rows` `[N, ...]` what each copy gave as `key`, and leave the others' rows."""
    is_dict = isinstance(info, Mapping)
    if is_dict and key not in info:
        return rows
    if is_dict and isinstance(info[key], np.ndarray) and not info[key].dtype.hasobject:
        is_given = info.get(f"_{key}", slice(None))
        rows[is_given] = info[key].reshape(rows.shape)[is_given]
        return rows
    for row in range(len(rows)):  # lists, tuples and dicts are gathered as objects
        if (value := given.info_of_copy(info, row).get(key)) is not None:
            rows[row] = read(value)
    return rows


class _ResetMask(dict):
    """Options from which a vector takes `reset_mask`. They pickle as None, for its workers."""

    def __reduce__(self) -> tuple[object, ...]:
        return (_ResetMask, (dict(self),)) if self else (type(None), ())


class _Guard(gym.Wrapper):
    """Keeps a final observation from being overwritten by the reset, and empty options from it."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        return self.env.reset(seed=seed, options=options or None)

    def step(self, action: object) -> Step:
        result = self.env.step(action)
        return copy.deepcopy(result) if result[2] or result[3] else result
