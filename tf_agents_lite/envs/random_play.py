"""A few steps of random play, to learn what an environment does not declare."""

import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.backends import open_group
from tf_agents_lite.envs.definition import MEANS, EnvDefinition
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.spaces import MASK, Arrays

_TRIALS, _STEPS = 5, 2000  # whichever comes first


@dataclass
class RandomPlayer:
    """Plays one copy, or all of a vector that steps its own. It draws only allowed actions, since
    any other may harm the environment."""

    env_def: EnvDefinition
    group: EnvGroup
    size: int  # of the group
    allowed_actions: Sequence[int]
    steps: int = 0  # that its copies have made in all

    def __post_init__(self) -> None:
        self._space = copy.deepcopy(self.env_def.spec.action_space)

    def reset(self, seed: int) -> None:
        """Begin new episodes. The same `seed` also gives the same actions."""
        self._space.seed(seed)
        self.observation = self.group.reset(range(seed * self.size, (seed + 1) * self.size))

    def step(self, arm: int | None = None) -> TimeStep:
        """Take a random action, or choice number `arm` of a Discrete space where it is allowed."""
        actions = [self._action(row, arm) for row in range(self.size)]
        self.steps += self.size
        self.env_def.extra_steps.add(self.size)
        step = self.group.step({k: np.array([x[k] for x in actions]) for k in actions[0]})
        self.observation = step.observation
        return step

    def _action(self, row: int, arm: int | None) -> Arrays:
        spec, drawn = self.env_def.spec, self._space.sample()
        action = {leaf.name: np.asarray(leaf.pick(drawn)) for leaf in spec.action.leaves}
        if not (spec.masked or self.allowed_actions or arm is not None):
            return action
        allowed = self.observation[MASK][row] if spec.masked else np.ones(spec.mask_size, bool)
        if self.allowed_actions:
            choices = spec.choices[0].bounds[0] + np.arange(spec.mask_size)
            allowed = allowed & np.isin(choices, self.allowed_actions)
        if arm is not None and allowed[arm]:
            allowed = np.arange(spec.mask_size) == arm
        return action | spec.chosen(allowed, self._space.np_random.choice)


@contextlib.contextmanager
def random_player(
    env_def: EnvDefinition, info_keys: Sequence[str] = (), allowed_actions: Sequence[int] = ()
) -> Iterator[RandomPlayer]:
    size = (env_def.vector.is_batched and env_def.vector.size) or 1
    # The environment may leave the directory.
    with contextlib.chdir("."), contextlib.closing(open_group(env_def, size, info_keys)) as group:
        yield RandomPlayer(env_def, group, size, allowed_actions)


class RandomPlay(NamedTuple):
    longest: int | None = None  # of the episodes that ended
    has_long_episode: bool = False  # one took more than a step, whether or not it ended
    is_contextual: bool = False  # within an episode, the arms' means moved with the observation
    pulls_change_means: bool = False  # or which arms are allowed, or how long the episode lasts
    has_one_length: bool = False  # several episodes ended, all at the same step


class _Trial(NamedTuple):
    """What the first copy went through."""

    lengths: list[int]  # of the episodes that ended
    truth: np.ndarray  # [steps, arms + 1]: a bandit's means, and the best allowed one
    is_contextual: bool


def play_at_random(
    env_def: EnvDefinition, allowed_actions: Sequence[int], episodes_per_trial: int, budget: int
) -> RandomPlay:
    """Play for at most `budget` steps of all copies. Nothing is learned of one that fails."""
    keys = (MEANS, "best_mean") if env_def.reports_means else ()
    try:
        with random_player(env_def, keys, allowed_actions) as player:
            limit = min(budget, _STEPS * player.size)
            alike = [_play_trial(player, 0, None, episodes_per_trial, limit)]
            for arm in _arms_to_try(alike[0].truth):
                alike.append(_play_trial(player, 0, arm, episodes_per_trial, limit))
            others = [_play_trial(player, x, None, 1, limit) for x in range(1, _TRIALS)]
    except Exception:  # training will meet the same fault, and name its step
        return RandomPlay()
    trials = alike + others
    lengths = [length for trial in trials for length in trial.lengths]
    return RandomPlay(
        max(lengths, default=None),
        any(len(trial.truth) > max(1, len(trial.lengths)) for trial in trials),
        any(trial.is_contextual for trial in trials),
        env_def.reports_means and _pulls_change_means(alike, episodes_per_trial),
        len(lengths) > 2 and len(set(lengths)) == 1,
    )


def _play_trial(
    player: RandomPlayer, seed: int, arm: int | None, episodes: int, limit: int
) -> _Trial:
    lengths: list[int] = []
    truth: list[np.ndarray] = []
    is_contextual = has_moved = False
    while len(lengths) < episodes and player.steps + player.size <= limit:
        if not truth:
            player.reset(seed)
        before, step = player.observation, player.step(arm)
        truth.append(
            np.hstack([[], *(step.info[x][0] for x in (MEANS, "best_mean") if x in step.info)])
        )
        is_contextual |= has_moved and not np.array_equal(truth[-1][:-1], truth[-2][:-1])
        has_ended = bool(step.terminated[0] or step.truncated[0])
        seen = step.observation.keys() - {MASK}
        is_alike = all(np.array_equal(before[x][0], step.observation[x][0]) for x in seen)
        has_moved = not (has_ended or is_alike)
        if has_ended:
            lengths.append(len(truth) - sum(lengths))
    return _Trial(lengths, np.array(truth), is_contextual)


def _arms_to_try(truth: np.ndarray) -> list[int]:
    """All of them. An arm that wears out is often the best at first, and one that grows the
    worst, so those lead."""
    if not truth.size:
        return []
    order = np.argsort(truth[0, :-1]).tolist()
    return [order[-1], *order[:-1]]


def _pulls_change_means(alike: list[_Trial], episodes: int) -> bool:
    """`alike` began with one seed, and pulled other arms."""
    whole = [trial for trial in alike if len(trial.lengths) == episodes]
    if any(a.lengths != b.lengths for a, b in itertools.pairwise(whole)):
        return True
    if not any(np.ptp(trial.truth, axis=0).any() for trial in alike if trial.truth.size):
        return False
    # Means that move count as moved by the pulls, unless whole trials show otherwise.
    first = alike[0].truth
    agree = (np.array_equal(x.truth, first[: len(x.truth)]) for x in alike if x.truth.size)
    return len(whole) < 2 or not all(agree)
