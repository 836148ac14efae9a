"""What a `Bandit` asks of the rule that it follows, and ways to turn beliefs into choices."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_agents_lite.logs.columns import Rows, rows_of
from tf_agents_lite.spaces import Arrays

MAX_ARMS = 1000
TAIL = 1e-6  # the probability beyond each end of a posterior that `chance_of_best` leaves out
_GRID = np.linspace(0, 1, 33)


class Evidence(NamedTuple):
    """Rows to learn from. Each field but the first is `[N]`."""

    context: Rows  # [N, D]
    arms: np.ndarray
    rewards: np.ndarray  # of one pull
    weights: np.ndarray  # how many pulls a row is worth
    # The part of its weight that tells nothing of the noise, where the reward is a mean of several.
    averaged: np.ndarray

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(rows_of(self.context, rows), *(field[rows] for field in self[1:]))


class Pulls(NamedTuple):
    """N checked pulls. With `counts`, each reward is the total of so many."""

    context: Rows  # [N, D]
    arms: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray | None = None

    def evidence(self) -> Evidence:
        rows = Evidence(*self[:3], np.ones(len(self.arms)), np.zeros(len(self.arms)))
        if self.counts is None:
            return rows
        indices, rewards, counts, are_means = groups_of(self.rewards, self.counts)
        averaged = are_means * (counts - 1)
        return rows.take(indices)._replace(rewards=rewards, weights=counts, averaged=averaged)


@dataclasses.dataclass(eq=False)
class Rule(abc.ABC):
    """Learns from pulls and splits the next ones among the arms. Its inputs are already checked.

    A subclass's fields are its options, which a saved bandit holds as JSON beside its `state`.
    """

    arms: int

    @property
    def options(self) -> dict[str, object]:
        values = {x.name: getattr(self, x.name) for x in dataclasses.fields(self)[1:]}
        return {name: value for name, value in values.items() if value is not None}

    @abc.abstractmethod
    def probabilities(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None
    ) -> np.ndarray:
        """`[N, arms]`, for `context` `[N, D]` and the arms `allowed` `[N, arms]`. With a `count`,
        so many pulls are chosen before any of their rewards is known."""

    @abc.abstractmethod
    def update(self, pulls: Pulls) -> None:
        """Learn from them, or raise `InputError` and change nothing."""

    @abc.abstractmethod
    def credit(self, late: Evidence) -> None:
        """Give rewards to pulls that `update` was told had none."""

    @abc.abstractmethod
    def pulls(self) -> np.ndarray:
        """`[arms]`: how many it has learned from."""

    @abc.abstractmethod
    def add_arm(self) -> None: ...

    @abc.abstractmethod
    def state(self) -> Arrays:
        """What it has learned. Later changes must leave these arrays as they are."""

    @abc.abstractmethod
    def restore(self, state: Arrays) -> None: ...


def are_clicks(totals: np.ndarray, counts: np.ndarray | float) -> bool:
    """Whether each total could be the sum of so many rewards of 0 or 1."""
    return bool((totals == np.minimum(np.abs(np.rint(totals)), counts)).all())


def groups_of(
    totals: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Totals `[N]` as M groups of pulls. Those of clicks are split into the clicks and the rest.

    Returns each group's row, the reward of one of its pulls and their number, each `[M]`, and
    whether those rewards are only means.
    """
    if not are_clicks(totals, counts):
        (rows,) = counts.nonzero()
        return rows, totals[rows] / counts[rows], counts[rows], True
    split = np.column_stack([counts - totals, totals])
    rows, rewards = split.nonzero()
    return rows, rewards.astype(float), split[rows, rewards], False


def best_of(scores: np.ndarray) -> np.ndarray:
    """Probabilities `[..., A]` that are shared equally among the highest `scores`."""
    is_best = np.isclose(scores, scores.max(-1, keepdims=True), rtol=1e-12, atol=0)
    return is_best / is_best.sum(-1, keepdims=True)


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
    return chances + (1 - chances.sum(1, keepdims=True)).clip(0) * sampled()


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
    return chances / chances.sum(1, keepdims=True)


def chance_of_best_gaussian(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """`chance_of_best` of Gaussians, each argument `[N, A]`."""
    reach = -special.ndtri(TAIL) * std
    return chance_of_best(
        lambda x: special.ndtr((x - mean[..., None]) / std[..., None]), mean - reach, mean + reach
    )
