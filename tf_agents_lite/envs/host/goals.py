"""Gymnasium's convention for goals: `achieved_goal`, `desired_goal` and `compute_reward`."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.infos import WHOLE_INFO, NoInfo, NotKept, info_from_text, with_only
from tf_agents_lite.envs.random_play import random_player
from tf_agents_lite.envs.requests import holder
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec, Leaf

SUCCESS_KEYS = ("is_success", "success")  # of info
_CHECKED_ROWS = 16
_CHECKED_STEPS = 3


def goal_leaves(spec: EnvSpec) -> tuple[Leaf, Leaf]:
    """Return the observation's achieved goal and desired goal."""
    leaves = {leaf.path: leaf for leaf in spec.observation.leaves}
    achieved, desired = leaves.get(("achieved_goal",)), leaves.get(("desired_goal",))
    if not (achieved and desired and achieved.outline(False)[1:] == desired.outline(False)[1:]):
        raise InputError(
            "her needs Dict observations whose 'achieved_goal' and 'desired_goal' are arrays of "
            f"one kind and shape, but they are {spec.observation.space}. Add those, or leave her "
            "out."
        )
    return achieved, desired


class GoalRules:
    """Asks the first of a group's environments what steps would have given under other goals.

    Goals are `[B, ...]`, and `infos` each step's info as text, or "" if it was not kept. Results
    are float32 `[B]`, and NaN where the environment needs an info that was not kept.
    """

    def __init__(self, spec: EnvSpec, on_first_copy: Callable[..., Any]) -> None:
        self._dtype = goal_leaves(spec)[0].space.dtype
        self._on_first_copy = on_first_copy
        self.has_reward = on_first_copy(_has_method, "compute_reward")
        self.has_termination = on_first_copy(_has_method, "compute_terminated")

    def reward(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        return self._call("compute_reward", achieved, desired, infos)

    def terminated(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray:
        return self._call("compute_terminated", achieved, desired, infos)

    def shortfall(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        """How much more the steps would have been paid at their goals."""
        both = np.concatenate([desired, achieved]), np.concatenate([desired, desired])
        at_goal, paid = np.split(self.reward(*both, np.concatenate([infos, infos])), 2)
        return at_goal - paid

    def parts_read(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray:
        """Return `infos` with only the values that the environment reads, for these steps under
        their own goals, the goals that they reached, and those that other steps reached."""
        goals = np.concatenate([desired, achieved, np.roll(achieved, 1, axis=0)])
        tried = (np.concatenate([achieved] * 3).astype(self._dtype), goals.astype(self._dtype))
        return self._on_first_copy(_parts_read, *tried, infos)

    def _call(
        self, name: str, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray:
        goals = achieved.astype(self._dtype), desired.astype(self._dtype)
        return np.asarray(self._on_first_copy(_compute, name, *goals, infos), np.float32)


def check_goal_env(env_def: EnvDefinition, allowed_actions: Sequence[int]) -> None:
    """Refuse an environment whose steps cannot be given other goals."""
    leaves = goal_leaves(env_def.spec)
    with random_player(env_def, [WHOLE_INFO], allowed_actions) as player:
        rules = GoalRules(env_def.spec, player.group.on_first_copy)
        if not rules.has_reward:
            raise InputError(
                f"her needs {env_def.name} to define compute_reward(achieved_goal, desired_goal, "
                "info). Add that method, or leave her out."
            )
        try:
            player.reset(0)
            steps = [player.step() for _ in range(_CHECKED_STEPS)]
        except Exception:  # training will meet the same fault, and name its step
            return
        achieved, desired = (
            np.stack([x.final_observation[y.name][0] for x in steps]) for y in leaves
        )
        infos = np.array([step.info[WHOLE_INFO][0] for step in steps], object)
        _check_rules(rules, leaves[1], achieved, desired, infos)


def _check_rules(
    rules: GoalRules, leaf: Leaf, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
) -> None:
    space = copy.deepcopy(leaf.space)
    space.seed(0)
    others = np.stack([space.sample() for _ in infos])
    try:
        paid = [rules.reward(achieved, goal, infos) for goal in (desired, achieved)]
        reads_info = np.isnan(rules.reward(achieved, desired, np.full(len(infos), ""))).any()
        paid += [rules.reward(achieved, others, infos)] if reads_info else []
        if rules.has_termination:
            rules.terminated(achieved, desired, infos)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "her needs compute_reward, and any compute_terminated, to give one number for two "
            f"goals and a step's info, but they raised {type(error).__name__}: {error}."
        ) from error
    if reads_info and not np.ptp(paid, axis=0).any():
        raise InputError(
            "her needs compute_reward to depend on the goals that it is given, but it only reads "
            "info, which describes the old goal. Work the reward out from its first two arguments."
        )


def _has_method(env: object, name: str) -> bool:
    return holder(env, name) is not None


def _compute(
    env: object, name: str, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
) -> np.ndarray:
    return _results_and_keys(env, name, achieved, desired, infos)[0]


def _parts_read(
    env: object, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
) -> np.ndarray:
    """The goals hold several rows for each of `infos`."""
    steps, keys = (achieved, desired, np.resize(infos, len(achieved))), set()
    for name in ("compute_reward", "compute_terminated"):
        keys |= _results_and_keys(env, name, *steps)[1] if _has_method(env, name) else set()
    return np.array([with_only(text, keys) if keys and text else "" for text in infos], object)


def _results_and_keys(
    env: object, name: str, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
) -> tuple[np.ndarray, set[object]]:
    """Return what the method gives, and the keys of info that it read. Most never look at info, so
    that is tried first, and then none is parsed."""
    function = getattr(holder(env, name), name)
    with contextlib.suppress(NotKept):
        return _without_infos(function, achieved, desired), set()
    results = np.full(len(infos), np.nan)
    keys: set[object] = {None}  # it may ask only which keys there are
    for row, text in enumerate(infos):
        try:
            info = info_from_text(text)
            results[row] = np.asarray(function(achieved[row], desired[row], info)).item()
            keys.update(getattr(info, "keys_read", ()))
        except NotKept as error:
            if error.cause:
                raise InputError(
                    f"her cannot keep what {name} reads of info: {error.cause}. Give it numbers, "
                    "text, enums, small arrays, or lists, tuples, sets and dicts of those."
                ) from None
    return results, keys


def _without_infos(
    function: Callable[..., object], achieved: np.ndarray, desired: np.ndarray
) -> np.ndarray:
    """The convention does not say whether `function` takes batches. Some that do not still return
    something for one, so a batch's result counts only if its first rows are right."""
    infos = np.empty(len(achieved), object)
    infos.fill(NoInfo())

    def one_by_one(count: int) -> np.ndarray:
        rows = zip(achieved[:count], desired[:count], infos[:count], strict=True)
        return np.array([np.asarray(function(*row)).item() for row in rows])

    first = one_by_one(_CHECKED_ROWS)
    if len(first) == len(achieved):
        return first
    with contextlib.suppress(Exception):
        results = np.asarray(function(achieved, desired, infos))
        is_whole = results.shape == achieved.shape[:1]
        if is_whole and np.allclose(results[: len(first)], first, atol=0):
            return results
    return one_by_one(len(achieved))
