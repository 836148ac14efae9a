"""Which rows of a log a policy was trained on, told from hashes of the rows."""

from typing import NamedTuple

import numpy as np

from tf_agents_lite.logs.numerals import pd

_SHUFFLES, _DEVIATIONS = 20, 4


class Hashes(NamedTuple):
    """Of a log's rows, each `[N]`."""

    rows: np.ndarray  # of the context, the action and the reward
    pulls: np.ndarray | None  # of the context and the action, if the run stored them


class Overlap(NamedTuple):
    is_seen: np.ndarray  # [N]: each training row marks one row that equals it
    is_exact: bool  # or else some of those are fresh rows, which equal training's by chance


def hashes_of(numbers: np.ndarray) -> np.ndarray:
    """`[N]`, of `numbers` `[N, D]`, to a precision that survives any file format."""
    frame = pd.DataFrame(numbers.astype(np.float32))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))


def overlap(log: Hashes, trained: Hashes, rare_share: float) -> Overlap | None:
    """None, unless the logs have more rows in common than two independent logs would.

    Args:
        log: the one to judge by.
        trained: the one that was learned from.
        rare_share: the share of `log`'s rewards that are not the usual one.
    """
    rows = pd.factorize(np.concatenate([log.rows, trained.rows]))[0]
    pulls = np.zeros_like(rows)
    if log.pulls is not None and trained.pulls is not None:
        pulls = pd.factorize(np.append(log.pulls, trained.pulls))[0]
    elif pd.Index(trained.rows).is_unique:
        pulls = rows
    size, random = len(log.rows), np.random.default_rng(0)
    is_trained = np.arange(len(rows)) >= size

    def in_common(codes: np.ndarray, sides: np.ndarray = is_trained) -> float:
        trained_counts = np.bincount(codes, sides)
        return float(np.minimum(trained_counts, np.bincount(codes) - trained_counts).sum())

    def beats_chance(groups: np.ndarray) -> bool:
        """A permutation test, which swaps rows between the logs within `groups`."""
        sides = is_trained[np.argsort(groups)]
        orders = (np.argsort(groups + random.random(len(rows))) for _ in range(_SHUFFLES))
        found = [in_common(rows[order], sides) for order in orders]
        return bool(shared > np.mean(found) + _DEVIATIONS * np.std(found) + 1)

    if not (shared := in_common(rows)):
        return None
    # Two logs of the same customers share their pulls too, but then some of the rewards differ.
    is_exact = shared >= (1 - rare_share / 10) * in_common(pulls)
    is_same = shared >= 0.999 * max(size, len(trained.rows))
    if not (is_same or beats_chance(np.zeros(len(rows)) if is_exact else pulls)):
        return None
    earlier_copies = pd.Series(rows[:size]).groupby(rows[:size]).cumcount().to_numpy()
    return Overlap(earlier_copies < np.bincount(rows, is_trained)[rows[:size]], is_exact)
