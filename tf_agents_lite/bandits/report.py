"""Where a campaign stands: what each arm pays, and whether one has won.

The intervals and the test hold however often one looks, and however the pulls were split. Each
mixes likelihood ratios into a martingale, which by Ville's inequality ever passes `1 / error` with
a chance of at most `error` (Robbins 1970). That is exact for the intervals of rates. The rest take
sums of rewards to be about Gaussian.
"""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from tf_agents_lite.bandits.arguments import Arms
from tf_agents_lite.bandits.classical import Random
from tf_agents_lite.bandits.history import due_pulls_against
from tf_agents_lite.bandits.rule import chance_of_best_gaussian
from tf_agents_lite.bandits.tracking import Period, in_common
from tf_agents_lite.logs.labels import Name
from tf_agents_lite.ops.allocation import Noise
from tf_agents_lite.runs.outputs import check_plot_name, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ERROR = 0.05  # the chance that any interval ever misses, and that a wrong winner is ever named
_COLUMNS = ("pulls", "mean", "low", "high", "probability_best", "expected_loss")
_PLOTTED_ARMS = 10
_UNSEEN = 3  # rewards of the largest size so far: an arm misses so many by luck once in 20 times
_EFFECTS = 2.0 ** np.arange(1, -10, -1)[:, None, None]  # differences, in standard deviations


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as a table. Each array has one number for each of `arms`.

    Attributes:
        arms: their names, as in `Bandit.arms`.
        in_play: False for an arm that was removed.
        pulls: how many were reported.
        mean: the reward of one pull. If rewards have moved over time, it is the present one.
        low, high: 95% bounds on the means, for all arms and all looks at once.
        probability_best: the posterior chance that the arm is the best in play. It is no reason to
            stop: one who looks often will see it pass 0.95 by luck.
        expected_loss: what a pull is expected to lose if this arm is kept for good.
        winner: the best arm in play, or None until that is known.
        doubt: why there is no winner though an arm may seem far ahead, or None.
        has_changed: whether the rewards have moved over time, for some arms or for all.
        pulls_by_period: `[periods, arms]`.
    """

    arms: list[Name]
    in_play: np.ndarray
    pulls: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    probability_best: np.ndarray
    expected_loss: np.ndarray
    winner: Name | None
    doubt: str | None
    has_changed: bool
    pulls_by_period: np.ndarray

    def __repr__(self) -> str:
        rows, digits = [["arm", *_COLUMNS]], _decimals((self.high - self.low).min())
        for arm, pulls, mean, low, high, chance, loss in zip(
            self._labels, *(getattr(self, name) for name in _COLUMNS), strict=True
        ):
            numbers = [f"{value:,.{digits}f}" for value in (mean, low, high)]
            rows.append([arm, f"{pulls:,}", *numbers, f"{chance:.3f}", f"{loss:,.{digits + 1}f}"])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([x[0].ljust(first), *map(str.rjust, x[1:], widths)]) for x in rows]
        if self.has_changed:
            lines.append("The rewards have moved over time. These are the present means.")
        latest = self.pulls_by_period[-1]
        if self.doubt:
            lines.append(self.doubt)
        elif self.winner is None and latest.max() > 0.95 * latest.sum():
            lines.append("One arm gets nearly all pulls. To prove a winner, set min_probability.")
        return "\n".join([*lines, self._verdict])

    @property
    def _labels(self) -> list[str]:
        arms = zip(self.arms, self.in_play, strict=True)
        return [str(arm) if is_in_play else f"{arm} (removed)" for arm, is_in_play in arms]

    @property
    def _verdict(self) -> str:
        return "No winner yet." if self.winner is None else f"The winner is {self.winner}."

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the likeliest arms' intervals, and their shares of the pulls over time.

        Args:
            path: a .png, .pdf or .svg file to write it to.
        """
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter, PercentFormatter

        from tf_agents_lite.runs.fonts import make_legible

        shown = np.sort(np.lexsort((-self.pulls, -self.probability_best))[:_PLOTTED_ARMS])
        colors, places = [f"C{place}" for place in range(len(shown))], np.arange(len(shown))
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        figure.suptitle(self._verdict, parse_math=False)
        left, right = figure.subplots(1, 2)
        left.hlines(places, self.low[shown], self.high[shown], colors, linewidth=2)
        left.scatter(self.mean[shown], places, color=colors)
        left.set_yticks([])  # the text of ticks could not be made legible
        for place, index in enumerate(shown):
            at = {"transform": left.get_yaxis_transform(), "ha": "right", "va": "center"}
            left.text(-0.02, place, self._labels[index], at, parse_math=False)
        left.set(xlabel="mean reward, with its 95% interval", ylim=(len(shown) - 0.5, -0.5))
        left.locator_params("x", nbins=6)
        left.grid(axis="x", alpha=0.3)
        sizes = self.pulls_by_period.sum(1)
        shares = self.pulls_by_period[:, shown].T / np.maximum(sizes, 1)
        steps = np.hstack([shares[:, :1], shares])
        right.stackplot(np.append(0, sizes.cumsum()), steps, colors=colors, step="pre")
        right.set(xlabel="pulls", ylabel="share of the pulls", ylim=(1, 0), xmargin=0)
        right.xaxis.set_major_formatter(EngFormatter(sep=""))
        right.yaxis.set_major_formatter(PercentFormatter(1))
        make_legible(figure)
        if path is not None:
            check_plot_name(path := Path(path).expanduser(), "plot")
            with replacing(path) as file:
                figure.savefig(file, dpi=110, format=path.suffix[1:].lower())
        return figure


def report_of(rule: Random, arms: Arms) -> Report:
    history, track = rule.history, rule.tracker.now()
    error, freedom = ERROR / len(arms), track.freedom.sum()
    pulls, means = track.estimates() if track.has_changed else (track.pulls[0], track.means[0])
    # After a change, the common level is uncertain too.
    worth = pulls / (1 + track.has_changed * pulls * (track.weights @ track.level))
    # Where rewards have no known size, an arm that has never paid may pay rarely and much.
    is_unbounded = (history.rewards == 0) & (not history.is_binary)
    if history.is_binary:
        means = means.clip(0, 1)
        low, high = _rate_bounds(worth, means, error)
    else:
        low, high = _mean_bounds(worth, means, track.noise, freedom, error)
        low, high = np.where(is_unbounded, -np.inf, low), np.where(is_unbounded, np.inf, high)

    # An untried arm counts as one pull at the average. Before any click, the noise is that of one.
    average = pulls @ means / max(pulls.sum(), 1)
    centres = np.where(pulls > 0, means - average, 0)[None, arms.in_play]
    noise = np.maximum(track.noise.pooled, history.is_binary / (pulls.sum() + 4))
    errors = np.sqrt(noise * track.noise.ratios / np.maximum(pulls, 1))[None, arms.in_play]
    chances, losses = np.zeros(len(arms)), np.full(len(arms), np.nan)
    chances[arms.in_play] = chance_of_best_gaussian(centres, errors)[0]
    losses[arms.in_play] = _expected_losses(centres, errors)

    leader = int(chances.argmax())
    rivals = arms.in_play & (np.arange(len(arms)) != leader)
    has_won, doubt = (False, None) if is_unbounded[rivals].any() else _judged(rule, leader, rivals)
    return Report(
        arms=list(arms.names),
        in_play=arms.in_play,
        pulls=history.pulls.astype(int),
        mean=np.where(history.pulls > 0, means, np.nan),
        low=low,
        high=high,
        probability_best=chances,
        expected_loss=losses,
        winner=arms.names[leader] if has_won else None,
        doubt=doubt,
        has_changed=bool(track.has_changed),
        pulls_by_period=history.table().pulls,
    )


def _judged(rule: Random, leader: int, rivals: np.ndarray) -> tuple[bool, str | None]:
    """Whether the `leader` has beaten the `rivals` `[arms]`, and if it only seems to have, why."""
    history, track, periods = rule.history, rule.tracker.now(), rule.tracker.periods()

    def wins(periods: Period, noise: Noise = track.noise, unseen: float = 0.0) -> bool:
        recent = Period(*(part[track.last_jump :] for part in periods))
        evidence = _log_evidence(recent, leader, noise, track.freedom.sum(), unseen)
        return bool((evidence[rivals] >= np.log(len(rivals) / ERROR)).all())

    if not rivals.any():
        return True, None
    if history.holds_back_zeros:
        return False, "Zeros seem to be held back. Update each pull at once, and credit it later."
    if not wins(periods):
        return False, None
    table = history.table()
    if history.has_credits and not wins(rule.tracker.periods(due_pulls_against(table, leader))):
        return False, "One arm leads, but another's rewards may just take longer to come."
    if not history.is_binary and not wins(periods, unseen=_UNSEEN * history.largest):
        return False, "One arm leads, but a few large rewards could still overturn that."
    if history.is_binary and table.rewards[table.entries < table.pulls].any():
        pooled, ratios = track.noise
        excess = _excess_noise(periods, leader, pooled)
        if excess is None or not wins(periods, Noise(excess * pooled, ratios)):
            return False, "One arm leads, but totals need more updates to show how noisy they are."
    return True, None


def _excess_noise(periods: Period, arm: int, variance: np.ndarray) -> float | None:
    """A factor on the `variance` of clicks that covers totals of revenue too: half of a 99% bound,
    from how the differences of `arm` and the others vary between periods. The test has the slack
    for the other half. None if no two periods show that."""
    weights = in_common(periods.pulls[:, [arm]], np.delete(periods.pulls, arm, 1))
    differences = periods.means[:, [arm]] - np.delete(periods.means, arm, 1)
    centres = (weights * differences).sum(0) / (weights.sum(0) + 1e-300)
    freedom = ((weights > 0).sum(0) - 1).clip(0).sum()
    if not freedom:
        return None
    squares = (weights * (differences - centres) ** 2 / variance).sum()
    return max(float(squares / special.chdtri(freedom, 0.99)) / 2, 1)


def _rate_bounds(pulls: np.ndarray, rates: np.ndarray, error: float) -> np.ndarray:
    """`[2, arms]`: the rates that are not `1 / error` times less likely than a uniform mixture."""
    wins, losses = pulls * rates, pulls * (1 - rates)
    least = special.betaln(wins + 1, losses + 1) + np.log(error)
    inside, outside = np.stack([rates, rates]), np.array([[0.0], [1.0]])
    for _ in range(50):
        rate = (inside + outside) / 2
        is_in = special.xlogy(wins, rate) + special.xlog1py(losses, -rate) >= least
        inside, outside = np.where(is_in, rate, inside), np.where(is_in, outside, rate)
    return outside


def _mean_bounds(
    pulls: np.ndarray, means: np.ndarray, noise: Noise, freedom: float, error: float
) -> np.ndarray:
    """`[2, arms]`: by a Gaussian mixture, widened as Student's t for the noise's `freedom`."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        square = freedom * np.expm1(np.log((pulls + 1) / error**2) / freedom)
        radius = np.sqrt(_variances(noise) * (pulls + 1) / pulls**2 * square)
    radius = np.where(np.isnan(radius), np.inf, radius)
    return np.stack([means - radius, means + radius])


def _log_evidence(
    periods: Period, arm: int, noise: Noise, freedom: float, unseen: float
) -> np.ndarray:
    """`[arms]`: the most evidence that there has been that `arm` pays more than each other one,
    were that one given an `unseen` reward more.

    Two arms are compared only within a period, so whatever moves all arms alike cancels.
    """
    pulls, means, scatter, _ = periods
    own_pulls, own_scatter, variances = pulls[:, [arm]], scatter[:, [arm]], _variances(noise)
    weights, differences = in_common(own_pulls, pulls), means[:, [arm]] - means
    share = own_pulls / (own_pulls + pulls + 1e-300)
    lead = (weights * differences).cumsum(0) - unseen
    # The lead's variance, as expected and as it turned out: one rare reward must prove nothing.
    expected = weights * ((1 - share) * variances[arm] + share * variances)
    found = (1 - share) ** 2 * own_scatter + share**2 * scatter
    found += (
        weights * differences**2 * ((1 - share) ** 3 + share**3) * (periods.freedom >= pulls - 1)
    )
    variance = np.maximum(expected.cumsum(0), found.cumsum(0)) + lead**2 / max(freedom, 1)
    bets = _EFFECTS / np.sqrt(noise.pooled)
    evidence = special.logsumexp(bets * lead - bets**2 * variance / 2, 0) - np.log(len(bets))
    return evidence.max(0, initial=0)


def _variances(noise: Noise) -> np.ndarray:
    """Each arm's own, but at least the pooled one: an arm may have missed its rare rewards."""
    return noise.pooled * np.maximum(2 * noise.ratios - 1, 1)


def _expected_losses(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """`[A]`: how far each of the Gaussians `[1, A]` is expected to lie below the largest."""
    start, end = (mean - 6 * std).max(), (mean + 6 * std).max()
    points = np.linspace(start, end, 1000)
    below = special.ndtr((points[:, None] - mean) / std).prod(1)
    return (end - np.trapezoid(below, points) - mean[0]).clip(0)


def _decimals(width: float) -> int:
    """Enough for two digits of an interval's width."""
    return int(np.clip(1 - np.floor(np.log10(width)), 0, 12)) if 0 < width < np.inf else 2
