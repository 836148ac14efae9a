"""What a `Bandit` asks of the rule that it follows, and ways to turn beliefs into choices."""

import abc
import collections
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tf_agents_lite.logs.columns import Rows
from tf_agents_lite.spaces import Arrays

MAX_ARMS = 1000
MAX_MAGNITUDE = 1e30  # of a feature or a reward
TAIL = 1e-6  # the probability beyond each end of a posterior that `chance_of_best` leaves out
_GRID = np.linspace(0, 1, 33)


class Rule(abc.ABC):
    """Learns from pulls and splits the next ones among the arms. Its inputs are already checked.

    `type(rule)(arms, **rule.options)`, and then `restore(rule.state())`, make a copy. A rule is
    contextual if its options have `features`; any other is asked about one row of no features.
    """

    options: dict[str, Any]  # as JSON
    arrays: Arrays  # what it has learned, each `[arms, ...]` and zero for an arm never pulled

    @abc.abstractmethod
    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """Return `[N, A]`, for `context` `[N, features]` and the indices `[A]` of arms in play."""

    def batch_probabilities(self, context: np.ndarray, arms: np.ndarray, count: int) -> np.ndarray:
        """`probabilities`, where `count` pulls are chosen before any of their rewards is known."""
        return self.probabilities(context, arms)

    def probabilities_among(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None = None
    ) -> np.ndarray:
        """`[N, arms]`, where each row has its own arms `allowed` `[N, arms]`. With a `count`, the
        rows are part of a batch of that size."""
        chances, rows_of = np.zeros(allowed.shape), collections.defaultdict(list)
        if (allowed == allowed[0]).all():
            rows_of[b""] = list(range(len(allowed)))
        else:
            for row, mask in enumerate(allowed):
                rows_of[mask.tobytes()].append(row)
        for rows in rows_of.values():
            arms = allowed[rows[0]].nonzero()[0]
            own = context[rows if context.shape[1] else rows[:1]]
            chances[np.array(rows)[:, None], arms] = (
                self.batch_probabilities(own, arms, count)
                if count
                else self.probabilities(own, arms)
            )
        return chances

    @abc.abstractmethod
    def update(
        self, context: Rows, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        """Learn from N pulls, or N totals of `counts` pulls. Or raise `InputError` and change
        nothing."""

    @abc.abstractmethod
    def credit(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Give rewards to N pulls that `update` was told had none."""

    def add_arm(self) -> None:
        for name, array in self.arrays.items():
            self.arrays[name] = np.concatenate([array, np.zeros_like(array[:1])])

    def state(self) -> Arrays:
        return dict(self.arrays)

    def restore(self, state: Arrays) -> None:
        self.arrays = {name: state[name].reshape(old.shape) for name, old in self.arrays.items()}


def best_of(scores: np.ndarray) -> np.ndarray:
    """Probabilities `[..., A]` that are shared equally among the highest `scores`."""
    is_best = np.isclose(scores, scores.max(-1, keepdims=True), rtol=1e-12, atol=0)
    return np.asarray(is_best / is_best.sum(-1, keepdims=True))


def within_batch(
    chances: np.ndarray,
    pulls: np.ndarray,
    count: int,
    sampled: Callable[[], np.ndarray],
    planned: int = 1,
) -> np.ndarray:
    """Adapt to a batch of `count` pulls the `chances` `[N, A]` of a rule that expects to see the
    rewards after every `planned` pulls.

    The rule's choice of an arm stands until it has added a tenth to the arm's `pulls` `[A]`, since
    so few could hardly change its mind. The rest go by Thompson sampling, which `sampled` gives.
    If `pulls` is `[N, A]`, each row is a campaign of its own.
    """
    wanted = count * (chances if pulls.ndim == 2 else chances.mean(0))
    kept = np.minimum(1, np.maximum(planned, pulls / 10) / np.maximum(wanted, 1))
    if (kept == 1).all():
        return chances
    chances = chances * kept
    return np.asarray(chances + (1 - chances.sum(1, keepdims=True)).clip(0) * sampled())


def chance_of_best(
    cdf: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The chance `[N, A]` that each of A independent draws is the largest: Thompson sampling's.

    The largest draw has the distribution `prod_a F_a(x)`. Its probability in each cell of a grid
    is shared among the arms in proportion to the rise of their `log F_a` across that cell.

    Args:
        cdf: gives `F_a(x)` `[N, A, G]` of points `[N, 1, G]`.
        low, high: `[N, A]`, each distribution's quantiles at `TAIL` and `1 - TAIL`.
    """
    # A narrow distribution can matter only near the start, so the cells widen from there.
    start, end = low.max(1, keepdims=True), high.max(1, keepdims=True)
    narrowest = np.where(high >= start, high - low, np.inf).min(1, keepdims=True).clip(1e-100)
    points = start + narrowest * np.expm1(_GRID * np.log1p((end - start) / narrowest))
    log_cdf = np.log(np.maximum(cdf(points[:, None]), TAIL))
    rises = np.maximum(np.diff(log_cdf), 0) + 1e-300
    cells = np.diff(np.exp(log_cdf.sum(1, keepdims=True))).clip(1e-12)
    chances = (rises / rises.sum(1, keepdims=True) * cells).sum(2)
    return np.asarray(chances / chances.sum(1, keepdims=True))


def chance_of_best_gaussian(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """`chance_of_best` of Gaussians, each argument `[N, A]`."""
    reach = -special.ndtri(TAIL) * std
    return chance_of_best(
        lambda x: special.ndtr((x - mean[..., None]) / std[..., None]), mean - reach, mean + reach
    )
