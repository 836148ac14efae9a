"""The user's own `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from tf_agents_lite.data import ACTIVE_INFO, TimeStep
from tf_agents_lite.envs.adapters.calls import MASK_METHOD
from tf_agents_lite.envs.adapters.group import OpaqueGroup, RngState, layers_of
from tf_agents_lite.envs.adapters.requests import Request, answer
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.spaces import MASK, Arrays

_OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


def autoreset_mode(vector: gym.vector.VectorEnv) -> AutoresetMode:
    # Copies of one environment class share its metadata, so the attribute is the safer source.
    named = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", named))


def resets_in_a_step(vector: gym.vector.VectorEnv) -> bool:
    """Whether a reset takes a step of its own. Plain vectors can be asked to reset at once."""
    # Without shared memory, an AsyncVectorEnv that is asked to would then reset once more.
    can_be_asked = type(vector) in _OF_COPIES and getattr(vector, "shared_memory", True)
    return autoreset_mode(vector) is AutoresetMode.NEXT_STEP and not can_be_asked


def wrappers_of(vector: Any) -> list[Any]:
    """Its own wrappers, outermost first, and then those of its copies if they can be seen."""
    if isinstance(vector, gym.vector.VectorWrapper):
        return [vector, *wrappers_of(vector.env)]
    return layers_of(vector.envs[0])[:-1] if isinstance(vector, SyncVectorEnv) else []


def _copies_have(vector: gym.vector.VectorEnv, name: str) -> bool:
    core = vector.unwrapped
    if isinstance(core, _OF_COPIES):
        return all(core.call("has_wrapper_attr", name))
    return hasattr(core, name)


def _method_masks(vector: gym.vector.VectorEnv) -> np.ndarray:
    """What `action_masks()` gives for each copy, `[N, ...]`."""
    core = vector.unwrapped
    is_of_copies = isinstance(core, _OF_COPIES)
    return np.array(core.call(MASK_METHOD) if is_of_copies else getattr(core, MASK_METHOD)())  # type: ignore[attr-defined]


class FirstCopy(gym.Env):
    """Shows a vector's first copy as one environment, so that it can be inspected."""

    def __init__(self, vector: gym.vector.VectorEnv) -> None:
        self.vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        if _copies_have(vector, MASK_METHOD):
            setattr(self, MASK_METHOD, lambda: _method_masks(vector)[0])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector.reset(seed=seed)
        first = next(iter(iterate(self.vector.observation_space, observations)))
        return first, {MASK: info[MASK][0]} if MASK in info else {}

    def step(self, action: Any) -> Any:
        raise InputError("This needs single environments, not a VectorEnv. Pass one as env=.")

    def method(self, name: str) -> Callable[..., Any] | None:
        """Return the copies' method of that name, if they have one. It must change nothing."""
        copies = self.vector.unwrapped
        if not isinstance(copies, _OF_COPIES):  # one object steps them all
            return getattr(copies, name, None)
        if not copies.call("has_wrapper_attr", name)[0]:
            return None
        if isinstance(copies, SyncVectorEnv):
            return copies.envs[0].get_wrapper_attr(name)
        return lambda *args: copies.call(name, *args)[0]

    def close(self) -> None:
        self.vector.close()


class VectorGroup(OpaqueGroup):
    """An `EnvGroup` on a vector of the user's.

    Where a reset takes a step of its own, that step becomes an episode of length 1 whose
    `info[ACTIVE_INFO]` is 0, which neither learners nor logs count.
    """

    owner = "a VectorEnv"

    def __init__(self, env_def: EnvDefinition, info_keys: Sequence[str]) -> None:
        self._first_copy = env_def.make()  # perhaps wrapped
        self.vector = cast(Any, self._first_copy.unwrapped).vector
        self._spec = env_def.spec
        self._masks_by_method = env_def.masks_by_method
        self._info_keys = info_keys
        self._is_same_step = autoreset_mode(self.vector) is AutoresetMode.SAME_STEP
        self._resets_in_a_step = resets_in_a_step(self.vector)
        self._was_done = np.zeros(self.vector.num_envs, bool)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self._was_done = np.zeros(len(seeds), bool)
        return self._with_method_masks(self._flat(*self.vector.reset(seed=seeds[0])))

    def step(self, actions: Arrays) -> tuple[TimeStep, list[RngState | None]]:
        action = self._spec.action.nest(self._spec.exact_actions(actions))
        seen, reward, terminated, truncated, info = self.vector.step(action)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        done, observation = terminated | truncated, self._flat(seen, info)
        final, numbers = observation, {key: self._numbers(info, key) for key in self._info_keys}
        if self._resets_in_a_step:
            numbers[ACTIVE_INFO] = (~self._was_done).astype(np.float32)
            terminated, self._was_done = terminated | self._was_done, done
        elif done.any() and self._is_same_step:
            final = self._with_finals(observation, info, done)
        elif done.any():
            fresh = self._flat(*self.vector.reset(options={"reset_mask": done}))
            observation = {name: part.copy() for name, part in final.items()}
            for name, part in observation.items():
                part[done] = fresh[name][done]
        observation = self._with_method_masks(observation)
        if self._resets_in_a_step and MASK in observation:  # a final one may allow nothing
            observation = observation | {MASK: observation[MASK] | done[:, None]}
        rewards = np.array(reward, np.float32)  # a copy, since the vector may reuse its array
        step = TimeStep(observation, final, rewards, terminated, truncated, numbers)
        return step, [None] * len(done)

    def request(self, requests: Sequence[Request]) -> list[Any]:
        verb, name, args, kwargs = requests[0]
        copies = self.vector.unwrapped
        if not _copies_have(copies, name):
            raise InputError(f"The VectorEnv's environments have no {name!r}.")
        if not isinstance(copies, _OF_COPIES):  # one object steps them all
            if verb == "set_attr" and any(other.args[0] is not args[0] for other in requests):
                args = (np.array([other.args[0] for other in requests]),)
            return [answer(copies, Request(verb, name, args, kwargs))] * len(requests)
        if verb == "set_attr":
            copies.set_attr(name, [request.args[0] for request in requests])
            return [None] * len(requests)
        return list(copies.call(name, *args, **kwargs))

    def close(self) -> None:
        self._first_copy.close()

    def _flat(self, seen: Any, info: dict[str, Any]) -> Arrays:
        spec, size = self._spec, self.vector.num_envs
        try:
            arrays = {
                leaf.name: np.array(leaf.pick(seen), leaf.dtype).reshape(size, *leaf.shape)
                for leaf in spec.observation.leaves
            }
            if spec.masked:
                mask = spec.mask_of(seen, info)
                arrays[MASK] = spec.flat_mask(
                    np.ones((size, spec.mask_size)) if mask is None else mask, (size,)
                )
        except (LookupError, TypeError, ValueError) as error:
            raise RunError(f"The VectorEnv's observations break its space: {error}.") from error
        return arrays

    def _with_method_masks(self, observation: Arrays) -> Arrays:
        if not self._masks_by_method:
            return observation
        masks = self._spec.flat_mask(_method_masks(self.vector), (self.vector.num_envs,))
        return observation | {MASK: masks}

    def _with_finals(self, observation: Arrays, info: dict[str, Any], done: np.ndarray) -> Arrays:
        final = {name: part.copy() for name, part in observation.items()}
        for row in np.flatnonzero(done):
            for leaf in self._spec.observation.leaves:
                final[leaf.name][row] = leaf.pick(info["final_obs"][row])
            if self._spec.masked:
                seen, last = info["final_obs"][row], info.get("final_info", {})
                mask = self._spec.mask_of(seen, {MASK: last[MASK][row]} if MASK in last else {})
                final[MASK][row] = True if mask is None else self._spec.flat_mask(mask)
        return final

    def _numbers(self, info: dict[str, Any], key: str) -> np.ndarray:
        """One key of each copy's info, and NaN where it gave none."""
        numbers = np.full(self.vector.num_envs, np.nan, np.float32)
        for source in (info, info.get("final_info", {})):
            if key in source:
                numbers = np.where(source.get(f"_{key}", True), np.float32(source[key]), numbers)
        return numbers
