"""Signs that a log of episodes lacks something that an estimate needs, and would mislead it."""

import numpy as np

from tf_agents_lite.logs.episodes import UNREAD, Episodes
from tf_agents_lite.logs.fqe_features import Values, numbered, random_features, ridge, standardized

_ROWS = 20_000  # that are looked at
_FEW_CUTS = 8


def confounder(log: Episodes) -> str | None:
    """A column that the policy does not read, and that goes with both the action and its outcome.

    The action would get the credit for what that column caused.
    """
    unread = {k.removeprefix(UNREAD): x for k, x in log.arrays.items() if k.startswith(UNREAD)}
    if not unread:
        return None
    rows = _sample(log.arrays["is_step"])
    seen, taken = _observations_and_actions(log)
    changes = np.diff(seen.numbers, axis=0, append=seen.numbers[-1:]) * log.goes_on[:, None]
    outcomes = np.column_stack([log.arrays["reward"], log.arrays["terminated"], changes])[rows]
    state, step = (_features(rows, *parts) for parts in ([seen], [seen, taken]))
    action = _features(rows, taken, waves=0)[:, 1:]
    for name, values in unread.items():
        none = np.zeros((len(values), 0))
        column = (
            Values(values[:, None], none)
            if values.dtype.kind == "f"
            else Values(none, values[:, None])
        )
        own = _features(rows, column, waves=8)
        if _explains(own, action, state) and _explains(own, outcomes, step):
            return name
    return None


def has_unflagged_ends(log: Episodes) -> bool:
    """Whether states or actions bring about the last rows of episodes that count as cut short."""
    is_early = log.step < log.lengths.max() - 1
    is_last = is_early & (log.step == log.lengths[log.episode] - 1)
    if log.flags_ends or is_last.sum() < _FEW_CUTS:
        return False
    rows = _sample(is_early & log.arrays["is_step"])
    clock = _features(rows, Values(log.step[:, None] * 1.0, np.zeros((len(log.step), 0))), waves=12)
    step = _features(rows, *_observations_and_actions(log), waves=12)
    return _explains(step, is_last[rows, None] * 1.0, clock, least=0.002)


def _observations_and_actions(log: Episodes) -> tuple[Values, Values]:
    seen, taken = (Values.of(x.leaves, log.arrays) for x in (log.spec.observation, log.spec.action))
    return seen, taken


def _sample(is_usable: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(is_usable))[:_ROWS]


def _features(rows: np.ndarray, *parts: Values, waves: int = 100) -> np.ndarray:
    numbers, choices = (np.hstack(side)[rows] for side in zip(*parts, strict=True))
    return random_features(standardized(numbers), numbered(choices), min(waves, len(rows) // 40), 0)


def _explains(
    inputs: np.ndarray, targets: np.ndarray, known: np.ndarray, least: float = 0.01
) -> bool:
    """Whether `inputs` explain more of any of the `targets` than `known` does: by a share `least`
    of its variance, and far beyond chance. All are `[rows, ...]`."""
    both = np.hstack([inputs, standardized(targets)])
    new, left = np.split(both - known @ ridge(known, both), [inputs.shape[1]], 1)
    gain = left.var(0) - (left - new @ ridge(new, left)).var(0)
    chance = (2 * inputs.shape[1] + 15) / len(inputs) * left.var(0)
    return bool((gain > np.maximum(chance, least)).any())
