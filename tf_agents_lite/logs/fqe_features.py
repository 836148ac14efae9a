"""The features on which fitted Q evaluation regresses: of a row's state, and of its action.

A state is the observation, the action that the policy takes on it, and anything in the episode's
past that helps to predict its next step. With the policy's own action among them, one draw from a
policy that samples is as good as a deterministic one's.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse

from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.spaces import Arrays, Leaf

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_MOST_STATES = 1500  # that each get a value of their own
_ROWS_PER_FEATURE, _MOST_FEATURES = 12, 300
_MOST_LEVELS = 64  # categories that each get a feature
_HISTORY_ROWS = 10_000  # on which it is found out whether the past matters
_DECAYS = (0.0, 0.7, 0.93)


class Values(NamedTuple):
    """The leaves of a space, side by side."""

    numbers: np.ndarray  # [N, D]
    choices: np.ndarray  # [N, C]

    @classmethod
    def of(cls, leaves: list[Leaf], arrays: Arrays) -> "Values":
        rows = len(arrays[leaves[0].name])
        parts = [(x.is_box, arrays[x.name].reshape(rows, -1)) for x in leaves]
        sides = ([own for is_box, own in parts if is_box == side] for side in (True, False))
        return cls(*(np.hstack([np.zeros((rows, 0)), *side]) for side in sides))


class Draw(NamedTuple):
    """One way to make features. How far the estimates of several differ widens the interval."""

    seed: int
    reach: float  # as a share of an action's range: how far a logged one may lie from the policy's
    has_past: bool


class Design(NamedTuple):
    """The regressors of N rows. The first of `states` is constant."""

    states: Matrix  # [N, K]
    slopes: np.ndarray  # [N, J], which are 0 where the log did just what the policy does
    weights: np.ndarray  # [N]: how much a row says of the policy's action, from 0 to 1
    offsets: np.ndarray  # [N, A]: the log's numbers less the policy's, as shares of their ranges


class Features:
    def __init__(self, log: Episodes, chosen: Arrays) -> None:
        """`chosen` holds the policy's action in each row."""
        seen = Values.of(log.spec.observation.leaves, log.arrays)
        taken, wanted = (Values.of(log.spec.action.leaves, x) for x in (log.arrays, chosen))
        logged = taken.numbers[log.arrays["is_step"]]
        ranges = np.maximum(np.ptp(logged, axis=0), 1e-5 * abs(logged).max(0) + 1e-30)
        self._offsets = ((taken.numbers - wanted.numbers) / ranges).clip(-9, 9).astype(np.float32)
        self._is_same = (taken.choices == wanted.choices).all(1) & log.arrays["is_step"]
        self._past = standardized(_what_the_past_adds(log, seen, taken))
        present = standardized(np.hstack([seen.numbers, wanted.numbers]))
        self._choices = numbered(np.hstack([seen.choices, wanted.choices]))
        self._states = _distinct_states(np.hstack([present, self._past, self._choices]))
        # Where episodes have a set length, much that is not observed follows their clock.
        self._numbers = np.hstack([present, standardized(log.step[:, None] * log.has_time_limit)])

    @property
    def is_exact(self) -> bool:
        """Whether states and actions are so few that no value has to be approximated."""
        return self._states is not None and not self._offsets.any()

    def design(self, draw: Draw, is_fitted: np.ndarray) -> Design:
        """The number of features follows that of the rows at which `is_fitted` `[N]`."""
        offsets = self._offsets / np.float32(draw.reach)
        distances = np.square(offsets).sum(1) / max(offsets.shape[1], 1)
        weights = self._is_same * np.maximum(1.0 - distances, 0, dtype=float) ** 2
        usual = np.clip(weights[is_fitted].sum() / _ROWS_PER_FEATURE, 60, _MOST_FEATURES)
        count = int(usual) if self._states is None else 0
        numbers = np.hstack([self._numbers, self._past]) if draw.has_past else self._numbers
        states = smooth = random_features(numbers, self._choices, count, draw.seed)
        if self._states is not None:
            places = (np.arange(len(self._states)), self._states)
            one_hot = sparse.csr_array((np.ones(len(self._states)), places))
            states = sparse.hstack([sparse.csr_array(smooth[:, :1]), one_hot], "csr")
        each = max(1, int(usual) // 3 // max(offsets.shape[1], 1))
        slopes = (offsets[:, :, None] * smooth[:, None, :each]).reshape(len(offsets), -1)
        return Design(states, np.hstack([slopes, offsets**2]), weights, self._offsets)


def standardized(numbers: np.ndarray) -> np.ndarray:
    varied = numbers[:, np.ptp(numbers, axis=0) > 0]
    return np.asarray((varied - varied.mean(0)) / varied.std(0), np.float32).clip(-8, 8)


def numbered(choices: np.ndarray) -> np.ndarray:
    """Each column of `choices` `[N, C]` as indices from 0."""
    columns = [np.unique(column, return_inverse=True)[1] for column in choices.T]
    return np.array(columns, int).reshape(-1, len(choices)).T


def _distinct_states(rows: np.ndarray) -> np.ndarray | None:
    """`[N]`: the index of each of `rows` `[N, D]` among the distinct ones, if those are few."""
    states, most = np.zeros(len(rows), int), min(_MOST_STATES, len(rows) / 20)
    for column in rows.T:
        own = np.unique(column, return_inverse=True)[1]
        states = np.unique(states * (own.max() + 1) + own, return_inverse=True)[1]
        if states.max() >= most:
            return None
    return states


def random_features(numbers: np.ndarray, choices: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`[N, K]`: a constant, the inputs themselves, and about `count` Fourier features.

    Each wave runs along only a few inputs, since most effects involve few at a time.
    """
    random, inputs = np.random.default_rng(seed), numbers.shape[1] + choices.shape[1]
    waves = count // 2
    ranks = random.random((inputs, waves)).argsort(0)
    is_used = ranks < random.integers(1, 4, waves)
    frequencies = np.exp(random.uniform(np.log(0.4), np.log(2.5), waves))
    directions = random.normal(size=(inputs, waves)) * is_used * frequencies
    phases = numbers @ directions[: numbers.shape[1]].astype(np.float32)
    for column, is_own in zip(choices.T, is_used[numbers.shape[1] :], strict=True):
        shifts = random.uniform(0, 2 * np.pi, (column.max() + 1, waves)) * is_own
        phases += shifts.astype(np.float32)[column]
    levels = [x[:, None] == np.arange(x.max() + 1) for x in choices.T if x.max() < _MOST_LEVELS]
    pairs = np.stack([np.cos(phases), np.sin(phases)], -1).reshape(len(numbers), -1)
    return np.hstack([np.ones((len(numbers), 1)), numbers, *levels, pairs], dtype=np.float32)


def _what_the_past_adds(log: Episodes, seen: Values, taken: Values) -> np.ndarray:
    """`[N, H]`: for the reward and each observed number, a linear prediction of it from the
    episode's past and its clock, wherever those explain what the row itself does not."""
    numbers = standardized(np.hstack([seen.numbers, taken.numbers]))
    choices = numbered(np.hstack([seen.choices, taken.choices]))
    rewards = standardized(log.arrays["reward"][:, None])
    steps = np.hstack([random_features(numbers, choices, 0, 0)[:, 1:], rewards])
    clock = np.column_stack([log.step, log.step == log.lengths.max() - 1, log.starts])
    clock = clock if log.has_time_limit else clock[:, ::2]
    past = standardized(np.hstack([clock, *(_trace(log, steps, x) for x in _DECAYS)]))
    past = np.hstack([past, np.ones((len(past), 1), np.float32)])
    own = standardized(seen.numbers)
    changes = np.diff(own, axis=0, append=own[-1:])
    found = [np.zeros((len(past), 0))]
    for targets, is_known in ((rewards, log.arrays["is_step"]), (changes, log.goes_on)):
        rows = np.flatnonzero(is_known)
        rows = np.random.default_rng(0).permutation(rows)[:_HISTORY_ROWS]
        if len(rows) < 10 * past.shape[1]:
            continue
        present = random_features(numbers[rows], choices[rows], min(200, len(rows) // 20), 0)
        both = np.hstack([past[rows], targets[rows]])
        unexplained, left = np.split(both - present @ ridge(present, both), [past.shape[1]], 1)
        slopes = ridge(unexplained, left)
        gain = left.var(0) - (left - unexplained @ slopes).var(0)
        chance = past.shape[1] / len(rows)
        least = np.maximum((0.05 + 2 * chance) * left.var(0), 0.01 * targets[rows].var(0))
        found.append(past @ slopes[:, gain > least])
    return np.hstack(found)


def _trace(log: Episodes, values: np.ndarray, decay: float) -> np.ndarray:
    """`[N, D]`: the decaying sum of the `values` in the rows before, back to the last start."""
    earlier = (np.arange(len(values)) - log.last_starts)[:, None]
    sums, span = np.roll(values, 1, 0) * (earlier > 0), 1
    while decay**span > 0.01:  # each pass doubles the rows that a sum covers
        sums += np.float32(decay**span) * np.roll(sums, span, 0) * (earlier > span)
        span *= 2
    return np.asarray(sums)


def ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    inputs = inputs.astype(float)
    gram = inputs.T @ inputs + np.eye(inputs.shape[1])
    return np.asarray(linalg.solve(gram, inputs.T @ targets, assume_a="pos"))
