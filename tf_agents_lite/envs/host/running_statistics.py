"""Finds wrappers that normalise by running statistics, as `NormalizeObservation` does.

Each new copy starts those anew, so a policy that is loaded later would be shown other numbers than
it trained on. The policy's caller owns the wrapper, so saving them could not prevent that.

The same short play is made twice, with other episodes between.
"""

import collections
import contextlib
import copy
import functools
import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv, VectorWrapper

from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host import calls
from tf_agents_lite.envs.host.attributes import checksum, is_number
from tf_agents_lite.envs.host.given import copies_have, wrappers_of
from tf_agents_lite.envs.host.vector_group import VectorGroup
from tf_agents_lite.envs.random_play import RandomPlayer, random_player
from tf_agents_lite.envs.requests import INNER
from tf_agents_lite.errors import InputError

_STEPS, _OTHER_SEEDS, _OTHER_STEPS = 4, (1, 2, 3), 12
_SWITCH = "update_running_mean"  # of Gymnasium's normalising wrappers
_are_same = functools.partial(data_equivalence, exact=True)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CONTAINERS_AND_REALS = (float, np.floating, np.ndarray, list, dict, collections.deque)
_STATISTIC = re.compile(
    r"(^|_)(mean|mu|avg|var|variance|std|sigma|m2|sum|sumsq|sq|min|max|low|high|count|n)s?(_|$)",
    re.IGNORECASE,
)


class _Play(NamedTuple):
    """What one wrapper did over a few steps."""

    given: list[tuple[object, object]]  # each step's observation and reward
    gave: list[tuple[object, object]]
    state: dict[str, int]  # afterwards, a checksum of each attribute


def may_keep_statistics(wrappers: Sequence[object], vector: VectorEnv | None) -> bool:
    """Whether the wrappers, once reset, are worth the steps of the check."""
    return any(map(_may_keep_statistics, wrappers)) or _in_workers(vector)


def _may_keep_statistics(wrapper: object) -> bool:
    if type(wrapper).__module__.partition(".")[0] in ("gymnasium", "tf_agents_lite"):
        return bool(getattr(wrapper, _SWITCH, False))
    return any(
        isinstance(value, _CONTAINERS_AND_REALS) or _STATISTIC.search(name)
        for name, value in _state(wrapper).items()
    )


def check_keeps_no_statistics(env_def: EnvDefinition, allowed_actions: Sequence[int]) -> None:
    if not env_def.traits.may_keep_statistics:
        return
    try:
        with random_player(env_def, (), allowed_actions) as player:
            name = _wrapper_with_statistics(player)
    except Exception:  # training will meet the same fault, and name its step
        return
    if name is not None:
        raise InputError(
            f"{name} keeps running statistics, which every new copy starts anew, so the "
            "trained policy would not score as it trained. Remove it: observations and "
            "rewards are normalised by default, and those statistics are saved with the policy."
        )


def _in_workers(vector: VectorEnv | None) -> bool:
    """Whether Gymnasium's normalise in workers, where no wrapper can be seen."""
    core = getattr(vector, "unwrapped", None)
    if not (isinstance(core, gym.vector.AsyncVectorEnv) and copies_have(core, _SWITCH)):
        return False
    return any(core.get_attr(_SWITCH))


def _wrapper_with_statistics(player: RandomPlayer) -> str | None:
    if not isinstance(group := player.group, VectorGroup):
        wrappers = group.on_first_copy(wrappers_of)
    elif _in_workers(group.vector):
        return "A normalising wrapper"
    else:
        wrappers = wrappers_of(group.vector)
    global_state, first = calls.global_random_state(), _plays(player, wrappers)
    for seed in _OTHER_SEEDS:
        _play(player, seed, _OTHER_STEPS)
    second = _plays(player, wrappers)
    has_drawn = calls.global_random_state() != global_state
    for wrapper, a, b in zip(wrappers, first, second, strict=True):
        changed = [name for name in b.state if b.state[name] != a.state.get(name)]
        # Above noise, or on rewards, where an annealed bonus behaves alike, only names can tell.
        is_named = sum(bool(_STATISTIC.search(name)) for name in changed) > 1
        if is_named and not _are_same(a.gave, b.gave) and not _are_same(b.given, b.gave):
            return type(wrapper).__name__
        if not has_drawn and _remembers(wrapper, a, b, changed):
            return type(wrapper).__name__
    return None


def _remembers(wrapper: object, a: _Play, b: _Play, changed: list[str]) -> bool:
    """Whether equal inputs gave different outputs, and not through noise or a counter."""
    given = [[seen for seen, _ in play.given] for play in (a, b)]
    gave = [[seen for seen, _ in play.gave] for play in (a, b)]
    values = [value for name, value in _state(wrapper).items() if name in changed]
    if any(isinstance(x, _GENERATORS) for x in values) or all(type(x) is int for x in values):
        return False
    return _are_same(*given) and not _are_same(*gave)


def _plays(player: RandomPlayer, wrappers: Sequence[gym.Wrapper | VectorWrapper]) -> list[_Play]:
    from unittest import mock  # which is slow to import, and seldom needed

    _play(player, 0, _STEPS)  # so that the episode just before, which it may carry over, is alike
    layers = {id(x): x for wrapper in wrappers for x in (wrapper, wrapper.env)}
    steps: dict[int, list[tuple]] = {key: [] for key in layers}
    with contextlib.ExitStack() as stack:
        for key, layer in layers.items():
            step = functools.partial(_recorded, layer.step, steps[key])
            stack.enter_context(mock.patch.object(layer, "step", step))
        _play(player, 0, _STEPS)
    return [
        _Play(steps[id(x.env)], steps[id(x)], {k: checksum(v) for k, v in _state(x).items()})
        for x in wrappers
    ]


def _play(player: RandomPlayer, seed: int, steps: int) -> None:
    player.reset(seed)
    for _ in range(steps):
        player.step()


def _recorded(step: Callable[[object], tuple], steps: list[tuple], action: object) -> tuple:
    result = step(action)
    steps.append(copy.deepcopy(result[:2]))
    return result


def _state(wrapper: object) -> dict[str, object]:
    """Its attributes, and the numbers and generators of the objects that it holds."""
    own = {name: value for name, value in vars(wrapper).items() if name not in INNER}
    return own | {
        f"{name}_{key}": x
        for name, value in own.items()
        for key, x in getattr(value, "__dict__", {}).items()
        if is_number(x) or isinstance(x, (np.ndarray, *_GENERATORS))
    }
