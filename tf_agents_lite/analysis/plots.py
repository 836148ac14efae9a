"""Figures. They are drawn without pyplot, so a host program's own figures are left alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_POINTS = 100


def draw_learning_curves(episodes_csv: Path, output: Path, title: str) -> None:
    header, *lines = episodes_csv.read_text().splitlines()
    names = header.split(",")
    table = np.array(
        [line.split(",") for line in lines if line.count(",") == len(names) - 1], float
    )
    columns = dict(zip(names, table.reshape(-1, len(names)).T, strict=True))
    figure, panels = _figure(title, 2)
    for axes, name in zip(
        panels, ("return", "regret" if "regret" in names else "length"), strict=True
    ):
        axes.set(xlabel="steps", ylabel=f"episode {name}")
        if not lines:
            axes.text(0.5, 0.5, "no episode finished", ha="center")
            continue
        steps, weights = columns["step"], columns["episodes"]
        dots = {"markersize": 2, "alpha": 0.15} if len(steps) > 300 else {"alpha": 0.6}
        axes.plot(steps, columns[name], ".", color="C0", label="episodes", **dots)
        bins = (steps / steps[-1] * min(_POINTS, len(steps) / 5)).astype(int)
        counts = np.bincount(bins, weights)
        x, y = (
            np.bincount(bins, weights * v)[counts > 0] / counts[counts > 0]
            for v in (steps, columns[name])
        )
        axes.plot(x, y, color="C1", label="mean")
        axes.legend(fontsize="small")
    _save(figure, output)


def draw_bandit(curves: Mapping[str, Mapping[str, np.ndarray]], output: Path, title: str) -> None:
    """Cumulative regret of every player, and which arms the agent pulls, ranked by true mean."""
    figure, (left, right) = _figure(title, 2)
    for name, curve in curves.items():
        pulls = np.arange(1, len(curve["regret"]) + 1)
        style = {"color": "black", "linewidth": 2, "zorder": 3} if name == "agent" else {}
        left.plot(pulls, curve["regret"].cumsum(), label=name, **style)
    totals = [curve["regret"].sum() for name, curve in curves.items() if name != "random"]
    left.set(xlabel="pull", ylabel="cumulative expected regret", ylim=(0, 1.1 * max(totals) + 1e-9))
    left.legend(fontsize="small")
    ranks = curves["agent"]["ranks"].T
    labels = ["best", "2nd", "3rd", "4th", "5th or worse"][: len(ranks)]
    right.stackplot(pulls, ranks, labels=labels, step="mid")
    right.set(xlabel="pull", ylabel="agent's choices, by the arm's true rank", ylim=(0, 1))
    for axes in (left, right):
        axes.locator_params("x", integer=True)
    right.legend(loc="lower right", fontsize="small")
    _save(figure, output)


def draw_stay_probabilities(stay: Mapping[str, float | None], output: Path, title: str) -> None:
    figure, (axes,) = _figure(title, 1)
    for offset, transition in ((-0.2, "common"), (0.2, "rare")):
        heights = [stay[f"{outcome}_{transition}"] or 0 for outcome in ("rewarded", "unrewarded")]
        bars = axes.bar(np.arange(2) + offset, heights, 0.38, label=f"{transition} transition")
        axes.bar_label(bars, fmt="%.2f")
    axes.set_xticks([0, 1], ["last trial rewarded", "last trial unrewarded"])
    axes.set(ylabel="probability of repeating the first action", ylim=(0, 1.25))
    axes.legend(ncols=2, fontsize="small")
    _save(figure, output)


def _figure(title: str, panels: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5 * panels, 3.8))
    figure.subplots_adjust(0.15 / panels, 0.14, 0.98, 0.9, wspace=0.22)
    figure.suptitle(title, parse_math=False)
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _save(figure: Figure, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=110)
