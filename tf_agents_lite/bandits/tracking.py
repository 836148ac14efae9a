"""What each arm pays now, where arms may change and all may rise or fall together.

A bank of Kalman filters follows the arms' means through the periods. The first takes nothing to
change, and so holds the plain totals. The others let a common level, or each arm, take random steps
of several sizes, and may hand over to one another (an interacting multiple model, Blom and
Bar-Shalom 1988). Their answers are weighed by how well each has foretold the rewards.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tf_agents_lite.bandits.history import Delay, History, Sums, due_pulls, likeliest_delay
from tf_agents_lite.ops.allocation import NUMPY, Noise, noise_of

# fmt: off
# For each filter: the variance of a period's common step and of each arm's own, over that of the
# period's mean reward, and the chance of handing over to it.
_COMMON, _OWN, _CHANCE = np.array([
    [0, 0, 0],
    [0, 0, 0.25],
    [0, 0.15, 0.3], [0, 2, 0.05], [0, 50, 0.03], [0, 3000, 0.03],
    [0.5, 0.1, 0.2], [4, 0.08, 0.1], [50, 0.3, 0.02], [3000, 1, 0.02],
]).T
# fmt: on
_HANDOVER = 0.03  # its chance in each period
_ODDS_OF_CHANGE = 0.2  # before any data
_SURE = 2.0  # the log odds from which a change is reported
_TINY = 1e-9  # of pulls


class Period(NamedTuple):
    """Each part is `[arms]`, or `[periods, arms]`."""

    pulls: np.ndarray  # that have had the time to pay
    means: np.ndarray
    scatter: np.ndarray
    freedom: np.ndarray  # the scatter's degrees


class Track(NamedTuple):
    """The filters after some periods."""

    weights: np.ndarray  # `[filters]`; those after the first add up to 1
    log_odds: float  # that something has changed
    pulls: np.ndarray  # `[filters, arms]`: how many fresh ones the evidence is worth
    means: np.ndarray  # `[filters, arms]`
    level: np.ndarray  # `[filters]`: the common level's variance, over that of one reward
    scatter: np.ndarray  # `[arms]`, within the periods
    freedom: np.ndarray
    noise: Noise
    last: Period
    periods: int = 0
    last_jump: int = 0  # the period after the one in which the arms last changed sharply

    @classmethod
    def start(cls, arms: int) -> "Track":
        zeros, table = np.zeros(arms), np.zeros((len(_CHANCE), arms))
        noise, period = Noise(np.ones(1), np.ones(arms)), Period(zeros, zeros, zeros, zeros)
        log_odds = float(np.log(_ODDS_OF_CHANGE))
        return cls(_CHANCE, log_odds, table, table, 0 * _CHANCE, zeros, zeros, noise, period)

    @property
    def has_changed(self) -> bool:
        return self.log_odds > _SURE

    def estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's mean now, as `(pulls, means)`. Pulls are averaged as logs, so that an arm is
        tried again if it has only perhaps changed."""
        chance = expit(self.log_odds)
        weights = chance * self.weights + (1 - chance) * (_CHANCE == 0)
        pulls = np.exp(weights @ np.log(self.pulls + _TINY)) * (self.pulls[0] > 0)
        return pulls, weights @ self.means


class Tracker:
    """Keeps the filters up with a history. They follow from it, so they are not saved."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._basis: object = None  # what `_closed` was worked out under
        self._closed = self._now = Track.start(0)  # without and with the open period
        self._open: Sums | None = None
        self._delay = Delay(1, 1)

    def now(self) -> Track:
        history = self._history
        *closed, last = history.periods
        if last is self._open:
            return self._now
        if history.holds_back_zeros:
            # A period's conversions and zeros are then of different pulls, so only totals tell.
            totals = self._period_of(functools.reduce(Sums.plus, history.periods))
            self._basis, self._open = None, last
            self._now = advanced(Track.start(len(history.pulls)), totals)
            return self._now
        # With credits, each new period tells more of the delay, which all periods depend on.
        basis = (len(history.pulls), history.is_binary, history.has_credits and len(closed) + 1)
        if basis != self._basis:
            self._basis, self._closed = basis, Track.start(len(history.pulls))
            if history.has_credits:
                known = Sums(*np.stack(closed or [last], 1))
                self._delay = likeliest_delay(known)
        elif not history.has_credits and closed and closed[-1] is self._open:
            self._closed = self._now  # the period that was open has ended as it stood
        done = self._closed.periods
        if history.has_credits:
            periods = [Period(*parts) for parts in zip(*self.periods(), strict=True)][done:]
        else:
            periods = [self._period_of(sums) for sums in history.periods[done:]]
        for period in periods[:-1]:
            self._closed = advanced(self._closed, period)
        self._open, self._now = last, advanced(self._closed, periods[-1])
        return self._now

    def wait(self) -> float:
        """About how many pulls pass before a reward is credited."""
        self.now()
        return self._delay.scale if self._history.has_credits else 0.0

    def periods(self, due: np.ndarray | None = None) -> Period:
        """`[periods, arms]`, as of the last call of `now`. `due` replaces the fitted pulls."""
        table = self._history.table()
        if not self._history.has_credits:
            return self._period_of(table)
        totals = table.rewards + table.credited
        pulls = due_pulls(table, self._delay) if due is None else due
        pulls = np.maximum(pulls, table.credits)  # a stray credit shows that its pull was due
        squares = table.scatter + table.rewards**2 / np.maximum(table.pulls, 1)
        means = totals / np.maximum(pulls, _TINY)
        squares = totals if self._history.is_binary else squares + table.credited_squares
        return Period(pulls, means, (squares - totals * means).clip(0), (pulls - 1).clip(0))

    def _period_of(self, sums: Sums) -> Period:
        means = sums.rewards / np.maximum(sums.pulls, 1)
        if self._history.is_binary:
            return Period(
                sums.pulls, means, sums.rewards * (1 - means), np.maximum(sums.pulls - 1, 0)
            )
        return Period(sums.pulls, means, sums.scatter, np.maximum(sums.entries - 1, 0))


def advanced(track: Track, period: Period) -> Track:
    """The filters after one more period."""
    scatter, freedom = track.scatter + period.scatter, track.freedom + period.freedom
    if (are_totals := period.freedom < period.pulls - 1).any():
        # Totals hide the noise of single rewards, but their steps from period to period show it.
        weights = are_totals * in_common(period.pulls, track.last.pulls)
        scatter = scatter + weights * (period.means - track.last.means) ** 2
        freedom = freedom + (weights > 0)

    # Each filter may have taken over from any of the others, and then the means take their steps.
    weights = (1 - _HANDOVER) * track.weights + _HANDOVER * _CHANCE
    taken = _HANDOVER * _CHANCE / (weights + 1e-300)
    logs = np.log(track.pulls + _TINY)
    pulls = track.pulls * np.exp(taken[:, None] * (track.weights @ logs - logs))
    means = track.means + taken[:, None] * (track.weights @ track.means - track.means)
    size = max(period.pulls.sum(), 1)
    pulls = pulls / (1 + pulls * (_OWN[:, None] / size))
    level = track.level + taken * (track.weights @ track.level - track.level) + _COMMON / size

    errors, evidence = period.means - means, pulls + period.pulls
    gains = period.pulls / (evidence + 1e-300)
    noise = noise_of(evidence[0], means[0] + gains[0] * errors[0], scatter, freedom, NUMPY)
    # Where all rewards are equal, rounding errors must not count as differences.
    noise = Noise(np.maximum(noise.pooled, (1e-10 * period.means.max()) ** 2), noise.ratios)
    surprises = errors - _regression(track.pulls[0], track.means[0], noise.pooled)
    precisions = pulls * gains
    surplus, precision = np.vecdot(precisions, surprises), precisions.sum(1)
    narrowing = 1 + level * precision
    shift = level / narrowing * surplus
    # One rare, large reward is no sign of a change, so the squares are discounted by the period's
    # own variance. The linear terms are not, or the many zeros beside it would look like a fall.
    common = (track.weights @ surprises) ** 2
    own = period.scatter / np.maximum(period.pulls, 1) + common * ~are_totals
    excess = np.maximum(own / noise.pooled, 1)
    misfit = np.vecdot(precisions, surprises**2 - common * (1 - 1 / excess))
    misfit -= shift * surplus * (precision + _TINY) / (precisions @ excess + _TINY)
    widening = np.log(narrowing) + np.log1p(period.pulls / (pulls + _TINY)).sum(1)
    fit = -(misfit / noise.pooled + widening) / 2

    best = fit[1:].max()
    weights = weights * np.exp(np.minimum(fit - best, 0))
    log_odds = track.log_odds + np.log(total := weights.sum()) + best - fit[0]
    weights, periods = weights / total, track.periods + 1
    return Track(
        weights=weights,
        log_odds=log_odds,
        pulls=evidence,
        means=means + shift[:, None] + gains * (errors - shift[:, None]),
        level=level / narrowing,
        scatter=scatter,
        freedom=freedom,
        noise=noise,
        last=period,
        periods=periods,
        last_jump=periods if log_odds > _SURE and weights @ (_OWN > 10) > 0.5 else track.last_jump,
    )


def _regression(pulls: np.ndarray, means: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """How far each mean is expected to move toward the others (DerSimonian and Laird 1986). Arms
    are pulled for their luck too, and its running out must not look like a falling trend."""
    total, means = pulls.sum() + _TINY, means - means[pulls.argmax()]
    scatter = pulls @ (means - pulls @ means / total) ** 2 / noise - np.count_nonzero(pulls) + 1
    shrinkage = 1 / (1 + pulls * np.maximum(scatter, 0) / (total - pulls @ pulls / total + _TINY))
    weights = pulls * shrinkage
    return shrinkage * (weights @ means / (weights.sum() + _TINY) - means)


def in_common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The pulls that the difference of two means is worth, where they rest on so many pulls."""
    return first * second / (first + second + 1e-300)
