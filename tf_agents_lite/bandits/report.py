"""Where a campaign stands: what each arm pays, and whether one has won."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from tf_agents_lite.bandits import sequences
from tf_agents_lite.bandits.arms import Arms
from tf_agents_lite.bandits.classical import Random
from tf_agents_lite.bandits.rule import chance_of_best_gaussian
from tf_agents_lite.bandits.tracking import Period
from tf_agents_lite.logs.labels import Name
from tf_agents_lite.runs.outputs import check_plot_name, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ERROR = 0.05  # the chance that any interval ever misses, and that a wrong winner is ever named
_COLUMNS = ("pulls", "mean", "low", "high", "probability_best", "expected_loss")
_PLOTTED_ARMS = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as a table. Each array has one number for each of `arms`.

    Attributes:
        arms: their names, as in `Bandit.arms`.
        pulls: how many were reported.
        mean: the reward of one pull. If rewards have moved over time, it is the present one.
        low, high: 95% bounds on the means, for all arms and all looks at once.
        probability_best: the posterior chance that the arm is the best in play. It is no reason to
            stop: one who looks often will see it pass 0.95 by luck.
        expected_loss: what a pull is expected to lose if this arm is kept for good.
        winner: the best arm in play, or None until that is known.
        has_changed: whether the rewards have moved over time, for some arms or for all.
        pulls_by_period: `[periods, arms]`.
    """

    arms: list[Name]
    pulls: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    probability_best: np.ndarray
    expected_loss: np.ndarray
    winner: Name | None
    has_changed: bool
    pulls_by_period: np.ndarray

    def __repr__(self) -> str:
        rows, digits = [["arm", *_COLUMNS]], _decimals((self.high - self.low).min())
        for arm, pulls, mean, low, high, chance, loss in zip(
            self.arms, *(getattr(self, name) for name in _COLUMNS), strict=True
        ):
            numbers = [f"{value:,.{digits}f}" for value in (mean, low, high)]
            rows.append(
                [str(arm), f"{pulls:,}", *numbers, f"{chance:.3f}", f"{loss:,.{digits + 1}f}"]
            )
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([x[0].ljust(first), *map(str.rjust, x[1:], widths)]) for x in rows]
        if self.has_changed:
            lines.append("The rewards have moved over time. These are the present means.")
        latest = self.pulls_by_period[-1]
        if self.winner is None and latest.max() > 0.95 * latest.sum():
            lines.append("One arm gets nearly all pulls. To prove a winner, set min_probability.")
        return "\n".join([*lines, self._verdict])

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
            left.text(-0.02, place, str(self.arms[index]), at, parse_math=False)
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
        low, high = sequences.rate_bounds(worth, means, error)
    else:
        low, high = sequences.mean_bounds(worth, means, track.noise, freedom, error)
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
    recent = Period(*(part[track.last_jump :] for part in rule.tracker.periods()))
    is_beaten = sequences.log_evidence(recent, leader, track.noise, freedom) >= -np.log(error)
    has_won = (arms.in_play & (~is_beaten | is_unbounded)).sum() == 1
    return Report(
        arms=list(arms.names),
        pulls=history.pulls.astype(int),
        mean=np.where(history.pulls > 0, means, np.nan),
        low=low,
        high=high,
        probability_best=chances,
        expected_loss=losses,
        winner=arms.names[leader] if has_won else None,
        has_changed=bool(track.has_changed),
        pulls_by_period=history.table().pulls,
    )


def _expected_losses(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """`[A]`: how far each of the Gaussians `[1, A]` is expected to lie below the largest."""
    start, end = (mean - 6 * std).max(), (mean + 6 * std).max()
    points = np.linspace(start, end, 1000)
    below = special.ndtr((points[:, None] - mean) / std).prod(1)
    return np.asarray((end - np.trapezoid(below, points) - mean[0]).clip(0))


def _decimals(width: float) -> int:
    """Enough for two digits of an interval's width."""
    return int(np.clip(1 - np.floor(np.log10(width)), 0, 12)) if 0 < width < np.inf else 2
