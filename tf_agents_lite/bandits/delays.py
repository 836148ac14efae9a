"""How many pulls have had the time to pay, where rewards come late.

A credit does not say which pull it is for. But when an arm's traffic rises or falls, its credits
follow, and that lag tells the delay. Each period then counts, in place of its own pulls, those
whose credits were due in it.
"""

from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.history import Sums

# Delays are Weibull. Their scales are shares of the campaign so far; the first is no delay at all.
_SCALES = [1e-9, *np.geomspace(1 / 100, 1, 8)]
_FACTORS = [0.7, 0.8, 0.9, 1.0, 1.12, 1.25, 1.4]  # by which the best of those is refined
_SHAPES = [1.0, 2.5, 8.0, 30.0]  # from exponential to all but fixed
_WAITS = [10.0, 2.0, 1.0, 0.5, 0.25, 0.0]  # since the last pull, in scales
_STRAYS = 0.02  # the share of credits that may come at any time
_EVIDENCE = 3.0  # the gain in log-likelihood for which a wait counts as over or not begun


class Delay(NamedTuple):
    scale: float  # in pulls
    shape: float

    def due(self, table: Sums, wait: float = 0.0, since: int = 0) -> np.ndarray:
        """`[periods, arms]`, from the period `since`: the pulls whose credits fall in each, if the
        last one has lasted another `wait` scales."""
        sizes = table.pulls.sum(1)
        edges = np.append(0, sizes.cumsum())
        starts, edges[-1] = edges[1:] - sizes / 2, edges[-1] + wait * self.scale
        ages = (edges[since:, None] - starts).clip(0) / self.scale
        return np.asarray(-np.diff(np.exp(-(ages**self.shape)), axis=0) @ table.pulls)


def likeliest_delay(table: Sums) -> Delay:
    """Of equally likely delays, the shortest."""

    def fit(delay: Delay) -> float:
        return round(_fit(table, delay.due(table)), 6)

    total = max(table.pulls.sum(), 1)
    rough = max(
        (Delay(total * scale, shape) for scale in _SCALES for shape in _SHAPES[:2]), key=fit
    )
    near = (Delay(rough.scale * factor, shape) for factor in _FACTORS for shape in _SHAPES)
    return max(near, key=fit)


def due_pulls(table: Sums, delay: Delay) -> np.ndarray:
    """`[periods, arms]`. Credits go on when traffic stops, which no count of pulls can show, so
    the last period's length is fitted too. Rewards that came with their pulls need no wait."""
    due = delay.due(table)
    options = [np.vstack([due[:-1], delay.due(table, wait, len(due) - 1)]) for wait in _WAITS]
    fits = np.array([_fit(table, option) for option in options])
    if fits.max() > fits[-1] + _EVIDENCE:
        due = options[fits.argmax()]
    at_once, late = abs(table.rewards).sum(), abs(table.credited).sum()
    late *= table.pulls.sum() / max(due.sum(), 1)  # with those that are still to come
    return np.asarray((at_once * table.pulls + late * due) / (at_once + late))


def _fit(table: Sums, due: np.ndarray) -> float:
    """The Poisson log-likelihood of the credits, where each arm has its own likeliest rate."""
    shares = (1 - _STRAYS) * due / (due.sum(0) + 1e-12) + _STRAYS / len(due)
    return float((table.credits * np.log(shares)).sum())
