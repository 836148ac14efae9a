"""The pulls of a campaign without contexts: summed over periods, and whose rewards are due."""

import math
from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.rule import are_clicks
from tf_agents_lite.spaces import Arrays

# A period ends once it holds so many pulls, and this share of those before it. So the file grows
# only with the logarithm of the pulls.
_LEAST_PULLS, _LEAST_SHARE = 50, 1 / 32
ALL_PAID = 50  # so many pulls that all paid suggest that the failures are held back
_UNLIKELY = 300  # to one
# Delays are Weibull. Their scales are shares of the campaign so far; the first is no delay at all.
_SCALES = [1e-9, *np.geomspace(1 / 100, 1, 8)]
_FACTORS = [0.7, 0.8, 0.9, 1.0, 1.12, 1.25, 1.4]  # by which the best of those is refined
_SHAPES = [1.0, 2.5, 8.0, 30.0]  # from exponential to all but fixed
_WAITS = [10.0, 2.0, 1.0, 0.5, 0.25, 0.0]  # since the last pull, in scales
_STRAYS = 0.02  # the share of credits that may come at any time
_EVIDENCE = 3.0  # the gain in log-likelihood that rules out a wait or a delay
_OWN_SCALES = np.geomspace(1 / 300, 10, 29)  # of the delays that one arm may have


class Sums(NamedTuple):
    """Each part is `[arms]`, or `[periods, arms]`."""

    pulls: np.ndarray
    rewards: np.ndarray
    scatter: np.ndarray  # squared deviations from the arm's mean, as far as the entries show them
    entries: np.ndarray  # of `update`: fewer than the pulls where it was given totals
    credits: np.ndarray  # how many came in this period, whenever their pulls were
    credited: np.ndarray  # their sum
    credited_squares: np.ndarray

    def plus(self, later: "Sums") -> "Sums":
        """The scatter is merged as by Chan et al., so a large offset loses no digits.

        The credits of `later` are dropped.
        """
        pulls = self.pulls + later.pulls
        cross = self.rewards * later.pulls - later.rewards * self.pulls
        between = cross**2 / np.maximum(self.pulls * later.pulls * pulls, 1)
        scatter = self.scatter + later.scatter + between
        entries = self.entries + later.entries
        return Sums(pulls, self.rewards + later.rewards, scatter, entries, *self[4:])


class History:
    """It knows no clock: time is the order of the updates, and is measured in pulls."""

    def __init__(self, arms: int) -> None:
        self.periods = [Sums(*np.zeros((len(Sums._fields), arms)))]  # the last is still open
        self.pulls, self.rewards = np.zeros((2, arms))  # in all, with the credits
        self._could_be_clicks, self._has_price = True, False
        self.has_credits = False
        self.largest = 0.0  # how far a reward has been from the mean of all
        self.batch = 1.0  # about how many pulls an update brings

    @property
    def is_binary(self) -> bool:
        """Whether, as far as can be told, every pull paid 0 or 1."""
        return self._could_be_clicks and not self._has_price

    @property
    def holds_back_zeros(self) -> bool:
        """Whether every pull of the first period paid 1, though most pulls have paid 0."""
        first = self.periods[0]
        if self.has_credits or not first.rewards.sum() == first.pulls.sum() >= ALL_PAID:
            return False
        return self.is_binary and self.rewards.sum() < self.pulls.sum() / 2

    def add(self, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray | None) -> None:
        size, last = len(self.pulls), self.periods[-1]
        weights = 1.0 if counts is None else counts
        entries = np.bincount(arms, None, size).astype(float)
        pulls = entries if counts is None else np.bincount(arms, counts, size)
        totals = np.bincount(arms, rewards, size)
        errors = rewards - weights * (totals / np.maximum(pulls, 1))[arms]
        scatter = np.bincount(arms, errors**2 / weights, size)
        new = Sums(pulls, totals, scatter, entries, *np.zeros((3, size)))
        held = last.pulls.sum()
        is_full = held >= max(_LEAST_PULLS, _LEAST_SHARE * (self.pulls.sum() - held))
        # One batch may come in a call for each arm, so only an arm that comes again ends a period.
        if is_full and last.pulls @ pulls:
            self.periods.append(new)
        else:
            self.periods[-1] = last.plus(new)
        self.pulls, self.rewards = self.pulls + pulls, self.rewards + totals
        mean = self.rewards.sum() / max(self.pulls.sum(), 1)
        self.largest = abs(rewards / weights - mean).max(initial=self.largest)
        self._could_be_clicks = self._could_be_clicks and are_clicks(rewards, weights)
        if self._could_be_clicks and (counts is not None or self._has_price):
            self._has_price = _are_multiples_of_a_price(self.periods)
        self.batch = max(float(pulls.sum()), 0.8 * self.batch)

    def credit(self, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray) -> None:
        """So many pulls have each paid such a reward."""
        size, last = len(self.pulls), self.periods[-1]
        gains = [np.bincount(arms, counts * x, size) for x in (rewards != 0, rewards, rewards**2)]
        self.periods[-1] = Sums(*last[:4], *np.add(last[4:], gains))
        self.rewards, self.largest = self.rewards + gains[1], abs(rewards).max(initial=self.largest)
        self._could_be_clicks &= are_clicks(rewards, 1.0) and are_clicks(self.rewards, self.pulls)
        self.has_credits |= bool(rewards.any())

    def add_arm(self) -> None:
        self.restore(self.state() | {"periods": np.pad(self.periods, [(0, 0), (0, 0), (0, 1)])})

    def table(self) -> Sums:
        """`[periods, arms]`."""
        return Sums(*np.stack(self.periods, 1))

    def state(self) -> Arrays:
        flags = {"is_binary": np.array(self._could_be_clicks), "batch": np.array(self.batch)}
        return {"periods": np.array(self.periods), "largest": np.array(self.largest), **flags}

    def restore(self, state: Arrays) -> None:
        self.periods = [Sums(*period) for period in state["periods"]]
        table = self.table()
        self.pulls, self.rewards = table.pulls.sum(0), (table.rewards + table.credited).sum(0)
        self._could_be_clicks, self.batch = bool(state["is_binary"]), float(state["batch"])
        self._has_price = self._could_be_clicks and _are_multiples_of_a_price(self.periods)
        self.has_credits, self.largest = bool(table.credits.any()), float(state["largest"])


def _are_multiples_of_a_price(periods: list[Sums]) -> bool:
    """Whether whole totals share a divisor that counts of clicks would hardly share by chance."""
    count = divisor = 0
    for sums in periods:
        totals = sums.rewards[(sums.rewards > 0) & (sums.entries < sums.pulls)].astype(np.int64)
        count, divisor = count + len(totals), math.gcd(divisor, *totals.tolist())
        if divisor == 1:
            return False
    if count < 2 or (len(periods) <= 2 and not any((x.pulls % divisor).any() for x in periods)):
        return False  # too few to tell, or a short table of round figures
    return count * math.log(divisor) > math.log(_UNLIKELY)


class Delay(NamedTuple):
    """Of credits.

    A credit does not say which pull it is for. But when an arm's traffic rises or falls, its
    credits follow, and that lag tells the delay. Each period then counts, in place of its own
    pulls, those whose credits were due in it.
    """

    scale: float  # in pulls
    shape: float

    def due(self, table: Sums, wait: float = 0.0, since: int = 0) -> np.ndarray:
        """`[periods, arms]`, from the period `since`: the pulls whose credits fall in each, if the
        last one has lasted another `wait` scales."""
        sizes = table.pulls.sum(1)
        edges = np.append(0, sizes.cumsum())
        starts, edges[-1] = edges[1:] - sizes / 2, edges[-1] + wait * self.scale
        ages = (edges[since:, None] - starts).clip(0) / self.scale
        return -np.diff(np.exp(-(ages**self.shape)), axis=0) @ table.pulls


def likeliest_delay(table: Sums) -> Delay:
    """Of equally likely delays, the shortest."""

    def fit(delay: Delay) -> float:
        return round(float(_fit(table, delay.due(table)).sum()), 6)

    total = max(table.pulls.sum(), 1)
    rough = max(
        (Delay(total * scale, shape) for scale in _SCALES for shape in _SHAPES[:2]), key=fit
    )
    near = (Delay(rough.scale * factor, shape) for factor in _FACTORS for shape in _SHAPES)
    return max(near, key=fit)


def due_pulls(table: Sums, delay: Delay, by_arm: bool = False) -> np.ndarray:
    """`[periods, arms]`. Credits go on when traffic stops, which no count of pulls can show, so
    the last period's length is fitted too. Rewards that came with their pulls need no wait."""
    due = delay.due(table)
    options = [np.vstack([due[:-1], delay.due(table, wait, len(due) - 1)]) for wait in _WAITS]
    fits = np.array([_fit(table, option).sum() for option in options])
    if fits.max() > fits[-1] + _EVIDENCE:
        due = options[fits.argmax()]
    axis = 0 if by_arm else None
    at_once, late = abs(table.rewards).sum(axis), abs(table.credited).sum(axis)
    late *= table.pulls.sum(axis) / np.maximum(due.sum(axis), 1)  # with those still to come
    return due + at_once / (at_once + late + 1e-300) * (table.pulls - due)


def due_pulls_against(table: Sums, leader: int) -> np.ndarray:
    """As `due_pulls`, where each arm has a delay of its own. Of those that its credits allow, the
    `leader` has the shortest, and the others have the longest."""
    delays = [Delay(table.pulls.sum() * x, shape) for x in _OWN_SCALES for shape in _SHAPES]
    dues = np.array([due_pulls(table, delay, by_arm=True) for delay in delays])
    fits, arms = np.array([_fit(table, due) for due in dues]), np.arange(dues.shape[2])
    totals = np.where(arms == leader, 1, -1) * dues.sum(1)
    chosen = np.where(fits > fits.max(0) - _EVIDENCE, totals, -np.inf).argmax(0)
    return dues[chosen, :, arms].T


def _fit(table: Sums, due: np.ndarray) -> np.ndarray:
    """`[arms]`: the Poisson log-likelihood of each one's credits, at its likeliest rate."""
    shares = (1 - _STRAYS) * due / (due.sum(0) + 1e-12) + _STRAYS / len(due)
    return (table.credits * np.log(shares)).sum(0)
