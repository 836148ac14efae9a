"""Figures, each with its numbers as CSV. They are drawn without pyplot,
so a host program's own figures are left alone."""

import csv
import io
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from tf_agents_lite.analysis.curves import BAND_COLUMNS
from tf_agents_lite.data import COST
from tf_agents_lite.errors import decimals
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.fonts import make_legible
from tf_agents_lite.runs.outputs import replacing, unused_name
from tf_agents_lite.spaces import Arrays

_POINTS = 100
_WIDEST_RANGE = 8  # of a linear axis of costs, in limits


def draw_learning_curves(
    episodes_csv: Path, output: Path, title: str, cost_limit: float | None = None
) -> None:
    """Draw one run's return, and its cost, regret or episode length, to `output`."""
    columns = read_episodes(episodes_csv)
    numbers: Arrays = {}
    figure, panels = new_figure(title, (10, 3.8), 2)
    figure.set_layout_engine(None)  # fixed margins are quicker, and every run waits for this
    figure.subplots_adjust(0.075, 0.14, 0.98, 0.9, wspace=0.22)
    # Rivals' returns may always add up to 0, and then the first seat's says more.
    paid = (name for name, x in columns.items() if name.startswith("return") and x.any())
    names = (next(paid, "return"), next(x for x in (COST, "regret", "length") if x in columns))
    for axes, name in zip(panels, names, strict=True):
        axes.set(xlabel="steps", ylabel=f"episode {name}")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))  # long numbers would overlap
        if not len(columns["step"]):
            axes.text(0.5, 0.5, "no episode finished", ha="center")
            continue
        steps, weights = columns["step"], columns["episodes"]
        dots = {"markersize": 2, "alpha": 0.15} if len(steps) > 300 else {"alpha": 0.6}
        axes.plot(steps, columns[name], ".", color="C0", label="episodes", **dots)
        bins = (steps / steps[-1] * min(_POINTS, len(steps) / 5)).astype(int)
        counts = np.bincount(bins, weights)
        x = np.bincount(bins, weights * steps)[counts > 0] / counts[counts > 0]
        y = np.bincount(bins, weights * columns[name])[counts > 0] / counts[counts > 0]
        axes.plot(x, y, color="C1", label="mean")
        if name == COST and cost_limit is not None:
            _draw_limits(axes, [cost_limit], y)
        axes.legend(fontsize="small")
        numbers |= {"step": x, name: y}
    save_figure(figure, output, numbers, output.with_suffix(".csv"))


def draw_comparison(
    bands: Mapping[str, Arrays],
    output: Path,
    title: str,
    x: str,
    y: str,
    costs: Mapping[str, Arrays] | None = None,
    limits: Iterable[float] = (),
) -> Path:
    """`bands` are `curves.band`'s, by label. A line is dashed where some runs have no data.

    The `costs` of any of those labels get a second panel, with their `limits`.
    """
    legend_lines = sum(1 + len(label) // 90 for label in bands)
    shown = [(y, bands), *([(COST, costs)] if costs else [])]
    figure, panels = new_figure(title, (2 + 5 * len(shown), 4.2 + 0.18 * legend_lines), len(shown))
    for axes, (name, own) in zip(panels, shown, strict=True):
        for label, band in own.items():
            _draw_band(axes, band, list(bands).index(label), label if own is bands else None)
        axes.set(xlabel=x, ylabel=f"episode {name} (IQM, 95% interval)")
        axes.grid(alpha=0.3)
    if costs:
        _draw_limits(panels[1], limits, np.concatenate([band["iqm"] for band in costs.values()]))
    figure.legend(loc="outside lower center", fontsize="small")
    rows = [(name, label, band) for name, own in shown for label, band in own.items()]
    sizes = [len(band["x"]) for *_, band in rows]
    numbers = {"group": np.repeat([label for _, label, _ in rows], sizes)}
    for name, header in zip(BAND_COLUMNS, (x, *BAND_COLUMNS[1:]), strict=True):
        numbers[header] = np.concatenate([band[name] for *_, band in rows])
    if costs:
        numbers["metric"] = np.repeat([name for name, *_ in rows], sizes)
    return save_figure(figure, output, numbers)


def _draw_band(axes: Axes, band: Arrays, index: int, label: str | None) -> None:
    color, is_whole = f"C{index % 10}", band["runs"] == band["runs"].max(initial=0)
    marker = "o" if len(is_whole) == 1 else ["", "x", "+"][index // 10 % 3]
    axes.plot(band["x"], band["iqm"], "--", color=color, linewidth=0.8)
    whole = np.where(is_whole, band["iqm"], np.nan)
    axes.plot(
        band["x"], whole, color=color, marker=marker, label=label and textwrap.fill(label, 95)
    )
    axes.fill_between(band["x"], band["low"], band["high"], color=color, alpha=0.18, lw=0)


def _draw_limits(axes: Axes, limits: Iterable[float], costs: np.ndarray) -> None:
    """Early `costs` can be many times a limit, so the scale may turn logarithmic beyond it."""
    limits = sorted(set(limits))
    for limit in limits:
        axes.axhline(limit, color="black", linestyle=":", label=f"limit {limit:g}")
    if limits and 0 < _WIDEST_RANGE * limits[-1] < costs.max(initial=0):
        axes.set_yscale("symlog", linthresh=2 * limits[-1])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(bottom=0)


def draw_bandit(curves: Mapping[str, Mapping[str, np.ndarray]], output: Path, title: str) -> Path:
    """Cumulative regret of every policy, and which arms the agent pulls, ranked by true mean."""
    figure, (left, right) = new_figure(title, (10, 3.8), 2)
    sizes = curves["agent"]["ranks"].sum(1)  # the pulls in each step
    pulls = np.rint(sizes.cumsum()).astype(int)
    regrets = {}
    for name, curve in curves.items():  # a user's bandit may end sooner for some policies
        regrets[name] = curve["regret"].cumsum().take(np.arange(len(pulls)), mode="clip")
        style = {"color": "black", "linewidth": 2, "zorder": 3} if name == "agent" else {}
        left.plot(pulls, regrets[name], label=name, **style)
    totals = [curve["regret"].sum() for name, curve in curves.items() if name != "random"]
    left.set(xlabel="pull", ylabel="cumulative expected regret", ylim=(0, 1.1 * max(totals) + 1e-9))
    left.legend(fontsize="small")
    ranks = curves["agent"]["ranks"].T / sizes
    labels = ["best", "2nd", "3rd", "4th", "5th or worse"][: len(ranks)]
    right.stackplot([0, *pulls], np.hstack([ranks[:, :1], ranks]), labels=labels, step="pre")
    right.set(xlabel="pull", ylabel="agent's choices, by the arm's true rank", ylim=(0, 1))
    for axes in (left, right):
        axes.locator_params("x", integer=True)
    right.legend(loc="lower right", fontsize="small")
    numbers = {f"regret of {name}": regret for name, regret in regrets.items()}
    shares = {f"share of {label}": share for label, share in zip(labels, ranks, strict=True)}
    return save_figure(figure, output, {"pull": pulls, **numbers, **shares})


def draw_adaptation(curve: Arrays, unit: str, output: Path, title: str) -> Path:
    """`curve` is an `AdaptationCurve`'s, by the `unit` episode or step."""
    figure, (axes,) = new_figure(title, (6, 3.8))
    mean, half = curve["mean"], curve["ci95"]
    places, gain = np.arange(1, len(mean) + 1), "return" if unit == "episode" else "reward"
    axes.plot(places, mean, marker="o" if len(mean) <= 30 else "")
    axes.fill_between(places, mean - half, mean + half, alpha=0.25, lw=0)
    axes.set(xlabel=f"{unit} within the trial", ylabel=f"mean {gain}, with its 95% interval")
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    numbers = {unit: places, gain: mean, "ci95": half, "trials": curve["trials"]}
    return save_figure(figure, output, numbers)


def draw_memory(
    points: np.ndarray, explained: np.ndarray, colors: Arrays, output: Path, title: str
) -> Path:
    """`points` `[B, 2]` are drawn once for each of `colors` `[B]`, which may hold NaNs."""
    figure, panels = new_figure(f"The memory on {title}", (5.2 * len(colors), 4.2), len(colors))
    x, y = (f"principal component {i} ({share:.0%})" for i, share in enumerate(explained, 1))
    for axes, (name, values) in zip(panels, colors.items(), strict=True):
        axes.set(xlabel=x, ylabel=y)
        if len(kinds := np.unique(values[np.isfinite(values)])) > 10:
            figure.colorbar(axes.scatter(*points.T, s=6, c=values, cmap="turbo", lw=0), label=name)
        else:
            palette = ListedColormap([f"C{index}" for index in range(len(kinds))])
            shades = np.where(np.isfinite(values), np.searchsorted(kinds, values), np.nan)
            limits = Normalize(-0.5, len(kinds) - 0.5)
            dots = axes.scatter(*points.T, s=6, c=shades, cmap=palette, norm=limits, lw=0)
            bar = figure.colorbar(dots, label=name)
            bar.set_ticks(range(len(kinds)), labels=[f"{kind:g}" for kind in kinds])
    first, second = points.T
    return save_figure(figure, output, {"component 1": first, "component 2": second, **colors})


def draw_stay_probabilities(stay: Mapping[str, float | None], output: Path, title: str) -> Path:
    figure, (axes,) = new_figure(title, (5, 3.8))
    for offset, transition in ((-0.2, "common"), (0.2, "rare")):
        heights = [stay[f"{outcome}_{transition}"] or 0 for outcome in ("rewarded", "unrewarded")]
        bars = axes.bar(np.arange(2) + offset, heights, 0.38, label=f"{transition} transition")
        axes.bar_label(bars, fmt=decimals)
    axes.set_xticks([0, 1], ["last trial rewarded", "last trial unrewarded"])
    axes.set(ylabel="probability of repeating the first action", ylim=(0, 1.25))
    axes.legend(ncols=2, fontsize="small")
    return save_figure(
        figure, output, {"after": list(stay), "stay_probability": list(stay.values())}
    )


def draw_skills(
    paths: list[list[np.ndarray]], names: tuple[str, str], output: Path, title: str
) -> Path:
    """`paths` holds each skill's episodes, as `[steps, 2]`."""
    figure, (axes,) = new_figure(f"{title}\nDots mark where episodes end", (7, 4.6))
    colors = colormaps["tab10" if len(paths) <= 10 else "turbo"]
    rows = []
    for skill, episodes in enumerate(paths):
        color = colors(skill if len(paths) <= 10 else skill / (len(paths) - 1))
        for episode, path in enumerate(episodes):
            label = None if episode else f"skill {skill}"
            axes.plot(*path.T, color=color, alpha=0.7, linewidth=1, label=label)
            axes.plot(*path[-1], "o", color=color, markersize=4)
            rows += [(skill, episode, *point) for point in path.tolist()]
    axes.set(xlabel=names[0], ylabel=names[1])
    if len(paths) <= 20:
        figure.legend(loc="outside right upper", fontsize="small")
    columns = zip(("skill", "episode", *names), zip(*rows, strict=True), strict=True)
    return save_figure(figure, output, dict(columns))


def draw_estimates(
    estimates: Mapping[str, Mapping], logged_mean: float, output: Path, title: str
) -> Path:
    """Draw each estimator's `value` with its interval from `low` to `high`."""
    figure, (axes,) = new_figure(title, (7, 2.8))
    value, low, high = (
        np.array([estimate[part] for estimate in estimates.values()], float)
        for part in ("value", "low", "high")
    )
    errors = [value - low, high - value]
    axes.errorbar(value, list(estimates), xerr=errors, fmt="o", capsize=4, label="the policy")
    axes.axvline(logged_mean, color="C1", linestyle="--", label="the log's own mean")
    axes.set(xlabel="mean reward, with 95% intervals", ylim=(len(estimates) - 0.5, -0.5))
    axes.grid(alpha=0.3, axis="x")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    numbers = {"estimator": list(estimates), "value": value, "low": low, "high": high}
    return save_figure(figure, output, numbers)


def new_figure(title: str, size: tuple[float, float], panels: int = 1) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save_figure(figure: Figure, output: Path, numbers: Mapping, table: Path | None = None) -> Path:
    """Returns where the numbers went: beside the figure, by default under a name not yet taken."""
    table, text = table or unused_name(output.with_suffix(".csv")), io.StringIO()
    cells = ([f"{x:.8g}" if isinstance(x, float) else x for x in c] for c in numbers.values())
    csv.writer(text).writerows([numbers.keys(), *zip(*cells, strict=True)])
    make_legible(figure)
    for label in figure.findobj(Text):  # a user's $ is no formula
        label.set_parse_math(False)
    with replacing(output) as picture:  # last, so that a failure leaves its name free
        figure.savefig(picture, dpi=110, format=output.suffix[1:].lower())
        picture.flush()
        with replacing(table) as file:
            file.write(text.getvalue().encode())
    return table
