"""Rules without a context. `Bandit` serves them for one campaign, and `eval` plays them on many."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tf_agents_lite.bandits import gittins
from tf_agents_lite.bandits.history import ALL_PAID, History, Sums
from tf_agents_lite.bandits.rule import (
    TAIL,
    Evidence,
    Pulls,
    Rule,
    are_clicks,
    best_of,
    chance_of_best,
    chance_of_best_gaussian,
    within_batch,
)
from tf_agents_lite.bandits.tracking import Tracker
from tf_agents_lite.config.priors import matching_beta, read_prior
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.spaces import Arrays

# Many campaigns split a batch by draws, each for at most this share of all pulls so far.
_FINEST_SHARE = 1 / 256
_CONTRADICTION = 0.01  # a prior under which the best arms are less likely than this is dropped
_PRETENDED_PULLS = 4  # at the arms' average, in what UCB1 expects of an arm during a batch


class Tally(NamedTuple):
    """What a rule knows of N campaigns. Arrays are `[N, arms]`."""

    pulls: np.ndarray
    rewards: np.ndarray  # summed
    spent: np.ndarray  # `[N, 1]`: all pulls so far
    mask: np.ndarray | bool = True  # the arms that are available
    random: np.random.Generator | None = None  # if given, draws stand in for integrals
    arms: np.ndarray | slice = slice(None)  # which of the rule's arms these are

    def best_of(self, scores: np.ndarray) -> np.ndarray:
        return best_of(np.where(self.mask, scores, -np.inf))

    def by_draws(self, draw: Callable[[np.random.Generator], np.ndarray], count: int) -> np.ndarray:
        """The shares of `count` pulls, each of which goes to the arm with the highest draw."""
        assert self.random is not None
        draws = min(count, math.ceil(count / (self.spent.max() + count) / _FINEST_SHARE))
        return np.asarray(sum(self.best_of(draw(self.random)) for _ in range(draws)) / draws)


@dataclasses.dataclass(eq=False)
class Random(Rule):
    """Splits the pulls equally. The other rules build on its history."""

    def __post_init__(self) -> None:
        self.history = History(self.arms)
        self.tracker = Tracker(self.history)

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        """How each campaign splits its next `count` pulls, `[N, arms]`."""
        return tally.best_of(np.zeros(tally.pulls.shape))

    def probabilities(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None
    ) -> np.ndarray:
        masks, rows = allowed[:1], np.zeros(len(allowed), int)
        if (allowed != masks).any():
            masks, rows = np.unique(allowed, axis=0, return_inverse=True)
        pulls, rewards = self.history.pulls[None], self.history.rewards[None]
        chances, spent = np.zeros(masks.shape), pulls.sum(1, keepdims=True)
        for own, arms in zip(chances, map(np.flatnonzero, masks), strict=True):
            tally = Tally(pulls[:, arms], rewards[:, arms], spent, arms=arms)
            own[arms] = self.chances(tally, count or 1)[0]
        return chances[rows]

    def update(self, pulls: Pulls) -> None:
        self._check(pulls.rewards, 1.0 if pulls.counts is None else pulls.counts)
        history, before = self.history, self.history.pulls.sum()
        history.add(pulls.arms, pulls.rewards, pulls.counts)
        if before < ALL_PAID <= history.pulls.sum() == history.rewards.sum() and history.is_binary:
            notice(
                "Every pull so far has paid 1. If conversions come before you know which pulls "
                "failed, that misleads the bandit: update each pull at once with 0, and credit its "
                "conversion when it comes."
            )

    def credit(self, late: Evidence) -> None:
        gains = np.bincount(late.arms, late.weights * late.rewards, self.arms)
        self._check(late.rewards, 1.0)
        self._check(self.history.rewards + gains, self.history.pulls)
        self.history.credit(late.arms, late.rewards, late.weights)

    def pulls(self) -> np.ndarray:
        return self.history.pulls

    def add_arm(self) -> None:
        self.arms += 1
        self.history.add_arm()

    def state(self) -> Arrays:
        return self.history.state()

    def restore(self, state: Arrays) -> None:
        self.history.restore(state)

    def _check(self, totals: np.ndarray, counts: np.ndarray | float) -> None:
        """Raise `InputError` unless the rule takes such sums of so many rewards."""


@dataclasses.dataclass(eq=False)
class PriorRule(Random):
    """A rule that may have a prior. It drops one that the data contradict, unless it `keeps_prior`,
    since a new arm would never be tried where the prior says that none can be as good."""

    prior: object = None
    keeps_prior: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        kind, numbers = read_prior(self.prior)
        self.gaussian = numbers.tolist() if kind == "gaussian" else None
        self.beta = matching_beta(*read_prior(None if self.gaussian else self.prior))
        self.known_noise: float | None = None  # the standard deviation of Gaussian rewards

    def contradicts_prior(self, tally: Tally) -> np.ndarray:
        """`[N, 1]`: whether, for some k, k arms are better than the prior's k best would be."""
        if self.keeps_prior or self.prior is None:
            return np.zeros(tally.spent.shape, bool)
        pulls, rewards = tally.pulls, tally.rewards
        if self.gaussian:
            low = (rewards - 2 * np.sqrt(self._noise_variance() * pulls)) / np.maximum(pulls, 1)
            above = np.where(pulls, special.ndtr((self.gaussian[0] - low) / self.gaussian[1]), 1)
        else:
            low = special.betaincinv(rewards.clip(1e-3), (pulls - rewards).clip(0) + 1, 0.025)
            above = 1 - special.betainc(*self.beta, low)
        ranks = np.arange(1, pulls.shape[1] + 1)
        chances = special.betainc(ranks, ranks[::-1], np.sort(above))
        return chances.min(1, keepdims=True) < _CONTRADICTION

    def _noise_variance(self) -> float:
        """Of a Gaussian arm's rewards: as stated, or pooled, with the prior's variance mixed in."""
        if self.known_noise:
            return self.known_noise**2
        sums = functools.reduce(Sums.plus, self.history.periods)
        scatter, entries = sums.scatter, sums.entries
        if self.history.has_credits:
            squares = sum(period.credited_squares for period in self.history.periods)
            shift = (sums.rewards**2 - self.history.rewards**2) / np.maximum(sums.pulls, 1)
            scatter, entries = (scatter + squares + shift).clip(0), sums.pulls
        assert self.gaussian
        return float((self.gaussian[1] ** 2 + scatter.sum()) / (1 + (entries - 1).clip(0).sum()))


class Greedy(PriorRule):
    """Pulls each arm once, and then the one with the best average, or the best posterior mean if
    there is a `prior`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.beta = (0.0, 0.0) if self.prior is None else matching_beta(*read_prior(self.prior))

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        return tally.best_of(np.where(tally.pulls == 0, np.inf, self._means(tally)))

    def _means(self, tally: Tally) -> np.ndarray:
        a, b = (x * ~self.contradicts_prior(tally) for x in self.beta)
        return (a + tally.rewards) / (a + b + np.maximum(tally.pulls, 1))


@dataclasses.dataclass(eq=False)
class EpsilonGreedy(Greedy):
    """Spreads a share `epsilon` of the pulls over all arms, and is greedy with the rest."""

    epsilon: float = 0.1

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        even = Random.chances(self, tally, count)
        return self.epsilon * even + (1 - self.epsilon) * super().chances(tally, count)


class UCB1(Greedy):
    """Adds `sqrt(2 ln t / n)` to each mean, which suits rewards in [0, 1] (Auer et al. 2002)."""

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        pulls, means = tally.pulls, self._means(tally)
        if count > 1:
            return self._levelled(tally, means, count)
        bonus = np.sqrt(2 * np.log(np.maximum(tally.spent, 1)) / np.maximum(pulls, 1))
        return tally.best_of(np.where(pulls == 0, np.inf, means + bonus))

    def _levelled(self, tally: Tally, means: np.ndarray, count: int) -> np.ndarray:
        """As if each pull paid what is expected: they bring the highest bounds to one level."""
        pulls, width = tally.pulls, 2 * np.log(tally.spent + count)
        average = np.vecdot(pulls, means)[:, None] / np.maximum(pulls.sum(1, keepdims=True), 1)
        means = np.where(
            tally.mask, pulls * (means - average) / (pulls + _PRETENDED_PULLS), -np.inf
        )
        gaps = means.max(1, keepdims=True) - means
        low, high = 0 * width, np.sqrt(width * pulls.shape[1] / count)  # the level, over the best
        for _ in range(40):
            level = (low + high) / 2
            is_low = (width / (level + gaps) ** 2 - pulls).clip(0).sum(1, keepdims=True) > count
            low, high = np.where(is_low, level, low), np.where(is_low, high, level)
        extra = (width / (low + gaps) ** 2 - pulls).clip(0)
        return extra / extra.sum(1, keepdims=True)


class Thompson(PriorRule):
    """Pulls each arm with the chance that it is the best. Rewards lie in [0, 1], unless the prior
    is `{"gaussian": [mean, std]}`."""

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        pulls, rewards, is_dropped = tally.pulls, tally.rewards, self.contradicts_prior(tally)
        if self.gaussian:
            (mean, std), noise = self.gaussian, self._noise_variance()
            # In place of a dropped prior, one that is wide enough to reach every arm.
            reach = abs(rewards - mean * pulls) / np.maximum(pulls, 1)
            std = std + is_dropped * reach.max(1, keepdims=True)
            precision = std**-2 + pulls / noise
            belief = (mean / std**2 + rewards / noise) / precision, precision**-0.5
            if tally.random:
                return tally.by_draws(lambda random: random.normal(*belief), count)
            return chance_of_best_gaussian(*belief)
        a, b = (np.where(is_dropped, 1, x) for x in self.beta)
        a, b = (a + rewards).clip(1e-3), (b + pulls - rewards).clip(1e-3)
        if tally.random:
            return tally.by_draws(lambda random: random.beta(a, b), count)
        low, high = special.betaincinv(a, b, TAIL), special.betaincinv(a, b, 1 - TAIL)
        return chance_of_best(lambda x: special.betainc(a[..., None], b[..., None], x), low, high)

    def _check(self, totals: np.ndarray, counts: np.ndarray | float) -> None:
        means = totals / np.maximum(counts, 1)
        if not self.gaussian and (outside := means[(means < 0) | (means > 1)]).size:
            raise InputError(
                f"A reward of {outside[0]:g} is outside [0, 1]. For such rewards, leave out the "
                'rule, or give Thompson sampling a prior of the form {"gaussian": [mean, std]}.'
            )


@dataclasses.dataclass(eq=False)
class FiniteHorizon(Thompson):
    """A rule that plans for `horizon` pulls under a prior. After them, or where the data contradict
    the prior, it goes by Thompson sampling."""

    horizon: int = 100
    batch = 1  # the pulls that it expects to choose at once
    _has_said_so = False

    def chances(self, tally: Tally, count: int) -> np.ndarray:
        sampled = functools.partial(super().chances, tally, count)
        if tally.spent.max() < self.horizon:
            planned = within_batch(self._planned(tally), tally.pulls, count, sampled, self.batch)
            is_dropped = self.contradicts_prior(tally)
            return np.where(is_dropped, sampled(), planned) if is_dropped.any() else planned
        if not self._has_said_so:
            notice(
                f"The horizon of {self.horizon:,} pulls is over. From here on, the bandit goes by "
                "Thompson sampling."
            )
            self._has_said_so = True
        return sampled()

    @abc.abstractmethod
    def _planned(self, tally: Tally) -> np.ndarray:
        """The chances `[N, arms]` within the horizon."""


class Gittins(FiniteHorizon):
    """Pulls the arm with the highest Gittins index for what is left of the horizon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gaussian or self.horizon > gittins.MAX_PULLS:
            raise InputError(
                f"gittins needs a prior over rates, and a horizon of at most {gittins.MAX_PULLS} "
                "pulls. Use thompson instead."
            )

    def _planned(self, tally: Tally) -> np.ndarray:
        table = gittins.gittins_indices(self.beta, self.horizon)[-1 - int(tally.spent.max())]
        wins = tally.rewards.astype(int)
        return tally.best_of(table[wins, tally.pulls.astype(int) - wins])

    def _check(self, totals: np.ndarray, counts: np.ndarray | float) -> None:
        if not are_clicks(totals, counts):
            raise InputError("gittins takes rewards of 0 or 1, and at most one for each pull.")
