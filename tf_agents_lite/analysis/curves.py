"""Learning curves from episodes.csv, alone and over a group of runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.analysis.statistics import bootstrapped
from tf_agents_lite.spaces import Arrays

_POINTS = 100
BAND_COLUMNS = ("x", "iqm", "low", "high", "runs")


class Curve(NamedTuple):
    """A run's episodes; a row of its log may be the mean of several."""

    x: np.ndarray
    score: np.ndarray
    episodes: np.ndarray

    def between(self, edges: np.ndarray) -> np.ndarray:
        """The mean score in each interval, or where no episode ends, in the last that had one.

        NaN before the first episode, and for intervals that reach past the last.
        """
        ends = np.searchsorted(self.x, edges, "right")
        total = np.diff(np.cumulative_sum(self.score * self.episodes, include_initial=True)[ends])
        count = np.diff(np.cumulative_sum(self.episodes, include_initial=True)[ends])
        latest = np.maximum.accumulate(np.where(count > 0, np.arange(len(count)), 0))
        means = np.divide(total, count, out=np.full(len(count), np.nan), where=count > 0)[latest]
        return np.where(edges[1:] <= self.x[-1], means, np.nan)

    def edges(self, end: float | None = None) -> np.ndarray:
        """Split 0 to `end` into equal intervals, with about five episodes or more in each."""
        end = self.x[-1] if end is None else end
        points = np.clip(self.episodes[self.x <= end].sum() // 5, 1, _POINTS)
        return np.linspace(0, end, int(points) + 1)

    def final(self) -> float:
        """The mean score in the last tenth of the run."""
        return float(self.between(self.x[-1] * np.array([0.9, 1.0]))[0])

    def reaches(self, threshold: float) -> float:
        """The end of the first interval whose mean reaches `threshold`; infinity if none does."""
        edges = self.edges()
        return float(np.min(edges[1:][self.between(edges) >= threshold], initial=np.inf))

    def area(self, end: float) -> float:
        """The area under the curve up to `end`, over `end`. It starts at the first score."""
        heights = self.between(np.linspace(0, end, _POINTS + 1))
        return float(np.where(np.isnan(heights), self.score[0], heights).mean())


def band(curves: Sequence[Curve]) -> Arrays:
    """The interquartile mean and its interval, at each point over the runs that have data there."""
    ends = sorted(curve.x[-1] for curve in curves)
    edges = max(curves, key=lambda curve: curve.x[-1]).edges()
    # Runs of one budget end their last episodes a little apart; the curve stops at the first.
    edges *= min(end for end in ends if end >= 0.95 * ends[-1]) / edges[-1] * (1 - 1e-12)
    table = np.stack([curve.between(edges) for curve in curves], 1)
    points = zip(edges[1:], (scores[~np.isnan(scores)] for scores in table), strict=True)
    rows = [(x, *bootstrapped(scores), len(scores)) for x, scores in points if len(scores)]
    return dict(zip(BAND_COLUMNS, np.array(rows).reshape(-1, 5).T, strict=True))
