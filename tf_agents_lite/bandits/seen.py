"""What a bandit keeps of the rows that it learned from, so that they do not judge it later."""

import functools

import numpy as np

from tf_agents_lite.bandits.rule import Pulls
from tf_agents_lite.errors import notice
from tf_agents_lite.logs.columns import Column, Rows, change_of, chunks, sizes_of
from tf_agents_lite.spaces import Arrays

KEPT_ROWS = 20_000
_DIRECTIONS = 6


def sketches_of(
    context: Rows, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """`[N, 9]`: each row's reward, arm and count, and then a random projection of its context,
    which rounding the context moves only a little."""
    sketches = np.empty((len(arms), 3 + _DIRECTIONS), np.float32)
    sketches[:, 0], sketches[:, 1], sketches[:, 2] = rewards, arms, counts
    for rows in chunks(*context.shape):
        features = np.arcsinh(context[rows].astype(np.float32), dtype=float)  # evens out the units
        sketches[rows, 3:] = features @ _directions(context.shape[1])
    return sketches


class Seen:
    """Sketches of the rows. Beyond `KEPT_ROWS`, a sample of them that favours the latest."""

    def __init__(self) -> None:
        self.rows = 0  # with those that are not in the sample
        self._parts, self._unjoined = [np.zeros((0, 3 + _DIRECTIONS), np.float32)], 0

    @property
    def sketches(self) -> np.ndarray:
        if self._unjoined:
            self._join()
        return self._parts[0]

    def add(self, sketches: np.ndarray, are_new: bool = True) -> None:
        self._parts.append(sketches)
        self._unjoined += len(sketches)
        self.rows += are_new * len(sketches)
        if self._unjoined > KEPT_ROWS // 4:
            self._join()

    def add_pulls(self, pulls: Pulls) -> None:
        """Totals are split as those of a log are."""
        if pulls.counts is None and self.rows and sizes_of(pulls.rewards):
            earlier = (self._parts[0] if len(self._parts[0]) else self.sketches)[-2000:, 0]
            if change := change_of(Column("The reward", sizes=sizes_of(earlier)), pulls.rewards):
                notice(change)
        self.add(sketches_of(*pulls.evidence()[:4]))

    def state(self) -> Arrays:
        return {"seen": self.sketches, "seen_rows": np.array(self.rows)} if self.rows else {}

    def restore(self, state: Arrays) -> None:
        if "seen" in state:
            self._parts, self.rows = [state["seen"]], int(state["seen_rows"])

    def _join(self) -> None:
        joined = np.concatenate(self._parts)
        if len(joined) > KEPT_ROWS:
            kept = np.random.default_rng(self.rows).permutation(len(joined))[:KEPT_ROWS]
            joined = joined[np.sort(kept)]
        self._parts, self._unjoined = [joined], 0


@functools.cache
def _directions(features: int) -> np.ndarray:
    """Stored sketches depend on these, and NumPy never changes what `RandomState` draws."""
    directions = np.random.RandomState(0).normal(size=(features, _DIRECTIONS))
    directions[:, features // 2 :] = 0  # too few to solve for a row, since users share these files
    return directions
