"""Which rows of a log a policy was trained on, told from hashes or sketches of the rows."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tf_agents_lite.logs.numerals import pd

_SHUFFLES, _DEVIATIONS = 20, 4
_REWARD_LEVELS = 50
_FEW_ROWS = 50  # below this, rows that are only alike prove nothing


class Hashes(NamedTuple):
    """Of a log's rows, each `[N]`."""

    rows: np.ndarray  # of the context, the action and the reward
    pulls: np.ndarray | None = None  # of the context and the action, where those are known


class Overlap(NamedTuple):
    is_seen: np.ndarray  # [N]: each training row marks one row that equals it
    is_exact: bool  # or else not every training row can be told from the fresh ones


def hashes_of(numbers: np.ndarray) -> np.ndarray:
    """`[N]`, of `numbers` `[N, D]`, to a precision that survives any file format."""
    frame = pd.DataFrame(numbers.astype(np.float32))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))


def sketch_overlap(log: np.ndarray, trained: np.ndarray) -> Overlap | None:
    """As `overlap`, also of rows whose contexts were rounded or whose rewards were rescaled.

    Each argument is `[rows, 3 + K]`: the reward, the arm, the count, and a point for the context.
    """
    both, size = np.concatenate([log, trained]), len(log)

    def by(pulls: np.ndarray, rewards: np.ndarray) -> Overlap | None:
        rows = hashes_of(rewards[:, None]) + pulls.astype(np.uint64)
        sides = (Hashes(rows[side], pulls[side]) for side in (slice(size), slice(size, None)))
        return overlap(next(sides), next(sides), rewards[:size])

    pulls = pd.factorize(hashes_of(both[:, 1:]))[0]
    equal, pulls = by(pulls, both[:, 0]), _with_twins_merged(pulls, both[:, 1:])
    is_shared = np.isin(pulls, np.intersect1d(pulls[:size], pulls[size:]))
    if min(is_shared[:size].sum(), is_shared[size:].sum()) < _FEW_ROWS:
        return equal
    sides = zip(np.split(both[:, 0], [size]), np.split(is_shared, [size]), strict=True)
    shares = [(x - x[shared].min()) / (np.ptp(x[shared]) or 1) for x, shared in sides]
    alike = by(pulls, np.floor(np.concatenate(shares) * _REWARD_LEVELS + 0.37))  # off round shares
    if alike is None:
        return equal
    found, exactly = alike.is_seen.sum(), equal.is_seen.sum() if equal and equal.is_exact else 0
    is_whole = found >= 0.98 * len(trained)  # or else the others may be there, unrecognised
    if found <= (1.005 if is_whole else 1.1) * exactly:  # a few more are alike by chance
        return equal
    return alike._replace(is_exact=alike.is_exact and is_whole)


def _with_twins_merged(pulls: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """One code for any two lone rows of an arm that are much nearer to each other than to a third.
    It takes no notice of which log a row is in, so the permutation test stays valid."""
    lone = np.flatnonzero(np.bincount(pulls)[pulls] == 1)
    if len(lone) < 3:
        return pulls
    points = sketches[lone].astype(float)
    points[:, :2] *= 1e6  # another arm or count is never near
    tree = KDTree(points, leafsize=32)
    # Asked in the tree's own order, it stays in the processor's cache and is four times as fast.
    found, places = tree.query(points[tree.indices], [2, 3]), np.argsort(tree.indices)
    distances, nearest = (part[places] for part in found)
    twins, is_near = nearest[:, 0], distances[:, 0] < distances[:, 1] / 2
    is_twin = is_near & is_near[twins] & (twins[twins] == np.arange(len(lone)))
    merged = pulls.copy()
    merged[lone[is_twin]] = np.minimum(pulls[lone], pulls[lone[twins]])[is_twin]
    return merged


def overlap(log: Hashes, trained: Hashes, rewards: np.ndarray) -> Overlap | None:
    """None, unless the logs have more rows in common than two independent logs would.

    Args:
        log: the one to judge by.
        trained: the one that was learned from.
        rewards: `[N]`, of `log`.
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
    rare_share = np.mean(rewards != np.median(rewards))
    is_exact = shared >= (1 - rare_share / 10) * in_common(pulls)
    is_same = shared >= 0.999 * max(size, len(trained.rows))
    if not (is_same or beats_chance(np.zeros(len(rows)) if is_exact else pulls)):
        return None
    earlier_copies = pd.Series(rows[:size]).groupby(rows[:size]).cumcount().to_numpy()
    return Overlap(earlier_copies < np.bincount(rows, is_trained)[rows[:size]], is_exact)
